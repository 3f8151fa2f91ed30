//! The register settings that are worth compiling for one kernel.

use crate::arch::Limits;
use crate::occupancy::{Block, register_cap};
use crate::settings::{Limit, Settings};

/// Level 5 is the default. Those in between mostly repeat their neighbours' code.
const USAGE_LEVELS: [u8; 4] = [0, 2, 7, 10];

/// What is known about how a kernel is launched.
#[derive(Clone, Copy)]
pub struct Usage {
    /// The launch that is tuned for. Its register count is not used.
    pub block: Block,
    /// The largest block that any launch uses, of this kernel or another instance of its template.
    pub largest_threads: u32,
    /// It has bounds or `-maxrregcount` today.
    pub is_limited: bool,
}

/// Every occupancy step, as a cap and as bounds, and the usage levels; the simplest edits first.
///
/// All of them leave room for the largest block. Spilling to shared memory is tried on those that
/// turn out to spill.
pub fn register_settings(limits: &Limits, usage: &Usage) -> Vec<Settings> {
    let largest = Block { threads: usage.largest_threads, ..usage.block };
    let most_registers = register_cap(limits, &largest, 1).unwrap_or(0);

    let removal = usage.is_limited.then_some(Limit::Removed);
    let caps = steps(limits, &usage.block).map(|(_, cap)| Limit::MaxRegisters(cap.min(most_registers)));
    let bounds = steps(limits, &largest)
        .map(|(min_blocks, _)| Limit::LaunchBounds { threads: largest.threads, min_blocks });
    let mut settings: Vec<Settings> =
        removal.into_iter().chain(caps).chain(bounds).map(Settings::limited).collect();
    settings.dedup();
    // Last, because the flag applies to every kernel in the file.
    settings.extend(USAGE_LEVELS.map(|level| Settings { usage_level: Some(level), ..Settings::default() }));
    settings
}

/// Each distinct register cap, with the most resident blocks that it allows.
fn steps(limits: &Limits, block: &Block) -> impl Iterator<Item = (u32, u32)> {
    let cap = |blocks| register_cap(limits, block, blocks);
    (1..=limits.max_blocks_per_sm)
        .filter_map(move |blocks| Some((blocks, cap(blocks).filter(|&own| cap(blocks + 1) != Some(own))?)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::Arch;

    fn limits_for(threads: u32, largest_threads: u32, shared_bytes: u32) -> (Vec<u32>, Vec<(u32, u32)>) {
        let usage = Usage {
            block: Block { threads, shared_bytes, ..Block::default() },
            largest_threads,
            is_limited: false,
        };
        let (mut caps, mut bounds) = (Vec::new(), Vec::new());
        for settings in register_settings(Arch::new(9, 0).limits().unwrap(), &usage) {
            match settings.limit {
                Some(Limit::MaxRegisters(cap)) => caps.push(cap),
                Some(Limit::LaunchBounds { threads, min_blocks }) => bounds.push((threads, min_blocks)),
                other => assert_eq!((other, settings.usage_level.is_some()), (None, true)),
            }
        }
        (caps, bounds)
    }

    #[test]
    fn every_step_is_tried_once() {
        let (caps, bounds) = limits_for(256, 256, 0);
        assert_eq!(caps, [255, 128, 80, 64, 48, 40, 32]);
        assert_eq!(bounds, [1, 2, 3, 4, 5, 6, 8].map(|blocks| (256, blocks)));
    }

    #[test]
    fn steps_that_shared_memory_rules_out_are_left_out() {
        assert_eq!(limits_for(256, 256, 70_000).0, [255, 128, 80]);
    }

    #[test]
    fn a_larger_block_elsewhere_still_fits() {
        assert_eq!(limits_for(256, 1024, 0), (vec![64, 48, 40, 32], vec![(1024, 1), (1024, 2)]));
    }
}
