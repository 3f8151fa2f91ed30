//! What is done with a name where it stands, as far as the tokens around it show.

use super::{Definition, Kind, SourceFile};
use std::ops::Range;

const NO_TYPES: [&str; 9] = ["return", "else", "do", "case", "goto", "sizeof", "delete", "throw", "template"];
const ASSIGNMENTS: [&str; 11] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "++", "--"];

#[derive(Debug, PartialEq)]
pub enum Mention<'a> {
    /// It is a member of something, and so not the variable.
    Member,
    Declared,
    /// It, or a field of it, is assigned to or bound to a reference.
    Changed,
    /// Its address is taken, within the arguments of this function, if any.
    Addressed(&'a str),
    /// It is a whole argument of this function, which may take it by reference.
    Passed(&'a str),
    Read,
}

/// One declaration of a local variable.
pub struct Local {
    pub name: usize,
    /// After its `=`, or inside its brackets. Empty if there is none.
    pub initializer: Range<usize>,
    pub is_const: bool,
}

impl SourceFile {
    pub fn definition_around(&self, token: usize) -> Option<&Definition> {
        self.definitions().iter().find(|own| (own.parameter_list.start..own.body.end).contains(&token))
    }

    /// The bracket that is open at a token.
    pub fn bracket_around(&self, token: usize) -> Option<usize> {
        let mut at = token.checked_sub(1)?;
        loop {
            match self.word(at) {
                "(" | "[" | "{" => return Some(at),
                ")" | "]" | "}" => at = self.partner(at).unwrap_or(at).min(at),
                _ => {}
            }
            at = at.checked_sub(1)?;
        }
    }

    /// The function among whose arguments a token stands, past any casts. For `dim3 grid(n)` it is the
    /// type. Empty for a launch or none.
    pub fn callee_around(&self, token: usize) -> &str {
        let Some(opening) = self.bracket_around(token).filter(|&own| self.word(own) == "(") else {
            return "";
        };
        if self.word_before(opening) == ">"
            && self.word(opening.wrapping_sub(2)) == ">"
            && self.word(opening.wrapping_sub(3)) == ">"
        {
            return "";
        }
        match self.name_before(opening) {
            Some(name) if !self.word(name).ends_with("_cast") => {
                self.word(self.type_of(name).unwrap_or(name))
            }
            _ => self.callee_around(opening),
        }
    }

    /// The name of its type, where a local variable is declared.
    pub fn type_of(&self, name: usize) -> Option<usize> {
        let function = self.definition_around(name)?;
        if !function.body.contains(&name) || !self.is_declared(name) {
            return None;
        }
        let ends_type =
            |&at: &usize| matches!(self.word(at + 1), "(" | "{" | "=" | ",") && self.is_declared(at);
        self.name_before((self.statement_start(name)..=name).find(ends_type)?)
    }

    pub fn mention(&self, token: usize) -> Mention<'_> {
        let before = self.word_before(token);
        let mut end = token + 1;
        while self.word(end) == "." {
            end += 2;
        }
        let ends_value = |token: usize| {
            self.tokens.get(token).is_some_and(|own| own.kind != Kind::Punctuation) || self.word(token) == "]"
        };
        let after = [0, 1, 2].map(|step| self.word(end + step));
        let two_before = self.word(token.wrapping_sub(2));
        let is_shifted = matches!(after, ["<", "<", "="] | [">", ">", "="] | ["<", "<=", _] | [">", ">=", _]);
        // In `Policy<Rank<2>> name(...)`, the same two signs end a type.
        let is_streamed =
            before == ">" && two_before == ">" && !matches!(self.word(token + 1), "(" | "{" | "=");
        let is_referred = matches!(before, "=" | "?" | ":" | "(") && self.may_be_referred_to(token);
        if matches!(before, "." | "->") {
            Mention::Member
        } else if !is_streamed && self.is_declared(token) {
            Mention::Declared
        } else if ASSIGNMENTS.contains(&after[0])
            || matches!(before, "++" | "--")
            || is_shifted
            || is_streamed
            || is_referred
        {
            Mention::Changed
        } else if before == "&" && two_before != "&" && !ends_value(token.wrapping_sub(2)) && after[0] != "["
        {
            Mention::Addressed(self.callee_around(token))
        } else if matches!(before, "(" | ",") && matches!(after[0], ")" | ",") {
            Mention::Passed(self.callee_around(token))
        } else {
            Mention::Read
        }
    }

    /// As in `int &side = tall ? h : w;`, `auto &[w, h] = size;` and `(tall ? h : w) += 2;`.
    pub(super) fn may_be_referred_to(&self, token: usize) -> bool {
        let mut whole = token;
        while let Some(opening) = self.bracket_around(whole).filter(|&own| self.word(own) == "(") {
            if self.name_before(opening).is_some_and(|name| !self.word(name).ends_with("_cast")) {
                return false;
            }
            let after = self.partner(opening).map_or("", |closing| self.word(closing + 1));
            if after.ends_with('=') && ASSIGNMENTS.contains(&after) {
                return true;
            }
            whole = opening;
        }
        let sign = self
            .outside_brackets(self.statement_start(whole)..whole)
            .filter(|&at| self.word(at) == "=")
            .last();
        sign.is_some_and(|sign| {
            let declared = sign.wrapping_sub(1);
            self.word_before(self.partner(declared).unwrap_or(declared)) == "&"
        })
    }

    /// Whether a type stands before it, or a comma in a list that starts with one.
    fn is_declared(&self, token: usize) -> bool {
        let Some(before) = (0..token).rfind(|&at| !matches!(self.word(at), "*" | "&" | "const")) else {
            return false;
        };
        let has_type = self.tokens[before].kind == Kind::Word && !NO_TYPES.contains(&self.word(before));
        if before + 1 == token && has_type {
            return true;
        }
        if self.word(before) == "(" {
            // `void (*name)(int)`
            return before + 1 < token && self.word(token + 1) == ")" && self.word(token + 2) == "(";
        }
        if !matches!(self.word(token + 1), "=" | "(" | "{" | "[" | "," | ";" | ")" | ":") {
            return false;
        }
        let bracket = self.bracket_around(token);
        if self.word(before) == "," {
            let first = self.statement_start(token);
            let declares_first =
                (first + 1..before).take_while(|&at| !matches!(self.word(at), "," | "=" | "("));
            let is_statement =
                bracket.is_none_or(|own| self.word(own) == "{" || self.word_before(own) == "for");
            return is_statement && declares_first.last().is_some_and(|name| self.is_declared(name));
        }
        // `a * b` is a product unless only words of a type lead up to it.
        let type_end =
            if self.word(before) == ">" { self.name_before(before + 1) } else { has_type.then_some(before) };
        let Some(type_end) = type_end else { return false };
        let is_type_word = |at: usize| {
            self.tokens[at].kind == Kind::Word && !NO_TYPES.contains(&self.word(at)) || self.word(at) == "::"
        };
        let Some(lead) = (0..type_end).rfind(|&at| !is_type_word(at)) else { return true };
        let in_parameters = bracket.and_then(|own| self.partner(own)).is_some_and(|closing| {
            self.word(closing) == ")"
                && matches!(self.word(closing + 1), "{" | "const" | "->" | "noexcept" | "mutable")
        });
        let in_condition =
            bracket.is_some_and(|own| matches!(self.word_before(own), "if" | "while" | "switch"));
        match self.word(lead) {
            "(" | "," => in_parameters && !in_condition || self.word(token + 1) == "=",
            ";" | "{" | "}" => true,
            _ => self.tokens[lead].kind == Kind::Directive,
        }
    }

    pub(super) fn statement_start(&self, token: usize) -> usize {
        let (mut at, least) = (token, self.bracket_around(token).map_or(0, |own| own + 1));
        while at > least && self.word(at - 1) != ";" && self.tokens[at - 1].kind != Kind::Directive {
            at -= 1;
            if self.word(at) == "}" && self.word(at + 1) != "," {
                return at + 1;
            }
            at = self.partner(at).unwrap_or(at).min(at);
        }
        at
    }

    /// After the name's `=`, or inside its brackets. Empty if there is neither.
    pub fn initializer_of(&self, name: usize) -> Range<usize> {
        let start = name + 2;
        let mut end = start;
        if self.word(name + 1) == "=" {
            while !matches!(self.word(end), "," | ";" | ")" | "}" | "") {
                end = self.partner(end).unwrap_or(end).max(end) + 1;
            }
        } else if matches!(self.word(name + 1), "(" | "{") {
            end = self.partner(name + 1).unwrap_or(start).max(start);
        }
        start..end
    }

    pub fn declaration_at(&self, name: usize) -> Local {
        let head: Vec<&str> = self.words(self.statement_start(name)..name).collect();
        let is_const = head.iter().any(|word| matches!(*word, "const" | "constexpr"))
            && !head.contains(&"*")
            && !head.contains(&"&");
        Local { name, initializer: self.initializer_of(name), is_const }
    }

    /// The declarations in its function that the name at `token` may refer to; several if blocks
    /// nest or an `#if` chooses. None for a parameter, and empty for what is declared elsewhere.
    pub fn locals(&self, token: usize) -> Option<Vec<Local>> {
        let Some(function) = self.definition_around(token) else { return Some(Vec::new()) };
        let name = self.word(token);
        let mut locals = Vec::new();
        for at in (function.head.start..token).filter(|&at| self.word(at) == name) {
            if at < function.body.start {
                return None;
            }
            let Some(bracket) = self.bracket_around(at).filter(|_| self.mention(at) == Mention::Declared)
            else {
                continue;
            };
            if self.word(bracket) != "{" {
                return None;
            }
            if self.partner(bracket).is_none_or(|closing| closing > token) {
                locals.push(self.declaration_at(at));
            }
        }
        Some(locals)
    }

    /// The one local that the name can mean there. None if there may be several, or none.
    pub fn only_local(&self, token: usize) -> Option<Local> {
        let [local] = <[Local; 1]>::try_from(self.locals(token)?).ok()?;
        Some(local)
    }

    /// All that its block does with a local after declaring it.
    pub fn mentions_of(&self, local: &Local) -> impl Iterator<Item = (usize, Mention<'_>)> {
        let closing = self.bracket_around(local.name).and_then(|own| self.partner(own));
        let tokens = local.name + 1..closing.unwrap_or(self.tokens.len());
        tokens.filter(|&at| self.word(at) == self.word(local.name)).map(|at| (at, self.mention(at)))
    }

    /// For each function of this name that the file has, whether it can change an argument.
    pub(super) fn takes_references(&self, name: &str) -> Vec<bool> {
        let definitions = self.definitions().iter().filter(|own| self.word(own.name) == name);
        // Inside a function, `if (x) name(y);` is a call.
        let declared = self.declarations(name).into_iter().map(|own| own.parameter_list);
        let declared = declared.filter(|list| self.definition_around(list.start).is_none());
        let is_reference =
            |own: Range<usize>| self.word(own.start) != "const" && self.words(own).any(|word| word == "&");
        let lists = definitions.map(|own| own.parameter_list.clone()).chain(declared);
        lists.map(|list| self.split_at_commas(list, true).into_iter().any(is_reference)).collect()
    }

    /// For the text of a macro.
    pub(super) fn may_assign(&self) -> bool {
        ASSIGNMENTS.iter().chain(&["&", "cin"]).any(|word| self.has_word(word))
    }

    /// As in `name.part.clear()` and `name.pad<1>()`.
    pub(super) fn calls_method(&self, name: usize) -> bool {
        let fields = (name + 1..).step_by(2).take_while(|&at| self.word(at) == ".").count();
        let last = name + 2 * fields;
        let mut rest = (last + 1..).take_while(|&at| !matches!(self.word(at), ";" | ""));
        fields > 0
            && rest.find(|&at| self.word(at) == "(").is_some_and(|at| self.name_before(at) == Some(last))
    }

    pub fn is_enumerator(&self, token: usize) -> bool {
        let opens_enum = |brace: usize| self.head_has(brace, &["enum"]);
        matches!(self.word_before(token), "{" | ",") && self.bracket_around(token).is_some_and(opens_enum)
    }
}
