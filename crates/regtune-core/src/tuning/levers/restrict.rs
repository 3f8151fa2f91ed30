//! `__restrict__` on pointer parameters, which frees loads to move and opens the read-only cache.
//!
//! It is safe if nothing that is written is also reached another way, in any launch of the run.
//! The compiler also takes it to mean that no other thread writes there, and moves such accesses
//! across barriers. So a kernel that synchronises gets it only on what it never writes.

use crate::code::ptx::{Effects, Facts};
use crate::tuning::{
    Assembly, Choice, Edit, Hindrance, Info, Kernel, KernelSource, Lever, Offer, Plan, Settings, Stage,
};

const ASSUMPTION: &str = "__restrict__ assumes that a buffer which is written overlaps no other argument.";

pub struct Restrict;

impl Lever for Restrict {
    fn info(&self) -> &'static Info {
        &const { Info::new("restrict", "restrict", Stage::Source) }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        let has_work = match kernel.source {
            Ok(source) => !unrestricted(kernel, source).is_empty(),
            Err(_) => !kernel.facts().pointer_use().read_only_loads.is_empty(),
        };
        Offer::new(has_work.then(|| Edit::on(&Self)))
            .hindered(danger(kernel))
            .hindered(kernel.unseen_instances())
            .hindered(kernel.source.err())
    }

    fn plan(&self, kernel: &Kernel, _: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let source = kernel.source?;
        for (_, name) in unrestricted(kernel, source) {
            plan.edit(source.file.prefix(name, "__restrict__ "))?;
        }
        plan.assume(ASSUMPTION);
        Ok(())
    }

    fn estimate(&self, _: &[&Choice], assembly: &mut Assembly) {
        // Loads go through the read-only cache, as the compiler would send them.
        for load in Facts::of(assembly.module, assembly.entry).pointer_use().read_only_loads {
            let text = assembly.module.text()[load.span.clone()].replacen("ld.global.", "ld.global.nc.", 1);
            assembly.ptx.replace(load.span.clone(), text);
        }
    }

    fn describe(&self, _: &Choice) -> String {
        "__restrict__".into()
    }
}

fn danger(kernel: &Kernel) -> Option<String> {
    let Some(arguments) = &kernel.arguments else {
        return Some("the arguments of some launches were not seen".into());
    };
    let uses: Vec<_> = kernel.instances.iter().map(Facts::pointer_use).collect();
    let is_written = |parameter| uses.iter().any(|used| used.written.contains(parameter));
    if let Some(&(first, second)) =
        arguments.overlapping.iter().find(|(first, second)| is_written(first) || is_written(second))
    {
        let [first, second] = [first, second].map(|parameter| kernel.parameter_name(parameter));
        return Some(format!("{first} and {second} point into one allocation in some launch"));
    }
    if uses.iter().any(|used| used.follows_stored_pointers) {
        return Some("it follows pointers that are stored in memory, which may overlap its arguments".into());
    }
    let (parameter, _) = unrestricted(kernel, kernel.source.ok()?)
        .into_iter()
        .find(|(parameter, _)| arguments.stray.contains(parameter))?;
    Some(format!(
        "{} points outside the program's device allocations in some launch",
        kernel.parameter_name(parameter)
    ))
}

/// The pointer parameters to restrict, each with the token of its name.
fn unrestricted(kernel: &Kernel, source: &KernelSource) -> Vec<(usize, usize)> {
    let synchronises =
        |own: &&Facts| own.effects.intersects(Effects::BARRIER | Effects::WARP | Effects::ORDERING);
    let uses: Vec<_> = kernel.instances.iter().filter(synchronises).map(Facts::pointer_use).collect();
    let carries_messages = |parameter| uses.iter().any(|used| used.written.contains(&parameter));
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
