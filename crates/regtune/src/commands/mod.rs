//! The command line: one module for each command, and the exit status.

mod capture;
mod compare;
mod completions;
mod doctor;
mod explain;
mod inspect;
mod launch;
mod occupancy;
mod probe;
mod report;
mod source;
mod sweep;
mod try_edit;
mod tune;

use crate::device::replay;
use crate::system::{output, process, sandbox};
use clap::{Parser, Subcommand};
use std::path::PathBuf;
use std::process::ExitCode;

/// Tune the registers of CUDA kernels by measuring them.
#[derive(Parser)]
#[command(name = "regtune", version, max_term_width = 100)]
#[command(after_help = "Examples:
  regtune doctor              see what can run on this machine
  regtune inspect ./solver    list its kernels
  regtune tune -- ./solver    find their fastest settings")]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Tune(Box<tune::Arguments>),
    Try(Box<try_edit::Arguments>),
    Capture(capture::Arguments),
    Sweep(sweep::Arguments),
    Inspect(inspect::Arguments),
    Explain(explain::Arguments),
    Occupancy(occupancy::Arguments),
    Probe(probe::Arguments),
    Diff(compare::diff::Arguments),
    Check(compare::check::Arguments),
    Report(report::Arguments),
    Doctor(doctor::Arguments),
    Completions(completions::Arguments),
    #[command(name = replay::WORKER_COMMAND, hide = true)]
    ReplayWorker {
        capture: PathBuf,
        device: usize,
    },
    #[command(name = sandbox::TRIAL_COMMAND, hide = true)]
    TryView {
        root: PathBuf,
        working_folder: PathBuf,
        writable: Vec<PathBuf>,
    },
}

/// How a command that did its job ends. One that could not returns an error, which is status 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    /// Something that should stop a build.
    Finding = 1,
    /// It has a report, but not the answer that was asked for.
    Undecided = COULD_NOT_DO_THE_JOB as isize,
}

const COULD_NOT_DO_THE_JOB: u8 = 2;

/// The body of the `regtune` executable. Not part of the library's API.
pub fn run_command_line() -> ExitCode {
    let outcome = run(CommandLine::parse().command);
    process::end_descendants();
    // An interrupt makes children die, and their errors would only confuse.
    if let Some(signal) = process::interrupting_signal() {
        output::note(
            "interrupted; unfinished files were removed. Run the same command again; tune then keeps the kernels that it has finished.",
        );
        return ExitCode::from(128 + signal);
    }
    match outcome {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            output::error(&error);
            ExitCode::from(COULD_NOT_DO_THE_JOB)
        }
    }
}

fn run(command: Command) -> anyhow::Result<Status> {
    match command {
        Command::Tune(arguments) => tune::run(*arguments),
        Command::Try(arguments) => try_edit::run(*arguments),
        Command::Capture(arguments) => capture::run(arguments),
        Command::Sweep(arguments) => sweep::run(arguments),
        Command::Inspect(arguments) => inspect::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Probe(arguments) => probe::run(arguments),
        Command::Occupancy(arguments) => occupancy::run(arguments),
        Command::Diff(arguments) => compare::diff::run(arguments),
        Command::Check(arguments) => compare::check::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Completions(arguments) => completions::run(arguments),
        Command::ReplayWorker { capture, device } => replay::serve(&capture, device).map(|()| Status::Done),
        Command::TryView { root, working_folder, writable } => {
            sandbox::trial(&sandbox::Places { root, working_folder, writable }).map(|()| Status::Done)
        }
    }
}
