//! What the experiments share: timing, a fixed number of resident warps, and the check of results.

use crate::driver::{self, Capacity, DeviceMemory, Function, LaunchShape, Module};
use crate::gpu::{Cache, Gpu};
use crate::{Error, Result};
use regtune_core::measure::statistics::median;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

const SAMPLES: usize = 5;
const PATIENCE: Duration = Duration::from_secs(20);
const MOST_WARPS_IN_A_BLOCK: u32 = 32;

/// A block's SM, its start and end in nanoseconds, and its cycles.
type Stay = [u64; 4];

pub struct Bench {
    pub gpu: Gpu,
    pub capacity: Capacity,
    module: Rc<Module>,
    /// What an empty kernel takes, in microseconds.
    overhead: f64,
    stays: DeviceMemory,
    /// A double for each thread that can be resident.
    pub results: DeviceMemory,
}

/// A launch that had the same number of warps on every SM.
pub struct Resident {
    pub microseconds: f64,
    pub threads: u32,
    /// Of the median block.
    pub cycles: f64,
    pub clock_mhz: f64,
}

pub fn words(address: u64, count: u32) -> Result<Vec<u64>> {
    let bytes = driver::download(address, 8 * u64::from(count))?;
    Ok(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect())
}

pub fn ensure_right(kernel: &str, is_right: bool) -> Result<()> {
    is_right.then_some(()).ok_or_else(|| Error::Probe(format!("the kernel {kernel} computed a wrong result")))
}

impl Bench {
    pub fn open(ordinal: usize) -> Result<Self> {
        let (gpu, capacity) = (Gpu::open(ordinal, [])?, driver::capacity()?);
        let warps = u64::from(gpu.info.multiprocessors * capacity.warps);
        let mut bench = Self {
            module: Module::load(include_bytes!("kernels.ptx"))?,
            stays: DeviceMemory::new(warps * size_of::<Stay>() as u64)?,
            results: DeviceMemory::new(warps * 32 * 8)?,
            overhead: 0.0,
            gpu,
            capacity,
        };
        bench.overhead = bench.time(Cache::Warm, || {
            bench.gpu.helpers.nothing.launch(&LaunchShape::plain([1, 1, 1], 1), &[[0_u8; 0]; 0])
        })?;
        Ok(bench)
    }

    pub fn kernel(&self, name: &str) -> Result<Function> {
        self.module.function(name)
    }

    /// Those of the counts that an SM can hold, and its own limit.
    pub fn warp_counts(&self, counts: &[u32]) -> Vec<u32> {
        counts
            .iter()
            .copied()
            .filter(|&warps| warps < self.capacity.warps)
            .chain([self.capacity.warps])
            .collect()
    }

    pub fn occupancy(&self, warps: u32) -> f64 {
        f64::from(warps) / f64::from(self.capacity.warps)
    }

    /// The median microseconds, less what an empty kernel takes.
    pub fn time(&self, cache: Cache, launch: impl Fn() -> Result<()>) -> Result<f64> {
        let samples: Vec<f64> =
            (0..SAMPLES).map(|_| self.gpu.time(cache, PATIENCE, &launch)).collect::<Result<_>>()?;
        Ok(median(&samples) - self.overhead)
    }

    /// Times a kernel with exactly this many warps on each SM, all at once. None if they do not fit.
    /// Its first parameter, which is not among `arguments`, takes the blocks' stays.
    pub fn resident(&self, name: &str, warps: u32, arguments: &[&[u8]]) -> Result<Option<Resident>> {
        let (kernel, stays) = (self.kernel(name)?, self.stays.address.to_le_bytes());
        let arguments = [&[&stays[..]], arguments].concat();
        let blocks = warps.div_ceil(MOST_WARPS_IN_A_BLOCK);
        let mut shape =
            LaunchShape::plain([blocks * self.gpu.info.multiprocessors, 1, 1], 32 * warps / blocks);
        if kernel.resident_blocks(&shape)? < blocks {
            return Ok(None);
        }
        // An idle GPU spreads blocks evenly. If it does not, shared memory leaves it no choice; that
        // comes second because it shrinks the L1 cache.
        for padding in [0, self.capacity.shared_bytes / (blocks + 1)] {
            shape.dynamic_shared_bytes = padding;
            kernel.allow(&shape)?;
            let microseconds = self.time(Cache::Warm, || kernel.launch(&shape, &arguments))?;
            let stays = words(self.stays.address, 4 * shape.grid.x)?;
            let stays: &[Stay] = stays.as_chunks().0;
            if is_even(stays, blocks) {
                let of_blocks =
                    |figure: fn(&Stay) -> f64| median(&stays.iter().map(figure).collect::<Vec<_>>());
                return Ok(Some(Resident {
                    microseconds,
                    threads: shape.grid.x * shape.block.x,
                    cycles: of_blocks(|stay| stay[3] as f64),
                    clock_mhz: of_blocks(|&[_, start, end, cycles]| {
                        1e3 * cycles as f64 / (end - start) as f64
                    }),
                }));
            }
        }
        Err(Error::Probe(format!(
            "the GPU did not keep {warps} warps on each SM. Is other work running on it?"
        )))
    }

    /// The same for a kernel that leaves a double for each thread: one value for even threads, and one for odd.
    pub fn resident_giving(
        &self,
        expected: [f64; 2],
        name: &str,
        warps: u32,
        arguments: &[&[u8]],
    ) -> Result<Option<Resident>> {
        driver::zero(self.results.address, 8 * u64::from(32 * warps * self.gpu.info.multiprocessors))?;
        let results = self.results.address.to_le_bytes();
        let Some(run) = self.resident(name, warps, &[&[&results[..]], arguments].concat())? else {
            return Ok(None);
        };
        let is_right = words(self.results.address, run.threads)?
            .chunks(2)
            .all(|pair| pair == expected.map(f64::to_bits));
        ensure_right(name, is_right).map(|()| Some(run))
    }
}

/// Whether every SM had this many blocks, and had them at the same time.
fn is_even(stays: &[Stay], blocks: u32) -> bool {
    let mut by_sm: HashMap<u64, Vec<&Stay>> = HashMap::new();
    stays.iter().for_each(|stay| by_sm.entry(stay[0]).or_default().push(stay));
    let overlap = |own: &[&Stay]| own.iter().map(|stay| stay[1]).max() < own.iter().map(|stay| stay[2]).min();
    by_sm.values().all(|own| own.len() == blocks as usize && overlap(own))
}

#[cfg(test)]
mod tests {
    use super::is_even;

    #[test]
    fn blocks_that_crowd_an_sm_or_take_turns_are_noticed() {
        let stays = |list: [[u64; 3]; 4]| list.map(|[sm, start, end]| [sm, start, end, 0]);
        assert!(is_even(&stays([[0, 0, 9], [1, 0, 9], [0, 1, 8], [1, 2, 9]]), 2));
        assert!(!is_even(&stays([[0, 0, 9], [1, 0, 9], [0, 1, 8], [0, 2, 9]]), 2));
        assert!(!is_even(&stays([[0, 0, 9], [1, 0, 4], [0, 1, 8], [1, 5, 9]]), 2));
    }
}
