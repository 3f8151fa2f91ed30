//! The C++ reader and its edits.

mod edit_model;
mod edits;
mod functions;
mod mutations;
mod trees;

use regtune_core::code::source::{EditSet, SourceFile};

fn file(text: &str) -> SourceFile {
    SourceFile::new("src/k.cu".into(), text.as_bytes())
}

/// The first token that reads `word`.
fn token(file: &SourceFile, word: &str) -> usize {
    (0..file.tokens.len()).find(|&token| file.word(token) == word).unwrap()
}

fn edited(file: &SourceFile, sets: impl IntoIterator<Item = EditSet>) -> String {
    String::from_utf8(file.edited(&EditSet::merged(sets).unwrap())).unwrap()
}
