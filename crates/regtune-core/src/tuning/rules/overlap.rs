//! Whether a buffer that a kernel writes can also be reached through another of its arguments.

use super::hidden::OTHER_PARAMETERS;
use crate::code::ptx::Facts;
use crate::code::source::{Kind, LaunchSite, Mention, SourceFile, Sources};
use crate::tuning::{Kernel, KernelSource};
use std::collections::BTreeSet;
use std::ops::Range;

/// No device address is below this, and few sizes are above it.
const LEAST_ADDRESS: u64 = 1 << 32;

/// Parameters, counted from 0. Each that is written must lie apart from all the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Pointers {
    pub written: Vec<usize>,
    pub read: Vec<usize>,
}

/// The error says why its pointers cannot be told from its arguments.
pub fn pointers(kernel: &Kernel, source: &KernelSource) -> Result<Pointers, &'static str> {
    let declared = source.file.parameters(&source.definition);
    let is_pointer = |&index: &usize| {
        let has_star = declared
            .get(index)
            .and_then(Option::as_ref)
            .is_some_and(|own| source.file.words(own.declaration.clone()).any(|word| word == "*"));
        let value = kernel.recording.arguments.get(index).and_then(|bytes| bytes[..].try_into().ok());
        let is_scalar = kernel.entry().parameters[index].type_name == "u64";
        let is_stray = kernel.arguments.as_ref().is_none_or(|own| own.stray.contains(&index));
        has_star || is_scalar && !is_stray && value.map(u64::from_le_bytes) >= Some(LEAST_ADDRESS)
    };
    if kernel.rules.hidden.parameters {
        return Err(OTHER_PARAMETERS);
    }
    if kernel.reached_instances().any(|own| own.entry.parameters.len() != declared.len()) {
        return Err("its parameters are a pack");
    }
    let all: Vec<usize> = (0..declared.len()).filter(is_pointer).collect();
    for access in kernel.reached_instances().flat_map(|instance| &instance.accesses) {
        if access.parameters().next().is_some() && !access.parameters().any(|index| all.contains(&index)) {
            return Err("it also has pointers inside a struct, which may overlap its other arguments");
        }
    }
    let written: BTreeSet<usize> =
        kernel.reached_instances().map(Facts::pointer_use).flat_map(|own| own.written).collect();
    let is_const = |index: usize| {
        declared[index].as_ref().is_some_and(|own| {
            source
                .file
                .words(own.declaration.clone())
                .take_while(|word| *word != "*")
                .any(|word| word == "const")
        })
    };
    let may_be_written = |index: &usize| {
        written.contains(index) || kernel.rules.switches.may_hide_stores() && !is_const(*index)
    };
    let (written, read) = all.into_iter().partition(may_be_written);
    Ok(Pointers { written, read })
}

/// Whether it matters that an argument may point into a `__device__` variable which the kernel also names.
pub fn may_meet_variable(kernel: &Kernel, pointers: &Pointers) -> bool {
    let mut accesses = kernel.reached_instances().flat_map(Facts::accesses_to_variables);
    accesses.any(|access| access.writes || !pointers.written.is_empty())
}

/// Whether the source shows that they lie apart at every launch, reached or not: each is a local
/// variable of its own, which holds a fresh allocation and nothing else.
pub fn are_always_apart(kernel: &Kernel, source: &KernelSource, pointers: &Pointers) -> bool {
    let all = || pointers.written.iter().chain(&pointers.read);
    if (pointers.written.is_empty() || all().count() == 1) && !may_meet_variable(kernel, pointers) {
        return true;
    }
    let is_safe = |(file, site): &(&SourceFile, LaunchSite)| {
        let variable = |&index: &usize| sole_name(file, site.arguments.get(index)?.clone());
        let Some(variables) = all().map(variable).collect::<Option<Vec<usize>>>() else { return false };
        let names: Vec<&str> = variables.iter().map(|&token| file.word(token)).collect();
        let is_unique = |name: &&str| names.iter().filter(|other| *other == name).count() == 1;
        // Swapping could bring a buffer that is passed twice into a written place.
        names.iter().all(is_unique)
            && variables.iter().all(|&token| holds_own_allocation(source, file, token, &names))
    };
    kernel.rules.uses.unknown_launch.is_none() && kernel.rules.uses.sites.iter().all(is_safe)
}

/// The `x` of `x` or `(const float *)x`.
fn sole_name(file: &SourceFile, tokens: Range<usize>) -> Option<usize> {
    let last = tokens.clone().last()?;
    let is_cast = file.word(tokens.start) == "(" && file.partner(tokens.start) == Some(last - 1);
    ((tokens.len() == 1 || is_cast) && file.tokens[last].kind == Kind::Word).then_some(last)
}

/// `partners` are the variables that it may be swapped with.
fn holds_own_allocation(source: &KernelSource, file: &SourceFile, token: usize, partners: &[&str]) -> bool {
    let Some(local) = file.only_local(token) else { return false };
    let sources = Sources::new(&source.files);
    let is_harmless = |(at, mention): (usize, Mention)| match mention {
        Mention::Addressed(callee) => callee.starts_with("cudaMalloc"),
        Mention::Passed("swap") => {
            partners.contains(&file.word(if file.word(at + 1) == "," { at + 2 } else { at - 2 }))
        }
        Mention::Passed(callee) => !sources.may_change_arguments(callee),
        Mention::Changed | Mention::Declared => false,
        Mention::Member | Mention::Read => true,
    };
    let is_in_macro =
        source.files.iter().flat_map(|own| own.macros()).any(|own| own.text.has_word(file.word(token)));
    let value = local.initializer.clone();
    let starts_empty =
        value.is_empty() || value.len() == 1 && matches!(file.word(value.start), "0" | "NULL" | "nullptr");
    file.word_before(local.name) != "&"
        && !is_in_macro
        && (starts_empty || is_allocation(source, file, value))
        && file.mentions_of(&local).all(is_harmless)
}

/// Whether it is one call of a function of the project that returns what `cudaMalloc` just gave it.
fn is_allocation(source: &KernelSource, file: &SourceFile, mut value: Range<usize>) -> bool {
    if file.word(value.start) == "(" {
        value.start = file.partner(value.start).map_or(value.end, |closing| closing + 1);
    }
    let opening = file.partner(value.end - 1).filter(|_| file.word(value.end - 1) == ")");
    if value.is_empty() || opening.and_then(|opening| file.name_before(opening)) != Some(value.start) {
        return false;
    }
    let mut verdicts = Vec::new();
    for home in &source.files {
        for own in home.definitions().iter().filter(|own| home.word(own.name) == file.word(value.start)) {
            let returns: Vec<usize> = own.body.clone().filter(|&at| home.word(at) == "return").collect();
            let is_fresh = |&at: &usize| home.word(at + 2) == ";" && is_allocated_once(home, at + 1);
            verdicts.push(!returns.is_empty() && returns.iter().all(is_fresh));
        }
    }
    !verdicts.is_empty() && verdicts.into_iter().all(|is_fresh| is_fresh)
}

fn is_allocated_once(file: &SourceFile, token: usize) -> bool {
    let Some(local) = file.only_local(token) else { return false };
    let is_static = file.head_has(local.name, &["static"]);
    let changes =
        file.mentions_of(&local).filter(|(_, own)| matches!(own, Mention::Changed | Mention::Addressed(_)));
    let changes: Vec<Mention> = changes.map(|(_, mention)| mention).collect();
    !is_static
        && local.initializer.len() <= 1
        && matches!(changes[..], [Mention::Addressed(callee)] if callee.starts_with("cudaMalloc"))
}
