//! What macros may hide in a kernel's head and body, in this build or in another.

use crate::code::ptx::Function;
use crate::code::source::{Macro, Sources};
use crate::tuning::KernelSource;
use crate::tuning::write::conditions::attributes;
use crate::tuning::write::head::LIMIT_ATTRIBUTES;

/// Why an edit is refused where [`Hidden::parameters`] holds.
pub const OTHER_PARAMETERS: &str = "a macro may give it other parameters";

const OWN_NAME: [&str; 3] = ["__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"];

#[derive(Default)]
pub struct Hidden {
    /// Its author may have given it a register limit that a patch cannot replace.
    pub limit: bool,
    /// The bounds that it has here may be others, or none, in another build.
    pub bounds_may_differ: bool,
    /// Another build may give it more or fewer parameters.
    pub parameters: bool,
    /// Its body asks for its own name, directly or not.
    pub own_name: bool,
    /// It does so in a way that a patch cannot edit.
    pub own_name_out_of_reach: bool,
}

impl Hidden {
    pub(super) fn of(source: &KernelSource, entry: &Function) -> Self {
        let KernelSource { file, definition, files, .. } = source;
        let sources = Sources::new(files);
        let is_limited = entry.bounds.max_threads.is_some() || entry.bounds.max_registers.is_some();
        let heads: Vec<_> = source.heads().collect();
        let bounds_may_differ = heads.iter().any(|(file, head)| {
            let is_chosen = |at: usize| file.condition_depth(at) != file.condition_depth(head.end);
            attributes(file, head, &LIMIT_ATTRIBUTES).into_iter().any(|own| {
                let threads = file.split_at_commas(own.start + 2..own.end - 1, false).into_iter().next();
                is_chosen(own.start) || threads.and_then(|own| sources.constant_value(file, own)).is_none()
            })
        });
        let limit = heads.into_iter().any(|(file, head)| {
            let is_written = file.words(head.clone()).any(|word| LIMIT_ATTRIBUTES.contains(&word));
            let is_switched_off = is_written && !is_limited && !source.was_tuned();
            is_switched_off
                || sources.foreign_word_in(file, &head).is_some()
                || sources.macros_hide(file, head, &LIMIT_ATTRIBUTES)
        });
        Self {
            limit,
            bounds_may_differ: bounds_may_differ || limit,
            parameters: sources
                .macros_in(file, definition.parameter_list.clone())
                .into_iter()
                .any(may_add_parameter),
            own_name: sources.may_expand_to(file, definition.body.clone(), &OWN_NAME),
            own_name_out_of_reach: sources.macros_hide(file, definition.body.clone(), &OWN_NAME)
                || file.words(definition.body.clone()).any(|word| word == "__PRETTY_FUNCTION__"),
        }
    }
}

fn may_add_parameter(own: &Macro) -> bool {
    let parts = own.text.split_at_commas(own.body(), true);
    let has_comma = parts.first().is_some_and(|first| first.end < own.body().end);
    has_comma || own.takes_arguments && own.is_conditional
}
