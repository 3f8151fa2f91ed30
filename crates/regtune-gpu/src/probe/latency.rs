//! The latency of each level of memory, and the size of the L1 cache, by following a ring of pointers.

use super::bench::{Bench, ensure_right, words};
use crate::Result;
use crate::driver::{DeviceMemory, LaunchShape};
use crate::gpu::Cache;
use regtune_core::hardware::probe::{Level, MemoryLatency};

const LINE_BYTES: u64 = 128;
const SHARED_RING_WORDS: u32 = 1024;

/// A prime, so that the ring visits every line. It is large enough to leave a page of device memory.
const STRIDE: u32 = 7919;
const STEPS: u32 = 8001;

/// The L1 cache is searched for in these steps. It ends where a load takes this much longer.
const L1_STEP_BYTES: u64 = 8 << 10;
const MOST_L1_BYTES: u64 = 1 << 20;
const L1_MISSES: f64 = 1.5;

/// Also returns the bytes of the L1 cache.
pub fn measure(bench: &Bench, clock_mhz: f64) -> Result<(Vec<MemoryLatency>, u64)> {
    let (l2_bytes, one_thread) = (bench.gpu.info.l2_bytes, &LaunchShape::plain([1, 1, 1], 1));
    let (ring, result) =
        (DeviceMemory::new((4 * l2_bytes).max(MOST_L1_BYTES))?, bench.results.address.to_le_bytes());
    let cycles_of = |kernel: &str, cache, arguments: &[&[u8]], end: u64| {
        let function = bench.kernel(kernel)?;
        bench.time(cache, || function.launch(one_thread, &[&[&result[..]], arguments].concat()))?;
        let found = words(bench.results.address, 2)?;
        ensure_right(kernel, found[0] == end).map(|()| found[1] as f64 / f64::from(STEPS))
    };
    let chase = |bytes: u64, cache| {
        let lines = (bytes / LINE_BYTES) as u32;
        let (start, shape) =
            (ring.address.to_le_bytes(), LaunchShape::plain([lines.div_ceil(256), 1, 1], 256));
        bench
            .kernel("link_ring")?
            .launch(&shape, &[&start[..], &lines.to_le_bytes(), &STRIDE.to_le_bytes()])?;
        // A whole lap brings the ring into the caches, and ends where it began.
        let warm_up = if cache == Cache::Warm { lines } else { 0 };
        let end = ring.address + LINE_BYTES * u64::from(STEPS * STRIDE % lines);
        cycles_of("chase", cache, &[&start, &warm_up.to_le_bytes(), &STEPS.to_le_bytes()], end)
    };

    let in_shared = [&STRIDE.to_le_bytes()[..], &STEPS.to_le_bytes()];
    let shared =
        cycles_of("chase_shared", Cache::Warm, &in_shared, (STEPS * STRIDE % SHARED_RING_WORDS).into())?;
    let (l1, mut l1_bytes) = (chase(L1_STEP_BYTES, Cache::Warm)?, L1_STEP_BYTES);
    while l1_bytes < MOST_L1_BYTES && chase(l1_bytes + L1_STEP_BYTES, Cache::Warm)? < L1_MISSES * l1 {
        l1_bytes += L1_STEP_BYTES;
    }
    let levels = [
        (Level::Shared, shared),
        (Level::L1, l1),
        (Level::L2, chase((8 * l1_bytes).min(l2_bytes / 2), Cache::Warm)?),
        (Level::Device, chase(4 * l2_bytes, Cache::Cold)?),
    ];
    Ok((
        levels
            .map(|(level, cycles)| MemoryLatency { level, cycles, nanoseconds: 1e3 * cycles / clock_mhz })
            .into(),
        l1_bytes,
    ))
}
