//! Function definitions and declarations. All positions are token numbers.

use super::{Kind, SourceFile};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// What stands before the name: `template <...> static __global__ void`.
    pub head: Range<usize>,
    pub name: usize,
    /// Inside the parentheses.
    pub parameter_list: Range<usize>,
    /// Inside the braces.
    pub body: Range<usize>,
}

pub struct Parameter {
    pub name: usize,
    /// With the name, without a default value.
    pub declaration: Range<usize>,
}

impl SourceFile {
    /// Those outside any other function.
    pub fn definitions(&self) -> Vec<Definition> {
        let (mut found, mut at) = (Vec::new(), 0);
        while at < self.tokens.len() {
            let definition = self.definition_with_body_at(at);
            at = definition.as_ref().map_or(at, |definition| definition.body.end) + 1;
            found.extend(definition);
        }
        found
    }

    pub fn definition_at_line(&self, line: usize) -> Option<Definition> {
        let mut definitions = self.definitions().into_iter();
        definitions.find(|definition| {
            (self.line(definition.head.start)..=self.line(definition.body.end)).contains(&line)
        })
    }

    fn definition_with_body_at(&self, brace: usize) -> Option<Definition> {
        let is_trailing = |token: &usize| {
            matches!(self.word(*token), "const" | "noexcept" | "override")
                || self.tokens[*token].kind == Kind::Directive
        };
        let closing = (0..brace).rev().find(|token| self.word(brace) != "{" || !is_trailing(token))?;
        let opening =
            self.partner(closing).filter(|_| self.word(brace) == "{" && self.word(closing) == ")")?;
        let name = self.name_before(opening)?;
        Some(Definition {
            head: self.head_before(name),
            name,
            parameter_list: opening + 1..closing,
            body: brace + 1..self.partner(brace)?,
        })
    }

    fn head_before(&self, name: usize) -> Range<usize> {
        let start = (0..name)
            .rev()
            .find(|&token| matches!(self.word(token), ";" | "{" | "}"))
            .map_or(0, |token| token + 1);
        (start..name).find(|&token| self.tokens[token].kind != Kind::Directive).unwrap_or(name)..name
    }

    /// The heads of the declarations, without a body, of functions with this name.
    pub fn declarations(&self, name: &str) -> Vec<Range<usize>> {
        let is_declared = |&token: &usize| {
            self.word(token) == name
                && self.word(token + 1) == "("
                && self.partner(token + 1).is_some_and(|closing| self.word(closing + 1) == ";")
        };
        (0..self.tokens.len()).filter(is_declared).map(|token| self.head_before(token)).collect()
    }

    /// None for a parameter without a name, and for all if the list depends on the preprocessor.
    pub fn parameters(&self, definition: &Definition) -> Vec<Option<Parameter>> {
        let is_plain = definition
            .parameter_list
            .clone()
            .all(|token| self.tokens[token].kind != Kind::Directive && self.word(token) != ".");
        let parameter = |tokens: Range<usize>| {
            let end = tokens.clone().find(|&token| self.word(token) == "=").unwrap_or(tokens.end);
            let name = end
                .checked_sub(1)
                .filter(|&name| is_plain && name > tokens.start && self.tokens[name].kind == Kind::Word)?;
            Some(Parameter { name, declaration: tokens.start..end })
        };
        self.split_at_commas(definition.parameter_list.clone(), true).into_iter().map(parameter).collect()
    }

    /// The `for`, `while` or `do` whose condition is on this line.
    pub fn loop_at_line(&self, line: usize) -> Option<usize> {
        let keyword = (0..self.tokens.len()).rev().find(|&token| {
            matches!(self.word(token), "for" | "while")
                && self
                    .partner(token + 1)
                    .is_some_and(|closing| (self.line(token)..=self.line(closing)).contains(&line))
        })?;
        let before_body = keyword.checked_sub(1).and_then(|brace| self.partner(brace)?.checked_sub(1));
        Some(before_body.filter(|&token| self.word(token) == "do").unwrap_or(keyword))
    }
}
