//! Where a kernel's code comes from, by the `.loc` lines that `-lineinfo` adds.

use super::scan::FILE;
use super::{Function, Module, Statement};
use std::collections::{BTreeMap, HashMap};

/// The number of a `.file`, and a line in it.
pub type Location = (u32, usize);

impl Module {
    /// The path of each `.file`, as nvcc wrote it.
    pub fn files(&self) -> HashMap<u32, String> {
        let file = |found: regex::Captures| {
            let path = crate::code::escapes::unescaped(found[2].as_bytes());
            Some((found[1].parse().ok()?, String::from_utf8_lossy(&path).into_owned()))
        };
        FILE.captures_iter(&self.text).filter_map(file).collect()
    }

    /// Where the function is defined.
    pub fn location(&self, function: &Function) -> Option<Location> {
        self.statements(function).find_map(|statement| match statement {
            Statement::Location(file, line) => Some((file, line)),
            _ => None,
        })
    }

    /// How many instructions each line made, in a kernel and all that it calls.
    pub fn instructions_by_line(&self, entry: &Function) -> BTreeMap<Location, usize> {
        let (mut counts, mut here) = (BTreeMap::new(), (0, 0));
        for statement in self.reachable(entry).into_iter().flat_map(|function| self.statements(function)) {
            match statement {
                Statement::Location(file, line) => here = (file, line),
                Statement::Instruction(_) => *counts.entry(here).or_default() += 1,
                _ => {}
            }
        }
        counts
    }
}
