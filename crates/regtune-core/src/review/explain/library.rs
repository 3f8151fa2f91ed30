//! Tells the user's lines from those of the toolkit, and of a library that launches the user's code.
//!
//! Such a library may stand in any folder, so its files are known by the functions that they hold.

use crate::code::cubin::lines::{Frame, LineTable, Lines, Place};
use crate::code::names::{self, is_in_word};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub struct Library {
    files: HashSet<Arc<str>>,
}

impl Library {
    pub fn of(table: &LineTable) -> Self {
        let mut sorter = Sorter::default();
        for (kernel, lines) in table.sections() {
            if let Some(namespace) = names::launching_library(kernel) {
                sorter.read_kernel(kernel, &namespace, lines);
            }
        }
        // A user may specialize a library's templates, or write a launcher beside its callers.
        Self { files: sorter.of_library.difference(&sorter.of_user).cloned().collect() }
    }

    pub fn holds(&self, place: &Place) -> bool {
        place.is_in_toolkit() || self.files.contains(&place.file)
    }

    /// Of the frames of an instruction, the innermost in the user's own files, or else the innermost.
    pub(super) fn own_frame(&self, frames: &[&Frame]) -> usize {
        frames.iter().position(|frame| !self.holds(&frame.place)).unwrap_or(0)
    }
}

#[derive(Default)]
struct Sorter<'a> {
    of_library: HashSet<Arc<str>>,
    of_user: HashSet<Arc<str>>,
    /// Demangled, by their symbols.
    functions: HashMap<&'a str, String>,
}

impl<'a> Sorter<'a> {
    fn read_kernel(&mut self, kernel: &str, namespace: &str, lines: &'a Lines) {
        let Some(start) = lines.start() else { return };
        self.of_library.insert(start.file.clone());
        let declaration = names::demangle(kernel);
        let named: HashSet<&str> = declaration.split(|c| !is_in_word(c)).collect();
        for (offset, _) in lines.starts() {
            let mut is_called_by_library = false;
            for frame in lines.frames(offset).into_iter().rev() {
                let Some(symbol) = frame.inlined.as_deref() else {
                    is_called_by_library = frame.place.file == start.file;
                    continue;
                };
                let function = self.functions.entry(symbol).or_insert_with(|| names::family(symbol));
                let (scope, rest) = function.split_at(function.find(|c| !is_in_word(c)).unwrap_or(0));
                let is_scoped = rest.starts_with("::");
                // All that the user gives a library is in the kernel's name, but for a functor's base class.
                let is_dependency =
                    is_called_by_library && !named.contains(scope) && !rest.contains("operator");
                is_called_by_library = is_scoped && (scope == namespace || is_dependency);
                let files = if is_called_by_library { &mut self.of_library } else { &mut self.of_user };
                files.insert(frame.place.file.clone());
            }
        }
    }
}
