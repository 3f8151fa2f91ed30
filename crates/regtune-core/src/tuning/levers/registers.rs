//! Register caps and launch bounds.
//!
//! A limit leaves room for every block that the kernel may be given. One that would not goes to a
//! second kernel. The author's own `__launch_bounds__` keep their first and third argument.

use super::SecondKernel;
use crate::code::ptx::Bounds;
use crate::code::ptxas_options::{MAX_REGISTERS, OVERRIDE_DIRECTIVES, PtxasOption};
use crate::hardware::arch::Limits;
use crate::hardware::occupancy::{Block, register_cap};
use crate::hardware::shape::Dim3;
use crate::measure::capture::Language;
use crate::tuning::closure;
use crate::tuning::closure::kokkos::{Dispatch, PolicyKind, Reduction};
use crate::tuning::kernel::Usage;
use crate::tuning::language::limits_in;
use crate::tuning::rules::templates;
use crate::tuning::write::closure::Setting;
use crate::tuning::write::head::NewLimit;
use crate::tuning::write::{self, FEW_THREADS, conditions};
use crate::tuning::{
    Assembly, Choice, Hindrance, Info, Kernel, KernelSource, Lever, Limit, Offer, Plan, Settings, Stage,
};

const LANGUAGES: &[Language] =
    &[Language::Cuda, Language::Cupy, Language::Triton, Language::Numba, Language::Inductor, Language::Xla];

const HIDDEN_LIMIT: &str = "a macro or another build may give it a register limit of its own";

/// Its warps wait for registers from their block's pool, whose size a limit would change.
pub const SETS_ITS_OWN: &str =
    "it deals out its registers with setmaxnreg, and may deadlock under another limit";

pub struct Registers;

impl Lever for Registers {
    fn info(&self) -> &'static Info {
        &const {
            Info {
                price: 1.005,
                languages: LANGUAGES,
                ..Info::new("registers", "limit", Stage::Limit).serving_closures()
            }
        }
    }

    fn offer(&self, kernel: &Kernel, base: &Settings) -> Offer {
        if kernel.instances.iter().any(|own| own.module.sets_own_registers(own.entry)) {
            return Offer::default().hindered(Some(SETS_ITS_OWN));
        }
        let with_room_for = |largest_threads| {
            let usage = Usage { largest_threads, ..kernel.usage };
            limits_in(kernel.language, limit_choices(kernel.limits, &usage, base.block()))
        };
        if is_launcher(kernel) {
            let is_possible = closure::bounds_obstacle(kernel).is_none();
            return if is_possible { Offer::new(bounds_choices(kernel, base)) } else { Offer::default() };
        }
        let mut choices = with_room_for(kernel.declared_threads().unwrap_or(kernel.needed_threads()));
        choices.retain(|choice| choice.limit().is_some_and(|limit| obstacle(kernel, limit).is_none()));
        if kernel.declared_threads().is_none()
            && !kernel.rules.hidden.limit
            && SecondKernel::hindrance(kernel).is_none()
        {
            let narrow = with_room_for(kernel.usage.largest_threads);
            let is_roomier = |choice: &&Settings| match choice.limit() {
                Some(cap @ Limit::MaxRegisters(_)) => obstacle(kernel, cap).is_some(),
                _ => false,
            };
            choices.extend(narrow.iter().filter(is_roomier).map(SecondKernel::beside));
        }
        Offer::new(choices).hindered(kernel.rules.hidden.limit.then_some(HIDDEN_LIMIT))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let (source, limit) = (kernel.source?, choices[0].limit().ok_or("it is no limit")?);
        if source.closure.is_some() {
            return plan_for_closure(kernel, limit, plan);
        }
        let is_second = plan.settings.uses(&SecondKernel);
        if let Some(reason) = obstacle(kernel, limit)
            .filter(|_| !is_second || kernel.declared_threads().is_some() || kernel.rules.hidden.limit)
        {
            return Err(reason.into());
        }
        let condition = match limit {
            Limit::MaxRegisters(_) => {
                Some(conditions::since_toolkit(&conditions::on_measured_gpu(kernel), 12, 4))
            }
            _ if !is_second && needs_no_guard(kernel, limit) => {
                plan.note(conditions::ON_EVERY_GPU);
                None
            }
            _ => Some(conditions::on_measured_gpu(kernel)),
        };
        let attribute = match limit {
            Limit::LaunchBounds { threads, min_blocks } => {
                let is_measured = if is_second { None } else { templates::write_in_kernel(kernel, plan)? };
                Some(written_bounds(kernel, [threads, min_blocks], is_measured))
            }
            _ => attributes(bounds(limit)).next(),
        };
        if !is_second
            && kernel.declared_threads().is_none()
            && !fits(limit, kernel.most_threads, kernel.limits)
        {
            let regrouped = plan.settings.block().map_or(0, |block| block.volume() as u32);
            let blocks = format!("{FEW_THREADS} {} threads", kernel.needed_threads().max(regrouped));
            // Bounds say that themselves.
            let in_comment = matches!(limit, Limit::MaxRegisters(_)).then(|| blocks.clone());
            plan.add_assumption(format!("The register limit assumes {blocks}."), in_comment);
        }
        remove_spilling(source, condition.as_deref(), plan)?;
        plan.head.limit = Some(NewLimit { attribute, condition });
        Ok(())
    }

    fn advice(&self, kernel: &Kernel) -> Offer {
        let sets_its_own = kernel.module().sets_own_registers(kernel.entry());
        match closure::bounds_obstacle(kernel).filter(|_| !sets_its_own) {
            Some(reason) => Offer::new(bounds_choices(kernel, &Settings::default())).hindered(Some(reason)),
            None => Offer::default(),
        }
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

/// Whether its head is not the user's to edit, or is shared with other closures.
fn is_launcher(kernel: &Kernel) -> bool {
    kernel.closure().is_some() || kernel.library().is_some()
}

/// Only bounds can depend on a template's argument, and only they are known to Kokkos.
fn bounds_choices(kernel: &Kernel, base: &Settings) -> Vec<Settings> {
    let largest_threads = kernel.declared_threads().unwrap_or(kernel.needed_threads());
    let mut choices = limit_choices(kernel.limits, &Usage { largest_threads, ..kernel.usage }, base.block());
    choices.retain(|choice| matches!(choice.limit(), Some(Limit::LaunchBounds { .. })));
    choices
}

fn plan_for_closure(kernel: &Kernel, limit: Limit, plan: &mut Plan) -> Result<(), Hindrance> {
    if let Some(reason) = closure::bounds_obstacle(kernel) {
        return Err(Hindrance(reason));
    }
    let Limit::LaunchBounds { threads, min_blocks } = limit else {
        return Err("it takes only launch bounds".into());
    };
    if threads < kernel.needed_threads() {
        return Err("a larger block could no longer be launched".into());
    }
    // Kokkos may now choose another block. Where that would reorder a sum, the proof demands the old one.
    let is_orderless = |own: Dispatch| {
        let reduces_in_team = own.policy == PolicyKind::Teams && kernel.rules.switches.reduces_in_team();
        !reduces_in_team && own.reduction.is_none_or(|reduction| reduction == Reduction::Orderless)
    };
    plan.launch.is_library_choice =
        kernel.launched_alike().all(|own| Dispatch::of(&own.entry.name).is_some_and(is_orderless));
    write::closure::write(kernel, Setting::Bounds { threads, min_blocks }, plan)
}

/// Every occupancy step as a cap and as bounds, for the kernel's own block or a new one. The
/// simplest come first, and the first cap is the roomiest.
pub fn limit_choices(limits: &Limits, usage: &Usage, new_block: Option<Dim3>) -> Vec<Settings> {
    let block = Block {
        threads: new_block.map_or(usage.block.threads, |block| block.volume() as u32),
        registers: Block::default().registers,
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

/// Whether the limit lets a block of this size launch. Without one, only the compiled kernel tells.
fn fits(limit: Limit, threads: u32, limits: &Limits) -> bool {
    match limit {
        Limit::MaxRegisters(cap) => {
            Some(cap) <= register_cap(limits, &Block { threads, ..Block::default() }, 1)
        }
        Limit::LaunchBounds { threads: bound, .. } => bound >= threads,
        Limit::Removed => true,
    }
}

/// Whether they are bounds that every GPU can meet, and that take no block away on any.
fn needs_no_guard(kernel: &Kernel, limit: Limit) -> bool {
    /// The least that a multiprocessor of any GPU holds. The compiler warns of more.
    const RESIDENT_THREADS: u32 = 1024;
    const RESIDENT_BLOCKS: u32 = 16;
    let (Limit::LaunchBounds { threads, min_blocks }, Ok(source)) = (limit, kernel.source) else {
        return false;
    };
    let allows_every_block = match kernel.declared_threads() {
        Some(_) => true,
        None => threads == kernel.limits.max_threads_per_block || kernel.rules.largest_block.is_some(),
    };
    conditions::may_apply_everywhere(kernel)
        && allows_every_block
        && !kernel.rules.hidden.bounds_may_differ
        && !kernel.rules.has_unmeasured_instances
        && !source.was_tuned()
        && threads * min_blocks <= RESIDENT_THREADS
        && min_blocks <= RESIDENT_BLOCKS
}

/// Why the limit cannot be given to the kernel itself.
fn obstacle(kernel: &Kernel, limit: Limit) -> Option<&'static str> {
    let is_bounds = matches!(limit, Limit::LaunchBounds { .. });
    if kernel.source.is_err() {
        None
    } else if kernel.rules.hidden.limit {
        Some(HIDDEN_LIMIT)
    } else if kernel
        .declared_threads()
        .is_some_and(|threads| !is_bounds || !fits(limit, threads, kernel.limits))
    {
        Some("its author's __launch_bounds__ would be lost")
    } else if kernel.declared_threads().is_some() && declared_arguments(kernel).is_empty() {
        Some("its __launch_bounds__ come from a macro")
    } else if kernel.rules.has_unmeasured_instances
        && (!is_bounds
            || kernel.entry().bounds.max_registers.is_some()
            || templates::in_kernel(kernel).is_err())
    {
        // Only bounds have a value that means none.
        Some(templates::UNMEASURED)
    } else {
        (!fits(limit, kernel.needed_threads(), kernel.limits))
            .then_some("a larger block could no longer be launched")
    }
}

/// Those of the author's `__launch_bounds__`, as they are written.
fn declared_arguments<'a>(kernel: &Kernel<'a>) -> Vec<&'a str> {
    let Some(source) = kernel.source.ok().filter(|_| kernel.declared_threads().is_some()) else {
        return Vec::new();
    };
    for (file, head) in source.heads() {
        // After an earlier patch, the author's are the last.
        let found = conditions::attributes(file, &head, &["__launch_bounds__"]);
        let is_ambiguous = found.len() > 1 && !source.was_tuned();
        if let Some(bounds) = found.last().filter(|_| !is_ambiguous) {
            let arguments = file.split_at_commas(bounds.start + 2..bounds.end - 1, false);
            return arguments.into_iter().filter(|own| !own.is_empty()).map(|own| file.text(own)).collect();
        }
    }
    Vec::new()
}

/// `is_measured` keeps the new values to some instances. For the others, 0 means no bound.
fn written_bounds(kernel: &Kernel, [threads, min_blocks]: [u32; 2], is_measured: Option<String>) -> String {
    let declared = declared_arguments(kernel);
    let is_widened =
        kernel.declared_threads() != Some(threads) || kernel.source.is_ok_and(KernelSource::was_tuned);
    let threads = match declared.first() {
        None => threads.to_string(),
        Some(own) if is_widened => match own.parse::<u32>() {
            Ok(number) => number.max(threads).to_string(),
            Err(_) => format!("(({own}) > {threads} ? ({own}) : {threads})"),
        },
        Some(own) => (*own).into(),
    };
    let mut arguments = vec![threads, min_blocks.to_string()];
    for (index, new) in arguments.iter_mut().enumerate() {
        let old = declared.get(index).copied().unwrap_or("0");
        if let Some(condition) = is_measured.as_ref().filter(|_| new != old) {
            *new = format!("{condition} ? {new} : {old}");
        }
    }
    arguments.extend(declared.iter().skip(2).map(|own| (*own).into()));
    if arguments.len() == 2 && arguments[1] == "0" {
        arguments.pop();
    }
    format!("__launch_bounds__({})", arguments.join(", "))
}

/// Spilling to shared memory was chosen for the old limit.
fn remove_spilling(source: &KernelSource, condition: Option<&str>, plan: &mut Plan) -> Result<(), Hindrance> {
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
        Limit::LaunchBounds { threads, min_blocks } => Bounds {
            max_threads: Some(threads),
            min_blocks: Some(min_blocks).filter(|&own| own > 0),
            ..Bounds::default()
        },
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
