//! Function definitions and declarations. All positions are token numbers.

use super::{Kind, Line, SourceFile};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// What stands before the name: `template <...> static __global__ void`.
    pub head: Range<usize>,
    /// For an operator, the keyword `operator`.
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

pub struct TemplateParameter {
    pub name: usize,
    pub is_type: bool,
}

impl SourceFile {
    /// The `template <...>` that opens a head. It is empty if there is none.
    pub fn template_clause(&self, head: &Range<usize>) -> Range<usize> {
        let closes =
            |&token: &usize| self.word(token) == ">" && self.name_before(token + 1) == Some(head.start);
        let closing = head.clone().find(closes).filter(|_| self.word(head.start) == "template");
        head.start..closing.map_or(head.start, |closing| closing + 1)
    }

    /// None if one has no name, or is a pack or a template.
    pub fn template_parameters(&self, definition: &Definition) -> Option<Vec<TemplateParameter>> {
        let clause = self.template_clause(&definition.head);
        let parameter = |tokens: Range<usize>| {
            let end = tokens.clone().find(|&token| self.word(token) == "=").unwrap_or(tokens.end);
            let is_plain = !self.words(tokens.clone()).any(|word| matches!(word, "." | "template"));
            let name = end
                .checked_sub(1)
                .filter(|&name| name > tokens.start && self.tokens[name].kind == Kind::Word)?;
            let is_type = name == tokens.start + 1 && matches!(self.word(tokens.start), "class" | "typename");
            is_plain.then_some(TemplateParameter { name, is_type })
        };
        self.split_at_commas(clause.start + 2..clause.end.saturating_sub(1), true)
            .into_iter()
            .map(parameter)
            .collect()
    }

    pub fn definition_at_line(&self, line: Line) -> Option<Definition> {
        let holds_line =
            |definition: &&Definition| self.lines(definition.head.start, definition.body.end).contains(&line);
        self.definitions().iter().find(holds_line).cloned()
    }

    /// `weight`, or `operator()`.
    pub fn function_name(&self, definition: &Definition) -> &str {
        match self.word(definition.name) {
            "operator" => self.text(definition.name..definition.parameter_list.start - 1),
            name => name,
        }
    }

    pub fn head_before(&self, name: usize) -> Range<usize> {
        let ends_something_else = |&token: &usize| match self.word(token) {
            ";" | "{" | "}" => true,
            ":" => token > 0 && matches!(self.word(token - 1), "public" | "protected" | "private"),
            _ => false,
        };
        let start = (0..name).rfind(ends_something_else).map_or(0, |token| token + 1);
        (start..name).find(|&token| self.tokens[token].kind != Kind::Directive).unwrap_or(name)..name
    }

    /// Whether one of these words stands before the token in its declaration.
    pub fn head_has(&self, token: usize, words: &[&str]) -> bool {
        self.words(self.head_before(token)).any(|word| words.contains(&word))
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
}
