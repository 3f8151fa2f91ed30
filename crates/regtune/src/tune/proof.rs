//! The last step: builds the patched project, runs it, and drops the edits that lose there.

use super::measure::Proposal;
use super::report::{InProgram, KernelReport, Verdict};
use crate::compile::project::{Patch, Project};
use crate::device::capture::{self, Runner};
use crate::system::{output, process};
use anyhow::Result;
use regtune_core::code::names::stable_across_folders;
use regtune_core::code::source::Overlap;
use regtune_core::measure::capture::{Kernel, Manifest};
use regtune_core::tuning::verdict::loss_in_program;
use std::collections::BTreeMap;

/// The program, as it is built now. Tests script one.
pub trait Rerun {
    /// Runs it as far as it ran for `manifest`.
    fn kernels(&mut self, manifest: &Manifest) -> Result<Vec<Kernel>>;
}

impl Rerun for Runner<'_> {
    fn kernels(&mut self, manifest: &Manifest) -> Result<Vec<Kernel>> {
        capture::time_again(self, manifest)
    }
}

/// Returns the proposals that stand. Without a runner, the patched source is only compiled.
pub fn prove(
    project: &Project,
    runner: Option<&mut dyn Rerun>,
    manifest: &Manifest,
    mut proposals: Vec<Proposal>,
    reports: &mut [KernelReport],
) -> Result<Vec<Proposal>> {
    let withdraw = |reports: &mut [KernelReport], proposal: &Proposal, reason: &str| {
        for report in reports.iter_mut().filter(|report| proposal.kernels.contains(&report.name)) {
            report.conclude(Verdict::Keep, reason.into());
        }
    };
    if proposals.is_empty() {
        return Ok(proposals);
    }
    output::note("building the patched source");
    let built = match combined(&proposals) {
        Ok(patch) => project.build_patched(&patch)?,
        Err(overlap) => Err(overlap.to_string()),
    };
    let after = match (built, runner.filter(|_| project.can_build())) {
        (Err(failure), _) => Err(format!("the patched source does not build: {failure}")),
        (Ok(()), None) => return Ok(proposals),
        (Ok(()), Some(runner)) => {
            output::note("running the patched program");
            runner
                .kernels(manifest)
                .map_err(|error| format!("the patched program does not run as the original does: {error:#}"))
        }
    };
    process::stop_if_interrupted()?;
    // Other rounding may rightly change how many steps a solver takes.
    let may_differ = proposals.iter().any(|proposal| proposal.plan.settings.changes_rounding());
    let after = after.and_then(|after| {
        lost_launches(&manifest.kernels, &after).filter(|_| !may_differ).map_or(Ok(after), Err)
    });
    let after = match after {
        Ok(after) => after,
        Err(reason) => {
            proposals.drain(..).for_each(|proposal| withdraw(reports, &proposal, &reason));
            return Ok(proposals);
        }
    };

    for report in reports.iter_mut() {
        report.in_program = compare(&report.name, &manifest.kernels, &after);
    }
    proposals.retain(|proposal| {
        let speedup = |name: &String| Some(compare(name, &manifest.kernels, &after)?.speedup);
        let speedups: Option<Vec<f64>> = proposal.reached.iter().map(speedup).collect();
        let is_launched_with =
            |block| after.iter().flat_map(|kernel| &kernel.shapes).any(|used| used.shape.block == block);
        let loss = match proposal.plan.launch.regrouping {
            Some(regrouping) if !is_launched_with(regrouping.to) => {
                Some("the launch that was edited is not the one that the program makes".into())
            }
            _ => loss_in_program(&speedups.unwrap_or_default()),
        };
        loss.inspect(|reason: &String| withdraw(reports, proposal, reason)).is_none()
    });
    Ok(proposals)
}

pub fn combined(proposals: &[Proposal]) -> Result<Patch, Overlap> {
    let mut patch = Patch::default();
    for proposal in proposals {
        patch.extend(&proposal.patch)?;
    }
    Ok(patch)
}

/// A program that does not check its launches would lose some without a word.
fn lost_launches(before: &[Kernel], after: &[Kernel]) -> Option<String> {
    let mut surplus: BTreeMap<String, i128> = BTreeMap::new();
    for (kernels, sign) in [(before, -1), (after, 1)] {
        for kernel in kernels {
            *surplus.entry(stable_across_folders(&kernel.name)).or_default() +=
                sign * i128::from(kernel.launches());
        }
    }
    let (name, _) = surplus.into_iter().find(|&(_, surplus)| surplus < 0)?;
    Some(format!(
        "the patched program completes fewer launches of {name}. If their number varies from run to run, fix it or use --stop-after"
    ))
}

fn compare(symbol: &str, before: &[Kernel], after: &[Kernel]) -> Option<InProgram> {
    let name = stable_across_folders(symbol);
    let mean = |kernels: &[Kernel]| {
        let own = kernels.iter().filter(|kernel| stable_across_folders(&kernel.name) == name);
        let (time, launches) = own.fold((0, 0), |(time, launches), kernel| {
            (time + kernel.steady_nanoseconds(), launches + kernel.launches())
        });
        (launches > 0).then(|| time as f64 / launches as f64 / 1e3)
    };
    let (microseconds, patched_microseconds) = (mean(before)?, mean(after)?);
    Some(InProgram { microseconds, patched_microseconds, speedup: microseconds / patched_microseconds })
}
