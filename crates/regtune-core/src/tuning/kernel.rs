//! Everything that the levers know about a kernel.

use super::closure::sites::{self, PolicySite};
use super::closure::{Closure, Launcher};
use super::rules::Rules;
use super::rules::compiled::Freedom;
use super::{Hindrance, Info, Stage};
use crate::code::names;
use crate::code::ptx::lines::Location;
use crate::code::ptx::{Facts, Function, Module};
use crate::code::source::{Definition, LaunchSite, Line, Parameter, Signature, SourceFile};
use crate::hardware::arch::{Arch, Limits};
use crate::hardware::occupancy::Block;
use crate::measure::capture::{Arguments, Language, Recording};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Kernel<'a> {
    /// It, and then every other kernel in its module that is made from its definition, launched or
    /// not. The PTX has line information if the source is known.
    pub instances: Vec<Facts<'a>>,
    /// The symbols of those among them whose launches were recorded.
    pub measured: Vec<&'a str>,
    pub rules: Rules<'a>,
    /// The largest block that any of the measured ones can be launched with today.
    pub most_threads: u32,
    /// The user allows a second kernel beside it.
    pub may_add_kernel: bool,
    /// The user asks for fast paths that hold for the very arguments of this run.
    pub may_build_in_values: bool,
    /// The user has given a tolerance.
    pub may_reorder_sums: bool,
    pub language: Language,
    pub limits: &'static Limits,
    pub gpu: Arch,
    pub usage: Usage,
    /// The launch that the search runs on.
    pub recording: &'a Recording,
    /// The values are this kernel's; the pointers are those of every instance of its template.
    pub arguments: Option<Arguments>,
    /// The error says why there is none.
    pub source: Result<&'a KernelSource, &'a str>,
}

/// What is known about how a kernel is launched.
#[derive(Clone, Copy)]
pub struct Usage {
    /// The launch that is tuned for, with the kernel's registers as it is.
    pub block: Block,
    /// The largest block that any launch uses, of this kernel or another instance of its template.
    pub largest_threads: u32,
    /// It has a limit today that could be removed.
    pub is_limited: bool,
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
    /// A file of the project beyond `files` that may use it.
    pub outside_use: Option<String>,
    /// The build makes code for one architecture only.
    pub is_built_for_one_gpu: bool,
    /// The header with the helpers that an earlier patch brought.
    pub helper_header: Option<Arc<SourceFile>>,
    /// Where the definition is that of a lambda or a functor, which the kernel only launches.
    pub closure: Option<Closure>,
}

/// For [`Kernel::instances`]. Without the source, only `entry` is known.
pub fn instances<'a>(
    module: &'a Module,
    entry: &'a Function,
    source: Option<&KernelSource>,
) -> Vec<Facts<'a>> {
    let own = module.location(entry).filter(|_| source.is_some());
    let is_sibling = |other: &&Function| match source.and_then(|source| source.closure.as_ref()) {
        _ if other.name == entry.name => false,
        Some(closure) => closure.instances.contains(&other.name),
        None => own.is_some() && module.location(other) == own,
    };
    [entry].into_iter().chain(module.entries().filter(is_sibling)).map(|own| Facts::of(module, own)).collect()
}

impl<'a> Kernel<'a> {
    pub fn facts(&self) -> &Facts<'a> {
        &self.instances[0]
    }

    pub fn module(&self) -> &'a Module {
        self.facts().module
    }

    pub fn entry(&self) -> &'a Function {
        self.facts().entry
    }

    pub fn closure(&self) -> Option<&'a Closure> {
        self.source.ok()?.closure.as_ref()
    }

    /// The launcher library that it belongs to, by its name.
    pub fn library(&self) -> Option<&'static str> {
        names::library(&self.entry().name)
    }

    /// The calls of Kokkos that launch its measured instances.
    pub fn policy_sites(&self) -> Result<Vec<&'a PolicySite>, Hindrance> {
        let Some(Launcher::Kokkos(sites)) = self.source?.closure.as_ref().map(|closure| &closure.launcher)
        else {
            return Err("Kokkos does not launch it".into());
        };
        let sites = Vec::from_iter(
            sites.as_deref().map_err(String::as_str)?.iter().filter(|site| site.launches_any(&self.measured)),
        );
        if sites.is_empty() { Err(sites::NO_CALL.into()) } else { Ok(sites) }
    }

    /// The instances of its closure that a setting of its launch reaches.
    pub fn launched_alike(&self) -> impl Iterator<Item = &Facts<'a>> {
        let sites = self.policy_sites().ok().filter(|all| all.iter().all(|site| site.carrier.is_none()));
        let is_reached = move |own: &&Facts| {
            sites.as_ref().is_none_or(|all| all.iter().any(|site| site.launches_any(&[&own.entry.name])))
        };
        self.instances.iter().filter(is_reached)
    }

    /// The symbols of the instances whose code an edit may change.
    pub fn editable(&self) -> Vec<&'a str> {
        let is_all =
            !self.rules.are_applied || self.closure().is_some() && !self.rules.has_unmeasured_instances;
        if is_all {
            self.instances.iter().map(|own| own.entry.name.as_str()).collect()
        } else {
            self.measured.clone()
        }
    }

    /// Whether the lever has a way to act on a kernel of this kind.
    pub fn admits(&self, lever: &Info) -> bool {
        if self.closure().is_some() {
            return lever.serves_closures;
        }
        // Nobody can edit a library's launch.
        self.library().is_none()
            || lever.serves_closures && (lever.stage != Stage::Launch || lever.is_observed)
    }

    /// Those that an edit acts on.
    pub fn reached_instances(&self) -> impl Iterator<Item = &Facts<'a>> {
        self.instances
            .iter()
            .filter(|own| !self.rules.are_applied || self.measured.contains(&own.entry.name.as_str()))
    }

    /// The largest block that it must still launch with after a patch.
    pub fn needed_threads(&self) -> u32 {
        if self.source.is_err() || !self.rules.are_applied {
            return self.usage.largest_threads;
        }
        self.rules.largest_block.unwrap_or(u32::MAX).min(self.most_threads).max(self.usage.largest_threads)
    }

    /// What a patch may change about the measured instances.
    pub fn freedom(&self, is_elsewhere: bool) -> Freedom {
        let is_known = self.rules.largest_block.is_some() || self.source.is_err() || !self.rules.are_applied;
        let largest_block = is_known.then(|| self.needed_threads());
        Freedom::Edited { largest_block, keeps_residency: self.rules.fixed_residency.is_some(), is_elsewhere }
    }

    /// The threads of the `__launch_bounds__` that its author wrote. They state an intent, and stay.
    pub fn declared_threads(&self) -> Option<u32> {
        let source = self.source.ok().filter(|_| self.rules.are_applied)?;
        let is_tuned = match &source.closure {
            Some(_) => source.has_tuned_bounds(),
            None => source.has_tuned_limit(),
        };
        self.entry().bounds.max_threads.filter(|_| !is_tuned)
    }

    /// For messages and reports.
    pub fn parameter_name(&self, index: usize) -> String {
        let in_source = self.source.ok().and_then(|source| {
            Some(source.file.word(source.file.parameters(&source.definition).get(index)?.as_ref()?.name))
        });
        in_source.map_or_else(|| format!("argument {}", index + 1), String::from)
    }
}

impl KernelSource {
    /// With nothing known yet of other kernels and other translation units.
    pub fn new(
        file: Arc<SourceFile>,
        definition: Definition,
        files: Vec<Arc<SourceFile>>,
        numbered: HashMap<u32, Arc<SourceFile>>,
    ) -> Self {
        Self {
            file,
            definition,
            files,
            numbered,
            lines_of_others: BTreeSet::new(),
            shared_files: BTreeSet::new(),
            outside_use: None,
            is_built_for_one_gpu: false,
            helper_header: None,
            closure: None,
        }
    }

    pub fn name(&self) -> &str {
        self.file.word(self.definition.name)
    }

    /// One of `files`, for keeping.
    pub fn shared(&self, file: &SourceFile) -> Arc<SourceFile> {
        self.files.iter().find(|own| own.path == file.path).unwrap_or(&self.file).clone()
    }

    /// Whether other translation units may have instances of it, which were not examined.
    pub fn is_shared_template(&self) -> bool {
        !self.file.template_clause(&self.definition.head).is_empty()
            && self.shared_files.contains(&self.file.path)
    }

    /// The token above which a patch says where it was tuned. A lambda's head stands inside an expression.
    pub fn comment_place(&self) -> usize {
        let is_lambda = self.closure.as_ref().is_some_and(|closure| closure.lambda.is_some());
        if is_lambda { self.definition.body.start } else { self.definition.head.start }
    }

    /// Whether an earlier patch has edited it.
    pub fn was_tuned(&self) -> bool {
        let comments = self.file.comments_above(self.comment_place());
        comments.iter().any(|(comment, _)| comment.starts_with(super::write::SIGNATURE))
    }

    /// Whether such a patch set its register limit, where its author had set none.
    fn has_tuned_limit(&self) -> bool {
        let Self { file, definition, .. } = self;
        let directives = || {
            (definition.head.start.saturating_sub(1)..definition.head.end)
                .map(|token| file.directive_name(token))
        };
        self.was_tuned()
            && directives().any(|name| name == "endif")
            && directives().all(|name| name != "else")
    }

    /// The declarations of functions with its name, each with whether it is of this very kernel.
    pub fn declarations(&self) -> impl Iterator<Item = (&SourceFile, Signature, bool)> {
        let own = self.file.identity(&self.definition.signature());
        let all = self.files.iter().flat_map(|file| {
            file.declarations(self.name()).into_iter().map(move |declaration| (&**file, declaration))
        });
        all.map(move |(file, declaration)| {
            let is_own = file.identity(&declaration).declares(&own);
            (file, declaration, is_own)
        })
    }

    /// What stands before its name in its definition, and then in each of its declarations.
    pub fn heads(&self) -> impl Iterator<Item = (&SourceFile, Range<usize>)> {
        let declared =
            self.declarations().filter(|(.., is_own)| *is_own).map(|(file, own, _)| (file, own.head));
        [(&*self.file, self.definition.head.clone())].into_iter().chain(declared)
    }

    /// With its position, counted from 0.
    pub fn parameter_named(&self, name: &str) -> Option<(usize, Parameter)> {
        let parameters = self.file.parameters(&self.definition).into_iter().enumerate();
        parameters
            .filter_map(|(index, own)| Some((index, own?)))
            .find(|(_, own)| self.file.word(own.name) == name)
    }

    /// Whether a token of the body is under no `#if`, and so was surely measured.
    pub fn is_certain(&self, token: usize) -> bool {
        self.file.condition_depth(token) == self.file.condition_depth(self.definition.name)
    }

    /// The tokens of the body that are under no `#if`.
    pub fn certain_tokens(&self) -> impl Iterator<Item = usize> {
        self.definition.body.clone().filter(|&token| self.is_certain(token))
    }

    pub fn launch_sites(&self) -> impl Iterator<Item = (&SourceFile, LaunchSite)> {
        self.files
            .iter()
            .flat_map(|file| file.launch_sites(self.name()).into_iter().map(move |site| (&**file, site)))
    }

    pub fn body_indent(&self) -> String {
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
    pub fn shared_with_others(&self, (file, line): Location) -> bool {
        let Definition { head, body, .. } = &self.definition;
        let definition = self.numbered.get(&file).and_then(|source| {
            let is_own =
                source.path == self.file.path && source.lines(head.start, body.end).contains(&Line(line));
            Some((
                source,
                if is_own { self.definition.clone() } else { source.definition_at_line(Line(line))? },
            ))
        });
        definition.is_none_or(|(source, definition)| {
            let lines =
                (file, source.line(definition.head.start).0)..=(file, source.line(definition.body.end).0);
            let is_helper = source.path != self.file.path || definition != self.definition;
            self.lines_of_others.range(lines).next().is_some()
                || is_helper && self.shared_files.contains(&source.path)
        })
    }
}
