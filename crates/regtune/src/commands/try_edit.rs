//! `regtune try`.

use super::Status;
use super::capture::{Running, devices};
use super::source::{self, Source};
use super::tune::tolerance;
use crate::device::capture::{Capture, Program, Runner};
use crate::device::replay::{RealGpu, Replayer};
use crate::edit::report::{Report, Results};
use crate::edit::{self, Change, Commands, Judge};
use crate::system::{output, process, transcript};
use crate::tools::ptxas::Ptxas;
use crate::tools::toolkit::Toolkit;
use crate::{device, html};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Judge your own edit: whether it keeps the results, and what it does to each kernel's time
#[derive(clap::Args)]
#[command(
    override_usage = "regtune try [OPTIONS] [EDIT] --build CMD -- PROGRAM [ARGS]...\n       regtune try [OPTIONS] [EDIT] CAPTURE",
    after_help = "Status: 0 the same results, 1 different ones, 2 it could not tell.

Examples:
  regtune try --build make -- ./solver 4096
  regtune try fused.diff --build make --tolerance 1e-6 -- ./solver 4096
  regtune try solver.capture"
)]
pub struct Arguments {
    /// A diff [default: what differs from git's HEAD], and a folder made by `regtune capture`
    #[arg(value_name = "EDIT|CAPTURE", num_args = 0..=2)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    source: source::Flags,
    /// Another run of the program, as a shell command, whose results the edit must keep too
    #[arg(long, value_name = "CMD", requires = "command")]
    also: Vec<String>,
    /// The project's own tests, which the edited build must pass
    #[arg(long, value_name = "CMD", requires = "command")]
    check: Option<String>,
    /// Allow this relative error, such as 1e-6
    #[arg(long, value_name = "ERROR", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Let the edit rely on the sizes and numbers that its kernels are given in this run
    #[arg(long)]
    fixed_arguments: bool,
    #[command(flatten)]
    running: Running,
    /// The GPU to replay on
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: usize,
    /// The CUDA toolkit to use, best the one that built the program
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    #[command(flatten)]
    html: html::Flag,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The program and its arguments. It runs about seven times on each side
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    transcript::set_live(arguments.running.show_output);
    let (captures, diffs): (Vec<&Path>, Vec<&Path>) =
        arguments.inputs.iter().map(PathBuf::as_path).partition(|path| path.is_dir());
    ensure!(diffs.len() < 2 && captures.len() < 2, "give at most one diff and one capture");
    match (captures.is_empty(), arguments.command.is_empty()) {
        (true, true) => bail!("give the program after --, or a folder that `regtune capture` has made"),
        (false, false) => bail!("give either a capture or a program after --, not both"),
        (true, false) => ensure!(
            arguments.source.has_build(),
            "the program must be built on both sides of the edit: give --build CMD"
        ),
        (false, true) => {}
    }
    let mut source = arguments.source.source_or_flags()?;
    let page_file = arguments.html.open()?;
    process::supervise_after(|| source.confine())?;
    let (root, folder) = (source.root().folder.clone(), source.root().working_folder.clone());
    let change = match diffs.first() {
        Some(diff) => Change::from_diff(diff, &[&folder, &root])?,
        None => Change::uncommitted(&folder)?,
    };
    change.ensure_within(&root)?;
    if change.after.is_empty() {
        output::note("the edit is empty");
    }
    let capture = captures.first().map(|folder| Capture::open_busiest(folder)).transpose()?;
    let report = judge(&arguments, source, &change, capture.as_ref())?;
    if arguments.json { output::json(&report) } else { output::text(&edit::text::render(&report)) }?;
    page_file.write(|| html::edit::page(&report))?;
    Ok(match report.results {
        Results::Same => Status::Done,
        Results::Different => Status::Finding,
        Results::Unknown => Status::Undecided,
    })
}

fn judge(
    arguments: &Arguments,
    source: Source,
    change: &Change,
    capture: Option<&Capture>,
) -> Result<Report> {
    // The replay's process loads the driver while this one does.
    let replayer = capture
        .map(|own| Replayer::new(&RealGpu, own.folder.clone(), arguments.device).started())
        .transpose()?;
    let devices = devices()?;
    let device = device::numbered(&devices, arguments.device)?;
    let toolkit = Toolkit::locate(arguments.toolkit.as_deref())?;
    let others = arguments.also.iter().chain(&arguments.check).map(OsString::from);
    let words: Vec<OsString> = arguments.command.iter().cloned().chain(others).collect();
    // A replay compiles each side from the files as they are on disk.
    let source =
        if capture.is_some() { source.reading(&change.after) } else { source.starting_from(&change.before) };
    let built = source.build(device.arch, &toolkit, &words, true)?;
    let project = built.project.as_ref().context("the source is not known")?;
    let toolkit = toolkit.preferring(project.toolkit());
    let judge = Judge {
        change,
        project,
        ptxas: &Ptxas::find(&toolkit)?,
        gpu: &RealGpu,
        device,
        ordinal: arguments.device,
        tolerance: arguments.tolerance,
        keeps_arguments: arguments.fixed_arguments,
    };
    if let Some((capture, replayer)) = capture.zip(replayer) {
        return judge.on_capture(capture, replayer);
    }
    let program =
        |command| Program { is_compared: true, ..arguments.running.program(command, built.sandbox.clone()) };
    let in_shell = |text: &String| Program {
        reads_input: false,
        ..program(vec!["sh".into(), "-c".into(), text.into()])
    };
    let (main, others) =
        (program(arguments.command.clone()), Vec::from_iter(arguments.also.iter().map(in_shell)));
    let (scratch, cupti) = (main.scratch_folder()?, toolkit.cupti()?);
    let runner = |program| Runner::new(program, device, &cupti, scratch.path());
    let others =
        arguments.also.iter().zip(&others).map(|(text, program)| Ok((text.clone(), runner(program)?)));
    judge.on_program(&mut Commands {
        runner: runner(&main)?,
        others: others.collect::<Result<_>>()?,
        check: arguments.check.clone(),
    })
}
