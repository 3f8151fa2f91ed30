//! Runs the user's program twice: once to rank its kernels, once to record the hot ones.

mod events;
mod folder;
mod frameworks;
mod input;
mod installed;
mod profile;
mod program;
mod providers;
mod reasons;
mod recordings;
mod reruns;
mod results;
mod targets;
mod timeline;
mod trials;

pub use folder::Capture;
pub use program::{LateFailure, Program, Runner};
pub use reruns::{Observed, Rerun, add_launches};
pub use targets::unit_of;
pub use timeline::Timeline;

use crate::device::selection::Selection;
use crate::system::output;
use anyhow::{Context, Result};
use profile::Ranked;
use program::Purpose;
use regtune_capture::records::{self, ProcessName};
use regtune_core::measure::capture::{FORMAT_VERSION, Kernel, Manifest};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;
use targets::{SeenCode, Wanted};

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

/// How the processes of a program become captures.
#[derive(Clone, Copy, PartialEq)]
pub enum Processes {
    /// One capture, in which each shape is recorded in the process that spends the most time in it.
    Together,
    /// A capture for each, in a subfolder if there are several.
    Apart,
}

/// The outcome of the first run: captures that have their code, and no recordings yet. Never none.
pub struct Ranking(Vec<Planned>);

struct Planned {
    capture: Capture,
    ranked: Vec<Ranked>,
    wanted: Vec<Wanted>,
}

/// Runs the runner's program, and chooses what to record into its folder, which is empty.
pub fn rank(runner: &mut Runner, selection: &Selection, processes: Processes) -> Result<Ranking> {
    let (program, folder) = (runner.program, &runner.capture_folder.clone());
    output::note(format!("running {} to rank its kernels", program.name()));
    let (first_run, run) = runner.time_first()?;
    let killed = run.processes.iter().filter(|process| process.end.is_none()).count();
    if killed > 0 {
        output::note(format!(
            "{killed} of {} processes were killed when another was stopped, and lost their last times",
            run.processes.len()
        ));
    }
    let plan = |process: Option<usize>| {
        let ranked = run.ranked(process);
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            command: program.command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            stopped_after_launches: run.stopped_early.then_some(run.most_launches),
            chunk_bytes: records::CHUNK_BYTES as u64,
            kernels: ranked.iter().map(|ranked| ranked.kernel.clone()).collect(),
        };
        let folder =
            process.map_or(folder.clone(), |index| folder.join(folder_name(run.processes[index].name)));
        Ok((
            selection.hot_kernels(&manifest)?,
            process,
            Planned { capture: Capture { folder, manifest }, ranked, wanted: Vec::new() },
        ))
    };
    let plans: Vec<Result<_>> = match processes == Processes::Apart && run.processes.len() > 1 {
        true => (0..run.processes.len()).map(Some).map(plan).collect(),
        false => vec![plan(None)],
    };
    // A process may rightly have none of the kernels that are asked for.
    let has_any = plans.iter().any(Result::is_ok);
    let (mut all, mut code) = (Vec::new(), SeenCode { folder: &first_run, found: Default::default() });
    for plan in plans.into_iter().filter(|plan| plan.is_ok() || !has_any) {
        let (hot, process, mut planned) = plan?;
        let Planned { capture, ranked, wanted } = &mut planned;
        fs::create_dir_all(&capture.folder)?;
        for index in hot {
            let kernel = &mut capture.manifest.kernels[index];
            kernel.hot = true;
            match targets::choose(index, kernel, &ranked[index], &run, process.is_some(), &mut code)? {
                Ok(chosen) => wanted.extend(chosen),
                Err(reason) => kernel.unrecorded = Some(reason),
            }
        }
        for kernel in capture.manifest.kernels.iter_mut().filter(|kernel| !kernel.hot) {
            kernel.unrecorded = kernel.library().map(reasons::in_library);
        }
        let modules: BTreeSet<_> = wanted.iter().filter_map(|wanted| wanted.target.kernel.module).collect();
        for file in modules.into_iter().map(records::module_file) {
            fs::copy(first_run.join(&file), capture.folder.join(file))
                .context("cannot keep the code; free some disk space")?;
        }
        all.push(planned);
    }
    Ok(Ranking(all))
}

impl Ranking {
    pub fn first(&self) -> &Capture {
        &self.0[0].capture
    }

    /// Records the first launch of each shape, in place of a typical one.
    pub fn at_first_launches(mut self) -> Self {
        for wanted in self.0.iter_mut().flat_map(|own| &mut own.wanted) {
            (wanted.target.skip, wanted.chosen.launch.launches_before) = (0, 0);
        }
        self
    }

    /// Records fewer kernels. The code of the others stays in the capture.
    pub fn only(mut self, is_wanted: impl Fn(&Kernel) -> bool) -> Self {
        for Planned { capture, wanted, .. } in &mut self.0 {
            let kernels = &mut capture.manifest.kernels;
            kernels.iter_mut().for_each(|kernel| kernel.hot &= is_wanted(kernel));
            wanted.retain(|own| kernels[own.kernel].hot);
        }
        self
    }

    /// Runs the program again, and completes the captures.
    pub fn record(self, runner: &mut Runner) -> Result<Vec<Capture>> {
        let targets: Vec<_> =
            self.0.iter().flat_map(|own| &own.wanted).map(|wanted| wanted.target.clone()).collect();
        let mut planned = self.0;
        if !targets.is_empty() {
            output::note(format!("running it again to record {}", output::count(targets.len(), "launch")));
            let second_run = runner.run(Purpose::Recording(targets))?;
            recordings::collect(&second_run, &mut planned)?;
            for Planned { capture, .. } in &planned {
                for recording in capture.manifest.recordings() {
                    keep(&second_run, &capture.folder, &records::memory_file(recording.memory_file))?;
                }
            }
        }
        planned
            .into_iter()
            .map(|Planned { capture, .. }| Capture::create(&capture.folder, capture.manifest))
            .collect()
    }
}

fn folder_name(ProcessName { rank, order }: ProcessName) -> String {
    match (rank, order) {
        (Some(rank), 0) => format!("rank-{rank}"),
        (Some(rank), _) => format!("rank-{rank}.{order}"),
        (None, _) => format!("process-{order}"),
    }
}

fn keep(run: &Path, folder: &Path, file: &str) -> Result<()> {
    if !folder.join(file).exists() {
        fs::rename(run.join(file), folder.join(file))?;
    }
    Ok(())
}
