//! A copy of the working directory, in which the user's build and program run.

use super::compile::{COMPILED, has_extension};
use crate::system::process;
use anyhow::{Context, Result, ensure};
use regex::bytes::{Captures, Regex};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

const MOST_BYTES: u64 = 8 << 30;
const MOST_FILES: usize = 500_000;

/// Larger files are not written by build systems, and are copied unread.
const MOST_REDIRECTED_BYTES: u64 = 64 << 20;

const INCLUDED: [&str; 5] = ["cuh", "h", "hpp", "hh", "inl"];

pub struct Copy {
    /// The counterpart of the working directory.
    pub tree: PathBuf,
    /// Finds the working directory's path in text.
    mentions: Regex,
    /// Holds the tree, and the links to its neighbours.
    base: PathBuf,
    _scratch: TempDir,
}

impl Copy {
    pub fn of(root: &Path) -> Result<Self> {
        let entries = entries(root)?;
        let scratch = process::scratch_folder()?;
        let base = scratch.path().canonicalize()?;
        let mirrored = |path: &Path| base.join(path.strip_prefix("/").unwrap_or(path));
        // CMake records the path as the shell spelled it, which may go through a link.
        let spelled = env::var_os("PWD")
            .map(PathBuf::from)
            .filter(|path| path.canonicalize().is_ok_and(|real| real == root));
        let spellings: Vec<String> = [root.into()]
            .into_iter()
            .chain(spelled)
            .map(|path| regex::escape(&path.to_string_lossy()))
            .collect();
        // A longer name that starts alike is a neighbour, which the copy links to.
        let mentions = Regex::new(&format!(r"(^|[^\w./-]|-[IL])(?:{})", spellings.join("|")))?;
        let copy = Self { tree: mirrored(root), mentions, base: base.clone(), _scratch: scratch };

        fs::create_dir_all(&copy.tree)?;
        // The neighbours are linked, so that paths such as ../include still lead somewhere.
        for folder in root.ancestors().skip(1) {
            for neighbour in fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| !root.starts_with(path))
            {
                symlink(&neighbour, mirrored(&neighbour))?;
            }
        }
        for entry in entries {
            process::stop_if_interrupted()?;
            copy.copy_entry(root, &entry, &mirrored(entry.path())).with_context(|| {
                format!(
                    "cannot copy {} under {}; check it, or set TMPDIR",
                    entry.path().display(),
                    env::temp_dir().display()
                )
            })?;
        }
        Ok(copy)
    }

    fn copy_entry(&self, root: &Path, entry: &DirEntry, to: &Path) -> io::Result<()> {
        let (from, metadata) = (entry.path(), entry.metadata()?);
        if metadata.is_symlink() {
            let target = fs::read_link(from)?;
            return symlink(
                target.strip_prefix(root).map_or(target.clone(), |inside| self.tree.join(inside)),
                to,
            );
        } else if entry.file_name() == ".git" {
            return symlink(from, to);
        } else if metadata.is_dir() {
            return fs::create_dir(to);
        } else if !metadata.is_file() {
            return Ok(());
        }
        // CMake's and Ninja's files name the working directory, and would build there.
        let may_redirect = metadata.len() <= MOST_REDIRECTED_BYTES
            && !has_extension(from, &COMPILED)
            && !has_extension(from, &INCLUDED);
        match may_redirect.then(|| fs::read(from)).transpose()? {
            Some(text) if !text.contains(&0) => fs::write(to, self.redirect(&text))
                .and_then(|()| fs::set_permissions(to, metadata.permissions()))?,
            _ => drop(fs::copy(from, to)?),
        }
        File::open(to)?.set_modified(metadata.modified()?)
    }

    /// `text` with the copy's path wherever it has the working directory's.
    pub fn redirect(&self, text: &[u8]) -> Vec<u8> {
        self.mentions
            .replace_all(text, |found: &Captures| {
                [&found[1], self.tree.as_os_str().as_encoded_bytes()].concat()
            })
            .into_owned()
    }

    /// The real file that a command's argument names, if that lies outside the copy and was written
    /// since `start`.
    pub fn written_outside(&self, folder: &Path, argument: &str, start: SystemTime) -> Option<PathBuf> {
        let real = folder.join(argument.rsplit('=').next()?).canonicalize().ok()?;
        let is_new = fs::metadata(&real).is_ok_and(|file| {
            file.is_file() && file.len() > 0 && file.modified().is_ok_and(|time| time >= start)
        });
        (is_new && !real.starts_with(&self.base)).then_some(real)
    }

    /// Makes the next build compile everything, even if it does not know which headers a file uses.
    pub fn mark_sources_new(&self) -> Result<()> {
        let files = WalkDir::new(&self.tree)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file() && has_extension(entry.path(), &COMPILED));
        files
            .into_iter()
            .try_for_each(|entry| File::open(entry.path())?.set_modified(SystemTime::now()))
            .context("cannot touch the copy's sources")
    }
}

/// Everything to copy, parents first. It is listed before anything is copied, to refuse quickly.
fn entries(root: &Path) -> Result<Vec<DirEntry>> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    let mut walk = WalkDir::new(root).min_depth(1).into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.context("cannot copy the working directory")?;
        let is_scratch = entry.file_name().to_string_lossy().starts_with(process::SCRATCH_PREFIX);
        if entry.file_type().is_dir() && (is_scratch || entry.file_name() == ".git") {
            walk.skip_current_dir();
        }
        bytes += entry.metadata().map_or(0, |metadata| metadata.len());
        entries.extend((!is_scratch).then_some(entry));
        ensure!(
            bytes <= MOST_BYTES && entries.len() <= MOST_FILES,
            "--build works in a copy of {}, which holds more than {} GiB or {MOST_FILES} files. Run it in the project's own folder, or use --compile-commands",
            root.display(),
            MOST_BYTES >> 30
        );
    }
    Ok(entries)
}
