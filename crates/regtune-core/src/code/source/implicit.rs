//! The code that runs without being named: operators, constructors, destructors and members' initializers.
//!
//! None of it is followed to its class. A function that may use any class is taken to run that of all.

use super::{Definition, Kind, Mention, SourceFile, Sources};
use std::collections::BTreeSet;

/// Beginnings of the words by which code acts on more than its operands.
const ACTIONS: [&str; 11] = [
    "atomic",
    "printf",
    "asm",
    "__asm",
    "memcpy",
    "memset",
    "__st",
    "__sync",
    "__shfl",
    "__threadfence",
    "surf",
];

impl<'a> Sources<'a> {
    /// The words of what `function` may run so, and of all that those name.
    pub fn implicit_words(&self, file: &SourceFile, function: &Definition) -> BTreeSet<&str> {
        if !self.may_use_classes(file, function) {
            return BTreeSet::new();
        }
        let mut words = Vec::from_iter(self.initializers_of_members());
        for (file, own) in self.implicit_functions() {
            words.extend(file.words(own.parameter_list.start..own.body.end));
        }
        self.words_behind(words)
    }

    /// Whether that code may change more than the variables that it is used on.
    pub fn may_act_implicitly(&self, file: &SourceFile, function: &Definition) -> bool {
        let words = self.implicit_words(file, function);
        if words.is_empty() {
            return false;
        }
        let is_action = |word: &&str| ACTIONS.iter().any(|own| word.starts_with(own)) && !self.declares(word);
        let callees = words.iter().flat_map(|word| self.device_functions_named(word));
        let mut functions = self.implicit_functions().chain(callees);
        words.iter().any(is_action)
            || functions.any(|(file, own)| self.stores_through_pointer(file, own))
            || self.names_lasting_memory(&words)
    }

    fn names_lasting_memory(&self, words: &BTreeSet<&str>) -> bool {
        self.files.iter().any(|file| {
            let mut mentions = (0..file.tokens.len()).filter(|&at| words.contains(file.word(at)));
            mentions.any(|at| self.declares_lasting_memory(file, at))
        })
    }

    /// Whether the token names a new variable that all threads see, and that can change or holds an address.
    fn declares_lasting_memory(&self, file: &SourceFile, name: usize) -> bool {
        // As in `float (*rows)[4]`.
        let is_bracketed = file.word_before(name) == "*" && file.word(name.wrapping_sub(2)) == "(";
        let ends_declarator = matches!(file.word(name + 1), "[" | ";" | "," | "=" | "{" | "__attribute__");
        let may_be_declared = || file.word_before(name) == "," || file.mention(name) == Mention::Declared;
        let is_variable = is_bracketed || ends_declarator && may_be_declared();
        if !is_variable {
            return false;
        }
        let start = file.statement_start(if is_bracketed { name - 2 } else { name });
        let has = |words: &[&str]| self.type_has(file, start..name, words);
        let is_lasting = match file.definition_around(name) {
            Some(_) => has(&["static"]),
            None => has(&["__device__", "__managed__", "__shared__", "__constant__"]),
        };
        is_lasting && (has(&["*"]) || !has(&["const", "constexpr", "__constant__"]))
    }

    fn may_use_classes(&self, file: &SourceFile, function: &Definition) -> bool {
        let is_class = |word: &&str| {
            matches!(*word, "class" | "typename" | "struct") || self.declared().classes.contains(*word)
        };
        self.words_behind(file.words(function.head.start..function.body.end)).iter().any(is_class)
    }

    fn implicit_functions(&self) -> impl Iterator<Item = (&'a SourceFile, &'a Definition)> {
        let names = self.declared().classes.iter().map(String::as_str).chain(["operator"]);
        names.flat_map(|name| self.device_functions_named(name))
    }

    fn device_functions_named(&self, name: &str) -> Vec<(&'a SourceFile, &'a Definition)> {
        let mut functions = self.functions_named(name);
        functions
            .retain(|(file, own)| self.may_expand_to(file, own.head.clone(), &["__device__", "constexpr"]));
        functions
    }

    fn stores_through_pointer(&self, file: &SourceFile, function: &Definition) -> bool {
        let is_pointer = |name: &str| {
            let declares =
                |at: usize| file.word(at) == name && matches!(file.word_before(at), "*" | "__restrict__");
            name != "this" && (function.parameter_list.start..function.body.end).any(declares)
        };
        let leads_away = |at: usize| match file.word(at) {
            "*" => {
                let is_unary = file.tokens[at - 1].kind == Kind::Punctuation || file.word(at - 1) == "else";
                is_unary && (file.word(at + 1) != "this" || file.word(at + 2) == "->")
            }
            name if matches!(file.word(at + 1), "[" | "->") && is_pointer(name) => true,
            // A constructor may set a pointer itself.
            name => {
                self.is_indirect_member(name) && !(file.word(at + 1) == "=" && self.is_pointer_member(name))
            }
        };
        let is_store = |sign: usize| match file.word(sign) {
            // As far as the `p` of `++(*p)`.
            "++" | "--" => (file.head_before(sign).start..function.body.end.min(sign + 4)).any(leads_away),
            "==" | "!=" => false,
            word => word.ends_with('=') && file.head_before(sign).any(leads_away),
        };
        function.body.clone().any(is_store)
    }
}
