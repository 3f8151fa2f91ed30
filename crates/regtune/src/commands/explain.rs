//! `regtune explain`.

use super::Status;
use super::launch::{self, Device};
use super::probe::{SavedProbe, note_unserved};
use crate::explain::{self, Finding, Launch, Request};
use crate::html;
use crate::system::{output, process};
use crate::tools::toolkit::Toolkit;
use anyhow::{Result, ensure};
use regex::Regex;
use regtune_core::hardware::arch::WARP_SIZE;
use regtune_core::hardware::probe::hiding;
use regtune_core::hardware::shape::Dim3;
use regtune_core::review::listing::Severity;
use std::path::PathBuf;

/// Show which lines of a kernel need its registers, why, and what to change, without a GPU
#[derive(clap::Args)]
#[command(after_help = "Examples:
  regtune explain kernels.cu --gpu H100 --threads 16x16 -- -Iinclude -DNDEBUG
  regtune explain ./solver --kernel momentum      (built with -lineinfo)
  regtune explain kernels.cu --html page.html
  regtune explain kernels.cu --brief")]
pub struct Arguments {
    /// Source, PTX, programs, libraries, objects, fatbins, cubins or folders; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    device: Device,
    /// Threads in a block, like 256 or 16x16 [default: each kernel's launch bound, or else 256]
    #[arg(long, value_name = "SHAPE", value_parser = launch::block_shape)]
    threads: Option<Dim3>,
    /// Dynamic shared memory for each block, like 4096 or 48K
    #[arg(long, value_name = "BYTES", value_parser = launch::byte_count)]
    dynamic_shared: Option<u32>,
    #[command(flatten)]
    probe: SavedProbe,
    /// Only kernels whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// Where the sources of a binary are, if it was built elsewhere
    #[arg(long, value_name = "DIR", default_value = ".")]
    source_dir: PathBuf,
    /// The CUDA toolkit to compile and disassemble with
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Show every kernel in full, however many there are
    #[arg(long)]
    all: bool,
    /// Print only the findings, one to a line
    #[arg(long, conflicts_with_all = ["json", "html"])]
    brief: bool,
    #[command(flatten)]
    html: html::Flag,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Flags for nvcc, or for ptxas if the file is PTX
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<String>,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let (device, probe) = (arguments.device.arch()?, arguments.probe.read()?);
    device.map(|arch| arch.limits()).transpose()?;
    ensure!(arguments.source_dir.is_dir(), "--source-dir {} is not a folder", arguments.source_dir.display());
    let page_file = arguments.html.open()?;
    process::supervise_unless_piped(&arguments.files)?;
    let toolkit = Toolkit::locate(arguments.toolkit.as_deref())?;
    let request = Request {
        files: arguments.files,
        pattern: arguments.kernel,
        launch: Launch { device, block: arguments.threads, dynamic_shared_bytes: arguments.dynamic_shared },
        compiler_flags: arguments.flags,
        source_dir: arguments.source_dir,
        scratch: process::scratch_folder()?,
    };
    let mut report = explain::explain(&request, &toolkit)?;
    note_unserved(probe.as_ref(), report.kernels.iter().map(|kernel| device.unwrap_or(kernel.arch)));
    for kernel in &mut report.kernels {
        let (arch, blocks) =
            (device.unwrap_or(kernel.arch), kernel.figures.blocks_per_sm.zip(kernel.threads));
        let warps = blocks.map_or(0, |(blocks, threads)| blocks * threads.div_ceil(WARP_SIZE));
        kernel.latency_hiding = hiding::predict(arch, warps, probe.as_ref());
    }
    if arguments.brief {
        let lines = report.kernels.iter().flat_map(|kernel| {
            kernel.findings.iter().map(|finding| explain::brief(&kernel.name, finding) + "\n")
        });
        output::text(&lines.collect::<String>())
    } else if arguments.json {
        output::json(&report)
    } else {
        output::text(&explain::text::render(&report, arguments.all))
    }?;
    page_file.write(|| html::explain::page(&report))?;
    Ok(status(report.kernels.iter().flat_map(|kernel| &kernel.findings)))
}

fn status<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Status {
    let has_error = findings.into_iter().any(|finding| finding.severity == Severity::Error);
    if has_error { Status::Finding } else { Status::Done }
}
