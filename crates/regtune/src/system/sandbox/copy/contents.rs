//! Lists all that a copy holds before anything is copied, so that too much is refused quickly.

use crate::system::process::SCRATCH_PREFIX;
use crate::system::sandbox::Places;
use anyhow::{Context, Result};
use regex::bytes::Regex;
use rustix::fs::{Access, access};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
use walkdir::{DirEntry, WalkDir};

/// For each folder outside the project that it refers to, and for all of them together.
const EACH_REFERRED: Limit = Limit::SMALL;
const ALL_REFERRED: Limit = Limit { bytes: 1 << 30, files: 100_000 };

/// Larger files are data, and are not searched for paths.
const MOST_SEARCHED_BYTES: u64 = 1 << 20;

/// Links into these lead to installed software, which is used where it is.
const SYSTEM_FOLDERS: [&str; 9] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys"];

#[derive(Clone, Copy)]
pub struct Limit {
    bytes: u64,
    files: usize,
}

impl Limit {
    pub const PROJECT: Self = Self { bytes: 8 << 30, files: 500_000 };
    pub const SMALL: Self = Self { bytes: 256 << 20, files: 20_000 };
}

pub enum Entry {
    Folder(PathBuf),
    File(PathBuf),
    LinkAsItIs(PathBuf),
    /// It must lead to the copy's counterpart of `target`.
    LinkTo {
        path: PathBuf,
        target: PathBuf,
    },
    GitObjects(PathBuf),
    /// A `.git` file that names a repository outside its tree.
    GitFolderElsewhere(PathBuf),
}

impl Entry {
    pub fn path(&self) -> &Path {
        match self {
            Self::Folder(path)
            | Self::File(path)
            | Self::LinkAsItIs(path)
            | Self::LinkTo { path, .. }
            | Self::GitObjects(path)
            | Self::GitFolderElsewhere(path) => path,
        }
    }
}

pub struct Contents {
    pub root: PathBuf,
    /// The files and folders that are copied whole. None lies in another.
    pub trees: Vec<PathBuf>,
    /// Parents first.
    pub entries: Vec<Entry>,
    pub too_large: Vec<PathBuf>,
}

impl Contents {
    /// The inner error says that the working folder is larger than `limit`.
    pub fn list(places: &Places, words: &[OsString], limit: Limit) -> Result<Result<Self, String>> {
        let Places { root, working_folder, .. } = places;
        let mut contents =
            Self { root: root.clone(), trees: Vec::new(), entries: Vec::new(), too_large: Vec::new() };
        let mut add =
            |tree: &Path| contents.add(tree, &mut limit.clone(), places).context("cannot copy the project");
        // A large repository may hold a small project, which then stands alone.
        let has_root = root.starts_with(working_folder) || add(root)?;
        if !add(working_folder)? {
            let Limit { bytes, files } = limit;
            return Ok(Err(format!(
                "{} holds more than {} MiB or {files} files",
                working_folder.display(),
                bytes >> 20
            )));
        }
        if !has_root {
            contents.root = working_folder.clone();
        }
        contents.add_referred(words, places);
        Ok(Ok(contents))
    }

    /// Adds what links and paths such as `../include` lead to, and then what that refers to.
    fn add_referred(&mut self, words: &[OsString], places: &Places) {
        let in_words = words.iter().flat_map(|word| paths_upwards(word.as_bytes(), &places.working_folder));
        let mut wanted: BTreeSet<PathBuf> = in_words.collect();
        let (mut tried, mut searched, mut left) = (BTreeSet::new(), 0, ALL_REFERRED);
        loop {
            wanted.extend(self.entries[searched..].iter().flat_map(referred_by));
            searched = self.entries.len();
            let Some(path) = wanted.pop_first() else { return };
            let holds_a_tree = self.trees.iter().any(|tree| tree.starts_with(&path));
            if holds_a_tree || path.symlink_metadata().is_err() || !tried.insert(path.clone()) {
                continue;
            }
            let allowed = Limit {
                bytes: left.bytes.min(EACH_REFERRED.bytes),
                files: left.files.min(EACH_REFERRED.files),
            };
            let mut unused = allowed;
            match self.add(&path, &mut unused, places) {
                Ok(true) => {
                    left.bytes -= allowed.bytes - unused.bytes;
                    left.files -= allowed.files - unused.files;
                }
                Ok(false) => {}
                // The user cannot read it all, so the build does not need it all.
                Err(_) => {}
            }
        }
    }

    /// Adds all of a tree and takes its size from `left`; or adds nothing, if it does not fit.
    fn add(&mut self, tree: &Path, left: &mut Limit, places: &Places) -> Result<bool> {
        if self.trees.iter().chain(&places.writable).any(|held| tree.starts_with(held)) {
            return Ok(true);
        }
        let mut entries = Vec::new();
        let mut walk = WalkDir::new(tree).follow_root_links(false).into_iter();
        while let Some(found) = walk.next() {
            let found = found?;
            let is_ours = found.file_name().as_bytes().starts_with(SCRATCH_PREFIX.as_bytes());
            let is_left_out = is_ours || places.writable.iter().any(|folder| folder == found.path());
            let entry = if is_left_out { None } else { classify(&found, tree)? };
            if found.file_type().is_dir() && !matches!(entry, Some(Entry::Folder(_))) {
                walk.skip_current_dir();
            }
            let bytes = if found.file_type().is_file() { found.metadata()?.len() } else { 0 };
            let (Some(bytes), Some(files)) = (left.bytes.checked_sub(bytes), left.files.checked_sub(1))
            else {
                self.too_large.push(tree.into());
                return Ok(false);
            };
            *left = Limit { bytes, files };
            entries.extend(entry);
        }
        self.trees.push(tree.into());
        self.entries.extend(entries);
        Ok(true)
    }
}

/// None for sockets, devices and Git's large files.
fn classify(found: &DirEntry, tree: &Path) -> Result<Option<Entry>> {
    let (path, kind) = (found.path().to_owned(), found.file_type());
    let is_in_repository = || path.with_file_name("HEAD").is_file() && path.with_file_name("refs").is_dir();
    Ok(match found.file_name().as_bytes() {
        _ if kind.is_symlink() => Some(link(path, tree)?),
        b"objects" if kind.is_dir() && is_in_repository() => Some(Entry::GitObjects(path)),
        b"lfs" if kind.is_dir() && is_in_repository() => None,
        b".git" if kind.is_file() && !git_folder_of(&path)?.starts_with(tree) => {
            Some(Entry::GitFolderElsewhere(path))
        }
        _ if kind.is_dir() => Some(Entry::Folder(path)),
        _ if kind.is_file() => Some(Entry::File(path)),
        _ => None,
    })
}

fn git_folder_of(file: &Path) -> Result<PathBuf> {
    let text = fs::read(file)?;
    let named = text.strip_prefix(b"gitdir:").unwrap_or_default().trim_ascii();
    Ok(resolved(&file.with_file_name(OsStr::from_bytes(named))))
}

fn link(path: PathBuf, tree: &Path) -> Result<Entry> {
    let written = fs::read_link(&path)?;
    let next = path.with_file_name("").join(&written);
    let (target, stays_inside) = (resolved(&next), written.is_relative() && lexical(&next).starts_with(tree));
    let is_interpreter =
        path.ancestors().nth(2).is_some_and(|environment| environment.join("pyvenv.cfg").is_file());
    let is_installed = is_interpreter
        || SYSTEM_FOLDERS.iter().any(|folder| target.starts_with(folder) && !tree.starts_with(folder))
        || target.exists() && access(&target, Access::WRITE_OK).is_err();
    let is_kept = stays_inside || is_installed && written.is_absolute() && !target.starts_with(tree);
    Ok(if is_kept { Entry::LinkAsItIs(path) } else { Entry::LinkTo { path, target } })
}

/// Without links, if it exists.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| lexical(path))
}

fn lexical(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

fn referred_by(entry: &Entry) -> Vec<PathBuf> {
    match entry {
        Entry::LinkTo { target, .. } => vec![target.clone()],
        Entry::File(path) if fs::metadata(path).is_ok_and(|file| file.len() <= MOST_SEARCHED_BYTES) => {
            paths_upwards(&fs::read(path).unwrap_or_default(), &path.with_file_name(""))
        }
        _ => Vec::new(),
    }
}

/// For `../../bin/app` in a text in `folder`, the path of `bin`.
fn paths_upwards(text: &[u8], folder: &Path) -> Vec<PathBuf> {
    static UPWARDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)(?:\.\./)+\.?[\w\x80-\xff][\w.+\x80-\xff-]*").expect("a valid pattern")
    });
    UPWARDS.find_iter(text).map(|found| lexical(&folder.join(OsStr::from_bytes(found.as_bytes())))).collect()
}
