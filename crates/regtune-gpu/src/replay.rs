//! Runs versions of a kernel on one recorded launch.

use crate::driver::{self, DeviceMemory, Function, LaunchShape, Module};
use crate::gpu::{Cache, Gpu};
use crate::memory::{Cells, Memory, Placement, Segment, Table};
use crate::{Error, Result};
use regtune_core::capture::{Chunk, Recording, Shape};
use regtune_core::deviation::Deviation;
use regtune_core::ptx::trace;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

/// A version that takes this long, plus this many times the original, has hung.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_FACTOR: u32 = 50;

/// A traced kernel is given this many times as long.
const TRACE_SLOWDOWN: u32 = 3;

/// How a version is launched, where that differs from the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct LaunchChange {
    pub shape: Option<Shape>,
    pub carveout_percent: Option<u32>,
}

/// Where the recorded chunks are read from.
pub trait Source {
    fn chunk_bytes(&self) -> u64;
    fn read(&self, chunk: &Chunk, bytes: u64) -> std::result::Result<Vec<u8>, String>;
}

pub struct Replay<'a> {
    pub(crate) gpu: &'a Gpu,
    pub(crate) recording: Recording,
    kernel: String,
    memory: Memory,
    /// Unknown if the launch was not traced.
    pub(crate) written_bytes: Option<u64>,
    pub(crate) poisoned_bytes: u64,
}

/// One version of the kernel, loaded.
pub struct Code {
    module: Rc<Module>,
    function: Function,
    shape: LaunchShape,
    arguments: Vec<Vec<u8>>,
    placement: Placement,
    allocations: Table,
    outputs: Table,
    everything: Table,
}

impl<'a> Replay<'a> {
    /// Puts the recording's memory on the device. With a traced build of the kernel, it also
    /// poisons every byte that the kernel writes without reading it first.
    pub fn new(
        gpu: &'a Gpu,
        kernel: &str,
        recording: Recording,
        source: &dyn Source,
        traced: Option<&[u8]>,
    ) -> Result<Self> {
        driver::set_stack_limit(recording.stack_limit_bytes)?;
        let memory = Memory::load(&recording.buffers, source)?;
        let mut replay =
            Self { gpu, recording, kernel: kernel.into(), memory, written_bytes: None, poisoned_bytes: 0 };
        match traced {
            Some(image) => replay.trace_and_poison(image, source)?,
            None => replay.memory.separate_outputs(&[], source)?,
        }
        Ok(replay)
    }

    fn trace_and_poison(&mut self, image: &[u8], source: &dyn Source) -> Result<()> {
        let code = self.load(image, &LaunchChange::default())?;
        // Noting reads is slow where many threads read the same bytes, and matters only in buffers
        // that are also written. So a first run finds those.
        let cells = self.trace(&code, |_| false)?;
        let total = |counts: &[(usize, u32)]| counts.iter().map(|&(_, count)| u64::from(count)).sum();
        let written = self
            .memory
            .table(&code.placement, Some(&cells), |_| true)?
            .count(&self.gpu.helpers.count_written)?;
        drop(cells);
        let written_buffers: HashSet<usize> =
            written.iter().map(|&(index, _)| self.memory.segments[index].buffer).collect();
        let cells = self.trace(&code, |buffer| written_buffers.contains(&buffer))?;

        self.memory.separate_outputs(&written, source)?;
        let outputs = self.memory.table(&code.placement, Some(&cells), Segment::is_output)?;
        self.poisoned_bytes = total(&outputs.count(&self.gpu.helpers.poison)?);
        self.written_bytes = Some(total(&written));
        Ok(())
    }

    fn trace(&self, code: &Code, note_reads_of: impl Fn(usize) -> bool) -> Result<Cells> {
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
        self.run_within(code, TRACE_SLOWDOWN * self.patience()).map(|()| cells)
    }

    pub fn load(&self, image: &[u8], launch: &LaunchChange) -> Result<Code> {
        let module = Module::load(image)?;
        let function = module.function(&self.kernel)?;
        let Recording { shape, cooperative, cluster, .. } = self.recording;
        let Shape { grid, block, dynamic_shared_bytes } = launch.shape.unwrap_or(shape);
        let shape = LaunchShape { grid, block, dynamic_shared_bytes, cooperative, cluster };
        function.allow(&shape)?;
        if let Some(percent) = launch.carveout_percent.or(self.recording.carveout_percent) {
            function.prefer_carveout(percent)?;
        }
        let buffers = &self.recording.buffers;
        let placement: Placement = (buffers.iter())
            .map(|buffer| {
                buffer
                    .variable
                    .as_ref()
                    .map_or(Some(buffer.address), |name| module.variable(name, buffer.bytes))
            })
            .collect();
        let is_allocation = |segment: &Segment| buffers[segment.buffer].variable.is_none();
        Ok(Code {
            arguments: self.arguments_for(&placement),
            allocations: self.memory.table(&placement, None, is_allocation)?,
            outputs: self.memory.table(&placement, None, Segment::is_output)?,
            everything: self.memory.table(&placement, None, |_| true)?,
            module,
            function,
            shape,
            placement,
        })
    }

    /// Each module has its variables at addresses of its own, so pointers to them must follow.
    fn arguments_for(&self, placement: &Placement) -> Vec<Vec<u8>> {
        let mut arguments = self.recording.arguments.clone();
        for word in arguments.iter_mut().flat_map(|argument| argument.as_chunks_mut().0) {
            let pointer = u64::from_le_bytes(*word);
            let mut buffers = self.recording.buffers.iter().zip(placement);
            if let Some((buffer, Some(now))) =
                buffers.find(|(buffer, _)| pointer.wrapping_sub(buffer.address) < buffer.bytes)
            {
                *word = (now + (pointer - buffer.address)).to_le_bytes();
            }
        }
        arguments
    }

    fn patience(&self) -> Duration {
        PATIENCE + Duration::from_nanos(self.recording.nanoseconds) * PATIENCE_FACTOR
    }

    /// Puts all memory back as it was before the launch.
    pub(crate) fn restore(&self, code: &Code) -> Result<()> {
        // Constant memory may be written by copies only.
        for segment in self
            .memory
            .segments
            .iter()
            .filter(|segment| self.recording.buffers[segment.buffer].variable.is_some())
        {
            if let Some(address) = code.placement[segment.buffer] {
                driver::copy(address + segment.offset, segment.before, segment.bytes)?;
            }
        }
        code.allocations.restore(self.gpu)
    }

    /// Runs `code` once, from the recorded state.
    pub fn run(&self, code: &Code) -> Result<()> {
        self.run_within(code, self.patience())
    }

    fn run_within(&self, code: &Code, patience: Duration) -> Result<()> {
        self.restore(code)?;
        code.function.launch(&code.shape, &code.arguments)?;
        driver::wait(patience)
    }

    /// How each buffer that differs from the program's result does so, by the buffer's index.
    /// Stops at the first buffer that `is_hopeless` names.
    pub(crate) fn deviations(
        &self,
        code: &Code,
        is_hopeless: impl Fn(usize) -> bool,
    ) -> Result<BTreeMap<usize, Deviation>> {
        let mut deviations: BTreeMap<usize, Deviation> = BTreeMap::new();
        if let Some(lost) = self
            .memory
            .segments
            .iter()
            .find(|segment| segment.is_output() && code.placement[segment.buffer].is_none())
        {
            return Err(Error::Capture(format!(
                "the code lacks {}",
                self.recording.buffers[lost.buffer].describe()
            )));
        }
        for (index, _) in code.everything.count(&self.gpu.helpers.flag_differences)? {
            let segment = &self.memory.segments[index];
            let live =
                code.placement[segment.buffer].expect("tables hold placed segments only") + segment.offset;
            let (expected, actual) =
                (driver::download(segment.after, segment.bytes)?, driver::download(live, segment.bytes)?);
            deviations.entry(segment.buffer).or_default().add(&expected, &actual);
            if is_hopeless(segment.buffer) {
                break;
            }
        }
        Ok(deviations)
    }

    /// Times one launch, in microseconds. Code that `stays_in_outputs`, as verified code does,
    /// needs only those restored.
    pub fn sample(&self, code: &Code, cache: Cache, stays_in_outputs: bool) -> Result<f64> {
        if stays_in_outputs { code.outputs.restore(self.gpu) } else { self.restore(code) }?;
        self.gpu.time(cache, self.patience(), || code.function.launch(&code.shape, &code.arguments))
    }
}
