//! Whether measured gains are worth an edit, over all the launches and instances that it reaches.

use super::Settings;
use super::search::Results;
use crate::measure::statistics::{Speedup, WORTHWHILE_SPEEDUP};

/// No kernel may get slower than this for another's sake.
pub const LEAST_SPEEDUP: f64 = 0.98;

/// A recorded launch, which stands for all launches of its shape.
#[derive(Clone, Copy)]
pub struct Part {
    /// Of the template, counted from the hottest.
    pub instance: usize,
    pub recording: usize,
    /// The time of those launches in the program.
    pub nanoseconds: f64,
}

/// Fresh speedups. They differ only if the local compiler makes other code than was shipped.
#[derive(Clone, Copy)]
pub struct Gain {
    pub own: Speedup,
    pub over_shipped: Speedup,
}

#[derive(Debug, PartialEq)]
pub enum Objection {
    NoGain,
    GainsOnMainLaunchOnly,
    SlowsAnInstance,
    OnlyUndoesRecompiling,
}

/// The finalists' speedups over all parts, without those that fail anywhere or slow an instance.
pub fn weigh(parts: &[(Part, Results)]) -> Results {
    let overall = |settings: &Settings, instance: Option<usize>| {
        let mut speedups = Vec::new();
        for (part, results) in
            parts.iter().filter(|(part, _)| instance.is_none_or(|own| own == part.instance))
        {
            speedups.push((part.nanoseconds, Speedup { estimate: *results.get(settings)?, ..Speedup::NONE }));
        }
        Some(Speedup::overall(&speedups).estimate)
    };
    let harms_none = |settings: &&Settings| {
        parts.iter().all(|(part, _)| overall(settings, Some(part.instance)) >= Some(LEAST_SPEEDUP))
    };
    let finalists = parts[0].1.keys().filter(harms_none);
    finalists.filter_map(|settings| Some((settings.clone(), overall(settings, None)?))).collect()
}

/// The gain of each instance. The parts of one stand together.
pub fn by_instance(parts: &[(Part, Gain)]) -> Vec<Gain> {
    let overall = |parts: &[(Part, Gain)]| {
        let of = |pick: fn(&Gain) -> Speedup| {
            Speedup::overall(&Vec::from_iter(parts.iter().map(|(part, gain)| (part.nanoseconds, pick(gain)))))
        };
        Gain { own: of(|gain| gain.own), over_shipped: of(|gain| gain.over_shipped) }
    };
    parts.chunk_by(|(first, _), (second, _)| first.instance == second.instance).map(overall).collect()
}

/// The main launch comes first.
pub fn objection(parts: &[(Part, Gain)]) -> Option<Objection> {
    let gains = by_instance(parts);
    if !gains.iter().any(|gain| gain.own.is_worthwhile()) {
        return Some(if parts[0].1.own.is_worthwhile() {
            Objection::GainsOnMainLaunchOnly
        } else {
            Objection::NoGain
        });
    }
    if gains.iter().any(|gain| gain.own.estimate < LEAST_SPEEDUP) {
        return Some(Objection::SlowsAnInstance);
    }
    let is_hollow = |gain: &Gain| gain.own.is_worthwhile() && !gain.over_shipped.is_worthwhile();
    gains.iter().any(is_hollow).then_some(Objection::OnlyUndoesRecompiling)
}

/// Why a fast path that adds `added` is not taken, where other arguments run at `general_path` of the original's speed.
pub fn objection_to_fast_path(added: f64, least: f64, general_path: f64) -> Option<String> {
    /// Equal times differ by less.
    const NOISE: f64 = 0.01;
    if general_path < 1.0 - NOISE {
        return Some(format!("other arguments would run at {general_path:.2}x"));
    }
    (added < least).then(|| format!("it adds only {added:.2}x, and gains nothing for other arguments"))
}

/// Why an edit does not stand, given the speedup of each instance in the patched program, the highest
/// one in the replay, and the price of its lines.
pub fn loss_in_program(speedups: &[f64], replayed: f64, price: f64) -> Option<String> {
    let Some(first) = speedups.first() else {
        return Some("the patched program no longer launches it".into());
    };
    // A small gain is believed only where the two measurements agree on it.
    let is_borne_out =
        |speedup: f64| speedup >= WORTHWHILE_SPEEDUP || speedup - 1.0 >= (replayed - 1.0) / 2.0;
    if !speedups.iter().any(|&speedup| speedup > price && is_borne_out(speedup)) {
        let why = if *first >= WORTHWHILE_SPEEDUP { ", too little for the lines that it adds" } else { "" };
        return Some(format!("its best variant gives {first:.2}x in the program itself{why}"));
    }
    let slowed = speedups.iter().find(|&&speedup| speedup < LEAST_SPEEDUP)?;
    Some(format!("its best variant leaves an instance at {slowed:.2}x in the program itself"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::Limit;

    fn part(instance: usize, nanoseconds: f64) -> Part {
        Part { instance, recording: 0, nanoseconds }
    }

    fn gain(own: f64, over_shipped: f64) -> Gain {
        let [own, over_shipped] =
            [own, over_shipped].map(|estimate| Speedup { estimate, interval: [estimate; 2] });
        Gain { own, over_shipped }
    }

    #[test]
    fn a_finalist_must_verify_everywhere_and_slow_no_instance() {
        let results = |speedups: &[f64]| {
            (1..).map(|cap| Limit::MaxRegisters(cap).into()).zip(speedups.to_vec()).collect()
        };
        let weighed =
            weigh(&[(part(0, 3.0), results(&[3.0, 4.0, 5.0])), (part(1, 1.0), results(&[1.0, 0.9]))]);
        assert_eq!(weighed, results(&[2.0]));
    }

    #[test]
    fn the_program_must_bear_out_the_gain_and_pay_for_the_lines() {
        let stands = |in_program, replayed, price| loss_in_program(&[in_program], replayed, price).is_none();
        assert!(stands(1.015, 1.025, 1.004) && stands(1.05, 1.3, 1.03));
        assert!(!stands(1.01, 1.11, 1.004));
        assert!(loss_in_program(&[1.025], 1.05, 1.03).unwrap().ends_with("for the lines that it adds"));
    }

    #[test]
    fn each_objection_has_its_case() {
        let beside_main =
            |instance, other| objection(&[(part(0, 1.0), gain(1.2, 1.2)), (part(instance, 9.0), other)]);
        assert_eq!(beside_main(1, gain(1.0, 1.0)), None);
        assert_eq!(beside_main(0, gain(1.0, 1.0)), Some(Objection::GainsOnMainLaunchOnly));
        assert_eq!(beside_main(1, gain(0.9, 0.9)), Some(Objection::SlowsAnInstance));
        assert_eq!(beside_main(0, gain(1.2, 0.9)), Some(Objection::OnlyUndoesRecompiling));
        assert_eq!(objection(&[(part(0, 1.0), gain(1.01, 1.01))]), Some(Objection::NoGain));
    }
}
