//! A kernel's machine code, as `nvdisasm -c -lrm narrow` prints it: each instruction with the
//! registers that it reads, writes and keeps alive.

mod listing;
mod values;

pub use listing::parse;

use crate::code::flow::Flow;
use std::ops::Range;

pub struct Code {
    pub instructions: Vec<Instruction>,
    /// The kernel, then the functions that ptxas put into its section.
    pub routines: Vec<Routine>,
    /// It steps over calls.
    flow: Flow,
}

pub struct Routine {
    /// The symbol, without the prefix that ties a copy to its kernel.
    pub name: String,
    pub instructions: Range<usize>,
    /// Of the calls from other routines, the one with the most live registers.
    pub busiest_call: Option<usize>,
    pub is_recursive: bool,
    /// By register: whether the routine names it at all.
    touches: Vec<bool>,
}

#[derive(Default)]
pub struct Instruction {
    pub offset: u64,
    /// With its modifiers: `LDG.E.64`.
    pub opcode: String,
    pub operands: String,
    pub is_guarded: bool,
    /// ptxas marked it as a spill or a refill.
    pub is_spill: bool,
    pub live_registers: u32,
    /// With the loops around the calls that lead to it.
    pub loop_depth: u32,
    pub routine: usize,
    /// The function that it calls by name, and its routine if that is in this section.
    pub callee: Option<(String, Option<usize>)>,
    /// By register: `^` written, `v` read, `x` both, `:` live, or blank.
    marks: Vec<u8>,
}

/// Whether a function is the compiler's own, such as the slow path of a division.
pub fn is_helper(function: &str) -> bool {
    function.starts_with("__cuda_") || function.starts_with("__internal_")
}

impl Code {
    /// The marks come from the cubin, because only recent versions of nvdisasm print them.
    pub fn mark_spills(&mut self, offsets: &[u32]) {
        for &offset in offsets {
            if let Ok(at) =
                self.instructions.binary_search_by_key(&offset.into(), |instruction| instruction.offset)
            {
                self.instructions[at].is_spill = true;
            }
        }
    }
}

impl Instruction {
    pub fn name(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.opcode.split('.').skip(1).any(|own| own == modifier)
    }

    pub fn is_load(&self) -> bool {
        matches!(self.name(), "LD" | "LDG" | "LDL" | "LDS" | "LDSM" | "LDC" | "TEX" | "TLD")
    }

    /// The bytes that a load or store moves for one thread.
    pub fn access_bytes(&self) -> u32 {
        let widths = [("U8", 1), ("S8", 1), ("U16", 2), ("S16", 2), ("64", 8), ("128", 16), ("256", 32)];
        widths.into_iter().find(|(modifier, _)| self.has(modifier)).map_or(4, |(_, bytes)| bytes)
    }

    /// Whether a register is part of an address in brackets, like R2 and R3 in `[R2.64+0x8]`.
    pub fn addresses_with(&self, register: usize) -> bool {
        self.operands.split("[R").skip(1).any(|address| {
            let (number, rest) = address.split_at(address.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
            let width = if rest.starts_with(".64") { 2 } else { 1 };
            number.parse().is_ok_and(|first: usize| (first..first + width).contains(&register))
        })
    }

    /// The registers that nvdisasm counts here.
    pub fn occupied(&self) -> impl Iterator<Item = usize> {
        (0..self.marks.len()).filter(|&register| self.mark(register) != b' ')
    }

    fn mark(&self, register: usize) -> u8 {
        self.marks.get(register).copied().unwrap_or(b' ')
    }
}

impl Code {
    /// The first instruction with the most live registers. At a call nvdisasm counts whatever the
    /// callee may overwrite, so another instruction with the same count tells more.
    pub fn peak(&self) -> Option<usize> {
        (0..self.instructions.len()).rev().max_by_key(|&at| {
            let instruction = &self.instructions[at];
            (instruction.live_registers, instruction.name() != "CALL", instruction.routine == 0)
        })
    }

    /// One more than the highest register that any instruction reads or writes.
    pub fn register_span(&self) -> u32 {
        let spans = self.routines.iter().filter_map(|routine| routine.touches.iter().rposition(|&is| is));
        spans.max().map_or(0, |highest| highest as u32 + 1)
    }

    pub fn routine_of(&self, at: usize) -> &Routine {
        &self.routines[self.instructions[at].routine]
    }

    /// An instruction, then the calls that lead to it from the kernel.
    pub fn call_path(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| self.routine_of(at).busiest_call).take(self.routines.len())
    }
}
