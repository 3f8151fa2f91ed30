//! Measures what the levers that cannot enter the patch would add.

use super::lab::{Lab, Step};
use super::report::Advice;
use super::shelf::Fidelity;
use regtune_core::measure::statistics::WORTHWHILE_SPEEDUP;
use regtune_core::tuning::levers::Offer;
use regtune_core::tuning::search::{self, Lab as _, Results};
use regtune_core::tuning::settings::Settings;

/// `chosen` is what the verdict gives already.
pub fn advice(lab: &mut Lab, offers: &[Offer], chosen: &Settings) -> Step<Vec<Advice>> {
    let hindered: Vec<(&Offer, &String)> =
        offers.iter().filter_map(|offer| Some((offer, offer.hindrance.as_ref()?))).collect();
    let roomy = search::roomiest(&lab.limits(chosen));
    let choices = hindered.iter().flat_map(|(offer, _)| &offer.choices);
    let candidates: Vec<Settings> =
        choices.flat_map(|choice| search::forms(chosen, choice, &roomy)).collect();
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let fidelity = std::mem::replace(&mut lab.fidelity, Fidelity::Estimate);
    let results = lab.race(&[candidates, vec![chosen.clone()]].concat())?;
    let mut advice = Vec::new();
    for (offer, reason) in hindered {
        let gains = |speed: f64| results.get(chosen).is_some_and(|own| speed >= own * WORTHWHILE_SPEEDUP);
        let own: Results = results
            .iter()
            .filter(|&(settings, &speed)| settings.uses(offer.lever) && gains(speed))
            .map(|(settings, &speed)| (settings.clone(), speed))
            .collect();
        if let Some(best) = search::best(&own)
            && let (Some(before), Some(after)) = (lab.version(chosen)?, lab.version(best)?)
            && let Some(duel) = lab.duel(before, after)?.filter(|duel| duel.speedup.is_worthwhile())
        {
            let settings =
                best.edits().filter(|edit| !chosen.edits().any(|own| own == *edit)).cloned().collect();
            advice.push(Advice {
                lever: offer.lever,
                settings,
                speedup: duel.speedup,
                reason: reason.clone(),
            });
        }
    }
    lab.fidelity = fidelity;
    Ok(advice)
}
