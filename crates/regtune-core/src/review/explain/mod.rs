//! Where a kernel's registers go, and what can be done about it.
//!
//! Counts and spills come from the machine code. Most causes are plainer in the PTX, so the rules
//! look there, and then check that the machine code still has what they found.

mod finding;
mod library;
mod located;
mod peak;
mod pressure;
mod report;
mod rules;
mod sources;

pub use crate::code::cubin::lines::Place;
pub use finding::{Effect, Finding, Rule, Site};
pub use library::Library;
pub use located::PtxPlaces;
pub use report::{Excerpt, Figures, Gap, Kernel, Line, Peak, Pressure, Row, Step, ValueKind, Values};
pub use sources::Sources;

use crate::code::cubin::{self, lines::Lines};
use crate::code::{names, ptx, sass};
use crate::hardware::arch::Arch;
use crate::hardware::occupancy::{self, Block};
use crate::hardware::shape::Dim3;
use crate::review::listing::{self, Assumptions};
use located::LocatedCode;

/// What is known about the launch.
#[derive(Clone, Copy, Default)]
pub struct Launch {
    /// The GPU, if it is not what the code was compiled for.
    pub device: Option<Arch>,
    pub block: Option<Dim3>,
    pub dynamic_shared_bytes: Option<u32>,
}

/// Makes a cubin of the kernel from PTX, with these options for ptxas. None if that fails.
pub type Compile<'a> = &'a dyn Fn(&str, &[String]) -> Option<Vec<u8>>;

/// One compiled kernel, and all that is known about it.
pub struct Subject<'a> {
    pub arch: Arch,
    pub kernel: &'a cubin::Kernel,
    /// Its row in `inspect`, before the launch is assessed.
    pub row: &'a listing::Kernel,
    pub code: &'a sass::Code,
    pub lines: Option<&'a Lines>,
    pub library: &'a Library,
    pub ptx: Option<(&'a ptx::Module, &'a PtxPlaces)>,
    pub ptxas_options: &'a [String],
    pub sources: &'a Sources,
    pub launch: Launch,
    /// The local ptxas made this kernel, or would make the same.
    pub is_reproducible: bool,
    /// Without it, fixes are not compiled.
    pub compile: Option<Compile<'a>>,
}

/// None if the kernel has no instructions.
pub fn kernel(subject: &Subject) -> Option<Kernel> {
    let located = LocatedCode::new(subject.code, subject.lines, subject.library);
    let peak = subject.code.peak()?;
    let peak_live_registers = subject.code.instructions[peak].live_registers;
    let row = assessed(subject.row, &subject.launch);
    let limits = row.occupancy_arch.and_then(|arch| arch.limits().ok());
    let by_line = pressure::ByLine::of(&located, peak);
    Some(Kernel {
        name: row.name.clone(),
        demangled: names::demangle(&row.name),
        callable: located.callable.cloned(),
        arch: subject.arch,
        figures: figures(&row, subject.kernel.code_bytes)?,
        threads: row.threads,
        threads_from: row.threads_from,
        limiters: row.limiters.clone(),
        next_step: next_step(&row),
        latency_hiding: None,
        peak_live_registers,
        peak: peak::describe(&located, peak, subject.sources),
        gap: peak::gap(subject.code, peak_live_registers, subject.kernel.registers, limits),
        lines: by_line.lines(),
        listing: by_line.listing(&located, peak, subject.sources),
        findings: rules::findings(subject, &located, &row),
    })
}

fn assessed(row: &listing::Kernel, launch: &Launch) -> listing::Kernel {
    let threads = launch.block.map(|block| block.volume().try_into().unwrap_or(u32::MAX));
    let mut row = row.clone();
    let Launch { device, dynamic_shared_bytes, .. } = *launch;
    listing::assess(&mut row, &Assumptions { device, threads, dynamic_shared_bytes });
    row
}

fn figures(row: &listing::Kernel, code_bytes: usize) -> Option<Figures> {
    Some(Figures {
        registers: row.registers?,
        stack_bytes: row.stack_bytes,
        spill_store_bytes: row.spill_store_bytes,
        spill_load_bytes: row.spill_load_bytes,
        code_bytes,
        blocks_per_sm: row.blocks_per_sm,
        occupancy: row.occupancy,
    })
}

fn block(row: &listing::Kernel) -> Option<Block> {
    Some(Block {
        threads: row.threads?,
        registers: row.registers?,
        shared_bytes: row.shared_bytes?.saturating_add(row.dynamic_shared_bytes.unwrap_or(0)),
        barriers: row.barriers?,
        carveout_percent: None,
    })
}

fn next_step(row: &listing::Kernel) -> Option<Step> {
    let (limits, block) = (row.occupancy_arch?.limits().ok()?, block(row)?);
    let registers =
        occupancy::register_cap(limits, &block, row.blocks_per_sm.filter(|&blocks| blocks > 0)? + 1)?;
    let then = occupancy::occupancy(limits, &Block { registers, ..block });
    Some(Step { registers, blocks_per_sm: then.blocks_per_sm, occupancy: then.occupancy })
}
