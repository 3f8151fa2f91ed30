//! The peak of each unit, from the kernels of `peaks.cu`. It is short enough to run inside a replay.

use super::bench::words;
use crate::Result;
use crate::driver::{self, DeviceMemory, Function, LaunchShape, Module};
use crate::gpu::{Cache, Gpu};
use regtune_core::hardware::arch::WARP_SIZE;
use regtune_core::hardware::limit::{PEAKS_FORMAT_VERSION, Peaks, SECTOR_BYTES};
use std::time::Duration;

/// The fastest counts, so that other work on the GPU lowers no peak.
const SAMPLES: usize = 5;
const PATIENCE: Duration = Duration::from_secs(20);
const THREADS: u32 = 256;

/// As in `peaks.cu`: the instructions of one round, and the bytes that a thread of `read_all` takes.
const ROUND: u32 = 128;
const READ_BYTES: u64 = 128;

const ROUNDS: u32 = 32;
const WAVES: u32 = 4;
const SPIN_CYCLES: u32 = 1 << 20;
const MANY_BLOCKS: u32 = 1 << 18;
const SCATTERED_LINES: u32 = 1 << 25;

/// On every GPU that can count its work. Each issues one instruction in a cycle.
const SCHEDULERS_PER_SM: f64 = 4.0;

/// The memory that is read is many times the L2 cache, and at least this.
const LEAST_BYTES: u64 = 128 << 20;

impl Gpu {
    pub fn peaks(&self) -> Result<Peaks> {
        let (module, sms) = (Module::load(include_bytes!("peaks.ptx"))?, self.info.multiprocessors);
        let bytes = (16 * self.info.l2_bytes).next_power_of_two().max(LEAST_BYTES);
        let memory = DeviceMemory::zeroed(bytes)?;
        let address = memory.address.to_le_bytes();
        let time = |name: &str, blocks: u64, second: &[u8]| {
            let shape = LaunchShape::plain([blocks as u32, 1, 1], THREADS);
            self.fastest(&module.function(name)?, &shape, &[&address, second])
        };

        let block_bytes = |each: u64| each * u64::from(THREADS);
        let read = |span: u64| {
            time("read_all", bytes / block_bytes(READ_BYTES), &((span / 16 - 1) as u32).to_le_bytes())
        };
        let copy = time("copy", bytes / 2 / block_bytes(16), &(memory.address + bytes / 2).to_le_bytes())?;
        // Some cards keep a copy of a line in each half of the cache.
        let cached_bytes = 1 << (self.info.l2_bytes / 4).max(1 << 16).ilog2();
        let (from_memory, from_l2) = (read(bytes)?.min(copy), read(cached_bytes)?);
        let sector_mask = (cached_bytes / SECTOR_BYTES - 1) as u32;
        let lines = |name| time(name, (SCATTERED_LINES / THREADS).into(), &sector_mask.to_le_bytes());
        let (gather, scatter) = (lines("gather")?, lines("scatter")?);

        let warps = WAVES * sms * driver::capacity()?.warps;
        let instructions = f64::from(warps) * f64::from(ROUNDS * ROUND);
        let rate = |name: &str| {
            Ok(instructions / time(name, (warps * WARP_SIZE / THREADS).into(), &ROUNDS.to_le_bytes())?)
        };
        let spin = time("spin", 1, &SPIN_CYCLES.to_le_bytes())?;
        let clock_mhz = words(memory.address, 1)?[0] as f64 / spin;
        let empty =
            |blocks| self.fastest(&self.helpers.nothing, &LaunchShape::plain([blocks, 1, 1], WARP_SIZE), &[]);
        Ok(Peaks {
            format_version: PEAKS_FORMAT_VERSION,
            multiprocessors: sms,
            l2_bytes: self.info.l2_bytes,
            memory_gb_per_second: bytes as f64 / from_memory / 1e3,
            l2_gb_per_second: bytes as f64 / from_l2 / 1e3,
            loaded_lines_per_microsecond: f64::from(SCATTERED_LINES) / gather,
            stored_lines_per_microsecond: f64::from(SCATTERED_LINES) / scatter,
            instructions_per_microsecond: SCHEDULERS_PER_SM * f64::from(sms) * clock_mhz,
            single_per_microsecond: rate("in_single")?,
            double_per_microsecond: rate("in_double")?,
            integer_per_microsecond: rate("integer")?,
            special_per_microsecond: rate("special")?,
            shared_passes_per_microsecond: rate("shared")?,
            blocks_per_microsecond: f64::from(MANY_BLOCKS) / empty(MANY_BLOCKS)?,
            empty_launch_microseconds: empty(1)?,
        })
    }

    /// In microseconds, timed as a replay is.
    fn fastest(&self, kernel: &Function, shape: &LaunchShape, arguments: &[&[u8]]) -> Result<f64> {
        let mut least = f64::INFINITY;
        for _ in 0..SAMPLES {
            least = least.min(self.time(Cache::Warm, PATIENCE, || kernel.launch(shape, arguments))?);
        }
        self.without_events(least, PATIENCE)
    }
}
