//! What `regtune probe` measures on a GPU, and what follows from it.
//!
//! Users save a [`Probe`], so released versions must keep opening. Add fields with `#[serde(default)]`.

mod conclusions;
pub mod hiding;
#[cfg(test)]
mod tests;

pub use conclusions::{ENOUGH_BANDWIDTH, Summary};

use crate::hardware::arch::Arch;
use serde::{Deserialize, Serialize};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub format_version: u32,
    pub device: Device,
    pub arithmetic_latency: Vec<ArithmeticLatency>,
    pub arithmetic: Vec<Arithmetic>,
    pub memory_latency: Vec<MemoryLatency>,
    pub bandwidth: Vec<Bandwidth>,
    pub storage: Vec<Storage>,
    pub reads: Vec<Reads>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub arch: Arch,
    pub multiprocessors: u32,
    pub max_warps_per_sm: u32,
    pub l2_bytes: u64,
    /// Measured while the single-precision units were at their busiest.
    pub clock_mhz: f64,
    /// A device-to-device `cuMemcpy`. Every copy counts the bytes read and the bytes written.
    pub memcpy_gb_per_second: f64,
    /// An ordinary copy kernel: 16 bytes for each thread, and as many blocks as that takes.
    pub plain_copy_gb_per_second: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    Single,
    Double,
}

/// From one fused multiply-add to the next that needs its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArithmeticLatency {
    pub precision: Precision,
    pub cycles: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Arithmetic {
    pub precision: Precision,
    pub independent_instructions: u32,
    pub warps_per_sm: u32,
    pub occupancy: f64,
    /// A fused multiply-add counts as two.
    pub gflops: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Shared,
    L1,
    L2,
    Device,
}

/// From one load to the next that needs its result, on an idle GPU.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemoryLatency {
    pub level: Level,
    pub cycles: f64,
    pub nanoseconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bandwidth {
    /// What a thread loads before it stores any of it.
    pub bytes_per_thread: u32,
    pub warps_per_sm: u32,
    pub occupancy: f64,
    pub gb_per_second: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    Registers,
    Shared,
    Local,
}

/// One computation, with its working values in one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Storage {
    pub space: Space,
    /// For shared memory, how many threads of a warp meet in each bank.
    pub conflict_ways: Option<u32>,
    /// Billions of values that are read, changed and written back.
    pub giga_updates_per_second: f64,
    /// For local memory, the measured size of the L1 cache; beyond that it is slower.
    pub capacity_bytes_per_sm: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    Linear,
    #[serde(rename = "local_2d")]
    Local2d,
    Random,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Path {
    Plain,
    ReadOnly,
    LinearTexture,
    ArrayTexture,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reads {
    pub pattern: Pattern,
    pub path: Path,
    /// Of the bytes that the threads asked for.
    pub gb_per_second: f64,
}

impl Precision {
    pub const ALL: [Self; 2] = [Self::Single, Self::Double];

    pub fn name(self) -> &'static str {
        ["single", "double"][self as usize]
    }
}

impl Level {
    pub fn name(self) -> &'static str {
        ["shared memory", "L1 cache", "L2 cache", "device memory"][self as usize]
    }
}

impl Pattern {
    pub const ALL: [Self; 3] = [Self::Linear, Self::Local2d, Self::Random];

    pub fn name(self) -> &'static str {
        ["linear", "2D-local", "random"][self as usize]
    }
}

impl Path {
    pub const ALL: [Self; 4] = [Self::Plain, Self::ReadOnly, Self::LinearTexture, Self::ArrayTexture];

    pub fn name(self) -> &'static str {
        ["plain loads", "read-only path", "linear texture", "array texture"][self as usize]
    }
}

impl Storage {
    pub fn name(&self) -> String {
        match (self.space, self.conflict_ways) {
            (Space::Registers, _) => "registers".into(),
            (Space::Local, _) => "local memory".into(),
            (Space::Shared, Some(ways @ 2..)) => format!("shared, {ways}-way conflicts"),
            (Space::Shared, _) => "shared memory".into(),
        }
    }
}
