//! Lists a folder.

use std::fs;
use std::path::{Path, PathBuf};

/// Sorted by name. A folder that cannot be read has none.
pub fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let readable = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<PathBuf> = readable.map(|entry| entry.path()).collect();
    entries.sort();
    entries
}
