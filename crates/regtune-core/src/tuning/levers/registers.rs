//! Register caps and launch bounds.
//!
//! Every limit leaves room for the largest block that the program launched.

use crate::code::ptx::Bounds;
use crate::code::ptxas_options::{MAX_REGISTERS, OVERRIDE_DIRECTIVES, PtxasOption};
use crate::hardware::arch::Limits;
use crate::hardware::occupancy::{Block, register_cap};
use crate::hardware::shape::Dim3;
use crate::measure::capture::Language;
use crate::tuning::kernel::Usage;
use crate::tuning::language::limits_in;
use crate::tuning::write::{LIMIT_ASSUMPTION, conditions};
use crate::tuning::{
    Assembly, Choice, Hindrance, Info, Kernel, KernelSource, Lever, Limit, Offer, Plan, Settings, Stage,
};

const ATTRIBUTES: [&str; 2] = ["__launch_bounds__", "__maxnreg__"];
const LANGUAGES: &[Language] = &[Language::Cuda, Language::Cupy, Language::Triton, Language::Numba];

pub struct Registers;

impl Lever for Registers {
    fn info(&self) -> &'static Info {
        &const { Info { price: 1.005, languages: LANGUAGES, ..Info::new("registers", "limit", Stage::Limit) } }
    }

    fn offer(&self, kernel: &Kernel, base: &Settings) -> Offer {
        Offer::new(limits_in(kernel.language, limit_choices(kernel.limits, &kernel.usage, base.block())))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let (source, limit) = (kernel.source?, choices[0].limit().ok_or("it is no limit")?);
        let condition = match limit {
            Limit::MaxRegisters(_) => conditions::since_toolkit(&conditions::on_measured_gpu(kernel), 12, 4),
            _ => conditions::on_measured_gpu(kernel),
        };
        let (head, new) = (&source.definition.head, attributes(bounds(limit)).next());
        plan.edit(conditions::replace_attribute(
            &source.file,
            head,
            &ATTRIBUTES,
            new.as_deref(),
            &condition,
        )?)?;
        // Bounds on a declaration would conflict with the new ones.
        for (file, declaration, _) in source.declarations().filter(|(.., is_own)| *is_own) {
            plan.edit(conditions::replace_attribute(
                file,
                &declaration.head,
                &ATTRIBUTES,
                None,
                &condition,
            )?)?;
        }
        if limits_blocks(limit, kernel.limits) {
            let regrouped = plan.settings.block().map_or(0, |block| block.volume() as u32);
            let threads = kernel.usage.largest_threads.max(regrouped);
            plan.assume(format!("{LIMIT_ASSUMPTION} blocks of at most {threads} threads."));
        }
        remove_spilling(source, &condition, plan)
    }

    fn estimate(&self, choices: &[&Choice], assembly: &mut Assembly) {
        let Some(limit) = choices[0].limit() else { return };
        assembly.ptx.set_bounds(assembly.entry, bounds(limit));
        assembly.ptx.remove_shared_spilling(assembly.entry);
        for option in conflicting_options(limit) {
            option.take_from(&mut assembly.options);
        }
    }

    fn describe(&self, choice: &Choice) -> String {
        let attribute = choice.limit().and_then(|limit| attributes(bounds(limit)).next());
        attribute.unwrap_or("no register limit".into())
    }
}

/// Every occupancy step as a cap and as bounds, for the kernel's own block or a new one. The
/// simplest come first, and the first cap is the roomiest.
pub fn limit_choices(limits: &Limits, usage: &Usage, new_block: Option<Dim3>) -> Vec<Settings> {
    let block = Block {
        threads: new_block.map_or(usage.block.threads, |block| block.volume() as u32),
        ..usage.block
    };
    let largest = Block { threads: usage.largest_threads.max(block.threads), ..block };
    let most_registers = register_cap(limits, &largest, 1).unwrap_or(0);

    let removal = usage.is_limited.then_some(Limit::Removed);
    let caps = steps(limits, &block).map(|(_, cap)| Limit::MaxRegisters(cap.min(most_registers)));
    let bounds = steps(limits, &largest)
        .map(|(min_blocks, _)| Limit::LaunchBounds { threads: largest.threads, min_blocks });
    let mut choices: Vec<Settings> =
        removal.into_iter().chain(caps).chain(bounds).map(Settings::from).collect();
    choices.dedup();
    choices
}

/// Each distinct register cap, with the most resident blocks that it allows.
fn steps(limits: &Limits, block: &Block) -> impl Iterator<Item = (u32, u32)> {
    let cap = |blocks| register_cap(limits, block, blocks);
    (1..=limits.max_blocks_per_sm)
        .filter_map(move |blocks| Some((blocks, cap(blocks).filter(|&own| cap(blocks + 1) != Some(own))?)))
}

/// Whether some block that the hardware allows may not launch under the limit.
fn limits_blocks(limit: Limit, limits: &Limits) -> bool {
    let largest = Block { threads: limits.max_threads_per_block, ..Block::default() };
    match limit {
        Limit::MaxRegisters(cap) => Some(cap) > register_cap(limits, &largest, 1),
        Limit::LaunchBounds { threads, .. } => threads < largest.threads,
        Limit::Removed => true,
    }
}

/// Spilling to shared memory was chosen for the old limit.
fn remove_spilling(source: &KernelSource, condition: &str, plan: &mut Plan) -> Result<(), Hindrance> {
    let KernelSource { file, definition, .. } = source;
    let is_pragma = |word: &str| word.starts_with('"') && word.contains("enable_smem_spilling");
    for pragma in definition.body.clone().filter(|&token| is_pragma(file.word(token))) {
        let start = (definition.body.start..pragma)
            .rfind(|&token| file.word(token).contains("asm"))
            .unwrap_or(pragma);
        let statement = start..pragma + 3;
        let lines =
            conditions::either(condition, file.indent(start), None, Some(file.text(statement.clone())));
        plan.edit(file.replace_with_lines(statement, &lines))?;
    }
    Ok(())
}

/// The options that would defeat the limit. Bounds in the code win over -maxrregcount, unless
/// the options override them.
fn conflicting_options(limit: Limit) -> &'static [PtxasOption] {
    if limit == Limit::Removed { &[OVERRIDE_DIRECTIVES, MAX_REGISTERS] } else { &[OVERRIDE_DIRECTIVES] }
}

pub fn bounds(limit: Limit) -> Bounds {
    match limit {
        Limit::Removed => Bounds::default(),
        Limit::MaxRegisters(registers) => Bounds { max_registers: Some(registers), ..Bounds::default() },
        Limit::LaunchBounds { threads, min_blocks } => {
            Bounds { max_threads: Some(threads), min_blocks: Some(min_blocks), ..Bounds::default() }
        }
    }
}

/// Bounds as they are written in CUDA C++.
pub fn attributes(bounds: Bounds) -> impl Iterator<Item = String> {
    let launch_bounds = bounds.max_threads.map(|threads| match bounds.min_blocks {
        Some(blocks) => format!("__launch_bounds__({threads}, {blocks})"),
        None => format!("__launch_bounds__({threads})"),
    });
    launch_bounds.into_iter().chain(bounds.max_registers.map(|registers| format!("__maxnreg__({registers})")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::arch::Arch;

    fn limits_for(threads: u32, largest_threads: u32, shared_bytes: u32) -> (Vec<u32>, Vec<(u32, u32)>) {
        let usage = Usage {
            block: Block { threads, shared_bytes, ..Block::default() },
            largest_threads,
            is_limited: false,
        };
        let (mut caps, mut bounds) = (Vec::new(), Vec::new());
        for settings in limit_choices(Arch::new(9, 0).limits().unwrap(), &usage, None) {
            match settings.limit() {
                Some(Limit::MaxRegisters(cap)) => caps.push(cap),
                Some(Limit::LaunchBounds { threads, min_blocks }) => bounds.push((threads, min_blocks)),
                other => panic!("{other:?}"),
            }
        }
        (caps, bounds)
    }

    #[test]
    fn every_step_is_tried_once() {
        let (caps, bounds) = limits_for(256, 256, 0);
        assert_eq!(caps, [255, 128, 80, 64, 48, 40, 32]);
        assert_eq!(bounds, [1, 2, 3, 4, 5, 6, 8].map(|blocks| (256, blocks)));
    }

    #[test]
    fn steps_that_shared_memory_rules_out_are_left_out() {
        assert_eq!(limits_for(256, 256, 70_000).0, [255, 128, 80]);
    }

    #[test]
    fn a_larger_block_elsewhere_still_fits() {
        assert_eq!(limits_for(256, 1024, 0), (vec![64, 48, 40, 32], vec![(1024, 1), (1024, 2)]));
    }
}
