//! What a patch must leave possible: whatever the source could do before, it can do after.
//!
//! These rules read the source beyond the run that was tuned. The levers ask them before they offer
//! or write anything, and `compiled` checks the outcome.

mod build_time;
pub mod compiled;
mod hidden;
pub mod overlap;
mod switches;
pub mod templates;
mod uses;

pub use hidden::{Hidden, OTHER_PARAMETERS};
pub use switches::Switches;
pub use uses::Uses;

use super::KernelSource;
use super::closure::kokkos::Dispatch;
use super::closure::{Closure, Launcher};
use crate::code::names;
use crate::code::ptx::Facts;

/// Calls that make the program depend on how many of a kernel's blocks are resident.
const RESIDENCY_CALLS: [&str; 4] =
    ["Occupancy", "FuncGetAttribute", "LaunchCooperative", "AttributeCooperative"];

#[derive(Default)]
pub struct Rules<'a> {
    /// False only where a test shows what the other proofs catch. What was observed is then trusted.
    pub are_applied: bool,
    pub uses: Uses<'a>,
    pub switches: Switches,
    pub hidden: Hidden,
    /// The largest block that any launch may ask for. None unless every launch is known, and has a constant one.
    pub largest_block: Option<u32>,
    /// Why the number of its resident blocks may not change.
    pub fixed_residency: Option<String>,
    /// The template has instances that were not measured, and may not be edited.
    pub has_unmeasured_instances: bool,
}

impl<'a> Rules<'a> {
    /// Without the source, only the launches that were seen are known.
    pub fn without_source(instances: &[Facts], is_cooperative: bool) -> Self {
        let is_cooperative = is_cooperative || instances.iter().any(Facts::synchronises_grid);
        let fixed_residency = if is_cooperative {
            Some("it is launched cooperatively".into())
        } else {
            instances.iter().any(Facts::may_spin).then(|| "its blocks may wait for each other".into())
        };
        Self { are_applied: true, fixed_residency, ..Self::default() }
    }

    /// `measured` is the number of `instances` that were.
    pub fn of(source: &'a KernelSource, instances: &[Facts], measured: usize, is_cooperative: bool) -> Self {
        if let Some(closure) = &source.closure {
            return Self::of_closure(source, closure, instances, measured, is_cooperative);
        }
        let uses = Uses::of(source, instances);
        let mut rules = Self::without_source(instances, is_cooperative);
        if let (None, Some(place)) = (&rules.fixed_residency, &uses.passed_on) {
            let asks = |word: &str| {
                RESIDENCY_CALLS.iter().any(|call| word.starts_with(['c', 'C', '#']) && word.contains(call))
            };
            let is_asked = source.files.iter().any(|file| file.words(0..file.tokens.len()).any(asks));
            if is_asked || source.outside_use.is_some() {
                rules.fixed_residency = Some(format!("the program may ask for its occupancy at {place}"));
            }
        }
        Self {
            largest_block: uses.largest_block(source),
            switches: Switches::of(source, instances),
            hidden: Hidden::of(source, instances[0].entry),
            has_unmeasured_instances: instances.len() > measured || source.is_shared_template(),
            uses,
            ..rules
        }
    }

    fn of_closure(
        source: &'a KernelSource,
        closure: &'a Closure,
        instances: &[Facts],
        measured: usize,
        is_cooperative: bool,
    ) -> Self {
        let mut rules = match &closure.launcher {
            Launcher::Own(launcher) => Self::of(&launcher.source, instances, measured, is_cooperative),
            _ => Self {
                switches: Switches::of(source, instances),
                ..Self::without_source(instances, is_cooperative)
            },
        };
        if let Launcher::Kokkos(Ok(sites)) = &closure.launcher {
            let largest_of = |instance: &Facts| {
                let policy = Dispatch::of(&instance.entry.name)?.policy;
                sites
                    .iter()
                    .filter(|site| site.launches_any(&[&instance.entry.name]))
                    .try_fold(0, |most, site| Some(site.largest_block(policy)?.max(most)))
            };
            rules.largest_block = instances.iter().try_fold(0, |most, own| Some(largest_of(own)?.max(most)));
        }
        // Other translation units may launch a functor in other ways, or make other instances of a template.
        let is_shared = source.shared_files.contains(&source.file.path);
        let may_vary = closure.lambda.is_none() || source.file.has_word("template");
        // A library makes several kernels of one lambda, such as for 32-bit and 64-bit indices.
        let is_twin = |own: &Facts| names::run_same_closure(&own.entry.name, &instances[0].entry.name);
        let has_only_twins =
            matches!(closure.launcher, Launcher::Library(_)) && instances.iter().all(is_twin);
        rules.has_unmeasured_instances =
            instances.len() > measured && !has_only_twins || is_shared && may_vary;
        rules
    }

    /// Takes every launch by the kernel's name for one of it.
    pub fn unapplied(source: &'a KernelSource) -> Self {
        Self { uses: Uses { sites: source.launch_sites().collect(), ..Uses::default() }, ..Self::default() }
    }
}
