//! Chooses which launches of a kernel stand for all of them.

use crate::measure::capture::{Shape, ShapeUse};
use std::collections::BTreeMap;

const MOST_SHAPES: usize = 3;

/// A shape after the first is recorded if it takes this much of its kernel's time.
const LEAST_SHAPE_SHARE: f64 = 0.15;

/// The first launches pay for cold caches and clocks, and often see unusual data.
const WARM_UP_LAUNCHES: usize = 3;

/// The times of one kernel's launches.
#[derive(Default)]
pub struct LaunchTimes(BTreeMap<Shape, Vec<Timed>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timed {
    pub series: Series,
    /// How many launches of its series with this shape came before.
    pub launches_before: u64,
    pub nanoseconds: u64,
}

/// Launches that are counted together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series {
    pub process: usize,
    pub in_graph: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Representative {
    pub shape: Shape,
    pub launch: Timed,
}

impl LaunchTimes {
    pub fn add(&mut self, shape: Shape, launch: Timed) {
        self.0.entry(shape).or_default().push(launch);
    }

    /// A launch that was still running when the program ended. Its block must fit all the same.
    pub fn add_untimed(&mut self, shape: Shape) {
        // The driver refuses any other block, whatever the kernel.
        if (1..=1024).contains(&shape.block.volume()) {
            self.0.entry(shape).or_default();
        }
    }

    /// Takes in another process's launches. Those that do not count still tell their shapes.
    pub fn merge(&mut self, other: &Self, counts: bool) {
        for (&shape, launches) in &other.0 {
            self.0.entry(shape).or_default().extend(launches.iter().filter(|_| counts));
        }
    }

    /// The most time first.
    pub fn shapes(&self) -> Vec<ShapeUse> {
        let summary = |(&shape, launches): (&Shape, &Vec<Timed>)| ShapeUse {
            shape,
            launches: launches.len() as u64,
            total_nanoseconds: launches.iter().map(|launch| launch.nanoseconds).sum(),
            steady_nanoseconds: steady_total(launches),
        };
        let mut shapes: Vec<ShapeUse> = self.0.iter().map(summary).collect();
        shapes.sort_by_key(|used| std::cmp::Reverse(used.total_nanoseconds));
        shapes
    }

    /// One typical launch for each shape that matters, the most time first.
    pub fn representatives(&self) -> Vec<Representative> {
        let shapes = self.shapes();
        let total: u64 = shapes.iter().map(|used| used.total_nanoseconds).sum();
        let recordable =
            shapes.iter().filter_map(|used| Some((used, typical(used.shape, &self.0[&used.shape])?)));
        recordable
            .enumerate()
            .take_while(|(rank, (used, _))| {
                *rank == 0 || used.total_nanoseconds as f64 >= LEAST_SHAPE_SHARE * total as f64
            })
            .map(|(_, (_, representative))| representative)
            .take(MOST_SHAPES)
            .collect()
    }
}

fn steady_total(launches: &[Timed]) -> u64 {
    let mut times: Vec<u64> = launches.iter().map(|launch| launch.nanoseconds).collect();
    times.sort_unstable();
    let ceiling = times.get(times.len().saturating_sub(1) * 9 / 10).copied().unwrap_or_default();
    times.iter().map(|&time| time.min(ceiling)).sum()
}

fn typical(shape: Shape, launches: &[Timed]) -> Option<Representative> {
    let mut totals: BTreeMap<Series, (u64, u64)> = BTreeMap::new();
    for launch in launches {
        let (time, count) = totals.entry(launch.series).or_default();
        (*time, *count) = (*time + launch.nanoseconds, *count + 1);
    }
    // The busiest series stands for all. One outside a graph is simpler to record, if its launches are alike.
    let mean = |(time, count): (u64, u64)| time / count;
    let usual = mean(*totals.values().max()?);
    let is_simple = |series: Series, total| !series.in_graph && mean(total).abs_diff(usual) <= usual / 5;
    let (series, _) =
        totals.into_iter().rev().max_by_key(|&(series, total)| (is_simple(series, total), total))?;
    let own = launches.iter().filter(|launch| launch.series == series);
    let mut launches: Vec<(u64, u64)> =
        own.map(|launch| (launch.launches_before, launch.nanoseconds)).collect();
    launches.sort_unstable();
    let warm = &launches[WARM_UP_LAUNCHES.min(launches.len() / 2)..];

    // Half of the time goes to launches at least this long. A plain median would pick one of the
    // many launches that find nothing to do.
    let mut times: Vec<u64> = warm.iter().map(|&(_, nanoseconds)| nanoseconds).collect();
    times.sort_unstable();
    let (total, mut sum) = (times.iter().sum::<u64>(), 0);
    let middle = times.into_iter().find(|time| {
        sum += time;
        2 * sum >= total
    })?;

    // The earliest that is close enough, because it is the likeliest to happen again in the next run.
    let &(launches_before, nanoseconds) =
        warm.iter().find(|(_, time)| time.abs_diff(middle) <= middle / 20)?;
    Some(Representative { shape, launch: Timed { series, launches_before, nanoseconds } })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(blocks: u32) -> Shape {
        Shape { grid: [blocks, 1, 1].into(), block: [128, 1, 1].into(), dynamic_shared_bytes: 0 }
    }

    fn chosen(runs: &[(u32, &[u64])]) -> Vec<(u32, u64)> {
        let mut times = LaunchTimes::default();
        for &(blocks, durations) in runs {
            for (before, &nanoseconds) in (0..).zip(durations) {
                times.add(
                    shape(blocks),
                    Timed { series: Series::default(), launches_before: before, nanoseconds },
                );
            }
        }
        times.representatives().iter().map(|own| (own.shape.grid.x, own.launch.launches_before)).collect()
    }

    #[test]
    fn warm_up_launches_are_passed_over() {
        assert_eq!(chosen(&[(1, &[900, 100, 100, 130, 101, 100, 99, 100])]), [(1, 4)]);
        assert_eq!(chosen(&[(1, &[900, 100])]), [(1, 1)]);
        assert_eq!(chosen(&[(1, &[900])]), [(1, 0)]);
    }

    #[test]
    fn the_launch_is_typical_of_the_time_not_of_the_count() {
        assert_eq!(chosen(&[(1, &[2, 2, 2, 2, 2, 2, 500, 2, 2, 2, 510, 2])]), [(1, 6)]);
    }

    #[test]
    fn only_shapes_with_a_real_share_are_recorded() {
        assert_eq!(chosen(&[(1, &[5]), (2, &[30]), (3, &[65])]), [(3, 0), (2, 0)]);
    }

    #[test]
    fn a_launch_without_a_time_still_tells_its_shape() {
        let mut times = LaunchTimes::default();
        times.add(shape(1), Timed { series: Series::default(), launches_before: 0, nanoseconds: 7 });
        times.add_untimed(shape(2));
        assert_eq!(
            times.shapes().iter().map(|used| (used.shape.grid.x, used.launches)).collect::<Vec<_>>(),
            [(1, 1), (2, 0)]
        );
        assert_eq!(times.representatives().len(), 1);
    }

    #[test]
    fn the_busiest_series_is_chosen_unless_a_plain_launch_is_like_it() {
        let mut times = LaunchTimes::default();
        for (process, in_graph, nanoseconds, chosen) in [
            (0, false, 7, (0, false)),
            (0, true, 90, (0, true)),
            (1, false, 80, (1, false)),
            (2, false, 85, (2, false)),
        ] {
            times.add(
                shape(1),
                Timed { series: Series { process, in_graph }, launches_before: 0, nanoseconds },
            );
            let series = times.representatives()[0].launch.series;
            assert_eq!((series.process, series.in_graph), chosen);
        }
    }
}
