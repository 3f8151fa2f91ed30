//! The verdict on an edit. JSON is this value as it stands.

use super::Judge;
use crate::tune::report::Comparison;
use regtune_core::code::names;
use regtune_core::measure::capture::{Kernel, Shape};
use regtune_core::measure::statistics::{Speedup, WORTHWHILE_SPEEDUP};
use regtune_gpu::DeviceInfo;
use serde::Serialize;

pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub format_version: u32,
    pub results: Results,
    /// None unless the results are the same: a wrong edit has no speed.
    pub speed: Option<Speed>,
    /// Of all kernels together.
    pub gpu_time: Option<Times>,
    pub timed_in: TimedIn,
    /// The relative error that was allowed.
    pub tolerance: Option<f64>,
    pub difference: Option<Difference>,
    /// Why it could not tell.
    pub doubts: Vec<String>,
    /// What the verdict does not cover.
    pub unchecked: Vec<String>,
    pub kernels: Vec<KernelChange>,
    /// None unless the programs were run and agree.
    pub comparison: Option<Comparison>,
    /// Those that the edit changes.
    pub files: Vec<String>,
    pub device: DeviceInfo,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Results {
    Same,
    Different,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Speed {
    Faster,
    Slower,
    Neither,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TimedIn {
    Program,
    Replay,
}

#[derive(Clone, Copy, Serialize)]
pub struct Times {
    /// Before and after, of all launches together.
    pub microseconds: [f64; 2],
    #[serde(flatten)]
    pub speedup: Speedup,
}

#[derive(Serialize)]
pub struct Difference {
    /// The symbol of the first kernel that is seen to differ, if any is.
    pub kernel: Option<String>,
    pub buffer: Option<String>,
    /// What was seen, in sentences.
    pub accounts: Vec<String>,
}

#[derive(Serialize)]
pub struct KernelChange {
    /// After the edit, unless it is gone then.
    pub name: String,
    pub demangled: String,
    /// If it was renamed.
    pub old_name: Option<String>,
    pub change: Change,
    pub before: Option<Side>,
    pub after: Option<Side>,
    pub times: Option<Times>,
    /// It gave the original's results in a replay, on perturbed inputs too.
    pub replayed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Unchanged,
    /// The same code, with other grids, blocks or counts.
    Relaunched,
    Edited,
    /// Its code cannot be read, so whether it changed is not known.
    Unknown,
    New,
    Gone,
}

#[derive(Clone, Copy, Serialize)]
pub struct Side {
    pub launches: u64,
    /// The shape that takes most of its time.
    #[serde(flatten)]
    pub shape: Shape,
    /// Of all launches together.
    pub microseconds: Option<f64>,
    pub resources: Option<Resources>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Resources {
    pub registers: u32,
    pub shared_bytes: u32,
    pub stack_bytes: Option<u32>,
}

impl Speed {
    pub fn of(Speedup { interval: [low, high], .. }: Speedup) -> Self {
        if low >= WORTHWHILE_SPEEDUP {
            Self::Faster
        } else if high <= 1.0 / WORTHWHILE_SPEEDUP {
            Self::Slower
        } else {
            Self::Neither
        }
    }
}

impl Side {
    pub(super) fn of(kernel: &Kernel, resources: Option<Resources>) -> Self {
        Self { launches: kernel.launches(), shape: kernel.shapes[0].shape, microseconds: None, resources }
    }
}

impl KernelChange {
    pub(super) fn new(symbol: &str, change: Change, [before, after]: [Option<Side>; 2]) -> Self {
        Self {
            name: symbol.into(),
            demangled: names::demangle(symbol),
            old_name: None,
            change,
            before,
            after,
            times: None,
            replayed: false,
        }
    }
}

impl Report {
    pub(super) fn new(judge: &Judge, timed_in: TimedIn) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            results: Results::Unknown,
            speed: None,
            gpu_time: None,
            timed_in,
            tolerance: judge.tolerance,
            difference: None,
            doubts: Vec::new(),
            unchecked: Vec::new(),
            kernels: Vec::new(),
            comparison: None,
            files: judge
                .change
                .after
                .keys()
                .map(|path| judge.project.name_of(path).to_string_lossy().into_owned())
                .collect(),
            device: judge.device.clone(),
        }
    }

    /// The first kernel that is named stands.
    pub(super) fn add_difference(&mut self, kernel: Option<&str>, buffer: Option<String>, account: String) {
        let known =
            self.difference.get_or_insert(Difference { kernel: None, buffer: None, accounts: Vec::new() });
        match kernel {
            Some(_) if known.kernel.is_some() => {}
            Some(symbol) => {
                (known.kernel, known.buffer) = (Some(symbol.into()), buffer);
                known.accounts.insert(0, format!("{} {account}.", names::short(symbol)));
            }
            None => known.accounts.push(format!("{account}.")),
        }
    }

    pub(super) fn concluded(mut self) -> Self {
        self.results = match (&self.difference, self.doubts.is_empty()) {
            (Some(_), _) => Results::Different,
            (None, false) => Results::Unknown,
            (None, true) => Results::Same,
        };
        if self.results == Results::Same {
            self.speed = Some(self.gpu_time.map_or(Speed::Neither, |own| Speed::of(own.speedup)));
        }
        if self.results == Results::Different {
            (self.gpu_time, self.comparison) = (None, None);
            self.kernels.iter_mut().for_each(|kernel| kernel.times = None);
        }
        self
    }
}
