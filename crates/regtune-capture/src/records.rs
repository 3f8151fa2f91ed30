//! What regtune and the injected library tell each other, through files in one private folder.
//!
//! | File | Written by | Holds |
//! |---|---|---|
//! | `plan` | regtune | a [`Plan`] |
//! | `failure` | both | zeros at first, so that a message still fits when the disk is full |
//! | `events-N` | process N | a sequence of [`Event`] |
//! | `memory-N.bin` | process N | the bytes of its [`Chunk`]s |
//! | `module-DIGEST.bin` | any process | code as it was handed to the driver |

use crate::wire::{Wire, choice, structs};

/// The environment variable that names the folder.
pub const FOLDER_VARIABLE: &str = "REGTUNE_CAPTURE_FOLDER";
/// The same, when the library is preloaded into a build instead.
pub const BUILD_VARIABLE: &str = "REGTUNE_BUILD_FOLDER";
pub const PLAN_FILE: &str = "plan";
pub const FAILURE_FILE: &str = "failure";
pub const FAILURE_BYTES: usize = 2048;

/// Memory is cut into chunks of this size from the start of each allocation.
pub const CHUNK_BYTES: usize = 2 << 20;

pub fn events_file(process: u32) -> String {
    format!("events-{process}")
}

pub fn memory_file(process: u32) -> String {
    format!("memory-{process}.bin")
}

pub fn module_file(digest: u128) -> String {
    format!("module-{digest:032x}.bin")
}

structs! {
    /// What one run of the program is for. It either times kernels, or follows their arguments and records.
    struct Plan {
        /// The path of libcupti.
        cupti: Vec<u8>,
        stop_after_launches: Option<u64>,
        /// Counted from the first launch.
        stop_after_milliseconds: Option<u64>,
        /// Record every allocation, rather than those that the launch can reach.
        all_memory: bool,
        is_recording: bool,
        targets: Vec<Target>,
        /// Notes each [`Transfer`] and each [`Wait`].
        notes_transfers: bool,
        /// Makes every time that the program measures longer, so that they show among its results.
        delays: Vec<Delay>,
    }

    /// A wait before each launch of a kernel. The one without a name is for graphs.
    struct Delay {
        kernel: String,
        nanoseconds: u64,
    }

    /// Data that a copy brought to the host.
    struct Transfer {
        /// Counts the copies of this process, in the order of their calls.
        number: u64,
        bytes: u64,
        digest: u128,
        /// Some of its 8-byte words, evenly spread.
        sample: Vec<u8>,
    }

    /// A launch to record.
    struct Target {
        kernel: KernelName,
        shape: Shape,
        /// None lets the first process that gets there record it.
        process: Option<ProcessName>,
        in_graph: bool,
        /// How many such launches of this kernel with this shape come before it.
        skip: u64,
        /// The module's `__device__` and `__constant__` variables.
        variables: Vec<String>,
        uses_textures: bool,
    }

    /// Tells a process from the others, in every run of the program. Written at its first launch.
    #[derive(Copy, PartialOrd, Ord)]
    struct ProcessName {
        /// What a launcher such as mpirun or torchrun gave it.
        rank: Option<u32>,
        /// How many processes of that rank began to launch before it.
        order: u32,
    }

    /// Tells a kernel from all others, in every run of the program.
    struct KernelName {
        name: String,
        /// The digest of its module; none if the module was loaded in a way that cannot be seen.
        module: Option<u128>,
    }

    #[derive(Copy, PartialOrd, Ord)]
    struct Shape {
        grid: [u32; 3],
        block: [u32; 3],
        dynamic_shared_bytes: u32,
    }

    /// Written before the kernel's first [`Launch`].
    struct Kernel {
        id: KernelName,
        registers: u32,
        static_shared_bytes: u32,
        local_bytes: u32,
        device: Device,
        /// The path of the program or library that first launched it, or put it into a graph.
        launcher: Option<String>,
    }

    struct Device {
        name: String,
        major: u32,
        minor: u32,
    }

    struct Launch {
        /// Counts the [`Kernel`] events of this process.
        kernel: u32,
        correlation: u32,
        shape: Shape,
    }

    /// A kernel ran. Those from a graph have no [`Launch`] with their correlation.
    struct Timing {
        /// Counts the [`Event::TimedName`] events of this process.
        name: u32,
        correlation: u32,
        shape: Shape,
        nanoseconds: u64,
        /// By CUPTI's clock.
        end: u64,
        /// The `CUfunc_cache` preference in force.
        cache_preference: u8,
    }

    /// The program has waited for a stream or an event.
    struct Wait {
        correlation: u32,
        /// By CUPTI's clock.
        returned: u64,
    }

    struct Recording {
        /// Its index in [`Plan::targets`].
        target: u32,
        arguments: Vec<Vec<u8>>,
        attributes: Attributes,
        buffers: Vec<Buffer>,
        textures: Vec<Texture>,
        /// The size of the allocations that were left out, because nothing points to them.
        omitted_bytes: u64,
    }

    /// What else decides how a launch runs.
    struct Attributes {
        cooperative: bool,
        cluster: Option<[u32; 3]>,
        carveout_percent: Option<u32>,
        stack_limit_bytes: u64,
        /// The SMs of a green context, which has only a part of the GPU.
        multiprocessors: Option<u32>,
        window: Option<Window>,
    }

    /// `CUaccessPolicyWindow`, and how much of the L2 cache is set aside for such windows.
    struct Window {
        address: u64,
        bytes: u64,
        hit_ratio_bits: u32,
        hit_property: u32,
        miss_property: u32,
        persisting_bytes: u64,
    }

    /// An allocation, a module variable or a CUDA array.
    struct Buffer {
        variable: Option<String>,
        in_host: bool,
        array: Option<Array>,
        /// For an array, its handle.
        address: u64,
        bytes: u64,
        before: Vec<Chunk>,
        after: Vec<Chunk>,
    }

    /// `CUDA_ARRAY3D_DESCRIPTOR`. The array's bytes are its rows, one after another.
    #[derive(Copy)]
    struct Array {
        width: u64,
        height: u64,
        depth: u64,
        format: u32,
        channels: u32,
        flags: u32,
    }

    /// A texture or surface object.
    struct Texture {
        handle: u64,
        /// `CUresourcetype`, then the words of that member of `CUDA_RESOURCE_DESC`.
        resource_type: u32,
        resource: Vec<u64>,
        /// The words of `CUDA_TEXTURE_DESC`. A surface has none.
        sampling: Option<Vec<u32>>,
        /// The words of `CUDA_RESOURCE_VIEW_DESC`.
        view: Option<Vec<u64>>,
    }

    #[derive(Copy)]
    struct Chunk {
        offset: u64,
        digest: u128,
    }

    /// What all launches of a kernel so far have passed. Written whenever it changes.
    struct Arguments {
        kernel: KernelName,
        /// The bytes of each argument that has never changed.
        constant: Vec<Option<Vec<u8>>>,
        /// Arguments that have pointed into one allocation in the same launch.
        overlapping: Vec<Pair>,
        /// Arguments of a pointer's size that were neither 0 nor inside an allocation.
        stray: Vec<u32>,
    }

    struct Pair {
        first: u32,
        second: u32,
    }

    /// One program that the user's build ran. It is a file of its own, in the folder that
    /// [`BUILD_VARIABLE`] names.
    struct Invocation {
        program: Vec<u8>,
        folder: Vec<u8>,
        arguments: Vec<String>,
        /// `NVCC_PREPEND_FLAGS` and `NVCC_APPEND_FLAGS`.
        flags_before: String,
        flags_after: String,
    }

    /// A target that was reached but could not be recorded.
    struct Miss {
        target: u32,
        reason: String,
    }

    /// The last event of a process that was not killed.
    struct End {
        launches: u64,
        stopped_early: bool,
        has_triton: bool,
        has_cupy: bool,
    }
}

choice! {
    enum Event {
        Kernel(Kernel) = 1,
        Launch(Launch) = 2,
        TimedName(String) = 3,
        Timing(Timing) = 4,
        Recording(Recording) = 5,
        Miss(Miss) = 6,
        End(End) = 7,
        Arguments(Arguments) = 8,
        Process(ProcessName) = 9,
        /// A kernel node of a graph that is about to be instantiated. It has no correlation.
        GraphNode(Launch) = 10,
        Transfer(Transfer) = 11,
        Wait(Wait) = 12,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_whole_or_not_at_all() {
        let chunk = Chunk { offset: 7, digest: u128::MAX - 1 };
        let buffer = Buffer {
            variable: Some("é".into()),
            address: 1 << 46,
            bytes: 9,
            before: vec![chunk],
            ..Buffer::default()
        };
        let attributes = Attributes { cluster: Some([2, 1, 1]), ..Attributes::default() };
        let event = Event::Recording(Recording {
            target: 3,
            arguments: vec![vec![1, 2], vec![]],
            attributes,
            buffers: vec![buffer],
            ..Recording::default()
        });
        let bytes = event.encoded();
        assert_eq!(Event::decode(&mut &bytes[..]).unwrap(), event);
        for length in 0..bytes.len() {
            assert!(Event::decode(&mut &bytes[..length]).is_err(), "cut at {length}");
        }
    }
}
