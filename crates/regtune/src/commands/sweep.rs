//! `regtune sweep`.

use super::Status;
use super::launch::{Device, block_threads, byte_count};
use crate::code::{self, Unit};
use crate::ptxas::Ptxas;
use crate::sweep::{self, Launch};
use crate::toolkit::{self, Toolkit};
use crate::{output, process};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use regtune_core::arch::Arch;
use std::fs;
use std::path::PathBuf;

/// What source is compiled for when nothing says, and the machine has no GPU.
const FALLBACK_ARCH: &str = "sm_90";

/// Compile every register setting and show what it costs, without a GPU
#[derive(clap::Args)]
#[command(after_help = "Examples:
  regtune sweep ./solver --threads 256
  regtune sweep kernels.cu --threads 16x16 --gpu H100 -- -Iinclude -DNDEBUG")]
pub struct Arguments {
    /// A .cu file, PTX, or a program, library or object that holds PTX
    file: PathBuf,
    /// The block size: 256, or 16x16 [default: each kernel's launch bound]
    #[arg(long, value_parser = block_threads)]
    threads: Option<u32>,
    /// Dynamic shared memory for each block, beside the kernel's static memory: 4096, or 48K
    #[arg(long, value_name = "BYTES", default_value_t = 0, value_parser = byte_count)]
    dynamic_shared: u32,
    #[command(flatten)]
    device: Device,
    /// Only kernels whose name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// The CUDA toolkit to compile with
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Flags for nvcc, with a .cu file
    #[arg(last = true, value_name = "NVCC FLAGS")]
    flags: Vec<String>,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    process::supervise()?;
    let path = &arguments.file;
    let chosen = arguments.device.arch()?;
    let mut file = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let toolkit = Toolkit::locate(arguments.toolkit.as_deref())?;
    let ptxas = Ptxas::find(&toolkit)?;
    if path.extension().is_some_and(|extension| extension == "cu") {
        file = toolkit.compile_source(path, &with_architecture(&arguments.flags, chosen)?)?;
    } else {
        ensure!(
            arguments.flags.is_empty(),
            "the flags after -- are for nvcc, and {} is not a .cu file",
            path.display()
        );
    }
    let (arch, units) = units(&file, chosen).with_context(|| format!("cannot sweep {}", path.display()))?;

    let launch = Launch { threads: arguments.threads, dynamic_shared_bytes: arguments.dynamic_shared };
    let report = sweep::sweep(&units, arch, &launch, arguments.kernel.as_ref(), &ptxas)?;
    if arguments.json { output::json(&report) } else { output::text(&report.render()) }?;
    Ok(Status::Done)
}

/// The user's flags, with an architecture unless they have one.
pub fn with_architecture(flags: &[String], chosen: Option<Arch>) -> Result<Vec<String>> {
    if toolkit::names_architecture(flags) {
        return Ok(flags.to_vec());
    }
    let arch = match chosen {
        Some(arch) => arch,
        None => {
            let local = regtune_gpu::devices().ok().map(|devices| devices[0].arch);
            let arch = local.unwrap_or(FALLBACK_ARCH.parse()?);
            output::note(format!("assuming {arch}; choose another with --arch or --gpu"));
            arch
        }
    };
    Ok([flags, &[format!("-arch={arch}")]].concat())
}

fn units(file: &[u8], chosen: Option<Arch>) -> Result<(Arch, Vec<Unit>)> {
    let newest = code::architectures(file)?.into_iter().max();
    let arch = chosen.unwrap_or(newest.context("it holds no CUDA code")?);
    let units = code::units(file, arch)?;
    ensure!(!units.is_empty(), code::missing_ptx(arch));
    Ok((arch, units))
}
