//! Where a kernel's code comes from, by the `.loc` lines that `-lineinfo` adds.

use super::scan::{FILE, LOC};
use super::{Function, Module, Statement};
use std::collections::{BTreeMap, HashMap};

/// Deeper calls are not told apart.
const MOST_FRAMES: usize = 64;

/// The number of a `.file`, and a line in it.
pub type Location = (u32, usize);

/// The same with its column, which is 0 where it is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: u32,
    pub line: usize,
    pub column: usize,
}

impl Module {
    /// For each `.loc` of the function, the calls that it was inlined through and then its own place.
    pub fn inlined_frames(&self, function: &Function) -> Vec<Vec<Place>> {
        let (mut latest, mut all) = (HashMap::<Place, usize>::new(), Vec::<Vec<Place>>::new());
        for found in LOC.captures_iter(&self.code[function.body.clone()]) {
            let place = |first: usize| {
                let number = |index: usize| found.get(first + index)?.as_str().parse::<usize>().ok();
                Some(Place { file: number(0)?.try_into().ok()?, line: number(1)?, column: number(2)? })
            };
            let Some(own) = place(1) else { continue };
            let callers = place(4).and_then(|call| latest.get(&call)).map_or(&[][..], |&index| &all[index]);
            let frames = callers.iter().copied().take(MOST_FRAMES).chain([own]).collect();
            latest.insert(own, all.len());
            all.push(frames);
        }
        all
    }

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
