//! What the names of types and members stand for.

use super::{Definition, Kind, SourceFile, Sources};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

/// The words of types that hold nothing but numbers. CUDA's vectors add a digit to them.
const PLAIN_WORDS: &str = "const constexpr static extern register volatile __shared__ __restrict__ std :: bool char uchar \
    short ushort int uint long ulong longlong ulonglong unsigned signed float double half __half __nv_bfloat16 dim \
    size_t ptrdiff_t int8_t uint8_t int16_t uint16_t int32_t uint32_t int64_t uint64_t";

/// For each name, the numbers of the files that have it, each with something there.
type Places<T> = HashMap<String, Vec<(usize, T)>>;

/// An index of the declarations in all the files.
#[derive(Default)]
pub(super) struct Declared {
    /// The tokens after each `typedef` or `using`.
    aliases: Places<Range<usize>>,
    /// Positions among the file's definitions.
    functions: Places<usize>,
    /// The token of the name.
    members: Places<usize>,
    pub classes: BTreeSet<String>,
}

impl Declared {
    pub(super) fn of(files: &[Arc<SourceFile>]) -> Self {
        let mut declared = Self::default();
        for (number, file) in files.iter().enumerate() {
            for (position, own) in file.definitions().iter().enumerate() {
                declared.functions.entry(file.word(own.name).into()).or_default().push((number, position));
            }
            for token in 0..file.tokens.len() {
                match file.word(token) {
                    "typedef" | "using" => declared.add_alias(number, file, token),
                    "struct" | "class" | "union" => declared.add_class(number, file, token),
                    _ => {}
                }
            }
        }
        declared
    }

    fn add_alias(&mut self, number: usize, file: &SourceFile, keyword: usize) {
        let mut rest = file.outside_brackets(keyword..file.tokens.len());
        let Some(end) = rest.find(|&at| file.word(at) == ";") else { return };
        let names = match file.word(keyword) {
            "using" => Vec::from_iter(Some(keyword + 1).filter(|&name| file.word(name + 1) == "=")),
            _ => {
                let declarators = file.split_at_commas(keyword + 1..end, true).into_iter();
                declarators.filter_map(|own| declared_name(file, own)).collect()
            }
        };
        for name in names.into_iter().map(|at| file.word(at)) {
            self.aliases.entry(name.into()).or_default().push((number, keyword + 1..end));
        }
    }

    fn add_class(&mut self, number: usize, file: &SourceFile, keyword: usize) {
        let mut head = file.outside_brackets(keyword + 1..file.tokens.len());
        let end = head.find(|&at| matches!(file.word(at), "{" | ";" | ")" | "}" | "="));
        let is_parameter = matches!(file.word_before(keyword), "<" | ",");
        let opens_class = |&at: &usize| {
            file.word(at) == "{" && file.definition_around(at + 1) == file.definition_around(keyword)
        };
        let Some(opening) = end.filter(opens_class).filter(|_| !is_parameter) else { return };
        let is_word = |&at: &usize| file.tokens[at].kind == Kind::Word;
        let head = file.outside_brackets(keyword + 1..opening);
        let names = head.take_while(|&at| !matches!(file.word(at), ":" | "<")).filter(is_word);
        // Beside its name, there may be `__align__(16)`.
        self.classes.extend(names.filter(|&at| file.word(at + 1) != "(").map(|at| file.word(at).into()));
        let body = file.outside_brackets(opening + 1..file.partner(opening).unwrap_or(opening));
        let is_member = |&at: &usize| {
            matches!(file.word(at + 1), ";" | "," | "[" | "=" | "{")
                && !matches!(file.word(at), "const" | "operator")
        };
        for name in body.filter(is_word).filter(is_member) {
            self.members.entry(file.word(name).into()).or_default().push((number, name));
        }
    }
}

/// The `Rows` of `float Rows[4]`, and of `float (*Rows)[4]`.
fn declared_name(file: &SourceFile, declarator: Range<usize>) -> Option<usize> {
    let tokens = Vec::from_iter(file.outside_brackets(declarator));
    match tokens.iter().find(|&&at| file.word(at) == "(" && matches!(file.word(at + 1), "*" | "&")) {
        Some(&opening) => Some(file.partner(opening)? - 1),
        None => tokens
            .into_iter()
            .rfind(|&at| file.tokens[at].kind == Kind::Word && file.word(at) != "__attribute__"),
    }
}

pub(super) fn is_plain_word(word: &str) -> bool {
    let scalar = word.strip_suffix(['1', '2', '3', '4']).unwrap_or(word);
    PLAIN_WORDS.split_ascii_whitespace().any(|own| own == word || own == scalar)
}

impl<'a> Sources<'a> {
    fn found<'b, T: Clone>(
        &'b self,
        places: &'b Places<T>,
        name: &str,
    ) -> impl Iterator<Item = (&'a SourceFile, T)> + use<'a, 'b, T> {
        places.get(name).into_iter().flatten().map(|(number, own)| (&*self.files[*number], own.clone()))
    }

    pub fn functions_named(&self, name: &str) -> Vec<(&'a SourceFile, &'a Definition)> {
        let found = self.found(&self.declared().functions, name);
        found.map(|(file, position)| (file, &file.definitions()[position])).collect()
    }

    pub fn is_alias(&self, name: &str) -> bool {
        self.declared().aliases.contains_key(name)
    }

    /// The words of all members' initializers.
    pub(super) fn initializers_of_members(&self) -> impl Iterator<Item = &'a str> {
        let members = self.declared().members.values().flatten();
        members.flat_map(|&(number, name)| self.files[number].words(self.files[number].initializer_of(name)))
    }

    /// These words, and those of the functions, macros and aliases that they name, however indirectly.
    pub fn words_behind<'b>(&'b self, words: impl IntoIterator<Item = &'b str>) -> BTreeSet<&'b str> {
        let (mut unread, mut seen) = (Vec::from_iter(words), BTreeSet::new());
        while let Some(word) = unread.pop() {
            if !seen.insert(word) {
                continue;
            }
            for (file, own) in self.functions_named(word) {
                unread.extend(file.words(own.parameter_list.start..own.body.end));
            }
            for (file, tokens) in self.found(&self.declared().aliases, word) {
                unread.extend(file.words(tokens));
            }
            unread.extend(self.macros_named(word).iter().flat_map(|own| own.text.words(own.body())));
        }
        seen
    }

    /// The words of a type, with the project's aliases and macros followed.
    fn words_of_type<'b>(&'b self, file: &'b SourceFile, specifiers: Range<usize>) -> BTreeSet<&'b str> {
        let mut unread = Vec::from_iter(file.words(specifiers));
        let (mut seen, mut words) = (BTreeSet::new(), BTreeSet::new());
        while let Some(word) = unread.pop() {
            if !seen.insert(word) {
                continue;
            }
            for (file, tokens) in self.found(&self.declared().aliases, word) {
                unread.extend(file.outside_brackets(tokens).map(|at| file.word(at)));
            }
            let macros = self.macros_named(word);
            unread.extend(macros.iter().flat_map(|own| own.text.words(own.body())));
            if !self.is_alias(word) && macros.is_empty() && word != "=" {
                words.insert(word);
            }
        }
        words
    }

    /// Whether it is a number or one of CUDA's vectors, and so holds no address and no array.
    pub fn is_plain_type(&self, file: &SourceFile, specifiers: Range<usize>) -> bool {
        self.words_of_type(file, specifiers).into_iter().all(is_plain_word)
    }

    /// Whether the type has one of these words, be it through an alias or a macro.
    pub fn type_has(&self, file: &SourceFile, specifiers: Range<usize>, words: &[&str]) -> bool {
        self.words_of_type(file, specifiers).iter().any(|word| words.contains(word))
    }

    /// Whether a member with this name may still be an array after so many subscripts.
    pub fn may_be_array_member(&self, name: &str, subscripts: usize) -> bool {
        if !self.declared().members.contains_key(name) {
            return subscripts == 0 && !matches!(name, "x" | "y" | "z" | "w");
        }
        self.found(&self.declared().members, name).any(|(file, name)| {
            let brackets = file.outside_brackets(name + 1..file.tokens.len());
            let rank = brackets.take_while(|&at| file.word(at) == "[").count();
            subscripts < rank || subscripts == rank && self.may_have_array_type(file, name)
        })
    }

    /// A type from outside the project may be one.
    fn may_have_array_type(&self, file: &SourceFile, member: usize) -> bool {
        let head = file.head_before(member);
        let ends_type = |&at: &usize| file.word(at) == "*" || matches!(file.word(at + 1), "," | "[" | "=");
        let words = self.words_of_type(file, head.start..head.clone().find(ends_type).unwrap_or(head.end));
        let is_known = |word: &&str| {
            is_plain_word(word)
                || matches!(*word, "struct" | "{" | "*")
                || self.declared().classes.contains(*word)
        };
        file.word_before(member) != "*" && !words.iter().all(is_known)
    }

    /// Whether some struct of the project has a pointer or a reference with this name.
    pub(super) fn is_indirect_member(&self, name: &str) -> bool {
        let mut members = self.found(&self.declared().members, name);
        members.any(|(file, at)| matches!(file.word_before(at), "*" | "&" | "__restrict__"))
    }

    /// Whether every struct of the project that has such a member has it as a pointer.
    pub fn is_pointer_member(&self, name: &str) -> bool {
        let is_pointer = |(file, at): (&SourceFile, usize)| {
            matches!(file.word_before(at), "*" | "__restrict__") && file.word(at + 1) != "["
        };
        self.declared().members.contains_key(name)
            && self.found(&self.declared().members, name).all(is_pointer)
    }
}
