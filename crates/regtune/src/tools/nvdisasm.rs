//! Runs nvdisasm for the life ranges of registers.

use crate::system::process;
use anyhow::{Context, Result, ensure};
use regtune_core::code::sass::{self, Code};
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

/// The code of the kernels with these symbol indices, by name. It takes half a second to start,
/// however little there is to do.
pub fn life_ranges(nvdisasm: &Path, cubin: &[u8], symbols: &[u32]) -> Result<HashMap<String, Code>> {
    let scratch = process::scratch_folder()?;
    let file = scratch.path().join("kernels.cubin");
    fs::write(&file, cubin).context("cannot write a temporary file; check TMPDIR")?;
    let symbols: Vec<String> = symbols.iter().map(u32::to_string).collect();
    let mut command = Command::new(nvdisasm);
    let output =
        process::output(command.args(["-c", "-lrm", "narrow", "-fun", &symbols.join(",")]).arg(file))?;
    let messages = String::from_utf8_lossy(&output.stderr);
    let complaint = messages.lines().last().map(|line| line.split_once(" : ").map_or(line, |(_, text)| text));
    let codes = sass::parse(&String::from_utf8_lossy(&output.stdout));
    ensure!(
        output.status.success() && !codes.is_empty(),
        "nvdisasm gives no life ranges for it ({}). A cubin needs the nvdisasm of its own CUDA generation; \
         --toolkit chooses one",
        complaint.map_or(output.status.to_string(), String::from)
    );
    Ok(codes)
}
