//! Finds the fastest of several versions of a kernel, and then measures it without the luck that
//! helped it win.

use crate::measure::statistics::{LEAST_PAIRS, Speedup, median};
use std::collections::BTreeMap;

/// The GPU, as the search sees it.
pub trait Stopwatch {
    type Version: Copy + Ord;
    type Error;

    /// One time in microseconds, or None if this version has faulted or hung.
    fn sample(&mut self, version: Self::Version) -> Result<Option<f64>, Self::Error>;
}

/// Rounds of sampling; then how far behind the best a version may be to stay in the race, and how
/// many may stay.
const STAGES: [(usize, f64, usize); 3] = [(3, 1.10, 10), (6, 1.03, 5), (12, f64::INFINITY, 5)];

/// Long launches vary little and cost much. Once a version has had this much time, its stage ends.
const STAGE_MICROSECONDS: f64 = 6_000.0;

/// A race ends early once every sample of each leader is this close to its median.
const STEADY: f64 = 0.002;

/// A measurement goes on until its interval is this narrow, or one of the limits is reached.
const NARROW_ENOUGH: f64 = 0.005;
const MOST_PAIRS: usize = 192;
const MOST_MICROSECONDS: f64 = 400_000.0;

pub struct Race<Version> {
    /// The baseline's median time.
    pub baseline_microseconds: f64,
    /// The median speedup over the baseline of each version that stayed healthy. Those that were
    /// dropped early have few samples.
    pub speedups: BTreeMap<Version, f64>,
}

/// A fresh comparison of two versions.
#[derive(Clone, Copy, Debug)]
pub struct Duel {
    pub baseline_microseconds: f64,
    pub challenger_microseconds: f64,
    pub speedup: Speedup,
}

/// Samples all versions in shuffled rounds with the baseline, dropping the slow ones as it goes.
/// None if the baseline itself failed.
pub fn race<S: Stopwatch>(
    stopwatch: &mut S,
    baseline: S::Version,
    versions: &[S::Version],
) -> Result<Option<Race<S::Version>>, S::Error> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut running = versions.to_vec();
    let mut baseline_times = Vec::new();
    let mut ratios: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    for (rounds, allowed_lag, most) in STAGES {
        for round in 0..rounds {
            if baseline_times.last().is_some_and(|&time| time * round as f64 > STAGE_MICROSECONDS) {
                break;
            }
            let mut order: Vec<_> = running.iter().copied().chain([baseline]).collect();
            random.shuffle(&mut order);
            let times: BTreeMap<_, Option<f64>> = order
                .into_iter()
                .map(|version| Ok((version, stopwatch.sample(version)?)))
                .collect::<Result<_, _>>()?;
            let Some(baseline_time) = times[&baseline] else { return Ok(None) };
            baseline_times.push(baseline_time);
            running.retain(|version| match times[version] {
                Some(time) => {
                    ratios.entry(*version).or_default().push(baseline_time / time);
                    true
                }
                None => {
                    ratios.remove(version);
                    false
                }
            });
        }
        keep_leaders(&mut running, &ratios, allowed_lag, most);
        if running.iter().all(|version| is_steady(&ratios[version])) {
            break;
        }
    }
    let speedups = ratios.iter().map(|(&version, ratios)| (version, median(ratios))).collect();
    Ok(Some(Race { baseline_microseconds: median(&baseline_times), speedups }))
}

/// Whether more samples would tell nothing new.
fn is_steady(ratios: &[f64]) -> bool {
    let middle = median(ratios);
    ratios.len() >= STAGES[0].0 && ratios.iter().all(|ratio| (ratio / middle - 1.0).abs() <= STEADY)
}

fn keep_leaders<V: Ord>(running: &mut Vec<V>, ratios: &BTreeMap<V, Vec<f64>>, allowed_lag: f64, most: usize) {
    running.sort_by(|a, b| median(&ratios[b]).total_cmp(&median(&ratios[a])));
    running.truncate(most);
    let best = running.first().map_or(0.0, |leader| median(&ratios[leader]));
    running.retain(|version| median(&ratios[version]) * allowed_lag >= best);
}

impl<Version: Copy> Race<Version> {
    pub fn winner(&self) -> Option<Version> {
        self.speedups.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(&version, _)| version)
    }
}

/// Times two versions in pairs, each going first in turn. None if either failed.
///
/// It stops on the width of the interval and never on where the interval lies, so looking
/// repeatedly does not favour a verdict.
pub fn duel<S: Stopwatch>(
    stopwatch: &mut S,
    baseline: S::Version,
    challenger: S::Version,
) -> Result<Option<Duel>, S::Error> {
    let versions = [baseline, challenger];
    let mut times = [Vec::new(), Vec::new()];
    loop {
        for side in [0, 1, 1, 0].repeat(LEAST_PAIRS / 2) {
            let Some(time) = stopwatch.sample(versions[side])? else { return Ok(None) };
            times[side].push(time);
        }
        let ratios: Vec<f64> = times[0].iter().zip(&times[1]).map(|(before, after)| before / after).collect();
        let speedup = Speedup::of_ratios(&ratios);
        let is_settled = ratios.len() >= 2 * LEAST_PAIRS && speedup.relative_width() <= NARROW_ENOUGH;
        if is_settled
            || ratios.len() >= MOST_PAIRS
            || times.iter().flatten().sum::<f64>() >= MOST_MICROSECONDS
        {
            return Ok(Some(Duel {
                baseline_microseconds: median(&times[0]),
                challenger_microseconds: median(&times[1]),
                speedup,
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives each version its true time, with noise, spikes and a clock that slows down.
    struct Scripted {
        times: Vec<f64>,
        noise: f64,
        drift_per_sample: f64,
        fails_at: Option<(usize, usize)>,
        samples: Vec<usize>,
        random: fastrand::Rng,
    }

    fn scripted(times: &[f64], noise: f64, seed: u64) -> Scripted {
        let (samples, random) = (vec![0; times.len()], fastrand::Rng::with_seed(seed));
        Scripted { times: times.to_vec(), noise, drift_per_sample: 0.0, fails_at: None, samples, random }
    }

    impl Stopwatch for Scripted {
        type Version = usize;
        type Error = ();

        fn sample(&mut self, version: usize) -> Result<Option<f64>, ()> {
            self.samples[version] += 1;
            let drift = 1.0 + self.drift_per_sample * self.samples.iter().sum::<usize>() as f64;
            let spike = if self.noise > 0.0 && self.random.f64() < 0.05 { 2.0 } else { 1.0 };
            let time = self.times[version] * drift * spike * (1.0 + self.noise * self.random.f64());
            Ok((self.fails_at != Some((version, self.samples[version]))).then_some(time))
        }
    }

    fn tune(gpu: &mut Scripted) -> (usize, Speedup) {
        let versions: Vec<usize> = (1..gpu.times.len()).collect();
        let winner = race(gpu, 0, &versions).unwrap().unwrap().winner().unwrap();
        (winner, duel(gpu, 0, winner).unwrap().unwrap().speedup)
    }

    #[test]
    fn finds_the_fastest_and_spends_little_on_the_slow() {
        let mut gpu = scripted(&[100.0, 150.0, 84.0, 80.0, 101.0], 0.02, 1);
        let (winner, speedup) = tune(&mut gpu);
        assert_eq!(winner, 3);
        assert!(speedup.interval[0] <= 1.25 && 1.25 <= speedup.interval[1] && speedup.is_worthwhile());
        assert_eq!(gpu.samples[1], 3);
    }

    #[test]
    fn a_race_ends_once_more_samples_would_tell_nothing() {
        for (noise, samples) in [(0.0, 3), (0.02, 21)] {
            let mut gpu = scripted(&[100.0, 80.0, 81.0], noise, 1);
            race(&mut gpu, 0, &[1, 2]).unwrap();
            assert_eq!(gpu.samples[1], samples);
        }
    }

    #[test]
    fn equal_versions_are_never_called_faster() {
        for seed in 0..300 {
            let mut gpu = Scripted { drift_per_sample: 0.001, ..scripted(&[100.0; 20], 0.15, seed) };
            assert!(!tune(&mut gpu).1.is_worthwhile(), "seed {seed}");
        }
    }

    #[test]
    fn a_leader_that_fails_late_is_replaced() {
        let mut gpu = Scripted { fails_at: Some((1, 15)), ..scripted(&[100.0, 50.0, 90.0], 0.02, 1) };
        let race = race(&mut gpu, 0, &[1, 2]).unwrap().unwrap();
        assert_eq!((race.winner(), race.speedups.contains_key(&1)), (Some(2), false));
    }

    #[test]
    fn a_failing_baseline_gives_no_result() {
        let mut gpu = Scripted { fails_at: Some((0, 2)), ..scripted(&[100.0, 50.0], 0.0, 1) };
        assert!(race(&mut gpu, 0, &[1]).unwrap().is_none());
    }
}
