//! Edits to the user's files, as a unified diff.

use super::{Project, TranslationUnit};
use anyhow::Result;
use regtune_core::code::source::{EditSet, Overlap, SourceFile};
use similar::TextDiff;
use std::collections::BTreeMap;
use std::io::Write;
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

impl Patch {
    pub fn extend(&mut self, other: &Self) -> Result<(), Overlap> {
        self.edits.merge(other.edits.clone())?;
        for unit in &other.units {
            self.units.extend((!self.units.iter().any(|own| Arc::ptr_eq(own, unit))).then(|| unit.clone()));
        }
        Ok(())
    }

    /// Each edited file with its new contents, in the order of their paths.
    pub fn files(&self) -> impl Iterator<Item = (&SourceFile, Vec<u8>)> {
        let files: BTreeMap<&Path, &SourceFile> = self
            .units
            .iter()
            .flat_map(|unit| &unit.files)
            .map(|file| (file.path.as_path(), &**file))
            .collect();
        files
            .into_values()
            .filter(|file| self.edits.changes(&file.path))
            .map(|file| (file, file.edited(&self.edits)))
    }

    pub fn diff(&self, project: &Project) -> Result<Diff> {
        let paths: Vec<PathBuf> = self.files().map(|(file, _)| project.users_path(&file.path)).collect();
        let (base, mut diff) = (project.root.base_of(&paths), Vec::new());
        for ((file, new), path) in self.files().zip(&paths) {
            let (path, old) = (path.strip_prefix(base)?, file.edited(&EditSet::default()));
            writeln!(diff, "--- {}\n+++ {}", header_name("a", path), header_name("b", path))?;
            TextDiff::from_lines(&old[..], &new[..]).unified_diff().to_writer(&mut diff)?;
        }
        Ok(Diff { bytes: diff, folder: project.root.way_to(base) })
    }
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
