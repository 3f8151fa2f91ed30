//! How many blocks of a kernel fit on one multiprocessor (SM) of an NVIDIA GPU.
//!
//! This is a calculation, so it needs no GPU and no toolkit. It covers compute capabilities 1.0 to 12.1.
//!
//! ```
//! use regtune::occupancy::{self, Launch, Limiter};
//!
//! let launch = Launch::new("sm_90".parse()?, 256, 56).shared_bytes(4096);
//! let result = occupancy::calculate(&launch)?;
//! assert_eq!((result.blocks_per_sm, result.occupancy), (4, 0.5));
//! assert_eq!(result.limiters, [Limiter::Registers]);
//! assert_eq!(result.register_headroom.to_shed, Some(8));
//! # Ok::<(), occupancy::ArchError>(())
//! ```

pub use regtune_core::hardware::arch::{Arch, ArchError, Gpu, gpu_named};
pub use regtune_core::hardware::occupancy::Limiter;
pub use regtune_core::hardware::occupancy::advice::Headroom;

use regtune_core::hardware::occupancy::{self as model, Block, advice};
use serde::Serialize;

/// A kernel's block, on one architecture.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Launch {
    pub(crate) arch: Arch,
    pub(crate) block: Block,
}

impl Launch {
    /// A block of `threads` threads with `registers` registers each, and no shared memory.
    pub fn new(arch: Arch, threads: u32, registers: u32) -> Self {
        Self { arch, block: Block { threads, registers, ..Block::default() } }
    }

    /// The block's own static plus dynamic shared memory. Opting in to more than 48 KiB is assumed.
    pub fn shared_bytes(mut self, bytes: u32) -> Self {
        self.block.shared_bytes = bytes;
        self
    }

    /// The barriers that `ptxas -v` reports. They can limit occupancy from compute capability 9.0.
    pub fn barriers(mut self, barriers: u32) -> Self {
        self.block.barriers = barriers;
        self
    }

    /// The kernel's preferred shared-memory carve-out, from 0 to 100. Before 7.0 it has no effect.
    pub fn carveout_percent(mut self, percent: u32) -> Self {
        self.block.carveout_percent = Some(percent);
        self
    }
}

/// What fits on one SM, and what would change that.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Occupancy {
    /// Resident blocks; 0 if the block cannot launch.
    pub blocks_per_sm: u32,
    /// Resident warps.
    pub warps_per_sm: u32,
    /// The most warps that an SM of this architecture holds.
    pub max_warps_per_sm: u32,
    /// `warps_per_sm / max_warps_per_sm`. More is not always faster.
    pub occupancy: f64,
    /// Every resource that allows no more than `blocks_per_sm`.
    pub limiters: Vec<Limiter>,
    /// The largest block that can launch with these registers and shared bytes; 0 if none can.
    pub max_threads_per_block: u32,
    /// The most registers with which this block can launch, if any count lets it.
    pub max_registers_per_thread: Option<u32>,
    /// In registers for each thread.
    pub register_headroom: Headroom,
    /// In bytes for each block.
    pub shared_headroom: Headroom,
    /// The multiples of 32 that give the most resident warps, if shared bytes stay as they are.
    pub best_block_sizes: Vec<u32>,
}

/// Computes the occupancy. A block that cannot launch is a result, with no resident blocks.
///
/// ```
/// use regtune::occupancy::{self, Launch};
///
/// let h100 = occupancy::gpu_named("H100")?;
/// let result = occupancy::calculate(&Launch::new(h100.arch, 1024, 162))?;
/// assert_eq!(result.blocks_per_sm, 0);
/// assert_eq!(result.max_threads_per_block, 384);
/// assert_eq!(result.max_registers_per_thread, Some(64));
/// # Ok::<(), occupancy::ArchError>(())
/// ```
///
/// # Errors
/// If the limits of the architecture are not known.
pub fn calculate(launch: &Launch) -> Result<Occupancy, ArchError> {
    let (limits, block) = (launch.arch.limits()?, &launch.block);
    let result = model::occupancy(limits, block);
    Ok(Occupancy {
        blocks_per_sm: result.blocks_per_sm,
        warps_per_sm: result.warps_per_sm,
        max_warps_per_sm: limits.max_warps_per_sm,
        occupancy: result.occupancy,
        limiters: result.limiters,
        max_threads_per_block: model::max_threads_per_block(limits, block),
        max_registers_per_thread: model::register_cap(limits, block, 1),
        register_headroom: advice::register_headroom(limits, block),
        shared_headroom: advice::shared_headroom(limits, block),
        best_block_sizes: advice::best_block_sizes(limits, block),
    })
}
