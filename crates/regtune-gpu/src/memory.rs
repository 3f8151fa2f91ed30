//! A recording's memory on the device.
//!
//! Each chunk exists up to three times: *live* where the kernel sees it, *before* to restore it
//! from, and *after* to compare it with. A chunk that the kernel leaves alone shares the last two.

use crate::driver::{self, DeviceMemory, Function, LaunchShape, Mapping, Pinned};
use crate::gpu::{Gpu, covering};
use crate::relocation::{StoredPointer, Variables};
use crate::replay::Source;
use crate::{Error, Result};
use rayon::prelude::*;
use regtune_core::code::ptx::trace::{BYTES_PER_CELL, Region};
use regtune_core::measure::capture::{Buffer, Chunk};
use std::ops::Range;

/// Chunks pass through page-locked memory, this many at a time. That bounds the host memory of a replay.
const STAGED_CHUNKS: usize = 16;

/// Keeps the mirrors fit for vector accesses.
const ALIGNMENT: u64 = 256;

pub(crate) struct Memory {
    pub segments: Vec<Segment>,
    pub variables: Variables,
    before: DeviceMemory,
    before_bytes: u64,
    after: Option<DeviceMemory>,
    _live: Vec<Mapping>,
}

#[derive(Clone)]
pub(crate) struct Segment {
    pub buffer: usize,
    /// From the start of its buffer.
    pub offset: u64,
    pub bytes: u64,
    pub before: u64,
    pub after: u64,
    /// What the program's launch left, if that differs from before.
    changed_to: Option<Chunk>,
    /// The pointers to module variables in *before*, and in *after* if it is an output.
    pub pointers: [Vec<StoredPointer>; 2],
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
    pub rows: Vec<usize>,
    memory: DeviceMemory,
}

/// What a traced kernel notes about each byte: a quarter of the size of *before*, laid out alike.
pub(crate) struct Cells(DeviceMemory);

impl Memory {
    pub fn load(gpu: &Gpu, buffers: &[Buffer], source: &dyn Source) -> Result<Self> {
        let mut live = Vec::new();
        for in_host in [false, true] {
            let allocations =
                buffers.iter().filter(|buffer| buffer.is_allocation() && buffer.in_host == in_host);
            for pages in covering(
                allocations.map(|buffer| buffer.address..buffer.address + buffer.bytes),
                Mapping::UNIT,
            ) {
                if gpu.taken.iter().any(|taken| taken.start < pages.end && pages.start < taken.end) {
                    return Err(Error::AddressTaken(pages.start));
                }
                live.push(Mapping::new(pages, in_host)?);
            }
        }
        let before_bytes = buffers.iter().map(|buffer| buffer.bytes.next_multiple_of(ALIGNMENT)).sum();
        let before = DeviceMemory::new(before_bytes)?;

        let (mut segments, mut uploads, mut next) = (Vec::new(), Vec::new(), before.address);
        for (number, buffer) in buffers.iter().enumerate() {
            for (index, &chunk) in buffer.before.iter().enumerate() {
                let bytes = buffer.chunk_length(index, source.chunk_bytes());
                uploads.push((chunk, bytes, next));
                segments.push(Segment {
                    buffer: number,
                    offset: index as u64 * source.chunk_bytes(),
                    bytes,
                    before: next,
                    after: next,
                    changed_to: buffer.changed.get(&index).copied(),
                    pointers: Default::default(),
                });
                next += bytes.next_multiple_of(ALIGNMENT);
            }
        }
        let variables = Variables::among(buffers);
        for (segment, pointers) in segments.iter_mut().zip(upload(&uploads, source, &variables)?) {
            segment.pointers[0] = pointers;
        }
        Ok(Self { segments, variables, before, before_bytes, after: None, _live: live })
    }

    /// Gives an *after* of its own to each segment that changed or, by its index, may be `written`.
    pub fn separate_outputs(&mut self, written: &[usize], source: &dyn Source) -> Result<()> {
        let mut is_output: Vec<bool> =
            self.segments.iter().map(|segment| segment.changed_to.is_some()).collect();
        written.iter().for_each(|&index| is_output[index] = true);
        let outputs: Vec<&mut Segment> = self
            .segments
            .iter_mut()
            .zip(is_output)
            .filter_map(|(segment, keep)| keep.then_some(segment))
            .collect();
        let after =
            DeviceMemory::new(outputs.iter().map(|segment| segment.bytes.next_multiple_of(ALIGNMENT)).sum())?;
        let mut next = self.after.insert(after).address;
        let (mut changed, mut uploads) = (Vec::new(), Vec::new());
        for segment in outputs {
            segment.after = next;
            next += segment.bytes.next_multiple_of(ALIGNMENT);
            if let Some(chunk) = segment.changed_to {
                uploads.push((chunk, segment.bytes, segment.after));
                changed.push(segment);
            } else {
                driver::copy(segment.after, segment.before, segment.bytes)?;
                segment.pointers[1] = segment.pointers[0].clone();
            }
        }
        for (segment, pointers) in changed.into_iter().zip(upload(&uploads, source, &self.variables)?) {
            segment.pointers[1] = pointers;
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
        self.table_within(placement, cells, &(0..u64::MAX), chosen)
    }

    /// The same, cut to these live addresses. They start at a cell's border.
    pub fn table_within(
        &self,
        placement: &Placement,
        cells: Option<&Cells>,
        addresses: &Range<u64>,
        chosen: impl Fn(&Segment) -> bool,
    ) -> Result<Table> {
        let (mut rows, mut words) = (Vec::new(), Vec::new());
        for (index, segment) in self.segments.iter().enumerate().filter(|(_, segment)| chosen(segment)) {
            let Some(live) = placement[segment.buffer].map(|start| start + segment.offset) else { continue };
            let (start, end) = (live.max(addresses.start), (live + segment.bytes).min(addresses.end));
            if start < end {
                let skipped = start - live;
                let cells = cells.map_or(0, |cells| self.cells_of(segment, cells) + cell_bytes(skipped));
                rows.push(index);
                words.extend([start, segment.before + skipped, segment.after + skipped, cells, end - start]);
            }
        }
        Ok(Table { rows, memory: DeviceMemory::holding(&words)? })
    }

    pub fn new_cells(&self) -> Result<Cells> {
        DeviceMemory::zeroed(cell_bytes(self.before_bytes)).map(Cells)
    }

    pub fn cells_of(&self, segment: &Segment, cells: &Cells) -> u64 {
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

/// Puts each chunk, of its length, at its device address. Returns the pointers to variables in each.
fn upload(
    chunks: &[(Chunk, u64, u64)],
    source: &dyn Source,
    variables: &Variables,
) -> Result<Vec<Vec<StoredPointer>>> {
    let slot_bytes = source.chunk_bytes() as usize;
    let mut staging = Pinned::new(chunks.len().clamp(1, STAGED_CHUNKS) * slot_bytes)?;
    let mut pointers = Vec::new();
    for batch in chunks.chunks(STAGED_CHUNKS) {
        let read = |(&(chunk, bytes, _), slot): (&(Chunk, u64, u64), &mut [u8])| {
            let contents = &mut slot[..bytes as usize];
            source.read(&chunk, contents).map(|()| variables.pointers_in(contents)).map_err(Error::Capture)
        };
        pointers.extend(
            batch
                .par_iter()
                .zip(staging.bytes().par_chunks_mut(slot_bytes))
                .map(read)
                .collect::<Result<Vec<_>>>()?,
        );
        for (&(_, bytes, address), slot) in batch.iter().zip(staging.bytes().chunks(slot_bytes)) {
            driver::upload(address, &slot[..bytes as usize])?;
        }
    }
    Ok(pointers)
}

fn cell_bytes(buffer_bytes: u64) -> u64 {
    buffer_bytes / BYTES_PER_CELL * size_of::<u32>() as u64
}

impl Table {
    fn shape(&self) -> LaunchShape {
        LaunchShape::plain([self.rows.len() as u32, 32, 1], 256)
    }

    /// Runs a helper on each segment.
    pub fn apply(&self, helper: &Function) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        helper.launch(&self.shape(), &[self.memory.address.to_le_bytes()])
    }

    pub fn reset_unchanged(&self, gpu: &Gpu, value: u32) -> Result<()> {
        gpu.helpers
            .reset_unchanged
            .launch(&self.shape(), &[&self.memory.address.to_le_bytes()[..], &value.to_le_bytes()])
    }

    /// Runs a helper that adds to the same sums for all segments.
    pub fn totals<const COUNT: usize>(&self, helper: &Function) -> Result<[u64; COUNT]> {
        let totals = DeviceMemory::zeroed(size_of::<[u64; COUNT]>() as u64)?;
        if !self.rows.is_empty() {
            helper
                .launch(&self.shape(), &[self.memory.address.to_le_bytes(), totals.address.to_le_bytes()])?;
        }
        Ok(crate::probe::words(totals.address, COUNT as u32)?.try_into().expect("so many were read"))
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
