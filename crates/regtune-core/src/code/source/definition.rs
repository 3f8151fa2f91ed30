//! Function definitions and declarations. All positions are token numbers.

use super::{Kind, Line, SourceFile};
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

/// A function's head, which ends at its name, and its parameters.
pub struct Signature {
    pub head: Range<usize>,
    pub parameter_list: Range<usize>,
}

/// What tells functions with one name apart.
pub struct Identity {
    scope: Vec<String>,
    /// The words of each, with its name if it has one.
    parameters: Vec<Vec<String>>,
}

impl Identity {
    /// A declaration may leave its parameters' names out, or have others.
    pub fn declares(&self, definition: &Self) -> bool {
        let same_type = |(own, defined): (&Vec<String>, &Vec<String>)| {
            let named = defined.split_last().map_or(&[][..], |(_, type_words)| type_words);
            own.starts_with(named) && own.len() <= defined.len()
        };
        self.scope == definition.scope
            && self.parameters.len() == definition.parameters.len()
            && self.parameters.iter().zip(&definition.parameters).all(same_type)
    }
}

impl Definition {
    pub fn signature(&self) -> Signature {
        Signature { head: self.head.clone(), parameter_list: self.parameter_list.clone() }
    }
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

    pub fn definition_at_line(&self, line: Line) -> Option<Definition> {
        let mut definitions = self.definitions().into_iter();
        definitions.find(|definition| self.lines(definition.head.start, definition.body.end).contains(&line))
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

    /// The declarations, without a body, of functions with this name.
    pub fn declarations(&self, name: &str) -> Vec<Signature> {
        let declaration = |token: usize| {
            let closing = self.partner(token + 1).filter(|&closing| {
                self.word(token) == name && self.word(token + 1) == "(" && self.word(closing + 1) == ";"
            })?;
            // A call has no type before it.
            let before = token.checked_sub(1)?;
            let has_type = self.word(before) == ")"
                || self.tokens[before].kind == Kind::Directive
                || self.tokens[before].kind == Kind::Word && !matches!(self.word(before), "return" | "else");
            has_type.then(|| Signature { head: self.head_before(token), parameter_list: token + 2..closing })
        };
        (0..self.tokens.len()).filter_map(declaration).collect()
    }

    pub fn identity(&self, signature: &Signature) -> Identity {
        let name = signature.head.end;
        let encloses = |&token: &usize| {
            self.word(token) == "{" && self.partner(token).is_some_and(|closing| closing > name)
        };
        let namespace = |brace: usize| {
            let head = self.head_before(brace);
            let keyword = head.clone().find(|&token| self.word(token) == "namespace")?;
            Some(keyword + 1..head.end)
        };
        let qualifiers = (1..=name / 2).take_while(|step| self.word(name + 1 - 2 * step) == "::").count();
        let path =
            (0..name).filter(encloses).filter_map(namespace).flatten().chain(name - 2 * qualifiers..name);
        let words = |tokens: Range<usize>| {
            let words = tokens.map(|token| self.word(token)).take_while(|word| *word != "=");
            words
                .filter(|word| *word != "const" && !word.to_lowercase().contains("restrict"))
                .map(String::from)
                .collect()
        };
        Identity {
            scope: path
                .map(|token| self.word(token))
                .filter(|word| *word != "::")
                .map(String::from)
                .collect(),
            parameters: self
                .split_at_commas(signature.parameter_list.clone(), true)
                .into_iter()
                .map(words)
                .collect(),
        }
    }

    /// None for a parameter without a name, and for all if the list depends on the preprocessor.
    pub fn parameters(&self, definition: &Definition) -> Vec<Option<Parameter>> {
        let is_plain = (definition.parameter_list.start..definition.body.start)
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
    pub fn loop_at_line(&self, line: Line) -> Option<usize> {
        let keyword = (0..self.tokens.len()).rev().find(|&token| {
            matches!(self.word(token), "for" | "while")
                && self.partner(token + 1).is_some_and(|closing| self.lines(token, closing).contains(&line))
        })?;
        let before_body = keyword.checked_sub(1).and_then(|brace| self.partner(brace)?.checked_sub(1));
        Some(before_body.filter(|&token| self.word(token) == "do").unwrap_or(keyword))
    }
}
