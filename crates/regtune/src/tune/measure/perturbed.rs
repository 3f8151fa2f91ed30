//! Verifies the chosen settings once more, with the floating-point inputs changed a little.

use super::target::Ban;
use super::testbed::{Step, Testbed};
use super::variants::Variants;
use crate::device::replay::{Perturbed, Replayer};
use regtune_core::code::ptx::Facts;
use regtune_core::code::ptx::trace::Noting;
use regtune_core::tuning::Settings;

const REASON: &str = "it changes the results when the inputs are not those that were recorded";

pub enum Outcome {
    /// With the bytes that were perturbed. None if the kernel computes with no floating-point numbers.
    Passed(Option<u64>),
    Failed(Vec<Ban>),
}

pub fn verify(
    replayer: &mut Replayer,
    variants: &mut Variants,
    traced: &[u8],
    settings: &Settings,
) -> Step<Outcome> {
    let (target, instance) = (variants.target, variants.as_is.instance);
    let facts = Facts::of(&instance.unit.ptx, instance.entry());
    if !facts.computes_with_floats() && instance.unit.linked_with.is_none() {
        return Ok(Outcome::Passed(None));
    }
    let finder = instance.traced(target.tuner.ptxas, Noting::Floats)?;
    if finder.is_empty() || traced.is_empty() {
        return Ok(Outcome::Passed(Some(0)));
    }
    let (perturbed, code) = Perturbed::new(&facts, &finder, traced);
    let Some(mut testbed) = Testbed::open_perturbed(replayer, variants, perturbed, &code)? else {
        return Ok(Outcome::Passed(Some(0)));
    };
    if testbed.verifies_on_every_path(settings)? {
        return Ok(Outcome::Passed(Some(testbed.perturbed_bytes())));
    }
    culprits(&mut testbed, settings).map(Outcome::Failed)
}

/// The one edit or lever without which the settings pass; or else all of them.
fn culprits(testbed: &mut Testbed, settings: &Settings) -> Step<Vec<Ban>> {
    let ban = |lever, choice| Ban { lever, choice, reason: REASON.into() };
    for lever in settings.levers().into_iter().rev() {
        if !testbed.verifies_on_every_path(&settings.without(lever))? {
            continue;
        }
        let own = settings.only_lever(lever);
        // Floating-point constants are the usual cause, and they tend to come last.
        for edit in Vec::from_iter(own.edits().filter(|_| own.edits().count() > 1)).into_iter().rev() {
            if testbed.verifies_on_every_path(&settings.only(|other| other != edit))? {
                return Ok(vec![ban(lever, Some(edit.choice.clone()))]);
            }
        }
        return Ok(vec![ban(lever, None)]);
    }
    Ok(settings.levers().into_iter().map(|lever| ban(lever, None)).collect())
}
