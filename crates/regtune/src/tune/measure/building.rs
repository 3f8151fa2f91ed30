//! Compiles one plan for an instance, and checks that its other kernels lose nothing by it.

use super::target::{AsIs, Target};
use crate::compile::variants::{Compiled, Refusal};
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::names::{short, stable_across_folders, without_settings};
use regtune_core::code::ptx::{Facts, Module};
use regtune_core::tuning::rules::compiled::Freedom;
use regtune_core::tuning::write::second_kernel;
use regtune_core::tuning::{Plan, Settings};

pub fn refusal(settings: &Settings, message: String) -> Refusal {
    Refusal { settings: settings.clone(), message }
}

/// `module` has the plan's edits to the source.
pub fn compile(target: &Target, as_is: &AsIs, module: &Module, plan: &Plan) -> Result<Compiled> {
    let symbol = &as_is.instance.kernel.name;
    if !plan.writes_launch() {
        return as_is.subject.compile(module, plan);
    }
    if plan.is_for_patch()
        && let Some(loss) = loss_of_others(target, as_is, module, plan)?
    {
        return Ok(Err(refusal(&plan.settings, loss)));
    }
    match under_recorded_name(module, symbol, plan)? {
        Ok(renamed) => as_is.subject.compile(renamed.as_ref().unwrap_or(module), plan),
        Err(reason) => Ok(Err(refusal(&plan.settings, reason))),
    }
}

/// The replay launches a kernel by its recorded name. None if the tuned kernel has that already.
pub fn under_recorded_name(
    module: &Module,
    symbol: &str,
    plan: &Plan,
) -> Result<Result<Option<Module>, String>> {
    let tuned = match plan.launch.tuned_name(symbol) {
        _ if !plan.writes_launch() => return Ok(Ok(None)),
        _ if plan.launch.renames_kernel => successor(module, symbol).or(Some(symbol)),
        Some(name) => entry_named(module, &name),
        None => return Ok(Ok(None)),
    };
    match tuned {
        Some(tuned) => Ok(Ok(Some(module.with_names_swapped(symbol, tuned)?))),
        None => Ok(Err("no launch takes the tuned kernel".into())),
    }
}

/// The kernel that runs the same closure with new settings.
fn successor<'a>(module: &'a Module, symbol: &str) -> Option<&'a str> {
    let own = without_settings(symbol);
    module
        .entries()
        .map(|entry| entry.name.as_str())
        .find(|name| *name != symbol && without_settings(name) == own)
}

fn entry_named<'a>(module: &'a Module, stable_name: &str) -> Option<&'a str> {
    module.entries().map(|entry| entry.name.as_str()).find(|name| stable_across_folders(name) == stable_name)
}

/// Of the other instances, and of the old kernel beside a second one.
fn loss_of_others(target: &Target, as_is: &AsIs, module: &Module, plan: &Plan) -> Result<Option<String>> {
    let (kernel, AsIs { instance, subject, .. }) = (&target.kernel, as_is);
    let Ok(unedited) = instance.module()? else { return Ok(None) };
    let loss = |name: &str| {
        let compile = |module, name| subject.compile_instance(module, name, 1, &Plan::default());
        let new_name = match plan.launch.renames_kernel {
            true => successor(module, name),
            false => plan.launch.name_after(name).and_then(|own| entry_named(module, &own)),
        };
        let new_name = new_name.unwrap_or(name);
        let Ok(before) = compile(&unedited, name)? else { return Ok(None) };
        let is_edited = kernel.editable().contains(&name);
        let freedom = if is_edited { kernel.freedom(false) } else { Freedom::None };
        Ok(match compile(module, new_name)? {
            Ok(after) => before.footprint.narrowing(&after.footprint, kernel.limits, freedom),
            Err(refusal) => Some(format!("does not compile: {}", refusal.message)),
        }
        .map(|loss| format!("{} {loss}", short(name))))
    };
    let names = kernel.instances.iter().map(|own| own.entry.name.as_str());
    let is_other = |name: &&str| *name != instance.kernel.name || plan.launch.second_kernel.is_some();
    let others: Vec<&str> = names.filter(is_other).collect();
    Ok(others.into_par_iter().map(loss).collect::<Result<Vec<_>>>()?.into_iter().flatten().next())
}

/// A macro such as `assert` may name the function that it is in, which a wrapper of the body changes.
pub fn renames_function(target: &Target, as_is: &AsIs, module: &Module) -> bool {
    let (Ok(source), Some(entry)) = (target.kernel.source, module.function(&as_is.instance.kernel.name))
    else {
        return false;
    };
    if source.closure.is_some() {
        return false;
    }
    let wrapper = second_kernel::body_name(source);
    let is_wrappers = |text: &&str| text.contains("operator()") || text.contains(&wrapper);
    if !module.variables.iter().filter_map(|variable| variable.text.as_deref()).any(|text| is_wrappers(&text))
    {
        return false;
    }
    let count = |facts: &Facts| facts.strings().into_iter().filter(is_wrappers).count();
    count(&Facts::of(module, entry)) > count(target.kernel.facts())
}
