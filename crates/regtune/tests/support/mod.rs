//! What the command-line tests and the GPU tests share.
//!
//! The GPU tests also run prebuilt, far from this checkout, so nothing here reads from it.

// Each test program uses its own part of this.
#![allow(dead_code, unused_imports)]

mod snapshot;

pub use snapshot::Snapshot;

use serde_json::Value;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};
use std::{env, fs, thread};
use tempfile::TempDir;

/// The regtune beside a prebuilt test program, or else the one that cargo built.
pub fn regtune_path() -> PathBuf {
    let beside = env::current_exe().unwrap().with_file_name("regtune");
    if beside.is_file() { beside } else { env!("CARGO_BIN_EXE_regtune").into() }
}

pub fn toolkit() -> PathBuf {
    env::var_os("CUDA_HOME").expect("run the tests through make, which sets CUDA_HOME").into()
}

/// A folder to work in, with a temporary folder and a cache of its own.
pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Self {
        let workspace = Self(TempDir::new().unwrap());
        fs::create_dir(workspace.path("tmp")).unwrap();
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn write_script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.0.path())
            .env("TMPDIR", self.path("tmp"))
            .env("REGTUNE_CACHE", self.path("cache"));
        command
    }

    /// regtune with these arguments, which are split as a shell would.
    pub fn regtune(&self, arguments: &str) -> Command {
        let mut command = self.command(regtune_path());
        command.args(shlex::split(arguments).unwrap());
        command
    }

    /// Runs nvcc, which must succeed.
    pub fn nvcc(&self, arguments: &str) -> Outcome {
        let mut command = self.command(toolkit().join("bin/nvcc"));
        command.args(shlex::split(arguments).unwrap()).arg("-L").arg(toolkit().join("lib")).run().succeeded()
    }

    /// The names in a folder, in order.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The living processes that were started from here.
    pub fn processes(&self) -> Vec<String> {
        let marker = format!("REGTUNE_CACHE={}", self.path("cache").display());
        let read = |process: &Path, file| {
            fs::read(process.join(file)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let ours = processes.filter(|process| {
            read(process, "environ").is_ok_and(|environment| environment.contains(&marker))
        });
        ours.filter_map(|process| read(&process, "cmdline").ok()).collect()
    }

    pub fn assert_nothing_is_left_behind(&self) {
        assert_eq!(self.processes(), [""; 0]);
        assert_eq!(self.list("tmp"), [""; 0]);
        assert!(!self.list(".").iter().any(|name| name.starts_with(".regtune")), "{:?}", self.list("."));
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    fn run(&mut self) -> Outcome;
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        self.output().unwrap().into()
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }

    /// It could not do the job, printed no result, and gave one error that has all these phrases.
    #[track_caller]
    pub fn refused(&self, phrases: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(2), ""), "{}", self.stderr);
        let errors: Vec<&str> = self.stderr.split("regtune: error: ").skip(1).collect();
        assert!(
            errors.len() == 1 && phrases.iter().all(|phrase| errors[0].contains(phrase)),
            "{}",
            self.stderr
        );
    }
}

/// The entry of a report's `kernels` whose name contains `name`.
#[track_caller]
pub fn kernel<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut kernels = report["kernels"].as_array().unwrap().iter();
    kernels
        .find(|kernel| kernel["name"].as_str().unwrap().contains(name))
        .unwrap_or_else(|| panic!("no {name} in {report:#}"))
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain");
        thread::sleep(Duration::from_millis(10));
    }
}
