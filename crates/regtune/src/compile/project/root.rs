//! The project's root: the folder whose files a patch may change.

use crate::system::sandbox::is_too_wide;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};

const REPOSITORIES: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
const BUILD_FILES: [&str; 7] =
    ["CMakeLists.txt", "GNUmakefile", "Makefile", "makefile", "meson.build", "pyproject.toml", "setup.py"];

/// Both paths are absolute and free of links.
#[derive(Clone)]
pub struct Root {
    pub folder: PathBuf,
    /// It is usually inside the root, but CMake's build folder need not be.
    pub working_folder: PathBuf,
    is_given: bool,
}

impl Root {
    pub fn find(working_folder: &Path, given: Option<&Path>) -> Result<Self> {
        let working_folder = working_folder.canonicalize().context("the working directory is gone")?;
        if let Some(given) = given {
            let folder = given.canonicalize().with_context(|| format!("--root {}", given.display()))?;
            ensure!(folder.is_dir(), "--root {} is not a folder", given.display());
            return Ok(Self { folder, working_folder, is_given: true });
        }
        let start = cmake_source(&working_folder).unwrap_or_else(|| working_folder.clone());
        let candidates = || start.ancestors().take_while(|folder| !is_too_wide(folder));
        let has_any = |folder: &Path, names: &[&str]| names.iter().any(|name| folder.join(name).exists());
        let repository = candidates().find(|folder| has_any(folder, &REPOSITORIES));
        let highest_build = candidates().filter(|folder| has_any(folder, &BUILD_FILES)).last();
        let folder = repository.or(highest_build).unwrap_or(&start).into();
        Ok(Self { folder, working_folder, is_given: false })
    }

    /// Where no file marks the root, as for `nvcc ../src/k.cu`, it is the folder that the working
    /// folder shares with the sources.
    pub(super) fn widen_to(&mut self, sources: &[PathBuf]) {
        if self.is_given || sources.iter().any(|source| source.starts_with(&self.folder)) {
            return;
        }
        let candidates = self.folder.ancestors().take_while(|folder| !is_too_wide(folder));
        let shared =
            candidates.into_iter().find(|folder| sources.iter().any(|source| source.starts_with(folder)));
        self.folder = shared.unwrap_or(&self.folder).into();
    }

    /// The folder that the names of these files start from: the working folder if it holds them all.
    pub(super) fn base_of<'a>(&self, files: impl IntoIterator<Item = &'a PathBuf>) -> &Path {
        let holds_all = files.into_iter().all(|file| file.starts_with(&self.working_folder));
        if holds_all && !self.is_given { &self.working_folder } else { &self.folder }
    }

    /// The way from the working folder to `folder`: `.`, `../..`, or else its whole path.
    pub(super) fn way_to(&self, folder: &Path) -> PathBuf {
        match self.working_folder.strip_prefix(folder) {
            Ok(down) if down.as_os_str().is_empty() => ".".into(),
            Ok(down) => down.iter().map(|_| "..").collect(),
            Err(_) => folder.into(),
        }
    }
}

/// The source folder of the CMake build that `folder` is part of.
fn cmake_source(folder: &Path) -> Option<PathBuf> {
    let cache = folder.ancestors().find_map(|build| fs::read(build.join("CMakeCache.txt")).ok())?;
    let cache = String::from_utf8_lossy(&cache);
    let source = cache.lines().find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="))?;
    Path::new(source).canonicalize().ok()
}
