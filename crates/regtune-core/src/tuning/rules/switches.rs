//! The code that another build may give a kernel. A proof on this build's PTX says nothing of it.
//!
//! Its words are collected from the kernel and from all the functions, macros and types that it
//! names, however indirectly. What they could do is then judged by those words.

use crate::code::ptx::Facts;
use crate::code::source::{Kind, Line, SourceFile};
use crate::tuning::KernelSource;
use std::collections::{BTreeMap, HashMap, HashSet};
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

/// Each word comes with its first place: "solver.cu:12".
#[derive(Default)]
pub struct Switches {
    /// Under an `#if`, or in a definition that one chooses.
    switched: BTreeMap<String, String>,
    /// In all the text. A constant can switch code off too.
    all: BTreeMap<String, String>,
    /// Variables that hold a part of the launch's shape, other than a global index.
    shape_variables: HashSet<String>,
}

/// A function's or a macro's text, or a type's definition.
#[derive(Clone)]
struct Piece<'a> {
    file: &'a SourceFile,
    tokens: Range<usize>,
    /// For a macro, whose text has no lines of its own.
    place: Option<String>,
    is_conditional: bool,
}

fn pieces_by_name(source: &KernelSource) -> HashMap<&str, Vec<Piece<'_>>> {
    let mut pieces: HashMap<&str, Vec<Piece>> = HashMap::new();
    for file in &source.files {
        let piece = |tokens: Range<usize>| Piece {
            file,
            is_conditional: file.condition_depth(tokens.start) > 0,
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
    }
    pieces
}

impl Switches {
    pub(super) fn of(source: &KernelSource, instances: &[Facts]) -> Self {
        let pieces = pieces_by_name(source);
        // Operators are called without being named, so the lines of the PTX add to the roots.
        let mut unread = vec![(source.name(), false)];
        let bodies = instances.iter().flat_map(|instance| &instance.bodies);
        for &(number, line) in bodies.flat_map(|body| &body.locations).collect::<HashSet<_>>() {
            let Some(file) = source.numbered.get(&number) else { continue };
            unread.extend(file.definition_at_line(Line(line)).map(|own| (file.word(own.name), false)));
        }
        let (mut switches, mut seen) = (Self::default(), HashSet::new());
        while let Some((name, is_switched)) = unread.pop() {
            if !seen.insert((name, is_switched)) {
                continue;
            }
            for piece in pieces.get(name).into_iter().flatten() {
                unread.extend(switches.read(piece, is_switched));
            }
        }
        switches
    }

    /// Returns the piece's words, each with whether it is switched.
    fn read<'a>(&mut self, piece: &Piece<'a>, is_switched: bool) -> Vec<(&'a str, bool)> {
        let Piece { file, tokens, .. } = piece;
        let mut words = Vec::new();
        for token in tokens.clone() {
            let is_include = file.directive_name(token) == "include";
            if file.tokens[token].kind == Kind::Directive && !is_include {
                continue;
            }
            let word = if is_include { "include" } else { file.word(token) };
            let is_nested =
                file.condition_depth(token) > file.condition_depth(tokens.start.saturating_sub(1));
            let is_switched = is_switched || piece.is_conditional || is_nested || is_include;
            let place = || piece.place.clone().unwrap_or_else(|| file.place(token));
            self.all.entry(word.into()).or_insert_with(place);
            if is_switched {
                self.switched.entry(word.into()).or_insert_with(place);
            }
            if file.word(token + 1) == "="
                && self.is_part_of_shape(file, file.declaration_at(token).initializer)
            {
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

    /// The same for ordering memory, in a kernel that here has a barrier or not.
    pub fn hidden_ordering(&self, synchronises: bool) -> Option<String> {
        let beginnings = [&ORDERING[..], if synchronises { &[] } else { &COOPERATION[..2] }].concat();
        self.hidden(&beginnings, |word| word.starts_with("atomic"))
    }

    /// Why code that has only floats here may have doubles in another build.
    pub fn hidden_doubles(&self) -> Option<String> {
        self.switched.get("double").map(|place| format!("another build may use the `double` at {place}"))
    }

    pub fn may_hide_stores(&self) -> bool {
        self.switched
            .keys()
            .any(|word| word.ends_with('=') && !matches!(word.as_str(), "==" | "!=") || word == "++")
    }

    pub fn may_hide_bounds_check(&self) -> bool {
        ["if", "return", "<", ">"].iter().any(|word| self.switched.contains_key(*word))
    }

    pub fn may_hide_numbers(&self) -> bool {
        self.switched.keys().any(|word| word.starts_with(|c: char| c.is_ascii_digit()))
    }
}
