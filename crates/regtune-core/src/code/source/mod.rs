//! Finds kernels, loops and launches in CUDA source, and edits it without disturbing the rest.
//!
//! It works on tokens. The compiler's line information says where to look, and every edit is
//! compiled before it is used, so a construct that is misread costs a variant and nothing more.

mod definition;
mod launch;
mod tokens;

pub use definition::{Definition, Parameter, Signature};
pub use launch::LaunchSite;
pub use tokens::{Kind, Token};

use std::ops::Range;
use std::path::PathBuf;

pub struct SourceFile {
    pub path: PathBuf,
    /// One character for each byte of the file, so that any encoding comes back unchanged.
    text: String,
    pub tokens: Vec<Token>,
    /// For each bracket token, its partner.
    partners: Vec<Option<usize>>,
    line_starts: Vec<usize>,
}

/// New text for a range of a file. Its line ends are `\n`, whatever the file's are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TextEdit {
    pub path: PathBuf,
    pub span: Range<usize>,
    pub text: String,
}

impl SourceFile {
    pub fn new(path: PathBuf, bytes: &[u8]) -> Self {
        let text: String = bytes.iter().copied().map(char::from).collect();
        let tokens = tokens::scan(&text);
        let line_starts = [tokens::text_start(&text)]
            .into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1))
            .collect();
        Self { partners: tokens::partners(&text, &tokens), path, text, tokens, line_starts }
    }

    /// The file's bytes after those of `edits` that are for it. Insertions at one place keep their
    /// order, and an edit that several kernels ask for is made once.
    pub fn edited(&self, edits: &[TextEdit]) -> Vec<u8> {
        let mut own: Vec<&TextEdit> = Vec::new();
        for edit in edits.iter().filter(|edit| edit.path == self.path) {
            own.extend((!own.contains(&edit)).then_some(edit));
        }
        own.sort_by_key(|edit| (edit.span.start, edit.span.end));
        let line_end = if self.text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
            "\r\n"
        } else {
            "\n"
        };
        let (mut text, mut copied) = (String::new(), 0);
        for edit in own {
            text += &self.text[copied.min(edit.span.start)..edit.span.start];
            text += &edit.text.replace("\r\n", "\n").replace('\n', line_end);
            copied = copied.max(edit.span.end);
        }
        (text + &self.text[copied..])
            .chars()
            .map(|character| u8::try_from(character).unwrap_or(b'?'))
            .collect()
    }

    /// The text of a token; empty past the end.
    pub fn word(&self, token: usize) -> &str {
        self.tokens.get(token).map_or("", |token| &self.text[token.span.clone()])
    }

    /// Where a run of tokens, which is not empty, stands in the text.
    pub fn span(&self, tokens: Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].span.start..self.tokens[tokens.end - 1].span.end
    }

    pub fn text(&self, tokens: Range<usize>) -> &str {
        &self.text[self.span(tokens)]
    }

    pub fn has_word(&self, word: &str) -> bool {
        (0..self.tokens.len()).any(|token| self.word(token) == word)
    }

    /// `name`, with a number after it if the file uses it already.
    pub fn unused_name(&self, name: &str) -> String {
        let mut names = [name.into()].into_iter().chain((2..).map(|number| format!("{name}{number}")));
        names.find(|name| !self.has_word(name)).unwrap_or_default()
    }

    pub fn partner(&self, token: usize) -> Option<usize> {
        *self.partners.get(token)?
    }

    /// Counted from 1.
    pub fn line(&self, token: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= self.tokens[token].span.start)
    }

    fn line_start(&self, token: usize) -> usize {
        self.line_starts[self.line(token) - 1]
    }

    /// The white space that starts the token's line.
    /// The `//` comments just above a token, past any directives: each one's text, and the edit that removes its line.
    pub fn comments_above(&self, token: usize) -> Vec<(&str, TextEdit)> {
        let spans = self.line_starts[..self.line(token)].windows(2).rev().map(|pair| pair[0]..pair[1]);
        let lines = spans.map(|span| (self.text[span.clone()].trim(), span));
        let removal = |span| TextEdit { path: self.path.clone(), span, text: String::new() };
        lines
            .take_while(|(line, _)| line.starts_with("//") || line.starts_with('#'))
            .filter_map(|(line, span)| Some((line.strip_prefix("//")?.trim_start(), removal(span))))
            .collect()
    }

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

    pub fn is_start(&self, position: usize) -> bool {
        position == self.line_starts[0]
    }

    pub fn starts_line(&self, token: usize) -> bool {
        self.line_start(token) + self.indent(token).len() == self.tokens[token].span.start
    }

    /// The end of the token's line, if at most a `//` comment follows it there.
    pub fn blank_line_end(&self, token: usize) -> Option<usize> {
        let start = self.tokens[token].span.end;
        let rest = self.text[start..].split(['\r', '\n']).next()?;
        (rest.trim().is_empty() || rest.trim_start().starts_with("//")).then_some(start + rest.len())
    }

    pub fn replace(&self, tokens: Range<usize>, text: impl Into<String>) -> TextEdit {
        TextEdit { path: self.path.clone(), span: self.span(tokens), text: text.into() }
    }

    pub fn insert(&self, at: usize, text: impl Into<String>) -> TextEdit {
        TextEdit { path: self.path.clone(), span: at..at, text: text.into() }
    }

    /// Puts whole lines before a token, breaking its line only if something precedes it there.
    pub fn insert_lines(&self, token: usize, lines: &str) -> TextEdit {
        self.replace_with_lines(token..token, lines)
    }

    /// Puts whole lines in the place of some tokens.
    pub fn replace_with_lines(&self, tokens: Range<usize>, lines: &str) -> TextEdit {
        let blank = [' ', '\t'];
        let start = self.tokens[tokens.start].span.start;
        let end = if tokens.is_empty() { start } else { self.span(tokens.clone()).end };
        let rest = self.text[end..].trim_start_matches(blank);
        let ends_line = rest.starts_with(['\r', '\n']);
        let opening = if self.starts_line(tokens.start) { "" } else { "\n" };
        let closing = if ends_line { String::new() } else { format!("\n{}", self.indent(tokens.start)) };
        let span = self.text[..start].trim_end_matches(blank).len()..self.text.len() - rest.len();
        // A plain insertion leaves the next line as it is, and can share its place with others.
        if tokens.is_empty() && opening.is_empty() {
            return self.insert(span.start, format!("{lines}\n"));
        }
        TextEdit { path: self.path.clone(), span, text: format!("{opening}{lines}{closing}") }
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
        parts.extend((start < tokens.end).then_some(start..tokens.end));
        parts
    }

    /// The name before `token`, passing over template arguments between them.
    fn name_before(&self, token: usize) -> Option<usize> {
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
    pub fn preamble_end(&self, user: usize) -> usize {
        let opening = self.tokens.iter().take_while(|token| token.kind == Kind::Directive).count();
        let mut depths = vec![0];
        let mut lowest_after = Vec::new();
        for token in 0..user {
            let (name, depth) = (self.directive_name(token), depths[token]);
            depths.push(depth + i32::from(name.starts_with("if")) - i32::from(name == "endif"));
            lowest_after.push(depths[token + 1] - i32::from(name.starts_with("el")));
        }
        let stays_open = |count: &usize| lowest_after[*count..].iter().all(|&depth| depth >= depths[*count]);
        match (1..=opening.min(user)).rev().find(stays_open) {
            Some(count) => self
                .line_starts
                .iter()
                .copied()
                .find(|&start| start > self.tokens[count - 1].span.end)
                .unwrap_or(self.text.len()),
            None => self.line_starts[0],
        }
    }

    /// "include" for `#  include <x>`; empty for other tokens.
    pub fn directive_name(&self, token: usize) -> &str {
        let rest = self.word(token).strip_prefix('#').unwrap_or_default().trim_start();
        &rest[..rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len())]
    }
}
