//! Runs the user's build command in the sandbox, and learns from it how each file is compiled.

use super::compile::{COMPILED, Compile, LINE_INFO, has_extension};
use crate::system::sandbox::Sandbox;
use crate::system::{output, process, transcript};
use anyhow::{Context, Result, bail, ensure};
use regtune_capture::records::{BUILD_VARIABLE, Invocation};
use regtune_capture::wire::Wire;
use regtune_core::hardware::arch::Arch;
use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::SystemTime;
use std::{env, io};
use tempfile::TempDir;
use walkdir::WalkDir;

pub struct Build {
    pub sandbox: Arc<Sandbox>,
    command: String,
    /// The build's own flags leave out the PTX that the GPU's code is made from.
    needs_line_info: bool,
    /// The folders in the sandbox whose sources are marked as new before each build.
    source_folders: Vec<PathBuf>,
    sccache_port: u16,
    scratch: TempDir,
}

impl Build {
    /// Builds the project for `gpu`, and returns the compilations that it saw.
    pub fn first(
        sandbox: Arc<Sandbox>,
        command: &str,
        working_folder: &Path,
        gpu: Arch,
    ) -> Result<(Self, Vec<Compile>)> {
        let mut source_folders = vec![sandbox.counterpart(sandbox.root())];
        if !working_folder.starts_with(sandbox.root()) {
            source_folders.push(sandbox.counterpart(working_folder));
        }
        let free_port =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        let mut build = Self {
            command: command.into(),
            needs_line_info: false,
            source_folders,
            sccache_port: free_port.map_or(0, |address| address.port()),
            scratch: sandbox.scratch_folder()?,
            sandbox,
        };
        let compiles = build.compiles()?;
        build.needs_line_info = !compiles.iter().all(|compile| compile.keeps_ptx(gpu));
        if build.needs_line_info {
            output::note(format!(
                "the build leaves the PTX out; building again with {LINE_INFO}, which keeps a copy"
            ));
            ensure!(
                build.again()?.success(),
                "the build failed with {LINE_INFO}. Make it keep the PTX instead, as -arch={gpu} does"
            );
        }
        Ok((build, compiles))
    }

    pub fn again(&self) -> Result<ExitStatus> {
        self.run(&mut self.shell(&self.command))
    }

    pub fn run_beside(&self, command: &str) -> Result<ExitStatus> {
        let status = transcript::run(command, &mut self.shell(command), |shell| self.sandbox.spawn(shell))?;
        process::stop_if_interrupted().map(|()| status)
    }

    fn compiles(&self) -> Result<Vec<Compile>> {
        let mut invocations = self.watched("LD_PRELOAD")?;
        if compiles_among(&invocations).is_empty() && invocations.iter().any(is_nvcc) {
            // Newer versions of sccache drop LD_PRELOAD. The loader's other hook breaks some programs, so it comes second.
            output::note("the build ran nvcc, but hid what it compiled; trying again");
            invocations = self.watched("LD_AUDIT")?;
        }
        let compiles = compiles_among(&invocations);
        ensure!(
            !compiles.is_empty(),
            "`{}` did not compile any CUDA source with nvcc. Give --build a command that does, such as `make clean all`, or name the folder of the sources with --root",
            self.command
        );
        Ok(compiles)
    }

    /// Builds with our library in the loader's variable `hook`, and returns each program that ran.
    fn watched(&self, hook: &str) -> Result<Vec<Invocation>> {
        let folder = self.sandbox.scratch_folder()?.keep();
        let library = process::unpack_library(&folder)?;
        ensure!(
            !library.to_string_lossy().contains([' ', ':']),
            "a build cannot be watched from {}. Set TMPDIR to a path without spaces or colons",
            library.display()
        );
        let notes = folder.join("invocations");
        fs::create_dir(&notes)?;
        // The file system's own clock, which is coarser than the system's.
        let start = fs::metadata(&notes)?.modified()?;

        let command = &self.command;
        output::note(format!("building in {} with: {command}", self.sandbox.description()));
        let libraries: Vec<OsString> = [library.into()].into_iter().chain(env::var_os(hook)).collect();
        let mut shell = self.shell(&self.command);
        shell.env(hook, libraries.join(":".as_ref())).env(BUILD_VARIABLE, &notes);
        let status = self.run(&mut shell)?;
        ensure!(
            status.success(),
            "the build failed with {status}; check that `{command}` works without regtune. {}",
            self.sandbox.failure_hint()
        );

        let invocations = read_invocations(&notes)?;
        if let Some(file) = invocations.iter().find_map(|invocation| self.stray_output(invocation, start)) {
            // The patched build would leave its output there too.
            bail!(
                "the build wrote {}, outside the copy. Name a folder that holds all of the build with --root, or use --compile-commands",
                file.display()
            );
        }
        Ok(invocations)
    }

    /// A file of the user's that a command names, and that was written since `start`.
    fn stray_output(&self, invocation: &Invocation, start: SystemTime) -> Option<PathBuf> {
        let folder = path_of(&invocation.folder);
        let is_new = |file: &PathBuf| {
            fs::metadata(file).is_ok_and(|own| {
                own.is_file() && own.len() > 0 && own.modified().is_ok_and(|time| time >= start)
            })
        };
        let values = invocation.arguments.iter().filter_map(|argument| argument.rsplit('=').next());
        let mut files = values.filter_map(|value| folder.join(value).canonicalize().ok());
        files.find(|file| self.sandbox.is_exposed(file) && is_new(file))
    }

    fn run(&self, shell: &mut Command) -> Result<ExitStatus> {
        self.mark_sources_new().context("cannot mark the sources as new")?;
        let status = transcript::run("the build", shell, |shell| self.sandbox.spawn(shell))?;
        process::stop_if_interrupted()?;
        Ok(status)
    }

    /// Makes the next build compile everything, even if it does not know which headers a file uses.
    fn mark_sources_new(&self) -> io::Result<()> {
        for folder in &self.source_folders {
            let walk =
                WalkDir::new(folder).into_iter().filter_entry(|entry| self.sandbox.is_private(entry.path()));
            for entry in walk.flatten() {
                if entry.file_type().is_file() && has_extension(entry.path(), &COMPILED) {
                    File::open(entry.path())?.set_modified(SystemTime::now())?;
                }
            }
        }
        Ok(())
    }

    fn shell(&self, command: &str) -> Command {
        let mut shell = self.sandbox.command(&["sh".into(), "-c".into(), command.into()]);
        if self.needs_line_info {
            let flags = env::var_os("NVCC_APPEND_FLAGS").unwrap_or_default();
            shell.env("NVCC_APPEND_FLAGS", [flags, LINE_INFO.into()].join(" ".as_ref()));
        }
        // A compiler cache would hide the very commands that are wanted.
        shell.env("CCACHE_DISABLE", "1");
        self.use_own_sccache(&mut shell);
        shell.stdin(Stdio::null());
        shell
    }

    /// sccache cannot be switched off, and its server runs the compiler. The user's server would do
    /// that outside the sandbox, so the build starts one of its own, which reuses nothing.
    fn use_own_sccache(&self, shell: &mut Command) {
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SCCACHE_")) {
            shell.env_remove(name);
        }
        shell.env("SCCACHE_SERVER_PORT", self.sccache_port.to_string()).env("SCCACHE_RECACHE", "1");
        shell.env("SCCACHE_DIR", self.scratch.path().join("sccache"));
        shell.env("SCCACHE_CONF", self.scratch.path().join("no-configuration"));
    }
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsString::from_vec(bytes.into()).into()
}

/// In the order in which they started.
fn read_invocations(folder: &Path) -> Result<Vec<Invocation>> {
    let mut files: Vec<PathBuf> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.sort();
    files.into_iter().map(|file| Ok(Invocation::decode(&mut &fs::read(file)?[..])?)).collect()
}

fn is_nvcc(invocation: &Invocation) -> bool {
    path_of(&invocation.program).ends_with("nvcc")
}

fn compiles_among(invocations: &[Invocation]) -> Vec<Compile> {
    let mut compiles: Vec<Compile> = Vec::new();
    for nvcc in invocations.iter().filter(|invocation| is_nvcc(invocation)) {
        let words = |flags: &str| shlex::split(flags).unwrap_or_default();
        let arguments =
            [words(&nvcc.flags_before), nvcc.arguments.clone(), words(&nvcc.flags_after)].concat();
        for compile in Compile::parse(path_of(&nvcc.program), path_of(&nvcc.folder), &arguments) {
            // Configuring a build compiles probes, and removes them again.
            let is_probe = !compile.folder.is_dir() || !compile.source_path().is_file();
            if !is_probe && !compiles.contains(&compile) {
                compiles.push(compile);
            }
        }
    }
    compiles
}
