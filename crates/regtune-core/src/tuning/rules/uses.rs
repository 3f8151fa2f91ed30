//! Every place that names a kernel: the launches that are known to be its own, and all the rest.

use crate::code::names;
use crate::code::ptx::{Facts, Function};
use crate::code::source::{Definition, LaunchSite, Mention, SourceFile, Sources, looks_like_macro};
use crate::tuning::KernelSource;

/// These change a setting of the kernel, and neither launch it nor ask about it.
const SETTERS: [&str; 3] = ["cudaFuncSetAttribute", "cudaFuncSetCacheConfig", "cudaFuncSetSharedMemConfig"];

/// The texts are places: "solver.cu:12".
#[derive(Default)]
pub struct Uses<'a> {
    /// Each launches this kernel and no other, whether the run reached it or not.
    pub sites: Vec<(&'a SourceFile, LaunchSite)>,
    /// Where it may be launched besides.
    pub unknown_launch: Option<String>,
    /// Where it is handed to something that may launch it, or ask about it.
    pub passed_on: Option<String>,
    /// Where one of its settings is changed.
    pub configured: Option<String>,
    /// Another kernel, or a variable, has its name.
    pub has_namesake: bool,
}

impl<'a> Uses<'a> {
    pub(super) fn of(source: &'a KernelSource, instances: &[Facts]) -> Self {
        let name = source.name();
        let (module, place) = (instances[0].module, instances[0].module.location(instances[0].entry));
        let is_namesake =
            |entry: &Function| names::unqualified(&entry.name) == name && module.location(entry) != place;
        let mut uses = Self {
            has_namesake: module.entries().any(is_namesake)
                || source.declarations().any(|(.., is_own)| !is_own),
            unknown_launch: source.outside_use.clone(),
            passed_on: source.outside_use.clone(),
            ..Self::default()
        };
        for file in &source.files {
            uses.read(source, file);
        }
        let sources = Sources::new(&source.files);
        for (file, site) in &mut uses.sites {
            // The helpers that an edited launch calls run only on the host.
            site.statement.take_if(|_| may_run_on_device(&sources, file, site.name));
        }
        if uses.has_namesake || uses.sites.is_empty() {
            uses.sites.clear();
            uses.unknown_launch.get_or_insert(source.file.place(source.definition.name));
        }
        uses
    }

    fn read(&mut self, source: &KernelSource, file: &'a SourceFile) {
        let name = source.name();
        for own in file.macros().iter().filter(|own| own.name == name || own.may_name(name)) {
            self.has_namesake |= own.name == name;
            self.pass_on(file.place(own.token));
        }
        let mut sites = file.launch_sites(name);
        let mentions: Vec<usize> = (0..file.tokens.len()).filter(|&token| file.word(token) == name).collect();
        let declarations: Vec<usize> =
            mentions.iter().copied().filter(|&at| file.mention(at) == Mention::Declared).collect();
        for token in mentions {
            let function = file.definition_around(token);
            let in_scope = |&at: &usize| function.is_some() && file.definition_around(at) == function;
            let shadow =
                declarations.iter().copied().find(in_scope).filter(|_| file.word_before(token) != "::");
            let is_parameter = shadow.zip(function).is_some_and(|(at, own)| own.parameter_list.contains(&at));
            if is_parameter || file.mention(token) == Mention::Member {
                continue;
            }
            if function.is_none() && introduces_function(file, token) {
                // Another definition is another kernel, in this build or in one with other macros.
                let is_other = |own: &_| (&*file.path, own) != (&*source.file.path, &source.definition);
                self.has_namesake |= file.definitions().iter().any(|own| own.name == token && is_other(own));
            } else if function.is_none() && declarations.contains(&token) {
                self.has_namesake |= file.bracket_around(token).is_none_or(|own| file.word(own) == "{");
            } else if shadow.is_none()
                && let Some(index) = sites.iter().position(|site| site.name == token)
            {
                self.sites.push((file, sites.remove(index)));
            } else if SETTERS.contains(&file.callee_around(token)) {
                self.configured.get_or_insert(file.place(token));
            } else if !is_asked_by_helper(file, token) {
                self.pass_on(file.place(token));
            }
        }
    }

    fn pass_on(&mut self, place: String) {
        self.unknown_launch.get_or_insert(place.clone());
        self.passed_on.get_or_insert(place);
    }

    pub(super) fn largest_block(&self, source: &KernelSource) -> Option<u32> {
        if self.unknown_launch.is_some() {
            return None;
        }
        let sources = Sources::new(&source.files);
        let threads = |(file, site): &(&SourceFile, LaunchSite)| {
            u32::try_from(sources.constant_value(file, site.block.clone())?).ok()
        };
        self.sites.iter().map(threads).collect::<Option<Vec<u32>>>()?.into_iter().max()
    }

    /// The sites that are statements of their own, so that lines can be put around them.
    pub fn editable_sites(&self) -> impl Iterator<Item = &(&'a SourceFile, LaunchSite)> {
        self.sites.iter().filter(|(_, site)| site.statement.is_some())
    }
}

/// An earlier patch may ask which code the GPU has for it.
fn is_asked_by_helper(file: &SourceFile, token: usize) -> bool {
    let callee = file.callee_around(token);
    callee.starts_with("runs_tuned_code")
        || matches!(callee, "regroup" | "regroup_for" | "has_room") && file.has_word("regtune")
}

fn may_run_on_device(sources: &Sources, file: &SourceFile, token: usize) -> bool {
    // Where the launch is compiled in this build, a wrong guess fails to compile.
    let is_foreign = |own: &Definition| {
        let is_macro = |at: usize| looks_like_macro(file.word(at));
        file.condition_depth(token) > 0 && sources.foreign_word_in(file, &own.head).is_some_and(is_macro)
    };
    let brackets = std::iter::successors(file.bracket_around(token), |&inner| file.bracket_around(inner));
    let mut heads = brackets.filter(|&own| file.word(own) == "{").map(|brace| file.head_before(brace));
    file.definition_around(token).is_some_and(is_foreign)
        || heads.any(|head| sources.may_expand_to(file, head, &["__device__", "__global__"]))
}

/// Whether the name is that of a function's definition, declaration or explicit instantiation.
fn introduces_function(file: &SourceFile, token: usize) -> bool {
    let head = file.head_before(token);
    let is_instantiation = file.word(head.start) == "template" && matches!(file.word(token + 1), "(" | "<");
    file.definitions().iter().any(|own| own.name == token)
        || file.declarations(file.word(token)).iter().any(|own| own.head.end == token)
        || is_instantiation && !file.words(file.template_clause(&head).end..token).any(|word| word == "=")
}
