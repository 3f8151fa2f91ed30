//! Runs nvdisasm for the life ranges of registers.

use crate::system::process;
use crate::tools::toolkit::Toolkit;
use anyhow::{Context, Result, ensure};
use regtune_core::code::sass::{self, Code};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Nvdisasm<'a> {
    path: PathBuf,
    toolkit: &'a Toolkit,
}

impl<'a> Nvdisasm<'a> {
    pub fn find(toolkit: &'a Toolkit) -> Result<Self> {
        Ok(Self { path: toolkit.tool("nvdisasm")?, toolkit })
    }

    /// The code of the kernels with these symbol indices, by name. It takes half a second to start,
    /// however little there is to do.
    pub fn life_ranges(&self, cubin: &[u8], symbols: &[u32]) -> Result<HashMap<String, Code>> {
        run(&self.path, cubin, symbols).or_else(|error| {
            // A cubin of another CUDA generation may be from a framework, which then ships the tool for it.
            let shipped = self.toolkit.shipped("nvdisasm");
            shipped.iter().find_map(|other| run(other, cubin, symbols).ok()).ok_or(error)
        })
    }
}

fn run(nvdisasm: &Path, cubin: &[u8], symbols: &[u32]) -> Result<HashMap<String, Code>> {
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
