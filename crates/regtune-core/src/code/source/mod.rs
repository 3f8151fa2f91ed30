//! Finds kernels, loops and launches in CUDA source, and edits it without disturbing the rest.
//!
//! Tokens give the heads and braces of functions, and a tree gives what is inside a body. The
//! compiler's line information says where to look, and every edit is compiled before it is used.

mod analysis;
mod conditions;
mod constant;
mod definition;
mod edit_set;
mod editing;
mod expressions;
mod host_edits;
mod implicit;
mod lambdas;
mod launch;
mod loops;
mod outline;
mod position;
mod preprocessor;
mod sources;
mod tokens;
mod tree;
mod types;
mod variables;

pub use analysis::{Access, Analysis, Conduct, ForLoop, Storage, Variable, VariableId, is_builtin_function};
pub use definition::{Definition, Parameter, Signature, TemplateParameter};
pub use edit_set::{EditSet, Overlap};
pub use launch::LaunchSite;
pub use outline::looks_like_macro;
pub use position::{Line, Offset};
pub use preprocessor::Macro;
pub use sources::Sources;
pub use tokens::{Kind, Token};
pub use tree::{Node, NodeKind, Role, Unreadable};
pub use variables::{Local, Mention};

use outline::Outline;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::OnceLock;

pub struct SourceFile {
    pub path: PathBuf,
    /// One character for each byte of the file, so that any encoding comes back unchanged.
    text: String,
    pub tokens: Vec<Token>,
    /// For each bracket token, its partner.
    partners: Vec<Option<usize>>,
    line_starts: Vec<usize>,
    outline: OnceLock<Outline>,
    directives: OnceLock<preprocessor::Directives>,
}

impl SourceFile {
    pub fn new(path: PathBuf, bytes: &[u8]) -> Self {
        let text: String = bytes.iter().copied().map(char::from).collect();
        let tokens = tokens::scan(&text);
        let line_starts = [tokens::text_start(&text)]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Self {
            partners: tokens::partners(&text, &tokens),
            path,
            text,
            tokens,
            line_starts,
            outline: OnceLock::new(),
            directives: OnceLock::new(),
        }
    }

    /// The text of a token; empty past the end.
    pub fn word(&self, token: usize) -> &str {
        self.tokens.get(token).map_or("", |token| &self.text[token.span.clone()])
    }

    /// Where a run of tokens, which is not empty, stands in the text.
    fn span(&self, tokens: Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].span.start..self.tokens[tokens.end - 1].span.end
    }

    pub fn text(&self, tokens: Range<usize>) -> &str {
        &self.text[self.span(tokens)]
    }

    /// The white space and comments between a token and the one before it.
    pub fn gap(&self, token: usize) -> &str {
        let start = token.checked_sub(1).map_or(0, |before| self.tokens[before].span.end);
        &self.text[start..self.tokens[token].span.start]
    }

    pub fn has_word(&self, word: &str) -> bool {
        (0..self.tokens.len()).any(|token| self.word(token) == word)
    }

    pub fn words(&self, tokens: Range<usize>) -> impl Iterator<Item = &str> {
        tokens.map(|token| self.word(token))
    }

    /// Whether two runs of tokens, each in this file, are the same words.
    pub fn is_same_text(&self, first: Range<usize>, second: Range<usize>) -> bool {
        self.words(first).eq(self.words(second))
    }

    /// Without any parentheses around all of it.
    pub fn unbracketed(&self, mut tokens: Range<usize>) -> Range<usize> {
        while self.word(tokens.start) == "("
            && self.partner(tokens.start).is_some_and(|end| end + 1 == tokens.end)
        {
            tokens = tokens.start + 1..tokens.end - 1;
        }
        tokens
    }

    /// The tokens that stand in no bracket of the run. Of a pair of brackets, the opening one.
    pub fn outside_brackets(&self, tokens: Range<usize>) -> impl Iterator<Item = usize> {
        let next = |&at: &usize| Some(self.partner(at).unwrap_or(at).max(at) + 1);
        std::iter::successors(Some(tokens.start), next).take_while(move |&at| at < tokens.end)
    }

    /// The word before a token; empty at the start.
    pub fn word_before(&self, token: usize) -> &str {
        self.word(token.wrapping_sub(1))
    }

    /// For messages: "solver.cu:12".
    pub fn place(&self, token: usize) -> String {
        position::describe(&self.path, &self.line(token))
    }

    /// `name`, with a number after it if the file uses it already.
    pub fn unused_name(&self, name: &str) -> String {
        let mut names = [name.into()].into_iter().chain((2..).map(|number| format!("{name}{number}")));
        names.find(|name| !self.has_word(name)).unwrap_or_default()
    }

    pub fn partner(&self, token: usize) -> Option<usize> {
        *self.partners.get(token)?
    }

    pub fn line(&self, token: usize) -> Line {
        self.line_at(Offset(self.tokens[token].span.start))
    }

    fn line_at(&self, Offset(place): Offset) -> Line {
        Line(self.line_starts.partition_point(|&start| start <= place))
    }

    /// From the line of one token to that of another.
    pub fn lines(&self, first: usize, last: usize) -> RangeInclusive<Line> {
        self.line(first)..=self.line(last)
    }

    fn line_start(&self, token: usize) -> usize {
        self.line_starts[self.line(token).0 - 1]
    }

    /// The white space that starts the token's line.
    pub fn indent(&self, token: usize) -> &str {
        let line = &self.text[self.line_start(token)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    /// One level of indentation, as the file's first indented line has it.
    pub fn indent_step(&self) -> &str {
        let is_first_in_braces = |&token: &usize| {
            self.word(token - 1) == "{" && self.starts_line(token) && self.indent(token - 1).is_empty()
        };
        (1..self.tokens.len())
            .filter(is_first_in_braces)
            .map(|token| self.indent(token))
            .find(|indent| !indent.is_empty())
            .unwrap_or("    ")
    }

    pub fn starts_line(&self, token: usize) -> bool {
        self.line_start(token) + self.indent(token).len() == self.tokens[token].span.start
    }

    /// Splits a run of tokens at the commas outside brackets. With `angles`, `<` and `>` are brackets too.
    pub fn split_at_commas(&self, tokens: Range<usize>, angles: bool) -> Vec<Range<usize>> {
        let (mut parts, mut start, mut at, mut depth) = (Vec::new(), tokens.start, tokens.start, 0);
        while at < tokens.end {
            match self.word(at) {
                "(" | "[" | "{" => at = self.partner(at).unwrap_or(at),
                "<" if angles => depth += 1,
                ">" if angles => depth -= 1,
                "," if depth == 0 => parts.push(std::mem::replace(&mut start, at + 1)..at),
                _ => {}
            }
            at += 1;
        }
        if start < tokens.end {
            parts.push(start..tokens.end);
        }
        parts
    }

    /// The name before `token`, passing over template arguments between them.
    pub fn name_before(&self, token: usize) -> Option<usize> {
        let (mut at, mut depth) = (token.checked_sub(1)?, 0);
        while depth > 0 || self.word(at) == ">" {
            match self.word(at) {
                ">" => depth += 1,
                "<" => depth -= 1,
                ")" => at = self.partner(at)?,
                ";" | "{" | "}" => return None,
                _ => {}
            }
            at = at.checked_sub(1)?;
        }
        (self.tokens[at].kind == Kind::Word).then_some(at)
    }

    /// Where helpers can be declared so that `user` sees them: after the directives that open the
    /// file, but not inside a conditional that ends before `user`.
    pub fn preamble_end(&self, user: usize) -> Offset {
        let opening = self.tokens.iter().take_while(|token| token.kind == Kind::Directive).count();
        let mut depths = vec![0];
        let mut lowest_after = Vec::new();
        for token in 0..user {
            let (name, depth) = (self.directive_name(token), depths[token]);
            depths.push(depth + i32::from(name.starts_with("if")) - i32::from(name == "endif"));
            lowest_after.push(depths[token + 1] - i32::from(name.starts_with("el")));
        }
        let stays_open = |count: &usize| lowest_after[*count..].iter().all(|&depth| depth >= depths[*count]);
        // A file whose other branches hold bare statements is also included where nothing may be declared.
        let follows_include = |count: &usize| {
            self.directive_name(count - 1) == "include" && self.bracket_around(count - 1).is_none()
        };
        let in_own_branch =
            || (opening + 1..=user).filter(|_| depths[opening] > 0).filter(follows_include).find(stays_open);
        let Some(count) = (1..=opening.min(user)).rev().find(stays_open).or_else(in_own_branch) else {
            return Offset(self.line_starts[0]);
        };
        let next_line = self.line_starts.iter().find(|&&start| start > self.tokens[count - 1].span.end);
        Offset(next_line.copied().unwrap_or(self.text.len()))
    }

    /// "include" for `#  include <x>`; empty for other tokens.
    pub fn directive_name(&self, token: usize) -> &str {
        let rest = self.word(token).strip_prefix('#').unwrap_or_default().trim_start();
        &rest[..rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len())]
    }
}
