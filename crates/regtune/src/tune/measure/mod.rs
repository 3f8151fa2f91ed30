//! Takes the chosen kernels of a capture, target by target, to their verdicts and proposed edits.

mod advice;
mod evidence;
mod judge;
mod main_launch;
mod self_check;
mod target;
mod testbed;
mod variants;

use super::instance::{self, Instance};
use super::lookahead::Findings;
use super::report::{KernelReport, Verdict};
use super::stored::{self, Finished, Store};
use super::tuner::Tuner;
use crate::compile::project::Patch;
use crate::device::capture::Capture;
use crate::device::gpu_turn::WorkClock;
use crate::device::replay::Replayer;
use crate::system::output;
use anyhow::Result;
use evidence::{Decision, Evidence};
use regtune_core::code::names;
use regtune_core::code::source::EditSet;
use regtune_core::measure::capture::Manifest;
use regtune_core::tuning::{Fidelity, Plan, Settings, write};
use target::Target;

/// One target's part of the patch.
pub struct Proposal {
    pub plan: Plan,
    pub patch: Patch,
    /// The symbols of the kernels that it was measured on.
    pub kernels: Vec<String>,
    /// And of all launched kernels that it changes.
    pub reached: Vec<String>,
}

#[derive(Default)]
pub struct Outcome {
    /// The hottest first.
    pub kernels: Vec<KernelReport>,
    pub proposals: Vec<Proposal>,
    pub finished: Vec<Finished>,
    /// How many of the kernels were found in the store.
    pub found: usize,
}

impl Outcome {
    pub fn with(mut self, mut findings: Findings) -> Self {
        for kernel in &mut self.kernels {
            let own = findings.remove(&kernel.index).unwrap_or_default();
            (kernel.findings, kernel.listing) = (own.findings, own.listing);
            kernel.notes.extend(own.note);
        }
        self
    }
}

/// The replayer ends with it, because the program needs the GPU's memory back.
pub fn measure(
    tuner: &Tuner,
    capture: &Capture,
    chosen: &[usize],
    mut replayer: Replayer,
    store: &dyn Store,
) -> Result<Outcome> {
    let manifest = &capture.manifest;
    let (_, device) = tuner.device(manifest)?;
    let progress =
        output::progress(format!("reading the code of {}", output::count(chosen.len(), "kernel")), 0);
    let (mut outcome, mut found) = (Outcome::default(), Vec::new());
    for &index in chosen {
        match Instance::find(capture, index, device.arch, tuner.project)? {
            Ok(instance) => found.push(instance),
            Err(reason) => {
                outcome.kernels.push(KernelReport { reason, ..KernelReport::new(manifest, index) })
            }
        }
    }
    let (clock, groups) = (WorkClock::start(), instance::group(found));
    let time_of = |groups: &[Vec<Instance>]| {
        groups.iter().flatten().map(|instance| instance.kernel.total_nanoseconds().max(1) as f64).sum::<f64>()
    };
    for (position, instances) in groups.iter().enumerate() {
        let (key, name) = (stored::key(instances), names::short(&instances[0].kernel.name));
        let known = store.find(&key, &name)?.filter(|known| known.kernels.len() == instances.len());
        if known.is_none() {
            output::step(&progress, format!("tuning {name}"));
        }
        // What earlier targets leave of the budget is shared out again.
        let share = time_of(&groups[position..=position]) / time_of(&groups[position..]);
        let budget = tuner.options.budget.saturating_sub(clock.elapsed()).mul_f64(share);
        let target = Target::new(tuner, device, &progress, instances, budget)?;
        let finished = match known {
            Some(known) => {
                outcome.found += instances.len();
                renamed(known, instances)
            }
            None => {
                let (decision, evidence) = match &target {
                    Ok(target) => judge::judge(target, &mut replayer)?,
                    Err(reason) => {
                        let none = instances.iter().map(|_| Evidence::default()).collect();
                        (Decision::Leave(Verdict::Skipped, reason.clone()), none)
                    }
                };
                let kernels = evidence::reports(manifest, tuner.project, instances, &decision, evidence);
                let edits = match decision {
                    Decision::Edit(settings) => Some(settings.edits().cloned().collect()),
                    Decision::Leave(..) => None,
                };
                let finished = Finished { key, kernels, edits };
                store.keep(&finished);
                finished
            }
        };
        if let Some(edits) = finished.edits.clone().filter(|_| instances[0].origin.is_ok()) {
            let target = target.map_err(anyhow::Error::msg)?;
            outcome.proposals.push(proposal(&target, manifest, &edits.into_iter().collect())?);
        }
        outcome.kernels.extend(finished.kernels.clone());
        outcome.finished.push(finished);
    }
    progress.finish_and_clear();
    outcome.kernels.sort_by(|a, b| b.share.total_cmp(&a.share));
    Ok(outcome)
}

/// A kernel in an anonymous namespace has another symbol in each build.
fn renamed(mut finished: Finished, instances: &[Instance]) -> Finished {
    finished.kernels.iter_mut().zip(instances).for_each(|(report, instance)| {
        (report.index, report.name) = (instance.index, instance.kernel.name.clone())
    });
    finished
}

fn proposal(target: &Target, manifest: &Manifest, settings: &Settings) -> Result<Proposal> {
    let Target { kernel, device, tuner, .. } = target;
    let mut plan = Plan::of(kernel, settings, Fidelity::Exact)?;
    if manifest.stopped_after_launches.is_some() {
        plan.assume("The program was stopped early, so this holds for the launches seen until then.");
    }
    let tuned_on = format!("{} with CUDA {}", device.name, tuner.ptxas.version);
    let comment = write::comment(kernel, &plan, &tuned_on)?;
    let instances = || target.instances.iter().map(|as_is| as_is.instance);
    let origins = instances().filter_map(|instance| instance.origin.as_ref().ok());
    let units = origins.flat_map(|origin| origin.launchers.iter().chain([&origin.unit])).cloned().collect();
    let kernels: Vec<String> = instances().map(|instance| instance.kernel.name.clone()).collect();
    let is_reached =
        |name: &String| kernels.contains(name) || kernel.instances.iter().any(|own| own.entry.name == *name);
    let family = target.instances[0].instance.family.iter();
    let reached = family.map(|kernel| kernel.name.clone()).filter(is_reached).collect();
    let patch = Patch { edits: EditSet::merged([comment, plan.edits.clone()])?, units };
    Ok(Proposal { plan, patch, kernels, reached })
}
