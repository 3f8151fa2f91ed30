//! Loads of memory that the kernel never writes, which must still wait for its stores.
//!
//! A load before every store loses next to nothing, so it is not reported.

use super::{Context, Finding, Rule, Severity, WHOLE_LINE};
use crate::plural::count;
use crate::tuning::Edit;
use crate::tuning::levers::Restrict;

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    Vec::from_iter(finding(context))
}

fn finding(context: &Context) -> Option<Finding> {
    let body = context.body()?;
    let first_store = body.instructions.iter().find(|store| store.opcode.starts_with("st.global"))?;
    let used = context.facts.as_ref()?.pointer_use();
    let is_plain_load =
        |own: &crate::code::sass::Instruction| own.name() == "LDG" && !own.has("CONSTANT") && !own.has("CI");
    let loads = used.read_only_loads.iter().copied().filter(|load| load.span.start > first_store.span.start);
    let loads: Vec<_> = loads.filter(|load| context.became(load, is_plain_load)).collect();
    // A single load has nothing to overlap with, stored pointers may point anywhere, and a load must not
    // move above a wait.
    if loads.len() < 2 || used.follows_stored_pointers || context.facts.as_ref()?.waits_for_others() {
        return None;
    }
    let message =
        format!("{} of memory that is never written miss the read-only path", count(loads.len(), "load"));
    let finding = Finding::new(Rule::ReadOnlyLoad, Severity::Note, message, context.sites(loads, WHOLE_LINE))
        .cause("the pointers might overlap, so each load waits for the stores before it and is repeated after them.")
        .fix("declare the pointers __restrict__, if a buffer that is written never overlaps another.")
        .effect(context.effect_of_settings("with read-only loads", &Edit::on(&Restrict).into()));
    Some(finding)
}
