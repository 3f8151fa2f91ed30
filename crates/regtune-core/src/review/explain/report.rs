//! What `explain` says about one kernel. Text, JSON and HTML render these values, so they hold
//! the source text that is shown. All of it comes from the compiler; nothing is timed.

use super::finding::Finding;
use crate::code::cubin::lines::Place;
use crate::hardware::arch::Arch;
use crate::hardware::occupancy::Limiter;
use crate::review::listing::ThreadsFrom;
use serde::{Deserialize, Serialize, Serializer};
use std::sync::Arc;

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub demangled: String,
    /// Where the user's code starts, in a library's kernel that runs a lambda or a functor.
    pub callable: Option<Place>,
    pub arch: Arch,
    #[serde(flatten)]
    pub figures: Figures,
    /// The block size that the occupancy is for.
    pub threads: Option<u32>,
    pub threads_from: Option<ThreadsFrom>,
    pub limiters: Option<Vec<Limiter>>,
    /// None where fewer registers alone would not fit another block.
    pub next_step: Option<Step>,
    /// Predicted. Whoever knows of a probe fills it in.
    pub latency_hiding: Option<crate::hardware::probe::hiding::Hiding>,
    pub peak_live_registers: u32,
    pub peak: Peak,
    pub gap: Gap,
    /// Every line that made code. Empty without line information.
    pub lines: Vec<Line>,
    /// The source to show: the kernel, then the functions that it reaches.
    pub listing: Vec<Excerpt>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub registers: u32,
    pub stack_bytes: Option<u32>,
    pub spill_store_bytes: Option<u32>,
    pub spill_load_bytes: Option<u32>,
    pub code_bytes: usize,
    pub blocks_per_sm: Option<u32>,
    pub occupancy: Option<f64>,
}

/// The most registers with which more blocks are resident.
#[derive(Clone, Copy, Serialize)]
pub struct Step {
    pub registers: u32,
    pub blocks_per_sm: u32,
    pub occupancy: f64,
}

#[derive(Serialize)]
pub struct Peak {
    #[serde(flatten, serialize_with = "file_and_line")]
    pub place: Option<Place>,
    /// The calls that lead there, the innermost first.
    pub called_from: Vec<Place>,
    /// The compiler's own routine that holds the peak, such as the slow path of a division.
    pub helper: Option<String>,
    pub offset: u64,
    pub instruction: String,
    pub loop_depth: u32,
    /// Their registers add up to the peak. The largest first.
    pub values: Vec<Values>,
}

/// The values of one kind that one line made.
#[derive(Serialize)]
pub struct Values {
    pub registers: u32,
    pub kind: ValueKind,
    #[serde(flatten, serialize_with = "file_and_line")]
    pub made_at: Option<Place>,
    pub text: Option<String>,
    pub next_used_at: Vec<Place>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    Loaded,
    Computed,
    /// Computed, and next used as an address.
    Address,
    /// A kernel argument or a `__constant__` value.
    Constant,
    /// Read back from a spill.
    Refilled,
    /// What a called function may overwrite.
    CallScratch,
    StackPointer,
    /// Live on a path that does not come through here, such as another call of the same function.
    Elsewhere,
}

/// From the peak to the registers that a thread takes: peak + `unpacked` + `reserved` is the
/// compiler's count.
#[derive(Serialize)]
pub struct Gap {
    /// Used somewhere, but free at the peak.
    pub unpacked: u32,
    /// Above the highest register in the kernel's code.
    pub reserved: u32,
    /// What the hardware adds to the compiler's count.
    pub rounding: Option<u32>,
}

#[derive(Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub place: Place,
    #[serde(flatten)]
    pub pressure: Pressure,
}

/// Over a line's instructions, with those of the functions that it calls.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Pressure {
    /// The most at any of them.
    pub live_registers: u32,
    pub instructions: u32,
    pub loop_depth: u32,
    /// Instructions, not how often they run.
    pub spill_stores: u32,
    pub spill_loads: u32,
    /// The depth of the deepest spill. None if there is no spill.
    pub spill_loop_depth: Option<u32>,
    /// The peak is here, or in a function that is called here.
    pub is_peak: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Excerpt {
    pub function: String,
    pub file: Arc<str>,
    pub is_inlined: bool,
    pub called_from: Vec<Place>,
    /// In order. Long runs of lines without code are left out.
    pub rows: Vec<Row>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    pub line: u32,
    /// None if the file cannot be read.
    pub text: Option<String>,
    /// None for a line that made no code.
    pub pressure: Option<Pressure>,
}

/// Both fields are null where the place is unknown.
pub(super) fn file_and_line<S: Serializer>(place: &Option<Place>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Fields<'a> {
        file: Option<&'a str>,
        line: Option<u32>,
    }
    let place = place.as_ref();
    Fields { file: place.map(|place| &*place.file), line: place.map(|place| place.line) }
        .serialize(serializer)
}
