//! Takes the chosen kernels of a capture, target by target, to their verdicts and proposed edits.

mod advice;
mod building;
mod evidence;
mod forced;
mod isolation;
mod judge;
mod limit;
mod main_launch;
mod perturbed;
mod self_check;
mod tallies;
mod tally;
mod target;
mod testbed;
mod trials;
mod variants;
mod waste;
mod work;

pub use target::Ban;
pub use work::{Proposal, Work};

use super::budget::Budget;
use super::instance::{self, Instance};
use super::report::KernelReport;
use super::stored::{self, Store};
use super::tuner::Tuner;
use crate::device::capture::{Capture, Rerun};
use crate::device::gpu_turn::WorkClock;
use crate::device::replay::Replayer;
use crate::system::{output, process};
use anyhow::Result;
use indicatif::ProgressBar;
use rayon::prelude::*;
use regtune_core::code::names;
use regtune_core::measure::capture::Manifest;
use regtune_core::tuning::closure::kokkos::{Dispatch, PolicyKind};
use std::collections::HashMap;
use target::Target;
use trials::Tried;

/// A kernel whose tile or team gains this much is not replayed: other edits would be timed on a launch that is gone.
const DECISIVE_TRIAL: f64 = 1.2;

/// The chosen kernels.
pub struct Found<'a> {
    /// Each has the instances of one target.
    pub groups: Vec<Vec<Instance<'a>>>,
    pub skipped: Vec<KernelReport>,
}

pub fn find<'a>(tuner: &Tuner, capture: &'a Capture, chosen: &[usize]) -> Result<Found<'a>> {
    let gpu = tuner.device(&capture.manifest)?.1.arch;
    let (mut found, mut skipped) = (Vec::new(), Vec::new());
    let all = chosen.par_iter().map(|&index| Instance::find(capture, index, gpu, tuner.project));
    for (&index, instance) in chosen.iter().zip(all.collect::<Result<Vec<_>>>()?) {
        let label = instance.as_ref().ok().and_then(Instance::label);
        if !tuner.selection.admits(&capture.manifest.kernels[index].name, label) {
            continue;
        }
        match instance {
            Ok(instance) => found.push(instance),
            Err(reason) => {
                skipped.push(KernelReport { reason, ..KernelReport::new(&capture.manifest, index) })
            }
        }
    }
    Ok(Found { groups: instance::group(found), skipped })
}

/// What runs of the program show of the targets that have a tile or teams, by their places in `groups`.
pub fn try_policies(
    tuner: &Tuner,
    manifest: &Manifest,
    groups: &[Vec<Instance>],
    progress: &ProgressBar,
    program: Option<&mut dyn Rerun>,
) -> Result<Trials> {
    let (_, device) = tuner.device(manifest)?;
    let has_block_to_choose = |instances: &[Instance]| {
        Dispatch::of(&instances[0].kernel.name).is_some_and(|own| own.policy != PolicyKind::Range)
    };
    let chosen = groups
        .par_iter()
        .enumerate()
        .filter(|(_, instances)| has_block_to_choose(instances) && tuner.options.against_itself.is_none());
    let targets: Vec<(usize, Target)> = chosen
        .filter_map(|(position, instances)| {
            let target = Target::new(tuner, device, progress, instances, Default::default())
                .map(Result::ok)
                .transpose()?;
            Some(target.map(|own| (position, own)))
        })
        .collect::<Result<_>>()?;
    let tried = trials::run(&Vec::from_iter(targets.iter().map(|(_, target)| target)), program)?;
    Ok(Trials(targets.iter().map(|(position, _)| *position).zip(tried).collect()))
}

#[derive(Default)]
pub struct Trials(HashMap<usize, Tried>);

/// Adds to `all`, which so keeps what was finished before an interrupt.
pub fn measure<'a>(
    tuner: &'a Tuner,
    manifest: &'a Manifest,
    (groups, trials): (&'a [Vec<Instance>], &Trials),
    progress: &'a ProgressBar,
    replayer: &mut Replayer,
    store: &dyn Store,
    all: &mut Vec<Work<'a>>,
) -> Result<()> {
    let (clock, (_, device)) = (WorkClock::start(), tuner.device(manifest)?);
    let budget = Budget::new(tuner, groups);
    for (position, instances) in groups.iter().enumerate() {
        let (key, name) = (stored::key(instances), names::short(&instances[0].kernel.name));
        let known = store.find(&key, &name)?.filter(|known| known.kernels.len() == instances.len());
        let tried = trials.0.get(&position);
        let gain =
            tried.filter(|own| own.hindrance.is_none()).and_then(|own| own.best(&work::weights(instances)));
        let is_searched =
            budget.reaches(position, clock.elapsed()) && gain.is_none_or(|(_, own)| own < DECISIVE_TRIAL);
        if known.is_none() {
            if !is_searched && gain.is_none() {
                continue;
            }
            output::step(progress, format!("tuning {name}"));
        }
        let target =
            Target::new(tuner, device, progress, instances, budget.share(position, clock.elapsed()))?;
        let mut work = Work::new(manifest, tuner.project, instances, target, key);
        match known {
            Some(known) => work.resume(known),
            None => {
                match is_searched {
                    true => work.search(replayer)?,
                    false => work.start_from_trials(),
                }
                if let Some(tried) = tried {
                    work.add_trials(tried);
                }
                work.find_limits(replayer)?;
                store.keep(&work.finished);
            }
        }
        // An interrupt makes children die, which can look like a verdict.
        process::stop_if_interrupted()?;
        all.push(work);
    }
    Ok(())
}
