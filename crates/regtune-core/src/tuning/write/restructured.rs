//! Writes a kernel whose body is rewritten: in its place, if that is right for every launch and build,
//! and otherwise as a second kernel that the launch takes where it is safe.

use super::head::{self, ALWAYS_FITTING_THREADS};
use super::header::Call;
use super::{conditions, second_kernel};
use crate::code::names;
use crate::code::source::{LaunchSite, SourceFile};
use crate::tuning::levers::{SecondKernel, restrict};
use crate::tuning::restructure::{Draft, Outcome, Stop};
use crate::tuning::{Hindrance, Kernel, KernelSource, Plan};
use std::collections::HashSet;

/// Why a rewrite is not made, where there is no line to name.
pub const NO_WORK: &str = "it has nothing to rewrite";

pub fn write(kernel: &Kernel, plan: &mut Plan) -> Result<(), Hindrance> {
    let source @ KernelSource { file, definition, .. } = kernel.source?;
    if !plan.guards.is_empty() {
        return Err("a body with a fast path for constants is not rewritten".into());
    }
    let tokens = definition.body.start - 1..definition.body.end + 1;
    let regrouped = plan.settings.block().map(|block| block.volume() as u32);
    let body = file.take_edited(tokens, &mut plan.edits);
    let mut draft = Draft::new(kernel, source, &body, regrouped.unwrap_or(kernel.usage.block.threads))
        .skipping_full_tiles(plan.skips_full_tiles());
    for &rewrite in &plan.rewrites {
        draft.rewrite(rewrite).map_err(|stop| match stop {
            Stop::NoWork => Hindrance::from(NO_WORK),
            Stop::At(reason) => Hindrance(reason),
        })?;
    }
    let (body, outcome) = (draft.body().to_owned(), draft.outcome);

    plan.launch.merging = outcome.merging;
    let passes_shared = |(file, site): &(&SourceFile, LaunchSite)| {
        site.options.first().is_some_and(|bytes| file.text(bytes.clone()) != "0")
    };
    plan.launch.checks_room =
        outcome.takes_more_shared_memory && kernel.rules.uses.sites.iter().any(passes_shared);
    if outcome.needs_buffers_apart {
        restrict::rely_on_buffers_lying_apart(kernel, plan)?;
    }
    plan.helper_calls
        .extend(outcome.helpers.iter().map(|&own| Call::new(own, source, file, definition.head.start)));

    let Some(reason) = reason_for_second_kernel(kernel, plan, &outcome) else {
        plan.note(conditions::ON_EVERY_GPU);
        return write_in_place(kernel, plan, &body, &outcome);
    };
    if let Some(obstacle) = SecondKernel::hindrance(kernel) {
        return Err(Hindrance(format!("{reason}, and {obstacle}")));
    }
    plan.launch.second_kernel = Some(second_kernel::name(source));
    write_beside(source, plan, &body, &outcome)
}

fn reason_for_second_kernel(kernel: &Kernel, plan: &Plan, outcome: &Outcome) -> Option<String> {
    let (rules, uses) = (&kernel.rules, &kernel.rules.uses);
    let changes_launch = outcome.merging.is_some();
    let is_plain = |(_, site): &(_, LaunchSite)| {
        site.statement.is_some() && site.arguments.len() == kernel.entry().parameters.len()
    };
    let fits = match plan.is_for_patch() {
        true => conditions::fits_everywhere(kernel, plan),
        false => {
            kernel.needed_threads() <= ALWAYS_FITTING_THREADS || SecondKernel::hindrance(kernel).is_some()
        }
    };
    let reason = if plan.launch.second_kernel.is_some() || plan.launch.apart.is_some() {
        "another launch may pass buffers that overlap"
    } else if !conditions::may_apply_everywhere(kernel) {
        "the build has code for other GPUs too"
    } else if rules.has_unmeasured_instances {
        "its template has instances that were not measured"
    } else if !fits {
        "a large block may no longer launch"
    } else if plan.launch.checks_room {
        "its dynamic shared memory may no longer fit"
    } else if let Some(place) =
        uses.unknown_launch.as_ref().filter(|_| changes_launch || outcome.takes_more_shared_memory)
    {
        return Some(format!("it may also be launched at {place}"));
    } else if changes_launch && (!uses.sites.iter().all(is_plain) || rules.hidden.parameters) {
        "one of its launches cannot be given another argument"
    } else if changes_launch && names::unqualified(&kernel.entry().name) == kernel.entry().name {
        "it may be loaded by its name"
    } else {
        return None;
    };
    Some(reason.into())
}

fn write_in_place(kernel: &Kernel, plan: &mut Plan, body: &str, outcome: &Outcome) -> Result<(), Hindrance> {
    let source @ KernelSource { file, definition, .. } = kernel.source?;
    let tokens = definition.body.start - 1..definition.body.end + 1;
    let new_lines: HashSet<&str> =
        body.lines().chain(outcome.function.iter().flat_map(|own| own.lines())).collect();
    plan.kept_lines = file.text(tokens.clone()).lines().filter(|line| new_lines.contains(line)).count();

    let above = paragraphs_above(source, plan, outcome)?;
    if !above.is_empty() {
        plan.edit(file.insert_above(start_of_head(source), &above.join("\n\n")))?;
    }
    if let Some(parameter) = &outcome.parameter {
        let declared = source.declarations().map(|(file, own, _)| (file, own.parameter_list));
        for (file, list) in declared.chain([(&**file, definition.parameter_list.clone())]) {
            plan.edit(file.suffix(list.end - 1, format!(", {parameter}")))?;
        }
    }
    plan.edit(file.replace(tokens, body))?;
    head::write_in_place(kernel, plan)
}

fn write_beside(
    source: &KernelSource,
    plan: &mut Plan,
    body: &str,
    outcome: &Outcome,
) -> Result<(), Hindrance> {
    let KernelSource { file, definition, .. } = source;
    let mut paragraphs = paragraphs_above(source, plan, outcome)?;
    plan.edit(second_kernel::declarations(source, &plan.head, outcome.parameter.as_deref())?)?;
    let head =
        second_kernel::tuned_head(source, std::mem::take(&mut plan.head), outcome.parameter.as_deref());
    paragraphs.push(format!("{head} {body}"));
    plan.edit(file.suffix(definition.body.end, format!("\n\n{}", paragraphs.join("\n\n"))))
}

/// The factors and the function that the new body needs. Where launches know the kernel from a
/// declaration, the factors are written there instead.
fn paragraphs_above(
    source: &KernelSource,
    plan: &mut Plan,
    outcome: &Outcome,
) -> Result<Vec<String>, Hindrance> {
    let constants = |indent: &str| {
        Vec::from_iter(outcome.constants.iter().map(|own| format!("{indent}{own}"))).join("\n")
    };
    let mut paragraphs = Vec::new();
    match source.declarations().next().filter(|_| outcome.merging.is_some()) {
        Some((file, own, _)) => {
            plan.edit(file.insert_above(own.head.start, &constants(file.indent(own.head.start))))?
        }
        None if outcome.constants.is_empty() => {}
        None => paragraphs.push(constants(source.file.indent(source.definition.head.start))),
    }
    paragraphs.extend(outcome.function.clone());
    Ok(paragraphs)
}

/// With an `#if` that chooses its first words.
fn start_of_head(KernelSource { file, definition, .. }: &KernelSource) -> usize {
    let depth = file.condition_depth(definition.name);
    let is_outside = |&token: &usize| token == 0 || file.condition_depth(token - 1) <= depth;
    (0..=definition.head.start).rfind(is_outside).unwrap_or(0)
}
