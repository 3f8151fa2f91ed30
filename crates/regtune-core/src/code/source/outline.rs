//! Finds the functions of a file by their heads and braces.

use super::tree::Tree;
use super::{Definition, Kind, SourceFile};
use std::ops::Range;
use std::sync::OnceLock;

/// These take parentheses as a function's name does.
const SPECIFIERS: [&str; 9] = [
    "noexcept",
    "throw",
    "decltype",
    "alignas",
    "__align__",
    "__attribute__",
    "__declspec",
    "__launch_bounds__",
    "__maxnreg__",
];
const STATEMENTS: [&str; 6] = ["if", "constexpr", "for", "while", "switch", "catch"];

/// What stands outside any function, in the order of the file.
#[derive(Default)]
pub(super) struct Outline {
    definitions: Vec<Definition>,
    /// Those of the definitions, and of lambdas.
    bodies: Vec<Body>,
}

pub(super) struct Body {
    pub with_braces: Range<usize>,
    pub tree: OnceLock<Tree>,
}

impl SourceFile {
    /// Those outside any other function, with the members of classes.
    pub fn definitions(&self) -> &[Definition] {
        &self.outline().definitions
    }

    pub(super) fn body_around(&self, tokens: &Range<usize>) -> Option<&Body> {
        let bodies = &self.outline().bodies;
        let body = bodies.get(bodies.partition_point(|body| body.with_braces.end < tokens.end))?;
        (body.with_braces.start <= tokens.start).then_some(body)
    }

    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| {
            let (mut outline, mut at) = (Outline::default(), 0);
            while at < self.tokens.len() {
                let definition = self.definition_from(at);
                let body = match &definition {
                    Some(definition) => Some(definition.body.clone()),
                    None => self.lambda_body_after(at),
                };
                outline.definitions.extend(definition);
                if let Some(body) = body {
                    outline
                        .bodies
                        .push(Body { with_braces: body.start - 1..body.end + 1, tree: OnceLock::new() });
                    at = body.end;
                }
                at += 1;
            }
            outline
        })
    }

    /// The function whose parameters open at `token`, or whose name is the `operator` there.
    fn definition_from(&self, token: usize) -> Option<Definition> {
        let (name, opening) = match self.word(token) {
            "operator" => (token, self.parameters_of_operator(token)?),
            "(" => (self.name_before(token)?, token),
            _ => return None,
        };
        // In `struct ALIGNED(16) BOX {`, a macro stands where a function's name would.
        let names_class = name > 0 && matches!(self.word(name - 1), "struct" | "class" | "union");
        if names_class || SPECIFIERS.contains(&self.word(name)) || STATEMENTS.contains(&self.word(name)) {
            return None;
        }
        let closing = self.partner(opening)?;
        let body = self.body_after(closing)?;
        Some(Definition { head: self.head_before(name), name, parameter_list: opening + 1..closing, body })
    }

    fn parameters_of_operator(&self, keyword: usize) -> Option<usize> {
        // The first parentheses of `operator()` are part of its name.
        let after_symbol = keyword + 2;
        let end = (after_symbol..).find(|&token| matches!(self.word(token), "(" | ";" | "{" | "}" | ""))?;
        (self.word(end) == "(").then_some(end)
    }

    /// The body of the lambda whose captures end at `token`.
    fn lambda_body_after(&self, token: usize) -> Option<Range<usize>> {
        if self.word(token) != "]" {
            return None;
        }
        let has_parameters = self.word(token + 1) == "(";
        self.body_after(if has_parameters { self.partner(token + 1)? } else { token })
    }

    /// Inside the braces that follow a parameter list, past all that may stand between the two.
    pub(super) fn body_after(&self, parameters_end: usize) -> Option<Range<usize>> {
        let mut at = parameters_end + 1;
        loop {
            at = match self.word(at) {
                "{" => return Some(at + 1..self.partner(at)?),
                ":" => self.end_of_initialisers(at)?,
                "->" | "requires" => self.end_of_clause(at)?,
                "[" if self.word(at + 1) == "[" => self.partner(at)? + 1,
                word if SPECIFIERS.contains(&word) && self.word(at + 1) == "(" => self.partner(at + 1)? + 1,
                "const" | "volatile" | "&" | "noexcept" | "override" | "final" | "mutable" | "try" => at + 1,
                word if looks_like_macro(word) || self.tokens.get(at)?.kind == Kind::Directive => at + 1,
                _ => return None,
            };
        }
    }

    /// The brace after a trailing return type or a constraint.
    fn end_of_clause(&self, mut at: usize) -> Option<usize> {
        loop {
            match self.word(at) {
                "{" => return Some(at),
                "(" | "[" => at = self.partner(at)?,
                ";" | "}" | ")" | "]" | "" => return None,
                _ => {}
            }
            at += 1;
        }
    }

    /// The brace that opens a constructor's body. That of `member{1}` follows a name instead.
    fn end_of_initialisers(&self, colon: usize) -> Option<usize> {
        let mut brace = self.end_of_clause(colon)?;
        loop {
            let before = (colon..brace).rfind(|&token| self.tokens[token].kind != Kind::Directive)?;
            if matches!(self.word(before), ")" | "}" | ".") {
                return Some(brace);
            }
            brace = self.end_of_clause(self.partner(brace)? + 1)?;
        }
    }
}

/// Such as `NOEXCEPT`.
pub fn looks_like_macro(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_uppercase())
        && word.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}
