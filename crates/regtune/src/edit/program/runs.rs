//! Runs the program and its `--also` commands on each side of an edit, and compares what they put out.

use super::super::Judge;
use super::super::report::Report;
use super::pairs::Pair;
use crate::device::capture::{
    self, Capture, LateFailure, Observed, Processes, Ranking, Rerun, Runner, Timeline,
};
use crate::device::gpu_turn;
use crate::device::selection::Selection;
use crate::system::{output, process};
use crate::tune::Also;
use crate::tune::report::{Comparison, command_line};
use anyhow::{Context, Result, ensure};
use regtune_core::code::names::stable_across_folders;
use regtune_core::measure::comparison::{self, Coverage, Strictness};
use regtune_core::measure::statistics::LEAST_SAMPLES;
use std::fs;

/// Each `--also` command runs this often on each side.
const OTHER_RUNS: usize = 2;

pub struct Commands<'a> {
    pub runner: Runner<'a>,
    pub others: Vec<Also<'a>>,
    /// The project's own tests.
    pub check: Option<String>,
}

/// What the program did on one side of the edit.
pub struct Side {
    pub capture: Capture,
    timed: Vec<Observed>,
    /// For the program, and then for each `--also`.
    compared: Vec<Vec<Observed>>,
}

impl Side {
    /// The GPU time in each run, of the kernels that are picked by their stable names.
    pub fn microseconds(&self, is_picked: impl Fn(&str) -> bool) -> Vec<f64> {
        let of_run = |run: &Observed| {
            let picked =
                run.kernels.iter().flatten().filter(|kernel| is_picked(&stable_across_folders(&kernel.name)));
            picked.map(|kernel| kernel.total_nanoseconds() as f64 / 1e3).sum()
        };
        self.timed.iter().map(of_run).collect()
    }

    pub fn timelines(&self) -> impl Iterator<Item = &Timeline> {
        self.timed.iter().map(|run| &run.timeline)
    }
}

impl Commands<'_> {
    pub(super) fn run_original(&mut self, judge: &Judge) -> Result<Side> {
        if let Some(check) = &self.check {
            ensure!(
                passes(judge, check)?,
                "`{check}` fails without the edit. Give --check a command that passes"
            );
        }
        let ranking = self.rank("before")?;
        let capture = self.record(ranking)?;
        let mut side = self.run_side(capture, Vec::new())?;
        // Runs can agree on a time by chance, so one more has all its times changed.
        let runners = [&mut self.runner].into_iter().chain(self.others.iter_mut().map(|(_, runner)| runner));
        for (runner, runs) in runners.zip(&mut side.compared) {
            let kernels = runs.last().and_then(|run| run.kernels.clone()).unwrap_or_default();
            runs.push(
                runner.rerun(Some(&kernels)).context("the original program failed when it was run again")?,
            );
        }
        Ok(side)
    }

    /// Its capture has no recordings yet. If there is none, the report says why.
    pub(super) fn run_edited(
        &mut self,
        judge: &Judge,
        report: &mut Report,
    ) -> Result<Option<(Side, Ranking)>> {
        let mut run = || {
            // A run that ranks would wait for ever for a program that hangs.
            let first = self.runner.rerun(None)?;
            let ranking = self.rank("after")?;
            anyhow::Ok((self.run_side(ranking.first().clone(), vec![first])?, ranking))
        };
        let ran = run();
        process::stop_if_interrupted()?;
        match (ran, &self.check) {
            (Ok(_), Some(check)) if !passes(judge, check)? => {
                report.add_difference(None, None, format!("The edited build fails `{check}`"))
            }
            (Ok(ran), _) => return Ok(Some(ran)),
            (Err(error), _) if error.is::<LateFailure>() => {
                report.add_difference(None, None, format!("The edited program fails: {error:#}"))
            }
            (Err(error), _) => report.doubts.push(format!("The edited program could not be run: {error:#}.")),
        }
        Ok(None)
    }

    fn rank(&mut self, side: &str) -> Result<Ranking> {
        let base = self.runner.capture_folder.clone();
        self.runner.capture_folder = base.join(side);
        fs::create_dir(&self.runner.capture_folder)?;
        let ranking = capture::rank(&mut self.runner, &Selection::all(), Processes::Together);
        self.runner.capture_folder = base;
        // A first launch has the same inputs on both sides, unless the edit changes them.
        Ok(ranking?.at_first_launches())
    }

    pub(super) fn record(&mut self, ranking: Ranking) -> Result<Capture> {
        Ok(ranking.record(&mut self.runner)?.remove(0))
    }

    fn run_side(&mut self, capture: Capture, mut timed: Vec<Observed>) -> Result<Side> {
        let earlier = self.runner.take_observed(Vec::new());
        output::note(format!("timing {LEAST_SAMPLES} runs"));
        while timed.len() < LEAST_SAMPLES {
            timed.push(self.runner.rerun(None)?);
        }
        let mut compared = vec![[earlier, timed.clone()].concat()];
        for (text, runner) in &mut self.others {
            output::note(format!("running {text}"));
            let runs = (0..OTHER_RUNS).map(|_| runner.rerun(None)).collect::<Result<_>>();
            compared.push(runs.with_context(|| format!("in `{text}`"))?);
        }
        Ok(Side { capture, timed, compared })
    }

    /// Returns whether large copies agree only within the tolerance, which is checked on a sample of each.
    pub(super) fn compare(
        &self,
        judge: &Judge,
        before: &Side,
        after: &Side,
        pairs: &[Pair],
        report: &mut Report,
    ) -> bool {
        let others = self.others.iter().map(|(text, _)| text.clone());
        let commands: Vec<String> =
            [command_line(&before.capture.manifest.command)].into_iter().chain(others).collect();
        let mut all = Vec::new();
        for (old, new) in before.compared.iter().zip(&after.compared) {
            let [mut old, mut new] =
                [old, new].map(|runs| Vec::from_iter(runs.iter().map(|run| run.results.clone())));
            if let Some(account) = comparison::take_rearranged(&mut old, &mut new) {
                match self.check {
                    Some(_) => report
                        .unchecked
                        .push(format!("The edited program {account}, so that was not compared.")),
                    None => report.doubts.push(format!(
                        "The edited program {account}. If that is meant, give --check a test of the results."
                    )),
                }
            }
            all.push([old, new]);
        }
        let compare = |strictness| {
            let mut coverage = Coverage::default();
            for (index, sides) in all.iter().enumerate() {
                let [old, new] = sides.each_ref().map(Vec::from_iter);
                let which = if index == 0 { "The".into() } else { format!("In `{}`, the", commands[index]) };
                coverage.add(
                    comparison::compare(&old, &new, strictness)
                        .map_err(|own| format!("{which} edited program {own}"))?,
                );
            }
            Ok::<_, String>(coverage)
        };
        let has_atomics = pairs.iter().any(|own| own.has_float_atomics);
        let exact = compare(if has_atomics { Strictness::ExactBesideAtomics } else { Strictness::Exact });
        let is_exact = exact.is_ok();
        match exact.or_else(|own| {
            judge.tolerance.map_or(Err(own), |tolerance| compare(Strictness::Within(tolerance)))
        }) {
            Ok(coverage) => {
                report.comparison =
                    Some(Comparison { commands, check: self.check.clone(), is_exact, coverage })
            }
            Err(account) => report.add_difference(None, None, account),
        }
        !is_exact && after.compared.iter().flatten().any(|run| run.results.has_sampled_copies())
    }
}

fn passes(judge: &Judge, check: &str) -> Result<bool> {
    output::note(format!("running {check}"));
    let _turn = gpu_turn::take(judge.device)?;
    Ok(judge.project.run_beside_build(check)?.success())
}
