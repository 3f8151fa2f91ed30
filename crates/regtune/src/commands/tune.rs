//! `regtune tune`.

use super::Status;
use super::capture::{Running, devices};
use crate::capture::{self, Capture};
use crate::ptxas::Ptxas;
use crate::selection::Selection;
use crate::toolkit::Toolkit;
use crate::{output, process, tune};
use anyhow::{Result, ensure};
use regtune_gpu::Cache;
use std::ffi::OsString;
use std::path::PathBuf;

/// Find the fastest register setting for each hot kernel, by measuring on the GPU
#[derive(clap::Args)]
#[command(
    override_usage = "regtune tune [OPTIONS] -- PROGRAM [ARGS]...\n       regtune tune [OPTIONS] CAPTURE",
    after_help = "Examples:
  regtune tune -- ./solver 4096
  regtune tune --kernel momentum --stop-after 10s --variants -- ./solver 4096
  regtune tune --json solver.capture"
)]
pub struct Arguments {
    /// A folder made by `regtune capture`
    #[arg(conflicts_with_all = ["command", "stop_after", "ignore_exit_status"], required_unless_present = "command")]
    capture: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    running: Running,
    /// What the L2 cache holds when a sample starts
    #[arg(long, value_enum, default_value_t = CacheChoice::Auto)]
    cache: CacheChoice,
    /// The GPU to replay on [default: one like the program's]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    /// Check this machine's noise: tune each kernel N times against copies of itself
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    against_itself: Option<u32>,
    /// The CUDA toolkit to use, best the one that built the program
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// List every variant
    #[arg(long)]
    variants: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The program and its arguments. It runs twice
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CacheChoice {
    /// Whichever gives the time closest to the program's own
    Auto,
    /// What the previous launch on the same data left
    Warm,
    /// None of the kernel's data
    Cold,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    process::supervise()?;
    let saved = arguments.capture.as_deref().map(|folder| {
        ensure!(
            !folder.is_file(),
            "{0} is not a capture folder. To tune a program, write: regtune tune -- {0}",
            folder.display()
        );
        let capture = Capture::open(folder)?;
        capture.check_contents().map(|()| capture)
    });
    let saved = saved.transpose()?;
    let devices = devices()?;
    let toolkit = Toolkit::locate(arguments.toolkit.as_deref())?;
    let ptxas = Ptxas::find(&toolkit)?;

    let scratch = process::scratch_folder()?;
    let capture = match saved {
        Some(capture) => capture,
        None => capture::capture(
            &arguments.running.program(arguments.command),
            &arguments.selection,
            &toolkit.cupti()?,
            scratch.path(),
        )?,
    };
    let cache = match arguments.cache {
        CacheChoice::Auto => None,
        CacheChoice::Warm => Some(Cache::Warm),
        CacheChoice::Cold => Some(Cache::Cold),
    };
    let options = tune::Options { cache, device: arguments.device, against_itself: arguments.against_itself };
    let report = tune::tune(&capture, &arguments.selection, &options, &ptxas, &devices)?;
    if arguments.json {
        output::json(&report)
    } else {
        output::text(&tune::render(&report, arguments.variants))
    }?;
    Ok(Status::Done)
}
