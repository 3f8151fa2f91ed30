//! A file that a command writes at its end. It is checked before the work starts, and written whole or not at all.

use super::sandbox;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use tempfile::NamedTempFile;

pub struct OutputFile(PathBuf);

impl OutputFile {
    /// An existing file is replaced only if it is empty or `is_of_kind`. `kind` and `flag` are for the message.
    pub fn new(path: &Path, kind: &str, flag: &str, is_of_kind: impl Fn(&[u8]) -> bool) -> Result<Self> {
        let is_replaceable = !path.exists()
            || path.is_file() && fs::read(path).is_ok_and(|old| old.is_empty() || is_of_kind(&old));
        ensure!(is_replaceable, "{} exists and is not {kind}. Give {flag} another name", path.display());
        // A link is written through, not replaced.
        let absolute = path::absolute(path)?;
        let in_real_folder = absolute
            .with_file_name("")
            .canonicalize()
            .map(|folder| folder.join(absolute.file_name().unwrap_or_default()));
        let file = Self(path.canonicalize().or(in_real_folder).unwrap_or(absolute));
        file.draft().map(|_| file)
    }

    fn draft(&self) -> Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        let draft = builder
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(sandbox::outside(&self.0).with_file_name(""));
        draft.with_context(|| format!("cannot write {}", self.0.display()))
    }

    pub fn write_json(&self, document: &impl serde::Serialize) -> Result<()> {
        self.write((serde_json::to_string_pretty(document)? + "\n").as_bytes())
    }

    pub fn write(&self, contents: &[u8]) -> Result<()> {
        let mut draft = self.draft()?;
        draft
            .write_all(contents)
            .and_then(|()| Ok(draft.persist(sandbox::outside(&self.0)).map(drop)?))
            .with_context(|| format!("cannot write {}", self.0.display()))
    }
}
