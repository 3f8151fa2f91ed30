//! The runs of one command, before and after a patch.

use crate::device::capture::{Observed, Rerun};
use crate::tune::measure::Proposal;
use crate::tune::report::{InProgram, mean_microseconds};
use regtune_core::code::names::{short, stable_across_folders, without_settings};
use regtune_core::measure::capture::Kernel;
use regtune_core::measure::comparison::{self, Channel, Coverage, Observation, Strictness};
use std::collections::{BTreeMap, HashMap};

/// The program as it was tuned, or as `--also` runs it.
pub struct Command<'a> {
    pub text: String,
    pub program: &'a mut dyn Rerun,
    /// The first has the kernels.
    pub originals: Vec<Observed>,
}

impl Command<'_> {
    pub fn original_kernels(&self) -> &[Kernel] {
        self.originals[0].kernels.as_deref().unwrap_or_default()
    }

    /// The error completes "the patched program ...".
    pub fn compare(
        &self,
        patched: &[Observed],
        proposals: &[&Proposal],
        strictness: Strictness,
    ) -> Result<Coverage, String> {
        let [before, after] = [&self.originals[..], patched];
        let [old, new] = [before, after]
            .map(|runs| Vec::from_iter(runs.iter().filter_map(|run| launches(run, proposals))));
        comparison::compare(&Vec::from_iter(&old), &Vec::from_iter(&new), strictness)?;
        let [old, new] = [before, after].map(|runs| Vec::from_iter(runs.iter().map(|run| &run.results)));
        comparison::compare(&old, &new, strictness)
    }
}

/// The stable names under which a kernel runs in the patched program: its own, and that of its tuned code.
fn names_of(symbol: &str, proposals: &[&Proposal]) -> Vec<String> {
    let own = proposals.iter().filter(|own| own.kernels.iter().any(|kernel| kernel == symbol));
    [stable_across_folders(symbol)]
        .into_iter()
        .chain(own.filter_map(|own| own.plan.launch.tuned_name(symbol)))
        .collect()
}

/// Gives the stable name that a kernel has in the original program, where a closure's settings have changed it.
fn original_names(proposals: &[&Proposal]) -> impl Fn(&str) -> String + use<> {
    let renamed = proposals.iter().filter(|own| own.plan.launch.renames_kernel).flat_map(|own| &own.kernels);
    let known: HashMap<String, String> =
        renamed.map(|symbol| (without_settings(symbol), stable_across_folders(symbol))).collect();
    move |symbol| {
        let original = if known.is_empty() { None } else { known.get(&without_settings(symbol)) };
        original.cloned().unwrap_or_else(|| stable_across_folders(symbol))
    }
}

/// How often each kernel ran. For those whose launch is not edited, with each shape.
fn launches(run: &Observed, proposals: &[&Proposal]) -> Option<Observation> {
    let relaunched =
        proposals.iter().filter(|own| own.plan.launch.may_change_shape()).flat_map(|own| &own.kernels);
    let relaunched: Vec<Vec<String>> = relaunched.map(|symbol| names_of(symbol, proposals)).collect();
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    let original_name = original_names(proposals);
    for kernel in run.kernels.as_ref()? {
        let name = original_name(&kernel.name);
        for used in kernel.shapes.iter().filter(|used| used.launches > 0) {
            let label = match relaunched.iter().find(|names| names.contains(&name)) {
                Some(names) => short(&names[0]),
                None => {
                    format!("{} on grid {} and block {}", short(&name), used.shape.grid, used.shape.block)
                }
            };
            *counts.entry(label).or_default() += used.launches;
        }
    }
    let mut observation = Observation::default();
    observation.is_cut_short = run.results.is_cut_short;
    for (label, count) in counts {
        observation.add(Channel::Launches, label, format!("a count of {count}"), Vec::new());
    }
    Some(observation)
}

/// Why the patched program does not make the launch that was measured.
pub fn unused_edit(proposal: &Proposal, after: &[Kernel]) -> Option<String> {
    let launch = &proposal.plan.launch;
    // Launches of other instances may have another block, and are then left alone.
    let tuned = names_of(&proposal.kernels[0], &[proposal]).pop()?;
    let original_name = original_names(&[proposal]);
    let mut shapes =
        after.iter().filter(|kernel| original_name(&kernel.name) == tuned).flat_map(|kernel| &kernel.shapes);
    let has_run = shapes
        .any(|used| used.launches > 0 && launch.regrouping.is_none_or(|own| own.to == used.shape.block));
    (!has_run && *launch != Default::default())
        .then(|| "the launch that was edited is not the one that the program makes".into())
}

pub fn times(
    symbol: &str,
    proposals: &[&Proposal],
    before: &[Kernel],
    after: &[Kernel],
) -> Option<InProgram> {
    let (names, original_name) = (names_of(symbol, proposals), original_names(proposals));
    let mean = |kernels: &[Kernel]| {
        mean_microseconds(kernels.iter().filter(|kernel| names.contains(&original_name(&kernel.name))))
    };
    let (microseconds, patched_microseconds) = (mean(before)?, mean(after)?);
    Some(InProgram { microseconds, patched_microseconds, speedup: microseconds / patched_microseconds })
}
