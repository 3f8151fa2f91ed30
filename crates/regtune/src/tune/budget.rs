//! Shares `--budget` out among the targets, which come hottest first.

use super::instance::Instance;
use super::tuner::Tuner;
use std::time::Duration;

/// Without `--top`, this many targets are tuned however little time there is. No target shares the
/// time with more than this many, so that a long tail does not starve the hottest.
const CERTAIN_TARGETS: usize = 8;

pub struct Budget {
    total: Duration,
    /// The GPU time of each target.
    weights: Vec<f64>,
    certain: usize,
}

impl Budget {
    pub fn new(tuner: &Tuner, targets: &[Vec<Instance>]) -> Self {
        let weight = |instances: &Vec<Instance>| {
            instances.iter().map(|instance| instance.kernel.total_nanoseconds().max(1) as f64).sum()
        };
        let certain = if tuner.selection.has_top() { targets.len() } else { CERTAIN_TARGETS };
        Self { total: tuner.options.budget, weights: targets.iter().map(weight).collect(), certain }
    }

    /// Whether the target at `position` is still tuned, now that this much is spent.
    pub fn reaches(&self, position: usize, spent: Duration) -> bool {
        position < self.certain || spent < self.total
    }

    /// What earlier targets leave is shared out again.
    pub fn share(&self, position: usize, spent: Duration) -> Duration {
        let rivals: f64 = self.weights[position..].iter().take(self.certain).sum();
        self.total.saturating_sub(spent).mul_f64(self.weights[position] / rivals)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_tail_takes_nothing_from_the_hottest() {
        let with_tail = |tail: usize, certain| {
            let weights = [vec![9.0], vec![1.0; tail]].concat();
            Budget { total: Duration::from_secs(160), weights, certain }
        };
        let hottest = |budget: Budget| budget.share(0, Duration::ZERO).as_secs_f64().round();
        assert_eq!(hottest(with_tail(7, CERTAIN_TARGETS)), 90.0);
        assert_eq!(hottest(with_tail(71, CERTAIN_TARGETS)), 90.0);
        assert_eq!(hottest(with_tail(71, 72)), 18.0);
        let last = with_tail(71, CERTAIN_TARGETS).share(71, Duration::from_secs(150));
        assert_eq!(last, Duration::from_secs(10));
    }
}
