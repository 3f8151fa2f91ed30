//! Runs the user's program with the capture library injected.

use super::StopAfter;
use super::input::Input;
use crate::device::gpu_turn;
use crate::system::process;
use crate::system::sandbox::Sandbox;
use anyhow::{Context, Result, bail, ensure};
use regtune_capture::records::{FAILURE_BYTES, FAILURE_FILE, FOLDER_VARIABLE, PLAN_FILE, Plan, Target};
use regtune_capture::wire::Wire;
use regtune_gpu::DeviceInfo;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::{env, fs, io};
use tempfile::TempDir;

const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";
const CUPY_VARIABLE: &str = "CUPY_COMPILE_WITH_PTX";

pub struct Program {
    /// Not empty.
    pub command: Vec<OsString>,
    /// Without one, it runs among the user's files.
    pub sandbox: Option<Arc<Sandbox>>,
    pub stop_after: Option<StopAfter>,
    pub ignore_exit_status: bool,
    pub all_memory: bool,
}

impl Program {
    pub fn name(&self) -> String {
        let path = Path::new(&self.command[0]);
        let is_ours = path.to_string_lossy().contains(process::SCRATCH_PREFIX);
        if is_ours { "the program".into() } else { path.display().to_string() }
    }

    fn command(&self) -> Command {
        if let Some(sandbox) = &self.sandbox {
            return sandbox.command(&self.command);
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command
    }

    fn spawn(&self, command: &mut Command) -> Result<Child> {
        match &self.sandbox {
            Some(sandbox) => sandbox.spawn(command),
            None => process::spawn(command),
        }
    }

    /// A folder in which it may write its records.
    pub fn scratch_folder(&self) -> Result<TempDir> {
        self.sandbox.as_deref().map_or_else(process::scratch_folder, Sandbox::scratch_folder)
    }

    /// Comes before the wait for the GPU, which can be long.
    fn ensure_exists(&self) -> Result<()> {
        let (command, name) = (self.command(), self.name());
        let folder = command.get_current_dir().map_or_else(env::current_dir, |folder| Ok(folder.into()))?;
        let own_path =
            command.get_envs().find(|(variable, _)| *variable == "PATH").and_then(|(_, value)| value);
        let path = own_path.map(OsString::from).or_else(|| env::var_os("PATH"));
        if which::which_in(command.get_program(), path, &folder).is_ok() {
            return Ok(());
        }
        if !name.contains('/') && folder.join(&name).is_file() {
            bail!("cannot run {name}: write ./{name} for a program in this folder");
        }
        let problem = if folder.join(command.get_program()).exists() {
            "it is not a program that may be run"
        } else {
            "there is no such program"
        };
        bail!("cannot run {name}: {problem}; check the program after --")
    }
}

pub struct Runner<'a> {
    pub program: &'a Program,
    /// The GPU that the program is expected on.
    device: &'a DeviceInfo,
    cupti: Vec<u8>,
    /// The runs' folders are made here, so that their files can be moved into the capture.
    pub capture_folder: PathBuf,
    library: PathBuf,
    _scratch: TempDir,
    input: Input,
    runs: Vec<TempDir>,
}

impl<'a> Runner<'a> {
    pub fn new(
        program: &'a Program,
        device: &'a DeviceInfo,
        cupti: &Path,
        capture_folder: &Path,
    ) -> Result<Self> {
        ensure!(
            env::var_os(INJECTION_VARIABLE).is_none_or(|value| value.is_empty()),
            "{INJECTION_VARIABLE} is already set, as it is under a profiler. Unset it; the driver loads one tool at a time"
        );
        program.ensure_exists()?;
        let scratch = process::scratch_folder()?;
        let (library, input) =
            (process::unpack_library(scratch.path())?, Input::new(&scratch.path().join("input"))?);
        let (cupti, capture_folder) =
            (cupti.as_os_str().as_encoded_bytes().into(), capture_folder.canonicalize()?);
        Ok(Self {
            program,
            device,
            cupti,
            capture_folder,
            library,
            _scratch: scratch,
            input,
            runs: Vec::new(),
        })
    }

    /// Returns the folder of the run's records, which lasts as long as the runner.
    pub fn run(&mut self, stop_after: Option<StopAfter>, targets: Vec<Target>) -> Result<PathBuf> {
        let mut plan = Plan {
            cupti: self.cupti.clone(),
            all_memory: self.program.all_memory,
            targets,
            ..Plan::default()
        };
        match stop_after {
            Some(StopAfter::Launches(launches)) => plan.stop_after_launches = Some(launches),
            Some(StopAfter::Time(time)) => plan.stop_after_milliseconds = Some(time.as_millis() as u64),
            None => {}
        }
        self.runs.push(process::private_folder_in(&self.capture_folder)?);
        let folder = self.runs[self.runs.len() - 1].path().to_owned();
        fs::write(folder.join(PLAN_FILE), plan.encoded())
            .and_then(|()| fs::write(folder.join(FAILURE_FILE), [0; FAILURE_BYTES]))
            .context("cannot start the capture; free some disk space")?;

        let mut command = self.program.command();
        command.env(INJECTION_VARIABLE, &self.library).env(FOLDER_VARIABLE, &folder);
        // Otherwise CuPy hands the driver machine code only.
        command.env(CUPY_VARIABLE, env::var_os(CUPY_VARIABLE).unwrap_or("1".into()));
        // Standard output is for results.
        command.stdin(self.input.for_next_run()?).stdout(io::stderr());
        let _turn = gpu_turn::take(self.device)?;
        let mut child = self.program.spawn(&mut command).context("check the program after --")?;
        // The command holds the read end of the input's pipe, which must close when the program ends.
        drop(command);
        let status = child.wait()?;
        process::stop_if_interrupted()?;

        let failure = fs::read(folder.join(FAILURE_FILE))?;
        let failure = String::from_utf8_lossy(&failure);
        ensure!(failure.starts_with('\0'), "{}", failure.trim_end_matches('\0'));
        self.judge(status).map(|()| folder)
    }

    fn judge(&self, status: ExitStatus) -> Result<()> {
        let name = self.program.name();
        let run = if self.runs.len() == 2 { " in its second run" } else { "" };
        let hint =
            self.program.sandbox.as_ref().map_or(String::new(), |own| format!(". {}", own.failure_hint()));
        if let Some(signal) = status.signal() {
            let signal =
                signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), String::from);
            bail!(
                "{name} crashed with {signal}{run}. Check that it runs without regtune; if it crashes late, end it sooner with --stop-after{hint}"
            );
        }
        ensure!(
            status.success() || self.program.ignore_exit_status,
            "{name} failed with status {}{run}. Check that it runs without regtune, and starts no profiler of its own (CUPTI serves one tool at a time); if that status is normal, pass --ignore-exit-status{hint}",
            status.code().unwrap_or_default()
        );
        Ok(())
    }
}
