//! For testing regtune: takes one choice of every lever, whatever it gains. Nothing is timed.

use super::testbed::{Step, Testbed, keep};
use regtune_core::tuning::Settings;

/// The choices are picked by the kernel's name. Those that do not verify are left out.
pub fn settings(testbed: &mut Testbed) -> Step<Settings> {
    if let Some(doubt) = testbed.doubt() {
        return keep(doubt);
    }
    let target = testbed.variants.target;
    let name = blake3::hash(target.kernel.entry().name.as_bytes());
    let mut choices = Vec::new();
    for (&lever, &pick) in target.levers.iter().zip(name.as_bytes()) {
        let offer = target.offer(lever, &Settings::default());
        if offer.hindrance.is_none() && !offer.choices.is_empty() {
            choices.push(offer.choices[usize::from(pick) % offer.choices.len()].clone());
        }
    }
    let all = choices.iter().fold(Settings::default(), |all, choice| all.overlaid(choice));
    if !all.is_empty() && testbed.verifies_on_every_path(&all)? {
        return Ok(all);
    }
    let mut settings = Settings::default();
    for choice in choices.iter().rev() {
        if testbed.verifies_on_every_path(&settings.overlaid(choice))? {
            settings = settings.overlaid(choice);
        }
    }
    if settings.is_empty() { keep("no edit can be forced on it") } else { Ok(settings) }
}
