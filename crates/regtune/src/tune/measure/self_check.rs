//! Runs the search on copies of one piece of code. Any gain that it finds there is noise.

use super::testbed::{Step, Testbed};
use crate::tune::report::SelfCheck;

const COPIES: usize = 4;

pub fn race_against_itself(testbed: &mut Testbed, runs: u32) -> Step<SelfCheck> {
    let mut copies = Vec::new();
    for _ in 0..COPIES {
        let copy = testbed.variants.add_aside(testbed.variants.as_is.variant.clone());
        copies.extend(testbed.verified(copy)?);
    }
    let mut check =
        SelfCheck { runs: 0, called_faster: 0, lowest_speedup: f64::INFINITY, highest_speedup: 0.0 };
    for _ in 0..runs {
        if let Some(winner) = testbed.race_versions(&copies)?.winner()
            && let Some(duel) = testbed.duel(testbed.baseline, winner)?
        {
            check.runs += 1;
            check.called_faster += u32::from(duel.speedup.is_worthwhile());
            check.lowest_speedup = check.lowest_speedup.min(duel.speedup.estimate);
            check.highest_speedup = check.highest_speedup.max(duel.speedup.estimate);
        }
    }
    Ok(check)
}
