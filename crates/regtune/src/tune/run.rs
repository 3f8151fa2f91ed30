//! The ways to run `tune`, from their first step to the report.

use super::lookahead::{self, Findings};
use super::measure::{self, Found};
use super::proof::{self, Command, Proven};
use super::report::{self, FORMAT_VERSION, KernelReport, Report, Verdict};
use super::stored::{Finished, Journal, Shard, ShardResults, Store};
use super::tuner::{Tuner, recorded_on};
use crate::device::capture::{self, Capture, Observed, Processes, Rerun, Runner};
use crate::device::replay::Replayer;
use crate::system::output::{self, count};
use crate::system::process;
use anyhow::{Result, ensure};
use regtune_core::measure::capture::Manifest;

/// The report, and the bytes of its diff.
pub type Tuned = (Report, Vec<u8>);

/// Another run of the program, with its command as the user wrote it.
pub type Also<'a> = (String, Runner<'a>);

/// How far a run of `tune` goes.
enum Goal<'a> {
    /// A shard's edits wait for the merge.
    Verdicts,
    /// A patch from verdicts that are all stored, so no GPU is needed.
    Merge,
    /// A patch, proved on these runs if there are any.
    Patch(Vec<Command<'a>>),
}

struct Outcome {
    kernels: Vec<KernelReport>,
    finished: Vec<Finished>,
    /// How many kernels an earlier run had measured.
    resumed: usize,
    proven: Option<Proven>,
}

impl Tuner<'_> {
    /// Captures the program and tunes it. A patched build is run too.
    pub fn tune_program(&self, runner: &mut Runner, others: &mut [Also]) -> Result<Tuned> {
        let ranking = capture::rank(runner, self.selection, Processes::Together)?;
        let planned = ranking.first().clone();
        let (hot, journal) =
            (self.selection.hot_kernels(&planned.manifest)?, self.journal(&planned.manifest)?);
        let ((manifest, outcome), findings) = lookahead::during(self, &planned, &hot, true, || {
            let replayer = self.replayer(&planned)?.started()?;
            let mut capture = ranking.record(runner)?.remove(0);
            let originals = runner.take_observed(capture.manifest.kernels.clone());
            let mut commands = vec![Command {
                text: report::command_line(&capture.manifest.command),
                program: runner,
                originals,
            }];
            for (text, runner) in others {
                output::note(format!("running {text} twice"));
                let kernels = runner.survey()?;
                capture::add_launches(&mut capture.manifest, &kernels);
                let originals = runner.take_observed(kernels);
                commands.push(Command { text: text.clone(), program: runner, originals });
            }
            commands.retain(|command| !command.originals.is_empty());
            let outcome = self.pursue(Goal::Patch(commands), &capture, &hot, replayer, &journal)?;
            Ok((capture.manifest, outcome))
        })?;
        self.conclude(&manifest, outcome, findings, Some(journal))
    }

    /// With a `program` and the runs of its original, the patched build is run too.
    pub fn tune_capture(
        &self,
        capture: &Capture,
        program: Option<(&mut dyn Rerun, Vec<Observed>)>,
    ) -> Result<Tuned> {
        let manifest = &capture.manifest;
        let (hot, journal) = (self.selection.hot_kernels(manifest)?, self.journal(manifest)?);
        let command = program.map(|(program, originals)| Command {
            text: report::command_line(&manifest.command),
            program,
            originals,
        });
        let (outcome, findings) =
            self.pursue_saved(Goal::Patch(Vec::from_iter(command)), capture, &hot, &journal)?;
        self.conclude(manifest, outcome, findings, Some(journal))
    }

    /// Tunes a part of the capture.
    pub fn tune_shard(&self, capture: &Capture, shard: Shard) -> Result<Tuned> {
        let (manifest, file) = (&capture.manifest, shard.start(&capture.folder)?);
        let (hot, journal) = (self.selection.hot_kernels(manifest)?, self.journal(manifest)?);
        let (mut outcome, findings) =
            self.pursue_saved(Goal::Verdicts, capture, &shard.part_of(manifest, &hot), &journal)?;
        let (device, finished) = (self.device(manifest)?.1.clone(), std::mem::take(&mut outcome.finished));
        process::stop_if_interrupted()?;
        file.write_json(&ShardResults::new(self, device, hot, finished))?;
        let (mut report, diff) = self.conclude(manifest, outcome, findings, Some(journal))?;
        report.notes.push(
            "This is one shard. Once all have finished, --merge gives the whole report and the patch.".into(),
        );
        Ok((report, diff))
    }

    pub fn merge(&self, capture: &Capture, results: &ShardResults) -> Result<Tuned> {
        ensure!(
            results.ptxas_version == self.ptxas.version,
            "the shards were tuned with ptxas {}, and this is {}. Point --toolkit at theirs",
            results.ptxas_version,
            self.ptxas.version
        );
        let (outcome, findings) = self.pursue_saved(Goal::Merge, capture, &results.selected, results)?;
        self.conclude(&capture.manifest, outcome, findings, None)
    }

    fn pursue_saved(
        &self,
        goal: Goal,
        capture: &Capture,
        chosen: &[usize],
        store: &dyn Store,
    ) -> Result<(Outcome, Findings)> {
        let will_measure = !matches!(goal, Goal::Merge);
        let work = || self.pursue(goal, capture, chosen, self.replayer(capture)?, store);
        lookahead::during(self, capture, chosen, will_measure, work)
    }

    fn pursue(
        &self,
        goal: Goal,
        capture: &Capture,
        chosen: &[usize],
        mut replayer: Replayer,
        store: &dyn Store,
    ) -> Result<Outcome> {
        let (manifest, device) = (&capture.manifest, self.device(&capture.manifest)?.1);
        let progress = output::progress(format!("reading the code of {}", count(chosen.len(), "kernel")), 0);
        let Found { groups, skipped: mut kernels } = measure::find(self, capture, chosen)?;
        let mut works = measure::measure(self, manifest, &groups, &progress, &mut replayer, store)?;
        progress.finish_and_clear();
        let proven = match (goal, self.project) {
            (Goal::Merge, Some(project)) => {
                Some(proof::prove(self, project, device, Vec::new(), &mut works, None)?)
            }
            (Goal::Patch(commands), Some(project)) => {
                Some(proof::prove(self, project, device, commands, &mut works, Some(&mut replayer))?)
            }
            _ => None,
        };
        let resumed = works.iter().filter(|work| work.is_resumed).map(|work| work.instances.len()).sum();
        let finished: Vec<Finished> = works.into_iter().map(|work| work.finished).collect();
        kernels.extend(finished.iter().flat_map(|own| own.kernels.clone()));
        kernels.sort_by(|a, b| b.share.total_cmp(&a.share));
        Ok(Outcome { kernels, finished, resumed, proven })
    }

    fn replayer(&self, capture: &Capture) -> Result<Replayer<'_>> {
        Ok(Replayer::new(self.gpu, capture.folder.clone(), self.device(&capture.manifest)?.0))
    }

    fn journal(&self, manifest: &Manifest) -> Result<Journal> {
        Ok(Journal::open(&format!("{} {}", self.device(manifest)?.1.name, self.ptxas.version)))
    }

    fn conclude(
        &self,
        manifest: &Manifest,
        outcome: Outcome,
        mut findings: Findings,
        journal: Option<Journal>,
    ) -> Result<Tuned> {
        process::stop_if_interrupted()?;
        let (Outcome { mut kernels, resumed, proven, .. }, (_, device)) = (outcome, self.device(manifest)?);
        for kernel in &mut kernels {
            let own = findings.remove(&kernel.index).unwrap_or_default();
            (kernel.findings, kernel.listing) = (own.findings, own.listing);
            kernel.notes.extend(own.note);
            if kernel.verdict == Verdict::Keep {
                kernel.curve = report::curve(kernel);
            }
        }
        let (stopped_early, mut notes) = (manifest.stopped_after_launches.is_some(), Vec::new());
        if stopped_early {
            notes.push(
                "The program was stopped early, so the suggestions hold for the launches seen until then."
                    .into(),
            );
        }
        if let Some(other) = recorded_on(manifest).filter(|own| own.name != device.name) {
            notes.push(format!(
                "The capture was made on {}; these results hold for {}.",
                other.name, device.name
            ));
        }
        if journal.is_some() && resumed > 0 {
            notes.push(format!(
                "Resumed: an interrupted run of this command had measured {}.",
                count(resumed, "kernel")
            ));
        }
        journal.into_iter().for_each(Journal::close);
        let diff = proven
            .as_ref()
            .zip(self.project)
            .map(|(proven, project)| proven.patch.diff(project))
            .transpose()?;
        let comparison = proven.and_then(|proven| proven.comparison);
        let launched = manifest.kernels.iter().filter(|kernel| kernel.launches() > 0).count();
        let report = Report {
            format_version: FORMAT_VERSION,
            command: manifest.command.clone(),
            device: device.clone(),
            ptxas_version: self.ptxas.version.clone(),
            stopped_early,
            other_kernels: launched.saturating_sub(kernels.len()),
            assumptions: report::assumptions(&kernels, comparison.as_ref()),
            comparison,
            kernels,
            patch: diff.as_ref().map(|diff| String::from_utf8_lossy(&diff.bytes).into_owned()),
            patch_folder: diff.as_ref().map(|diff| diff.folder.to_string_lossy().into_owned()),
            notes,
        };
        Ok((report, diff.map(|diff| diff.bytes).unwrap_or_default()))
    }
}
