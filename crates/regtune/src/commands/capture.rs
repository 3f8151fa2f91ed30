//! `regtune capture`.

use super::Status;
use crate::device::capture::{self, Capture, Processes, Program, Runner, StopAfter};
use crate::device::selection::Selection;
use crate::system::labels::Labels;
use crate::system::output::{self, count, table};
use crate::system::sandbox::Sandbox;
use crate::system::{process, transcript};
use crate::tools::toolkit::Toolkit;
use crate::tune::report::libraries;
use anyhow::{Context, Result, anyhow, ensure};
use regtune_core::code::names;
use regtune_core::measure::capture::{Kernel, Manifest};
use regtune_gpu::DeviceInfo;
use serde_json::json;
use std::ffi::OsString;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

/// Record a program's hot launches, to tune them later or elsewhere
#[derive(clap::Args)]
#[command(after_help = "Examples:
  regtune capture --output solver.capture -- ./solver 4096
  regtune capture --output job.capture -- mpirun -n 4 ./solver
  regtune tune solver.capture")]
pub struct Arguments {
    /// The folder to create. An earlier capture there is replaced
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    running: Running,
    /// The CUDA toolkit to take CUPTI from
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The program and its arguments. It runs twice
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// How to run the user's program.
#[derive(clap::Args)]
pub struct Running {
    /// End the program after this many launches (500), or seconds from its first launch (10s)
    #[arg(long, value_name = "WHEN")]
    stop_after: Option<StopAfter>,
    /// Go on even if the program exits with a status other than 0
    #[arg(long)]
    ignore_exit_status: bool,
    /// Record all memory, even large allocations that nothing in the launch points to
    #[arg(long)]
    all_memory: bool,
    /// Show what the build and the program print as it comes, not only when they fail
    #[arg(long)]
    pub show_output: bool,
}

impl Running {
    pub fn program(&self, command: Vec<OsString>, sandbox: Option<Arc<Sandbox>>) -> Program {
        let &Self { stop_after, ignore_exit_status, all_memory, .. } = self;
        Program {
            command,
            sandbox,
            stop_after,
            ignore_exit_status,
            all_memory,
            is_compared: false,
            reads_input: true,
        }
    }
}

/// The machine's GPUs; never none.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    regtune_gpu::devices().map_err(|error| {
        anyhow!("{error}. Run this on a machine where nvidia-smi shows a GPU; `regtune sweep` compiles the variants without one")
    })
}

/// A capture, with the name of its subfolder if the program has several processes.
type Part = (Option<String>, Manifest);

pub fn run(arguments: Arguments) -> Result<Status> {
    process::supervise()?;
    transcript::set_live(arguments.running.show_output);
    let destination = path::absolute(&arguments.output)?;
    let destination = destination.canonicalize().unwrap_or(destination);
    ensure_replaceable(&destination)?;
    let devices = devices()?;
    let cupti = Toolkit::locate(arguments.toolkit.as_deref())?.cupti()?;

    // The capture gets its name only when it is whole.
    let parent = destination.parent().context("--output cannot be the root folder")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let draft = process::private_folder_in(parent)?;
    let program = arguments.running.program(arguments.command, None);
    let mut runner = Runner::new(&program, &devices[0], &cupti, draft.path())?;
    let captures = capture::rank(&mut runner, &arguments.selection, Processes::Apart)?.record(&mut runner)?;
    let subfolder = |capture: &Capture| {
        Some(capture.folder.strip_prefix(&runner.capture_folder).ok()?.to_str()?.to_owned())
            .filter(|name| !name.is_empty())
    };
    let captures: Vec<Part> =
        captures.into_iter().map(|capture| (subfolder(&capture), capture.manifest)).collect();
    drop(runner);
    process::stop_if_interrupted()?;
    ensure_replaceable(&destination)?;
    let replaced = process::private_folder_in(parent)?;
    if destination.exists() {
        fs::rename(&destination, replaced.path())
            .with_context(|| format!("cannot replace {}", destination.display()))?;
    }
    fs::rename(draft.path(), &destination)
        .with_context(|| format!("cannot create {}", destination.display()))?;

    if arguments.json {
        print_json(&captures)
    } else {
        output::text(&summary(&captures, &arguments.output))
    }?;
    Ok(Status::Done)
}

fn ensure_replaceable(folder: &Path) -> Result<()> {
    let is_empty = || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        !folder.exists() || is_empty() || Capture::is_alone_in(folder),
        "{} exists and holds something other than a capture. Give --output a new name",
        folder.display()
    );
    Ok(())
}

fn print_json(captures: &[Part]) -> Result<()> {
    let kernel = |(process, manifest): &Part, kernel: &Kernel| {
        json!({
            "process": process,
            "name": kernel.name,
            "demangled": names::demangle(&kernel.name),
            "share": manifest.share(kernel),
            "launches": kernel.launches(),
            "shapes": kernel.shapes,
            "recorded_launches": kernel.recordings.len(),
            "reason": kernel.unrecorded,
            "library": kernel.library(),
        })
    };
    let kernels: Vec<_> = captures
        .iter()
        .flat_map(|part| {
            part.1.kernels.iter().filter(|own| own.launches() > 0).map(move |own| kernel(part, own))
        })
        .collect();
    let stopped_early = captures[0].1.stopped_after_launches.is_some();
    output::json(&json!({ "format_version": 1, "stopped_early": stopped_early, "kernels": kernels }))
}

fn summary(captures: &[Part], folder: &Path) -> String {
    let titled = |(process, manifest): &Part| {
        process.as_ref().map_or(String::new(), |name| format!("{name}\n")) + &kernel_table(manifest)
    };
    let folder = folder.to_string_lossy();
    let folder = shlex::try_quote(&folder).unwrap_or_default();
    format!("{}\nNext: regtune tune {folder}\n", captures.iter().map(titled).collect::<Vec<_>>().join("\n"))
}

fn kernel_table(manifest: &Manifest) -> String {
    let hot = || manifest.kernels.iter().filter(|kernel| kernel.hot);
    let labels = Labels::of(hot().map(|kernel| &*kernel.name));
    let row = |kernel: &Kernel| {
        let recorded = kernel
            .unrecorded
            .as_ref()
            .map_or(count(kernel.recordings.len(), "launch"), |reason| format!("nothing: {reason}"));
        vec![
            labels[&kernel.name].into(),
            format!("{:.1}%", 100.0 * manifest.share(kernel)),
            kernel.launches().to_string(),
            recorded,
        ]
    };
    let mut text = table(&["kernel", "GPU time", "launches", "recorded"], &[1, 2], hot().map(row));
    if let Some(sentence) =
        libraries::sentence(&libraries::libraries(manifest, |index| manifest.kernels[index].hot))
    {
        text += &format!("{sentence}\n");
    }
    text
}
