//! Speedups with intervals that assume nothing about how timing noise is distributed.

use serde::{Deserialize, Serialize};

/// The chance that the true median lies outside its interval.
const MISS_CHANCE: f64 = 0.01;

/// With fewer pairs, even the smallest and largest ratio do not reach that confidence.
pub const LEAST_PAIRS: usize = 8;

/// The same for two sets of samples that were not taken side by side.
pub const LEAST_SAMPLES: usize = 5;

/// A gain below this is not worth an edit.
pub const WORTHWHILE_SPEEDUP: f64 = 1.02;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Speedup {
    #[serde(rename = "speedup")]
    pub estimate: f64,
    /// Holds the true value with 99% confidence.
    #[serde(rename = "speedup_interval")]
    pub interval: [f64; 2],
}

/// The median of values that are not empty.
pub fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

impl Speedup {
    /// What leaving a kernel alone gives.
    pub const NONE: Self = Self { estimate: 1.0, interval: [1.0, 1.0] };

    /// The median of at least [`LEAST_PAIRS`] ratios, each from two samples taken side by side so
    /// that a drifting clock cancels.
    pub fn of_ratios(ratios: &[f64]) -> Self {
        assert!(ratios.len() >= LEAST_PAIRS, "too few pairs for an interval");
        let sorted = sorted(ratios);
        let trimmed = order_statistic(sorted.len());
        Self { estimate: median(ratios), interval: [sorted[trimmed], sorted[sorted.len() - 1 - trimmed]] }
    }

    /// From at least [`LEAST_SAMPLES`] times of each. By chance alone, one set lies wholly below
    /// the other in 2 of 252 cases, so the extremes bound the interval.
    pub fn of_samples(before: &[f64], after: &[f64]) -> Self {
        assert!(before.len().min(after.len()) >= LEAST_SAMPLES, "too few samples for an interval");
        let (old, new) = (sorted(before), sorted(after));
        Self {
            estimate: median(before) / median(after),
            interval: [old[0] / new[new.len() - 1], old[old.len() - 1] / new[0]],
        }
    }

    /// The speedup of several parts together, given the time that each takes today.
    pub fn overall(parts: &[(f64, Self)]) -> Self {
        let total: f64 = parts.iter().map(|(time, _)| time).sum();
        let with =
            |pick: fn(&Self) -> f64| total / parts.iter().map(|(time, part)| time / pick(part)).sum::<f64>();
        Self {
            estimate: with(|part| part.estimate),
            interval: [with(|part| part.interval[0]), with(|part| part.interval[1])],
        }
    }

    pub fn is_worthwhile(&self) -> bool {
        self.interval[0] >= WORTHWHILE_SPEEDUP
    }

    pub fn relative_width(&self) -> f64 {
        (self.interval[1] - self.interval[0]) / self.estimate
    }
}

/// How many of `count` sorted values may be dropped from each end. The number of values below the
/// true median is binomial, so this is the largest k with 2 P(X <= k) within the allowed chance.
fn order_statistic(count: usize) -> usize {
    let mut exactly = 0.5_f64.powi(count as i32);
    let (mut at_most, mut k) = (exactly, 0);
    loop {
        exactly *= (count - k) as f64 / (k + 1) as f64;
        at_most += exactly;
        if 2.0 * at_most > MISS_CHANCE {
            return k;
        }
        k += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_match_the_sign_test() {
        assert_eq!([8, 12, 20, 30, 50, 100].map(order_statistic), [0, 1, 3, 7, 15, 36]);
    }

    #[test]
    fn the_interval_covers_the_truth_under_skewed_noise() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut time = |base: f64| base * (1.0 + 0.3 * random.f64().powi(6));
        let misses = (0..2000).filter(|_| {
            let ratios: Vec<f64> = (0..24).map(|_| time(110.0) / time(100.0)).collect();
            let [low, high] = Speedup::of_ratios(&ratios).interval;
            !(low..=high).contains(&1.1)
        });
        assert!((1..=30).contains(&misses.count()));
    }

    #[test]
    fn parts_are_weighted_by_their_time() {
        let twice = Speedup { estimate: 2.0, interval: [1.5, 3.0] };
        let overall = Speedup::overall(&[(3.0, twice), (1.0, Speedup::NONE)]);
        assert_eq!(overall, Speedup { estimate: 1.6, interval: [4.0 / 3.0, 2.0] });
    }

    #[test]
    fn a_gain_counts_only_if_its_interval_supports_it() {
        assert!(!Speedup { estimate: 1.10, interval: [1.019, 1.2] }.is_worthwhile());
        assert!(Speedup { estimate: 1.021, interval: [1.02, 1.022] }.is_worthwhile());
    }
}
