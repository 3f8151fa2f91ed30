//! The names that a build gives their values, and the code that those values can switch off.

use crate::code::source::{Kind, SourceFile, Sources, looks_like_macro};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// Words that a constant expression can have besides names.
const CONSTANT_WORDS: [&str; 9] =
    ["true", "false", "bool", "int", "unsigned", "long", "float", "double", "static_cast"];

/// Macros that are defined by macros are followed this far.
const DEEPEST: usize = 8;

pub(super) struct BuildTime<'a> {
    sources: &'a Sources<'a>,
    /// Constants, enumerators and the parameters of templates.
    constants: HashSet<&'a str>,
    /// Those among them that are 0 or false here.
    zeros: HashSet<&'a str>,
    foreign: RefCell<HashMap<String, bool>>,
}

impl<'a> BuildTime<'a> {
    pub fn new(sources: &'a Sources<'a>) -> Self {
        Self { sources, constants: HashSet::new(), zeros: HashSet::new(), foreign: RefCell::default() }
    }

    pub fn add_constant(&mut self, file: &'a SourceFile, name: usize) {
        self.constants.insert(file.word(name));
        if is_zero(file, file.initializer_of(name)) {
            self.zeros.insert(file.word(name));
        }
    }

    /// Adds the local variables among the tokens that only rename a constant: `const bool loud = LEVEL > 1`.
    pub fn add_locals(&mut self, file: &'a SourceFile, tokens: Range<usize>) {
        for name in tokens.filter(|&at| file.word(at + 1) == "=") {
            let mut type_words = file.words(name.saturating_sub(3)..name);
            if type_words.any(|word| matches!(word, "const" | "constexpr" | "bool"))
                && self.is_constant(file, file.initializer_of(name), DEEPEST)
            {
                self.add_constant(file, name);
            }
        }
    }

    /// Whether it is a macro from the command line or from a header outside the project.
    pub fn is_foreign(&self, word: &str) -> bool {
        let is_standard = matches!(word, "NULL" | "NAN" | "INFINITY")
            || ["M_", "FLT_", "DBL_", "INT_", "UINT_", "CUDART_"].iter().any(|own| word.starts_with(own));
        if !looks_like_macro(word) || is_standard || !self.sources.macros_named(word).is_empty() {
            return false;
        }
        *self.foreign.borrow_mut().entry(word.into()).or_insert_with(|| !self.sources.declares(word))
    }

    /// The parts of `tokens` that a constant, an `assert` or a macro may drop or keep. They may overlap.
    pub fn switched_parts(&self, file: &SourceFile, tokens: &Range<usize>) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        for token in tokens.clone().filter(|&at| file.tokens[at].kind == Kind::Word) {
            if file.word(token + 1) == "(" && self.may_drop_arguments(file, token) {
                parts.push(token..file.partner(token + 1).unwrap_or(token));
            } else if self.decides(file, token) || self.may_be_zero(file, token) {
                parts.push(file.depends_on_statement(token, tokens));
            }
        }
        parts
    }

    fn decides(&self, file: &SourceFile, token: usize) -> bool {
        let is_fixed = |at: usize| {
            let is_measured_type = file.word(at.wrapping_sub(2)) == "sizeof";
            is_measured_type
                || CONSTANT_WORDS.contains(&file.word(at))
                || self.is_fixed(file.word(at), DEEPEST)
        };
        self.is_fixed(file.word(token), DEEPEST) && file.decides_alone(token, is_fixed)
    }

    /// A factor or a count of 0 removes code as a condition does.
    fn may_be_zero(&self, file: &SourceFile, token: usize) -> bool {
        let word = file.word(token);
        let is_operand = ["*", "&", "<"].contains(&file.word_before(token))
            || ["*", "&", ">"].contains(&file.word(token + 1));
        let is_zero_macro = || {
            self.sources.macros_in(file, token..token + 1).iter().any(|own| is_zero(&own.text, own.body()))
        };
        is_operand && (self.zeros.contains(word) || is_zero_macro() || self.is_foreign(word))
    }

    fn may_drop_arguments(&self, file: &SourceFile, callee: usize) -> bool {
        let asserts = |word: &str| word.to_lowercase().contains("assert") && word != "static_assert";
        let macros = self.sources.macros_in(file, callee..callee + 1);
        let chooses = macros.iter().filter(|own| own.takes_arguments).any(|own| {
            own.is_conditional
                || own.body().any(|at| asserts(own.text.word(at)) || self.decides(&own.text, at))
        });
        chooses || asserts(file.word(callee)) || self.is_foreign(file.word(callee))
    }

    fn is_fixed(&self, word: &str, depth: usize) -> bool {
        let mut definitions = self.sources.macros_named(word).iter();
        word == "sizeof"
            || self.constants.contains(word)
            || self.is_foreign(word)
            || depth > 0 && definitions.any(|own| self.is_constant(&own.text, own.body(), depth - 1))
    }

    fn is_constant(&self, file: &SourceFile, tokens: Range<usize>, depth: usize) -> bool {
        let mut names =
            tokens.clone().filter(|&at| file.tokens.get(at).is_some_and(|own| own.kind == Kind::Word));
        !tokens.is_empty()
            && names.all(|at| CONSTANT_WORDS.contains(&file.word(at)) || self.is_fixed(file.word(at), depth))
    }
}

fn is_zero(file: &SourceFile, tokens: Range<usize>) -> bool {
    let words: Vec<&str> = file.words(tokens).filter(|word| !matches!(*word, "(" | ")")).collect();
    let [word] = words[..] else { return false };
    word == "false" || word.trim_end_matches(['f', 'u', 'U']).parse() == Ok(0.0)
}
