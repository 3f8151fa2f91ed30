//! One target with its present verdict, which the proof of the patch may still change.

use super::evidence::{self, Decision, Evidence, NOT_PERTURBED};
use super::judge;
use super::target::{Ban, Target};
use crate::compile::project::{Patch, Project};
use crate::device::replay::Replayer;
use crate::tune::instance::Instance;
use crate::tune::report::{KernelReport, Verdict};
use crate::tune::stored::Finished;
use anyhow::Result;
use regtune_core::code::source::EditSet;
use regtune_core::hardware::arch::Arch;
use regtune_core::hardware::occupancy::{Block, register_cap};
use regtune_core::measure::capture::Manifest;
use regtune_core::tuning::rules::compiled::Freedom;
use regtune_core::tuning::{Fidelity, Hindrance, Plan, Settings, Stage, write};

/// After so many bans by the proof, a target is left as it is.
const MOST_RETRIES: usize = 2;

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
    pub plan: Plan,
    pub patch: Patch,
    /// The symbols of the kernels that it was measured on.
    pub kernels: Vec<String>,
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
        }
        Ok(())
    }

    /// `settings` are its own, or a part of them.
    pub fn proposal(&self, settings: &Settings) -> Result<Proposal, Hindrance> {
        let target @ Target { kernel, device, tuner, .. } =
            self.target.as_ref().map_err(|reason| reason.as_str())?;
        let (mut plan, reports) = (Plan::of(kernel, settings, Fidelity::Exact)?, &self.finished.kernels);
        if let Some(threads) = reports.iter().find_map(|report| narrowed_block(target, &plan, report)) {
            plan.assume(format!(
                "It now needs so many registers that its blocks must stay at {threads} threads or fewer."
            ));
        }
        let changes_code = settings.any(|lever| lever.stage != Stage::Launch);
        if changes_code && reports.iter().any(|report| report.perturbed_bytes == Some(0)) {
            plan.assume(NOT_PERTURBED);
        }
        if self.manifest.stopped_after_launches.is_some() {
            plan.assume("The program was stopped early, so this holds for the launches seen until then.");
        }
        let comment =
            write::comment(kernel, &plan, &format!("{} with CUDA {}", device.name, tuner.ptxas.version))?;
        let origins = self.instances.iter().filter_map(|instance| instance.origin.as_ref().ok());
        let units =
            origins.flat_map(|origin| origin.launchers.iter().chain([&origin.unit])).cloned().collect();
        let mut verifications =
            reports.iter().flat_map(|report| &report.measured).flat_map(|own| &own.verification);
        Ok(Proposal {
            patch: Patch { edits: EditSet::merged([comment, plan.edits.clone()])?, units },
            plan,
            kernels: self.instances.iter().map(|instance| instance.kernel.name.clone()).collect(),
            arch: self.instances[0].unit.arch,
            freedoms: [false, true].map(|is_elsewhere| kernel.freedom(is_elsewhere)),
            is_noisy: verifications.any(|own| !own.tolerances.is_empty()),
        })
    }
}

/// The largest block of the program, if an edit that sets no limit leaves no room for one that used to fit.
fn narrowed_block(Target { kernel, .. }: &Target, plan: &Plan, report: &KernelReport) -> Option<u32> {
    let registers = report.variants[report.variant_with(&plan.settings)?].resources.registers;
    let room = register_cap(kernel.limits, &Block { threads: kernel.most_threads, ..Block::default() }, 1)?;
    let is_silent = plan.settings.limit().is_none() && plan.launch.second_kernel.is_none();
    (is_silent && registers > room).then(|| kernel.needed_threads())
}
