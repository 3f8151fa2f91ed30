//! A copy of the project, and of the small things around it that it refers to.
//!
//! Each file's whole path is repeated under one base folder, so relative paths keep their meaning.

mod contents;
mod redirect;

pub use contents::Limit;

use super::Places;
use crate::system::process;
use anyhow::{Context, Result};
use contents::{Contents, Entry};
use redirect::Redirect;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, io};

/// Larger files are not written by build systems, and are copied unread.
const MOST_REDIRECTED_BYTES: u64 = 64 << 20;

/// A patch must fit the user's source, so that is copied as it is.
const SOURCES: [&str; 10] = ["cu", "cpp", "cc", "cxx", "c", "cuh", "h", "hpp", "hh", "inl"];

/// What the copy has in place of the files that were not copied.
#[derive(Clone, Copy, PartialEq)]
pub enum Neighbours {
    /// Links to the real ones. That is safe only where the kernel refuses writes through them.
    Linked,
    Absent,
}

pub struct Copy {
    /// The project's root; or the working folder, where the root was too large.
    pub root: PathBuf,
    /// What the project refers to, and was left out.
    pub too_large: Vec<PathBuf>,
    base: PathBuf,
    redirect: Redirect,
    neighbours: Neighbours,
}

/// Whether a folder is shared by many projects: the home folder, the temporary one, and those above them.
pub fn is_too_wide(folder: &Path) -> bool {
    let shared = [env::home_dir().unwrap_or_default(), env::temp_dir(), "/tmp".into()];
    let is_home_or_above = shared[0].canonicalize().is_ok_and(|home| home.starts_with(folder));
    is_home_or_above || folder.parent().is_none() || shared.iter().any(|own| own == folder)
}

impl Copy {
    /// The inner error says that the project is larger than `limit`.
    pub fn make(
        places: &Places,
        words: &[OsString],
        neighbours: Neighbours,
        limit: Limit,
        scratch: &Path,
    ) -> Result<Result<Self, String>> {
        let contents = match Contents::list(places, words, limit)? {
            Ok(contents) => contents,
            Err(excess) => return Ok(Err(excess)),
        };
        let scratch = scratch.canonicalize()?;
        let base = scratch.join("copy");
        // `TMPDIR` may lie inside the project.
        let mut redirect = Redirect::new([&places.writable[..], std::slice::from_ref(&scratch)].concat());
        for tree in &contents.trees {
            redirect.add_tree(tree, &base);
        }
        // CMake records the path as the shell spelled it, which may go through a link.
        if let Some((spelled, real)) = spelled_through_link(&contents.root, &places.working_folder) {
            let alias = under(&scratch.join("alias"), &spelled);
            fs::create_dir_all(alias.with_file_name(""))?;
            symlink(under(&base, &real), alias)?;
            redirect.add_tree(&spelled, &scratch.join("alias"));
        }
        if neighbours == Neighbours::Absent {
            // With `TOP=/work/app` in a Makefile below it, `$(TOP)/out` must not be the real one.
            for above in contents.root.ancestors().skip(1).filter(|folder| !is_too_wide(folder)) {
                redirect.add_folder_alone(above, &base);
            }
        }
        let Contents { root, trees, entries, too_large } = contents;
        let copy = Self { root, too_large, base, redirect, neighbours };
        for tree in trees.iter().chain(&places.writable) {
            fs::create_dir_all(copy.counterpart(tree).with_file_name(""))?;
        }
        for entry in &entries {
            process::stop_if_interrupted()?;
            copy.copy_entry(entry).with_context(|| {
                let (path, temporary) = (entry.path(), env::temp_dir());
                format!(
                    "cannot copy {} under {}; check it, or set TMPDIR",
                    path.display(),
                    temporary.display()
                )
            })?;
        }
        for folder in &places.writable {
            copy.link_unless_present(folder)?;
        }
        if neighbours == Neighbours::Linked {
            for folder in trees.iter().chain(&places.writable).flat_map(|tree| tree.ancestors().skip(1)) {
                for neighbour in fs::read_dir(folder).into_iter().flatten().flatten() {
                    copy.link_unless_present(&neighbour.path())?;
                }
            }
        }
        Ok(Ok(copy))
    }

    pub fn counterpart(&self, path: &Path) -> PathBuf {
        under(&self.base, path)
    }

    pub fn original(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.base).map_or_else(|_| path.into(), |inside| Path::new("/").join(inside))
    }

    /// `text` with the copy's paths in place of the real ones.
    pub fn redirect(&self, text: &OsStr) -> OsString {
        OsString::from_vec(self.redirect.apply(text.as_bytes()))
    }

    fn link_unless_present(&self, real: &Path) -> io::Result<()> {
        match symlink(real, self.counterpart(real)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        }
    }

    fn copy_entry(&self, entry: &Entry) -> io::Result<()> {
        let to = self.counterpart(entry.path());
        match entry {
            Entry::Folder(_) => fs::create_dir_all(to),
            Entry::File(from) => self.copy_file(from, &to),
            Entry::LinkAsItIs(from) => symlink(fs::read_link(from)?, to),
            Entry::LinkTo { target, .. } => symlink(self.counterpart(target), to),
            // Git reads objects from an alternate, and writes only its own.
            Entry::GitObjects(from) => {
                fs::create_dir_all(to.join("info"))?;
                fs::write(to.join("info/alternates"), [from.as_os_str().as_bytes(), b"\n"].concat())
            }
            Entry::GitFolderElsewhere(from) if self.neighbours == Neighbours::Linked => {
                self.copy_file(from, &to)
            }
            Entry::GitFolderElsewhere(_) => Ok(()),
        }
    }

    fn copy_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        let metadata = fs::metadata(from)?;
        let is_source = from.extension().is_some_and(|own| SOURCES.iter().any(|source| own == *source));
        let text =
            if is_source || metadata.len() > MOST_REDIRECTED_BYTES { None } else { Some(fs::read(from)?) };
        // CMake's and Ninja's files name the real folders, and would build there.
        match text.filter(|text| !text.contains(&0)) {
            Some(text) => {
                fs::write(to, self.redirect.apply(&text))?;
                fs::set_permissions(to, metadata.permissions())?;
            }
            None => drop(fs::copy(from, to)?),
        }
        File::open(to)?.set_modified(metadata.modified()?)
    }
}

fn under(base: &Path, path: &Path) -> PathBuf {
    base.join(path.strip_prefix("/").unwrap_or(path))
}

/// The highest folder of the project that `$PWD` spells in another way: that spelling, and the real one.
fn spelled_through_link(root: &Path, working_folder: &Path) -> Option<(PathBuf, PathBuf)> {
    let spelled = PathBuf::from(env::var_os("PWD")?);
    if spelled.canonicalize().ok()? != working_folder {
        return None;
    }
    let with_real =
        spelled.ancestors().filter_map(|folder| Some((folder.to_owned(), folder.canonicalize().ok()?)));
    with_real
        .filter(|(spelled, real)| spelled != real && (real.starts_with(root) || real == working_folder))
        .last()
}
