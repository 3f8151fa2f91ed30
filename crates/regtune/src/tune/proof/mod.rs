//! Proves the patch as a whole. The patch that is handed over is the very one that passed.
//!
//! Where it fails, the edit that is to blame is found and left out, and what remains is proved again.

mod compiled;
mod examiner;
mod runs;

pub use runs::Command;

use super::measure::{Ban, Proposal, Work};
use super::report::{Comparison, Verdict, measured_speedup};
use super::tuner::{Proof, Tuner};
use crate::compile::project::{Patch, Project};
use crate::device::replay::Replayer;
use anyhow::Result;
use examiner::{Candidate, Examiner};
use regtune_core::tuning::verdict::loss_in_program;
use regtune_core::tuning::write::resize;
use regtune_core::tuning::{Lever, Settings};
use regtune_gpu::DeviceInfo;

/// Of the time of the examined kernels. A patch that saves less would be announced as 1.00x.
const LEAST_SAVED_SHARE: f64 = 0.005;

pub struct Proven {
    pub patch: Patch,
    /// None unless the patched program was run.
    pub comparison: Option<Comparison>,
    pub gpu_time_speedup: Option<f64>,
}

/// Without `commands`, the patched source is only compiled. Without a replayer, nothing is searched again.
pub fn prove(
    tuner: &Tuner,
    project: &Project,
    device: &DeviceInfo,
    commands: Vec<Command>,
    works: &mut [Work],
    mut replayer: Option<&mut Replayer>,
) -> Result<Proven> {
    let has_atomics = works.iter().any(|work| work.instances[0].unit.ptx.has_float_atomics());
    if let Some(replayer) = replayer.as_deref_mut().filter(|_| !tuner.options.forces_edits) {
        agree_on_blocks(works, replayer)?;
    }
    let mut examiner = Examiner::new(tuner, project, device, commands, has_atomics);
    loop {
        if !tuner.options.forces_edits {
            withdraw_if_unnoticeable(works);
        }
        let (indices, proposals): (Vec<usize>, Vec<Proposal>) = proposals(works).into_iter().unzip();
        if proposals.is_empty() {
            return Ok(Proven { patch: Patch::default(), comparison: None, gpu_time_speedup: None });
        }
        // The program needs the GPU's memory back.
        replayer.iter_mut().for_each(|replayer| replayer.release());
        let candidates: Vec<Candidate> = indices
            .iter()
            .zip(&proposals)
            .map(|(&index, own)| (&works[index], own.plan.settings.clone()))
            .collect();
        let passed = match examiner.examine(&candidates)? {
            Ok(passed) => passed,
            Err(failure) => {
                let (guilty, lever, reason) = blame(&mut examiner, &candidates, failure)?;
                match (lever, replayer.as_deref_mut()) {
                    (Some(lever), Some(replayer)) => {
                        works[indices[guilty]].retry(Ban { lever, choice: None, reason }, replayer)?
                    }
                    _ => works[indices[guilty]].withdraw(&reason),
                }
                continue;
            }
        };

        let mut all_stand = true;
        if let Some(after) = &passed.kernels {
            let all: Vec<&Proposal> = proposals.iter().collect();
            for report in works.iter_mut().flat_map(|work| &mut work.finished.kernels) {
                report.in_program = runs::times(&report.name, &all, examiner.original_kernels(), after);
            }
            for (&index, proposal) in indices.iter().zip(&proposals).filter(|_| !tuner.options.forces_edits) {
                let speedups: Option<Vec<f64>> =
                    works[index].finished.kernels.iter().map(|own| Some(own.in_program?.speedup)).collect();
                let replayed =
                    works[index].finished.kernels.iter().filter_map(|own| own.speedup).fold(1.0, f64::max);
                if let Some(loss) = runs::unused_edit(proposal, after).or_else(|| {
                    loss_in_program(&speedups.unwrap_or_default(), replayed, proposal.plan.price_of_lines())
                }) {
                    works[index].withdraw(&loss);
                    all_stand = false;
                }
            }
        }
        if all_stand {
            let is_whole = tuner.options.skipped_proofs.is_empty() && !tuner.options.forces_edits;
            for (&index, proposal) in indices.iter().zip(&proposals) {
                for report in &mut works[index].finished.kernels {
                    (report.patched, report.assumptions) =
                        (true, proposal.plan.assumptions.iter().map(|own| own.sentence.clone()).collect());
                    // The best of several trials is partly luck, and this run is not.
                    if let Some(own) = report.in_program.filter(|_| report.is_from_trial()) {
                        report.speedup = Some(own.speedup);
                    }
                    report.confirmed =
                        is_whole && passed.kernels.is_some() && report.verdict == Verdict::Faster;
                }
            }
            let comparison = passed.comparison.filter(|_| tuner.options.makes(Proof::Program));
            let gpu_time_speedup =
                passed.kernels.and_then(|after| measured_speedup(examiner.original_kernels(), &after));
            return Ok(Proven { patch: passed.patch, comparison, gpu_time_speedup });
        }
    }
}

fn withdraw_if_unnoticeable(works: &mut [Work]) {
    let saved_by = |work: &Work| -> f64 {
        work.finished.kernels.iter().map(|own| own.share * (1.0 - 1.0 / own.speedup.unwrap_or(1.0))).sum()
    };
    let saved: f64 = works.iter().filter(|work| work.settings().is_some()).map(saved_by).sum();
    let examined: f64 = works.iter().flat_map(|work| &work.finished.kernels).map(|own| own.share).sum();
    if saved >= LEAST_SAVED_SHARE * examined {
        return;
    }
    for work in works {
        let (Some(settings), report) = (work.settings(), &work.finished.kernels[0]) else { continue };
        let reason = format!(
            "{} would give {:.2}x, but the whole patch would save only {:.2}% of the GPU time. To get it, choose only this kernel with --kernel",
            report.spelled(&settings),
            report.speedup.unwrap_or(1.0),
            100.0 * saved
        );
        work.withdraw(&reason);
    }
}

/// Kernels whose blocks have one definition are offered the block of the hottest among them.
fn agree_on_blocks(works: &mut [Work], replayer: &mut Replayer) -> Result<()> {
    let proposals = proposals(works);
    for (rank, (index, own)) in proposals.iter().enumerate() {
        let shares = |(_, hotter): &&(usize, Proposal)| {
            resize::share_a_definition(&hotter.plan.resizes, &own.plan.resizes)
        };
        let Some((leader, _)) = proposals[..rank].iter().find(shares) else { continue };
        let block = works[*leader].settings().and_then(|settings| settings.block());
        if let Some(block) = block.filter(|&block| Some(block) != own.plan.settings.block()) {
            works[*index].try_block(block, replayer)?;
        }
    }
    Ok(())
}

/// With the index of each one's work. Settings that were stored under older rules may have none.
fn proposals(works: &mut [Work]) -> Vec<(usize, Proposal)> {
    let mut proposals = Vec::new();
    for (index, work) in works.iter_mut().enumerate() {
        match work.settings().map(|settings| work.proposal(&settings)) {
            Some(Ok(proposal)) => proposals.push((index, proposal)),
            Some(Err(hindrance)) => {
                work.withdraw(&format!("its edits cannot be written, because {hindrance}"))
            }
            None => {}
        }
    }
    proposals
}

/// The first candidate with which those before it fail, the lever without which they pass, and the failure.
fn blame(
    examiner: &mut Examiner,
    candidates: &[Candidate],
    mut failure: String,
) -> Result<(usize, Option<&'static dyn Lever>, String)> {
    let (mut passing, mut failing) = (0, candidates.len());
    while failing - passing > 1 {
        let middle = usize::midpoint(passing, failing);
        match examiner.examine(&candidates[..middle])? {
            Ok(_) => passing = middle,
            Err(own) => (failing, failure) = (middle, own),
        }
    }
    let (work, settings) = &candidates[passing];
    let can_be_written = |rest: &Settings| work.proposal(rest).is_ok();
    let mut suspects: Vec<_> =
        settings.levers().into_iter().rev().filter(|&own| can_be_written(&settings.without(own))).collect();
    // A lever that only serves others is blamed last.
    suspects.sort_by_key(|lever| !lever.info().has_gain);
    for lever in suspects {
        let rest = settings.without(lever);
        let others = [&candidates[..passing], &[(*work, rest.clone())]].concat();
        if rest.is_empty() || examiner.examine(&others)?.is_ok() {
            return Ok((passing, Some(lever), failure));
        }
    }
    Ok((passing, None, failure))
}
