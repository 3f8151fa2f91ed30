//! Register caps, launch bounds, spilling to shared memory and the usage level.
//!
//! Every limit leaves room for the largest block that the program launched.

use super::{Context, KernelSource, Offer, guard};
use crate::code::ptx::{Bounds, Edits, Function, Module};
use crate::code::ptxas_options::{MAX_REGISTERS, OVERRIDE_DIRECTIVES, PtxasOption, USAGE_LEVEL};
use crate::code::source::{EditSet, Overlap};
use crate::hardware::arch::Limits;
use crate::hardware::occupancy::{Block, register_cap};
use crate::hardware::shape::Dim3;
use crate::tuning::settings::{Edit, Lever, Limit, Settings};
use serde::{Deserialize, Serialize};

/// Level 5 is the default. Those in between mostly repeat their neighbours' code.
pub const USAGE_LEVELS: [Edit; 4] =
    [Edit::UsageLevel(0), Edit::UsageLevel(2), Edit::UsageLevel(7), Edit::UsageLevel(10)];

const SHARED_SPILLING_STATEMENT: &str = r#"asm volatile(".pragma \"enable_smem_spilling\";");"#;
const ATTRIBUTES: [&str; 2] = ["__launch_bounds__", "__maxnreg__"];

/// What is known about how a kernel is launched.
#[derive(Clone, Copy)]
pub struct Usage {
    /// The launch that is tuned for. Its register count is not used.
    pub block: Block,
    /// The largest block that any launch uses, of this kernel or another instance of its template.
    pub largest_threads: u32,
    /// It has a limit today that could be removed.
    pub is_limited: bool,
}

/// One line to paste, and where.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paste {
    pub place: Place,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    BeforeKernelName,
    FirstInKernelBody,
    NvccCommand,
    /// A keyword argument, in Python.
    TritonLaunch,
    NumbaDecorator,
    CupyKernel,
    /// The text is what to take out.
    Remove,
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

pub(super) fn usage_levels(context: &Context) -> Offer {
    let is_flag = "it is a compiler flag, which acts on every kernel and architecture of the file: -Xptxas --register-usage-level";
    Offer::new(Lever::UsageLevel, USAGE_LEVELS).hindered(context.source.is_ok().then_some(is_flag))
}

/// Whether some block that the hardware allows may not launch under these settings.
pub(super) fn limits_blocks(settings: &Settings, limits: &Limits) -> bool {
    let largest = Block { threads: limits.max_threads_per_block, ..Block::default() };
    match settings.limit() {
        Some(Limit::MaxRegisters(cap)) => Some(cap) > register_cap(limits, &largest, 1),
        Some(Limit::LaunchBounds { threads, .. }) => threads < largest.threads,
        Some(Limit::Removed) => true,
        None => false,
    }
}

pub(super) fn estimate(edits: &mut Edits, entry: &Function, settings: &Settings) {
    if let Some(limit) = settings.limit() {
        edits.set_bounds(entry, bounds(limit));
        edits.set_shared_spilling(entry, settings.uses(Lever::SharedSpilling));
    }
}

pub(super) fn write(source: &KernelSource, settings: &Settings, condition: &str) -> Result<EditSet, Overlap> {
    let Some(limit) = settings.limit() else { return Ok(EditSet::default()) };
    let KernelSource { file, definition, .. } = source;
    let usable = match limit {
        Limit::MaxRegisters(_) => guard::since_toolkit(condition, 12, 4),
        _ => condition.into(),
    };
    let new = attributes(bounds(limit)).next();
    let mut edits = guard::replace_attribute(file, &definition.head, &ATTRIBUTES, new.as_deref(), &usable)?;
    // Bounds on a declaration would conflict with the new ones.
    for (file, declaration, _) in source.declarations().filter(|(.., is_own)| *is_own) {
        edits.merge(guard::replace_attribute(file, &declaration.head, &ATTRIBUTES, None, &usable)?)?;
    }

    for pragma in definition.body.clone().filter(|&token| {
        file.word(token).starts_with('"') && file.word(token).contains("enable_smem_spilling")
    }) {
        let start = (definition.body.start..pragma)
            .rev()
            .find(|&token| file.word(token).contains("asm"))
            .unwrap_or(pragma);
        let statement = start..pragma + 3;
        let lines = guard::either(&usable, file.indent(start), None, Some(file.text(statement.clone())));
        edits.merge(file.replace_with_lines(statement, &lines))?;
    }
    if settings.uses(Lever::SharedSpilling) {
        // ptxas refuses the pragma in debug and relocatable builds.
        let allowed = guard::since_toolkit(condition, 12, 8)
            + " && \\\n    !defined(__CUDACC_DEBUG__) && !defined(__CUDACC_RDC__)";
        let lines = guard::either(&allowed, &source.body_indent(), Some(SHARED_SPILLING_STATEMENT), None);
        edits.merge(file.open_body_with(definition, &lines))?;
    }
    Ok(edits)
}

/// The options that the program was built with, less those that would defeat the settings.
pub fn ptxas_options(settings: &Settings, recorded: &[String]) -> Vec<String> {
    let mut options = recorded.to_vec();
    for option in conflicting_options(settings) {
        option.take_from(&mut options);
    }
    options.extend(settings.usage_level().map(|level| format!("--register-usage-level={level}")));
    options
}

fn conflicting_options(settings: &Settings) -> impl Iterator<Item = &'static PtxasOption> {
    // Bounds in the code win over -maxrregcount, unless the options override them.
    let conflicts = [
        (settings.limit().is_some(), &OVERRIDE_DIRECTIVES),
        (settings.limit() == Some(Limit::Removed), &MAX_REGISTERS),
        (settings.usage_level().is_some(), &USAGE_LEVEL),
    ];
    conflicts.into_iter().filter_map(|(applies, option)| applies.then_some(option))
}

/// How to make the settings by hand.
pub fn pastes(
    settings: &Settings,
    module: &Module,
    entry: &Function,
    recorded_options: &[String],
) -> Vec<Paste> {
    let mut lines = Vec::new();
    let has_pragma = module.spills_to_shared(entry);
    if let Some(limit) = settings.limit() {
        lines.extend(attributes(entry.bounds).map(|old| (Place::Remove, old)));
        lines.extend(attributes(bounds(limit)).map(|new| (Place::BeforeKernelName, new)));
        if settings.uses(Lever::SharedSpilling) != has_pragma {
            lines.push((
                if has_pragma { Place::Remove } else { Place::FirstInKernelBody },
                SHARED_SPILLING_STATEMENT.into(),
            ));
        }
    }
    let mut options = recorded_options.to_vec();
    lines.extend(
        conflicting_options(settings)
            .filter_map(|option| option.take_from(&mut options))
            .map(|old| (Place::Remove, old)),
    );
    lines.extend(
        settings
            .usage_level()
            .map(|level| (Place::NvccCommand, format!("-Xptxas --register-usage-level={level}"))),
    );
    lines.into_iter().map(|(place, text)| Paste { place, text }).collect()
}

fn bounds(limit: Limit) -> Bounds {
    match limit {
        Limit::Removed => Bounds::default(),
        Limit::MaxRegisters(registers) => Bounds { max_registers: Some(registers), ..Bounds::default() },
        Limit::LaunchBounds { threads, min_blocks } => {
            Bounds { max_threads: Some(threads), min_blocks: Some(min_blocks), ..Bounds::default() }
        }
    }
}

/// Bounds as they are written in CUDA C++.
fn attributes(bounds: Bounds) -> impl Iterator<Item = String> {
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

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn only_conflicting_options_are_dropped() {
        let recorded = words("--fmad false -maxrregcount 40 --override-directive-values -regUsageLevel=3");
        assert_eq!(ptxas_options(&Settings::default(), &recorded), recorded);
        assert_eq!(ptxas_options(&Limit::Removed.into(), &recorded), words("--fmad false -regUsageLevel=3"));
        let both = Settings::from_iter([Edit::UsageLevel(0), Edit::Limit(Limit::MaxRegisters(64))]);
        assert_eq!(
            ptxas_options(&both, &recorded),
            words("--fmad false -maxrregcount 40 --register-usage-level=0")
        );
    }

    #[test]
    fn pastes_say_what_to_remove_first() {
        let module = Module::parse(".version 9.0 .target sm_90 .entry k() .maxntid 128 { ret; }").unwrap();
        let settings = Settings::from_iter([
            Edit::SharedSpilling,
            Edit::Limit(Limit::LaunchBounds { threads: 128, min_blocks: 6 }),
        ]);
        let pastes = pastes(&settings, &module, &module.functions[0], &[]);
        let lines: Vec<_> = pastes.iter().map(|paste| (paste.place, paste.text.as_str())).collect();
        assert_eq!(
            lines,
            [
                (Place::Remove, "__launch_bounds__(128)"),
                (Place::BeforeKernelName, "__launch_bounds__(128, 6)"),
                (Place::FirstInKernelBody, SHARED_SPILLING_STATEMENT),
            ]
        );
    }
}
