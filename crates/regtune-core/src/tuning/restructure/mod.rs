//! Rewrites of a kernel's body that give each thread's work another shape, and keep its arithmetic.
//!
//! They work on a draft: the kernel's text alone, with the edits of the smaller levers already made.
//! Each reads what the one before it wrote, so none needs to know the others. All rest on one fact:
//! in a correct program, no thread touches what another writes, unless a barrier or an atomic is between.

mod chunks;
pub mod coarsening;
mod layout;
pub mod opportunities;
mod staging;
mod sums;

pub use coarsening::Coarsening;
pub use staging::{Store, Tiling};

use super::launch::Merging;
use super::write::header::Helper;
use super::{Kernel, KernelSource};
use crate::code::source::{Analysis, EditSet, SourceFile, Sources};
use std::collections::BTreeSet;

/// In the order in which they are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rewrite {
    /// With the elements in a chunk.
    Chunks(u32),
    Sums,
    Staging(Tiling),
    Coarsening(Coarsening),
}

/// Why a rewrite is not made.
#[derive(Debug)]
pub enum Stop {
    /// The kernel has nothing of its kind.
    NoWork,
    /// The text names the line.
    At(String),
}

impl From<String> for Stop {
    fn from(reason: String) -> Self {
        Self::At(reason)
    }
}

/// A factor that a later `tune` can change. Its name is the kernel's, in capitals, and one of these.
#[derive(Clone, Copy, PartialEq)]
pub enum Factor {
    Chunk,
    Tile,
    Cells,
}

impl Factor {
    pub fn name_for(self, kernel: &str) -> String {
        let ending = match self {
            Self::Chunk => "CHUNK",
            Self::Tile => "TILE",
            Self::Cells => "CELLS",
        };
        format!("{}_{ending}", kernel.to_ascii_uppercase())
    }
}

pub struct Draft<'a> {
    kernel: &'a Kernel<'a>,
    source: &'a KernelSource,
    sources: Sources<'a>,
    /// One function, whose body is on the lines that the kernel's is.
    file: SourceFile,
    /// The largest block that it is tuned for.
    threads: u32,
    /// The path for full tiles is switched off, so that the other one can be verified.
    skips_full_tiles: bool,
    pub outcome: Outcome,
}

/// What a rewritten body needs around it.
#[derive(Default)]
pub struct Outcome {
    /// The definitions of its factors.
    pub constants: Vec<String>,
    /// A function that it calls, and that must stand before the kernel.
    pub function: Option<String>,
    /// A parameter to add after the others.
    pub parameter: Option<String>,
    pub merging: Option<Merging>,
    pub helpers: BTreeSet<Helper>,
    /// It is right only if the buffers that are written overlap no other.
    pub needs_buffers_apart: bool,
    pub takes_more_shared_memory: bool,
}

impl<'a> Draft<'a> {
    /// `body` has its braces.
    pub fn new(kernel: &'a Kernel, source: &'a KernelSource, body: &str, threads: u32) -> Self {
        let KernelSource { file, definition, .. } = source;
        let clause = file.template_clause(&definition.head);
        let clause = if clause.is_empty() { "" } else { file.text(clause) };
        let list = file.text(definition.parameter_list.start - 1..definition.parameter_list.end + 1);
        let head = format!("{clause} void {}{list}", source.name()).replace("\r\n", "\n");
        let lines_above =
            file.line(definition.body.start - 1).0.saturating_sub(1 + head.matches('\n').count());
        let indent = file.indent(definition.head.start);
        Self {
            kernel,
            source,
            sources: Sources::new(&source.files),
            file: file.with_text(&format!("{}{indent}{head} {body}", "\n".repeat(lines_above))),
            threads,
            skips_full_tiles: false,
            outcome: Outcome::default(),
        }
    }

    pub fn unedited(kernel: &'a Kernel, source: &'a KernelSource) -> Self {
        let body = &source.definition.body;
        Self::new(kernel, source, source.file.text(body.start - 1..body.end + 1), kernel.usage.block.threads)
    }

    pub fn skipping_full_tiles(self, skips_full_tiles: bool) -> Self {
        Self { skips_full_tiles, ..self }
    }

    pub fn rewrite(&mut self, rewrite: Rewrite) -> Result<(), Stop> {
        match rewrite {
            Rewrite::Chunks(size) => chunks::rewrite(self, size),
            Rewrite::Sums => sums::rewrite(self),
            Rewrite::Staging(tiling) => staging::rewrite(self, tiling),
            Rewrite::Coarsening(coarsening) => coarsening::rewrite(self, coarsening),
        }
    }

    /// The length of the array that would be cut into chunks, where that is known.
    pub fn array_length(&self) -> Option<i64> {
        chunks::length(self)
    }

    /// With its braces.
    pub fn body(&self) -> &str {
        self.file.text(self.body_tokens())
    }

    fn body_tokens(&self) -> std::ops::Range<usize> {
        self.file.definitions().first().map_or(0, |own| own.body.start - 1)..self.file.tokens.len()
    }

    fn analysis(&self) -> Result<Analysis<'_>, String> {
        let place = || self.source.file.place(self.source.definition.name);
        let definition = self
            .file
            .definitions()
            .first()
            .ok_or_else(|| format!("its head at {} is not followed", place()))?;
        Analysis::of(&self.file, definition, &self.sources)
    }

    fn apply(&mut self, edits: &EditSet) {
        self.file = SourceFile::new(self.file.path.clone(), &self.file.edited(edits));
    }

    /// One level of indentation.
    fn step(&self) -> &str {
        self.source.file.indent_step()
    }

    /// `name`, with a number after it if the kernel or a macro uses it already.
    fn local_name(&self, name: &str) -> String {
        let all = 0..self.file.tokens.len();
        let is_taken = |name: &str| {
            self.sources.may_expand_to(&self.file, all.clone(), &[name])
                || !self.sources.macros_named(name).is_empty()
        };
        let mut names = [name.into()].into_iter().chain((2..).map(|number| format!("{name}{number}")));
        names.find(|name| !is_taken(name)).unwrap_or_default()
    }

    /// The name of a new factor.
    fn factor_name(&self, factor: Factor) -> Result<String, Stop> {
        let name = factor.name_for(self.source.name());
        match self.source.files.iter().any(|file| file.has_word(&name)) {
            true => Err(Stop::NoWork),
            false => Ok(name),
        }
    }

    fn define(&mut self, name: &str, value: u32, meaning: &str) {
        self.outcome.constants.push(format!("constexpr int {name} = {value};  // {meaning}"));
    }
}
