//! Edits to the user's files, as a unified diff.

use super::{Project, TranslationUnit};
use anyhow::{Context, Result, ensure};
use regtune_core::source::{SourceFile, TextEdit};
use similar::TextDiff;
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Patch {
    pub edits: Vec<TextEdit>,
    /// The units that include the edited files.
    pub units: Vec<Arc<TranslationUnit>>,
}

impl Patch {
    pub fn extend(&mut self, other: &Self) {
        self.edits.extend_from_slice(&other.edits);
        for unit in &other.units {
            self.units.extend((!self.units.iter().any(|own| Arc::ptr_eq(own, unit))).then(|| unit.clone()));
        }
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
            .filter(|file| self.edits.iter().any(|edit| edit.path == file.path))
            .map(|file| (file, file.edited(&self.edits)))
    }

    /// What `patch -p1` applies in the working directory.
    pub fn diff(&self, project: &Project) -> Result<Vec<u8>> {
        let mut diff = Vec::new();
        for (file, new) in self.files() {
            let (path, old) = (file.path.strip_prefix(project.tree())?, file.edited(&[]));
            writeln!(diff, "--- {}\n+++ {}", header_name("a", path), header_name("b", path))?;
            TextDiff::from_lines(&old[..], &new[..]).unified_diff().to_writer(&mut diff)?;
        }
        Ok(diff)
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

/// Where the patch goes. It is checked before the work starts, and written whole or not at all.
pub struct PatchFile(PathBuf);

impl PatchFile {
    pub fn new(path: &Path) -> Result<Self> {
        let is_replaceable = !path.exists()
            || fs::read(path)
                .is_ok_and(|old| old.is_empty() || old.starts_with(b"--- ") || old.starts_with(b"diff "));
        ensure!(is_replaceable, "{} exists and is not a patch. Give --patch another name", path.display());
        let file = Self(path::absolute(path)?);
        file.draft().map(|_| file)
    }

    fn draft(&self) -> Result<tempfile::NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        let draft =
            builder.permissions(fs::Permissions::from_mode(0o666)).tempfile_in(self.0.with_file_name(""));
        draft.with_context(|| format!("cannot write {}", self.0.display()))
    }

    pub fn write(&self, diff: &[u8]) -> Result<()> {
        let mut draft = self.draft()?;
        draft
            .write_all(diff)
            .and_then(|()| Ok(draft.persist(&self.0).map(drop)?))
            .with_context(|| format!("cannot write {}", self.0.display()))
    }
}
