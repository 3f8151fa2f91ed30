//! Edits to the user's files, as a unified diff.

use super::{Project, TranslationUnit};
use anyhow::Result;
use regtune_core::code::source::EditSet;
use similar::TextDiff;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Patch {
    pub edits: EditSet,
    /// The units that include the edited files.
    pub units: Vec<Arc<TranslationUnit>>,
}

pub struct Diff {
    pub bytes: Vec<u8>,
    /// Where `patch -p1` applies it, as seen from the working folder.
    pub folder: PathBuf,
}

/// One file of a patch.
pub struct Edited {
    pub path: PathBuf,
    /// None for a new file.
    pub old: Option<Vec<u8>>,
    pub new: Vec<u8>,
}

impl Patch {
    /// In the order of their paths.
    pub fn files(&self) -> Vec<Edited> {
        let mut files = BTreeMap::new();
        for file in
            self.units.iter().flat_map(|unit| &unit.files).filter(|file| self.edits.changes(&file.path))
        {
            files.insert(&file.path, (Some(file.edited(&EditSet::default())), file.edited(&self.edits)));
        }
        for (path, contents) in &self.edits.whole_files {
            files.insert(path, (fs::read(path).ok(), contents.clone()));
        }
        let all = files.into_iter().map(|(path, (old, new))| Edited { path: path.clone(), old, new });
        all.filter(|file| file.old.as_ref() != Some(&file.new)).collect()
    }

    pub fn diff(&self, project: &Project) -> Result<Diff> {
        let files = self.files();
        let paths: Vec<PathBuf> = files.iter().map(|file| project.users_path(&file.path)).collect();
        let (base, mut diff) = (project.root.base_of(&paths), Vec::new());
        for (Edited { old, new, .. }, path) in files.iter().zip(&paths) {
            let path = path.strip_prefix(base)?;
            let old_name = if old.is_some() { header_name("a", path) } else { "/dev/null".into() };
            writeln!(diff, "--- {old_name}\n+++ {}", header_name("b", path))?;
            let [old, new] = [old.as_deref().unwrap_or_default(), new].map(lines);
            write_hunks(&old, &new, &mut diff)?;
        }
        Ok(Diff { bytes: diff, folder: project.root.way_to(base) })
    }
}

/// For patch and git, only a line feed ends a line.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

fn write_hunks(old: &[&[u8]], new: &[&[u8]], diff: &mut Vec<u8>) -> io::Result<()> {
    TextDiff::configure().newline_terminated(true).diff_slices(old, new).unified_diff().to_writer(diff)
}

/// Quoted as in C where it has anything but plain characters, which both patch and git read.
fn header_name(side: &str, path: &Path) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let bytes = path.as_os_str().as_encoded_bytes();
    let name: String =
        bytes
            .iter()
            .map(|byte| {
                if is_plain(byte) || *byte == b' ' {
                    char::from(*byte).into()
                } else {
                    format!("\\{byte:03o}")
                }
            })
            .collect();
    if bytes.iter().all(is_plain) { format!("{side}/{name}") } else { format!("\"{side}/{name}\"") }
}
