//! Reads and edits PTX.
//!
//! This is a scanner, not a parser: it finds functions, variables and statements and leaves the
//! rest alone, so that instructions and directives from later toolkits pass through.

pub mod counting;
mod edit;
mod effects;
mod excerpt;
pub mod facts;
mod instruction;
pub mod lines;
mod obstacles;
mod scan;
pub mod trace;

pub use edit::Edits;
pub use effects::Effects;
pub use facts::Facts;
pub use instruction::{Instruction, Statement};
pub use obstacles::obstacle_by_name;

use crate::hardware::arch::Arch;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line} of the PTX: {problem}")]
pub struct PtxError {
    pub line: usize,
    pub problem: String,
}

pub struct Module {
    text: String,
    /// `text` with comments and the insides of strings blanked, so offsets serve for both.
    code: String,
    /// The ISA version, such as (9, 0).
    pub version: (u32, u32),
    pub target: Arch,
    /// Those with a body, in the order of the file.
    pub functions: Vec<Function>,
    pub variables: Vec<Variable>,
    /// The declarations of functions, by name.
    prototypes: Vec<(String, Range<usize>)>,
    /// Where the `.version`, `.target` and `.address_size` lines end.
    preamble_end: usize,
    by_name: HashMap<String, usize>,
}

pub struct Function {
    pub name: String,
    pub is_entry: bool,
    pub parameters: Vec<Parameter>,
    pub bounds: Bounds,
    /// From its linkage to its closing brace.
    span: Range<usize>,
    /// Between the parameters and the body, where the bounds stand.
    directives: Range<usize>,
    /// Inside the braces.
    body: Range<usize>,
    excerpt: OnceLock<Option<Arc<Module>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    /// Such as `u64` or `f32`; `b8` for a struct.
    pub type_name: String,
}

/// What the source asked of the register allocator.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    /// `.maxntid`, multiplied out.
    pub max_threads: Option<u32>,
    /// `.reqntid`, multiplied out.
    pub required_threads: Option<u32>,
    pub min_blocks: Option<u32>,
    pub max_registers: Option<u32>,
}

/// A `__device__` or `__constant__` variable.
#[derive(Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    /// What it starts as, if that is a string.
    pub text: Option<String>,
    /// All that stands after its `=`.
    pub initial_value: String,
}

impl Module {
    pub fn parse(text: &str) -> Result<Self, PtxError> {
        scan::module(text.trim_start_matches('\u{feff}').trim_end_matches('\0'))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it was made with `-G`.
    pub fn is_debug(&self) -> bool {
        self.code[..self.preamble_end].contains("debug")
    }

    /// Whether a kernel's warps trade registers with `setmaxnreg`.
    pub fn sets_own_registers(&self, entry: &Function) -> bool {
        if !self.target.has_suffix() {
            return false;
        }
        let mut instructions = self.reachable(entry).into_iter().flat_map(|own| self.instructions(own));
        instructions.any(|own| own.name() == "setmaxnreg")
    }

    pub fn entries(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.is_entry)
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.by_name.get(name).map(|&index| &self.functions[index])
    }

    pub fn statements<'a>(&'a self, function: &Function) -> impl Iterator<Item = Statement<'a>> + use<'a> {
        instruction::statements(&self.code, function.body.clone())
    }

    pub fn instructions<'a>(
        &'a self,
        function: &Function,
    ) -> impl Iterator<Item = Instruction<'a>> + use<'a> {
        self.statements(function).filter_map(|statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        })
    }

    /// `entry` and every function of this module that it calls, directly or not.
    pub fn reachable<'a>(&'a self, entry: &'a Function) -> Vec<&'a Function> {
        let mut found = vec![entry];
        let mut names = HashSet::from([entry.name.as_str()]);
        let mut next = 0;
        while let Some(caller) = found.get(next) {
            let callees = self.instructions(caller).filter_map(|call| self.function(call.callee()?));
            found.extend(callees.filter(|callee| names.insert(&callee.name)).collect::<Vec<_>>());
            next += 1;
        }
        found
    }

    /// The functions that it calls and that another file defines. The system's own are left out.
    pub fn foreign_callees<'a>(&'a self, caller: &'a Function) -> impl Iterator<Item = &'a str> {
        let callees = self
            .reachable(caller)
            .into_iter()
            .flat_map(|own| self.instructions(own))
            .filter_map(|call| call.callee());
        callees
            .filter(|callee| self.function(callee).is_none() && !effects::HARMLESS_CALLEES.contains(callee))
    }

    /// The module with the names of two functions exchanged.
    pub fn with_names_swapped(&self, first: &str, second: &str) -> Result<Self, PtxError> {
        let swap = |found: &regex::Captures| match &found[0] {
            name if name == first => second.to_owned(),
            name if name == second => first.to_owned(),
            name => name.to_owned(),
        };
        Self::parse(&scan::NAME.replace_all(&self.text, swap))
    }

    pub fn has_float_atomics(&self) -> bool {
        let is_one = |own: Instruction| matches!(own.name(), "atom" | "red") && own.opcode.contains('f');
        self.functions.iter().any(|function| self.instructions(function).any(is_one))
    }

    pub fn spills_to_shared(&self, entry: &Function) -> bool {
        self.shared_spilling_pragmas(entry).next().is_some()
    }

    fn shared_spilling_pragmas(&self, entry: &Function) -> impl Iterator<Item = Range<usize>> {
        self.statements(entry).filter_map(|statement| match statement {
            Statement::Directive(span) if self.text[span.clone()].contains("\"enable_smem_spilling\"") => {
                Some(span)
            }
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests;
