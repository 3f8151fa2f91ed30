//! The register count against the occupancy steps and the bounds that the user asked for.

use super::{Context, Finding, Rule, Severity};
use crate::code::names;
use crate::hardware::occupancy::{self, Block, Limiter, percent};
use crate::review::explain::Step;
use crate::review::listing::{self, ThreadsFrom};
use crate::tuning::closure::kokkos;
use crate::tuning::settings::Limit;

/// ptxas can mostly shed this many by scheduling alone.
const JUST_ABOVE: u32 = 4;

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let known = context.row.findings.iter().filter_map(|finding| from_inspect(context, finding));
    known.chain(unreachable_blocks(context)).chain(step(context)).collect()
}

fn from_inspect(context: &Context, known: &listing::Finding) -> Option<Finding> {
    let (rule, message, fix) = match known.rule {
        listing::Rule::CannotLaunch => (
            Rule::CannotLaunch,
            "this block cannot launch",
            "launch a smaller block, or change the kernel's bounds.",
        ),
        listing::Rule::BoundsIgnored => (
            Rule::IneffectiveBounds,
            "ptxas ignored the minimum number of blocks",
            "ask for no more blocks and threads than an SM holds.",
        ),
        listing::Rule::CapOverridden => (
            Rule::IneffectiveBounds,
            "the register cap that was asked for does not apply",
            "set the cap in one place: __launch_bounds__(threads, blocks) or __maxnreg__ on the kernel.",
        ),
        _ => return None,
    };
    Some(Finding::new(rule, known.severity, message, [context.head()]).cause(&known.message).fix(fix))
}

/// ptxas caps the registers for the blocks that were asked for, even if they never fit.
fn unreachable_blocks(context: &Context) -> Option<Finding> {
    let row = context.row;
    let is_ignored = row.findings.iter().any(|finding| finding.rule == listing::Rule::BoundsIgnored);
    let asked = row.min_blocks.filter(|_| !is_ignored)?;
    let block = Block { threads: row.max_threads?, ..crate::review::explain::block(row)? };
    let resident = occupancy::occupancy(row.occupancy_arch?.limits().ok()?, &block);
    let blocks = resident.blocks_per_sm;
    if !(1..asked).contains(&blocks) || !resident.limiters.contains(&Limiter::SharedMemory) {
        return None;
    }
    let change = format!("with __launch_bounds__({}, {blocks})", block.threads);
    let limit = Limit::LaunchBounds { threads: block.threads, min_blocks: blocks };
    let message = format!("the bounds ask for {asked} blocks, but shared memory allows {blocks}");
    let finding = Finding::new(Rule::IneffectiveBounds, Severity::Warning, message, [context.head()])
        .cause(format!(
            "each block takes {} bytes of shared memory, so the register cap gains no occupancy.",
            block.shared_bytes
        ))
        .fix(format!("ask for {blocks}, or use less shared memory."));
    Some(finding.effect(context.effect_of_settings(&change, &limit.into())))
}

fn step(context: &Context) -> Option<Finding> {
    let (row, registers) = (context.row, context.subject.kernel.registers);
    let step = crate::review::explain::next_step(row)?;
    let excess = registers.checked_sub(step.registers).filter(|&excess| excess <= JUST_ABOVE)?;
    let is_cooperative = context.facts.as_ref().is_some_and(|facts| facts.synchronises_grid());
    if row.spill_store_bytes != Some(0)
        || row.spills()
        || row.provisional
        || is_cooperative
        || context.sets_own_registers()
    {
        return None;
    }
    let (limit, setting) = setting_for(context, step)?;
    let assumed =
        if row.threads_from == Some(ThreadsFrom::Assumed) { " (assumed; give --threads)" } else { "" };
    let message =
        format!("{registers} registers are {excess} above the occupancy step at {}", step.registers);
    let finding = Finding::new(Rule::OccupancyStep, Severity::Note, message, [context.head()])
        .cause(format!(
            "with blocks of {} threads{assumed}, the step would raise occupancy from {}% to {}%.",
            row.threads?,
            percent(row.occupancy?),
            percent(step.occupancy)
        ))
        .fix(format!("try {setting}. More occupancy is not always faster: `regtune tune` measures it."));
    Some(finding.effect(context.effect_of_settings(&format!("with {setting}"), &limit.into())))
}

/// How the user can ask for the step. None where only an edit to a library could.
fn setting_for(context: &Context, step: Step) -> Option<(Limit, String)> {
    let (row, Step { registers, blocks_per_sm: min_blocks, .. }) = (context.row, step);
    let threads = row.threads?;
    let (bounds, cap) = (Limit::LaunchBounds { threads, min_blocks }, Limit::MaxRegisters(registers));
    if names::launching_library(&row.name).is_some_and(|library| library == "Kokkos") {
        return Some((bounds, kokkos::launch_bounds(threads, min_blocks) + " in its policy"));
    }
    if context.located.is_library_kernel() {
        // A kernel's own bounds override the flag.
        let flag = format!("-maxrregcount={registers} for its whole file");
        return row.max_threads.is_none().then_some((cap, flag));
    }
    // The two attributes exclude each other.
    if row.max_threads == Some(threads) {
        return Some((bounds, format!("__launch_bounds__({threads}, {min_blocks})")));
    }
    Some((cap, format!("__maxnreg__({registers})")))
}
