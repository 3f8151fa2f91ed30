//! What a capture says about a program: the contents of `capture.json`.
//!
//! Released versions of this format must keep opening. Add fields with `#[serde(default)]`.

use crate::hardware::arch::Arch;
use crate::hardware::shape::Dim3;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub command: Vec<String>,
    /// None if the program ran to its end.
    pub stopped_after_launches: Option<u64>,
    pub chunk_bytes: u64,
    /// Every kernel that ran, hottest first. One that only other processes ran has no launches.
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    /// None for a kernel that was never seen being launched or put into a graph.
    pub loaded: Option<Loaded>,
    /// Every shape that it was launched with, the most time first.
    pub shapes: Vec<ShapeUse>,
    /// None unless the arguments of every launch were seen.
    pub arguments: Option<Arguments>,
    /// Whether it was chosen for recording.
    pub hot: bool,
    /// Why a hot kernel has no recordings, or why a library's was not chosen.
    pub unrecorded: Option<String>,
    pub recordings: Vec<Recording>,
}

/// What holds for all launches of a kernel. Parameters are counted from 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Arguments {
    /// The bytes of each argument that never changed.
    pub constant: Vec<Option<Vec<u8>>>,
    /// Arguments that pointed into one allocation in some launch.
    pub overlapping: BTreeSet<(usize, usize)>,
    /// Arguments of a pointer's size that, in some launch, were neither 0 nor inside an allocation.
    pub stray: BTreeSet<usize>,
}

impl Arguments {
    /// Takes in what other launches, or another process, showed.
    pub fn merge(&mut self, other: Self) {
        for (own, other) in self.constant.iter_mut().zip(other.constant) {
            own.take_if(|own| Some(&*own) != other.as_ref());
        }
        self.overlapping.extend(other.overlapping);
        self.stray.extend(other.stray);
    }
}

/// A kernel as the driver loaded it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loaded {
    /// Names the file that holds its module.
    pub module: Option<Digest>,
    pub device: Device,
    pub registers: u32,
    pub static_shared_bytes: u32,
    pub local_bytes: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub language: Language,
    /// None for a kernel that the user wrote.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider: Option<Provider>,
}

/// Where a kernel comes from that the user did not write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provider {
    /// An installed library ships it: "libcublasLt".
    Library(String),
    /// `torch.compile` generates it.
    Inductor,
    /// JAX's compiler generates it.
    Xla,
}

/// What a kernel is written in, which decides how a setting is spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    #[default]
    Cuda,
    Cupy,
    Triton,
    Numba,
    /// This and the next have no spelling. A capture stores them as a [`Provider`].
    Inductor,
    Xla,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub arch: Arch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shape {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_bytes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShapeUse {
    #[serde(flatten)]
    pub shape: Shape,
    pub launches: u64,
    pub total_nanoseconds: u64,
    /// The total with the slowest tenth of the launches counted as the next slowest.
    pub steady_nanoseconds: u64,
}

/// One launch, with all that is needed to run it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recording {
    pub shape: Shape,
    /// How many launches of this shape came before it.
    pub launches_before: u64,
    /// Its time in the program.
    pub nanoseconds: u64,
    pub arguments: Vec<Vec<u8>>,
    pub cooperative: bool,
    pub cluster: Option<Dim3>,
    pub carveout_percent: Option<u32>,
    pub stack_limit_bytes: u64,
    /// Numbers the file that holds its chunks.
    pub memory_file: u32,
    pub buffers: Vec<Buffer>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub textures: Vec<Texture>,
    /// The size of the allocations that were left out, because nothing points to them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted_bytes: u64,
    /// The SMs of a green context, which has only a part of the GPU.
    #[serde(default, skip_serializing_if = "is_default")]
    pub multiprocessors: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: Option<AccessWindow>,
}

/// Memory that the L2 cache keeps, or drops, before other memory: `CUaccessPolicyWindow`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccessWindow {
    pub address: u64,
    pub bytes: u64,
    pub hit_ratio: f32,
    /// This and the next are a `CUaccessProperty`.
    pub hit_property: u32,
    pub miss_property: u32,
    /// How much of the cache is set aside for such memory.
    pub persisting_bytes: u64,
}

/// A texture or surface object, in the terms of `cuda.h`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Texture {
    pub handle: u64,
    /// `CUresourcetype`, then the words of that member of `CUDA_RESOURCE_DESC`.
    pub resource_type: u32,
    pub resource: [u64; 5],
    /// The words of `CUDA_TEXTURE_DESC`. A surface has none.
    pub sampling: Option<[u32; 14]>,
    /// The words of `CUDA_RESOURCE_VIEW_DESC`.
    pub view: Option<[u64; 6]>,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`. The array's bytes are its rows, one after another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// An allocation, a module variable or a CUDA array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buffer {
    pub variable: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_host: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub array: Option<Array>,
    /// For an array, the handle that its textures name.
    pub address: u64,
    pub bytes: u64,
    pub before: Vec<Chunk>,
    /// The chunks that the launch changed, by their index in `before`.
    pub changed: BTreeMap<usize, Chunk>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Chunk {
    pub offset: u64,
    pub digest: Digest,
}

/// Written in hexadecimal, because JSON readers round large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub u128);

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        format!("{:032x}", digest.0)
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

impl Manifest {
    pub fn total_nanoseconds(&self) -> u64 {
        self.kernels.iter().map(Kernel::total_nanoseconds).fold(0, u64::saturating_add)
    }

    /// The fraction of the program's GPU time that `kernel` took.
    pub fn share(&self, kernel: &Kernel) -> f64 {
        kernel.total_nanoseconds() as f64 / self.total_nanoseconds().max(1) as f64
    }

    pub fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.kernels.iter().flat_map(|kernel| &kernel.recordings)
    }

    /// Checks what later code relies on, and names the first thing that is wrong.
    pub fn validate(&self) -> Result<(), String> {
        if !self.chunk_bytes.is_power_of_two() || !(4096..=1 << 26).contains(&self.chunk_bytes) {
            return Err(format!("chunk_bytes is {}", self.chunk_bytes));
        }
        let problem =
            |kernel: &Kernel| Some(format!("{} {}", kernel.name, kernel.problem(self.chunk_bytes)?));
        self.kernels.iter().find_map(problem).map_or(Ok(()), Err)
    }
}

impl Kernel {
    pub fn total_nanoseconds(&self) -> u64 {
        self.shapes.iter().map(|shape| shape.total_nanoseconds).fold(0, u64::saturating_add)
    }

    /// Its time without warm-up and stray delays, for comparing two runs.
    pub fn steady_nanoseconds(&self) -> u64 {
        self.shapes.iter().map(|shape| shape.steady_nanoseconds).fold(0, u64::saturating_add)
    }

    pub fn launches(&self) -> u64 {
        self.shapes.iter().map(|shape| shape.launches).fold(0, u64::saturating_add)
    }

    pub fn module(&self) -> Option<Digest> {
        self.loaded.as_ref()?.module
    }

    pub fn language(&self) -> Language {
        match self.provider() {
            Some(Provider::Inductor) => Language::Inductor,
            Some(Provider::Xla) => Language::Xla,
            _ => self.loaded.as_ref().map(|loaded| loaded.language).unwrap_or_default(),
        }
    }

    pub fn provider(&self) -> Option<&Provider> {
        self.loaded.as_ref()?.provider.as_ref()
    }

    /// The installed library that ships it.
    pub fn library(&self) -> Option<&str> {
        match self.provider()? {
            Provider::Library(name) => Some(name),
            Provider::Inductor | Provider::Xla => None,
        }
    }

    /// The time that all launches of this shape took.
    pub fn nanoseconds_with(&self, shape: Shape) -> Option<u64> {
        self.shapes.iter().find(|used| used.shape == shape).map(|used| used.total_nanoseconds)
    }

    fn problem(&self, chunk_bytes: u64) -> Option<&'static str> {
        let is_whole = |buffer: &Buffer| {
            buffer.address.checked_add(buffer.bytes).is_some_and(|end| end < 1 << 57)
                && buffer.before.len() as u64 == buffer.bytes.div_ceil(chunk_bytes)
                && buffer.changed.keys().all(|&index| index < buffer.before.len())
        };
        if self.shapes.is_empty()
            || self.shapes.iter().any(|used| !(1..=1024).contains(&used.shape.block.volume()))
        {
            Some("has no possible block shape")
        } else if !self.recordings.is_empty() && self.module().is_none() {
            Some("has recordings but no module")
        } else if self.recordings.is_empty() == (self.hot && self.unrecorded.is_none()) {
            Some("has neither recordings nor a reason for that, or has both")
        } else if self.recordings.iter().any(|recording| self.nanoseconds_with(recording.shape).is_none()) {
            Some("has a recording of a shape that it was not launched with")
        } else if !self.recordings.iter().flat_map(|recording| &recording.buffers).all(is_whole) {
            Some("has a buffer whose chunks do not add up to its size")
        } else if !self.recordings.iter().all(Recording::has_whole_textures) {
            Some("has a texture without its array")
        } else {
            None
        }
    }
}

impl Recording {
    /// The place of the buffer that an argument points into.
    pub fn buffer_of_argument(&self, index: usize) -> Option<usize> {
        let address = u64::from_le_bytes(self.arguments[index][..].try_into().ok()?);
        self.buffers
            .iter()
            .position(|own| own.array.is_none() && (own.address..own.address + own.bytes).contains(&address))
    }

    /// For messages: by the first argument that points into it, since addresses mean little.
    pub fn describe_buffer(&self, index: usize) -> String {
        let buffer = &self.buffers[index];
        match (0..self.arguments.len()).find(|&own| self.buffer_of_argument(own) == Some(index)) {
            Some(argument) if buffer.is_allocation() => {
                format!("the {}-byte buffer of argument {}", buffer.bytes, argument + 1)
            }
            _ => buffer.describe(),
        }
    }

    fn has_whole_textures(&self) -> bool {
        let has_array =
            |handle| self.buffers.iter().any(|buffer| buffer.array.is_some() && buffer.address == handle);
        self.textures.iter().all(|texture| match texture.resource_type {
            Texture::ON_ARRAY => has_array(texture.resource[0]),
            kind => matches!(kind, Texture::ON_LINEAR | Texture::ON_PITCHED),
        })
    }
}

impl Texture {
    pub const ON_ARRAY: u32 = 0;
    pub const ON_LINEAR: u32 = 2;
    const ON_PITCHED: u32 = 3;
}

impl Buffer {
    /// Whether it is replayed at its recorded address.
    pub fn is_allocation(&self) -> bool {
        self.variable.is_none() && self.array.is_none()
    }

    /// Of its chunks, as the launch leaves them.
    pub fn digests_after(&self) -> Vec<Digest> {
        let chunks = self.before.iter().enumerate();
        chunks.map(|(index, before)| self.changed.get(&index).unwrap_or(before).digest).collect()
    }

    /// The length of the chunk at `index`: only the last is short.
    pub fn chunk_length(&self, index: usize, chunk_bytes: u64) -> u64 {
        chunk_bytes.min(self.bytes - index as u64 * chunk_bytes)
    }

    /// For messages.
    pub fn describe(&self) -> String {
        match &self.variable {
            Some(name) => format!("variable {}", crate::code::names::demangle(name)),
            None if self.array.is_some() => format!("a CUDA array of {} bytes", self.bytes),
            None => format!("the {}-byte allocation at {:#x}", self.bytes, self.address),
        }
    }
}
