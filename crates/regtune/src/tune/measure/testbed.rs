//! One recorded launch on the GPU, on which an instance's variants are verified and timed.

use super::variants::{State, Variants};
use crate::compile::variants::Variant;
use crate::device::gpu_turn::{self, Turn};
use crate::device::replay::{Bench, Entrant, Perturbed, Preparation, Rejection, Replayer, Version};
use crate::tune::report::{Measured, Verdict, Verification};
use regtune_core::measure::capture::Recording;
use regtune_core::measure::deviation::Rounding;
use regtune_core::measure::racing::{self, Duel, Race};
use regtune_core::tuning::launch::LaunchMap;
use regtune_core::tuning::levers::{Registers, SharedSpilling};
use regtune_core::tuning::search::{Experiments, Results};
use regtune_core::tuning::{Fidelity, Plan, Settings};
use regtune_gpu::{Checks, Error, LaunchChange};
use std::collections::BTreeSet;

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

pub fn keep<T>(reason: impl Into<String>) -> Step<T> {
    Err(Halt::Verdict(Verdict::Keep, reason.into()))
}

pub struct Testbed<'a, 'b, 'g> {
    pub variants: &'b mut Variants<'a>,
    bench: Bench<'b, 'g>,
    recording: &'a Recording,
    /// How closely the variants that are raced follow the patch.
    pub fidelity: Fidelity,
    /// What settings are compared with, so that a change of compiler does not count for them.
    pub baseline: Version,
    microseconds: f64,
}

impl<'a, 'b, 'g> Testbed<'a, 'b, 'g> {
    /// Loads a recording, checks that right output can be told from wrong, and chooses the cache state.
    pub fn open(
        replayer: &'b mut Replayer<'g>,
        variants: &'b mut Variants<'a>,
        traced: &'b [u8],
        index: usize,
    ) -> Step<Self> {
        let _turn = gpu_turn::take(variants.target.device)?;
        let recording = &variants.as_is.instance.kernel.recordings[index];
        let bench = match replayer.prepare(variants.as_is.instance.launch(index), None, traced)? {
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
        let baseline = if variants.as_is.is_reproduced() { Version::ORIGINAL } else { Version::RECOMPILED };
        let mut testbed =
            Self { variants, bench, recording, fidelity: Fidelity::Estimate, baseline, microseconds: 0.0 };
        if !testbed.admit(Version::RECOMPILED)? {
            let flaw = testbed.variants[Version::RECOMPILED].flaw().unwrap_or_default();
            let remedy = "Point --toolkit at the toolkit that built the program, and build it for this GPU from its present source";
            return Err(Halt::Verdict(Verdict::Unverified, format!("merely recompiled, {flaw}. {remedy}")));
        }
        if !testbed.variants.target.tuner.options.forces_edits {
            testbed.calibrate()?;
        }
        Ok(testbed)
    }

    /// The same with perturbed inputs, only to verify on. `code` is what the request carries. None if
    /// there is nothing to perturb, or the original gives no steady result then.
    pub fn open_perturbed(
        replayer: &'b mut Replayer<'g>,
        variants: &'b mut Variants<'a>,
        perturbed: Perturbed,
        code: &'b [u8],
    ) -> Step<Option<Self>> {
        let _turn = gpu_turn::take(variants.target.device)?;
        let Preparation::Ready(bench) =
            replayer.prepare(variants.as_is.instance.launch(0), Some(perturbed), code)?
        else {
            return Ok(None);
        };
        let recording = &variants.as_is.instance.kernel.recordings[0];
        let (fidelity, baseline) = (Fidelity::Exact, Version::RECOMPILED);
        let mut testbed = Self { variants, bench: *bench, recording, fidelity, baseline, microseconds: 0.0 };
        let as_is = testbed.entrant(&testbed.variants.as_is.variant);
        Ok((testbed.perturbed_bytes() > 0 && testbed.bench.admit(baseline, as_is)?).then_some(testbed))
    }

    pub fn perturbed_bytes(&self) -> u64 {
        if let Checks::Passed(oracle) = &self.bench.checks { oracle.perturbed_bytes } else { 0 }
    }

    fn turn(&self) -> Step<Turn> {
        Ok(gpu_turn::take(self.variants.target.device)?)
    }

    fn calibrate(&mut self) -> Step<()> {
        let time =
            self.bench.choose_cache(self.variants.target.tuner.options.cache, self.recording.nanoseconds)?;
        self.microseconds = time.ok_or_else(|| self.lost(Version::ORIGINAL))?;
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
    pub fn version(&mut self, settings: &Settings, fidelity: Fidelity) -> Step<Option<Version>> {
        let built = self.variants.build(std::slice::from_ref(settings), fidelity)?;
        built.first().map_or(Ok(None), |&(_, version)| self.verified(version))
    }

    pub fn verifies_on_every_path(&mut self, settings: &Settings) -> Step<bool> {
        let Ok(plan) = Plan::of(&self.variants.target.kernel, settings, Fidelity::Exact) else {
            return Ok(false);
        };
        for fidelity in [Fidelity::Exact].into_iter().chain((0..plan.other_paths()).map(Fidelity::Bypassing))
        {
            if self.version(settings, fidelity)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn verified(&mut self, version: Version) -> Step<Option<Version>> {
        let _turn = self.turn()?;
        Ok(self.admit(version)?.then_some(version))
    }

    fn entrant(&self, Variant { settings, launch, cubin, .. }: &Variant) -> Entrant {
        let tolerance = self.variants.target.tuner.options.tolerance.filter(|_| settings.changes_rounding());
        let stores_doubles = self.bench.launch.stores_doubles;
        Entrant {
            cubin: cubin.clone(),
            launch: launch_change(launch, self.recording),
            rounding: tolerance.map(|relative| Rounding { relative, stores_doubles }),
        }
    }

    fn admit(&mut self, version: Version) -> Step<bool> {
        let tried = &self.variants[version];
        let is_healthy = tried.flaw().is_none() && self.bench.admit(version, self.entrant(&tried.variant))?;
        if is_healthy {
            self.variants[version].state = State::Ran { is_verified: self.doubt().is_none() };
        }
        self.enter_rejections();
        Ok(is_healthy)
    }

    fn enter_rejections(&mut self) {
        let is_perturbed = self.perturbed_bytes() > 0;
        for (&version, rejection) in &self.bench.rejections {
            if version != Version::ORIGINAL {
                let mut rejection = rejection.clone();
                if let Rejection::WrongOutput(mismatch) = &mut rejection
                    && is_perturbed
                {
                    mismatch.buffer += " when its inputs are perturbed";
                }
                self.variants[version].state = State::Rejected(rejection);
            }
        }
    }

    /// The speedup of each version over the baseline, from a race.
    pub fn race_versions(&mut self, versions: &[Version]) -> Step<Race<Version>> {
        let _turn = self.turn()?;
        let race = racing::race(&mut self.bench, self.baseline, versions)?;
        self.enter_rejections();
        race.ok_or_else(|| self.lost(self.baseline))
    }

    /// Verifies the challenger once more and times it afresh. None if it fails now.
    pub fn duel(&mut self, baseline: Version, challenger: Version) -> Step<Option<Duel>> {
        let _turn = self.turn()?;
        let duel = if self.bench.verify_again(challenger)? {
            racing::duel(&mut self.bench, baseline, challenger)?
        } else {
            None
        };
        self.enter_rejections();
        if self.bench.rejections.contains_key(&baseline) { Err(self.lost(baseline)) } else { Ok(duel) }
    }

    /// The same, for settings. None if they do not compile or verify.
    pub fn duel_with(
        &mut self,
        baseline: Version,
        settings: &Settings,
        fidelity: Fidelity,
    ) -> Step<Option<Duel>> {
        self.version(settings, fidelity)?.map_or(Ok(None), |version| self.duel(baseline, version))
    }

    /// How far a version that may round differently was off.
    pub fn error_of(&self, version: Version) -> Option<f64> {
        self.bench.errors.get(&version).copied()
    }

    fn lost(&self, version: Version) -> Halt {
        Halt::Verdict(
            Verdict::Skipped,
            format!("it ran once, and failed when it was run again: {}", self.bench.rejections[&version]),
        )
    }
}

impl Experiments for Testbed<'_, '_, '_> {
    type Error = Halt;

    fn race(&mut self, candidates: &[Settings]) -> Step<Results> {
        let mut built = self.variants.build(candidates, self.fidelity)?;
        let target = self.variants.target;
        if target.kernel.source.is_err() && target.may_use(&SharedSpilling) {
            let twin = |(settings, version): &(Settings, Version)| {
                self.variants
                    .as_is
                    .subject
                    .spilling_twin(settings, &self.variants[*version].variant.resources)
            };
            let twins: Vec<Settings> = built.iter().filter_map(twin).collect();
            built.extend(self.variants.build(&twins, self.fidelity)?);
        }
        let (turn, mut versions) = (self.turn()?, Vec::new());
        for version in built.iter().map(|&(_, version)| version).collect::<BTreeSet<_>>() {
            if version != Version::RECOMPILED && self.admit(version)? {
                versions.push(version);
            }
        }
        drop(turn);
        let mut race = self.race_versions(&versions)?;
        race.speedups.insert(Version::RECOMPILED, 1.0);
        for (&version, &speedup) in &race.speedups {
            // The first figure is from the main launch, and stands.
            self.variants[version].raced.get_or_insert((speedup, race.baseline_microseconds / speedup));
        }
        Ok(built
            .into_iter()
            .filter_map(|(settings, version)| Some((settings, *race.speedups.get(&version)?)))
            .collect())
    }

    fn limits(&self, base: &Settings) -> Vec<Settings> {
        self.variants.target.offer(&Registers, base).choices
    }

    fn restructurings(&self, base: &Settings) -> Vec<Settings> {
        self.variants.target.restructurings(base)
    }

    fn has_time(&self) -> bool {
        self.variants.target.has_time()
    }

    fn price(&self, settings: &Settings) -> f64 {
        self.variants.target.price(settings)
    }
}

pub fn launch_change(launch: &LaunchMap, recording: &Recording) -> LaunchChange {
    let (new_shape, added_argument) = launch.apply(recording.shape, &recording.arguments);
    let shape = Some(new_shape).filter(|&own| own != recording.shape);
    LaunchChange { shape, carveout_percent: launch.carveout_percent, added_argument }
}

fn failed_replay(error: &Error, recording: &Recording) -> String {
    let cause = match error {
        Error::Fault(_) => {
            ". It may use memory of another GPU or process, or of the host that is not page-locked"
        }
        Error::Hang(_) => ". It may wait for the host or for another kernel",
        _ => "",
    };
    let is_partial = matches!(error, Error::Fault(_)) && recording.omitted_bytes > 0;
    let remedy =
        if is_partial { ". If it computes addresses that no pointer names, pass --all-memory" } else { "" };
    format!("the program's own code fails in the replay: {error}{cause}{remedy}")
}
