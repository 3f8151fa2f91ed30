//! Measures the GPU itself, with the kernels of `kernels.cu` and the timing of a replay.

mod arithmetic;
mod bandwidth;
mod bench;
mod latency;
mod peaks;
mod reads;
mod storage;

use crate::Result;
use bench::Bench;
pub(crate) use bench::words;
use regtune_core::hardware::probe::{Device, FORMAT_VERSION, Probe};

/// Runs every experiment. `announce` is told the name of each as it starts.
pub fn probe(ordinal: usize, announce: &dyn Fn(&str)) -> Result<Probe> {
    let bench = &Bench::open(ordinal)?;
    announce("arithmetic");
    let (arithmetic_latency, arithmetic, clock_mhz) = arithmetic::measure(bench)?;
    announce("memory latency");
    let (memory_latency, l1_bytes) = latency::measure(bench, clock_mhz)?;
    announce("bandwidth");
    let copies = bandwidth::measure(bench)?;
    announce("registers, shared and local memory");
    let storage = storage::measure(bench, l1_bytes)?;
    announce("reads");
    let reads = reads::measure(bench)?;
    let info = &bench.gpu.info;
    let device = Device {
        name: info.name.clone(),
        arch: info.arch,
        multiprocessors: info.multiprocessors,
        max_warps_per_sm: bench.capacity.warps,
        l2_bytes: info.l2_bytes,
        clock_mhz,
        memcpy_gb_per_second: copies.memcpy,
        plain_copy_gb_per_second: copies.plain,
    };
    Ok(Probe {
        format_version: FORMAT_VERSION,
        device,
        arithmetic_latency,
        arithmetic,
        memory_latency,
        bandwidth: copies.points,
        storage,
        reads,
    })
}

/// As in `kernels.cu`.
fn scramble(value: u32) -> u32 {
    let value = value.wrapping_mul(0x9e37_79b1);
    (value ^ value >> 15).wrapping_mul(0x85eb_ca6b)
}
