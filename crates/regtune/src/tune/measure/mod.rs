//! Takes the chosen kernels of a capture, target by target, to their verdicts and proposed edits.

mod advice;
mod building;
mod evidence;
mod forced;
mod isolation;
mod judge;
mod main_launch;
mod perturbed;
mod self_check;
mod target;
mod testbed;
mod variants;
mod work;

pub use target::Ban;
pub use work::{Proposal, Work};

use super::budget::Budget;
use super::instance::{self, Instance};
use super::report::KernelReport;
use super::stored::{self, Store};
use super::tuner::Tuner;
use crate::device::capture::Capture;
use crate::device::gpu_turn::WorkClock;
use crate::device::replay::Replayer;
use crate::system::{output, process};
use anyhow::Result;
use indicatif::ProgressBar;
use regtune_core::code::names;
use regtune_core::measure::capture::Manifest;
use target::Target;

/// The chosen kernels.
pub struct Found<'a> {
    /// Each has the instances of one target.
    pub groups: Vec<Vec<Instance<'a>>>,
    pub skipped: Vec<KernelReport>,
}

pub fn find<'a>(tuner: &Tuner, capture: &'a Capture, chosen: &[usize]) -> Result<Found<'a>> {
    let gpu = tuner.device(&capture.manifest)?.1.arch;
    let (mut found, mut skipped) = (Vec::new(), Vec::new());
    for &index in chosen {
        match Instance::find(capture, index, gpu, tuner.project)? {
            Ok(instance) => found.push(instance),
            Err(reason) => {
                skipped.push(KernelReport { reason, ..KernelReport::new(&capture.manifest, index) })
            }
        }
    }
    Ok(Found { groups: instance::group(found), skipped })
}

/// Adds to `all`, which so keeps what was finished before an interrupt.
pub fn measure<'a>(
    tuner: &'a Tuner,
    manifest: &'a Manifest,
    groups: &'a [Vec<Instance>],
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
        if known.is_none() {
            if !budget.reaches(position, clock.elapsed()) {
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
                work.search(replayer)?;
                store.keep(&work.finished);
            }
        }
        // An interrupt makes children die, which can look like a verdict.
        process::stop_if_interrupted()?;
        all.push(work);
    }
    Ok(())
}
