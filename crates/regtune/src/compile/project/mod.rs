//! The user's source: how it is compiled, where its kernels are, and how to build it with edits.
//!
//! Nothing here writes to the user's files. Builds run in a copy, and single compilations in an
//! overlay.

mod compile;
mod copy;
mod origin;
mod patch;
#[cfg(test)]
mod tests;
mod unit;

pub use origin::Origin;
pub use patch::Patch;
pub use unit::{CompiledSource, TranslationUnit};

use crate::system::{output, process};
use anyhow::{Context, Result, bail, ensure};
use compile::{Compile, LINE_INFO};
use copy::Copy;
use regtune_capture::records::{BUILD_VARIABLE, Invocation};
use regtune_capture::wire::Wire;
use regtune_core::hardware::arch::Arch;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs, io};
use tempfile::TempDir;

pub struct Project {
    /// The working directory, without links, which the paths in a patch start from.
    root: PathBuf,
    compiles: Vec<Compile>,
    builder: Builder,
    /// The files that each compilation reads, once that was needed.
    includes: Vec<OnceLock<Option<BTreeSet<PathBuf>>>>,
    /// By the index of the compilation and the PTX target.
    units: Mutex<HashMap<(usize, Arch), UnitOrComplaint>>,
}

type UnitOrComplaint = std::result::Result<Arc<TranslationUnit>, String>;

enum Builder {
    Command {
        copy: Copy,
        command: String,
        /// The build's own flags leave the PTX out.
        needs_line_info: bool,
    },
    /// The folder holds the program that the one source file makes, which reports call by that file's name.
    OneFile { folder: TempDir, name: PathBuf },
    /// Only the compilations are known.
    None,
}

impl Project {
    fn new(root: &Path, compiles: Vec<Compile>, builder: Builder) -> Self {
        Self {
            root: root.into(),
            includes: vec![OnceLock::new(); compiles.len()],
            compiles,
            builder,
            units: Mutex::default(),
        }
    }

    /// Runs the build in a copy of the working directory, and watches it call nvcc.
    pub fn from_build(root: &Path, command: &str) -> Result<Self> {
        let copy = Copy::of(root)?;
        let notes = process::scratch_folder()?;
        let library = process::unpack_library(notes.path())?;
        ensure!(
            !library.to_string_lossy().contains([' ', ':']),
            "a build cannot be watched from {}. Set TMPDIR to a path without spaces or colons",
            library.display()
        );
        let invocations = notes.path().join("invocations");
        fs::create_dir(&invocations)?;
        // The file system's own clock, which is coarser than the system's.
        let start = fs::metadata(&invocations)?.modified()?;

        output::note(format!("building a copy of this folder with: {command}"));
        let preloads: Vec<OsString> = [library.into()].into_iter().chain(env::var_os("LD_PRELOAD")).collect();
        let mut build = build_command(&copy, command, false)?;
        let status = process::spawn(
            build.env("LD_PRELOAD", preloads.join(":".as_ref())).env(BUILD_VARIABLE, &invocations),
        )?
        .wait()?;
        ensure!(
            status.success(),
            "the build failed with {status}. It ran in a copy of the working directory; check that `{command}` works there"
        );

        let mut files: Vec<PathBuf> =
            fs::read_dir(invocations)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        files.sort();
        let mut compiles = Vec::new();
        for file in files {
            let Invocation { program, folder, arguments, flags_before, flags_after } =
                Invocation::decode(&mut &fs::read(file)?[..])?;
            let words = |flags: &str| shlex::split(flags).unwrap_or_default();
            let path = |bytes| PathBuf::from(OsString::from_vec(bytes));
            let (program, folder) = (path(program), path(folder));
            // The patched build would leave its output there too.
            if let Some(file) =
                arguments.iter().find_map(|argument| copy.written_outside(&folder, argument, start))
            {
                bail!(
                    "the build writes {}, outside the working directory. Run regtune in a folder that holds all of the build, or use --compile-commands",
                    file.display()
                );
            }
            if program.ends_with("nvcc") {
                compiles.extend(Compile::parse(
                    program,
                    folder,
                    &[words(&flags_before), arguments, words(&flags_after)].concat(),
                ));
            }
        }
        ensure!(
            !compiles.is_empty(),
            "`{command}` did not compile any CUDA source with nvcc. Give --build a command that does, such as `make clean all`"
        );
        let needs_line_info = !compiles.iter().all(Compile::keeps_ptx);
        if needs_line_info {
            output::note(format!(
                "the build leaves the PTX out; building again with {LINE_INFO}, which keeps a copy"
            ));
            let status = process::spawn(&mut build_command(&copy, command, true)?)?.wait()?;
            ensure!(
                status.success(),
                "the build failed with {LINE_INFO}. Make it keep the PTX instead, as -arch=sm_90 does"
            );
        }
        Ok(Self::new(root, compiles, Builder::Command { copy, command: command.into(), needs_line_info }))
    }

    pub fn from_database(root: &Path, path: &Path) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Entry {
            directory: PathBuf,
            command: Option<String>,
            arguments: Option<Vec<String>>,
        }
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let entries: Vec<Entry> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not a compilation database", path.display()))?;
        let mut compiles = Vec::new();
        for Entry { directory, command, arguments } in entries {
            let words = arguments
                .or_else(|| shlex::split(&command?))
                .with_context(|| format!("an entry of {} has no readable command", path.display()))?;
            // A launcher such as ccache may come first.
            if let Some(nvcc) = words.iter().position(|word| Path::new(word).ends_with("nvcc")) {
                let folder = std::path::absolute(path)?.with_file_name("").join(directory);
                let program =
                    if words[nvcc].contains('/') { folder.join(&words[nvcc]) } else { "nvcc".into() };
                compiles.extend(Compile::parse(program, folder, &words[nvcc + 1..]));
            }
        }
        ensure!(!compiles.is_empty(), "{} has no nvcc command for a CUDA source", path.display());
        Ok(Self::new(root, compiles, Builder::None))
    }

    /// Builds a program from one file.
    pub fn from_file(root: &Path, nvcc: PathBuf, source: &Path, flags: &[String]) -> Result<Self> {
        ensure!(root.join(source).is_file(), "cannot read {}", source.display());
        let name = source.file_stem().unwrap_or_default().into();
        let source = Path::new(".").join(source).to_string_lossy().into_owned();
        let parse = |extra: &[String]| {
            Compile::parse(nvcc.clone(), root.into(), &[flags, extra, std::slice::from_ref(&source)].concat())
        };
        let compiles =
            if parse(&[]).iter().all(Compile::keeps_ptx) { parse(&[]) } else { parse(&[LINE_INFO.into()]) };
        ensure!(
            compiles.len() == 1,
            "--nvcc-flags must leave nvcc one file to compile. For more, use --build"
        );
        let project =
            Self::new(root, compiles, Builder::OneFile { folder: process::scratch_folder()?, name });
        output::note(format!("building {source}"));
        let program = project.built_program().unwrap_or_default();
        if let Err(complaint) =
            project.compiles[0].link(&project.root, |argument| argument.into(), &program)?
        {
            bail!("nvcc cannot build {source}:\n{complaint}");
        }
        Ok(project)
    }

    /// The toolkit that the build uses, if its path tells.
    pub fn toolkit(&self) -> Option<PathBuf> {
        self.compiles[0].toolkit().filter(|root| root.join("bin/ptxas").is_file())
    }

    /// The program, if it is made from one file.
    pub fn built_program(&self) -> Option<PathBuf> {
        if let Builder::OneFile { folder, name } = &self.builder {
            Some(folder.path().join(name))
        } else {
            None
        }
    }

    /// Where the program is built and run.
    pub fn tree(&self) -> &Path {
        if let Builder::Command { copy, .. } = &self.builder { &copy.tree } else { &self.root }
    }

    /// The copy's counterpart of a path in the working directory.
    pub fn path_in_tree(&self, path: &Path) -> PathBuf {
        let inside = path
            .canonicalize()
            .ok()
            .filter(|_| path.is_absolute())
            .and_then(|path| Some(self.tree().join(path.strip_prefix(&self.root).ok()?)));
        inside.unwrap_or(path.into())
    }

    pub fn can_build(&self) -> bool {
        !matches!(self.builder, Builder::None)
    }

    /// Builds everything with the patch, for all of the build's architectures. The error says how that failed.
    pub fn build_patched(&self, patch: &Patch) -> Result<std::result::Result<(), String>> {
        let Builder::Command { copy, command, needs_line_info } = &self.builder else {
            let scratch = process::scratch_folder()?;
            for unit in &patch.units {
                let built = match self.built_program() {
                    Some(program) => unit
                        .in_overlay(&patch.edits, |compile, folder, map| compile.link(folder, map, &program)),
                    None => unit.in_overlay(&patch.edits, |compile, folder, map| {
                        compile.object(folder, map, &scratch.path().join("unit.o"))
                    }),
                };
                if let Err(complaint) = built? {
                    return Ok(Err(unit::first_error(&complaint)));
                }
            }
            return Ok(Ok(()));
        };
        for (file, contents) in patch.files() {
            // The user's file may be read-only, and so is its copy.
            fs::remove_file(&file.path)
                .and_then(|()| fs::write(&file.path, contents))
                .context("cannot patch the copy")?;
        }
        let status = process::spawn(&mut build_command(copy, command, *needs_line_info)?)?.wait()?;
        process::stop_if_interrupted()?;
        Ok(if status.success() { Ok(()) } else { Err(format!("the build ended with {status}")) })
    }
}

fn build_command(copy: &Copy, command: &str, with_line_info: bool) -> Result<Command> {
    copy.mark_sources_new()?;
    let mut shell = Command::new("sh");
    shell
        .arg("-c")
        .arg(OsString::from_vec(copy.redirect(command.as_bytes())))
        .current_dir(&copy.tree)
        .env("PWD", &copy.tree);
    if with_line_info {
        let flags = env::var_os("NVCC_APPEND_FLAGS").unwrap_or_default();
        shell.env("NVCC_APPEND_FLAGS", [flags, LINE_INFO.into()].join(" ".as_ref()));
    }
    // A compiler cache would hide the very commands that are wanted.
    shell.env("CCACHE_DISABLE", "1").stdin(Stdio::null()).stdout(io::stderr());
    Ok(shell)
}
