//! Finds what limits an instance's main launch, as it is and with its edits.

use super::tallies::{Known, Tally};
use super::tally;
use super::target::{AsIs, Target};
use crate::device::gpu_turn::{self, WorkClock};
use crate::device::replay::Replayer;
use crate::tune::report::limit::{Limit, State};
use crate::tune::report::{KernelReport, Verdict};
use anyhow::Result;
use regtune_core::hardware::limit::{Distance, Peaks, Timed};
use regtune_core::hardware::occupancy::{Block, is_limited_by_block_size};
use regtune_core::tuning::Settings;
use regtune_gpu::Cache;

/// A trial gives the mean of all launches. That stands for the recorded one if they were this close before.
const TYPICAL_WITHIN: f64 = 0.15;

/// Counts the hottest instance while the search still has its main launch on the GPU. To load that
/// again would take longer than the counting.
pub fn count_while_loaded(target: &Target, replayer: &mut Replayer, settings: &Settings) -> Result<()> {
    let as_is = &target.instances[0];
    if target.tuner.options.finds_limits()
        && tally::of(target, as_is, replayer, &Settings::default())?.is_ok()
    {
        // `measure` finds the same error again, and reports it.
        let _ = tally::of(target, as_is, replayer, settings)?;
    }
    Ok(())
}

/// Gives each report that has a time its limit, or a note on why it has none.
pub fn measure(target: &Target, replayer: &mut Replayer, reports: &mut [KernelReport]) -> Result<()> {
    if !target.tuner.options.finds_limits() {
        return Ok(());
    }
    for (as_is, report) in target.instances.iter().zip(reports) {
        if report.verdict == Verdict::Skipped {
            continue;
        }
        let (spent_before, clock) = (as_is.tallies.time_spent(), WorkClock::start());
        match limit_of(target, as_is, replayer, report)? {
            Ok(limit) => {
                report.limit =
                    Some(Limit { seconds: (spent_before + clock.elapsed()).as_secs_f64(), ..limit })
            }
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
    let recording = &as_is.instance.kernel.recordings[0];
    let tally = match tally::of(target, as_is, replayer, &Settings::default())? {
        Ok(tally) => tally,
        Err(reason) => return Ok(Err(reason)),
    };
    let turn = gpu_turn::take(target.device)?;
    let peaks = match replayer.peaks(target.device)? {
        Ok(peaks) => peaks,
        Err(error) => return Ok(Err(format!("the probe of the card failed: {error}"))),
    };
    drop(turn);

    // Without a replay's time there is the program's, which may have found its data in the cache.
    let main = report.measured.first().filter(|own| own.shape == recording.shape).cloned();
    let is_warm = main.as_ref().is_none_or(|own| own.cache == Cache::Warm);
    let multiprocessors = recording.multiprocessors.unwrap_or(peaks.multiprocessors);
    let state = |Tally { counts, shape, .. }: Tally, blocks_per_sm: u32, microseconds: f64| {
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
    let microseconds = main.as_ref().map_or(recording.nanoseconds as f64 / 1e3, |own| own.microseconds);
    let lines = tally.lines.clone();
    let before = state(tally, as_is.variant.resources.blocks_per_sm, microseconds);

    let Some(settings) = report.settings.clone().filter(|_| report.verdict == Verdict::Faster) else {
        return Ok(Ok(Limit { before, after: None, lines, peaks, seconds: 0.0 }));
    };
    let mut after = after_trial(report, &settings, &before, &peaks);
    let variant = report.variant_with(&settings).filter(|_| !report.is_from_trial());
    if let Some((variant, microseconds)) = variant.zip(main.and_then(|own| own.best_microseconds)) {
        let blocks_per_sm = report.variants[variant].resources.blocks_per_sm;
        match tally::of(target, as_is, replayer, &settings)? {
            Ok(tally) => after = Some(state(tally, blocks_per_sm, microseconds)),
            Err(reason) => {
                report.notes.push(format!("What limits it with the edits is not known, because {reason}."))
            }
        }
    }
    Ok(Ok(Limit { before, after, lines, peaks, seconds: 0.0 }))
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
