//! Makes a skipped write show: each byte that the kernel writes without reading it first starts wrong.

use crate::Result;
use crate::driver::{self, DeviceMemory};
use crate::memory::{Cells, Segment};
use crate::replay::{Code, LaunchChange, Replay, Source};
use regtune_core::code::ptx::trace;
use std::collections::HashSet;

/// A traced kernel is given this many times as long.
const TRACE_SLOWDOWN: u32 = 3;

/// As a float the first is -0, which adding 0 changes. The others are very large, very small and 0.
const RESET_VALUES: [u32; 4] = [0x8000_0000, 0x7f7f_7f7f, 0xfefe_fefe, 0];

fn total(counts: &[(usize, u32)]) -> u64 {
    counts.iter().map(|&(_, count)| u64::from(count)).sum()
}

impl Replay<'_> {
    pub(crate) fn trace_and_poison(&mut self, image: &[u8], source: &dyn Source) -> Result<()> {
        let (code, helpers) = (self.load(image, &LaunchChange::default())?, &self.gpu.helpers);
        // Noting reads is slow where many threads read the same bytes, and matters only in buffers
        // that are also written. So a first run finds those.
        let written = self.written_segments(&code)?;
        let written_buffers: HashSet<usize> =
            written.iter().map(|&(index, _)| self.memory.segments[index].buffer).collect();
        let cells = self.trace(&code, |buffer| written_buffers.contains(&buffer))?;

        self.separate_outputs(&written, source)?;
        let outputs = self.memory.table(&code.placement, Some(&cells), Segment::is_output)?;
        self.poisoned_bytes = total(&outputs.count(&helpers.poison)?);
        self.written_bytes = Some(total(&written));
        let changes_nothing = self.recording.buffers.iter().all(|buffer| buffer.changed.is_empty());
        self.settled = (changes_nothing && self.poisoned_bytes == 0 && !written.is_empty()).then_some(cells);
        Ok(())
    }

    /// Each with the bytes that the traced kernel writes in it.
    pub(crate) fn written_segments(&self, traced: &Code) -> Result<Vec<(usize, u32)>> {
        let cells = self.trace(traced, |_| false)?;
        self.memory.table(&traced.placement, Some(&cells), |_| true)?.count(&self.gpu.helpers.count_written)
    }

    pub(crate) fn separate_outputs(&mut self, written: &[(usize, u32)], source: &dyn Source) -> Result<()> {
        let surfaces: HashSet<usize> = self.textures.surfaces().collect();
        let segments = &self.memory.segments;
        let on_surfaces = (0..segments.len()).filter(|&index| surfaces.contains(&segments[index].buffer));
        let outputs: Vec<usize> = written.iter().map(|&(index, _)| index).chain(on_surfaces).collect();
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

    /// Does the same for surfaces, by trying the original on each with its contents inverted.
    pub fn poison_surfaces(&mut self, original: &Code) -> Result<()> {
        let helpers = &self.gpu.helpers;
        for buffer in self.textures.surfaces().filter(|_| self.written_bytes.is_some()).collect::<Vec<_>>() {
            let table = self.memory.table(&original.placement, None, |segment| segment.buffer == buffer)?;
            self.restore(original)?;
            table.apply(&helpers.invert)?;
            self.textures.fill_arrays(true)?;
            self.launch_within(original, self.patience())?;
            if table.count(&helpers.count_strays)?.is_empty() {
                let bytes = total(&table.count(&helpers.poison_rewritten)?);
                self.poisoned_bytes += bytes;
                self.written_bytes = self.written_bytes.map(|written| written + bytes);
            }
        }
        Ok(())
    }
}
