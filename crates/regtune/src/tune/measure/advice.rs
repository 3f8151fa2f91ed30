//! Measures what the levers that cannot enter the patch would add.

use super::testbed::{Step, Testbed};
use crate::tune::report::Advice;
use regtune_core::measure::statistics::WORTHWHILE_SPEEDUP;
use regtune_core::tuning::search::{self, Experiments, Results};
use regtune_core::tuning::{Fidelity, Lever, Offer, Settings};

/// `chosen` is what the verdict gives already.
pub fn advice(
    testbed: &mut Testbed,
    offers: &[(&'static dyn Lever, Offer)],
    chosen: &Settings,
) -> Step<Vec<Advice>> {
    let hindered = offers.iter().filter(|(_, offer)| offer.hindrance.is_some());
    let roomy = search::roomiest(&testbed.limits(chosen));
    let choices = hindered.clone().flat_map(|(_, offer)| &offer.choices);
    let candidates: Vec<Settings> =
        choices.flat_map(|choice| search::forms(chosen, choice, &roomy)).collect();
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let fidelity = std::mem::replace(&mut testbed.fidelity, Fidelity::Estimate);
    let results = testbed.race(&[candidates, vec![chosen.clone()]].concat())?;
    let mut advice = Vec::new();
    for (lever, offer) in hindered {
        let gains = |speed: f64| results.get(chosen).is_some_and(|own| speed >= own * WORTHWHILE_SPEEDUP);
        let own: Results = results
            .iter()
            .filter(|&(settings, &speed)| settings.uses(*lever) && gains(speed))
            .map(|(settings, &speed)| (settings.clone(), speed))
            .collect();
        if let Some(best) = search::best(testbed, &own)
            && let Some(before) = testbed.version(chosen, Fidelity::Estimate)?
            && let Some(duel) = testbed.duel_with(before, best, Fidelity::Estimate)?
            && duel.speedup.is_worthwhile()
        {
            let settings =
                best.edits().filter(|edit| !chosen.edits().any(|own| own == *edit)).cloned().collect();
            advice.push(Advice {
                lever: lever.info().name.into(),
                settings,
                speedup: duel.speedup,
                reason: offer.hindrance.clone().unwrap_or_default(),
            });
        }
    }
    testbed.fidelity = fidelity;
    Ok(advice)
}
