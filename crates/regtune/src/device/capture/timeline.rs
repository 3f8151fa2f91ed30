//! When a run's kernels ended: in which order they first ran, and whether the program waited for them.

use super::events;
use anyhow::Result;
use regtune_capture::records::{Event, Timing, Wait};
use std::collections::HashMap;
use std::path::Path;

/// The clocks of the GPU and the host agree to within less.
const SLACK_NANOSECONDS: u64 = 10_000;

#[derive(Clone, Default)]
pub struct Timeline {
    /// The symbols of the kernels, by the end of their first launch.
    pub order: Vec<String>,
    /// Of the GPU time, in kernels that were still running when the program's next wait returned.
    pub unawaited_share: f64,
}

impl Timeline {
    pub(super) fn read(run: &Path) -> Result<Self> {
        let (mut first_ends, mut total, mut unawaited) = (HashMap::<String, u64>::new(), 0, 0);
        for (_, events) in events::of_each_process(run) {
            let (mut names, mut timings, mut waits) = (Vec::new(), Vec::new(), Vec::new());
            for event in events {
                match event? {
                    Event::TimedName(name) => names.push((name, u64::MAX)),
                    Event::Timing(timing) => timings.push(timing),
                    Event::Wait(wait) => waits.push(wait),
                    _ => {}
                }
            }
            waits.sort_by_key(|wait| wait.correlation);
            for timing in &timings {
                total += timing.nanoseconds;
                if outlasts_next_wait(timing, &waits) {
                    unawaited += timing.nanoseconds;
                }
                if let Some((_, first)) = names.get_mut(timing.name as usize) {
                    *first = timing.end.min(*first);
                }
            }
            for (name, end) in names {
                first_ends.entry(name).and_modify(|known| *known = end.min(*known)).or_insert(end);
            }
        }
        let mut order: Vec<String> = first_ends.keys().cloned().collect();
        order.sort_by_key(|name| first_ends[name]);
        Ok(Self { order, unawaited_share: unawaited as f64 / total.max(1) as f64 })
    }
}

/// Correlations count the program's calls, so they tell which came first.
fn outlasts_next_wait(timing: &Timing, waits: &[Wait]) -> bool {
    let next = waits.get(waits.partition_point(|wait| wait.correlation < timing.correlation));
    next.is_some_and(|wait| timing.end > wait.returned + SLACK_NANOSECONDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_wait_after_a_launch_must_outlast_it() {
        let waits =
            [(5, 100_000), (9, 900_000)].map(|(correlation, returned)| Wait { correlation, returned });
        let outlasts =
            |correlation, end| outlasts_next_wait(&Timing { correlation, end, ..Timing::default() }, &waits);
        assert!(
            outlasts(4, 500_000) && !outlasts(4, 105_000) && !outlasts(6, 500_000) && !outlasts(10, u64::MAX)
        );
    }
}
