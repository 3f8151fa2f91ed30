//! The rules, checked on what the compiler made of a kernel before and after a patch.

use crate::code::cubin;
use crate::hardware::arch::Limits;
use crate::hardware::occupancy::{Block, occupancy};

/// What a compiled kernel needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Footprint {
    registers: u32,
    shared_bytes: u32,
    barriers: u32,
    spill_bytes: Option<u32>,
    stack_bytes: Option<u32>,
    bound: Option<u32>,
}

/// What a patch may change about one kernel.
#[derive(Clone, Copy)]
pub enum Freedom {
    /// It was not measured.
    None,
    Edited {
        /// The largest block that it can be asked for, where that is known.
        largest_block: Option<u32>,
        keeps_residency: bool,
        /// It is built for another GPU than was measured.
        is_elsewhere: bool,
    },
}

impl Footprint {
    pub fn of(kernel: &cubin::Kernel) -> Self {
        Self {
            registers: kernel.registers,
            shared_bytes: kernel.shared_bytes,
            barriers: kernel.barriers,
            spill_bytes: kernel.spill_store_bytes,
            stack_bytes: kernel.stack_bytes,
            bound: kernel.max_threads.or(kernel.required_threads).map(|block| block.volume() as u32),
        }
    }

    fn resident_blocks(&self, limits: &Limits, threads: u32) -> u32 {
        let Self { registers, shared_bytes, barriers, .. } = *self;
        occupancy(limits, &Block { threads, registers, shared_bytes, barriers, carveout_percent: None })
            .blocks_per_sm
    }

    /// The largest block that it can be launched with.
    pub fn most_threads(&self, limits: &Limits) -> u32 {
        let fitting = warp_sizes(limits.max_threads_per_block)
            .rfind(|&threads| self.resident_blocks(limits, threads) > 0);
        fitting.unwrap_or(0).min(self.bound.unwrap_or(u32::MAX))
    }

    /// What the kernel has lost on its way from `self` to `after`. It completes "it ...".
    pub fn narrowing(&self, after: &Self, limits: &Limits, freedom: Freedom) -> Option<String> {
        let Freedom::Edited { largest_block, keeps_residency, is_elsewhere } = freedom else {
            return (after != self)
                .then(|| format!("is compiled differently ({}, was {})", after.summary(), self.summary()));
        };
        let needed = self.most_threads(limits).min(largest_block.unwrap_or(u32::MAX));
        if after.most_threads(limits) < needed {
            return Some(format!("can no longer be launched with {needed} threads"));
        }
        let differs =
            |threads| after.resident_blocks(limits, threads) != self.resident_blocks(limits, threads);
        let has_other_limit = after.most_threads(limits) != self.most_threads(limits);
        if keeps_residency && (has_other_limit || warp_sizes(needed).any(differs)) {
            return Some("has another number of blocks resident at once".into());
        }
        (is_elsewhere && after.spill_bytes > self.spill_bytes)
            .then(|| format!("spills more ({}, was {})", after.summary(), self.summary()))
    }

    fn summary(&self) -> String {
        format!("{} registers and {} bytes of spills", self.registers, self.spill_bytes.unwrap_or(0))
    }
}

fn warp_sizes(most: u32) -> impl DoubleEndedIterator<Item = u32> {
    (1..=most.div_ceil(32)).map(|warps| 32 * warps)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::arch::Arch;

    fn narrowing(before: u32, after: u32, freedom: Freedom) -> String {
        let with = |registers| Footprint {
            registers,
            shared_bytes: 0,
            barriers: 0,
            spill_bytes: None,
            stack_bytes: None,
            bound: None,
        };
        with(before).narrowing(&with(after), Arch::new(9, 0).limits().unwrap(), freedom).unwrap_or_default()
    }

    #[test]
    fn a_kernel_keeps_what_its_freedom_does_not_give_up() {
        let edited = |largest_block, keeps_residency| Freedom::Edited {
            largest_block,
            keeps_residency,
            is_elsewhere: false,
        };
        assert_eq!(narrowing(32, 64, edited(None, false)), "");
        assert_eq!(narrowing(32, 65, edited(None, false)), "can no longer be launched with 1024 threads");
        assert_eq!(narrowing(100, 128, edited(None, false)), "");
        assert_eq!(narrowing(32, 255, edited(Some(256), false)), "");
        assert_eq!(narrowing(26, 32, edited(None, true)), "");
        assert!(narrowing(32, 40, edited(None, true)).contains("resident"));
        assert!(narrowing(40, 32, edited(None, true)).contains("resident"));
        assert!(narrowing(32, 30, Freedom::None).contains("compiled differently"));
    }
}
