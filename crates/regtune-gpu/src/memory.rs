//! A recording's memory on the device.
//!
//! Each chunk exists up to three times: *live* where the kernel sees it, *before* to restore it
//! from, and *after* to compare it with. A chunk that the kernel leaves alone shares the last two.

use crate::driver::{self, DeviceMemory, Function, LaunchShape, Mapping};
use crate::gpu::{Gpu, covering};
use crate::replay::Source;
use crate::{Error, Result};
use regtune_core::capture::{Buffer, Chunk};
use regtune_core::ptx::trace::{BYTES_PER_CELL, Region};

/// Keeps the mirrors fit for vector accesses.
const ALIGNMENT: u64 = 256;

pub(crate) struct Memory {
    pub segments: Vec<Segment>,
    before: DeviceMemory,
    before_bytes: u64,
    after: Option<DeviceMemory>,
    _live: Vec<Mapping>,
}

#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub buffer: usize,
    /// From the start of its buffer.
    pub offset: u64,
    pub bytes: u64,
    pub before: u64,
    pub after: u64,
    /// What the program's launch left, if that differs from before.
    changed_to: Option<Chunk>,
}

impl Segment {
    pub fn is_output(&self) -> bool {
        self.after != self.before
    }
}

/// Where each buffer is for one loaded module. None for a variable that it does not have.
pub(crate) type Placement = Vec<Option<u64>>;

/// Segments as the helper kernels see them.
pub(crate) struct Table {
    /// Indices into [`Memory::segments`].
    rows: Vec<usize>,
    memory: DeviceMemory,
}

/// What a traced kernel notes about each byte: a quarter of the size of *before*, laid out alike.
pub(crate) struct Cells(DeviceMemory);

impl Memory {
    pub fn load(buffers: &[Buffer], source: &dyn Source) -> Result<Self> {
        let allocations = buffers.iter().filter(|buffer| buffer.variable.is_none());
        let pages =
            covering(allocations.map(|buffer| buffer.address..buffer.address + buffer.bytes), Mapping::UNIT);
        let live = pages.into_iter().map(Mapping::new).collect::<Result<_>>()?;
        let before_bytes = buffers.iter().map(|buffer| buffer.bytes.next_multiple_of(ALIGNMENT)).sum();
        let before = DeviceMemory::new(before_bytes)?;

        let (mut segments, mut next) = (Vec::new(), before.address);
        for (number, buffer) in buffers.iter().enumerate() {
            for (index, chunk) in buffer.before.iter().enumerate() {
                let (offset, bytes) =
                    (index as u64 * source.chunk_bytes(), buffer.chunk_length(index, source.chunk_bytes()));
                driver::upload(next, &source.read(chunk, bytes).map_err(Error::Capture)?)?;
                let changed_to = buffer.changed.get(&index).copied();
                segments.push(Segment {
                    buffer: number,
                    offset,
                    bytes,
                    before: next,
                    after: next,
                    changed_to,
                });
                next += bytes.next_multiple_of(ALIGNMENT);
            }
        }
        Ok(Self { segments, before, before_bytes, after: None, _live: live })
    }

    /// Gives an *after* of its own to each segment that changed or is `written`.
    pub fn separate_outputs(&mut self, written: &[(usize, u32)], source: &dyn Source) -> Result<()> {
        let mut is_output: Vec<bool> =
            self.segments.iter().map(|segment| segment.changed_to.is_some()).collect();
        written.iter().for_each(|&(index, _)| is_output[index] = true);
        let outputs: Vec<&mut Segment> = self
            .segments
            .iter_mut()
            .zip(is_output)
            .filter_map(|(segment, keep)| keep.then_some(segment))
            .collect();
        let after =
            DeviceMemory::new(outputs.iter().map(|segment| segment.bytes.next_multiple_of(ALIGNMENT)).sum())?;
        let mut next = self.after.insert(after).address;
        for segment in outputs {
            segment.after = next;
            next += segment.bytes.next_multiple_of(ALIGNMENT);
            match &segment.changed_to {
                Some(chunk) => driver::upload(
                    segment.after,
                    &source.read(chunk, segment.bytes).map_err(Error::Capture)?,
                )?,
                None => driver::copy(segment.after, segment.before, segment.bytes)?,
            }
        }
        Ok(())
    }

    /// The chosen segments that the module has.
    pub fn table(
        &self,
        placement: &Placement,
        cells: Option<&Cells>,
        chosen: impl Fn(&Segment) -> bool,
    ) -> Result<Table> {
        let (mut rows, mut words) = (Vec::new(), Vec::new());
        for (index, segment) in self.segments.iter().enumerate().filter(|(_, segment)| chosen(segment)) {
            if let Some(address) = placement[segment.buffer] {
                let cells = cells.map_or(0, |cells| self.cells_of(segment, cells));
                rows.push(index);
                words.extend([address + segment.offset, segment.before, segment.after, cells, segment.bytes]);
            }
        }
        Ok(Table { rows, memory: DeviceMemory::holding(&words)? })
    }

    pub fn new_cells(&self) -> Result<Cells> {
        DeviceMemory::zeroed(cell_bytes(self.before_bytes)).map(Cells)
    }

    fn cells_of(&self, segment: &Segment, cells: &Cells) -> u64 {
        cells.0.address + cell_bytes(segment.before - self.before.address)
    }

    /// The table that a traced kernel searches.
    pub fn regions(
        &self,
        buffers: &[Buffer],
        placement: &Placement,
        cells: &Cells,
        chosen: impl Fn(usize) -> bool,
    ) -> Vec<Region> {
        let firsts = self.segments.iter().filter(|segment| segment.offset == 0 && chosen(segment.buffer));
        let region = |first: &Segment| {
            placement[first.buffer]
                .map(|start| [start, start + buffers[first.buffer].bytes, self.cells_of(first, cells)])
        };
        // The empty region keeps the table from being empty.
        let mut regions: Vec<Region> = firsts.filter_map(region).chain([[0; 3]]).collect();
        regions.sort_unstable();
        regions
    }
}

fn cell_bytes(buffer_bytes: u64) -> u64 {
    buffer_bytes / BYTES_PER_CELL * size_of::<u32>() as u64
}

impl Table {
    fn shape(&self) -> LaunchShape {
        LaunchShape::plain([self.rows.len() as u32, 32, 1], 256)
    }

    pub fn restore(&self, gpu: &Gpu) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        gpu.helpers.restore.launch(&self.shape(), &[self.memory.address.to_le_bytes()])
    }

    /// Runs a helper that gives a number for each segment. Returns those that are not 0, each
    /// with the segment's index.
    pub fn count(&self, helper: &Function) -> Result<Vec<(usize, u32)>> {
        if self.rows.is_empty() {
            return Ok(Vec::new());
        }
        let bytes = (self.rows.len() * size_of::<u32>()) as u64;
        let counts = DeviceMemory::zeroed(bytes)?;
        helper.launch(&self.shape(), &[self.memory.address.to_le_bytes(), counts.address.to_le_bytes()])?;
        let counts = driver::download(counts.address, bytes)?;
        let counts = counts.as_chunks().0.iter().map(|&count| u32::from_le_bytes(count));
        Ok(self.rows.iter().copied().zip(counts).filter(|&(_, count)| count > 0).collect())
    }
}
