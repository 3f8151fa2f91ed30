//! What one launch does, as its traced replay counted it.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub const SECTOR_BYTES: u64 = 32;

/// Instructions, passes and lines are those of whole warps. Spills are not among them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    #[serde(flatten)]
    pub touched: Touched,
    /// The machine instructions that its PTX stands for, and of those the ones for each unit.
    pub instructions: f64,
    pub single: f64,
    pub double: f64,
    pub integer: f64,
    pub special: f64,
    /// Of all threads. A multiply-add is two.
    pub single_flops: f64,
    pub double_flops: f64,
    /// That its requests to global memory ask for. Atomics are among the stores.
    pub sectors: f64,
    pub wasted_sectors: f64,
    pub stored_sectors: f64,
    pub atomic_sectors: f64,
    /// The 128-byte lines that its requests to global and local memory ask the L1 cache for.
    pub cache_lines: f64,
    pub stored_lines: f64,
    /// Of its loads, by a model of the caches: what misses the L1 cache, and the pairs of sectors that miss the L2 too.
    pub missed_sectors: f64,
    pub missed_lines: f64,
    pub missed_pairs: f64,
    /// Over the banks of shared memory.
    pub shared_passes: f64,
    pub conflict_passes: f64,
    pub uncounted: BTreeSet<Uncounted>,
}

/// The distinct parts of global memory that a launch reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Touched {
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub read_sectors: u64,
    pub written_sectors: u64,
    /// Pairs of sectors with one that is read, or only partly written. Device memory gives both at once.
    pub fetched_pairs: u64,
    /// Sectors that are read or written, each once.
    pub occupied_sectors: u64,
}

/// Work that ran, and whose amount is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Uncounted {
    TensorCores,
    Textures,
    TensorMaps,
    /// `printf`, `malloc` and `free`.
    SystemCalls,
    /// It was timed with a launch that was never replayed, so only its bytes and operations are known.
    NewLaunch,
}

impl Counts {
    /// Adds a stretch of code that so many warps ran, with so many threads among them.
    pub fn add(&mut self, stretch: &Self, warps: f64, threads: f64) {
        self.instructions += warps * stretch.instructions;
        self.single += warps * stretch.single;
        self.double += warps * stretch.double;
        self.integer += warps * stretch.integer;
        self.special += warps * stretch.special;
        self.cache_lines += warps * stretch.cache_lines;
        self.shared_passes += warps * stretch.shared_passes;
        self.single_flops += threads * stretch.single_flops;
        self.double_flops += threads * stretch.double_flops;
        self.uncounted.extend(&stretch.uncounted);
    }

    /// The distinct bytes read, plus those written.
    pub fn bytes(&self) -> Option<u64> {
        let is_known = !self.uncounted.contains(&Uncounted::Textures)
            && !self.uncounted.contains(&Uncounted::TensorMaps);
        is_known.then_some(self.touched.read_bytes + self.touched.written_bytes)
    }

    pub fn flops(&self) -> Option<f64> {
        (!self.uncounted.contains(&Uncounted::TensorCores)).then_some(self.single_flops + self.double_flops)
    }

    pub fn fits_in(&self, cache_bytes: u64) -> bool {
        self.touched.occupied_sectors * SECTOR_BYTES <= cache_bytes
    }

    /// What device memory moves for it, if an L2 cache of this size starts empty.
    pub fn moved_bytes(&self, l2_bytes: u64) -> u64 {
        let missed_pairs = if self.fits_in(l2_bytes) { 0 } else { self.missed_pairs as u64 };
        SECTOR_BYTES * (2 * self.touched.fetched_pairs.max(missed_pairs) + self.touched.written_sectors)
    }
}
