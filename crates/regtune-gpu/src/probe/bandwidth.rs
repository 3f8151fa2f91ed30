//! Copies through device memory, against resident warps and bytes in flight.

use super::bench::{Bench, ensure_right, words};
use crate::Result;
use crate::driver::{self, DeviceMemory, LaunchShape};
use crate::gpu::Cache;
use regtune_core::hardware::probe::Bandwidth;

const WARPS: [u32; 12] = [1, 2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48];
const BYTES_PER_THREAD: [u32; 8] = [4, 8, 16, 32, 64, 128, 256, 512];

/// The copy is many times the L2 cache, within these bounds.
const LEAST_BYTES: u64 = 128 << 20;
const MOST_BYTES: u64 = 1 << 30;

/// In GB/s.
pub struct Copies {
    pub points: Vec<Bandwidth>,
    pub plain: f64,
    pub memcpy: f64,
}

pub fn measure(bench: &Bench) -> Result<Copies> {
    let bytes = (16 * bench.gpu.info.l2_bytes).next_power_of_two().clamp(LEAST_BYTES, MOST_BYTES);
    let (from, to) = (DeviceMemory::new(bytes)?, DeviceMemory::new(bytes)?);
    let [source, destination] = [from.address, to.address].map(u64::to_le_bytes);
    let one_thread_for = |each: u64| LaunchShape::plain([(bytes / each / 256) as u32, 1, 1], 256);
    bench.kernel("fill")?.launch(&one_thread_for(4), &[source])?;

    let rate = |name: &str, microseconds: &dyn Fn() -> Result<Option<f64>>| {
        driver::zero(to.address, bytes)?;
        let Some(microseconds) = microseconds()? else { return Ok(None) };
        driver::zero(bench.results.address, 8)?;
        bench
            .kernel("count_wrong")?
            .launch(&one_thread_for(4), &[destination, bench.results.address.to_le_bytes()])?;
        ensure_right(name, words(bench.results.address, 1)? == [0])
            .map(|()| Some(2.0 * bytes as f64 / microseconds / 1e3))
    };
    let mut points = Vec::new();
    for bytes_per_thread in BYTES_PER_THREAD {
        for warps in bench.warp_counts(&WARPS) {
            let (name, arguments) = (
                format!("copy_{bytes_per_thread}"),
                [&source[..], &destination, &(bytes as u32).to_le_bytes()],
            );
            let rate =
                rate(&name, &|| Ok(bench.resident(&name, warps, &arguments)?.map(|run| run.microseconds)))?;
            points.extend(rate.map(|gb_per_second| Bandwidth {
                bytes_per_thread,
                warps_per_sm: warps,
                occupancy: bench.occupancy(warps),
                gb_per_second,
            }));
        }
    }
    let reference = |name, launch: &dyn Fn() -> Result<()>| {
        rate(name, &|| bench.time(Cache::Warm, launch).map(Some)).map(Option::unwrap_or_default)
    };
    let kernel = bench.kernel("plain_copy")?;
    Ok(Copies {
        points,
        plain: reference("plain_copy", &|| kernel.launch(&one_thread_for(16), &[source, destination]))?,
        memcpy: reference("cuMemcpy", &|| driver::copy(to.address, from.address, bytes))?,
    })
}
