//! The ways to run `tune`, from their first step to the report.

use super::lookahead;
use super::measure::{Outcome, measure};
use super::proof::{self, Rerun};
use super::report::{self, FORMAT_VERSION, Report, Verdict};
use super::stored::{Journal, Shard, ShardResults, Store};
use super::tuner::{Tuner, recorded_on};
use crate::device::capture::{self, Capture, Processes, Runner};
use crate::device::replay::Replayer;
use crate::system::output::count;
use crate::system::process;
use anyhow::{Result, ensure};
use regtune_core::measure::capture::Manifest;

/// The report, and the bytes of its diff.
pub type Tuned = (Report, Vec<u8>);

impl Tuner<'_> {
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

    /// With a `program`, the patched build is run too.
    pub fn tune_capture(&self, capture: &Capture, program: Option<&mut dyn Rerun>) -> Result<Tuned> {
        let (hot, journal) =
            (self.selection.hot_kernels(&capture.manifest)?, self.journal(&capture.manifest)?);
        let outcome = self.measure_saved(capture, &hot, &journal, true)?;
        self.conclude(&capture.manifest, outcome, program, Some(journal))
    }

    /// Tunes a part of the capture. Its edits wait for the merge.
    pub fn tune_shard(&self, capture: &Capture, shard: Shard) -> Result<Tuned> {
        let (manifest, file) = (&capture.manifest, shard.start(&capture.folder)?);
        let (hot, journal) = (self.selection.hot_kernels(manifest)?, self.journal(manifest)?);
        let own = shard.part_of(manifest, &hot);
        let mut outcome = self.measure_saved(capture, &own, &journal, true)?;
        let (device, finished) = (self.device(manifest)?.1.clone(), std::mem::take(&mut outcome.finished));
        process::stop_if_interrupted()?;
        file.write_json(&ShardResults::new(self, device, hot, finished))?;
        let (mut report, diff) =
            Tuner { project: None, ..*self }.conclude(manifest, outcome, None, Some(journal))?;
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

    fn replayer(&self, capture: &Capture) -> Result<Replayer<'_>> {
        Ok(Replayer::new(self.gpu, capture.folder.clone(), self.device(&capture.manifest)?.0))
    }

    fn journal(&self, manifest: &Manifest) -> Result<Journal> {
        Ok(Journal::open(&format!("{} {}", self.device(manifest)?.1.name, self.ptxas.version)))
    }

    /// Proves the proposed edits, and writes the report.
    fn conclude(
        &self,
        manifest: &Manifest,
        outcome: Outcome,
        runner: Option<&mut dyn Rerun>,
        journal: Option<Journal>,
    ) -> Result<Tuned> {
        let (Outcome { mut kernels, proposals, found, .. }, (_, device)) = (outcome, self.device(manifest)?);
        let prove = |project| {
            proof::combined(&proof::prove(project, runner, manifest, proposals, &mut kernels)?)?.diff(project)
        };
        let diff = self.project.map(prove).transpose()?;
        process::stop_if_interrupted()?;
        for kernel in kernels.iter_mut().filter(|kernel| kernel.verdict == Verdict::Keep) {
            kernel.curve = report::curve(kernel);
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
