//! Builds the project with whole files in place of the user's, for an edit that someone else has made.

use super::compile::{Compile, has_extension};
use super::outside::HEADERS;
use super::{Builder, CompiledSource, Project, Root, TranslationUnit};
use anyhow::{Result, bail};
use rayon::prelude::*;
use regtune_core::code::ptx::Module;
use regtune_core::code::source::EditSet;
use regtune_core::hardware::arch::Arch;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::SystemTime;

/// The contents of some of the user's files, by their real paths. None for one that does not exist.
pub type Files = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// A source file that reads one of some files.
pub struct Reader(TranslationUnit);

impl Project {
    /// Without a build, these flags compile each `.cu` file that is one of `files`, or names one through any headers.
    pub fn from_flags(root: Root, nvcc: PathBuf, flags: &[String], files: &Files) -> Self {
        let mut project = Self::new(root, Vec::new(), Builder::None);
        let mut reached: BTreeSet<PathBuf> = files.keys().cloned().collect();
        let mut unread = Vec::from_iter(reached.iter().filter(|path| has_extension(path, &HEADERS)).cloned());
        while let Some(header) = unread.pop() {
            let name = header.file_name().unwrap_or_default().to_string_lossy();
            let names_it = |path: &&PathBuf| {
                fs::read(path).is_ok_and(|text| String::from_utf8_lossy(&text).contains(&*name))
            };
            for path in project.source_files().iter().filter(names_it) {
                if reached.insert(path.clone()) && has_extension(path, &HEADERS) {
                    unread.push(path.clone());
                }
            }
        }
        let sources =
            Vec::from_iter(reached.iter().filter(|path| has_extension(path, &["cu"]) && path.is_file()));
        let arguments =
            [flags, &Vec::from_iter(sources.iter().map(|path| path.to_string_lossy().into_owned()))].concat();
        project.compiles = Compile::parse(nvcc, project.root.working_folder.clone(), &arguments);
        project
    }

    /// Puts the files into the sandbox, where they stay, and builds again.
    pub fn rebuild_with(&self, files: &Files) -> Result<ExitStatus> {
        let Builder::Command(build) = &self.builder else { bail!("the edited program needs --build") };
        for (path, contents) in files {
            build.sandbox.replace_file(&build.sandbox.counterpart(path), contents.as_deref())?;
        }
        build.again()
    }

    /// When each word of a command was last written, if it names a file.
    pub fn times_of_writing(&self, command: &[String]) -> Vec<Option<SystemTime>> {
        let time = |word: &String| {
            let file = fs::metadata(self.compilers_path(&self.root.working_folder.join(word))).ok()?;
            file.modified().ok().filter(|_| file.is_file())
        };
        command.iter().map(time).collect()
    }

    /// The inner error is nvcc's, about the source as it is on disk.
    pub fn readers(&self, files: &Files, target: Arch) -> Result<Vec<std::result::Result<Reader, String>>> {
        let paths = files.keys().map(|path| self.compilers_path(path)).collect();
        let compile = |index: usize| {
            let unit = TranslationUnit::compile(
                self.compiles[index].clone(),
                target,
                &self.tree(),
                &self.root.folder,
            )?;
            Ok(unit.map(|unit| Reader(unit.with_neighbouring_headers())))
        };
        self.readers_of(&paths)?.into_par_iter().map(compile).collect()
    }

    /// The reader's PTX with these files, under the names that `shipped` has.
    pub fn ptx_with(&self, Reader(unit): &Reader, files: &Files, shipped: &Module) -> Result<CompiledSource> {
        let mut edits = EditSet::default();
        for (path, contents) in files {
            edits.whole_files.insert(self.compilers_path(path), contents.clone().unwrap_or_default());
        }
        unit.ptx(&edits, shipped)
    }

    fn compilers_path(&self, path: &Path) -> PathBuf {
        match &self.builder {
            Builder::Command(build) => build.sandbox.counterpart(path),
            _ => path.into(),
        }
    }
}

impl Reader {
    /// In the source as it is on disk.
    pub fn has_kernel(&self, symbol: &str) -> bool {
        self.0.has_kernel(symbol)
    }
}
