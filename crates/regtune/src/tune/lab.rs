//! One recorded launch on the GPU, together with the shelf of variants that run on it.

use super::Setup;
use super::report::{Measured, Status, Verdict, Verification};
use super::shelf::{Fidelity, RECOMPILED, Shelf};
use crate::compile::variants::Variant;
use crate::device::gpu_turn::{self, WorkClock};
use crate::device::replay::{Bench, Entrant, Launch, ORIGINAL, Preparation, Replayer};
use regtune_core::measure::capture::Recording;
use regtune_core::measure::deviation::Rounding;
use regtune_core::measure::racing::{self, Duel, Stopwatch};
use regtune_core::measure::statistics::median;
use regtune_core::tuning::levers::Context;
use regtune_core::tuning::levers::language::limits_in;
use regtune_core::tuning::levers::registers::limit_choices;
use regtune_core::tuning::levers::shape::Regrouping;
use regtune_core::tuning::search::{self, Results};
use regtune_core::tuning::settings::{Lever, Settings};
use regtune_gpu::{Cache, Checks, Error, LaunchChange};
use std::collections::BTreeSet;
use std::time::Duration;

/// Samples that bring the clocks up and show which cache state is like the program's.
const CALIBRATION_SAMPLES: usize = 5;

/// Versions that are not on the shelf are numbered from here.
const FIRST_GUEST: usize = 1 << 24;

/// Why a kernel gets no suggestion.
pub enum Halt {
    Verdict(Verdict, String),
    /// Trouble that ends the whole run.
    Fatal(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

pub type Step<T> = Result<T, Halt>;

/// What all labs of one target share.
pub struct Brief<'a> {
    pub setup: &'a Setup<'a>,
    /// Of the target's hottest kernel, which the edits are made for.
    pub context: Context<'a>,
    /// Those that the user allows, and that the kernel's language can express.
    pub levers: BTreeSet<Lever>,
    pub regrouping: Option<Regrouping>,
    pub clock: WorkClock,
    pub budget: Duration,
}

pub struct Lab<'a, 'b> {
    brief: &'b Brief<'b>,
    pub shelf: &'b mut Shelf<'a>,
    bench: Bench<'b>,
    recording: &'b Recording,
    pub fidelity: Fidelity,
    /// What settings are compared with, so that a change of compiler does not count for them.
    pub baseline: usize,
    microseconds: f64,
    guests: usize,
}

impl<'a, 'b> Lab<'a, 'b> {
    /// Loads a recording, makes the three checks and chooses the cache state.
    pub fn open(
        replayer: &'b mut Replayer,
        brief: &'b Brief,
        shelf: &'b mut Shelf<'a>,
        traced: &'b [u8],
        index: usize,
    ) -> Step<Self> {
        let _turn = gpu_turn::take(brief.setup.device)?;
        let stores_doubles = shelf.member.unit.ptx.stores_64_bits(shelf.subject.entry);
        let recording = &shelf.member.kernel.recordings[index];
        let has_textures = !recording.textures.is_empty();
        let bench = match replayer.prepare(
            Launch { kernel: shelf.member.index, recording: index, stores_doubles, has_textures },
            traced,
        )? {
            Preparation::Ready(bench) => *bench,
            Preparation::Failed(error) => {
                return Err(Halt::Verdict(Verdict::Skipped, failed_replay(&error, recording)));
            }
        };
        if let Checks::Unfaithful(mismatch) = &bench.checks {
            let causes = "It may depend on a clock, on uninitialised memory, on work that runs beside it, or on a CUDA array that its graph changes";
            return Err(Halt::Verdict(
                Verdict::Skipped,
                format!(
                    "its replay does not reproduce what the program computed in {}. {causes}",
                    mismatch.buffer
                ),
            ));
        }
        let baseline = if shelf.is_reproduced { ORIGINAL } else { RECOMPILED };
        let mut lab = Self {
            brief,
            shelf,
            bench,
            recording,
            fidelity: Fidelity::Estimate,
            baseline,
            microseconds: 0.0,
            guests: 0,
        };
        if !lab.admit(RECOMPILED)? {
            let remedy = "Point --toolkit at the toolkit that built the program, and build it for this GPU from its present source";
            return Err(Halt::Verdict(
                Verdict::Unverified,
                format!(
                    "merely recompiled, {}. {remedy}",
                    lab.shelf.reports[0].detail.as_deref().unwrap_or_default()
                ),
            ));
        }
        lab.calibrate()?;
        Ok(lab)
    }

    fn calibrate(&mut self) -> Step<()> {
        let mut times = Vec::new();
        for cache in
            self.brief.setup.options.cache.map_or(vec![Cache::Warm, Cache::Cold], |cache| vec![cache])
        {
            self.bench.cache = cache;
            let samples: Option<Vec<f64>> = (0..CALIBRATION_SAMPLES)
                .map(|_| self.bench.sample(ORIGINAL))
                .collect::<anyhow::Result<_>>()?;
            times.push((cache, median(&samples.ok_or_else(|| self.lost(ORIGINAL))?)));
        }
        let distance = |time: f64| (time - self.recording.nanoseconds as f64 / 1e3).abs();
        // Where the cache makes no difference the choice should not flip from run to run.
        (self.bench.cache, self.microseconds) = match times[..] {
            [warm, cold] if distance(cold.1) + 0.02 * warm.1 < distance(warm.1) => cold,
            _ => times[0],
        };
        Ok(())
    }

    /// Why no comparison can be trusted.
    pub fn doubt(&self) -> Option<String> {
        match &self.bench.checks {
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

    pub fn measured(&self, duel: Option<&Duel>) -> Measured {
        let verification = match &self.bench.checks {
            Checks::Passed(oracle) => Some(Verification {
                tolerances: oracle.tolerances.iter().map(|&(_, tolerance)| tolerance).collect(),
                written_bytes: oracle.written_bytes,
                poisoned_bytes: oracle.poisoned_bytes,
                outputs_reset: oracle.outputs_reset,
            }),
            _ => None,
        };
        Measured {
            shape: self.recording.shape,
            cache: self.bench.cache,
            verification,
            program_microseconds: self.recording.nanoseconds as f64 / 1e3,
            microseconds: duel.map_or(self.microseconds, |duel| duel.baseline_microseconds),
            best_microseconds: duel.map(|duel| duel.challenger_microseconds),
        }
    }

    /// The version that these settings make, if they compile and verify.
    pub fn version(&mut self, settings: &Settings) -> Step<Option<usize>> {
        let built = self.shelf.build(
            &self.brief.context,
            std::slice::from_ref(settings),
            self.fidelity,
            self.brief.setup,
        )?;
        let _turn = gpu_turn::take(self.brief.setup.device)?;
        let Some(&(_, version)) = built.first() else { return Ok(None) };
        Ok(self.admit(version)?.then_some(version))
    }

    /// Verifies a variant that is not on the shelf.
    pub fn guest(&mut self, variant: &Variant) -> Step<Option<usize>> {
        self.guests += 1;
        let _turn = gpu_turn::take(self.brief.setup.device)?;
        Ok(self
            .bench
            .admit(FIRST_GUEST + self.guests, self.entrant(variant))?
            .then_some(FIRST_GUEST + self.guests))
    }

    fn entrant(&self, Variant { settings, cubin, .. }: &Variant) -> Entrant {
        let shape = settings
            .block()
            .zip(self.brief.regrouping)
            .and_then(|(block, regrouping)| regrouping.apply(block, self.recording));
        let rounding = self
            .brief
            .setup
            .options
            .tolerance
            .filter(|_| settings.changes_rounding())
            .map(|relative| Rounding { relative, stores_doubles: self.bench.launch.stores_doubles });
        Entrant {
            cubin: cubin.clone(),
            launch: LaunchChange { shape, carveout_percent: settings.carveout() },
            rounding,
        }
    }

    fn admit(&mut self, version: usize) -> Step<bool> {
        let variant = self.shelf.variant(version);
        let is_healthy = self.shelf.reports[version - 1].detail.is_none()
            && self.bench.admit(version, self.entrant(variant))?;
        if is_healthy {
            self.shelf.reports[version - 1].status =
                if self.doubt().is_none() { Status::Verified } else { Status::Unverified };
        }
        self.enter_rejections();
        Ok(is_healthy)
    }

    fn enter_rejections(&mut self) {
        for (version, rejection) in
            self.bench.rejections.iter().filter(|(version, _)| (RECOMPILED..FIRST_GUEST).contains(version))
        {
            self.shelf.reports[version - 1].reject(rejection);
        }
    }

    /// The speedup of each version over the baseline, from a race.
    pub fn race_versions(&mut self, versions: &[usize]) -> Step<racing::Race> {
        let _turn = gpu_turn::take(self.brief.setup.device)?;
        let race = racing::race(&mut self.bench, self.baseline, versions)?;
        self.enter_rejections();
        race.ok_or_else(|| self.lost(self.baseline))
    }

    /// Verifies the challenger once more and times it afresh. None if it fails now.
    pub fn duel(&mut self, baseline: usize, challenger: usize) -> Step<Option<Duel>> {
        let _turn = gpu_turn::take(self.brief.setup.device)?;
        let duel = if self.bench.verify_again(challenger)? {
            racing::duel(&mut self.bench, baseline, challenger)?
        } else {
            None
        };
        self.enter_rejections();
        if self.bench.rejections.contains_key(&baseline) { Err(self.lost(baseline)) } else { Ok(duel) }
    }

    /// How far a version that may round differently was off.
    pub fn error_of(&self, version: usize) -> Option<f64> {
        self.bench.errors.get(&version).copied()
    }

    fn lost(&self, version: usize) -> Halt {
        Halt::Verdict(
            Verdict::Skipped,
            format!("it ran once, and failed when it was run again: {}", self.bench.rejections[&version]),
        )
    }
}

impl search::Lab for Lab<'_, '_> {
    type Error = Halt;

    fn race(&mut self, candidates: &[Settings]) -> Step<Results> {
        let Brief { context, setup, .. } = self.brief;
        let mut built = self.shelf.build(context, candidates, self.fidelity, setup)?;
        if self.fidelity == Fidelity::Estimate && self.brief.levers.contains(&Lever::SharedSpilling) {
            let twin = |(settings, version): &(Settings, usize)| {
                self.shelf.subject.spilling_twin(settings, &self.shelf.variant(*version).resources)
            };
            let twins: Vec<Settings> = built.iter().filter_map(twin).collect();
            built.extend(self.shelf.build(context, &twins, self.fidelity, setup)?);
        }
        let mut versions = Vec::new();
        let turn = gpu_turn::take(setup.device)?;
        for version in built.iter().map(|&(_, version)| version).collect::<BTreeSet<_>>() {
            versions.extend((version != RECOMPILED && self.admit(version)?).then_some(version));
        }
        drop(turn);
        let mut race = self.race_versions(&versions)?;
        race.speedups.insert(RECOMPILED, 1.0);
        for (version, speedup) in &race.speedups {
            // The first figure is from the main launch, and stands.
            let report = &mut self.shelf.reports[version - 1];
            report.speedup.get_or_insert(*speedup);
            report.microseconds.get_or_insert(race.baseline_microseconds / speedup);
        }
        Ok(built
            .into_iter()
            .filter_map(|(settings, version)| Some((settings, *race.speedups.get(&version)?)))
            .collect())
    }

    fn limits(&self, base: &Settings) -> Vec<Settings> {
        let Brief { context, setup, levers, .. } = self.brief;
        limits_in(
            self.shelf.member.kernel.language(),
            levers,
            limit_choices(setup.limits, &context.usage, base.block()),
        )
    }

    fn has_time(&self) -> bool {
        self.brief.clock.elapsed() < self.brief.budget
    }
}

fn failed_replay(error: &Error, recording: &Recording) -> String {
    let cause = match error {
        Error::Fault(_) => {
            ". It may use memory of another GPU or process, of a graph, or of the host that is not page-locked"
        }
        Error::Hang(_) => ". It may wait for the host or for another kernel",
        _ => "",
    };
    let is_partial = matches!(error, Error::Fault(_)) && recording.omitted_bytes > 0;
    let remedy =
        if is_partial { ". If it computes addresses that no pointer names, pass --all-memory" } else { "" };
    format!("the program's own code fails in the replay: {error}{cause}{remedy}")
}
