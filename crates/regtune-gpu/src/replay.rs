//! Runs versions of a kernel on one recorded launch.

use crate::driver::{self, Function, LaunchShape, Module, Partition, PersistingCache};
use crate::gpu::{Cache, Gpu};
use crate::memory::{Cells, Memory, Placement, Segment, Table};
use crate::relocation::Relocations;
use crate::textures::Textures;
use crate::{Error, Perturbation, Result};
use regtune_core::measure::capture::{Buffer, Chunk, Recording, Shape};
use regtune_core::measure::deviation::Deviation;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

/// A version that takes this long, plus this many times the original, has hung.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_FACTOR: u32 = 50;

/// How a version is launched, where that differs from the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct LaunchChange {
    pub shape: Option<Shape>,
    pub carveout_percent: Option<u32>,
    /// It follows the recorded ones.
    pub added_argument: Option<u32>,
}

/// Where the recorded chunks are read from.
pub trait Source: Sync {
    fn chunk_bytes(&self) -> u64;
    fn read(&self, chunk: &Chunk, into: &mut [u8]) -> std::result::Result<(), String>;
}

pub struct Replay<'a> {
    pub(crate) gpu: &'a Gpu,
    pub(crate) recording: Recording,
    kernel: String,
    /// They go before the memory that they are on.
    pub(crate) textures: Textures,
    pub(crate) memory: Memory,
    /// Unknown if the launch was not traced.
    pub(crate) written_bytes: Option<u64>,
    pub(crate) poisoned_bytes: u64,
    pub(crate) perturbed_bytes: u64,
    /// The trace of a launch that writes, changes nothing, and has nothing to poison.
    pub(crate) settled: Option<Cells>,
    /// What a traced launch may have written through tensor maps, with its trace.
    pub(crate) tensors: Option<(Vec<Range<u64>>, Cells)>,
    /// Samples run on it.
    partition: Option<Partition>,
    _persisting: Option<PersistingCache>,
}

/// One version of the kernel, loaded.
pub struct Code {
    pub(crate) module: Rc<Module>,
    function: Function,
    shape: LaunchShape,
    arguments: Vec<Vec<u8>>,
    pub(crate) placement: Placement,
    relocations: Relocations,
    /// All but the module's variables.
    allocations: Table,
    outputs: Table,
    everything: Table,
}

impl<'a> Replay<'a> {
    /// Puts the recording's memory on the device. With a traced build of the kernel, it also
    /// poisons every byte that the kernel writes without reading it first, unless the inputs are perturbed.
    pub fn new(
        gpu: &'a Gpu,
        kernel: &str,
        recording: Recording,
        source: &dyn Source,
        traced: Option<&[u8]>,
        perturbation: Option<Perturbation>,
    ) -> Result<Self> {
        driver::set_stack_limit(recording.stack_limit_bytes)?;
        let memory = Memory::load(gpu, &recording.buffers, source)?;
        let textures = Textures::load(&recording)?;
        let mut replay = Self {
            gpu,
            partition: recording.multiprocessors.map(Partition::new).transpose()?,
            _persisting: recording.window.as_ref().map(PersistingCache::for_window).transpose()?,
            recording,
            kernel: kernel.into(),
            textures,
            memory,
            written_bytes: None,
            poisoned_bytes: 0,
            perturbed_bytes: 0,
            settled: None,
            tensors: None,
        };
        match (traced, perturbation) {
            (Some(image), None) => replay.trace_and_poison(image, source)?,
            (Some(image), Some(perturbation)) => {
                replay.perturbed_bytes = replay.perturb(&perturbation)?;
                let writes = replay.writes(&replay.load(image, &LaunchChange::default())?)?;
                replay.separate_outputs(&writes.segments, source)?;
            }
            (None, _) => replay.memory.separate_outputs(&[], source)?,
        }
        Ok(replay)
    }

    pub fn load(&self, image: &[u8], launch: &LaunchChange) -> Result<Code> {
        let module = Module::load(image)?;
        let function = module.function(&self.kernel)?;
        let Recording { shape, cooperative, cluster, window, .. } = self.recording;
        let Shape { grid, block, dynamic_shared_bytes } = launch.shape.unwrap_or(shape);
        let shape = LaunchShape { grid, block, dynamic_shared_bytes, cooperative, cluster, window };
        function.allow(&shape)?;
        if let Some(percent) = launch.carveout_percent.or(self.recording.carveout_percent) {
            function.prefer_carveout(percent)?;
        }
        let buffers = &self.recording.buffers;
        let place = |(index, buffer): (usize, &Buffer)| match &buffer.variable {
            Some(name) => module.variable(name, buffer.bytes),
            None => self.textures.linear_copy(index).or(Some(buffer.address)),
        };
        let placement: Placement = buffers.iter().enumerate().map(place).collect();
        let is_allocation = |segment: &Segment| buffers[segment.buffer].variable.is_none();
        let mut arguments = self.memory.variables.moved_in(&self.recording.arguments, &placement);
        arguments.extend(launch.added_argument.map(|own| own.to_le_bytes().to_vec()));
        Ok(Code {
            arguments,
            relocations: Relocations::new(&self.memory, buffers, &placement)?,
            allocations: self.memory.table(&placement, None, is_allocation)?,
            outputs: self.memory.table(&placement, None, Segment::is_output)?,
            everything: self.memory.table(&placement, None, |_| true)?,
            module,
            function,
            shape,
            placement,
        })
    }

    pub(crate) fn patience(&self) -> Duration {
        PATIENCE + Duration::from_nanos(self.recording.nanoseconds) * PATIENCE_FACTOR
    }

    /// Puts all memory back as it was before the launch.
    pub(crate) fn restore(&self, code: &Code) -> Result<()> {
        code.relocations.apply(self.gpu)?;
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
        code.allocations.apply(&self.gpu.helpers.restore)?;
        self.textures.fill_arrays(false)
    }

    /// Runs `code` once, from the recorded state.
    pub fn run(&self, code: &Code) -> Result<()> {
        self.restore(code)?;
        self.launch_within(code, self.patience())
    }

    pub(crate) fn launch_within(&self, code: &Code, patience: Duration) -> Result<()> {
        code.function.launch(&code.shape, &code.arguments)?;
        driver::wait(patience)?;
        self.textures.read_surfaces()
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
        if stays_in_outputs {
            code.relocations.apply(self.gpu)?;
            code.outputs.apply(&self.gpu.helpers.restore)?;
            self.textures.fill_arrays(true)?;
        } else {
            self.restore(code)?;
        }
        let time =
            || self.gpu.time(cache, self.patience(), || code.function.launch(&code.shape, &code.arguments));
        let microseconds = match &self.partition {
            // It has a stream of its own.
            Some(partition) => driver::wait(self.patience()).and_then(|()| partition.run(time))?,
            None => time()?,
        };
        self.gpu.without_events(microseconds, self.patience())
    }
}
