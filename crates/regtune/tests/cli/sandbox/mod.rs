//! `tune --build` leaves all of the user's files as they are, on every kind of machine.

mod builds;
mod promises;

use crate::fake_gpu::{self, OnFakeGpu};
use crate::support::{Outcome, Run, Snapshot, Workspace, regtune_path, toolkit};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const PROJECT: &str = "work/José's project";
const COMPILE: &str = "nvcc -arch=sm_90 -ptx k.cu";

static DENY: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("deny");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/sandbox/deny.cpp");
    Command::new("g++").arg(source).arg("-o").arg(&program).run().succeeded();
    program
});

/// What a machine allows.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Machine {
    Everything,
    UserNamespaces,
    Landlock,
    Nothing,
}

impl Machine {
    /// Those that can be imitated here.
    fn all() -> Vec<Self> {
        let has_namespaces = Command::new("unshare").args(["-Urm", "true"]).run().status == Some(0);
        let has_landlock = Command::new(&*DENY).run().status == Some(0);
        let mut all = vec![Self::Nothing];
        if has_landlock {
            all.push(Self::Landlock);
        }
        if has_namespaces {
            all.extend([Self::Everything, Self::UserNamespaces]);
        }
        if !has_landlock || !has_namespaces {
            eprintln!("this kernel allows only {all:?} to be tested");
        }
        all
    }

    fn denied(self) -> &'static str {
        match self {
            Self::Everything => "-",
            Self::UserNamespaces => "m",
            Self::Landlock => "mn",
            Self::Nothing => "mnl",
        }
    }

    fn has_view(self) -> bool {
        matches!(self, Self::Everything | Self::UserNamespaces)
    }
}

/// A project in `work`, with whatever else a test puts around it.
struct Site(Workspace);

impl Site {
    fn new() -> Self {
        let site = Self(fake_gpu::workspace());
        site.write("k.cu", "__global__ void k(int *x) { *x = 1; }\n");
        site.0.write(
            "work/home/.gitconfig",
            "[user]\nname = a\nemail = a@example.org\n[protocol \"file\"]\nallow = always\n",
        );
        site
    }

    fn write(&self, name: &str, contents: &str) {
        self.0.write(&format!("{PROJECT}/{name}"), contents);
    }

    fn command(&self, program: &Path, folder: &str) -> Command {
        let mut command = self.0.command(program);
        let others = env::var_os("PATH").unwrap();
        let path =
            env::join_paths([toolkit().join("bin")].into_iter().chain(env::split_paths(&others))).unwrap();
        command.current_dir(self.0.path(PROJECT).join(folder)).env("PATH", path);
        command.env("HOME", self.0.path("work/home")).env("APP", self.0.path("app").canonicalize().unwrap());
        command
    }

    #[track_caller]
    fn shell(&self, script: &str) -> String {
        self.command("sh".as_ref(), ".").args(["-ec", script]).run().succeeded().stdout
    }

    /// `script` is the program. It ends in a launch that cannot be replayed, so that `tune` gets to its report.
    fn tune(&self, machine: Machine, folder: &str, options: &[&str], script: &str) -> Command {
        let mut command = self.command(&DENY, folder);
        command.arg(machine.denied()).arg(regtune_path()).arg("tune").args(options).on_fake_gpu();
        command.arg("--toolkit").arg(fake_gpu::fake_toolkit());
        command.args(["--", "sh", "-ec", &format!("{script}\n\"$APP\" unloaded")]);
        command
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.0.path("work"))
    }

    #[track_caller]
    fn run_without_a_trace(&self, command: &mut Command) -> Outcome {
        let before = self.snapshot();
        let outcome = command.run();
        assert_eq!(before.changes(), [""; 0], "{command:?}: {}", outcome.stderr);
        self.0.assert_nothing_is_left_behind();
        outcome
    }

    /// The build and the program succeed on every machine, and change nothing.
    #[track_caller]
    fn assert_works_everywhere(&self, folder: &str, build: &str, script: &str) {
        for machine in Machine::all() {
            self.run_without_a_trace(&mut self.tune(machine, folder, &["--build", build], script))
                .succeeded();
        }
    }
}
