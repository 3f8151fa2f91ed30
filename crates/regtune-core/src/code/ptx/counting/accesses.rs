//! The accesses of a stretch of code to global and shared memory, and the calls that count them.

use crate::code::ptx::instruction::integer;
use crate::code::ptx::{Effects, Instruction};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// The widest load from shared memory.
const VECTOR_BYTES: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    Global,
    Shared,
}

pub struct Access<'a> {
    /// The index of its instruction.
    pub at: usize,
    pub space: Space,
    pub reads: bool,
    pub writes: bool,
    /// How many neighbouring loads it stands for, itself included.
    pub merged_loads: u32,
    /// Only its address tells its space, so it is counted once for each.
    is_generic: bool,
    base: &'a str,
    offset: i64,
    bytes: u32,
}

pub fn of<'a>(instructions: &[Instruction<'a>]) -> Vec<Access<'a>> {
    let mut all = Vec::new();
    for (at, instruction) in instructions.iter().enumerate() {
        all.extend(
            [Space::Global, Space::Shared].into_iter().filter_map(|space| access(at, instruction, space)),
        );
    }
    merge_shared_loads(&mut all, instructions);
    all
}

fn access<'a>(at: usize, instruction: &Instruction<'a>, space: Space) -> Option<Access<'a>> {
    let is_async_copy = instruction.name() == "cp" && instruction.has("global") && !instruction.has("bulk");
    let (reads, writes) = match instruction.name() {
        "cp" if is_async_copy => (space == Space::Global, space == Space::Shared),
        "ld" | "ldu" => (true, false),
        "st" => (false, true),
        "atom" | "red" => (true, true),
        _ => return None,
    };
    let is_generic = instruction.may_access_global() && !instruction.has("global");
    if !is_generic && !instruction.has(if space == Space::Global { "global" } else { "shared" }) {
        return None;
    }
    // A copy names its destination first.
    let (base, offset) = instruction.addresses().nth(usize::from(is_async_copy && reads))?;
    let bytes = match is_async_copy {
        true => integer(instruction.operands().get(2)?)?.try_into().ok()?,
        false => instruction.access_bytes()?,
    };
    Some(Access { at, space, reads, writes, merged_loads: 1, is_generic, base, offset, bytes: bytes.max(1) })
}

/// ptxas makes one vector of loads from neighbouring words, so counting each would overstate the passes.
fn merge_shared_loads(all: &mut Vec<Access>, instructions: &[Instruction]) {
    let is_plain_load = |own: &Access| {
        let instruction = &instructions[own.at];
        let is_plain =
            instruction.name() == "ld" && instruction.guard.is_empty() && !instruction.has("volatile");
        is_plain && own.space == Space::Shared && !own.is_generic && own.bytes >= 4
    };
    let separates = |instruction: &Instruction, base: &str| {
        let effects = instruction.effects();
        let stores_shared = effects.contains(Effects::WRITES) && !instruction.has("global");
        stores_shared || effects.contains(Effects::BARRIER) || instruction.results().contains(&base)
    };
    let mut merged = HashSet::new();
    for index in 0..all.len() {
        let first = &all[index];
        if !is_plain_load(first) || merged.contains(&first.at) {
            continue;
        }
        let neighbour = |step: u32| {
            let offset = first.offset + i64::from(step * first.bytes);
            let is_it = |other: &&Access| {
                (other.base, other.offset, other.bytes) == (first.base, offset, first.bytes)
            };
            let found = all.iter().filter(is_it).filter(|other| is_plain_load(other));
            let at = found.map(|other| other.at).min_by_key(|at| at.abs_diff(first.at))?;
            let between = &instructions[at.min(first.at)..at.max(first.at)];
            (!merged.contains(&at) && !between.iter().any(|own| separates(own, first.base))).then_some(at)
        };
        let vector = |bytes: u32| -> Option<Vec<usize>> {
            let fits = bytes > first.bytes && first.offset % i64::from(bytes) == 0;
            fits.then(|| (1..bytes / first.bytes).map(neighbour).collect())?
        };
        if let Some(others) = vector(VECTOR_BYTES).or_else(|| vector(VECTOR_BYTES / 2)) {
            all[index].merged_loads += others.len() as u32;
            merged.extend(others);
        }
    }
    all.retain(|own| !merged.contains(&own.at));
}

impl Access<'_> {
    /// Stores and atomics always go on to the L2 cache.
    pub fn may_hit_cache(&self) -> bool {
        self.space == Space::Global && !self.writes
    }

    /// To stand before its instruction, which has this guard. Its misses take the next slot.
    pub fn calls(&self, guard: &str, slot: usize) -> String {
        let Self { base, offset, bytes, .. } = *self;
        let mut text =
            String::from("{ .reg .b64 regtune_address; .reg .b32 regtune_offset; .reg .pred regtune_runs; ");
        if self.space == Space::Global || self.is_generic {
            text += &format!(
                "mov.u64 regtune_address, {base}; add.s64 regtune_address, regtune_address, {offset}; "
            );
        }
        let (space, mut guard) = (if self.space == Space::Global { "global" } else { "shared" }, guard);
        if self.is_generic {
            text += &format!(
                "mov.pred regtune_runs, 0; {guard} isspacep.{space} regtune_runs, regtune_address; "
            );
            guard = "@regtune_runs";
        }
        if self.may_hit_cache() {
            text += &format!("{guard} call regtune_count_misses, (regtune_address, {}); ", slot + 1);
        }
        if self.space == Space::Global {
            return text
                + &format!("{guard} call regtune_count_global, (regtune_address, {bytes}, {slot}); }}\n");
        }
        if self.is_generic {
            text += "cvt.u32.u64 regtune_offset, regtune_address; ";
        } else {
            // Only `cvt` takes a register of either width, and only `mov` a variable.
            let read = if base.starts_with('%') { "cvt.u32.u32" } else { "mov.u32" };
            text +=
                &format!("{read} regtune_offset, {base}; add.s32 regtune_offset, regtune_offset, {offset}; ");
        }
        let (whole, part) = ((bytes * self.merged_loads).ilog2(), bytes.ilog2());
        text + &format!("{guard} call regtune_count_shared, (regtune_offset, {whole}, {part}, {slot}); }}\n")
    }
}
