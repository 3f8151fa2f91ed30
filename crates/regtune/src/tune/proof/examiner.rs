//! Puts one set of edits through every check of the whole project.

use super::compiled;
use super::runs::Command;
use crate::compile::project::{Patch, Project};
use crate::device::capture::Observed;
use crate::device::gpu_turn;
use crate::system::{output, process};
use crate::tune::measure::{Proposal, Work};
use crate::tune::report::Comparison;
use crate::tune::tuner::{Proof, Tuner};
use anyhow::{Context, Result, anyhow, ensure};
use regtune_core::measure::capture::Kernel;
use regtune_core::measure::comparison::{Coverage, Strictness};
use regtune_core::tuning::{Settings, write};
use regtune_gpu::DeviceInfo;

/// A target, and the edits to give it.
pub type Candidate<'a> = (&'a Work<'a>, Settings);

/// The error says why the edits do not stand.
type Examined<T> = Result<std::result::Result<T, String>>;

pub struct Examiner<'a, 'b> {
    tuner: &'a Tuner<'a>,
    project: &'a Project,
    device: &'a DeviceInfo,
    /// The tuned one first.
    commands: Vec<Command<'b>>,
    strictest: Strictness,
    /// A difference has been seen, and the original has been run twice more.
    is_wary: bool,
    /// The original is known to pass `--check`.
    original_passes: bool,
}

pub struct Passed {
    pub patch: Patch,
    /// Of the patched program, if it was run.
    pub kernels: Option<Vec<Kernel>>,
    pub comparison: Option<Comparison>,
}

/// What the patched build did.
struct Outcome {
    /// For each command.
    runs: Vec<Vec<Observed>>,
    passes_check: bool,
}

impl<'a, 'b> Examiner<'a, 'b> {
    pub fn new(
        tuner: &'a Tuner,
        project: &'a Project,
        device: &'a DeviceInfo,
        commands: Vec<Command<'b>>,
        has_atomics: bool,
    ) -> Self {
        let strictest = if has_atomics { Strictness::ExactBesideAtomics } else { Strictness::Exact };
        Self { tuner, project, device, commands, strictest, is_wary: false, original_passes: false }
    }

    pub fn original_kernels(&self) -> &[Kernel] {
        self.commands[0].original_kernels()
    }

    /// Edits that may change rounding come in last, so that all the others are held to the same bits.
    pub fn examine(&mut self, candidates: &[Candidate]) -> Examined<Passed> {
        let mut stages: Vec<(Strictness, Vec<Proposal>)> = Vec::new();
        let within = self.tuner.options.tolerance.map(Strictness::Within);
        for strictness in
            [self.strictest].into_iter().chain(within).chain([Strictness::Near, Strictness::Words])
        {
            let mut proposals = Vec::new();
            for (work, settings) in candidates {
                let settings =
                    settings.only(|edit| edit.lever.info().is_exact || strictness == Strictness::Words);
                match work.proposal(&settings) {
                    Ok(own) if settings.is_empty() || own.is_noisy && strictness < Strictness::Near => {}
                    Ok(own) if own.plan.reorders_sum && strictness == self.strictest => {}
                    Ok(own) => proposals.push(own),
                    Err(hindrance) => return Ok(Err(hindrance.0)),
                }
            }
            let size =
                |all: &[Proposal]| all.iter().map(|own| own.plan.settings.edits().count()).sum::<usize>();
            if size(&proposals) > stages.last().map_or(0, |(_, last)| size(last)) {
                stages.push((strictness, proposals));
            }
        }
        let mut last = Err("it has no edit".into());
        let needless = if self.commands.is_empty() { stages.len().saturating_sub(1) } else { 0 };
        for (strictness, proposals) in &stages[needless..] {
            last = self.examine_stage(&Vec::from_iter(proposals), *strictness)?;
            if last.is_err() {
                break;
            }
        }
        Ok(last)
    }

    fn examine_stage(&mut self, proposals: &[&Proposal], strictness: Strictness) -> Examined<Passed> {
        output::note("building the patched source");
        let units = proposals.iter().flat_map(|own| own.units.clone()).collect();
        let patch = match write::together(&Vec::from_iter(proposals.iter().map(|own| &own.plan))) {
            Ok(edits) => Patch { edits, units },
            Err(overlap) => return Ok(Err(format!("the patched source does not build: {overlap}"))),
        };
        if self.tuner.options.makes(Proof::Rules)
            && let Some(loss) = compiled::loss(self.project, &patch, proposals, self.tuner.ptxas)?
        {
            return Ok(Err(loss));
        }
        let project = self.project;
        let outcome = match project.with_patch(&patch, || self.run_patched(proposals, strictness))? {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(failure)) => {
                return Ok(Err(format!("the patched program does not run as the original does: {failure}")));
            }
            Err(failure) => return Ok(Err(format!("the patched source does not build: {failure}"))),
        };
        if let Some(check) = self.tuner.options.check.as_ref().filter(|_| !outcome.passes_check) {
            self.ensure_original_passes(check)?;
            return Ok(Err(format!("the patched build fails `{check}`")));
        }
        if self.compare(&outcome.runs, proposals, strictness).is_err() && !self.is_wary {
            self.run_original_again()?;
        }
        Ok(self.compare(&outcome.runs, proposals, strictness).map(|coverage| {
            let comparison = Comparison {
                commands: self.commands.iter().map(|command| command.text.clone()).collect(),
                check: self.tuner.options.check.clone(),
                is_exact: strictness == self.strictest,
                coverage,
            };
            let kernels = outcome.runs.into_iter().next().and_then(|mut runs| runs.swap_remove(0).kernels);
            Passed { patch, comparison: kernels.is_some().then_some(comparison), kernels }
        }))
    }

    fn run_patched(&mut self, proposals: &[&Proposal], strictness: Strictness) -> Examined<Outcome> {
        let mut runs: Vec<Vec<Observed>> = vec![Vec::new(); self.commands.len()];
        // A race does not show in every run, so once anything has differed, one run is not trusted.
        for is_second in [false, true] {
            if is_second && !self.is_wary && self.compare(&runs, proposals, strictness).is_ok() {
                break;
            }
            for (command, runs) in self.commands.iter_mut().zip(&mut runs) {
                output::note("running the patched program");
                match command.program.rerun(None) {
                    Ok(run) => runs.push(run),
                    Err(error) => return process::stop_if_interrupted().map(|()| Err(format!("{error:#}"))),
                }
            }
        }
        let passes_check = self.tuner.options.check.as_ref().map_or(Ok(true), |check| self.passes(check))?;
        Ok(Ok(Outcome { runs, passes_check }))
    }

    fn compare(
        &self,
        runs: &[Vec<Observed>],
        proposals: &[&Proposal],
        strictness: Strictness,
    ) -> std::result::Result<Coverage, String> {
        let mut coverage = Coverage::default();
        let commands = self.commands.iter().zip(runs).enumerate();
        for (index, (command, runs)) in commands.filter(|_| self.tuner.options.makes(Proof::Program)) {
            let which = if index == 0 { String::new() } else { format!("in `{}`, ", command.text) };
            let compared = command.compare(runs, proposals, strictness);
            coverage.add(compared.map_err(|difference| format!("{which}the patched program {difference}"))?);
        }
        Ok(coverage)
    }

    /// Two runs can agree by chance, on a time most of all. So one more has all its times changed.
    fn run_original_again(&mut self) -> Result<()> {
        output::note("the results differ; running the original twice more, to learn what varies by itself");
        self.is_wary = true;
        let run = || {
            for command in &mut self.commands {
                for slowed in [Some(command.original_kernels().to_vec()), None] {
                    let run = command.program.rerun(slowed.as_deref());
                    command.originals.push(run.context("the original program failed when it was run again")?);
                }
            }
            Ok(())
        };
        self.project.with_patch(&Patch::default(), run)?.map_err(rebuild_failure)
    }

    fn passes(&self, check: &str) -> Result<bool> {
        output::note(format!("running {check}"));
        let _turn = gpu_turn::take(self.device)?;
        Ok(self.project.run_beside_build(check)?.success())
    }

    fn ensure_original_passes(&mut self, check: &str) -> Result<()> {
        if !self.original_passes {
            self.original_passes = self
                .project
                .with_patch(&Patch::default(), || self.passes(check))?
                .map_err(rebuild_failure)?;
        }
        ensure!(
            self.original_passes,
            "`{check}` fails without the patch too. Give --check a command that passes"
        );
        Ok(())
    }
}

fn rebuild_failure(failure: String) -> anyhow::Error {
    anyhow!("the original source cannot be built a second time: {failure}")
}
