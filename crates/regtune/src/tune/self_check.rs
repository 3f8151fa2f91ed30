//! Runs the search on copies of one piece of code. Any gain that it finds there is noise.

use super::lab::{Lab, Step};
use super::report::SelfCheck;
use super::shelf::RECOMPILED;

const COPIES: usize = 4;

pub fn race_against_itself(lab: &mut Lab, runs: u32) -> Step<SelfCheck> {
    let original = lab.shelf.variant(RECOMPILED).clone();
    let copies: Vec<usize> =
        (0..COPIES).filter_map(|_| lab.guest(&original).transpose()).collect::<Step<_>>()?;
    let mut check =
        SelfCheck { runs: 0, called_faster: 0, lowest_speedup: f64::INFINITY, highest_speedup: 0.0 };
    for _ in 0..runs {
        if let Some(winner) = lab.race_versions(&copies)?.winner()
            && let Some(duel) = lab.duel(lab.baseline, winner)?
        {
            check.runs += 1;
            check.called_faster += u32::from(duel.speedup.is_worthwhile());
            check.lowest_speedup = check.lowest_speedup.min(duel.speedup.estimate);
            check.highest_speedup = check.highest_speedup.max(duel.speedup.estimate);
        }
    }
    Ok(check)
}
