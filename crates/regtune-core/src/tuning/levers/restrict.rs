//! `__restrict__` on pointer parameters, which frees loads to move and opens the read-only cache.
//!
//! It is safe if nothing that is written is also reached another way, in any launch of the run.
//! The compiler also takes it to mean that no other thread writes there, and moves such accesses
//! across barriers. So a kernel that synchronises gets it only on what it never writes.

use super::{Context, KernelSource, Offer};
use crate::code::ptx::{Edits, Function, Module};
use crate::code::source::{EditSet, Overlap};
use crate::tuning::settings::{Edit, Lever, Settings};

pub const ASSUMPTION: &str =
    "__restrict__ assumes that a buffer which is written overlaps no other argument.";

pub fn offer(context: &Context) -> Offer {
    let has_work = match context.source {
        Ok(source) => !unrestricted(context, source).is_empty(),
        Err(_) => !context.ptx.pointer_use(context.entry).read_only_loads.is_empty(),
    };
    Offer::new(Lever::Restrict, has_work.then_some(Edit::Restrict))
        .hindered(danger(context))
        .hindered(context.unseen_instances())
        .hindered(context.source.err())
}

fn danger(context: &Context) -> Option<String> {
    let Some(arguments) = &context.arguments else {
        return Some("the arguments of some launches were not seen".into());
    };
    let uses: Vec<_> =
        context.instances().into_iter().map(|instance| context.ptx.pointer_use(instance)).collect();
    let is_written = |parameter| uses.iter().any(|used| used.written.contains(parameter));
    if let Some(&(first, second)) =
        arguments.overlapping.iter().find(|(first, second)| is_written(first) || is_written(second))
    {
        let [first, second] = [first, second].map(|parameter| context.parameter_name(parameter));
        return Some(format!("{first} and {second} point into one allocation in some launch"));
    }
    if uses.iter().any(|used| used.follows_stored_pointers) {
        return Some("it follows pointers that are stored in memory, which may overlap its arguments".into());
    }
    let (parameter, _) = unrestricted(context, context.source.ok()?)
        .into_iter()
        .find(|(parameter, _)| arguments.stray.contains(parameter))?;
    Some(format!(
        "{} points outside the program's device allocations in some launch",
        context.parameter_name(parameter)
    ))
}

/// The pointer parameters to restrict, each with the token of its name.
fn unrestricted(context: &Context, source: &KernelSource) -> Vec<(usize, usize)> {
    let uses: Vec<_> =
        context.instances().into_iter().map(|instance| context.ptx.pointer_use(instance)).collect();
    let carries_messages =
        |parameter| uses.iter().any(|used| used.synchronises && used.written.contains(&parameter));
    let file = &source.file;
    let parameters = file.parameters(&source.definition).into_iter().enumerate();
    let is_bare_pointer = |name: usize| {
        (0..name).rev().map(|token| file.word(token)).find(|word| *word != "const") == Some("*")
    };
    parameters
        .filter_map(|(index, parameter)| Some((index, parameter?.name)))
        .filter(|&(index, name)| is_bare_pointer(name) && !carries_messages(index))
        .collect()
}

pub fn write(context: &Context, source: &KernelSource, settings: &Settings) -> Result<EditSet, Overlap> {
    if !settings.uses(Lever::Restrict) {
        return Ok(EditSet::default());
    }
    let pointers = unrestricted(context, source).into_iter();
    EditSet::merged(pointers.map(|(_, name)| source.file.prefix(name, "__restrict__ ")))
}

/// Sends loads through the read-only cache, as the compiler would.
pub fn estimate(edits: &mut Edits, module: &Module, entry: &Function, settings: &Settings) {
    if settings.uses(Lever::Restrict) {
        for load in module.pointer_use(entry).read_only_loads {
            edits.replace(
                load.span.clone(),
                module.text()[load.span].replacen("ld.global.", "ld.global.nc.", 1),
            );
        }
    }
}
