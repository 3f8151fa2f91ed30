//! One target with its present verdict, which the proof of the patch may still change.

use super::evidence::{self, Decision, Evidence, NOT_PERTURBED};
use super::target::{Ban, Target};
use super::trials::Tried;
use super::{judge, limit};
use crate::compile::project::{Project, TranslationUnit};
use crate::device::replay::Replayer;
use crate::tune::instance::Instance;
use crate::tune::report::{KernelReport, Verdict};
use crate::tune::stored::Finished;
use anyhow::Result;
use regtune_core::code::source::EditSet;
use regtune_core::hardware::arch::Arch;
use regtune_core::hardware::occupancy::{Block, register_cap};
use regtune_core::hardware::shape::Dim3;
use regtune_core::measure::capture::Manifest;
use regtune_core::tuning::rules::compiled::Freedom;
use regtune_core::tuning::{Fidelity, Hindrance, Plan, Settings, Stage, write};
use std::sync::Arc;

/// After so many bans by the proof, a target is left as it is.
const MOST_RETRIES: usize = 2;

/// A kernel gives up this little of its speed, so that one definition can serve it and another.
const LEAST_SHARE_FOR_AGREEMENT: f64 = 0.99;

pub struct Work<'a> {
    manifest: &'a Manifest,
    project: Option<&'a Project>,
    pub instances: &'a [Instance<'a>],
    /// The error is why it is skipped.
    target: Result<Target<'a>, String>,
    pub finished: Finished,
    /// An earlier run measured it.
    pub is_resumed: bool,
    retries: usize,
}

/// One target's part of a patch.
pub struct Proposal {
    /// With the comment among its edits.
    pub plan: Plan,
    /// Those that include the edited files.
    pub units: Vec<Arc<TranslationUnit>>,
    /// The symbols of the kernels that it was measured on.
    pub kernels: Vec<String>,
    /// The same, with the other kernels that a library makes of its lambda.
    pub editable: Vec<String>,
    /// What the code that was measured is built for.
    pub arch: Arch,
    /// What it may change about those kernels there, and on other architectures.
    pub freedoms: [Freedom; 2],
    /// The original's own results vary by rounding.
    pub is_noisy: bool,
}

impl<'a> Work<'a> {
    pub(super) fn new(
        manifest: &'a Manifest,
        project: Option<&'a Project>,
        instances: &'a [Instance],
        target: Result<Target<'a>, String>,
        key: String,
    ) -> Self {
        let finished = Finished { key, kernels: Vec::new(), edits: None };
        Self { manifest, project, instances, target, finished, is_resumed: false, retries: 0 }
    }

    pub(super) fn resume(&mut self, known: Finished) {
        (self.finished, self.is_resumed) = (known, true);
        for (report, instance) in self.finished.kernels.iter_mut().zip(self.instances) {
            // A kernel in an anonymous namespace has another symbol in each build.
            (report.index, report.name) = (instance.index, instance.kernel.name.clone());
            report.confirmed = false;
        }
    }

    pub(super) fn search(&mut self, replayer: &mut Replayer) -> Result<()> {
        let (decision, evidence) = match &self.target {
            Ok(target) => judge::judge(target, replayer)?,
            Err(reason) => {
                let none = self.instances.iter().map(|_| Evidence::default()).collect();
                (Decision::Leave(Verdict::Skipped, reason.clone()), none)
            }
        };
        self.finished.kernels =
            evidence::reports(self.manifest, self.project, self.instances, &decision, evidence);
        self.finished.edits = match decision {
            Decision::Edit(settings) => Some(settings.edits().cloned().collect()),
            Decision::Leave(..) => None,
        };
        Ok(())
    }

    pub(super) fn find_limits(&mut self, replayer: &mut Replayer) -> Result<()> {
        self.target
            .as_ref()
            .map_or(Ok(()), |target| limit::measure(target, replayer, &mut self.finished.kernels))
    }

    /// For a target that no replay has searched.
    pub(super) fn start_from_trials(&mut self) {
        let report = |instance| evidence::undecided(self.manifest, self.project, instance);
        self.finished.kernels = self.instances.iter().map(report).collect();
    }

    /// Takes the best tile or team in place of what the replay found, if it gains more. A replay
    /// has only the old launch, so it can say nothing of both together.
    pub(super) fn add_trials(&mut self, tried: &Tried) {
        let (reports, best) = (&mut self.finished.kernels, tried.best(&weights(self.instances)));
        for (report, trials) in reports.iter_mut().zip(&tried.trials) {
            report.trials = trials.clone();
        }
        let Some((index, speedup)) = best else {
            let note = tried.hindrance.as_ref().filter(|_| tried.trials.is_empty());
            reports[0]
                .notes
                .extend(note.map(|reason| format!("No other tile or team was tried, because {reason}.")));
            return;
        };
        let settings = &tried.trials[0][index].settings;
        if let Some(reason) = &tried.hindrance {
            return reports[0]
                .notes
                .push(format!("Advice: {settings} would give {speedup:.2}x, but {reason}."));
        }
        let replayed =
            reports[0].speedup.zip(reports[0].settings.clone()).filter(|_| self.finished.edits.is_some());
        let (loser, loser_gain) = match &replayed {
            Some((gain, _)) if *gain > speedup => (Some(settings), speedup),
            Some((gain, own)) => (Some(own), *gain),
            None => (None, 1.0),
        };
        let note = loser.map(|own| {
            let own = reports[0].spelled(own);
            format!(
                "Alone, {own} gives {loser_gain:.2}x. Tune again with the patch applied, to try it on top."
            )
        });
        if loser != Some(settings) {
            self.start_from_trials();
            self.finished.edits = Some(settings.edits().cloned().collect());
            for (report, trials) in self.finished.kernels.iter_mut().zip(&tried.trials) {
                (report.verdict, report.reason) = (Verdict::Faster, format!("{settings} is faster"));
                (report.settings, report.speedup) = (Some(settings.clone()), Some(trials[index].speedup));
                report.trials = trials.clone();
            }
        }
        self.finished.kernels[0].notes.extend(note);
    }

    /// Those that are meant for the patch.
    pub fn settings(&self) -> Option<Settings> {
        self.finished.edits.clone().filter(|_| self.instances[0].origin.is_ok()).map(Settings::from_iter)
    }

    pub fn withdraw(&mut self, reason: &str) {
        self.finished.edits = None;
        self.finished.kernels.iter_mut().for_each(|report| report.conclude(Verdict::Keep, reason.into()));
    }

    /// Searches again without what is banned. If nothing else gains, the verdict gives the ban's reason.
    pub fn retry(&mut self, ban: Ban, replayer: &mut Replayer) -> Result<()> {
        self.withdraw(&ban.reason);
        self.retries += 1;
        let Some(target) = self.target.as_ref().ok().filter(|_| self.retries <= MOST_RETRIES) else {
            return Ok(());
        };
        target.ban(ban);
        let withdrawn = self.finished.clone();
        self.search(replayer)?;
        if self.finished.edits.is_none() {
            self.finished = withdrawn;
            return Ok(());
        }
        self.find_limits(replayer)
    }

    /// Searches again with the block that another kernel has got, and takes the result if it is as good.
    pub fn try_block(&mut self, block: Dim3, replayer: &mut Replayer) -> Result<()> {
        let Ok(target) = &self.target else { return Ok(()) };
        let own = self.finished.clone();
        target.agree_on(Some(block));
        self.search(replayer)?;
        let is_as_good = |(new, old): (&KernelReport, &KernelReport)| {
            new.speedup.unwrap_or(1.0) >= old.speedup.unwrap_or(1.0) * LEAST_SHARE_FOR_AGREEMENT
        };
        let has_block = self.settings().is_some_and(|settings| settings.block() == Some(block));
        if !has_block || !self.finished.kernels.iter().zip(&own.kernels).all(is_as_good) {
            self.finished = own;
            self.target.iter().for_each(|target| target.agree_on(None));
            return Ok(());
        }
        self.find_limits(replayer)
    }

    /// `settings` are its own, or a part of them.
    pub fn proposal(&self, settings: &Settings) -> Result<Proposal, Hindrance> {
        let target @ Target { kernel, device, tuner, .. } =
            self.target.as_ref().map_err(|reason| reason.as_str())?;
        let (mut plan, reports) = (Plan::of(kernel, settings, Fidelity::Exact)?, &self.finished.kernels);
        if let Some(threads) = reports.iter().find_map(|report| narrowed_block(target, &plan, report)) {
            plan.assume(
                format!(
                    "It now needs so many registers that its blocks must stay at {threads} threads or fewer."
                ),
                format!("{} {threads} threads", write::FEW_THREADS),
            );
        }
        let changes_code = settings.any(|lever| lever.stage != Stage::Launch);
        if changes_code && reports.iter().any(|report| report.perturbed_bytes == Some(0)) {
            plan.assume(NOT_PERTURBED, "equal rounding on other data");
        }
        let editable = Vec::from_iter(kernel.editable().into_iter().map(String::from));
        if changes_code && kernel.closure().is_some() && editable.len() > self.instances.len() {
            plan.note("Its library makes other kernels of the same lambda. They get the edit too, and were not replayed.");
        }
        if self.manifest.stopped_after_launches.is_some() {
            plan.note("The program was stopped early, so this holds for the launches seen until then.");
        }
        let tuned_on =
            format!("{} with CUDA {}", device.name.trim_start_matches("NVIDIA "), tuner.ptxas.version);
        plan.edits = EditSet::merged([write::comment(kernel, &plan, &tuned_on)?, plan.edits])?;
        let origins = self.instances.iter().filter_map(|instance| instance.origin.as_ref().ok());
        let units =
            origins.flat_map(|origin| origin.launchers.iter().chain([&origin.unit])).cloned().collect();
        let mut verifications =
            reports.iter().flat_map(|report| &report.measured).flat_map(|own| &own.verification);
        Ok(Proposal {
            units,
            plan,
            kernels: self.instances.iter().map(|instance| instance.kernel.name.clone()).collect(),
            editable,
            arch: self.instances[0].unit.arch,
            freedoms: [false, true].map(|is_elsewhere| kernel.freedom(is_elsewhere)),
            is_noisy: verifications.any(|own| !own.tolerances.is_empty()),
        })
    }
}

/// The GPU time of each.
pub(super) fn weights(instances: &[Instance]) -> Vec<f64> {
    instances.iter().map(|own| own.kernel.total_nanoseconds().max(1) as f64).collect()
}

/// The largest block of the program, if an edit that sets no limit leaves no room for one that used to fit.
fn narrowed_block(Target { kernel, .. }: &Target, plan: &Plan, report: &KernelReport) -> Option<u32> {
    let registers = report.variants[report.variant_with(&plan.settings)?].resources.registers;
    let room = register_cap(kernel.limits, &Block { threads: kernel.most_threads, ..Block::default() }, 1)?;
    let is_silent = plan.settings.limit().is_none() && plan.launch.second_kernel.is_none();
    (is_silent && registers > room).then(|| kernel.needed_threads())
}
