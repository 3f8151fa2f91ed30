//! Macros, and which text another build may leave out. Nothing is expanded or evaluated.

use super::{Kind, Mention, SourceFile};
use crate::code::names::is_in_word;
use std::ops::Range;

pub struct Macro {
    pub name: String,
    pub takes_arguments: bool,
    /// All that follows its name.
    pub text: SourceFile,
    /// It is defined under an `#if`, so another build may give it another meaning.
    pub is_conditional: bool,
    pub token: usize,
}

#[derive(Default)]
pub(super) struct Directives {
    macros: Vec<Macro>,
    /// For each token, how many `#if`s are open. An include guard does not count.
    depths: Vec<u32>,
    /// From each `#if` that has an `#else` or `#elif` to its `#endif`.
    alternatives: Vec<Range<usize>>,
    includes: Vec<usize>,
}

impl SourceFile {
    pub fn macros(&self) -> &[Macro] {
        &self.directives().macros
    }

    pub fn condition_depth(&self, token: usize) -> u32 {
        self.directives().depths[token]
    }

    /// Whether it stands in an `#if` that has several branches.
    pub(super) fn has_alternative(&self, token: usize) -> bool {
        self.directives().alternatives.iter().any(|own| own.contains(&token))
    }

    /// The `#include` lines that have the other file's name.
    pub(super) fn includes_of(&self, other: &Self) -> impl Iterator<Item = usize> {
        let name = other.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let names_it =
            move |&token: &usize| self.word(token).split(['"', '<', '>', '/']).any(|part| part == name);
        self.directives().includes.iter().copied().filter(names_it)
    }

    fn directives(&self) -> &Directives {
        self.directives.get_or_init(|| {
            let mut found = Directives::default();
            // Each open `#if`, with whether it has had another branch.
            let mut open: Vec<(usize, bool)> = Vec::new();
            let guard = self.include_guard();
            for token in 0..self.tokens.len() {
                match self.directive_name(token) {
                    "if" | "ifdef" | "ifndef" if Some(token) != guard => open.push((token, false)),
                    "else" | "elif" | "elifdef" | "elifndef" => {
                        if let Some((_, has_branches)) = open.last_mut() {
                            *has_branches = true;
                        }
                    }
                    "endif" => {
                        if let Some((start, true)) = open.pop() {
                            found.alternatives.push(start..token);
                        }
                    }
                    "define" => found.macros.push(self.macro_at(token, !open.is_empty())),
                    "include" => found.includes.push(token),
                    _ => {}
                }
                found.depths.push(open.len() as u32);
            }
            found
        })
    }

    /// The `#ifndef X` that opens the file, is followed by a bare `#define X`, and is closed at its end.
    fn include_guard(&self) -> Option<usize> {
        let first = (0..self.tokens.len()).find(|&token| self.directive_name(token) != "pragma")?;
        let is_pair =
            self.directive_name(first).starts_with("if") && self.directive_name(first + 1) == "define";
        if !is_pair || self.directive_name(self.tokens.len() - 1) != "endif" {
            return None;
        }
        let defined = self.macro_at(first + 1, false);
        let is_bare = matches!(defined.text.word(0), "" | "1");
        (is_bare && self.word(first).contains(&defined.name)).then_some(first)
    }

    fn macro_at(&self, token: usize, is_conditional: bool) -> Macro {
        let rest = self.word(token).split_once("define").map_or("", |(_, rest)| rest.trim_start());
        let (name, text) = rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()));
        // A `#` would start a directive of its own.
        let text = text.replace("\\\r\n", " ").replace("\\\n", " ").replace("##", " @ ").replace('#', " ");
        Macro {
            name: name.into(),
            takes_arguments: text.starts_with('('),
            text: SourceFile::new(self.path.clone(), text.as_bytes()),
            is_conditional,
            token,
        }
    }
}

impl Macro {
    /// The tokens of `text` that it expands to.
    pub fn body(&self) -> Range<usize> {
        let parameters_end = self.text.partner(0).filter(|_| self.takes_arguments);
        parameters_end.map_or(0, |closing| closing + 1)..self.text.tokens.len()
    }

    /// The functions that it hands its arguments to. One without arguments may be another name of any that it has.
    pub(super) fn callees_of_arguments(&self) -> Vec<&str> {
        let is_parameter = |word: &str| {
            word == "__VA_ARGS__" || self.text.words(0..self.body().start).any(|own| own == word)
        };
        let names = self.body().filter(|&at| self.text.tokens[at].kind == Kind::Word);
        if !self.takes_arguments {
            return names.map(|at| self.text.word(at)).collect();
        }
        let passed = names.filter(|&at| is_parameter(self.text.word(at))).map(|at| self.text.mention(at));
        passed.filter_map(|own| if let Mention::Passed(callee) = own { Some(callee) } else { None }).collect()
    }

    /// Whether it names `word`, or may paste it together with `##`.
    pub fn may_name(&self, word: &str) -> bool {
        let is_piece = |token: usize| {
            let is_pasted = self.text.word(token + 1) == "@" || self.text.word_before(token) == "@";
            is_pasted && (word.starts_with(self.text.word(token)) || word.ends_with(self.text.word(token)))
        };
        self.text.has_word(word) || (0..self.text.tokens.len()).any(is_piece)
    }
}
