//! The arithmetic behind an occupancy, one resource a line, with every rounding shown as →.

use crate::system::output;
use regtune_core::hardware::arch::{Limits, WARP_SIZE};
use regtune_core::hardware::occupancy::{self, Block, Limiter, RegisterUse, SharedUse};

pub fn table(limits: &Limits, block: &Block) -> String {
    let resident = occupancy::resident_blocks(limits, block);
    let rows = occupancy::blocks_allowed(limits, block).map(|(limiter, blocks)| {
        let mark = if blocks == resident { "◀" } else { " " };
        vec![
            limiter.to_string(),
            format!("{blocks} {mark}"),
            steps(limits, block, limiter).unwrap_or_default(),
        ]
    });
    output::table(&["resource", "blocks", "how (→ rounds)"], &[1], rows)
}

fn steps(limits: &Limits, block: &Block, limiter: Limiter) -> Option<String> {
    let warps = block.warps();
    Some(match limiter {
        Limiter::Registers => register_steps(limits, block, RegisterUse::of(limits, block)?),
        Limiter::SharedMemory => shared_steps(limits, block, SharedUse::of(limits, block)?),
        Limiter::Warps if block.threads > limits.max_threads_per_block => {
            format!("{} threads > {} per block", block.threads, limits.max_threads_per_block)
        }
        Limiter::Warps => {
            let sign = if block.threads.is_multiple_of(WARP_SIZE) { '=' } else { '→' };
            format!(
                "{} / 32 {sign} {warps} warps per block; {} / {warps}",
                block.threads, limits.max_warps_per_sm
            )
        }
        Limiter::Barriers => format!("{} / {}", limits.barriers_per_sm?, block.barriers),
        _ => format!("{} per SM", limits.max_blocks_per_sm),
    })
}

fn register_steps(limits: &Limits, block: &Block, used: RegisterUse) -> String {
    let (registers, warps, file) = (block.registers, block.warps(), limits.registers_per_sm);
    if registers > limits.max_registers_per_thread {
        return format!("{registers} > {} per thread", limits.max_registers_per_thread);
    }
    let cost = rounding(used.requested, used.allocated);
    let checked_warps = rounding(warps.into(), warps.next_multiple_of(limits.launch_warp_step).into());
    match used.warps_that_fit {
        None => format!(
            "{checked_warps} warps × 32 × {registers} = {cost} per block; {file} / {}",
            used.allocated
        ),
        Some(_) if used.checked_at_launch > limits.max_registers_per_block.into() => format!(
            "{registers} × 32 = {cost} per warp; × {checked_warps} warps = {} > {} per block",
            used.checked_at_launch, limits.max_registers_per_block
        ),
        Some(fit) => format!(
            "{registers} × 32 = {cost} per warp; {file} / {} = {} warps; {fit} / {warps}",
            used.allocated,
            rounding(u64::from(file) / used.allocated, fit.into())
        ),
    }
}

fn shared_steps(limits: &Limits, block: &Block, used: SharedUse) -> String {
    let (own, reserved) = (block.shared_bytes, limits.reserved_shared_per_block);
    if own > limits.max_shared_per_block() {
        return format!("{own} > {} bytes per block", limits.max_shared_per_block());
    }
    let sum = if reserved > 0 { format!("{own} + {reserved} reserved = ") } else { String::new() };
    let cost = rounding((own + reserved).into(), used.allocated);
    let carveout =
        block.carveout_percent.map(|percent| format!("{percent}% carve-out → ")).unwrap_or_default();
    format!("{sum}{cost} bytes per block; {carveout}{} / {}", used.carveout, used.allocated)
}

fn rounding(before: u64, after: u64) -> String {
    if before == after { after.to_string() } else { format!("{before} → {after}") }
}
