//! What would change a block's occupancy, and what stops its launch.

use super::{Block, Limiter, RegisterUse, block_sizes, blocks_allowed, max_threads_per_block};
use super::{register_cap, resident_blocks, shared_cap};
use crate::hardware::arch::Limits;
use serde::Serialize;

/// How far one resource can move before the number of resident blocks changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Headroom {
    /// How much more can be used without losing a block. `None` if the block cannot launch.
    pub free: Option<u32>,
    /// How much must go for another block to fit. `None` if this resource alone cannot achieve that.
    pub to_shed: Option<u32>,
}

pub fn register_headroom(limits: &Limits, block: &Block) -> Headroom {
    headroom(limits, block, block.registers, register_cap)
}

pub fn shared_headroom(limits: &Limits, block: &Block) -> Headroom {
    headroom(limits, block, block.shared_bytes, shared_cap)
}

fn headroom(
    limits: &Limits,
    block: &Block,
    used: u32,
    cap: fn(&Limits, &Block, u32) -> Option<u32>,
) -> Headroom {
    let blocks = resident_blocks(limits, block);
    Headroom {
        free: cap(limits, block, blocks).filter(|_| blocks > 0).and_then(|most| most.checked_sub(used)),
        to_shed: cap(limits, block, blocks + 1).and_then(|most| used.checked_sub(most)),
    }
}

/// The whole-warp block sizes with the most resident warps. Empty if none can launch.
pub fn best_block_sizes(limits: &Limits, block: &Block) -> Vec<u32> {
    let warps = |threads| {
        let resized = Block { threads, ..*block };
        resident_blocks(limits, &resized) * resized.warps()
    };
    let most = block_sizes(limits).map(warps).max().filter(|&most| most > 0);
    block_sizes(limits).filter(|&threads| Some(warps(threads)) == most).collect()
}

/// Why the block cannot launch and what would let it, in sentences. Empty if it can.
pub fn obstacles(limits: &Limits, block: &Block) -> Vec<String> {
    let exhausted = blocks_allowed(limits, block).filter(|&(_, blocks)| blocks == 0);
    let mut sentences: Vec<String> = exhausted.map(|(limiter, _)| obstacle(limits, block, limiter)).collect();
    if sentences.is_empty() {
        return sentences;
    }
    let smaller = Some(max_threads_per_block(limits, block)).filter(|&threads| threads > 0);
    let smaller = smaller.map(|threads| format!("launch at most {threads} threads per block"));
    let capped = register_cap(limits, block, 1).map(|cap| {
        format!(
            "cap the kernel at {cap} registers with __launch_bounds__({}) or -maxrregcount={cap}",
            block.threads
        )
    });
    let remedies: Vec<String> = smaller.into_iter().chain(capped).collect();
    if !remedies.is_empty() {
        sentences.push(format!("To fit, {}.", remedies.join(", or ")));
    }
    sentences
}

fn obstacle(limits: &Limits, block: &Block, limiter: Limiter) -> String {
    let Block { threads, registers, shared_bytes, barriers, .. } = *block;
    match limiter {
        Limiter::Registers if registers > limits.max_registers_per_thread => {
            format!("A thread may have {} registers, not {registers}.", limits.max_registers_per_thread)
        }
        Limiter::Registers => format!(
            "{threads} threads of {registers} registers take {} after rounding, and a block may have {} \
             (\"too many resources requested for launch\").",
            RegisterUse::of(limits, block).map_or(0, |used| used.checked_at_launch),
            limits.max_registers_per_block
        ),
        Limiter::SharedMemory => {
            format!(
                "A block may have {} bytes of shared memory, not {shared_bytes}.",
                limits.max_shared_per_block()
            )
        }
        Limiter::Barriers => format!("An SM has fewer than {barriers} barriers."),
        Limiter::Warps | Limiter::Blocks => {
            format!("A block may have {} threads, not {threads}.", limits.max_threads_per_block)
        }
    }
}
