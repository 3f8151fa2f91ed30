//! Occupancy against registers, block size and shared memory, drawn with block characters.

use regtune_core::hardware::arch::{Limits, WARP_SIZE};
use regtune_core::hardware::occupancy::{Block, occupancy};

const COLUMNS: u32 = 64;
const ROWS: u32 = 4;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const COLUMNS_PER_TICK: u32 = 16;

/// One quantity that varies while the rest of the block stays as it is.
struct Axis {
    title: &'static str,
    current: u32,
    largest: u32,
    /// Columns show multiples of this.
    unit: u32,
    /// Tick labels are divided by this.
    scale: u32,
    vary: fn(Block, u32) -> Block,
}

pub fn draw(limits: &Limits, block: &Block) -> String {
    let axes = [
        Axis {
            title: "registers per thread",
            current: block.registers,
            largest: limits.max_registers_per_thread,
            unit: 1,
            scale: 1,
            vary: |block, registers| Block { registers, ..block },
        },
        Axis {
            title: "threads per block",
            current: block.threads,
            largest: limits.max_threads_per_block,
            unit: WARP_SIZE,
            scale: 1,
            vary: |block, threads| Block { threads, ..block },
        },
        Axis {
            title: "KiB of shared memory per block",
            current: block.shared_bytes,
            largest: limits.max_shared_per_block(),
            unit: limits.shared_unit,
            scale: 1024,
            vary: |block, shared_bytes| Block { shared_bytes, ..block },
        },
    ];
    axes.iter().map(|axis| chart(limits, block, axis)).collect::<Vec<_>>().join("\n")
}

fn chart(limits: &Limits, block: &Block, axis: &Axis) -> String {
    // A column stands for a range of values, and shows the largest. The marked one shows the current.
    let step = axis.largest.div_ceil(COLUMNS).next_power_of_two();
    let value_at = |column: u32| (column * step).next_multiple_of(axis.unit).min(axis.largest);
    let columns = axis.largest.div_ceil(step);
    let marked = axis.current.div_ceil(step).max(1);
    let height = |column| {
        let value = if column == marked { axis.current } else { value_at(column) };
        let result = occupancy(limits, &(axis.vary)(*block, value));
        (result.warps_per_sm * ROWS * 8).div_ceil(limits.max_warps_per_sm)
    };
    let heights: Vec<u32> = (1..=columns).map(height).collect();

    let mut lines = vec![format!("Occupancy by {}", axis.title)];
    for row in (0..ROWS).rev() {
        let bars = heights.iter().map(|height| EIGHTHS[height.saturating_sub(row * 8).min(8) as usize]);
        lines.push(format!("{:>4}% │{}", (row + 1) * 100 / ROWS, bars.collect::<String>()));
    }
    let baseline: String = (1..=columns).map(|column| if column == marked { '▲' } else { '─' }).collect();
    lines.push(format!("      └{baseline}"));
    let tick = |column: u32| {
        let width = COLUMNS_PER_TICK.min(columns - column) as usize;
        let label = (value_at(column + width as u32) / axis.scale).to_string();
        if label.len() < width { format!("{label:>width$}") } else { String::new() }
    };
    lines.push(format!(
        "       {}",
        (0..columns).step_by(COLUMNS_PER_TICK as usize).map(tick).collect::<String>()
    ));
    lines.iter().map(|line| line.trim_end().to_owned() + "\n").collect()
}
