//! The ways to run `tune`, from their first step to the report.

use super::lookahead::{self, Ahead, Findings};
use super::measure::{self, Found, Trials, Work};
use super::proof::{self, Command, Proven};
use super::report::{self, FORMAT_VERSION, KernelReport, Report, Summary, Verdict};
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

#[derive(Default)]
struct Outcome {
    kernels: Vec<KernelReport>,
    /// The chosen kernels that the budget, or an interrupt, left no time for.
    unreached: Vec<usize>,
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
        let ((manifest, outcome), findings) = lookahead::during(self, &planned, &hot, true, |ahead| {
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
            let outcome = self.pursue(Goal::Patch(commands), &capture, &hot, replayer, &journal, ahead)?;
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
        if process::interrupting_signal().is_none() {
            file.write_json(&ShardResults::new(self, device, hot, outcome.unreached.clone(), finished))?;
        }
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
        let mut tuned = results.selected.clone();
        tuned.retain(|index| !results.unreached.contains(index));
        let (mut outcome, findings) = self.pursue_saved(Goal::Merge, capture, &tuned, results)?;
        outcome.unreached.extend(&results.unreached);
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
        let work = |ahead: &Ahead| self.pursue(goal, capture, chosen, self.replayer(capture)?, store, ahead);
        lookahead::during(self, capture, chosen, will_measure, work)
    }

    fn pursue(
        &self,
        mut goal: Goal,
        capture: &Capture,
        chosen: &[usize],
        mut replayer: Replayer,
        store: &dyn Store,
        ahead: &Ahead,
    ) -> Result<Outcome> {
        let manifest = &capture.manifest;
        let progress = output::progress(format!("reading the code of {}", count(chosen.len(), "kernel")), 0);
        let Some(Found { groups, skipped: mut kernels }) =
            unless_interrupted(measure::find(self, capture, chosen))?
        else {
            return Ok(Outcome::default());
        };
        let mut works = Vec::new();
        let trials = match &mut goal {
            Goal::Merge => Ok(Trials::default()),
            Goal::Verdicts => measure::try_policies(self, manifest, &groups, &progress, None),
            Goal::Patch(commands) => {
                let program = commands.first_mut().map(|own| &mut *own.program as &mut dyn Rerun);
                measure::try_policies(self, manifest, &groups, &progress, program)
            }
        };
        let measured = trials.and_then(|trials| {
            measure::measure(self, manifest, (&groups, &trials), &progress, &mut replayer, store, &mut works)
        });
        progress.finish_and_clear();
        let mut unreached: Vec<usize> = groups.iter().flatten().map(|instance| instance.index).collect();
        unreached
            .retain(|&index| !works.iter().flat_map(|work| work.instances).any(|own| own.index == index));
        ahead.give_up(&unreached);
        let proven = measured.and_then(|()| self.prove(goal, manifest, &mut works, &mut replayer));
        let proven = unless_interrupted(proven)?.flatten();

        let resumed = works.iter().filter(|work| work.is_resumed).map(|work| work.instances.len()).sum();
        let finished: Vec<Finished> = works.into_iter().map(|work| work.finished).collect();
        kernels.extend(finished.iter().flat_map(|own| own.kernels.clone()));
        kernels.sort_by(|a, b| b.share.total_cmp(&a.share));
        Ok(Outcome { kernels, unreached, finished, resumed, proven })
    }

    fn prove(
        &self,
        goal: Goal,
        manifest: &Manifest,
        works: &mut [Work],
        replayer: &mut Replayer,
    ) -> Result<Option<Proven>> {
        let (Some(project), (_, device)) = (self.project, self.device(manifest)?) else { return Ok(None) };
        match goal {
            Goal::Verdicts => Ok(None),
            Goal::Merge => proof::prove(self, project, device, Vec::new(), works, None).map(Some),
            Goal::Patch(commands) => {
                proof::prove(self, project, device, commands, works, Some(replayer)).map(Some)
            }
        }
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
        let Outcome { mut kernels, unreached, resumed, mut proven, .. } = outcome;
        let (interrupted, (_, device)) = (process::interrupting_signal().is_some(), self.device(manifest)?);
        if interrupted {
            // No patch is written now, and the tools that make the findings may have been killed.
            proven = None;
            findings.retain(|_, own| own.note.is_none());
            kernels.iter_mut().for_each(KernelReport::forget_patch);
        }
        for kernel in &mut kernels {
            let own = findings.remove(&kernel.index).unwrap_or_default();
            (kernel.findings, kernel.listing) = (own.findings, own.listing);
            kernel.notes.extend(own.note);
            if kernel.verdict == Verdict::Keep {
                kernel.curve = report::curve(kernel, device.arch.limits()?);
            }
            kernel.next_step = report::next_step(kernel);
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
        if !interrupted && !unreached.is_empty() {
            let share = unreached.iter().map(|&index| manifest.share(&manifest.kernels[index])).sum();
            notes.push(format!(
                "The budget ran out before {} with {} of the GPU time. A larger --budget goes further.",
                count(unreached.len(), "kernel"),
                report::answer::share_text(share)
            ));
        }
        if journal.is_some() && resumed > 0 {
            notes.push(format!(
                "Resumed: an interrupted run of this command had measured {}.",
                count(resumed, "kernel")
            ));
        }
        if let Some(journal) = journal.filter(|_| !interrupted) {
            journal.close();
        }
        let diff = proven
            .as_ref()
            .zip(self.project)
            .map(|(proven, project)| proven.patch.diff(project))
            .transpose()?;
        let measured = proven.as_ref().and_then(|proven| proven.gpu_time_speedup);
        let comparison = proven.and_then(|proven| proven.comparison);
        let launched = manifest.kernels.iter().filter(|kernel| kernel.launches() > 0).count();
        let mut report = Report {
            format_version: FORMAT_VERSION,
            summary: Summary::default(),
            interrupted,
            command: manifest.command.clone(),
            device: device.clone(),
            ptxas_version: self.ptxas.version.clone(),
            stopped_early,
            other_kernels: launched.saturating_sub(kernels.len()),
            libraries: report::libraries::libraries(manifest, |index| {
                kernels.iter().any(|own| own.index == index)
            }),
            assumptions: report::assumptions(&kernels, comparison.as_ref()),
            comparison,
            kernels,
            patch: diff.as_ref().map(|diff| String::from_utf8_lossy(&diff.bytes).into_owned()),
            patch_folder: diff.as_ref().map(|diff| diff.folder.to_string_lossy().into_owned()),
            patch_file: None,
            notes,
        };
        report.summary = Summary::of(&report, measured);
        Ok((report, diff.map(|diff| diff.bytes).unwrap_or_default()))
    }
}

/// None after an interrupt, so that the report can still say what was finished.
fn unless_interrupted<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(_) if process::interrupting_signal().is_some() => Ok(None),
        outcome => outcome.map(Some),
    }
}
