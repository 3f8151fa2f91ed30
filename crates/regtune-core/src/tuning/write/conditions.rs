//! Keeps tuned values to the architecture that they were measured on.

use crate::code::source::{EditSet, Kind, Overlap, SourceFile};
use crate::tuning::Kernel;
use std::ops::Range;

/// For `#if`. The compiler knows the virtual architecture only, which is the PTX's target.
pub fn on_measured_gpu(kernel: &Kernel) -> String {
    format!("defined(__CUDA_ARCH__) && __CUDA_ARCH__ == {}0", kernel.module().target.number())
}

/// Extends a condition to need at least this toolkit.
pub fn since_toolkit(condition: &str, major: u32, minor: u32) -> String {
    format!("{condition} && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= {major}{minor:02}")
}

/// Lines that hold `new` where the condition is true, and `old` elsewhere.
pub fn either(condition: &str, indent: &str, new: Option<&str>, old: Option<&str>) -> String {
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
    condition: &str,
) -> Result<EditSet, Overlap> {
    let mut old = attributes(file, head, old);
    old.dedup_by(|next, kept| {
        let is_adjacent = kept.end == next.start;
        kept.end = if is_adjacent { next.end } else { kept.end };
        is_adjacent
    });
    let replace = |tokens: &Range<usize>, new| {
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
    let addition =
        new.map(|new| file.insert_lines(anchor, &either(condition, file.indent(anchor), Some(new), None)));
    let removals = old.iter().map(|tokens| replace(tokens, None));
    EditSet::merged(addition.into_iter().chain(removals))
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
