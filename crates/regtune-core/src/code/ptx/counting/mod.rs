//! Rewrites a kernel so that it counts its own work, with no hardware counters.
//!
//! Each stretch of code without a branch, and each access, has a slot of four counters. The bytes that
//! are read and written are noted in cells, as in a [trace](super::trace).

mod accesses;
mod costs;
mod stretches;
#[cfg(test)]
mod tests;

use super::lines::Place;
use super::{Edits, Function, Instruction, Module, trace};
use crate::code::cubin::lines::Place as SourceLine;
use crate::hardware::arch::WARP_SIZE;
use crate::hardware::limit::{Counts, Touched};
use accesses::Access;
pub use accesses::Space;
use stretches::stretches;

/// The variable that receives six u64: the address of the counters, the bytes of one copy of them, the
/// addresses of the tags of the L1 caches and of the L2 cache, the number of the latter, and the
/// [`thinning`]. A tag is a u32.
pub const COUNTERS_VARIABLE: &str = "regtune_counters";

/// As in `count.ptx`, which also says what each counter of a slot holds.
pub const COPIES: usize = 128;
pub type Slot = [u64; 4];

/// For up to 256 SMs. Each gets twice what the largest L1 cache holds, since a tag has only one place.
pub const L1_TAGS: u64 = 256 << 14;

const FUNCTIONS: &str = include_str!("count.ptx");

/// The first that has `match`.
const LEAST_TARGET: u32 = 70;

/// Counting makes a launch a hundred times as slow. So one of over a millisecond counts only one in two to
/// this power of its events. Its bytes stay exact.
pub fn thinning(nanoseconds: u64) -> u32 {
    const MOST: u32 = 6;
    nanoseconds.div_ceil(1_000_000).next_power_of_two().ilog2().min(MOST)
}

/// What the slots of a kernel stand for. Linked modules add to one of these.
#[derive(Default)]
pub struct Counting {
    slots: Vec<Meaning>,
}

enum Meaning {
    /// What one warp does in it.
    Stretch(Counts),
    /// Of the load in the slot before it.
    Misses,
    Access {
        space: Space,
        reads: bool,
        writes: bool,
        frames: Vec<SourceLine>,
    },
}

/// What one instruction asked of global memory in sectors, or of shared memory in passes over its banks.
pub struct CountedAccess<'a> {
    /// The calls that it was inlined through, and then its own line. Empty without line information.
    pub frames: &'a [SourceLine],
    pub space: Space,
    pub requests: u64,
    pub transfers: u64,
    /// The transfers beyond those that its bytes would fill.
    pub wasted: u64,
}

impl Counting {
    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// The module in which `functions` count. `registers` keeps a kernel among them launchable.
    pub fn rewrite(&mut self, module: &Module, functions: &[&Function], registers: u32) -> String {
        let mut edits = trace::prepared(module, functions, registers, trace::Reads::All);
        edits.declare(FUNCTIONS);
        let files = module.files();
        let source_line = |own: &Place| {
            Some(SourceLine { file: files.get(&own.file)?.as_str().into(), line: own.line as u32 })
        };
        for function in functions {
            let all = stretches(module, function);
            let mut counts = Vec::from_iter(all.iter().map(|stretch| stretch.counts(module)));
            for index in 1..all.len().saturating_sub(1) {
                if all[index - 1].branches_to(&all[index + 1]) {
                    let [before, skipped] = counts.get_disjoint_mut([index - 1, index]).expect("they differ");
                    all[index].predicate(skipped, before);
                }
            }
            for (stretch, counts) in all.iter().zip(counts) {
                let call = format!("call regtune_count_stretch, ({});\n", self.slots.len());
                edits.insert(stretch.instructions[0].span.start, call);
                self.slots.push(Meaning::Stretch(counts));
                for access in accesses::of(&stretch.instructions) {
                    let frames = stretch.frames[access.at].iter().filter_map(source_line).collect();
                    self.add_access(&mut edits, &stretch.instructions[access.at], &access, frames);
                }
                for instruction in &stretch.instructions {
                    if let Some(marks) = trace::marks(instruction) {
                        edits.insert(instruction.span.start, marks);
                    }
                }
            }
        }
        let text = edits.apply();
        if module.target.number() >= LEAST_TARGET {
            return text;
        }
        text.replacen(&format!(".target {}", module.target), &format!(".target sm_{LEAST_TARGET}"), 1)
    }

    fn add_access(
        &mut self,
        edits: &mut Edits,
        instruction: &Instruction,
        access: &Access,
        frames: Vec<SourceLine>,
    ) {
        let Access { space, reads, writes, .. } = *access;
        edits.insert(instruction.span.start, access.calls(instruction.guard, self.slots.len()));
        self.slots.push(Meaning::Access { space, reads, writes, frames });
        if access.may_hit_cache() {
            self.slots.push(Meaning::Misses);
        }
    }

    /// The whole launch, from its counters.
    pub fn total(&self, slots: &[Slot], touched: Touched) -> Counts {
        let mut total = Counts { touched, ..Counts::default() };
        for (meaning, slot) in self.slots.iter().zip(slots).filter(|(_, slot)| slot[0] > 0) {
            let [requests, second, third, fourth] = slot.map(|count| count as f64);
            match *meaning {
                Meaning::Stretch(ref own) => {
                    total.add(own, requests, requests * f64::from(WARP_SIZE) - second)
                }
                Meaning::Misses => {
                    total.missed_sectors += second;
                    total.missed_lines += third;
                    total.missed_pairs += fourth;
                }
                Meaning::Access { space: Space::Shared, .. } => {
                    total.shared_passes += second;
                    total.conflict_passes += third;
                }
                Meaning::Access { space: Space::Global, reads, writes, .. } => {
                    total.sectors += second;
                    total.wasted_sectors += third;
                    total.cache_lines += requests + fourth;
                    if writes {
                        total.stored_sectors += second;
                        total.stored_lines += requests + fourth;
                    }
                    if reads && writes {
                        total.atomic_sectors += second;
                    }
                }
            }
        }
        total
    }

    /// Those that ran.
    pub fn accesses(&self, slots: &[Slot]) -> Vec<CountedAccess<'_>> {
        let mut all = Vec::new();
        for (meaning, &[requests, transfers, wasted, _]) in self.slots.iter().zip(slots) {
            if let Meaning::Access { space, frames, .. } = meaning
                && requests > 0
            {
                all.push(CountedAccess { frames, space: *space, requests, transfers, wasted });
            }
        }
        all
    }
}
