//! What the levers that rewrite a kernel's body have in common.

use crate::code::ptx::Facts;
use crate::measure::capture::Language;
use crate::tuning::restructure::Rewrite;
use crate::tuning::write::restructured::NO_WORK;
use crate::tuning::{Choice, Edit, Fidelity, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

/// A rewritten kernel is harder to review than an attribute, so it must gain more.
pub const fn info(name: &'static str, stage: Stage) -> Info {
    Info { price: 1.02, languages: &[Language::Cuda], ..Info::new(name, name, stage) }
}

/// The choices that can be written beside `base`. If there are none, the reason names the line that stops them.
pub fn offer(
    lever: &'static dyn Lever,
    kernel: &Kernel,
    base: &Settings,
    choices: impl IntoIterator<Item = Choice>,
) -> Offer {
    if kernel.source.is_err() {
        return Offer::default();
    }
    // Limits and launches have hindrances of their own.
    let base = base.only(|edit| {
        matches!(edit.lever.info().stage, Stage::Source | Stage::Structure) || !edit.lever.info().has_gain
    });
    let (mut possible, mut reasons) = (Vec::new(), Vec::new());
    for choice in choices {
        let settings = Settings::from(Edit::new(lever, choice));
        match Plan::of(kernel, &base.overlaid(&settings), Fidelity::Estimate) {
            Ok(_) => possible.push(settings),
            Err(Hindrance(reason)) if reason == NO_WORK => {}
            Err(Hindrance(reason)) => reasons.push(reason),
        }
    }
    let hindrance = reasons.into_iter().next().filter(|_| possible.is_empty());
    Offer::new(possible).hindered(hindrance)
}

/// Every rewrite moves accesses to memory past each other, which is wrong where they are signals.
pub fn add(kernel: &Kernel, rewrite: Rewrite, plan: &mut Plan) -> Result<(), Hindrance> {
    if kernel.reached_instances().any(Facts::waits_for_others) {
        return Err("its threads may signal each other through memory".into());
    }
    if let Some(reason) =
        kernel.rules.fixed_residency.clone().or_else(|| kernel.rules.switches.hidden_ordering(true))
    {
        return Err(Hindrance(reason));
    }
    plan.rewrites.insert(rewrite);
    Ok(())
}
