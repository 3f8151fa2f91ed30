//! Follows a launch's block, and the names in its grid, to where they are defined.

use super::{Change, Name, Place, Resize};
use crate::code::names::is_in_word;
use crate::code::ptx::facts::Dimension;
use crate::code::source::{Kind, LaunchSite, Local, Mention, SourceFile, Sources};
use crate::tuning::KernelSource;
use crate::tuning::write::launch::dim3;
use std::ops::Range;

pub(super) const AXES: [&str; 3] = ["x", "y", "z"];

pub(super) const INTEGER_TYPES: [&str; 9] =
    ["int", "unsigned", "long", "size_t", "uint", "int32_t", "uint32_t", "int64_t", "uint64_t"];

/// Files that nothing is expected to include.
const COMPILED: [&str; 4] = ["cu", "cpp", "cc", "cxx"];

pub(super) struct Tracer<'a> {
    source: &'a KernelSource,
    pub sources: Sources<'a>,
    pub file: &'a SourceFile,
    pub site: &'a LaunchSite,
    pub from: [u32; 3],
    pub to: [u32; 3],
}

/// A grid or a block as it is spelled out.
pub(super) struct Dims {
    /// The local `dim3` that the launch names, if it names one.
    pub variable: Option<Local>,
    /// All the axes, with their commas.
    pub list: Range<usize>,
    pub axes: Vec<Range<usize>>,
}

impl<'a> Tracer<'a> {
    pub fn new(
        source: &'a KernelSource,
        file: &'a SourceFile,
        site: &'a LaunchSite,
        from: [u32; 3],
        to: [u32; 3],
    ) -> Self {
        Self { source, sources: Sources::new(&source.files), file, site, from, to }
    }

    pub fn resize(&self, dimensions: &[Dimension; 3]) -> Resize {
        let block = self.dims(self.site.block.clone());
        let values: Option<Vec<i64>> = block.axes.iter().map(|axis| self.value(axis.clone())).collect();
        let (Some(mut values), Some(threads)) =
            (values, self.sources.constant_value(self.file, self.site.block.clone()))
        else {
            return Resize::AtRunTime;
        };
        values.resize(3, 1);
        if threads != i64::from(self.from.iter().product::<u32>()) {
            return Resize::OtherBlock;
        }
        if !values.into_iter().eq(self.from.map(i64::from)) {
            return Resize::AtRunTime;
        }
        let block = self.block(block);
        match self.grid(dimensions, &block) {
            Some(grid) => Resize::InPlace(vec![block, grid]),
            None => Resize::AtRunTime,
        }
    }

    pub fn value(&self, tokens: Range<usize>) -> Option<i64> {
        self.sources.constant_number(self.file, tokens)
    }

    pub fn dims(&self, tokens: Range<usize>) -> Dims {
        let mut list = self.inside_dim3(tokens);
        let is_dim3 = |local: &Local| {
            self.file.type_of(local.name).is_some_and(|at| self.file.word(at) == "dim3")
                || self.file.word(local.initializer.start) == "dim3"
        };
        let variable = self.steady_local(self.file, list.clone()).filter(is_dim3);
        if let Some(local) = &variable {
            list = self.inside_dim3(local.initializer.clone());
        }
        Dims { variable, axes: self.file.split_at_commas(list.clone(), false), list }
    }

    /// The `a, b` of `dim3(a, b)` or `{a, b}`.
    fn inside_dim3(&self, tokens: Range<usize>) -> Range<usize> {
        let opening = tokens.start + usize::from(self.file.word(tokens.start) == "dim3");
        let is_list = opening > tokens.start || self.file.word(opening) == "{";
        let is_whole = self.file.partner(opening).is_some_and(|closing| closing + 1 == tokens.end);
        if is_list && is_whole { opening + 1..tokens.end - 1 } else { tokens }
    }

    fn block(&self, Dims { variable, list, axes }: Dims) -> Change {
        let text = dim3(self.to.into());
        let changed: Vec<usize> = (0..3).filter(|&axis| self.from[axis] != self.to[axis]).collect();
        let parts = if changed.iter().all(|&axis| axis < axes.len()) {
            changed.iter().map(|&axis| self.number(self.file, axes[axis].clone(), self.to[axis])).collect()
        } else {
            let is_bracketed = matches!(self.file.word_before(list.start), "(" | "{");
            let bare = text.trim_start_matches("dim3(").trim_end_matches(')');
            vec![self.replacement(self.file, list, if is_bracketed { bare } else { &text })]
        };
        self.through(self.site.block.clone(), text, variable, parts)
    }

    /// An expression of the launch that changes with its `parts`, which are in the definition of `variable` if it has one.
    pub fn through(
        &self,
        tokens: Range<usize>,
        text: String,
        variable: Option<Local>,
        parts: Vec<Change>,
    ) -> Change {
        let here = self.replacement(self.file, tokens, &text);
        match variable.map(|local| self.local_name(self.file, &local, &text)) {
            Some(None) => here,
            Some(name) => Change { name, parts, ..here },
            None => Change { parts, ..here },
        }
    }

    pub fn replacement(&self, file: &SourceFile, tokens: Range<usize>, text: &str) -> Change {
        Change { file: self.source.shared(file), tokens, text: text.into(), name: None, parts: Vec::new() }
    }

    /// For an expression that is known to be a constant.
    pub fn number(&self, file: &SourceFile, tokens: Range<usize>, new: u32) -> Change {
        let here = self.replacement(file, tokens.clone(), &new.to_string());
        if tokens.len() != 1 || file.tokens[tokens.start].kind != Kind::Word {
            return here;
        }
        let definition = match self.steady_local(file, tokens.clone()) {
            Some(local) => self
                .local_name(file, &local, &here.text)
                .map(|name| (name, self.number(file, local.initializer, new))),
            None if file.locals(tokens.start).is_some_and(|own| own.is_empty()) => {
                self.global(file.word(tokens.start), new)
            }
            None => None,
        };
        match definition {
            Some((name, part)) => Change { name: Some(name), parts: vec![part], ..here },
            None => here,
        }
    }

    /// The one local variable that the tokens are the name of, if it keeps its first value.
    pub fn steady_local(&self, file: &SourceFile, tokens: Range<usize>) -> Option<Local> {
        file.definition_around(tokens.start).filter(|_| tokens.len() == 1)?;
        let local = file.only_local(tokens.start)?;
        let is_static = file.head_has(local.name, &["static"]);
        let is_steady = self.sources.keeps_first_value(file, &local);
        let is_plain = !local.initializer.is_empty()
            && local.initializer.end <= tokens.start
            && local.initializer.clone().all(|at| file.tokens[at].kind != Kind::Directive);
        (is_steady && is_plain && !is_static && file.word_before(local.name) != "&").then_some(local)
    }

    fn local_name(&self, file: &SourceFile, local: &Local, becomes: &str) -> Option<Name> {
        let word = file.word(local.name);
        let function = file.definition_around(local.name)?;
        let is_in_directive = function.body.clone().any(|at| names_in_directive(file, at, word));
        if is_in_directive
            || !holds_any_size(file, local.name)
            || self.sources.macros_hide(file, function.body.clone(), &[word])
        {
            return None;
        }
        // An axis that keeps its size may be read by anything.
        let is_kept_axis = |at: usize| {
            let axis = AXES.iter().position(|own| file.word(at + 1) == "." && file.word(at + 2) == *own);
            axis.is_some_and(|axis| self.from[axis] == self.to[axis])
        };
        let uses =
            file.mentions_of(local).filter(|(at, mention)| *mention != Mention::Member && !is_kept_axis(*at));
        Some(Name {
            word: word.into(),
            defined_at: (file.path.clone(), local.name),
            becomes: format!("{becomes} for {:?}", self.to),
            uses: uses.map(|(at, _)| (file.path.clone(), at)).collect(),
        })
    }

    /// A macro or a constant with one definition, in a file that no other build can see.
    fn global(&self, word: &str, new: u32) -> Option<(Name, Change)> {
        let (mut definitions, mut uses): (Vec<(&SourceFile, usize)>, Vec<Place>) = (Vec::new(), Vec::new());
        for file in self.sources.files {
            for at in (0..file.tokens.len())
                .filter(|&at| file.word(at) == word || names_in_directive(file, at, word))
            {
                let is_macro = file.macros().iter().any(|own| own.token == at && own.name == word);
                let is_constant = file.word(at) == word
                    && file.definition_around(at).is_none()
                    && file.mention(at) == Mention::Declared;
                match is_macro || is_constant {
                    true => definitions.push((file, at)),
                    false => uses.push((file.path.clone(), at)),
                }
            }
        }
        let [(file, at)] = definitions[..] else { return None };
        let is_private = file.path.extension().is_some_and(|own| COMPILED.iter().any(|known| own == *known))
            && !self.source.shared_files.contains(&file.path)
            && self.source.outside_use.is_none()
            && !file.head_has(at, &["extern"])
            && !(at..file.tokens.len()).any(|later| may_include_unread_file(file, later));
        let part = match self.sources.macros_named(word) {
            _ if !is_private => return None,
            [own] => {
                let number = own.text.unbracketed(own.body());
                let (start, rest) = file.word(at).split_at(
                    file.word(at).find(&format!("{word} ")).or(file.word(at).find(&format!("{word}\t")))?
                        + word.len(),
                );
                let old = own.text.word(number.start);
                let is_first = rest.trim_start_matches([' ', '\t', '(']).starts_with(old);
                if number.len() != 1 || own.text.tokens[number.start].kind != Kind::Number || !is_first {
                    return None;
                }
                self.replacement(
                    file,
                    at..at + 1,
                    &format!("{start}{}", rest.replacen(old, &new.to_string(), 1)),
                )
            }
            _ if !holds_any_size(file, at) => return None,
            _ => self.number(file, Some(file.initializer_of(at)).filter(|own| !own.is_empty())?, new),
        };
        Some((
            Name { word: word.into(), defined_at: (file.path.clone(), at), becomes: new.to_string(), uses },
            part,
        ))
    }
}

/// Whether the variable's type is known to be wide enough.
fn holds_any_size(file: &SourceFile, name: usize) -> bool {
    let has = |words: &[&str]| file.head_has(name, words);
    (has(&INTEGER_TYPES) || has(&["dim3", "auto"])) && !has(&["char", "short"])
}

/// In another build, a header may read what is defined above it.
fn may_include_unread_file(file: &SourceFile, token: usize) -> bool {
    file.directive_name(token) == "include"
        && (file.condition_depth(token) > 0 || !file.word(token).contains('<'))
}

fn names_in_directive(file: &SourceFile, token: usize, word: &str) -> bool {
    let code = file.word(token).split("//").next().unwrap_or_default();
    file.tokens[token].kind == Kind::Directive && code.split(|c| !is_in_word(c)).any(|own| own == word)
}
