//! A function's parameters and locals, and which of them a name means.

use super::Analysis;
use crate::code::source::{Kind, Node, NodeKind, Role};
use std::ops::{Index, Range};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VariableId(usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Parameter,
    Local,
    Shared,
    /// `extern __shared__`
    DynamicShared,
}

/// For `const float *rows[4] = {}`, the specifiers are `const float` and the declarator is `*rows[4]`.
pub struct Variable<'a> {
    pub name: usize,
    pub storage: Storage,
    /// None for a parameter.
    pub declaration: Option<Node<'a>>,
    pub specifiers: Range<usize>,
    pub declarator: Range<usize>,
    /// After its `=`, or with its brackets. Empty if there is none.
    pub initializer: Range<usize>,
    /// How many subscripts it is declared with.
    pub rank: usize,
    /// How many stars.
    pub pointer_depth: usize,
    pub is_reference: bool,
    /// It may be read or changed without being named.
    pub escapes: bool,
    pub scope_end: usize,
}

impl<'a> Index<VariableId> for Analysis<'a> {
    type Output = Variable<'a>;

    fn index(&self, VariableId(index): VariableId) -> &Variable<'a> {
        &self.variables[index]
    }
}

impl<'a> Analysis<'a> {
    pub fn variables(&self) -> impl DoubleEndedIterator<Item = VariableId> + use<> {
        (0..self.variables.len()).map(VariableId)
    }

    pub fn name_of(&self, variable: VariableId) -> &'a str {
        self.file.word(self[variable].name)
    }

    /// The one that this token declares or names.
    pub fn variable_at(&self, token: usize) -> Option<VariableId> {
        let is_member = matches!(self.file.word_before(token), "." | "->" | "::");
        self.variable_named(self.file.word(token), token).filter(|_| !is_member)
    }

    pub(super) fn variable_named(&self, name: &str, at: usize) -> Option<VariableId> {
        self.variables()
            .rfind(|&own| self.name_of(own) == name && (self[own].name..self[own].scope_end).contains(&at))
    }

    pub fn declared_in(&self, tokens: Range<usize>) -> impl Iterator<Item = VariableId> {
        self.variables().filter(move |&own| tokens.contains(&self[own].name))
    }

    /// The tokens that name it after its declaration, and the macros that do.
    pub fn mentions(&self, variable: VariableId) -> impl Iterator<Item = usize> {
        let Variable { name, scope_end, .. } = self[variable];
        (self.definition.body.start.max(name + 1)..scope_end).filter(move |&token| {
            self.variable_at(token) == Some(variable) || self.variables_in_macro(token).contains(&variable)
        })
    }

    /// The type of what a pointer or an array holds, where it is written out.
    pub fn element_type(&self, variable: VariableId) -> Option<String> {
        let own = &self[variable];
        let is_dropped = |word: &str| matches!(word, "const" | "static" | "extern" | "__shared__");
        let is_unusual = |word: &str| matches!(word, "volatile" | "auto" | "void" | "(");
        let is_simple = own.pointer_depth + own.rank.min(1) == 1 && !own.is_reference;
        let kept = |token| is_dropped(self.file.word(token)).then(String::new);
        let text = self.file.text_with(own.specifiers.clone(), kept);
        (is_simple && !self.file.words(own.specifiers.clone()).any(is_unusual)).then(|| text.trim().into())
    }

    /// For a pointer, whether what it points to is.
    pub fn is_const(&self, variable: VariableId) -> bool {
        self.file.words(self[variable].specifiers.clone()).any(|word| matches!(word, "const" | "constexpr"))
    }

    /// Whether it, or what it points to, holds nothing but numbers.
    pub fn is_plain(&self, variable: VariableId) -> bool {
        self.sources.is_plain_type(self.file, self[variable].specifiers.clone())
    }

    /// Whether it is an array that starts as `{}` or `{0}`.
    pub fn is_zeroed(&self, variable: VariableId) -> bool {
        let words = Vec::from_iter(self.file.words(self[variable].initializer.clone()));
        let is_zero = |word: &str| word.starts_with('0') && word.chars().all(|own| "0.fF".contains(own));
        self[variable].rank > 0
            && (words == ["{", "}"] || matches!(words[..], ["{", only, "}"] if is_zero(only)))
    }

    /// The token after the subscripts that follow a name, and their number.
    pub fn after_subscripts(&self, name: usize) -> (usize, usize) {
        let (mut end, mut count) = (name + 1, 0);
        while let Some(closing) = self.file.partner(end).filter(|_| self.file.word(end) == "[") {
            (end, count) = (closing + 1, count + 1);
        }
        (end, count)
    }

    /// Whether the members that are named from `dot` on may lead to an array, which stands for its address.
    pub fn ends_in_array(&self, mut dot: usize) -> bool {
        while self.file.word(dot) == "." && !self.sources.is_pointer_member(self.file.word(dot + 1)) {
            let (after, subscripts) = self.after_subscripts(dot + 1);
            if self.sources.may_be_array_member(self.file.word(dot + 1), subscripts) {
                return true;
            }
            dot = after;
        }
        false
    }

    /// Whether `&` takes the address of what starts here. After a parenthesis it may, since that may be a cast.
    pub fn is_addressed(&self, token: usize) -> bool {
        let file = self.file;
        let sign = (0..token).rfind(|&at| file.word(at) != "(").unwrap_or(0);
        let follows_value = || {
            matches!(file.word_before(sign), "&" | "]")
                || file.tokens[sign - 1].kind != Kind::Punctuation && file.word(sign - 1) != "return"
        };
        file.word(sign) == "&" && !follows_value()
    }

    pub(super) fn find_variables(&mut self) -> Result<(), String> {
        let file = self.file;
        for parameter in file.parameters(self.definition) {
            let place = || file.place(self.definition.name);
            let own = parameter.ok_or_else(|| format!("a parameter at {} has no plain name", place()))?;
            let Range { start, end } = own.declaration;
            let type_end =
                (start..own.name).find(|&at| matches!(file.word(at), "*" | "&")).unwrap_or(own.name);
            self.variables.push(self.variable(own.name, start..type_end, type_end..end, None));
        }
        for declaration in self.root.subtree().filter(|node| node.kind() == NodeKind::Declaration) {
            self.add_declaration(declaration)?;
        }
        for variable in self.variables() {
            let escapes = self.mentions(variable).any(|token| self.lets_escape(variable, token));
            self.variables[variable.0].escapes = escapes;
        }
        Ok(())
    }

    fn add_declaration(&mut self, declaration: Node<'a>) -> Result<(), String> {
        let (file, start) = (self.file, declaration.tokens().start);
        let unusual = || format!("the declaration at {} is not followed", file.place(start));
        let declarators: Vec<Node> =
            declaration.children().filter(|own| own.role() == Role::Declared).collect();
        let specifiers = start..declarators.first().ok_or_else(unusual)?.tokens().start;
        let has = |word: &str| self.sources.may_expand_to(file, specifiers.clone(), &[word]);
        let is_in_block =
            declaration.parent().is_some_and(|own| matches!(own.kind(), NodeKind::Block | NodeKind::For));
        let is_lasting = has("static") && !["__shared__", "const", "constexpr"].into_iter().any(has);
        let is_hidden = self.sources.macros_hide(file, specifiers.clone(), &["__shared__", "*", "&"])
            || self.sources.type_has(file, specifiers.clone(), &["[", "&"]);
        if !is_in_block || is_lasting || is_hidden || specifiers.is_empty() {
            return Err(unusual());
        }
        for declarator in declarators {
            let name = declarator.subtree().find(|own| own.kind() == NodeKind::Name).ok_or_else(unusual)?;
            let (tokens, name) = (declarator.tokens(), name.tokens().start);
            if file.words(tokens.start..name).any(|word| matches!(word, "(" | "[")) {
                return Err(unusual());
            }
            self.variables.push(self.variable(name, specifiers.clone(), tokens, Some(declaration)));
        }
        Ok(())
    }

    /// `rest` is its declarator with the initializer.
    fn variable(
        &self,
        name: usize,
        specifiers: Range<usize>,
        rest: Range<usize>,
        declaration: Option<Node<'a>>,
    ) -> Variable<'a> {
        let file = self.file;
        let has = |word: &str| file.words(specifiers.clone()).any(|own| own == word);
        let count = |sign: &str| file.words(rest.start..name).filter(|own| *own == sign).count();
        let (end, rank) = self.after_subscripts(name);
        Variable {
            name,
            storage: match (declaration, has("__shared__"), has("extern")) {
                (None, ..) => Storage::Parameter,
                (_, false, _) => Storage::Local,
                (_, true, false) => Storage::Shared,
                (_, true, true) => Storage::DynamicShared,
            },
            declaration,
            declarator: rest.start..end,
            initializer: if file.word(end) == "=" && end < rest.end {
                end + 1..rest.end
            } else {
                end..rest.end
            },
            rank,
            pointer_depth: count("*"),
            is_reference: count("&") > 0,
            escapes: false,
            scope_end: declaration.and_then(Node::parent).unwrap_or(self.root).tokens().end,
            specifiers,
        }
    }

    fn lets_escape(&self, variable: VariableId, token: usize) -> bool {
        let (file, own) = (self.file, &self[variable]);
        if self.variable_at(token) != Some(variable) {
            // A macro that only gives a value can hand out nothing but an array.
            return own.rank > 0;
        }
        let (mut end, subscripts) = self.after_subscripts(token);
        if own.pointer_depth > 0 && (subscripts > own.rank || file.word(end) == "->") {
            return false;
        }
        if self.ends_in_array(end) {
            return true;
        }
        while file.word(end) == "." {
            if self.sources.is_pointer_member(file.word(end + 1)) {
                return false;
            }
            (end, _) = self.after_subscripts(end + 1);
        }
        let is_argument = matches!(file.word_before(token), "(" | ",") && matches!(file.word(end), ")" | ",");
        let is_handed_over = is_argument && self.may_keep_argument(file.callee_around(token), variable);
        let is_bound = |other: &Variable| {
            other.initializer.contains(&token)
                && other.is_reference
                && file.bracket_around(token).is_none_or(|own| file.word(own) != "[")
        };
        subscripts < own.rank
            || self.is_addressed(token)
            || file.word(end) == "("
            || is_handed_over
            || self.variables.iter().any(is_bound)
    }
}
