//! Runs the user's program with the capture library injected.

use super::input::Input;
use super::profile::{Process, Run};
use super::results::{self, Output};
use super::trials::{self, Trials};
use super::{StopAfter, frameworks, providers};
use crate::device::gpu_turn;
use crate::system::sandbox::Sandbox;
use crate::system::transcript::Transcript;
use crate::system::{output, process};
use anyhow::{Context, Result, bail, ensure};
use regtune_capture::records::{
    Delay, FAILURE_BYTES, FAILURE_FILE, FOLDER_VARIABLE, PLAN_FILE, Plan, Target,
};
use regtune_capture::wire::Wire;
use regtune_core::measure::comparison::{Channel, Observation};
use regtune_gpu::DeviceInfo;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};
use tempfile::TempDir;

const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";

/// A patched program that takes this long, plus this many times the original, has hung.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_FACTOR: u32 = 10;

pub struct Program {
    /// Not empty.
    pub command: Vec<OsString>,
    /// Without one, it runs among the user's files.
    pub sandbox: Option<Arc<Sandbox>>,
    pub stop_after: Option<StopAfter>,
    pub ignore_exit_status: bool,
    pub all_memory: bool,
    /// Its results are collected, to be compared with a patched build's.
    pub is_compared: bool,
    /// It gets regtune's standard input.
    pub reads_input: bool,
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

    /// Where it may leave files: its project, and what its arguments name.
    fn output_places(&self) -> Vec<PathBuf> {
        let (Some(sandbox), command) = (&self.sandbox, self.command()) else { return Vec::new() };
        let folder = command.get_current_dir().unwrap_or(Path::new("."));
        let words =
            command.get_args().filter_map(|word| word.to_str()).flat_map(|word| word.split([' ', '=']));
        let named =
            words.filter_map(|word| folder.join(word).canonicalize().ok()).filter(|path| path.is_file());
        named.chain([sandbox.counterpart(sandbox.root()), folder.into()]).collect()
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

pub(super) enum Purpose {
    Timing,
    Recording(Vec<Target>),
    /// To time a build that may be wrong, and so may never end.
    Proving,
    Slowed(Vec<Delay>),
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
    /// For what a framework compiles in one run and reuses in the next.
    cache: TempDir,
    input: Input,
    runs: Vec<TempDir>,
    /// Of each run of a program that is compared, until they are taken.
    pub observations: Vec<Observation>,
    /// Later runs differ in speed, so they stop at the same launch as the first rather than the same second.
    stop_after: Option<StopAfter>,
    longest_run: Option<Duration>,
    /// Of the latest run.
    transcript: Option<Transcript>,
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
            cache: program.scratch_folder()?,
            input,
            runs: Vec::new(),
            observations: Vec::new(),
            stop_after: program.stop_after,
            longest_run: None,
            transcript: None,
        })
    }

    /// Returns the folder of the run's records, which lasts as long as the runner.
    pub(super) fn run(&mut self, purpose: Purpose) -> Result<PathBuf> {
        self.run_quietly(purpose).inspect_err(|_| self.show_output())
    }

    /// Runs it, and reads the times of its launches too.
    pub(super) fn time(&mut self, purpose: Purpose) -> Result<(PathBuf, Run)> {
        let folder = self.run(purpose)?;
        // A program that launches nothing has often printed why.
        let name = self.program.name();
        let mut run = Run::read(&folder, &name, &Trials::new()).inspect_err(|_| self.show_output())?;
        let trials = trials::find(&folder, &providers::identify(&mut run, &folder))?;
        if !trials.is_empty() {
            run = Run::read(&folder, &name, &trials)?;
            providers::identify(&mut run, &folder);
        }
        Ok((folder, run))
    }

    /// Makes the run that later ones repeat. One in which a framework tried candidates is no such
    /// run: they are not the program's kernels, and with its choices cached it never launches them again.
    pub(super) fn time_first(&mut self) -> Result<(PathBuf, Run)> {
        let (mut folder, mut run) = self.time(Purpose::Timing)?;
        if run.processes.iter().any(Process::may_have_autotuned) {
            output::note("running it again, to leave out the candidates of its framework's autotuning");
            self.runs.clear();
            self.observations.clear();
            (folder, run) = self.time(Purpose::Timing)?;
        }
        self.stop_after = run.stop();
        Ok((folder, run))
    }

    fn show_output(&mut self) {
        if let Some(transcript) = self.transcript.take() {
            transcript.show(&self.program.name());
        }
    }

    fn run_quietly(&mut self, purpose: Purpose) -> Result<PathBuf> {
        let (transcript, echo) = Transcript::open()?;
        self.transcript = Some(transcript);
        let Program { all_memory, is_compared, .. } = *self.program;
        let mut plan =
            Plan { cupti: self.cupti.clone(), all_memory, notes_transfers: is_compared, ..Plan::default() };
        let mut patience = None;
        match purpose {
            Purpose::Timing => {}
            Purpose::Recording(targets) => (plan.is_recording, plan.targets) = (true, targets),
            Purpose::Proving => {
                patience = self.longest_run.map(|longest| PATIENCE + longest * PATIENCE_FACTOR)
            }
            Purpose::Slowed(delays) => plan.delays = delays,
        }
        match self.stop_after {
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
        frameworks::prepare(&mut command, self.cache.path());
        command.stdin(if self.program.reads_input { self.input.for_next_run()? } else { Stdio::null() });
        let mut outputs = Vec::new();
        if is_compared {
            let [(out, out_end), (error, error_end)] =
                [Output::open(echo.try_clone()?)?, Output::open(echo)?];
            command.stdout(out_end).stderr(error_end);
            outputs = vec![("standard output", out), ("standard error", error)];
        } else {
            command.stdout(echo.try_clone()?).stderr(echo);
        }
        let turn = gpu_turn::take(self.device)?;
        // By the file system's own clock, which is coarser than the system's.
        let (start, file_start) = (Instant::now(), fs::metadata(folder.join(PLAN_FILE))?.modified()?);
        let child = self.program.spawn(&mut command).context("check the program after --")?;
        // The command holds ends of the pipes, which must close when the program ends.
        drop(command);
        let status = wait(child, patience)?;
        self.longest_run = self.longest_run.max(Some(start.elapsed()));
        drop(turn);
        let printed: Vec<(&str, String)> =
            outputs.into_iter().map(|(name, output)| (name, output.finish())).collect();
        process::stop_if_interrupted()?;

        let failure = fs::read(folder.join(FAILURE_FILE))?;
        let failure = String::from_utf8_lossy(&failure);
        ensure!(failure.starts_with('\0'), "{}", failure.trim_end_matches('\0'));
        self.judge(status)?;
        if is_compared {
            self.observations.push(self.observe(&folder, &printed, status, file_start)?);
        }
        Ok(folder)
    }

    fn observe(
        &self,
        run: &Path,
        printed: &[(&str, String)],
        status: ExitStatus,
        start: SystemTime,
    ) -> Result<Observation> {
        let mut observation = Observation::default();
        observation.is_cut_short = results::was_stopped(run);
        observation.add(Channel::Status, String::new(), status, Vec::new());
        for (name, text) in printed {
            observation.add_text(name, text);
        }
        results::add_transfers(&mut observation, run)?;
        results::add_files(&mut observation, &self.program.output_places(), start);
        Ok(observation)
    }

    fn judge(&self, status: ExitStatus) -> Result<()> {
        let name = self.program.name();
        let run = if self.runs.len() == 2 { " in its second run" } else { "" };
        if self.runs.len() > 2 {
            ensure!(
                status.success() || status.code().is_some() && self.program.ignore_exit_status,
                LateFailure(status)
            );
        }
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

/// The program itself failed, after runs in which it did not.
#[derive(Debug)]
pub struct LateFailure(ExitStatus);

impl std::fmt::Display for LateFailure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "it ended with {}", self.0)
    }
}

fn wait(mut child: Child, patience: Option<Duration>) -> Result<ExitStatus> {
    let Some(patience) = patience else { return Ok(child.wait()?) };
    let start = Instant::now();
    while start.elapsed() < patience {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(5));
    }
    process::end_descendants();
    bail!("it had not ended after {} s", patience.as_secs())
}
