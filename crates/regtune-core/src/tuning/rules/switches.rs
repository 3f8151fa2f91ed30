//! The code that another build may give a kernel. A proof on this build's PTX says nothing of it.
//!
//! Its words are collected from the kernel and from all the functions, macros and types that it
//! names, however indirectly. What they could do is then judged by those words.

use super::build_time::BuildTime;
use crate::code::ptx::Facts;
use crate::code::source::{Definition, Kind, Line, SourceFile, Sources, is_builtin_function};
use crate::tuning::KernelSource;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

/// Beginnings of words with which threads cooperate.
const COOPERATION: [&str; 11] = [
    "__syncthreads",
    "__syncwarp",
    "__shared__",
    "__shfl",
    "__ballot",
    "__any_sync",
    "__all_sync",
    "__activemask",
    "__match_",
    "__reduce_",
    "tiled_partition",
];
/// The same for ordering memory.
const ORDERING: [&str; 3] = ["__threadfence", "cudaGridDependency", "this_grid"];
/// Whole words that may hide either.
const OPAQUE: [&str; 9] =
    ["asm", "__asm__", "volatile", "sync", "cuda", "cub", "cooperative_groups", "__ldcv", "include"];
const SHAPE: [&str; 4] = ["threadIdx", "blockIdx", "blockDim", "gridDim"];

/// Stands for the name of a lambda or of an `operator()`.
const CLOSURE: &str = "[]";

/// Each word comes with its first place: "solver.cu:12".
#[derive(Default)]
pub struct Switches {
    /// Under an `#if` or a constant condition, in an `assert`, or in a definition that an `#if` chooses.
    switched: BTreeMap<String, String>,
    /// In all the text. A constant can switch code off too.
    all: BTreeMap<String, String>,
    /// The parts of the launch's shape in macros and callees, and shared memory in callees. Each with its owner.
    beyond_body: BTreeMap<String, String>,
    /// Variables that hold a part of the launch's shape, other than a global index.
    shape_variables: HashSet<String>,
    /// It names a macro from the command line or from a header outside the project.
    has_foreign_macro: bool,
    /// A function of a library that it calls.
    foreign_call: Option<String>,
    /// The words that are followed by arguments.
    called: BTreeSet<String>,
}

/// A function's or a macro's text, or the definition of a type or a constant.
#[derive(Clone)]
struct Piece<'a> {
    file: &'a SourceFile,
    tokens: Range<usize>,
    /// For a macro, whose text has no lines of its own.
    place: Option<String>,
    is_conditional: bool,
}

type Pieces<'a> = HashMap<&'a str, Vec<Piece<'a>>>;

/// The names of the constants and enumerators outside functions.
fn constants_of(file: &SourceFile) -> Vec<usize> {
    let is_constant = |&name: &usize| {
        file.definition_around(name).is_none()
            && (file.is_enumerator(name) || file.declaration_at(name).is_const)
    };
    (0..file.tokens.len())
        .filter(|&at| file.word(at + 1) == "=" && file.tokens[at].kind == Kind::Word)
        .filter(is_constant)
        .collect()
}

fn pieces_by_name<'a>(
    source: &'a KernelSource,
    sources: &Sources,
    build_time: &mut BuildTime<'a>,
) -> Pieces<'a> {
    let mut pieces = Pieces::new();
    let mut chosen = Vec::new();
    for file in &source.files {
        if file.path != source.file.path && sources.is_one_of_alternatives(file) {
            chosen.push(&file.path);
        }
        let piece = |tokens: Range<usize>| Piece {
            file,
            is_conditional: tokens.start < file.tokens.len() && file.condition_depth(tokens.start) > 0,
            tokens,
            place: None,
        };
        for definition in file.definitions() {
            pieces
                .entry(file.word(definition.name))
                .or_default()
                .push(piece(definition.parameter_list.start..definition.body.end));
        }
        for start in (0..file.tokens.len()).filter(|&at| matches!(file.word(at), "typedef" | "using")) {
            let end = (start..file.tokens.len()).find(|&at| file.word(at) == ";").unwrap_or(start + 1);
            let name = if file.word(start) == "using" { start + 1 } else { end - 1 };
            pieces.entry(file.word(name)).or_default().push(piece(start..end));
        }
        for name in constants_of(file) {
            build_time.add_constant(file, name);
            pieces.entry(file.word(name)).or_default().push(piece(file.initializer_of(name)));
        }
        for own in file.macros() {
            let (tokens, place) = (0..own.text.tokens.len(), Some(file.place(own.token)));
            pieces.entry(&own.name).or_default().push(Piece {
                file: &own.text,
                tokens,
                place,
                is_conditional: own.is_conditional,
            });
        }
    }
    // Code that is only there or not, as under `#ifdef __CUDACC__`, has no other form.
    for alternatives in pieces.values_mut() {
        if let [only] = &mut alternatives[..] {
            only.is_conditional &= only.place.is_some();
        }
        for piece in alternatives {
            piece.is_conditional |= chosen.contains(&&piece.file.path);
        }
    }
    pieces
}

impl Switches {
    pub(super) fn of(source: &KernelSource, instances: &[Facts]) -> Self {
        let sources = Sources::new(&source.files);
        let mut build_time = BuildTime::new(&sources);
        let mut pieces = pieces_by_name(source, &sources, &mut build_time);
        let Definition { parameter_list, body, .. } = &source.definition;
        let is_closure = source.closure.is_some();
        if is_closure {
            let tokens = parameter_list.start..body.end;
            pieces.insert(
                CLOSURE,
                vec![Piece { file: &source.file, tokens, place: None, is_conditional: false }],
            );
        }
        // Another build may make another instance.
        for parameter in source.file.template_parameters(&source.definition).into_iter().flatten() {
            if !parameter.is_type {
                build_time.add_constant(&source.file, parameter.name);
            }
        }
        // Operators are called without being named, so the lines of the PTX add to the roots.
        let mut unread = vec![(if is_closure { CLOSURE } else { source.name() }, false)];
        let bodies = instances.iter().flat_map(|instance| &instance.bodies);
        for &(number, line) in bodies.flat_map(|body| &body.locations).collect::<HashSet<_>>() {
            let Some(file) = source.numbered.get(&number) else { continue };
            // The rest of a lambda's function runs on the host.
            if is_closure
                && file.path == source.file.path
                && file.lines(parameter_list.start, body.end).contains(&Line(line))
            {
                continue;
            }
            unread.extend(file.definition_at_line(Line(line)).map(|own| (file.word(own.name), false)));
        }
        let (mut switches, mut seen) = (Self::default(), HashSet::new());
        while let Some((name, is_switched)) = unread.pop() {
            if !seen.insert((name, is_switched)) {
                continue;
            }
            for piece in pieces.get(name).into_iter().flatten() {
                build_time.add_locals(piece.file, piece.tokens.clone());
                let parts = build_time.switched_parts(piece.file, &piece.tokens);
                let words = switches.read(piece, is_switched, parts);
                if !std::ptr::eq(piece.file, &*source.file) || piece.tokens.end != source.definition.body.end
                {
                    let place = piece.place.clone().unwrap_or_else(|| piece.file.place(piece.tokens.start));
                    let (place, is_callee) =
                        (format!("the macro or function at {place}"), piece.place.is_none());
                    let telling = words
                        .iter()
                        .filter(|(word, _)| SHAPE.contains(word) || is_callee && *word == "__shared__");
                    switches.beyond_body.extend(telling.map(|(word, _)| ((*word).into(), place.clone())));
                }
                unread.extend(words);
            }
        }
        switches.has_foreign_macro = switches.all.keys().any(|word| build_time.is_foreign(word));
        let is_foreign = |word: &&String| {
            !pieces.contains_key(word.as_str()) && !is_builtin_function(word) && !sources.declares(word)
        };
        switches.foreign_call = switches.called.iter().find(is_foreign).cloned();
        // The compiler merges reads of one index, so the lines of the PTX need not show such code.
        let implicit = sources.implicit_words(&source.file, &source.definition);
        for word in SHAPE.into_iter().filter(|word| implicit.contains(word)) {
            switches.beyond_body.entry(word.into()).or_insert("a class".into());
        }
        switches
    }

    /// Returns the piece's words, each with whether it is switched. Those in `parts` are.
    fn read<'a>(
        &mut self,
        piece: &Piece<'a>,
        is_switched: bool,
        mut parts: Vec<Range<usize>>,
    ) -> Vec<(&'a str, bool)> {
        let Piece { file, tokens, .. } = piece;
        let mut words = Vec::new();
        parts.sort_by_key(|part| std::cmp::Reverse(part.start));
        let mut switched_until = 0;
        for token in tokens.clone() {
            while let Some(part) = parts.pop_if(|part| part.start <= token) {
                switched_until = switched_until.max(part.end);
            }
            let is_include = file.directive_name(token) == "include";
            if file.tokens[token].kind == Kind::Directive && !is_include {
                continue;
            }
            let word = if is_include { "include" } else { file.word(token) };
            let is_nested =
                file.condition_depth(token) > file.condition_depth(tokens.start.saturating_sub(1));
            let is_switched =
                is_switched || piece.is_conditional || is_nested || is_include || token < switched_until;
            let place = || piece.place.clone().unwrap_or_else(|| file.place(token));
            self.all.entry(word.into()).or_insert_with(place);
            if is_switched {
                self.switched.entry(word.into()).or_insert_with(place);
            }
            if word == "(" {
                self.called.extend(file.name_before(token).map(|name| file.word(name).to_owned()));
            }
            if file.word(token + 1) == "=" && self.is_part_of_shape(file, file.initializer_of(token)) {
                self.shape_variables.insert(word.into());
            }
            words.push((word, is_switched));
        }
        words
    }

    fn is_part_of_shape(&self, file: &SourceFile, value: Range<usize>) -> bool {
        let has = |name: &str| file.words(value.clone()).any(|word| word == name);
        let is_whole = has("blockDim") && (has("threadIdx") && has("blockIdx") || has("gridDim"));
        !is_whole && SHAPE.into_iter().any(has)
            || file.words(value.clone()).any(|word| self.shape_variables.contains(word))
    }

    fn hidden(&self, beginnings: &[&str], also_switched: impl Fn(&str) -> bool) -> Option<String> {
        let begins = |word: &str| beginnings.iter().any(|own| word.starts_with(own));
        let in_any = self.all.iter().find(|(word, _)| begins(word));
        let (word, place) = in_any.or_else(|| {
            self.switched.iter().find(|(word, _)| OPAQUE.contains(&word.as_str()) || also_switched(word))
        })?;
        Some(format!("another build may compile the `{word}` at {place} differently"))
    }

    /// Why threads that do not depend on their block here may do so in another build.
    pub fn hidden_use_of_block(&self) -> Option<String> {
        let sees_shape = |word: &str| SHAPE.contains(&word) || self.shape_variables.contains(word);
        self.hidden(&[&COOPERATION[..], &ORDERING].concat(), sees_shape)
    }

    /// Why a closure may notice which block its launcher gives it.
    pub fn use_of_threads(&self) -> Option<String> {
        let tells = |word: &str| {
            SHAPE.contains(&word)
                || matches!(word, "asm" | "team_rank" | "team_size")
                || COOPERATION.iter().any(|own| word.starts_with(own))
        };
        let (word, place) = self.all.iter().find(|(word, _)| tells(word))?;
        Some(format!("the `{word}` at {place} may depend on the block"))
    }

    /// Whether the threads of a Kokkos team may combine their values.
    pub fn reduces_in_team(&self) -> bool {
        // Libraries that are built on Kokkos do so out of sight.
        let is_library = |word: &String| word.starts_with("Kokkos") && word != "Kokkos";
        self.has_word_ending("_reduce") || self.has_word_ending("_scan") || self.all.keys().any(is_library)
    }

    pub fn has_word_ending(&self, ending: &str) -> bool {
        self.all.keys().any(|word| word.ends_with(ending))
    }

    pub fn may_cooperate(&self) -> bool {
        self.all.keys().any(|word| COOPERATION.iter().any(|own| word.starts_with(own)))
    }

    pub fn is_beyond_body(&self, word: &str) -> bool {
        self.beyond_body.contains_key(word)
    }

    /// Why the work of one block may not be given to another by rewriting the kernel's own body.
    pub fn hidden_use_of_grid(&self) -> Option<String> {
        let beyond = ["blockIdx", "gridDim", "__shared__"]
            .into_iter()
            .find_map(|word| self.beyond_body.get_key_value(word));
        if let Some((word, place)) = beyond {
            return Some(format!("{place} has a `{word}` of its own"));
        }
        let is_opaque = |word: &str| {
            OPAQUE.contains(&word) || word == "assert" || ORDERING.iter().any(|own| word.starts_with(own))
        };
        let (word, place) =
            self.all.iter().find(|(word, _)| is_opaque(word) || self.foreign_call.as_ref() == Some(word))?;
        Some(format!("the `{word}` at {place} may depend on which block runs it"))
    }

    /// The same as [`Self::hidden_use_of_block`] for ordering memory, in a kernel that here has a barrier or not.
    pub fn hidden_ordering(&self, synchronises: bool) -> Option<String> {
        let beginnings = [&ORDERING[..], if synchronises { &[] } else { &COOPERATION[..2] }].concat();
        self.hidden(&beginnings, |word| word.starts_with("atomic"))
    }

    /// Why code that has only floats here may have doubles in another build.
    pub fn hidden_doubles(&self) -> Option<String> {
        self.switched.get("double").map(|place| format!("another build may use the `double` at {place}"))
    }

    pub fn may_hide_stores(&self) -> bool {
        let assigns =
            |word: &str| word.ends_with('=') && !matches!(word, "==" | "!=") || matches!(word, "++" | "--");
        let writes = |word: &str| {
            ["atomic", "memset", "memcpy", "__st", "asm"].iter().any(|own| word.starts_with(own))
        };
        self.switched.keys().any(|word| assigns(word) || writes(word))
    }

    pub fn may_hide_bounds_check(&self) -> bool {
        ["if", "return", "<", ">"].iter().any(|word| self.switched.contains_key(*word))
    }

    pub fn may_hide_numbers(&self) -> bool {
        self.has_foreign_macro
            || self.switched.keys().any(|word| word.starts_with(|c: char| c.is_ascii_digit()))
    }
}
