//! From a capture to a verdict on each of its hot kernels, and a patch.

mod advice;
mod diagnosis;
mod finished;
mod in_program;
mod lab;
mod lookahead;
mod measure;
mod patch_note;
pub mod render;
pub mod report;
mod self_check;
mod shards;
mod shelf;
mod target;
mod trial;

pub use patch_note::{patch_command, patch_note};
pub use render::render;
pub use report::Report;
pub use shards::{Results as ShardResults, Shard};

use crate::compile::project::{Patch, Project};
use crate::device::capture::{self, Capture, Processes, Runner};
use crate::device::numbered;
use crate::device::replay::Replayer;
use crate::device::selection::Selection;
use crate::system::output::count;
use crate::tools::ptxas::Ptxas;
use crate::tools::toolkit::Toolkit;
use anyhow::{Result, ensure};
use finished::Journal;
use indicatif::ProgressBar;
use measure::{Outcome, Store, measure};
use regtune_core::hardware::arch::Limits;
use regtune_core::measure::capture::{Device, Manifest};
use regtune_core::tuning::settings::{Lever, Settings};
use regtune_gpu::{Cache, DeviceInfo};
use report::{FORMAT_VERSION, Verdict};
use std::collections::BTreeSet;
use std::time::Duration;

pub struct Options {
    /// None picks the state that is closest to the program's own time.
    pub cache: Option<Cache>,
    pub device: Option<usize>,
    pub levers: BTreeSet<Lever>,
    /// The error that levers which change rounding may cause.
    pub tolerance: Option<f64>,
    pub budget: Duration,
    /// Instead of tuning, race each kernel this many times against copies of itself.
    pub against_itself: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub selection: &'a Selection,
    pub options: &'a Options,
    pub toolkit: &'a Toolkit,
    pub ptxas: &'a Ptxas,
    pub devices: &'a [DeviceInfo],
    pub project: Option<&'a Project>,
}

/// What every stage needs.
struct Setup<'a> {
    manifest: &'a Manifest,
    options: &'a Options,
    ptxas: &'a Ptxas,
    device: &'a DeviceInfo,
    limits: &'static Limits,
    progress: ProgressBar,
}

/// One target's part of the patch.
pub struct Proposal {
    settings: Settings,
    patch: Patch,
    /// The symbols of the kernels that it was measured on.
    kernels: Vec<String>,
    /// And of all launched kernels that it changes.
    reached: Vec<String>,
}

/// The report, and the bytes of its diff.
pub type Tuned = (Report, Vec<u8>);

fn recorded_on(manifest: &Manifest) -> Option<&Device> {
    let mut hot = manifest.kernels.iter().filter(|kernel| kernel.hot);
    hot.find_map(|kernel| kernel.loaded.as_ref()).map(|loaded| &loaded.device)
}

impl Job<'_> {
    /// Captures the program and tunes it. A patched build is run too.
    pub fn tune_program(&self, runner: &mut Runner) -> Result<Tuned> {
        let ranking = capture::rank(runner, self.selection, Processes::Together)?;
        let planned = ranking.first().clone();
        let (hot, journal) =
            (self.selection.hot_kernels(&planned.manifest)?, self.journal(&planned.manifest)?);
        let ((capture, outcome), findings) = lookahead::during(self, &planned, &hot, true, || {
            let replayer = self.replayer(&planned)?.started()?;
            let capture = ranking.record(runner)?.remove(0);
            measure(self, &capture, &hot, replayer, &journal).map(|outcome| (capture, outcome))
        })?;
        self.conclude(&capture.manifest, outcome.with(findings), Some(runner), Some(journal))
    }

    pub fn tune_capture(&self, capture: &Capture) -> Result<Tuned> {
        let (hot, journal) =
            (self.selection.hot_kernels(&capture.manifest)?, self.journal(&capture.manifest)?);
        let outcome = self.measure_saved(capture, &hot, &journal, true)?;
        self.conclude(&capture.manifest, outcome, None, Some(journal))
    }

    /// Tunes a part of the capture. Its edits wait for the merge.
    pub fn tune_shard(&self, capture: &Capture, shard: Shard) -> Result<Tuned> {
        let (manifest, file) = (&capture.manifest, shard.start(&capture.folder)?);
        let (hot, journal) = (self.selection.hot_kernels(manifest)?, self.journal(manifest)?);
        let own = shard.part_of(manifest, &hot);
        let mut outcome = self.measure_saved(capture, &own, &journal, true)?;
        let (device, finished) = (self.device(manifest)?.1.clone(), std::mem::take(&mut outcome.finished));
        crate::system::process::stop_if_interrupted()?;
        file.write_json(&ShardResults::new(self, device, hot, finished))?;
        let (mut report, diff) =
            Job { project: None, ..*self }.conclude(manifest, outcome, None, Some(journal))?;
        report.notes.push(
            "This is one shard. Once all have finished, --merge gives the whole report and the patch.".into(),
        );
        Ok((report, diff))
    }

    /// Measures nothing, and so needs no GPU.
    pub fn merge(&self, capture: &Capture, results: &ShardResults) -> Result<Tuned> {
        ensure!(
            results.ptxas_version == self.ptxas.version,
            "the shards were tuned with ptxas {}, and this is {}. Point --toolkit at theirs",
            results.ptxas_version,
            self.ptxas.version
        );
        self.conclude(
            &capture.manifest,
            self.measure_saved(capture, &results.selected, results, false)?,
            None,
            None,
        )
    }

    fn measure_saved(
        &self,
        capture: &Capture,
        kernels: &[usize],
        store: &dyn Store,
        will_measure: bool,
    ) -> Result<Outcome> {
        let work = || measure(self, capture, kernels, self.replayer(capture)?, store);
        lookahead::during(self, capture, kernels, will_measure, work)
            .map(|(outcome, findings)| outcome.with(findings))
    }

    /// The GPU to replay on, and its number.
    fn device(&self, manifest: &Manifest) -> Result<(usize, &DeviceInfo)> {
        let same_model = || {
            self.devices
                .iter()
                .position(|device| recorded_on(manifest).is_some_and(|own| own.name == device.name))
        };
        let ordinal = self.options.device.or_else(same_model).unwrap_or(0);
        Ok((ordinal, numbered(self.devices, ordinal)?))
    }

    fn replayer(&self, capture: &Capture) -> Result<Replayer> {
        Ok(Replayer::new(capture.folder.clone(), self.device(&capture.manifest)?.0))
    }

    fn journal(&self, manifest: &Manifest) -> Result<Journal> {
        Ok(Journal::open(&format!("{} {}", self.device(manifest)?.1.name, self.ptxas.version)))
    }

    /// Proves the proposed edits, and writes the report.
    fn conclude(
        &self,
        manifest: &Manifest,
        outcome: Outcome,
        runner: Option<&mut Runner>,
        journal: Option<Journal>,
    ) -> Result<Tuned> {
        let (Outcome { mut kernels, proposals, found, .. }, (_, device)) = (outcome, self.device(manifest)?);
        let prove = |project| {
            in_program::combined(&in_program::prove(project, runner, manifest, proposals, &mut kernels)?)?
                .diff(project)
        };
        let diff = self.project.map(prove).transpose()?;
        crate::system::process::stop_if_interrupted()?;
        for kernel in kernels.iter_mut().filter(|kernel| kernel.verdict == Verdict::Keep) {
            kernel.curve = diagnosis::curve(kernel);
        }

        let stopped_early = manifest.stopped_after_launches.is_some();
        let notes = [
            stopped_early.then(|| {
                "The program was stopped early, so the suggestions hold for the launches seen until then."
                    .into()
            }),
            recorded_on(manifest).filter(|own| own.name != device.name).map(|other| {
                format!("The capture was made on {}; these results hold for {}.", other.name, device.name)
            }),
            (journal.is_some() && found > 0).then(|| {
                format!(
                    "Resumed: an interrupted run of this command had measured {}.",
                    count(found, "kernel")
                )
            }),
        ];
        journal.into_iter().for_each(Journal::close);
        let report = Report {
            format_version: FORMAT_VERSION,
            command: manifest.command.clone(),
            device: device.clone(),
            ptxas_version: self.ptxas.version.clone(),
            stopped_early,
            other_kernels: manifest
                .kernels
                .iter()
                .filter(|kernel| kernel.launches() > 0)
                .count()
                .saturating_sub(kernels.len()),
            kernels,
            patch: diff.as_ref().map(|diff| String::from_utf8_lossy(&diff.bytes).into_owned()),
            patch_folder: diff.as_ref().map(|diff| diff.folder.to_string_lossy().into_owned()),
            notes: notes.into_iter().flatten().collect(),
        };
        Ok((report, diff.map(|diff| diff.bytes).unwrap_or_default()))
    }
}
