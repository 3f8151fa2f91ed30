//! Each loaded module has its variables at addresses of its own, so pointers to them must follow.

use crate::Result;
use crate::driver::{DeviceMemory, LaunchShape};
use crate::gpu::Gpu;
use crate::memory::{Memory, Placement};
use regtune_core::measure::capture::Buffer;
use std::ops::Range;

/// Where the program had each variable, in order, with the index of its buffer.
pub(crate) struct Variables(Vec<(Range<u64>, usize)>);

/// A word at `at` that pointed `into` bytes into a variable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StoredPointer {
    at: u64,
    variable: usize,
    into: u64,
}

/// The words that must be written before one module runs.
pub(crate) struct Relocations(Option<(DeviceMemory, u32)>);

impl Variables {
    pub fn among(buffers: &[Buffer]) -> Self {
        let variables = buffers.iter().enumerate().filter(|(_, buffer)| buffer.variable.is_some());
        let mut ranges: Vec<_> =
            variables.map(|(index, buffer)| (buffer.address..buffer.address + buffer.bytes, index)).collect();
        ranges.sort_by_key(|(range, _)| range.start);
        Self(ranges)
    }

    /// A pointer to a variable's end counts as its own, unless the next one starts there.
    pub fn pointers_in(&self, bytes: &[u8]) -> Vec<StoredPointer> {
        let (Some((first, _)), Some((last, _))) = (self.0.first(), self.0.last()) else { return Vec::new() };
        let words = (0..).step_by(8).zip(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
        let pointer = |(at, word)| {
            let (range, variable) = &self.0[self.0.partition_point(|(range, _)| range.start <= word) - 1];
            (word <= range.end).then(|| StoredPointer { at, variable: *variable, into: word - range.start })
        };
        words.filter(|(_, word)| (first.start..=last.end).contains(word)).filter_map(pointer).collect()
    }

    pub fn moved_in(&self, arguments: &[Vec<u8>], placement: &Placement) -> Vec<Vec<u8>> {
        let mut arguments = arguments.to_vec();
        for argument in &mut arguments {
            for pointer in self.pointers_in(argument) {
                if let Some(now) = pointer.value(placement) {
                    argument[pointer.at as usize..][..8].copy_from_slice(&now.to_le_bytes());
                }
            }
        }
        arguments
    }
}

impl StoredPointer {
    fn value(&self, placement: &Placement) -> Option<u64> {
        Some(placement[self.variable]? + self.into)
    }
}

impl Relocations {
    pub fn new(memory: &Memory, buffers: &[Buffer], placement: &Placement) -> Result<Self> {
        let mut pairs: Vec<[u64; 2]> = Vec::new();
        for segment in &memory.segments {
            // All modules share the allocations, and a sample restores only those that are written.
            let buffer = &buffers[segment.buffer];
            let live = buffer.is_allocation().then_some(buffer.address + segment.offset);
            let [before, after] = &segment.pointers;
            for (start, pointers) in
                [(Some(segment.before), before), (live, before), (Some(segment.after), after)]
            {
                pairs.extend(
                    pointers
                        .iter()
                        .filter_map(|pointer| Some([start? + pointer.at, pointer.value(placement)?])),
                );
            }
        }
        let table = (!pairs.is_empty()).then(|| DeviceMemory::holding(pairs.as_flattened())).transpose()?;
        Ok(Self(table.map(|table| (table, pairs.len() as u32))))
    }

    pub fn apply(&self, gpu: &Gpu) -> Result<()> {
        let Some((table, count)) = &self.0 else { return Ok(()) };
        let shape = LaunchShape::plain([1, count.div_ceil(256).min(1024), 1], 256);
        gpu.helpers.scatter.launch(&shape, &[&table.address.to_le_bytes()[..], &count.to_le_bytes()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pointers_into_and_to_the_end_of_a_variable_follow_it() {
        let variables = Variables(vec![(100..110, 1), (110..120, 0), (200..210, 2)]);
        let bytes = |words: [u64; 6]| vec![words.map(u64::to_le_bytes).concat()];
        let moved =
            variables.moved_in(&bytes([99, 104, 110, 120, 150, 200]), &vec![Some(5000), Some(7000), None]);
        assert_eq!(moved, bytes([99, 7004, 5000, 5010, 150, 200]));
    }
}
