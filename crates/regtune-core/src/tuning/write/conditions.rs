//! Keeps tuned values to the architecture that they were measured on, where that matters.

use super::head::ALWAYS_FITTING_THREADS;
use crate::code::source::{Definition, EditSet, Kind, Overlap, SourceFile, Sources};
use crate::tuning::{Kernel, Plan};
use std::ops::Range;

/// What the report says of edits without a guard.
pub const ON_EVERY_GPU: &str =
    "Edits without an #if apply to every GPU. They are safe on all, but were timed only on this one.";

/// For `#if`. The compiler knows the virtual architecture only, which is the PTX's target.
pub fn on_measured_gpu(kernel: &Kernel) -> String {
    format!("defined(__CUDA_ARCH__) && __CUDA_ARCH__ == {}0", kernel.module().target.number())
}

/// Whether edits that are safe on any GPU may go without a guard. A build for several keeps its guards.
pub fn may_apply_everywhere(kernel: &Kernel) -> bool {
    kernel.source.is_ok_and(|source| source.is_built_for_one_gpu) && kernel.rules.fixed_residency.is_none()
}

/// Whether its blocks launch on any GPU, however many registers an edit makes it want there.
pub fn fits_everywhere(kernel: &Kernel, plan: &Plan) -> bool {
    let has_new_bounds = plan.head.limit.as_ref().is_some_and(|own| own.condition.is_none())
        && !plan.settings.uses(&crate::tuning::levers::SecondKernel);
    let has_own_bounds = kernel.declared_threads().is_some() && !kernel.rules.hidden.bounds_may_differ;
    kernel.needed_threads() <= ALWAYS_FITTING_THREADS || has_new_bounds || has_own_bounds
}

/// The guard of an edit to the code of `function`. None where it would say nothing.
pub fn for_code(
    kernel: &Kernel,
    plan: &mut Plan,
    file: &SourceFile,
    function: Option<&Definition>,
) -> Option<String> {
    // A host compiler may not know the edit.
    let is_device_only = kernel
        .source
        .ok()
        .zip(function)
        .is_some_and(|(source, function)| Sources::new(&source.files).is_device_only(file, function));
    if !may_apply_everywhere(kernel) || !fits_everywhere(kernel, plan) || !is_device_only {
        return Some(on_measured_gpu(kernel));
    }
    plan.note(ON_EVERY_GPU);
    None
}

/// Extends a condition to need at least this toolkit.
pub fn since_toolkit(condition: &str, major: u32, minor: u32) -> String {
    format!("{condition} && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= {major}{minor:02}")
}

/// Lines that hold `new` where the condition is true, and `old` elsewhere. Without a condition, just `new`.
pub fn either(condition: Option<&str>, indent: &str, new: Option<&str>, old: Option<&str>) -> String {
    let Some(condition) = condition else { return format!("{indent}{}", new.unwrap_or_default()) };
    match (new, old) {
        (Some(new), Some(old)) => format!("#if {condition}\n{indent}{new}\n#else\n{indent}{old}\n#endif"),
        (Some(new), None) => format!("#if {condition}\n{indent}{new}\n#endif"),
        (None, old) => format!("#if !({condition})\n{indent}{}\n#endif", old.unwrap_or_default()),
    }
}

/// The uses of these attributes in a function's head, each with its arguments.
pub fn attributes(file: &SourceFile, head: &Range<usize>, names: &[&str]) -> Vec<Range<usize>> {
    let end = |name: usize| file.partner(name + 1).filter(|_| file.word(name + 1) == "(").unwrap_or(name) + 1;
    head.clone().filter(|&token| names.contains(&file.word(token))).map(|name| name..end(name)).collect()
}

/// Gives a function the attribute `new` where the condition holds, in place of those named `old`.
pub fn replace_attribute(
    file: &SourceFile,
    head: &Range<usize>,
    old: &[&str],
    new: Option<&str>,
    condition: Option<&str>,
) -> Result<EditSet, Overlap> {
    let mut old = attributes(file, head, old);
    old.dedup_by(|next, kept| {
        let is_adjacent = kept.end == next.start;
        kept.end = if is_adjacent { next.end } else { kept.end };
        is_adjacent
    });
    let replace = |tokens: &Range<usize>, new| {
        if condition.is_none() {
            return file.replace(tokens.clone(), Option::unwrap_or(new, ""));
        }
        file.replace_with_lines(
            tokens.clone(),
            &either(condition, file.indent(tokens.start), new, Some(file.text(tokens.clone()))),
        )
    };
    let is_conditional = head.clone().any(|token| file.tokens[token].kind == Kind::Directive)
        || head.start > 0
            && file.directive_name(head.start - 1).starts_with("if")
            && old.first().is_some_and(|first| first.start == head.start);
    if let ([only], false) = (&old[..], is_conditional) {
        return Ok(replace(only, new));
    }
    let anchor = attribute_place(file, head, &old);
    let addition = new.map(|new| match condition {
        None => file.prefix(plain_place(file, head), format!("{new} ")),
        Some(_) => file.insert_lines(anchor, &either(condition, file.indent(anchor), Some(new), None)),
    });
    let removals = old.iter().map(|tokens| replace(tokens, None));
    EditSet::merged(addition.into_iter().chain(removals))
}

/// Where people write an attribute: after `__device__`, or just before the name of a kernel.
fn plain_place(file: &SourceFile, head: &Range<usize>) -> usize {
    if let Some(qualifier) = head.clone().rfind(|&token| file.word(token) == "__device__") {
        return qualifier + 1;
    }
    match head.clone().rfind(|&token| file.word(token) == "void") {
        Some(result) if file.word(result + 1) != "*" => result + 1,
        _ => file.template_clause(head).end,
    }
}

/// The start of the line that has the function's qualifiers, if only plain words come first there.
fn attribute_place(file: &SourceFile, head: &Range<usize>, old: &[Range<usize>]) -> usize {
    let find = |word: &str| head.clone().rev().find(|&token| file.word(token) == word);
    let mut place =
        find("__global__").or_else(|| find("__device__")).or_else(|| find("void")).unwrap_or(head.end);
    let is_plain = |token: usize| {
        file.tokens[token].kind == Kind::Word && !old.iter().any(|tokens| tokens.contains(&token))
    };
    while place > head.start && !file.starts_line(place) && is_plain(place - 1) {
        place -= 1;
    }
    place
}
