//! Runs the user's program twice: once to rank its kernels, once to record the hot ones.

mod events;
mod folder;
mod input;
mod profile;
mod program;

pub use folder::Capture;
pub use program::{Program, Runner};

use crate::code::{self, Unit};
use crate::output;
use crate::selection::Selection;
use anyhow::{Result, ensure};
use profile::{Profile, Ranked};

use regtune_capture::records::{self, Event, KernelName, Target};
use regtune_core::capture::{Arguments, Buffer, Chunk, Digest, FORMAT_VERSION, Kernel, Manifest, Recording};
use regtune_core::ranking::Representative;
use std::fs;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

/// When to end the program early.
#[derive(Clone, Copy)]
pub enum StopAfter {
    Launches(u64),
    /// Counted from the first launch.
    Time(Duration),
}

impl FromStr for StopAfter {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('s') {
            Some(seconds) => seconds
                .parse()
                .ok()
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .filter(|time| time.as_millis() > 0)
                .map(Self::Time),
            None => text.parse().ok().filter(|&launches| launches > 0).map(Self::Launches),
        };
        parsed.ok_or("expected a number of launches, such as 500, or of seconds, such as 10s")
    }
}

/// A launch that the second run is to record.
struct Wanted {
    kernel: usize,
    launch: Representative,
    target: Target,
}

/// Captures the runner's program into its folder, which is empty.
pub fn capture(runner: &mut Runner, selection: &Selection) -> Result<Capture> {
    let (program, folder) = (runner.program, &runner.capture_folder.clone());
    output::note(format!("running {} to rank its kernels", program.name()));
    let first_run = runner.run(program.stop_after, Vec::new())?;
    let profile = Profile::read(&first_run, &program.name())?;
    let mut manifest = Manifest {
        format_version: FORMAT_VERSION,
        command: program.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        stopped_after_launches: profile.stopped_early.then_some(profile.most_launches),
        chunk_bytes: records::CHUNK_BYTES as u64,
        kernels: profile.kernels.iter().map(|ranked| ranked.kernel.clone()).collect(),
    };
    let mut wanted = Vec::new();
    for index in selection.hot_kernels(&manifest)? {
        let kernel = &mut manifest.kernels[index];
        kernel.hot = true;
        match targets(index, &profile.kernels[index], &first_run)? {
            Ok(targets) => wanted.extend(targets),
            Err(reason) => kernel.unrecorded = Some(reason),
        }
    }

    if !wanted.is_empty() {
        output::note(format!("running it again to record {}", output::count(wanted.len(), "launch")));
        let second_run =
            runner.run(same_stop(&manifest), wanted.iter().map(|wanted| wanted.target.clone()).collect())?;
        collect(&second_run, &wanted, &profile, &mut manifest)?;
        for recording in manifest.recordings() {
            keep(&second_run, folder, &records::memory_file(recording.memory_file))?;
        }
    }
    for module in
        manifest.kernels.iter().filter(|kernel| !kernel.recordings.is_empty()).filter_map(Kernel::module)
    {
        keep(&first_run, folder, &records::module_file(module.0))?;
    }
    Capture::create(folder, manifest)
}

/// Later runs differ in speed, so they stop at the same launch rather than the same second.
fn same_stop(manifest: &Manifest) -> Option<StopAfter> {
    manifest.stopped_after_launches.map(StopAfter::Launches)
}

/// Runs the program as far as it ran for `manifest`, only to time its kernels.
pub fn time_again(runner: &mut Runner, manifest: &Manifest) -> Result<Vec<Kernel>> {
    let run = runner.run(same_stop(manifest), Vec::new())?;
    Ok(Profile::read(&run, &runner.program.name())?.kernels.into_iter().map(|ranked| ranked.kernel).collect())
}

fn keep(run: &Path, folder: &Path, file: &str) -> Result<()> {
    if !folder.join(file).exists() {
        fs::rename(run.join(file), folder.join(file))?;
    }
    Ok(())
}

/// The launches to record for a kernel, or why recording it would be of no use.
fn targets(
    index: usize,
    ranked: &Ranked,
    first_run: &Path,
) -> Result<std::result::Result<Vec<Wanted>, String>> {
    let Ranked { kernel, representatives, .. } = ranked;
    let Some(loaded) = kernel.loaded.as_ref().filter(|_| !representatives.is_empty()) else {
        return Ok(Err(
            "it runs only from CUDA graphs or from the device, where launches cannot be recorded".into(),
        ));
    };
    let Some(module) = loaded.module else {
        return Ok(Err(
            "its code was loaded in a way that cannot be captured, as that of NVIDIA's own libraries is"
                .into(),
        ));
    };
    let image = fs::read(first_run.join(records::module_file(module.0)))?;
    let unit = match unit_of(&image, &kernel.name, loaded.device.arch) {
        Ok(unit) => unit,
        Err(reason) => return Ok(Err(reason)),
    };
    let variables = unit.ptx.variables.iter().filter(|variable| !variable.holds_own_addresses);
    let variables: Vec<String> = variables.map(|variable| variable.name.clone()).collect();
    let wanted = representatives.iter().map(|&launch| {
        let shape = records::Shape {
            grid: [launch.shape.grid.x, launch.shape.grid.y, launch.shape.grid.z],
            block: [launch.shape.block.x, launch.shape.block.y, launch.shape.block.z],
            dynamic_shared_bytes: launch.shape.dynamic_shared_bytes,
        };
        let name = KernelName { name: kernel.name.clone(), module: Some(module.0) };
        Wanted {
            kernel: index,
            launch,
            target: Target {
                kernel: name,
                shape,
                skip: launch.launches_before,
                variables: variables.clone(),
            },
        }
    });
    Ok(Ok(wanted.collect()))
}

/// The unit of a captured module that holds `kernel`, or why the kernel cannot be tuned.
pub fn unit_of(
    image: &[u8],
    kernel: &str,
    gpu: regtune_core::arch::Arch,
) -> std::result::Result<Unit, String> {
    let units = code::units(image, gpu).map_err(|error| format!("its code cannot be read: {error:#}"))?;
    let unit = units
        .into_iter()
        .find(|unit| unit.ptx.function(kernel).is_some())
        .ok_or_else(|| code::missing_ptx(gpu))?;
    let obstacle = unit.obstacle().or_else(|| unit.ptx.replay_obstacle(unit.ptx.function(kernel)?));
    obstacle.map_or(Ok(unit), |reason| Err(reason.into()))
}

/// Enters the second run's recordings into the manifest.
fn collect(run: &Path, wanted: &[Wanted], profile: &Profile, manifest: &mut Manifest) -> Result<()> {
    let never_reached = "the second run did not repeat the launch that was chosen in the first. \
                         Give the program a fixed seed and a fixed number of steps";
    let mut outcomes: Vec<_> = wanted.iter().map(|_| Err(never_reached.to_string())).collect();
    for (process, events) in events::of_each_process(run) {
        for event in events {
            match event? {
                Event::Recording(raw) => {
                    let target = raw.target as usize;
                    let Wanted { kernel, launch, .. } = &wanted[target];
                    outcomes[target] =
                        Ok(recording(raw, launch, process, profile.kernels[*kernel].carveout_percent));
                }
                Event::Miss(miss) => {
                    outcomes[miss.target as usize] =
                        Err(format!("recording its launch failed: {}", miss.reason))
                }
                Event::Arguments(seen) => {
                    let is_own = |kernel: &Kernel| {
                        kernel.name == seen.kernel.name && kernel.module() == seen.kernel.module.map(Digest)
                    };
                    let index = manifest
                        .kernels
                        .iter()
                        .position(is_own)
                        .filter(|&index| !profile.kernels[index].has_graph_launches);
                    if let Some(known) = index.map(|index| &mut manifest.kernels[index].arguments) {
                        let seen = arguments(seen);
                        known.get_or_insert(seen.clone()).merge(seen);
                    }
                }
                _ => {}
            }
        }
    }
    for (wanted, outcome) in wanted.iter().zip(outcomes) {
        let kernel = &mut manifest.kernels[wanted.kernel];
        match outcome {
            Ok(recording) => kernel.recordings.push(recording),
            Err(reason) => kernel.unrecorded = Some(reason),
        }
        kernel.unrecorded.take_if(|_| !kernel.recordings.is_empty());
    }
    ensure!(manifest.validate().is_ok(), "the program's records contradict each other; please report it");
    Ok(())
}

fn arguments(raw: records::Arguments) -> Arguments {
    Arguments {
        constant: raw.constant,
        overlapping: raw.overlapping.iter().map(|pair| (pair.first as usize, pair.second as usize)).collect(),
        stray: raw.stray.iter().map(|&parameter| parameter as usize).collect(),
    }
}

fn recording(
    raw: records::Recording,
    launch: &Representative,
    process: u32,
    cache_preference: Option<u32>,
) -> Recording {
    let chunk = |chunk: &records::Chunk| Chunk { offset: chunk.offset, digest: Digest(chunk.digest) };
    let buffer = |raw: records::Buffer| {
        let changed = raw.after.iter().enumerate().filter(|&(index, after)| *after != raw.before[index]);
        let changed = changed.map(|(index, after)| (index, chunk(after))).collect();
        Buffer {
            before: raw.before.iter().map(chunk).collect(),
            changed,
            variable: raw.variable,
            address: raw.address,
            bytes: raw.bytes,
        }
    };
    Recording {
        shape: launch.shape,
        launches_before: launch.launches_before,
        nanoseconds: launch.nanoseconds,
        arguments: raw.arguments,
        cooperative: raw.attributes.cooperative,
        cluster: raw.attributes.cluster.map(Into::into),
        carveout_percent: raw.attributes.carveout_percent.or(cache_preference),
        stack_limit_bytes: raw.attributes.stack_limit_bytes,
        memory_file: process,
        buffers: raw.buffers.into_iter().map(buffer).collect(),
    }
}
