//! How many blocks of a kernel are resident on one multiprocessor (SM), and what limits them.

pub mod advice;

use crate::hardware::arch::{Limits, WARP_SIZE};
use serde::{Deserialize, Serialize};
use std::fmt;

/// What one block asks of an SM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub threads: u32,
    /// For each thread.
    pub registers: u32,
    /// The block's own static and dynamic bytes, without those that the driver reserves.
    pub shared_bytes: u32,
    pub barriers: u32,
    /// The preferred share of the largest shared-memory size. It has an effect from 7.0.
    pub carveout_percent: Option<u32>,
}

/// A resource that can run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limiter {
    /// The register file, or the registers that a block or a thread may have.
    Registers,
    /// Shared memory.
    SharedMemory,
    /// The SM's warp slots, or the threads that a block may have.
    Warps,
    /// The SM's block slots.
    Blocks,
    /// The SM's barriers, from compute capability 9.0.
    Barriers,
}

impl fmt::Display for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Registers => "registers",
            Self::SharedMemory => "shared memory",
            Self::Warps => "warp slots",
            Self::Blocks => "block slots",
            Self::Barriers => "barriers",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Occupancy {
    /// 0 if the block cannot launch.
    pub blocks_per_sm: u32,
    pub warps_per_sm: u32,
    /// Resident warps as a fraction of the SM's warp slots.
    pub occupancy: f64,
    /// Every resource that allows no more than `blocks_per_sm`.
    pub limiters: Vec<Limiter>,
}

pub fn occupancy(limits: &Limits, block: &Block) -> Occupancy {
    let blocks_per_sm = resident_blocks(limits, block);
    let warps_per_sm = blocks_per_sm * block.warps();
    let limiting = blocks_allowed(limits, block).filter(|&(_, blocks)| blocks == blocks_per_sm);
    Occupancy {
        blocks_per_sm,
        warps_per_sm,
        occupancy: f64::from(warps_per_sm) / f64::from(limits.max_warps_per_sm),
        limiters: limiting.map(|(limiter, _)| limiter).collect(),
    }
}

pub fn resident_blocks(limits: &Limits, block: &Block) -> u32 {
    blocks_allowed(limits, block).map(|(_, blocks)| blocks).min().unwrap_or(0)
}

/// The blocks that each resource would allow by itself. One that the block does not use is absent.
pub fn blocks_allowed(limits: &Limits, block: &Block) -> impl Iterator<Item = (Limiter, u32)> + use<> {
    let legal = (1..=limits.max_threads_per_block).contains(&block.threads);
    let barriers = limits.barriers_per_sm.and_then(|barriers| barriers.checked_div(block.barriers));
    let allowed = [
        (Limiter::Registers, RegisterUse::of(limits, block).map(|registers| registers.blocks)),
        (Limiter::SharedMemory, SharedUse::of(limits, block).map(|shared| shared.blocks)),
        (Limiter::Warps, Some(if legal { limits.max_warps_per_sm / block.warps() } else { 0 })),
        (Limiter::Blocks, Some(limits.max_blocks_per_sm)),
        (Limiter::Barriers, barriers),
    ];
    allowed.into_iter().filter_map(|(limiter, blocks)| Some((limiter, blocks?)))
}

impl Block {
    pub fn warps(&self) -> u32 {
        self.threads.div_ceil(WARP_SIZE)
    }
}

/// The steps from registers per thread to resident blocks. Wide, so that absurd inputs cannot overflow.
#[derive(Clone, Copy, Debug)]
pub struct RegisterUse {
    /// What a warp needs, or on 1.x a block.
    pub requested: u64,
    /// That, rounded up to the allocation unit.
    pub allocated: u64,
    /// The warps that the register file holds. None on 1.x.
    pub warps_that_fit: Option<u32>,
    /// What the launch check compares with the registers that a block may have.
    pub checked_at_launch: u64,
    pub blocks: u32,
}

impl RegisterUse {
    pub fn of(limits: &Limits, block: &Block) -> Option<Self> {
        if block.registers == 0 || block.threads == 0 {
            return None;
        }
        let per_warp = u64::from(block.registers) * u64::from(WARP_SIZE);
        let checked_warps = u64::from(block.warps().next_multiple_of(limits.launch_warp_step));
        let per_block = limits.allocates_registers_per_block;
        let requested = if per_block { per_warp.saturating_mul(checked_warps) } else { per_warp };
        let allocated = requested.checked_next_multiple_of(limits.register_unit.into()).unwrap_or(u64::MAX);
        let fit = (u64::from(limits.registers_per_sm) / allocated) as u32;
        let warps_that_fit = (!per_block).then(|| fit - fit % limits.warp_step);
        let checked_at_launch = if per_block { allocated } else { allocated.saturating_mul(checked_warps) };
        let launches = block.registers <= limits.max_registers_per_thread
            && checked_at_launch <= limits.max_registers_per_block.into();
        let blocks = if launches { warps_that_fit.map_or(fit, |warps| warps / block.warps()) } else { 0 };
        Some(Self { requested, allocated, warps_that_fit, checked_at_launch, blocks })
    }
}

/// The steps from a block's shared bytes to resident blocks.
#[derive(Clone, Copy, Debug)]
pub struct SharedUse {
    /// The block's own and the reserved bytes, rounded up to the allocation unit.
    pub allocated: u64,
    /// The size that the SM's shared memory is set to.
    pub carveout: u32,
    pub blocks: u32,
}

impl SharedUse {
    pub fn of(limits: &Limits, block: &Block) -> Option<Self> {
        let requested = u64::from(block.shared_bytes) + u64::from(limits.reserved_shared_per_block);
        let allocated = requested.next_multiple_of(limits.shared_unit.into());
        let largest = limits.shared_per_sm();
        let percent = block.carveout_percent.filter(|_| limits.has_carveout_preference).unwrap_or(100);
        // A preference is rounded up to a size that exists, and grows until one block fits.
        let wanted = u64::from(largest * percent.min(100) / 100).max(allocated);
        let mut sizes = limits.carveouts_kib.iter().map(|kib| kib * 1024);
        let carveout = sizes.find(|&size| u64::from(size) >= wanted).unwrap_or(largest);
        let fit = u64::from(carveout).checked_div(allocated)? as u32;
        let blocks = if block.shared_bytes <= limits.max_shared_per_block() { fit } else { 0 };
        Some(Self { allocated, carveout, blocks })
    }
}

/// The most registers per thread with which at least `blocks` blocks are resident.
pub fn register_cap(limits: &Limits, block: &Block, blocks: u32) -> Option<u32> {
    let fits = |&registers: &u32| resident_blocks(limits, &Block { registers, ..*block }) >= blocks;
    (1..=limits.max_registers_per_thread).rev().find(fits)
}

/// The most shared bytes of its own with which at least `blocks` blocks are resident.
pub fn shared_cap(limits: &Limits, block: &Block, blocks: u32) -> Option<u32> {
    let fits = |&shared_bytes: &u32| resident_blocks(limits, &Block { shared_bytes, ..*block }) >= blocks;
    (0..=limits.max_shared_per_block()).rev().step_by(limits.shared_unit as usize).find(fits)
}

/// The largest block that can launch with these registers and shared bytes; 0 if none can.
pub fn max_threads_per_block(limits: &Limits, block: &Block) -> u32 {
    let fits = |&threads: &u32| resident_blocks(limits, &Block { threads, ..*block }) > 0;
    block_sizes(limits).rev().find(fits).unwrap_or(0)
}

/// Whether blocks of this size fall short of full occupancy whatever they use, and a kernel gets all that they allow.
pub fn is_limited_by_block_size(limits: &Limits, threads: u32, blocks_per_sm: u32) -> bool {
    let most = occupancy(limits, &Block { threads, ..Block::default() });
    most.occupancy < 1.0 && blocks_per_sm >= most.blocks_per_sm
}

/// Every legal block size that is a whole number of warps.
pub fn block_sizes(limits: &Limits) -> impl DoubleEndedIterator<Item = u32> + use<> {
    (1..=limits.max_threads_per_block / WARP_SIZE).map(|warps| warps * WARP_SIZE)
}

/// A fraction as a whole percentage, rounding halves up as NVIDIA's calculator does: 0.625 is 63.
pub fn percent(fraction: f64) -> u32 {
    (fraction * 100.0).round() as u32
}
