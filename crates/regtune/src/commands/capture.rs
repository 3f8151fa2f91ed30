//! `regtune capture`.

use super::Status;
use crate::capture::{self, Capture, Program, Runner, StopAfter};
use crate::output::{self, count, table};
use crate::process;
use crate::selection::Selection;
use crate::toolkit::Toolkit;
use anyhow::{Context, Result, anyhow, ensure};
use regtune_core::capture::{Kernel, Manifest};
use regtune_core::names;
use regtune_gpu::DeviceInfo;
use serde_json::json;
use std::ffi::OsString;
use std::fs;
use std::path::{self, Path, PathBuf};

/// Record a program's hot launches, to tune them later or elsewhere
#[derive(clap::Args)]
#[command(after_help = "Examples:
  regtune capture --output solver.capture -- ./solver 4096
  regtune tune solver.capture")]
pub struct Arguments {
    /// The folder to create. An earlier capture there is replaced
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    running: Running,
    /// The CUDA toolkit to take CUPTI from
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The program and its arguments. It runs twice
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// How to run the user's program.
#[derive(clap::Args)]
pub struct Running {
    /// End the program after this many launches (500), or seconds from its first launch (10s)
    #[arg(long, value_name = "WHEN")]
    stop_after: Option<StopAfter>,
    /// Go on even if the program exits with a status other than 0
    #[arg(long)]
    ignore_exit_status: bool,
}

impl Running {
    pub fn program(&self, command: Vec<OsString>, folder: PathBuf) -> Program {
        Program { command, folder, stop_after: self.stop_after, ignore_exit_status: self.ignore_exit_status }
    }
}

/// The machine's GPUs; never none.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    regtune_gpu::devices().map_err(|error| {
        anyhow!("{error}. Run this on a machine where nvidia-smi shows a GPU; `regtune sweep` compiles the variants without one")
    })
}

pub fn run(arguments: Arguments) -> Result<Status> {
    process::supervise()?;
    let destination = path::absolute(&arguments.output)?;
    let destination = destination.canonicalize().unwrap_or(destination);
    ensure_replaceable(&destination)?;
    let devices = devices()?;
    let cupti = Toolkit::locate(arguments.toolkit.as_deref())?.cupti()?;

    // The capture gets its name only when it is whole.
    let parent = destination.parent().context("--output cannot be the root folder")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let draft = process::private_folder_in(parent)?;
    let program = arguments.running.program(arguments.command, ".".into());
    let manifest = capture::capture(
        &mut Runner::new(&program, &devices[0], &cupti, draft.path())?,
        &arguments.selection,
    )?
    .manifest;
    process::stop_if_interrupted()?;
    ensure_replaceable(&destination)?;
    let replaced = process::private_folder_in(parent)?;
    if destination.exists() {
        fs::rename(&destination, replaced.path())
            .with_context(|| format!("cannot replace {}", destination.display()))?;
    }
    fs::rename(draft.path(), &destination)
        .with_context(|| format!("cannot create {}", destination.display()))?;

    if arguments.json {
        print_json(&manifest)
    } else {
        output::text(&summary(&manifest, &arguments.output))
    }?;
    Ok(Status::Done)
}

fn ensure_replaceable(folder: &Path) -> Result<()> {
    let is_empty = || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        !folder.exists() || is_empty() || Capture::is_alone_in(folder),
        "{} exists and holds something other than a capture. Give --output a new name",
        folder.display()
    );
    Ok(())
}

fn print_json(manifest: &Manifest) -> Result<()> {
    let kernel = |kernel: &Kernel| {
        json!({
            "name": kernel.name,
            "demangled": names::demangle(&kernel.name),
            "share": manifest.share(kernel),
            "launches": kernel.launches(),
            "shapes": kernel.shapes,
            "recorded_launches": kernel.recordings.len(),
            "reason": kernel.unrecorded,
        })
    };
    let kernels: Vec<_> = manifest.kernels.iter().map(kernel).collect();
    output::json(
        &json!({ "format_version": 1, "stopped_early": manifest.stopped_after_launches.is_some(), "kernels": kernels }),
    )
}

fn summary(manifest: &Manifest, folder: &Path) -> String {
    let row = |kernel: &Kernel| {
        let recorded = kernel
            .unrecorded
            .as_ref()
            .map_or(count(kernel.recordings.len(), "launch"), |reason| format!("nothing: {reason}"));
        vec![
            names::short(&kernel.name),
            format!("{:.1}%", 100.0 * manifest.share(kernel)),
            kernel.launches().to_string(),
            recorded,
        ]
    };
    let rows = manifest.kernels.iter().filter(|kernel| kernel.hot).map(row);
    let folder = folder.to_string_lossy();
    let folder = shlex::try_quote(&folder).unwrap_or_default();
    table(&["kernel", "GPU time", "launches", "recorded"], &[1, 2], rows)
        + &format!("\nNext: regtune tune {folder}\n")
}
