//! Changes to a PTX module, collected and then applied in one pass.

use super::scan::BOUND;
use super::{Bounds, Function, Module};
use std::ops::Range;

pub struct Edits<'a> {
    module: &'a Module,
    /// They never overlap. An empty range is an insertion.
    replacements: Vec<(Range<usize>, String)>,
}

impl<'a> Edits<'a> {
    pub fn of(module: &'a Module) -> Self {
        Self { module, replacements: Vec::new() }
    }

    pub fn replace(&mut self, span: Range<usize>, text: String) {
        self.replacements.push((span, text));
    }

    pub fn insert(&mut self, at: usize, text: String) {
        self.replace(at..at, text);
    }

    /// Adds declarations or functions ahead of everything that could use them.
    pub fn declare(&mut self, text: &str) {
        self.insert(self.module.preamble_end, format!("\n{text}"));
    }

    /// Replaces the kernel's bounds. A required block size is part of its meaning, so it stays.
    pub fn set_bounds(&mut self, entry: &Function, bounds: Bounds) {
        let start = entry.directives.start;
        for old in BOUND
            .captures_iter(&self.module.code[entry.directives.clone()])
            .filter(|old| &old[1] != "reqntid")
        {
            self.replace(start + old.get_match().start()..start + old.get_match().end(), String::new());
        }
        // ptxas refuses a maximum beside a required size.
        let max_threads = bounds.max_threads.filter(|_| entry.bounds.required_threads.is_none());
        let directives = [
            max_threads.map(|threads| format!("\n.maxntid {threads}, 1, 1")),
            bounds.min_blocks.map(|blocks| format!("\n.minnctapersm {blocks}")),
            bounds.max_registers.map(|registers| format!("\n.maxnreg {registers}")),
        ];
        self.insert(entry.directives.end, directives.into_iter().flatten().collect::<String>() + "\n");
    }

    pub fn remove_shared_spilling(&mut self, entry: &Function) {
        for pragma in self.module.shared_spilling_pragmas(entry).collect::<Vec<_>>() {
            self.replace(pragma, String::new());
        }
    }

    pub fn add_shared_spilling(&mut self, entry: &Function) {
        self.insert(entry.body.start, "\n.pragma \"enable_smem_spilling\";\n".into());
    }

    pub fn apply(mut self) -> String {
        self.replacements.sort_by_key(|(span, _)| (span.start, span.end));
        let (text, mut copied) = (&self.module.text, 0);
        let mut edited = String::with_capacity(text.len());
        for (span, replacement) in &self.replacements {
            edited.extend([&text[copied..span.start], replacement]);
            copied = span.end;
        }
        edited + &text[copied..]
    }
}
