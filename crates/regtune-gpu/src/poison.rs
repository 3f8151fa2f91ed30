//! Makes a skipped write show: each byte that the kernel writes without reading it first starts wrong.

use crate::Result;
use crate::driver::{self, DeviceMemory};
use crate::memory::{Cells, Segment, Table};
use crate::replay::{Code, LaunchChange, Replay, Source};
use regtune_core::code::ptx::trace;
use std::collections::HashSet;
use std::ops::Range;

/// A traced kernel is given this many times as long.
const TRACE_SLOWDOWN: u32 = 3;

/// As a float the first is -0, which adding 0 changes. The others are very large, very small and 0.
const RESET_VALUES: [u32; 4] = [0x8000_0000, 0x7f7f_7f7f, 0xfefe_fefe, 0];

fn total(counts: &[(usize, u32)]) -> u64 {
    counts.iter().map(|&(_, count)| u64::from(count)).sum()
}

/// What a traced launch writes.
pub(crate) struct Writes {
    /// Those that it may write, by their index.
    pub segments: Vec<usize>,
    /// Without those of tensors.
    bytes: u64,
    /// The addresses that its stores through tensor maps may reach.
    tensors: Vec<Range<u64>>,
}

impl Replay<'_> {
    pub(crate) fn trace_and_poison(&mut self, image: &[u8], source: &dyn Source) -> Result<()> {
        let (code, helpers) = (self.load(image, &LaunchChange::default())?, &self.gpu.helpers);
        // Noting reads is slow where many threads read the same bytes, and matters only in buffers
        // that are also written. So a first run finds those.
        let writes = self.writes(&code)?;
        let written_buffers: HashSet<usize> =
            writes.segments.iter().map(|&index| self.memory.segments[index].buffer).collect();
        let cells = self.trace(&code, |buffer| written_buffers.contains(&buffer))?;

        self.separate_outputs(&writes.segments, source)?;
        let outputs = self.memory.table(&code.placement, Some(&cells), Segment::is_output)?;
        self.poisoned_bytes = total(&outputs.count(&helpers.poison)?);
        self.written_bytes = Some(writes.bytes);
        let changes_nothing = self.recording.buffers.iter().all(|buffer| buffer.changed.is_empty());
        if !writes.tensors.is_empty() {
            self.tensors = Some((writes.tensors, cells));
        } else if changes_nothing && self.poisoned_bytes == 0 && writes.bytes > 0 {
            self.settled = Some(cells);
        }
        Ok(())
    }

    pub(crate) fn writes(&self, traced: &Code) -> Result<Writes> {
        let (cells, memory) = (self.trace(traced, |_| false)?, &self.memory);
        let counts = memory
            .table(&traced.placement, Some(&cells), |_| true)?
            .count(&self.gpu.helpers.count_written)?;
        let mut segments = Vec::from_iter(counts.iter().map(|&(index, _)| index));
        let tensors = self.stored_tensors(traced)?;
        for tensor in &tensors {
            segments.extend(memory.table_within(&traced.placement, None, tensor, |_| true)?.rows);
        }
        Ok(Writes { segments, bytes: total(&counts), tensors })
    }

    fn stored_tensors(&self, traced: &Code) -> Result<Vec<Range<u64>>> {
        let Some(table) = traced.module.variable(trace::TENSORS_VARIABLE, trace::TENSORS_BYTES) else {
            return Ok(Vec::new());
        };
        let allocations = self.recording.buffers.iter().filter(|buffer| buffer.is_allocation());
        let allocations = Vec::from_iter(allocations.map(|own| own.address..own.address + own.bytes));
        Ok(trace::stored_tensors(&driver::download(table, trace::TENSORS_BYTES)?, &allocations))
    }

    pub(crate) fn separate_outputs(&mut self, written: &[usize], source: &dyn Source) -> Result<()> {
        let surfaces: HashSet<usize> = self.textures.surfaces().collect();
        let segments = &self.memory.segments;
        let on_surfaces = (0..segments.len()).filter(|&index| surfaces.contains(&segments[index].buffer));
        let outputs: Vec<usize> = written.iter().copied().chain(on_surfaces).collect();
        self.memory.separate_outputs(&outputs, source)
    }

    /// Gives a settled launch something to do. Each word that it writes starts as a value that it
    /// changes, and what the original then computes becomes the right result. False if some word
    /// has no such value.
    pub fn reset_outputs(&self, original: &Code) -> Result<bool> {
        let Some(cells) = &self.settled else { return Ok(false) };
        let outputs = self.memory.table(&original.placement, Some(cells), Segment::is_output)?;
        for value in RESET_VALUES {
            outputs.reset_unchanged(self.gpu, value)?;
            self.adopt_result(original)?;
            if outputs.count(&self.gpu.helpers.count_unchanged)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn trace(&self, code: &Code, note_reads_of: impl Fn(usize) -> bool) -> Result<Cells> {
        let cells = self.memory.new_cells()?;
        let reads = self.memory.regions(&self.recording.buffers, &code.placement, &cells, note_reads_of);
        let writes = self.memory.regions(&self.recording.buffers, &code.placement, &cells, |_| true);
        let tables =
            [DeviceMemory::holding(reads.as_flattened())?, DeviceMemory::holding(writes.as_flattened())?];
        let words = [tables[0].address, reads.len() as u64, tables[1].address, writes.len() as u64];
        // A kernel that touches no global memory has no use for the tables, and ptxas drops them.
        if let Some(variable) = code.module.variable(trace::TABLE_VARIABLE, size_of_val(&words) as u64) {
            driver::upload(variable, words.map(u64::to_le_bytes).as_flattened())?;
        }
        self.restore(code)?;
        self.launch_within(code, TRACE_SLOWDOWN * self.patience()).map(|()| cells)
    }

    /// Does the same for surfaces and tensors, by trying the original on each with its contents inverted.
    pub fn poison_untraced(&mut self, original: &Code) -> Result<()> {
        let (memory, placement, mut tables) = (&self.memory, &original.placement, Vec::new());
        for buffer in self.textures.surfaces().filter(|_| self.written_bytes.is_some()) {
            tables.push(memory.table(placement, None, |segment| segment.buffer == buffer)?);
        }
        if let Some((tensors, cells)) = &self.tensors {
            for tensor in tensors {
                tables.push(memory.table_within(placement, Some(cells), tensor, |_| true)?);
            }
        }
        for table in tables {
            let bytes = self.poison_rewritten(original, &table)?;
            self.poisoned_bytes += bytes;
            self.written_bytes = self.written_bytes.map(|written| written + bytes);
        }
        Ok(())
    }

    fn poison_rewritten(&self, original: &Code, table: &Table) -> Result<u64> {
        let helpers = &self.gpu.helpers;
        self.restore(original)?;
        table.apply(&helpers.invert)?;
        self.textures.fill_arrays(true)?;
        self.launch_within(original, self.patience())?;
        if !table.count(&helpers.count_strays)?.is_empty() {
            return Ok(0);
        }
        Ok(total(&table.count(&helpers.poison_rewritten)?))
    }
}
