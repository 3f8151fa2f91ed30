//! Options that describe a launch: the GPU, the block and its shared memory.

use anyhow::{Context, Result, ensure};
use regtune_core::hardware::arch::{self, Arch, Gpu};
use regtune_core::hardware::shape::Dim3;

#[derive(clap::Args)]
pub struct Device {
    /// The architecture, like sm_90 or 9.0
    #[arg(long)]
    arch: Option<Arch>,
    /// A GPU by name, like H100 or "RTX 4090"
    #[arg(long, value_name = "NAME", value_parser = arch::gpu_named)]
    pub gpu: Option<&'static Gpu>,
}

impl Device {
    pub fn arch(&self) -> Result<Option<Arch>> {
        if let (Some(arch), Some(gpu)) = (self.arch, self.gpu) {
            ensure!(arch.plain() == gpu.arch, "--arch is {arch}, but the {} is {}", gpu.name, gpu.arch);
        }
        Ok(self.arch.or(self.gpu.map(|gpu| gpu.arch)))
    }
}

/// The threads in a block of this shape.
pub fn block_threads(text: &str) -> Result<u32> {
    Ok(block_shape(text)?.volume() as u32)
}

pub fn block_shape(text: &str) -> Result<Dim3> {
    const MAX_DEPTH: u32 = 64;
    let shape: Dim3 = text.parse()?;
    ensure!(shape.z <= MAX_DEPTH, "no GPU launches a block whose z is above {MAX_DEPTH}");
    ensure!(shape.volume() <= u32::MAX.into(), "that is far more threads than a block can have");
    Ok(shape)
}

/// Bytes as people write them: `4096`, `48K`, or `16112+16` as old versions of ptxas print.
pub fn byte_count(text: &str) -> Result<u32> {
    let term = |term: &str| {
        let term = term.trim().to_ascii_lowercase();
        match ["kib", "kb", "k"].iter().find_map(|unit| term.strip_suffix(unit)) {
            Some(kib) => kib.trim_end().parse::<u32>().ok()?.checked_mul(1024),
            None => term.parse().ok(),
        }
    };
    let sum = text.split('+').try_fold(0_u32, |sum, text| sum.checked_add(term(text)?));
    sum.context("expected a whole number of bytes below 4 GiB, like 4096, 48K or 16112+16")
}
