//! What limits a kernel, and the sentences that say so. `docs/limits.md` describes the fields.

use super::text::time;
use super::{KernelReport, Measured};
use regtune_core::code::ptx::counting::Space;
use regtune_core::hardware::limit::{Bound, Distance, Peaks, Uncounted, Unit};
use regtune_core::hardware::occupancy::percent;
use regtune_core::hardware::shape::Dim3;
use regtune_core::measure::capture::Language;
use serde::{Deserialize, Serialize};

/// A replay is far from the program if one takes this many times as long as the other,
const FAR: f64 = 1.3;
/// and this much longer. The two clocks count a launch's start differently.
const FAR_MICROSECONDS: f64 = 3.0;

const MUCH_MORE: f64 = 1.5;

/// Of the main launch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Limit {
    #[serde(flatten)]
    pub before: State,
    /// With the verdict's edits.
    pub after: Option<State>,
    /// Of the kernel as it is.
    pub lines: Vec<WastefulLine>,
    pub peaks: Peaks,
    /// What finding it added to the run.
    pub seconds: f64,
}

/// The block is not known where a library chose it.
#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    #[serde(flatten)]
    pub distance: Distance,
    pub block: Option<Dim3>,
    pub occupancy: Option<f64>,
    pub is_limited_by_block_size: Option<bool>,
}

/// The wasteful accesses of one line. A transfer is a sector of global memory, or a pass over the banks of shared memory.
#[derive(Clone, Serialize, Deserialize)]
pub struct WastefulLine {
    /// "src/solver.cu:12". None without line information.
    pub source: Option<String>,
    pub space: Space,
    pub requests: u64,
    pub transfers: u64,
    pub wasted: u64,
}

/// Empty for a kernel without a limit.
pub fn sentences(kernel: &KernelReport) -> Vec<String> {
    let Some(Limit { before, after, lines, peaks, .. }) = &kernel.limit else { return Vec::new() };
    let mut sentences = vec![format!("Limit: {}.", before.describe(peaks))];
    // The register curve of a `keep` says so already.
    if let State {
        block: Some(block), occupancy: Some(occupancy), is_limited_by_block_size: Some(true), ..
    } = before
        && kernel.curve.is_none()
    {
        sentences.push(held_by_block(*block, *occupancy) + ".");
    }
    sentences.extend(lines.iter().map(|line| line.sentence(kernel.language)));
    sentences.extend(after.iter().map(|after| format!("Limit with the edits: {}.", after.describe(peaks))));
    sentences
}

pub(super) fn held_by_block(block: Dim3, occupancy: f64) -> String {
    format!("Its block of {block}, and not its registers, holds its occupancy to {}%", percent(occupancy))
}

impl State {
    /// For a table: "memory 91%", or "latency".
    pub fn brief(&self) -> Option<String> {
        let fraction = percent(self.distance.fraction?);
        Some(match self.distance.bound? {
            Bound::Memory => format!("memory {fraction}%"),
            Bound::Arithmetic => format!("arithmetic {fraction}%"),
            Bound::SharedMemory => format!("shared memory {fraction}%"),
            Bound::Latency => "latency".into(),
            Bound::Grid => "small grid".into(),
            Bound::Launch => "launch".into(),
        })
    }

    fn describe(&self, peaks: &Peaks) -> String {
        let distance = &self.distance;
        let (unit, fraction) = match distance.units.first() {
            Some(own) => (name(own.unit), format!("at {}% of the card's peak", percent(own.fraction))),
            None => ("none", "since it does no counted work".into()),
        };
        let busiest = format!("The busiest unit is {unit}, {fraction}");
        let mut text = match distance.bound {
            Some(Bound::Memory | Bound::Arithmetic | Bound::SharedMemory) => format!("{unit}, {fraction}"),
            Some(Bound::Latency) => format!("latency. {busiest}"),
            Some(Bound::Grid) => {
                let filled = percent(distance.waves.unwrap_or_default()).clamp(1, 99);
                format!("a grid that fills at most {filled}% of the GPU. {busiest}")
            }
            Some(Bound::Launch) => {
                format!(
                    "launch overhead, since an empty kernel takes {}",
                    time(peaks.empty_launch_microseconds)
                )
            }
            None => {
                let reasons = Vec::from_iter(distance.counts.uncounted.iter().map(|&own| why_uncounted(own)));
                format!("not known, because {}", reasons.join(" and "))
            }
        };
        if let Some((bytes, rate)) = distance.bytes.zip(distance.gb_per_second) {
            text += &format!(". It reads and writes {}, at {}", size(bytes), bandwidth(rate));
            if let Some((moved, excess)) = distance.moved_gb_per_second.zip(self.excess()) {
                let cause = match excess {
                    Excess::UnusedBytes => "the unused bytes around them",
                    Excess::Rereads => "those that it reads again",
                };
                text += &format!(", or {} with {cause}", bandwidth(moved));
            }
        }
        text
    }

    /// Why device memory is busy with much more than the kernel's distinct bytes, if it is.
    pub(super) fn excess(&self) -> Option<Excess> {
        let Distance { moved_gb_per_second, gb_per_second, counts, bytes, .. } = &self.distance;
        let matters =
            self.distance.busiest() == Some(Unit::DeviceMemory) && self.distance.bound != Some(Bound::Launch);
        if !matters || (*moved_gb_per_second)? < MUCH_MORE * (*gb_per_second)? {
            return None;
        }
        let with_endless_cache = counts.moved_bytes(u64::MAX) as f64;
        Some(if with_endless_cache >= MUCH_MORE * (*bytes)? as f64 {
            Excess::UnusedBytes
        } else {
            Excess::Rereads
        })
    }
}

pub(super) enum Excess {
    UnusedBytes,
    Rereads,
}

impl WastefulLine {
    fn sentence(&self, language: Language) -> String {
        let each = |count: u64| count as f64 / self.requests as f64;
        let (taken, needed) = (each(self.transfers), each(self.transfers - self.wasted));
        let cost = match self.space {
            Space::Global => {
                format!("a warp's access takes {taken:.1} sectors where {needed:.1} would hold its bytes")
            }
            Space::Shared => {
                format!("bank conflicts make a warp's access take {taken:.1} passes instead of {needed:.1}")
            }
        };
        match &self.source {
            Some(source) => format!("{source}: {cost}."),
            None if language == Language::Cuda => {
                format!("On lines that -lineinfo or --build would name, {cost}.")
            }
            None => format!("On some lines, {cost}."),
        }
    }
}

/// Says that the replay is not like the program, so that neither its limit nor its speedups may hold there.
pub fn far_from_program(measured: &Measured) -> Option<String> {
    let (replay, program) = (measured.microseconds, measured.program_microseconds);
    let (shorter, longer) = (replay.min(program), replay.max(program));
    (shorter > 0.0 && longer > FAR * shorter && longer - shorter > FAR_MICROSECONDS).then(|| {
        format!(
            "Warning: with grid {} the replay takes {} and the program's own launch {}, so these figures may not hold there. \
             Its cache, its clocks or work beside it may differ.",
            measured.shape.grid,
            time(replay),
            time(program)
        )
    })
}

fn name(unit: Unit) -> &'static str {
    match unit {
        Unit::DeviceMemory => "memory bandwidth",
        Unit::L2Cache => "the L2 cache",
        Unit::L1Cache => "the L1 cache",
        Unit::SharedMemory => "shared memory",
        Unit::Single => "single-precision arithmetic",
        Unit::Double => "double-precision arithmetic",
        Unit::Integer => "integer arithmetic",
        Unit::Special => "the special-function unit",
        Unit::Issue => "instruction issue",
    }
}

fn why_uncounted(work: Uncounted) -> &'static str {
    match work {
        Uncounted::TensorCores => "its work on tensor cores is not counted",
        Uncounted::Textures => "its textures and surfaces are not counted",
        Uncounted::TensorMaps => "its copies through tensor maps are not counted",
        Uncounted::SystemCalls => "its calls of printf or malloc are not counted",
        Uncounted::NewLaunch => "the new blocks were timed in the program, and never replayed",
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..10_000 => format!("{bytes} bytes"),
        10_000..10_000_000 => format!("{:.0} kB", bytes as f64 / 1e3),
        _ => format!("{:.0} MB", bytes as f64 / 1e6),
    }
}

fn bandwidth(gb_per_second: f64) -> String {
    match gb_per_second {
        ..0.1 => "under 0.1 GB/s".into(),
        ..9.95 => format!("{gb_per_second:.1} GB/s"),
        _ => format!("{gb_per_second:.0} GB/s"),
    }
}
