//! The things that can be changed about a kernel. Each lever is one module, which says when it
//! applies, what it assumes, and how it is written in source and estimated in PTX.

mod constants;
mod guard;
mod inline;
pub mod language;
mod launch;
pub mod registers;
mod restrict;
mod rounding;
pub mod shape;
mod unroll;

use crate::code::ptx::lines::Location;
use crate::code::ptx::{Edits, Function, Module};
use crate::code::source::{Definition, EditSet, Line, Overlap, Signature, SourceFile};
use crate::hardware::arch::{Arch, Limits};
use crate::measure::capture::{Arguments, Recording};
use crate::tuning::settings::{Lever, Settings};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

/// Everything that the levers know about a kernel.
pub struct Context<'a> {
    /// Compiled from the source with line information, if the source is known.
    pub ptx: &'a Module,
    pub entry: &'a Function,
    pub limits: &'static Limits,
    pub gpu: Arch,
    pub usage: registers::Usage,
    /// The launch that the search runs on.
    pub recording: &'a Recording,
    /// The values are this kernel's; the pointers are those of every instance of its template.
    pub arguments: Option<Arguments>,

    /// The error says why there is none.
    pub source: Result<&'a KernelSource, &'a str>,
}

/// Where a kernel is written.
pub struct KernelSource {
    pub file: Arc<SourceFile>,
    pub definition: Definition,
    /// The user's own files in its translation unit, and in those that launch it.
    pub files: Vec<Arc<SourceFile>>,
    /// Those among them that have a `.file` number.
    pub numbered: HashMap<u32, Arc<SourceFile>>,
    /// The lines that the other kernels of its translation unit are made from.
    pub lines_of_others: BTreeSet<Location>,
    /// Files that other translation units include too, for uses that are not known.
    pub shared_files: BTreeSet<PathBuf>,
}

pub struct Offer {
    pub lever: Lever,
    /// The likeliest first. None if the lever has nothing to work on, or is hindered even from trying.
    pub choices: Vec<Settings>,
    /// Why its choices cannot enter a patch, and are at most advice.
    pub hindrance: Option<String>,
}

impl Offer {
    fn new(lever: Lever, choices: impl IntoIterator<Item = impl Into<Settings>>) -> Self {
        let mut distinct: Vec<Settings> = Vec::new();
        for choice in choices.into_iter().map(Into::into) {
            distinct.extend((!choice.is_empty() && !distinct.contains(&choice)).then_some(choice));
        }
        Self { lever, choices: distinct, hindrance: None }
    }

    fn none(lever: Lever) -> Self {
        Self { lever, choices: Vec::new(), hindrance: None }
    }

    /// The first hindrance that is given stands.
    fn hindered(self, reason: Option<impl Into<String>>) -> Self {
        Self { hindrance: self.hindrance.or(reason.map(Into::into)), ..self }
    }
}

impl Context<'_> {
    /// What each lever can do, except the register limits: those depend on the block.
    pub fn offers(&self) -> Vec<Offer> {
        let mut offers = vec![
            registers::usage_levels(self),
            launch::carveouts(self),
            shape::offer(self),
            restrict::offer(self),
            constants::offer(self),
            unroll::offer(self),
            inline::offer(self),
        ];
        offers.extend(rounding::offers(self));
        offers
    }

    /// Every kernel in the module that is made from this one's definition, launched or not.
    pub fn instances(&self) -> Vec<&Function> {
        let own = self.ptx.location(self.entry).filter(|_| self.source.is_ok());
        self.ptx
            .entries()
            .filter(|other| other.name == self.entry.name || own.is_some() && self.ptx.location(other) == own)
            .collect()
    }

    /// A hindrance for edits whose safety is proved on the PTX of each instance.
    fn unseen_instances(&self) -> Option<&'static str> {
        let KernelSource { file, definition, shared_files, .. } = self.source.ok()?;
        let is_template = definition.head.clone().any(|token| file.word(token) == "template");
        (is_template && shared_files.contains(&file.path))
            .then_some("other translation units may have instances of its template, which were not examined")
    }

    /// For messages and reports.
    fn parameter_name(&self, index: usize) -> String {
        let in_source = self.source.ok().and_then(|source| {
            Some(source.file.word(source.file.parameters(&source.definition).get(index)?.as_ref()?.name))
        });
        in_source.map_or_else(|| format!("argument {}", index + 1), String::from)
    }

    /// The source edits that make `settings`, which come from offers for this kernel.
    pub fn source_edits(&self, settings: &Settings) -> Result<EditSet, Overlap> {
        self.write(settings, false)
    }

    /// The same, but with a fast path that the recorded arguments do not take.
    pub fn general_path_edits(&self, settings: &Settings) -> Result<EditSet, Overlap> {
        self.write(settings, true)
    }

    fn write(&self, settings: &Settings, general_path: bool) -> Result<EditSet, Overlap> {
        let Ok(source) = self.source else { return Ok(EditSet::default()) };
        let condition = guard::device_condition(self.ptx.target);
        EditSet::merged([
            registers::write(source, settings, &condition)?,
            restrict::write(self, source, settings)?,
            constants::write(source, settings, &condition, general_path),
            unroll::write(source, settings, &condition)?,
            inline::write(source, settings, &condition)?,
            rounding::write(self, source, settings)?,
            launch::write(self, source, settings)?,
        ])
    }

    /// The comment above a patched kernel: where it was tuned, and what its edits assume. Of an
    /// earlier such comment it keeps the assumptions that may still hold.
    pub fn comment(
        &self,
        settings: &Settings,
        tuned_on: &str,
        stopped_early: bool,
    ) -> Result<EditSet, Overlap> {
        const SIGNATURE: &str = "Tuned by regtune on";
        const LIMIT: &str = "The register limit assumes";
        let Ok(KernelSource { file, definition, .. }) = self.source else { return Ok(EditSet::default()) };
        let tuned_on = tuned_on.replace(|c: char| c.is_control() || c == '\\', " ");
        let mut lines = vec![format!("{SIGNATURE} {tuned_on}. Tune it again after an upgrade.")];
        let threads =
            self.usage.largest_threads.max(settings.block().map_or(0, |block| block.volume() as u32));
        let limits_blocks = registers::limits_blocks(settings, self.limits);
        lines.extend(limits_blocks.then(|| format!("{LIMIT} blocks of at most {threads} threads.")));
        lines.extend(settings.uses(Lever::Restrict).then(|| restrict::ASSUMPTION.into()));
        lines.extend(
            settings
                .changes_rounding()
                .then(|| "Its results are rounded differently from the plain formulas'.".into()),
        );
        lines.extend(stopped_early.then(|| {
            "The program was stopped early, so this holds for the launches seen until then.".into()
        }));
        let mut edits = Vec::new();
        for (old, removal) in file.comments_above(definition.head.start) {
            let is_outdated =
                old.starts_with(SIGNATURE) || old.starts_with(LIMIT) && settings.limit().is_some();
            if is_outdated || lines.iter().any(|line| line == old) {
                edits.push(removal);
            }
        }
        let indent = file.indent(definition.head.start);
        let lines: Vec<String> = lines.iter().map(|line| format!("{indent}// {line}")).collect();
        edits.push(file.insert_lines(definition.head.start, &lines.join("\n")));
        EditSet::merged(edits)
    }
}

/// Makes the settings in PTX, as far as that can be done. It is an estimate of the source edit.
pub fn edit_ptx(module: &Module, entry: &Function, settings: &Settings) -> String {
    let mut edits = Edits::of(module);
    registers::estimate(&mut edits, entry, settings);
    restrict::estimate(&mut edits, module, entry, settings);
    constants::estimate(&mut edits, module, entry, settings);
    edits.apply()
}

impl KernelSource {
    pub fn name(&self) -> &str {
        self.file.word(self.definition.name)
    }

    /// The declarations of functions with its name, each with whether it is of this very kernel.
    fn declarations(&self) -> impl Iterator<Item = (&SourceFile, Signature, bool)> {
        let own = self.file.identity(&self.definition.signature());
        let all = self.files.iter().flat_map(|file| {
            file.declarations(self.name()).into_iter().map(move |declaration| (&**file, declaration))
        });
        all.map(move |(file, declaration)| {
            let is_own = file.identity(&declaration).declares(&own);
            (file, declaration, is_own)
        })
    }

    fn body_indent(&self) -> String {
        let KernelSource { file, definition, .. } = self;
        let first = definition
            .body
            .clone()
            .find(|&token| file.directive_name(token).is_empty() && file.starts_line(token));
        first.map_or_else(
            || format!("{}    ", file.indent(definition.name)),
            |token| file.indent(token).into(),
        )
    }

    /// Whether changing the function around this line would change other kernels too.
    fn shared_with_others(&self, (file, line): Location) -> bool {
        let definition = self
            .numbered
            .get(&file)
            .and_then(|source| Some((source, source.definition_at_line(Line(line))?)));
        definition.is_none_or(|(source, definition)| {
            let lines =
                (file, source.line(definition.head.start).0)..=(file, source.line(definition.body.end).0);
            let is_helper = source.path != self.file.path || definition != self.definition;
            self.lines_of_others.range(lines).next().is_some()
                || is_helper && self.shared_files.contains(&source.path)
        })
    }
}
