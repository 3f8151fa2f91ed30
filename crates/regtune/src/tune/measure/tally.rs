//! Counts the work of an instance's main launch, once for each choice of settings.

use super::tallies::{Known, Tally};
use super::target::{AsIs, Target};
use super::{building, testbed, waste};
use crate::device::gpu_turn::{self, WorkClock};
use crate::device::replay::Replayer;
use crate::tune::instance::CountingBuild;
use anyhow::Result;
use regtune_core::tuning::{Fidelity, Plan, Settings, Stage, write};
use regtune_gpu::LaunchChange;

/// Empty settings are the kernel as it is.
pub fn of(
    target: &Target,
    as_is: &AsIs,
    replayer: &mut Replayer,
    settings: &Settings,
) -> Result<Known<Tally>> {
    let instance = as_is.instance;
    if let Some(tally) = as_is.tallies.get(settings) {
        return Ok(tally);
    }
    let clock = WorkClock::start();
    let (build, change) = if settings.is_empty() {
        (instance.counting_as_is(target.tuner.ptxas)?, LaunchChange::default())
    } else {
        let fidelity = if target.kernel.source.is_ok() { Fidelity::Exact } else { Fidelity::Estimate };
        let plan = Plan::of(&target.kernel, settings, fidelity)?;
        let change = testbed::launch_change(&plan.launch, &instance.kernel.recordings[0]);
        if !changes_source(settings) && change.shape.is_none() {
            // Only ptxas treats it differently, so it does the same work.
            return of(target, as_is, replayer, &Settings::default());
        }
        (edited_build(target, as_is, &plan)?, change)
    };
    let tally = match build {
        Ok(build) => count(target, as_is, replayer, &build, change)?,
        Err(reason) => Err(reason),
    };
    as_is.tallies.insert(settings.clone(), tally.clone(), clock.elapsed());
    Ok(tally)
}

fn changes_source(settings: &Settings) -> bool {
    settings.any(|lever| matches!(lever.stage, Stage::Source | Stage::Structure))
}

fn edited_build(target: &Target, as_is: &AsIs, plan: &Plan) -> Result<Known<CountingBuild>> {
    let instance = as_is.instance;
    let module = match as_is.module_with(write::for_replay(plan)?)? {
        Ok(module) => module,
        Err(complaint) => return Ok(Err(complaint)),
    };
    if changes_source(&plan.settings) && instance.origin.is_err() {
        return Ok(Err("their source is not known".into()));
    }
    match building::under_recorded_name(&module, &instance.kernel.name, plan)? {
        Ok(renamed) => instance.counting(target.tuner.ptxas, renamed.as_ref().unwrap_or(&module)),
        Err(reason) => Ok(Err(reason)),
    }
}

fn count(
    target: &Target,
    as_is: &AsIs,
    replayer: &mut Replayer,
    CountingBuild { cubin, counting }: &CountingBuild,
    change: LaunchChange,
) -> Result<Known<Tally>> {
    let (instance, _turn) = (as_is.instance, gpu_turn::take(target.device)?);
    let counted = replayer.count(instance.launch(0), cubin, change, counting.slots())?;
    Ok(counted.map(|own| Tally {
        counts: counting.total(&own.slots, own.touched),
        shape: change.shape.unwrap_or(instance.kernel.recordings[0].shape),
        lines: waste::wasteful_lines(target, instance, &counting.accesses(&own.slots)),
    }))
}
