//! Finds what limits an instance's main launch, as it is and with its edits.

use super::building;
use super::target::{AsIs, Target};
use super::testbed;
use crate::device::gpu_turn::{self, WorkClock};
use crate::device::replay::Replayer;
use crate::tune::instance::{CountingBuild, Instance};
use crate::tune::report::limit::{Limit, State, WastefulLine};
use crate::tune::report::{KernelReport, Verdict};
use anyhow::Result;
use regtune_core::code::cubin::lines::Place;
use regtune_core::code::ptx::counting::{CountedAccess, Space};
use regtune_core::hardware::limit::{Counts, Distance, Peaks, Timed};
use regtune_core::hardware::occupancy::{Block, is_limited_by_block_size};
use regtune_core::measure::capture::Shape;
use regtune_core::tuning::{Fidelity, Plan, Settings, Stage, write};
use regtune_gpu::{Cache, Counted, LaunchChange};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

const MOST_LINES: usize = 3;

/// A line is named if this much of its transfers is waste. A row that starts inside a sector wastes a fifth.
const LEAST_WASTE_OF_LINE: f64 = 0.3;

/// And if that is this much of all the kernel's transfers to the same memory.
const LEAST_WASTE_OF_KERNEL: f64 = 0.05;

/// A trial gives the mean of all launches. That stands for the recorded one if they were this close before.
const TYPICAL_WITHIN: f64 = 0.15;

/// The error says why something is not known.
type Known<T> = Result<T, String>;

/// Gives each report that has a time its limit, or a note on why it has none.
pub fn measure(target: &Target, replayer: &mut Replayer, reports: &mut [KernelReport]) -> Result<()> {
    let options = target.tuner.options;
    if options.forces_edits || options.against_itself.is_some() {
        return Ok(());
    }
    for (as_is, report) in target.instances.iter().zip(reports) {
        if report.verdict == Verdict::Skipped {
            continue;
        }
        let clock = WorkClock::start();
        match limit_of(target, as_is, replayer, report)? {
            Ok(limit) => report.limit = Some(Limit { seconds: clock.elapsed().as_secs_f64(), ..limit }),
            Err(reason) => report.notes.push(format!("What limits it is not known, because {reason}.")),
        }
    }
    Ok(())
}

fn limit_of(
    target: &Target,
    as_is: &AsIs,
    replayer: &mut Replayer,
    report: &mut KernelReport,
) -> Result<Known<Limit>> {
    let (instance, ptxas) = (as_is.instance, target.tuner.ptxas);
    let recording = &instance.kernel.recordings[0];
    let settings = report.settings.clone().filter(|_| report.verdict == Verdict::Faster);
    let replayed_settings = settings.as_ref().filter(|_| !report.is_from_trial());
    let (build, edited_build) = rayon::join(
        || instance.counting_as_is(ptxas),
        || replayed_settings.map(|settings| edited(target, as_is, settings)).transpose(),
    );
    let build = match build? {
        Ok(build) => build,
        Err(reason) => return Ok(Err(reason)),
    };
    let _turn = gpu_turn::take(target.device)?;
    let counted = match count(replayer, instance, &build, LaunchChange::default())? {
        Ok(counted) => counted,
        Err(reason) => return Ok(Err(reason)),
    };
    let peaks = match replayer.peaks(target.device)? {
        Ok(peaks) => peaks,
        Err(error) => return Ok(Err(format!("the probe of the card failed: {error}"))),
    };

    // Without a replay's time there is the program's, which may have found its data in the cache.
    let main = report.measured.first().filter(|own| own.shape == recording.shape).cloned();
    let is_warm = main.as_ref().is_none_or(|own| own.cache == Cache::Warm);
    let multiprocessors = recording.multiprocessors.unwrap_or(peaks.multiprocessors);
    let state = |counts: Counts, shape: Shape, blocks_per_sm: u32, microseconds: f64| {
        let timed =
            Timed { microseconds, is_warm, blocks: shape.grid.volume(), blocks_per_sm, multiprocessors };
        let (limits, block) =
            (target.kernel.limits, Block { threads: shape.block.volume() as u32, ..Block::default() });
        State {
            distance: Distance::of(counts, timed, &peaks),
            block: Some(shape.block),
            occupancy: Some(f64::from(blocks_per_sm * block.warps()) / f64::from(limits.max_warps_per_sm)),
            is_limited_by_block_size: Some(is_limited_by_block_size(limits, block.threads, blocks_per_sm)),
        }
    };
    let counts = build.counting.total(&counted.slots, counted.touched);
    let microseconds = main.as_ref().map_or(recording.nanoseconds as f64 / 1e3, |own| own.microseconds);
    let before = state(counts.clone(), recording.shape, as_is.variant.resources.blocks_per_sm, microseconds);

    let mut after = settings.as_ref().and_then(|settings| after_trial(report, settings, &before, &peaks));
    let variant = replayed_settings.and_then(|own| report.variant_with(own));
    if let (Some(edited), Some(variant), Some(microseconds)) =
        (edited_build?, variant, main.and_then(|own| own.best_microseconds))
    {
        let blocks_per_sm = report.variants[variant].resources.blocks_per_sm;
        match count_edited(replayer, instance, edited, counts)? {
            Ok((counts, shape)) => after = Some(state(counts, shape, blocks_per_sm, microseconds)),
            Err(reason) => {
                report.notes.push(format!("What limits it with the edits is not known, because {reason}."))
            }
        }
    }
    let lines = wasteful_lines(target, instance, &build.counting.accesses(&counted.slots));
    Ok(Ok(Limit { before, after, lines, peaks, seconds: 0.0 }))
}

fn count(
    replayer: &mut Replayer,
    instance: &Instance,
    build: &CountingBuild,
    change: LaunchChange,
) -> Result<Known<Counted>> {
    replayer.count(instance.launch(0), &build.cubin, change, build.counting.slots())
}

/// How the edited kernel is counted.
struct Edited {
    /// None if only ptxas treats it differently, so that it does the same work.
    build: Option<CountingBuild>,
    change: LaunchChange,
}

fn edited(target: &Target, as_is: &AsIs, settings: &Settings) -> Result<Known<Edited>> {
    let (instance, recording) = (as_is.instance, &as_is.instance.kernel.recordings[0]);
    let fidelity = if target.kernel.source.is_ok() { Fidelity::Exact } else { Fidelity::Estimate };
    let plan = Plan::of(&target.kernel, settings, fidelity)?;
    let change = testbed::launch_change(&plan.launch, recording);
    let changes_source = settings.any(|lever| matches!(lever.stage, Stage::Source | Stage::Structure));
    if !changes_source && change.shape.is_none() {
        return Ok(Ok(Edited { build: None, change }));
    }
    let module = match as_is.module_with(write::together(&[&plan])?)? {
        Ok(module) => module,
        Err(complaint) => return Ok(Err(complaint)),
    };
    if changes_source && instance.origin.is_err() {
        return Ok(Err("their source is not known".into()));
    }
    let renamed = match building::under_recorded_name(&module, &instance.kernel.name, &plan)? {
        Ok(renamed) => renamed,
        Err(reason) => return Ok(Err(reason)),
    };
    let build = instance.counting(target.tuner.ptxas, renamed.as_ref().unwrap_or(&module))?;
    Ok(build.map(|build| Edited { build: Some(build), change }))
}

fn count_edited(
    replayer: &mut Replayer,
    instance: &Instance,
    edited: Known<Edited>,
    as_is: Counts,
) -> Result<Known<(Counts, Shape)>> {
    let Edited { build, change } = match edited {
        Ok(edited) => edited,
        Err(reason) => return Ok(Err(reason)),
    };
    let shape = change.shape.unwrap_or(instance.kernel.recordings[0].shape);
    let Some(build) = build else { return Ok(Ok((as_is, shape))) };
    let counted = count(replayer, instance, &build, change)?;
    Ok(counted.map(|own| (build.counting.total(&own.slots, own.touched), shape)))
}

/// For a tile or a team that was timed in the program.
fn after_trial(report: &KernelReport, settings: &Settings, before: &State, peaks: &Peaks) -> Option<State> {
    let trial = report.trials.iter().find(|own| own.settings == *settings)?;
    let mean_before = trial.microseconds * trial.speedup;
    if (mean_before / before.distance.microseconds - 1.0).abs() > TYPICAL_WITHIN {
        return None;
    }
    let distance = before.distance.with_new_launch(trial.microseconds, peaks);
    Some(State { distance, block: None, occupancy: None, is_limited_by_block_size: None })
}

/// The worst of each memory.
fn wasteful_lines(target: &Target, instance: &Instance, accesses: &[CountedAccess]) -> Vec<WastefulLine> {
    let is_closure = instance.origin.as_ref().is_ok_and(|origin| origin.source.closure.is_some());
    let mut lines = Vec::new();
    for space in [Space::Global, Space::Shared] {
        let own = accesses.iter().filter(|access| access.space == space);
        let all_transfers: u64 = own.clone().map(|access| access.transfers).sum();
        let mut by_place = BTreeMap::new();
        // A line's tidy accesses would hide its wasteful ones.
        for access in own.filter(|own| own.wasted as f64 >= LEAST_WASTE_OF_LINE * own.transfers as f64) {
            let place = users_frame(instance, access.frames);
            // Its user cannot change the launcher's own lines.
            if is_closure && place.is_some_and(|place| !is_in_own_file(instance, place)) {
                continue;
            }
            let new = || WastefulLine {
                source: place.map(|place| name_of(target, place)),
                space,
                requests: 0,
                transfers: 0,
                wasted: 0,
            };
            let line = by_place.entry(place).or_insert_with(new);
            line.requests += access.requests;
            line.transfers += access.transfers;
            line.wasted += access.wasted;
        }
        let mut worst = Vec::from_iter(by_place.into_values());
        worst.retain(|line| line.wasted as f64 >= LEAST_WASTE_OF_KERNEL * all_transfers as f64);
        worst.sort_by_key(|line| Reverse(line.wasted));
        lines.extend(worst.into_iter().take(MOST_LINES));
    }
    lines
}

/// The innermost in the kernel's own file, since a library's accessor is the same for every access.
fn users_frame<'a>(instance: &Instance, frames: &'a [Place]) -> Option<&'a Place> {
    let in_own_file = frames.iter().rfind(|place| is_in_own_file(instance, place));
    in_own_file.or_else(|| frames.iter().rfind(|place| !place.is_in_toolkit())).or(frames.last())
}

fn is_in_own_file(instance: &Instance, place: &Place) -> bool {
    instance
        .origin
        .as_ref()
        .is_ok_and(|own| own.source.file.path.file_name() == Path::new(&*place.file).file_name())
}

fn name_of(target: &Target, place: &Place) -> String {
    let path = Path::new(&*place.file);
    // A build runs in a copy that is gone by the time that anybody reads this.
    let in_project = target.tuner.project.filter(|_| path.is_absolute()).map(|project| project.name_of(path));
    let name = in_project.as_deref().unwrap_or(path);
    // Pages are shared, and a whole path means nothing to their readers.
    let name = name.file_name().filter(|_| name.is_absolute()).map_or(name, Path::new);
    format!("{}:{}", name.display(), place.line)
}
