//! Verifies and times one kernel's variants, and reaches its verdict.

use super::Options;
use super::build::Built;
use super::report::{
    Best, Compiler, KernelReport, Measured, SelfCheck, Status, VariantReport, Verdict, Verification,
};
use crate::output::count;
use crate::ptxas::Ptxas;
use crate::replay::{Bench, ORIGINAL, Preparation, Replayer};
use anyhow::Result;
use indicatif::ProgressBar;
use regtune_core::capture::Recording;
use regtune_core::search::{self, Duel, Stopwatch};
use regtune_core::statistics::{Speedup, median};
use regtune_gpu::{Cache, Checks, Error};

/// Version N + 1 is variant N, so this is the kernel as it is, compiled by the local ptxas.
const RECOMPILED: usize = 1;

/// Samples that bring the clocks up and show which cache state is like the program's.
const CALIBRATION_SAMPLES: usize = 5;

/// Why a kernel gets no suggestion.
enum Halt {
    Verdict(Verdict, String),
    /// Trouble that ends the whole run.
    Fatal(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

type Step<T> = std::result::Result<T, Halt>;

struct Trial<'a> {
    built: &'a Built<'a>,
    options: &'a Options,
    ptxas: &'a Ptxas,
    progress: &'a ProgressBar,
    report: &'a mut KernelReport,
    /// What settings are compared with, so that a change of compiler does not count for them.
    baseline: usize,
}

pub fn measure(
    replayer: &mut Replayer,
    built: &Built,
    options: &Options,
    ptxas: &Ptxas,
    progress: &ProgressBar,
    report: &mut KernelReport,
) -> Result<()> {
    report.variants = built.variants.distinct.iter().map(VariantReport::new).collect();
    report.not_compiled = built.variants.refused.clone();
    let is_reproduced = built.unit.is_reproduced_by(&built.variants.distinct[0].cubin, &built.kernel.name);
    let baseline = if is_reproduced { ORIGINAL } else { RECOMPILED };
    let mut trial = Trial { built, options, ptxas, progress, report, baseline };
    match trial.run(replayer) {
        Ok(reason) => report.conclude(Verdict::Faster, reason),
        Err(Halt::Verdict(verdict, reason)) => report.conclude(verdict, reason),
        Err(Halt::Fatal(error)) => return Err(error),
    }
    Ok(())
}

fn keep<T>(reason: String) -> Step<T> {
    Err(Halt::Verdict(Verdict::Keep, reason))
}

impl<'a> Trial<'a> {
    /// Succeeds only with a variant that is verified and faster.
    fn run(&mut self, replayer: &mut Replayer) -> Step<String> {
        let mut bench = self.open(replayer, 0)?;
        if let Some(runs) = self.options.against_itself {
            return self.race_against_itself(&mut bench, runs);
        }
        let outcome = self.find_winner(&mut bench);
        self.enter_rejections(&bench);
        if let Some(doubt) = doubt(&bench.checks) {
            outcome
                .map(drop)
                .or_else(|halt| if matches!(halt, Halt::Fatal(_)) { Err(halt) } else { Ok(()) })?;
            return Err(Halt::Verdict(Verdict::Unverified, doubt));
        }
        let (winner, speedup) = outcome?;
        if !speedup.is_worthwhile() {
            return keep(format!(
                "none of {} is 2% faster",
                count(self.report.variants.len() - 1, "variant")
            ));
        }
        if self.baseline == RECOMPILED && !self.duel(&mut bench, ORIGINAL, winner)?.speedup.is_worthwhile() {
            return keep("the best setting only wins back what the local ptxas loses".into());
        }
        let overall = self.weigh_other_shapes(replayer, winner, speedup)?;
        let settings = self.built.variants.distinct[winner - 1].settings;
        self.report.best = Some(Best { settings, speedup: overall });
        if !overall.is_worthwhile() {
            return keep(format!("{settings} gains on the main launch shape, but not over all of them"));
        }
        self.report.paste =
            settings.pastes(&self.built.unit.ptx, self.built.entry(), &self.built.unit.options);
        self.note_reach(settings.usage_level.is_some());
        Ok(format!("{settings} is faster and computes the same"))
    }

    /// Prepares a recording, with the baseline loaded and the cache state chosen.
    fn open<'b>(&mut self, replayer: &'b mut Replayer, index: usize) -> Step<Bench<'b>>
    where
        'a: 'b,
    {
        let (built, recording) = (self.built, &self.built.kernel.recordings[index]);
        let mut bench = match replayer.prepare(built.index, index, &built.traced)? {
            Preparation::Ready(bench) => *bench,
            Preparation::Failed(error) => return Err(Halt::Verdict(Verdict::Skipped, failed_replay(&error))),
        };
        if let Checks::Unfaithful(mismatch) = &bench.checks {
            let reason = format!(
                "its replay does not reproduce what the program computed in {}. It may depend on a clock, on \
                 uninitialised memory or on work that runs beside it",
                mismatch.buffer
            );
            return Err(Halt::Verdict(Verdict::Skipped, reason));
        }
        if self.baseline == RECOMPILED && !bench.admit(RECOMPILED, &built.variants.distinct[0].cubin)? {
            self.enter_rejections(&bench);
            let reason = format!(
                "merely recompiled by ptxas {}, {}. Point --toolkit at the toolkit that built the program, and build for this GPU",
                self.ptxas.version, bench.rejections[&RECOMPILED]
            );
            return Err(Halt::Verdict(Verdict::Unverified, reason));
        }
        let microseconds = self.calibrate(&mut bench, recording)?;
        let verification = match &bench.checks {
            Checks::Passed(oracle) => Some(Verification {
                tolerances: oracle.tolerances.iter().map(|&(_, tolerance)| tolerance).collect(),
                written_bytes: oracle.written_bytes,
                poisoned_bytes: oracle.poisoned_bytes,
            }),
            _ => None,
        };
        let program_microseconds = recording.nanoseconds as f64 / 1e3;
        self.report.measured.push(Measured {
            shape: recording.shape,
            cache: bench.cache,
            verification,
            program_microseconds,
            microseconds,
            best_microseconds: None,
        });
        Ok(bench)
    }

    /// Chooses the cache state, and returns the original's time in it.
    fn calibrate(&self, bench: &mut Bench, recording: &Recording) -> Step<f64> {
        let states = self.options.cache.map_or(vec![Cache::Warm, Cache::Cold], |cache| vec![cache]);
        let mut times = Vec::new();
        for cache in states {
            bench.cache = cache;
            let samples: Option<Vec<f64>> =
                (0..CALIBRATION_SAMPLES).map(|_| bench.sample(ORIGINAL)).collect::<Result<_>>()?;
            times.push((cache, median(&samples.ok_or_else(|| lost(bench, ORIGINAL))?)));
        }
        let distance = |time: f64| (time - recording.nanoseconds as f64 / 1e3).abs();
        // Where the cache makes no difference the choice should not flip from run to run.
        let (cache, time) = match times[..] {
            [warm, cold] if distance(cold.1) + 0.02 * warm.1 < distance(warm.1) => cold,
            _ => times[0],
        };
        bench.cache = cache;
        Ok(time)
    }

    /// Races the variants, and times the best afresh.
    fn find_winner<'b>(&mut self, bench: &mut Bench<'b>) -> Step<(usize, Speedup)>
    where
        'a: 'b,
    {
        let variants = &self.built.variants.distinct;
        let passed =
            if matches!(bench.checks, Checks::Passed(_)) { Status::Verified } else { Status::Unverified };
        self.report.variants[0].status = passed;
        self.progress.inc_length(variants.len() as u64);
        let mut versions = Vec::new();
        for (index, variant) in variants.iter().enumerate().skip(1) {
            if variant.resources.fits_every_launch && bench.admit(index + 1, &variant.cubin)? {
                self.report.variants[index].status = passed;
                versions.push(index + 1);
            }
            self.progress.inc(1);
        }
        if self.baseline == RECOMPILED {
            let speedup = self.duel(bench, ORIGINAL, RECOMPILED)?.speedup;
            self.report.compiler = Some(Compiler { built_by: self.built.unit.built_by(), speedup });
        }
        loop {
            let race =
                search::race(bench, self.baseline, &versions)?.ok_or_else(|| lost(bench, self.baseline))?;
            for (version, speedup) in race.speedups.into_iter().chain([(RECOMPILED, 1.0)]) {
                let variant = &mut self.report.variants[version - 1];
                (variant.speedup, variant.microseconds) =
                    (Some(speedup), Some(race.baseline_microseconds / speedup));
            }
            let Some(winner) = race.winner else {
                self.progress.inc(1);
                return keep(
                    if variants.len() == 1 {
                        "every setting gives the same machine code"
                    } else {
                        "every variant was rejected"
                    }
                    .into(),
                );
            };
            if bench.verify_again(winner)?
                && let Some(duel) = search::duel(bench, self.baseline, winner)?
            {
                self.progress.inc(1);
                self.enter_times(&duel);
                self.report.best =
                    Some(Best { settings: variants[winner - 1].settings, speedup: duel.speedup });
                return Ok((winner, duel.speedup));
            }
            versions.retain(|version| !bench.rejections.contains_key(version));
        }
    }

    /// Verifies and times the winner on the other recordings, and weights all by their time.
    fn weigh_other_shapes(
        &mut self,
        replayer: &mut Replayer,
        winner: usize,
        first: Speedup,
    ) -> Step<Speedup> {
        let kernel = self.built.kernel;
        let weight =
            |recording: &Recording| kernel.nanoseconds_with(recording.shape).unwrap_or_default() as f64;
        let mut parts = vec![(weight(&kernel.recordings[0]), first)];
        for (index, recording) in kernel.recordings.iter().enumerate().skip(1) {
            let mut bench = self.open(replayer, index)?;
            if let Some(doubt) = doubt(&bench.checks) {
                return Err(Halt::Verdict(
                    Verdict::Unverified,
                    format!("with grid {}, {doubt}", recording.shape.grid),
                ));
            }
            if !bench.admit(winner, &self.built.variants.distinct[winner - 1].cubin)? {
                self.enter_rejections(&bench);
                self.report.best = None;
                return keep(format!(
                    "the best variant is rejected with grid {}: {}",
                    recording.shape.grid, bench.rejections[&winner]
                ));
            }
            let duel = self.duel(&mut bench, self.baseline, winner)?;
            self.enter_times(&duel);
            parts.push((weight(recording), duel.speedup));
        }
        let covered = parts.iter().map(|(time, _)| time).sum::<f64>() / kernel.total_nanoseconds() as f64;
        if covered < 0.9 {
            self.report.notes.push(format!(
                "The launch shapes that were measured take {:.0}% of this kernel's time.",
                100.0 * covered
            ));
        }
        Ok(Speedup::overall(&parts))
    }

    /// The whole search, on copies of one piece of code. Any gain that it finds is noise.
    fn race_against_itself<'b>(&mut self, bench: &mut Bench<'b>, runs: u32) -> Step<String>
    where
        'a: 'b,
    {
        let copies = [2, 3, 4, 5];
        let mut check =
            SelfCheck { runs, called_faster: 0, lowest_speedup: f64::INFINITY, highest_speedup: 0.0 };
        self.progress.inc_length(runs.into());
        for _ in 0..runs {
            for copy in copies {
                bench.admit(copy, &self.built.variants.distinct[0].cubin)?;
            }
            let race =
                search::race(bench, self.baseline, &copies)?.ok_or_else(|| lost(bench, self.baseline))?;
            let winner = race.winner.ok_or_else(|| lost(bench, copies[0]))?;
            bench.verify_again(winner)?;
            let speedup = self.duel(bench, self.baseline, winner)?.speedup;
            check.called_faster += u32::from(speedup.is_worthwhile());
            check.lowest_speedup = check.lowest_speedup.min(speedup.estimate);
            check.highest_speedup = check.highest_speedup.max(speedup.estimate);
            self.progress.inc(1);
        }
        let reason = format!(
            "against itself it was called faster in {} of {runs} runs, with speedups from {:.3} to {:.3}",
            check.called_faster, check.lowest_speedup, check.highest_speedup
        );
        self.report.self_check = Some(check);
        keep(reason)
    }

    fn duel(&self, bench: &mut Bench, baseline: usize, challenger: usize) -> Step<Duel> {
        let duel = search::duel(bench, baseline, challenger)?;
        duel.ok_or_else(|| {
            lost(bench, if bench.rejections.contains_key(&baseline) { baseline } else { challenger })
        })
    }

    fn enter_times(&mut self, duel: &Duel) {
        if let Some(measured) = self.report.measured.last_mut() {
            (measured.microseconds, measured.best_microseconds) =
                (duel.baseline_microseconds, Some(duel.challenger_microseconds));
        }
    }

    fn enter_rejections(&mut self, bench: &Bench) {
        for (version, rejection) in bench.rejections.iter().filter(|(version, _)| **version != ORIGINAL) {
            self.report.variants[version - 1].reject(rejection);
        }
    }

    /// Says what else the suggestion changes.
    fn note_reach(&mut self, is_flag: bool) {
        let others = self.built.unit.ptx.entries().count() - 1;
        if is_flag && others > 0 {
            self.report
                .notes
                .push(format!("The flag also changes {} in the same file.", count(others, "other kernel")));
        } else if self.built.siblings > 0 {
            let siblings = count(self.built.siblings, "other instance");
            self.report.notes.push(format!("The attribute also applies to {siblings} of the template. Their blocks fit, but their speed may change."));
        }
    }
}

/// Why no comparison can be trusted.
fn doubt(checks: &Checks) -> Option<String> {
    match checks {
        Checks::Passed(_) => None,
        Checks::Unstable(mismatch) | Checks::Unfaithful(mismatch) => Some(format!(
            "its output in {} changes from run to run by more than rounding, so no variant can be checked",
            mismatch.buffer
        )),
        Checks::Blind => Some(
            "the recorded launch leaves memory as it found it, so even an empty kernel would pass".into(),
        ),
    }
}

fn failed_replay(error: &Error) -> String {
    let cause = match error {
        Error::Fault(_) => {
            ". It may use host memory, another GPU's memory, or a pointer to a module variable that is stored in memory"
        }
        Error::Hang(_) => ". It may wait for the host or for another kernel",
        _ => "",
    };
    format!("the program's own code fails in the replay: {error}{cause}")
}

/// A version that had passed failed while it was being timed.
fn lost(bench: &Bench, version: usize) -> Halt {
    Halt::Verdict(
        Verdict::Skipped,
        format!("it ran once, and failed when it was run again: {}", bench.rejections[&version]),
    )
}
