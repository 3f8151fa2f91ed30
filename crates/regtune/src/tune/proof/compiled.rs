//! Checks that a patch narrows nothing, on every kernel of every architecture that the build makes.

use crate::compile::project::{Patch, Project};
use crate::tools::ptxas::Ptxas;
use crate::tune::measure::Proposal;
use anyhow::Result;
use regtune_core::code::names::{short, stable_across_folders, without_settings};
use regtune_core::tuning::rules::compiled::Freedom;

/// The first loss, if there is any.
pub fn loss(
    project: &Project,
    patch: &Patch,
    proposals: &[&Proposal],
    ptxas: &Ptxas,
) -> Result<Option<String>> {
    let pairs = match project.footprints(patch, ptxas)? {
        Ok(pairs) => pairs,
        Err(complaint) => return Ok(Some(format!("the patched source does not build: {complaint}"))),
    };
    for [before, after] in pairs {
        for ((name, arch), old) in &before {
            let Ok(limits) = arch.plain().limits() else { continue };
            let mut measured =
                proposals.iter().flat_map(|own| own.editable.iter().map(move |symbol| (own, symbol)));
            let (own, symbol) = measured.find(|(_, symbol)| stable_across_folders(symbol) == *name).unzip();
            let renamed = own.zip(symbol).and_then(|(own, symbol)| own.plan.launch.name_after(symbol));
            let renamed = renamed.or_else(|| {
                let own = without_settings(
                    symbol.filter(|_| own.is_some_and(|own| own.plan.launch.renames_kernel))?,
                );
                let is_successor = |(new, new_arch): &&(String, _)| {
                    new_arch == arch
                        && !before.contains_key(&(new.clone(), *arch))
                        && without_settings(new) == own
                };
                after.keys().find(is_successor).map(|(new, _)| new.clone())
            });
            let key = &(renamed.unwrap_or_else(|| name.clone()), *arch);
            let freedom =
                own.map_or(Freedom::None, |own| own.freedoms[usize::from(own.arch.plain() != arch.plain())]);
            let loss =
                after.get(key).map_or(Some("is gone".into()), |new| old.narrowing(new, limits, freedom));
            if let Some(loss) = loss {
                return Ok(Some(format!("with the patch, {} for {arch} {loss}", short(name))));
            }
        }
    }
    Ok(None)
}
