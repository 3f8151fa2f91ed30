//! The user's source: how it is compiled, where its kernels are, and how to build it with edits.
//!
//! Nothing here writes to the user's files. Builds run in the sandbox, and single compilations in
//! an overlay.

mod build;
mod closures;
mod compile;
mod database;
mod footprints;
mod origin;
mod outside;
mod patch;
mod root;
mod targets;
#[cfg(test)]
pub mod tests;
mod unit;
mod versions;

pub use origin::Origin;
pub use outside::is_cpp;
pub use patch::Patch;
pub use root::Root;
pub use unit::{CompiledSource, TranslationUnit};
pub use versions::Files;

use crate::system::memo::Memo;
use crate::system::sandbox::Sandbox;
use crate::system::{output, process};
use anyhow::{Result, bail, ensure};
use build::Build;
use compile::{Compile, LINE_INFO};
use regtune_core::hardware::arch::Arch;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use tempfile::TempDir;

pub struct Project {
    root: Root,
    compiles: Vec<Compile>,
    builder: Builder,
    /// The files that each compilation reads, once that was needed.
    includes: Memo<usize, Option<Arc<BTreeSet<PathBuf>>>>,
    /// What each compiles to without a patch, once that was needed.
    footprints: Vec<OnceLock<std::result::Result<footprints::Footprints, String>>>,
    /// All C++ files under the root.
    source_files: OnceLock<Vec<PathBuf>>,
    /// By the index of the compilation and the PTX target.
    units: Memo<(usize, Arch), UnitOrComplaint>,
}

type UnitOrComplaint = std::result::Result<Arc<TranslationUnit>, String>;

enum Builder {
    Command(Build),
    /// The folder holds the program that the one source file makes, which reports call by that file's name.
    OneFile {
        folder: TempDir,
        name: PathBuf,
    },
    /// Only the compilations are known.
    None,
}

impl Project {
    fn new(root: Root, compiles: Vec<Compile>, builder: Builder) -> Self {
        let mut project = Self {
            root,
            includes: Memo::default(),
            footprints: vec![OnceLock::new(); compiles.len()],
            source_files: OnceLock::new(),
            compiles,
            builder,
            units: Memo::default(),
        };
        let sources = project.compiles.iter().filter_map(|compile| compile.source_path().canonicalize().ok());
        let sources: Vec<PathBuf> = sources.map(|source| project.users_path(&source)).collect();
        project.root.widen_to(&sources);
        project
    }

    /// Runs the build in the sandbox, and watches it call nvcc.
    pub fn from_build(mut root: Root, sandbox: Arc<Sandbox>, command: &str, gpu: Arch) -> Result<Self> {
        root.folder = sandbox.root().into();
        let (build, compiles) = Build::first(sandbox, command, &root.working_folder, gpu)?;
        Ok(Self::new(root, compiles, Builder::Command(build)))
    }

    pub fn from_database(root: Root, path: &Path) -> Result<Self> {
        Ok(Self::new(root, database::compiles(path)?, Builder::None))
    }

    /// Builds a program from one file.
    pub fn from_file(root: Root, nvcc: PathBuf, source: &Path, flags: &[String], gpu: Arch) -> Result<Self> {
        let folder = &root.working_folder.clone();
        ensure!(folder.join(source).is_file(), "cannot read {}", source.display());
        let name = source.file_stem().unwrap_or_default().into();
        let source = Path::new(".").join(source).to_string_lossy().into_owned();
        let parse = |extra: &[String]| {
            Compile::parse(
                nvcc.clone(),
                folder.into(),
                &[flags, extra, std::slice::from_ref(&source)].concat(),
            )
        };
        let compiles = if parse(&[]).iter().all(|compile| compile.keeps_ptx(gpu)) {
            parse(&[])
        } else {
            parse(&[LINE_INFO.into()])
        };
        ensure!(
            compiles.len() == 1,
            "--nvcc-flags must leave nvcc one file to compile. For more, use --build"
        );
        let project =
            Self::new(root, compiles, Builder::OneFile { folder: process::scratch_folder()?, name });
        output::note(format!("building {source}"));
        let program = project.built_program().unwrap_or_default();
        if let Err(complaint) = project.compiles[0].link(folder, |argument| argument.into(), &program)? {
            bail!("nvcc cannot build {source}:\n{complaint}");
        }
        Ok(project)
    }

    /// The toolkit that the build uses, if its path tells.
    pub fn toolkit(&self) -> Option<PathBuf> {
        self.compiles.first()?.toolkit().filter(|root| root.join("bin/ptxas").is_file())
    }

    /// The program, if it is made from one file.
    pub fn built_program(&self) -> Option<PathBuf> {
        if let Builder::OneFile { folder, name } = &self.builder {
            Some(folder.path().join(name))
        } else {
            None
        }
    }

    /// The root, where the compiler reads it.
    pub fn tree(&self) -> PathBuf {
        match &self.builder {
            Builder::Command(build) => build.sandbox.counterpart(&self.root.folder),
            _ => self.root.folder.clone(),
        }
    }

    /// The user's own path for a file that the compiler read.
    fn users_path(&self, path: &Path) -> PathBuf {
        match &self.builder {
            Builder::Command(build) => build.sandbox.original(path),
            _ => path.into(),
        }
    }

    /// What a report calls a file that the compiler read.
    pub fn name_of(&self, path: &Path) -> PathBuf {
        let path = self.users_path(&path.canonicalize().unwrap_or_else(|_| path.into()));
        path.strip_prefix(self.root.base_of([&path])).unwrap_or(&path).into()
    }

    pub fn can_build(&self) -> bool {
        !matches!(self.builder, Builder::None)
    }

    /// Builds the program with the patch, and calls `work` while the source is still patched. The
    /// inner error says how the build failed.
    pub fn with_patch<T>(
        &self,
        patch: &Patch,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<std::result::Result<T, String>> {
        match &self.builder {
            Builder::Command(build) => {
                let files = patch.files();
                if let Some(reason) = files.iter().find_map(|file| build.sandbox.why_real(&file.path)) {
                    return Ok(Err(reason));
                }
                files.iter().try_for_each(|file| build.sandbox.replace_file(&file.path, Some(&file.new)))?;
                let status = build.again()?;
                let outcome = if status.success() {
                    Ok(work()?)
                } else {
                    Err(format!("the build ended with {status}"))
                };
                files
                    .iter()
                    .try_for_each(|file| build.sandbox.replace_file(&file.path, file.old.as_deref()))
                    .map(|()| outcome)
            }
            Builder::OneFile { folder, name } => {
                let program = folder.path().join(name);
                let built = match patch.units.first() {
                    Some(unit) => unit
                        .in_overlay(&patch.edits, |compile, folder, map| compile.link(folder, map, &program)),
                    None => {
                        self.compiles[0].link(&self.root.working_folder, |argument| argument.into(), &program)
                    }
                };
                match built? {
                    Ok(()) => work().map(Ok),
                    Err(complaint) => Ok(Err(unit::first_error(&complaint))),
                }
            }
            Builder::None => work().map(Ok),
        }
    }

    /// Runs a shell command as the build is run. It needs a project that has a build command.
    pub fn run_beside_build(&self, command: &str) -> Result<ExitStatus> {
        let Builder::Command(build) = &self.builder else {
            bail!("`{command}` can be run only with --build")
        };
        build.run_beside(command)
    }
}
