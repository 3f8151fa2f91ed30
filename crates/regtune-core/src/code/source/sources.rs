//! What a name may mean, by all the files of a translation unit together.

use super::types::Declared;
use super::{Definition, Kind, Local, Macro, Mention, SourceFile};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// Outside the project, only these are known to take their arguments by value.
const BY_VALUE: &str = "if while for switch return sizeof assert dim3 int unsigned long size_t float double bool \
    printf fprintf sprintf snprintf to_string min max abs ceil floor sqrt pow log2 malloc calloc free memcpy memset vector";
/// The same for libraries with a C interface, by the beginnings of their names.
const BY_VALUE_LIBRARIES: [&str; 8] =
    ["cuda", "cuMem", "cublas", "cufft", "curand", "cusparse", "nccl", "MPI_"];

/// What a function's head can have besides macros, types and the words that start with two underscores.
const HEAD_WORDS: [&str; 7] = ["static", "extern", "inline", "constexpr", "friend", "void", "const"];

/// Headers that include each other are followed this far.
const DEEPEST_INCLUDE: usize = 8;

pub struct Sources<'a> {
    pub files: &'a [Arc<SourceFile>],
    macros: HashMap<&'a str, Vec<&'a Macro>>,
    /// Few rules need it.
    declared: OnceLock<Declared>,
}

impl<'a> Sources<'a> {
    pub fn new(files: &'a [Arc<SourceFile>]) -> Self {
        let mut macros: HashMap<&str, Vec<&Macro>> = HashMap::new();
        for own in files.iter().flat_map(|file| file.macros()) {
            macros.entry(&own.name).or_default().push(own);
        }
        Self { files, macros, declared: OnceLock::new() }
    }

    pub(super) fn declared(&self) -> &Declared {
        self.declared.get_or_init(|| Declared::of(self.files))
    }

    /// Its definitions, in all branches.
    pub fn macros_named(&self, name: &str) -> &[&'a Macro] {
        self.macros.get(name).map_or(&[], Vec::as_slice)
    }

    /// The macros that the tokens name, however indirectly.
    pub fn macros_in(&self, file: &SourceFile, tokens: Range<usize>) -> Vec<&'a Macro> {
        let mut unread: Vec<&str> = file.words(tokens).collect();
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        while let Some(name) = unread.pop() {
            if !seen.insert(name) {
                continue;
            }
            for &own in self.macros_named(name) {
                unread.extend(own.text.words(own.body()));
                found.push(own);
            }
        }
        found
    }

    /// Whether one of `words` is in a macro that the tokens name.
    pub fn macros_hide(&self, file: &SourceFile, tokens: Range<usize>, words: &[&str]) -> bool {
        self.macros_in(file, tokens).iter().any(|own| words.iter().any(|word| own.text.has_word(word)))
    }

    /// Whether one of `words` is among the tokens, or in a macro that they name.
    pub fn may_expand_to(&self, file: &SourceFile, tokens: Range<usize>, words: &[&str]) -> bool {
        file.words(tokens.clone()).any(|word| words.contains(&word)) || self.macros_hide(file, tokens, words)
    }

    /// A word of the head that the project does not define, and so may be a macro that means anything.
    pub fn foreign_word_in(&self, file: &SourceFile, head: &Range<usize>) -> Option<usize> {
        file.outside_brackets(file.template_clause(head).end..head.end).find(|&at| {
            let word = file.word(at);
            let is_known = HEAD_WORDS.contains(&word) || word.starts_with("__") || file.word(at + 1) == "::";
            file.tokens[at].kind == Kind::Word && !is_known && self.macros_named(word).is_empty()
        })
    }

    /// Whether it is the name of a variable, a parameter, a function or a type somewhere.
    pub fn declares(&self, name: &str) -> bool {
        self.files.iter().any(|file| {
            let mut mentions = (0..file.tokens.len()).filter(|&at| file.word(at) == name);
            mentions.any(|at| file.mention(at) == Mention::Declared || file.is_enumerator(at))
        })
    }

    /// Whether an `#if` with an `#else` includes the file, so that another build may get another one.
    pub fn is_one_of_alternatives(&self, file: &SourceFile) -> bool {
        let mut included = vec![file];
        for _ in 0..DEEPEST_INCLUDE {
            let mut includers = Vec::new();
            for other in self.files {
                let mut lines = included.iter().flat_map(|own| other.includes_of(own)).peekable();
                if lines.peek().is_some() {
                    includers.push(&**other);
                }
                if lines.any(|token| other.has_alternative(token)) {
                    return true;
                }
            }
            included = includers;
        }
        false
    }

    /// Whether the parameter or local variable at `token`, or the field of it that is named there, keeps its
    /// value from the token `since` on.
    pub fn stays_unchanged(
        &self,
        file: &SourceFile,
        function: &Definition,
        token: usize,
        since: usize,
    ) -> bool {
        let field_at = |at: usize| (file.word(at + 1) == ".").then(|| file.word(at + 2));
        let (name, field) = (file.word(token), field_at(token));
        let is_set_by_macro = self.macros_in(file, function.body.clone()).iter().any(|own| {
            own.body().any(|at| own.text.word(at) == name && own.text.mention(at) != Mention::Read)
        });
        // A lambda that is written earlier may run later.
        let first_lambda = function.body.clone().find(|&at| file.word(at) == "[" && file.word(at + 1) == "&");
        let is_harmless = |at: usize| {
            let is_late = at >= since || first_lambda.is_some_and(|own| own < at);
            // A struct's subscript may be any of its fields.
            let may_reach_field = file.word(at + 1) == "[" || file.calls_method(at);
            match file.mention(at) {
                Mention::Member => true,
                Mention::Declared => at < since && file.word_before(at) != "&",
                Mention::Addressed(_) => false,
                Mention::Changed => !is_late && !file.may_be_referred_to(at),
                Mention::Passed(callee) => !is_late || !self.may_change_arguments(callee),
                Mention::Read => !is_late || !may_reach_field,
            }
        };
        let is_other_field = |at: usize| {
            field.zip(field_at(at)).is_some_and(|(own, other)| own != other) && !file.calls_method(at)
        };
        let mut mentions =
            (function.parameter_list.start..function.body.end).filter(|&at| file.word(at) == name);
        !is_set_by_macro && mentions.all(|at| is_other_field(at) || is_harmless(at))
    }

    /// The same for all its life, as far as the tokens show.
    pub fn keeps_first_value(&self, file: &SourceFile, local: &Local) -> bool {
        let name = file.word(local.name);
        let may_change = |(_, mention): (usize, Mention)| match mention {
            Mention::Changed | Mention::Addressed(_) => true,
            Mention::Passed(callee) => self.may_change_arguments(callee),
            Mention::Member | Mention::Declared | Mention::Read => false,
        };
        let is_set_by_macro = || {
            let mut all = self.macros.values().flatten();
            all.any(|own| {
                own.body().any(|at| own.text.word(at) == name && own.text.mention(at) == Mention::Changed)
            })
        };
        local.is_const || !is_set_by_macro() && !file.mentions_of(local).any(may_change)
    }

    /// Whether only the GPU runs the function.
    pub fn is_device_only(&self, file: &SourceFile, function: &Definition) -> bool {
        file.words(function.head.clone()).any(|word| self.always_marks_device_code(word, DEEPEST_INCLUDE))
            && !self.may_expand_to(file, function.head.clone(), &["__host__"])
    }

    /// Portable code defines such a macro, or even `__device__` itself, as nothing for the host's compiler.
    fn always_marks_device_code(&self, word: &str, depth: usize) -> bool {
        let marks = |own: &&Macro| {
            own.text.words(own.body()).any(|word| self.always_marks_device_code(word, depth - 1))
        };
        match self.macros_named(word) {
            [] => matches!(word, "__device__" | "__global__"),
            definitions => depth > 0 && definitions.iter().all(marks),
        }
    }

    /// Whether a call of `callee` may change a variable that it is given. One that is not known may.
    pub fn may_change_arguments(&self, callee: &str) -> bool {
        let (mut unread, mut seen) = (vec![callee], BTreeSet::new());
        while let Some(callee) = unread.pop() {
            if callee.is_empty() || !seen.insert(callee) {
                continue;
            }
            let macros = self.macros_named(callee);
            for own in macros {
                if own.text.may_assign() {
                    return true;
                }
                unread.extend(own.callees_of_arguments());
            }
            if macros.is_empty() && self.function_may_change_arguments(callee) {
                return true;
            }
        }
        false
    }

    fn function_may_change_arguments(&self, callee: &str) -> bool {
        let verdicts: Vec<bool> = self.files.iter().flat_map(|file| file.takes_references(callee)).collect();
        if !verdicts.is_empty() {
            return verdicts.contains(&true);
        }
        let is_by_value = BY_VALUE.split_ascii_whitespace().any(|own| own == callee)
            || BY_VALUE_LIBRARIES.iter().any(|own| callee.starts_with(own));
        !is_by_value
    }
}
