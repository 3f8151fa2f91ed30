//! How near a launch comes to each limit of its card, and which of them holds it back.
//!
//! A fraction is counted work, over the measured time, over a measured peak.

mod counts;
#[cfg(test)]
mod tests;

pub use counts::{Counts, SECTOR_BYTES, Touched, Uncounted};

use serde::{Deserialize, Serialize};

/// Of a stored [`Peaks`].
pub const PEAKS_FORMAT_VERSION: u32 = 1;

/// A unit that is busy for less of the time is not what holds a kernel back. Nsight Compute draws the same line.
const BUSY: f64 = 0.6;

/// A kernel that takes less than so many empty ones is mostly its launch.
const EMPTY_LAUNCHES: f64 = 2.0;

/// The most that a card was seen to do. Instructions and passes are those of whole warps, on all SMs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peaks {
    pub format_version: u32,
    pub multiprocessors: u32,
    pub l2_bytes: u64,
    pub memory_gb_per_second: f64,
    pub l2_gb_per_second: f64,
    /// From and to the L2 cache, with one sector of each line.
    pub loaded_lines_per_microsecond: f64,
    pub stored_lines_per_microsecond: f64,
    pub instructions_per_microsecond: f64,
    pub single_per_microsecond: f64,
    pub double_per_microsecond: f64,
    pub integer_per_microsecond: f64,
    pub special_per_microsecond: f64,
    pub shared_passes_per_microsecond: f64,
    pub blocks_per_microsecond: f64,
    pub empty_launch_microseconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Memory,
    Arithmetic,
    SharedMemory,
    Latency,
    /// It has too few blocks to fill the GPU.
    Grid,
    Launch,
}

/// A part of the card that has a peak.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    DeviceMemory,
    L2Cache,
    L1Cache,
    SharedMemory,
    Single,
    Double,
    Integer,
    Special,
    /// The schedulers, through which every instruction goes.
    Issue,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Use {
    pub unit: Unit,
    pub fraction: f64,
}

/// A launch as it was timed.
#[derive(Clone, Copy, Debug)]
pub struct Timed {
    pub microseconds: f64,
    /// The L2 cache may have held its data.
    pub is_warm: bool,
    pub blocks: u64,
    pub blocks_per_sm: u32,
    /// A green context has fewer than the card.
    pub multiprocessors: u32,
}

/// Where a launch stands against the peaks. `docs/limits.md` describes the fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distance {
    /// None if no counted unit is busy, and work that was not counted could be the reason.
    pub bound: Option<Bound>,
    /// That of the busiest unit.
    pub fraction: Option<f64>,
    pub bytes: Option<u64>,
    pub gb_per_second: Option<f64>,
    /// With the unused bytes of its sectors. None if the L2 cache may have held them.
    pub moved_gb_per_second: Option<f64>,
    pub flops: Option<f64>,
    pub microseconds: f64,
    /// The busiest first.
    pub units: Vec<Use>,
    /// How many times its blocks fill the GPU.
    pub waves: Option<f64>,
    /// The rate at which it starts blocks, as a fraction of the peak.
    pub block_starts: Option<f64>,
    pub counts: Counts,
}

impl Unit {
    fn bound(self) -> Bound {
        match self {
            Self::DeviceMemory | Self::L2Cache | Self::L1Cache => Bound::Memory,
            Self::SharedMemory => Bound::SharedMemory,
            Self::Single | Self::Double | Self::Integer | Self::Special | Self::Issue => Bound::Arithmetic,
        }
    }
}

impl Distance {
    pub fn of(counts: Counts, timed: Timed, peaks: &Peaks) -> Self {
        let rate = |bytes: u64| bytes as f64 / timed.microseconds / 1e3;
        let is_cached = timed.is_warm && counts.fits_in(peaks.l2_bytes);
        let units = uses(&counts, timed, peaks, is_cached);
        let resident = f64::from(timed.blocks_per_sm * timed.multiprocessors);
        let is_replayed = !counts.uncounted.contains(&Uncounted::NewLaunch);
        let waves = (is_replayed && resident > 0.0).then(|| timed.blocks as f64 / resident);
        let bound = match units.first() {
            Some(busiest) if busiest.fraction >= BUSY => Some(busiest.unit.bound()),
            _ if timed.microseconds < EMPTY_LAUNCHES * peaks.empty_launch_microseconds => Some(Bound::Launch),
            _ if !counts.uncounted.is_empty() => None,
            _ if waves.is_some_and(|waves| waves < 1.0) => Some(Bound::Grid),
            _ => Some(Bound::Latency),
        };
        Self {
            bound,
            fraction: bound.map(|_| units.first().map_or(0.0, |busiest| busiest.fraction)),
            bytes: counts.bytes(),
            gb_per_second: counts.bytes().map(rate),
            moved_gb_per_second: counts
                .bytes()
                .filter(|_| !is_cached)
                .map(|_| rate(counts.moved_bytes(peaks.l2_bytes))),
            flops: counts.flops(),
            microseconds: timed.microseconds,
            units,
            waves,
            block_starts: is_replayed
                .then(|| timed.blocks as f64 / timed.microseconds / peaks.blocks_per_microsecond),
            counts,
        }
    }

    /// The same work in another time, with blocks that were never replayed. Those change what warps do,
    /// but not which bytes they reach.
    pub fn with_new_launch(&self, microseconds: f64, peaks: &Peaks) -> Self {
        let Counts { touched, single_flops, double_flops, mut uncounted, .. } = self.counts.clone();
        uncounted.insert(Uncounted::NewLaunch);
        let counts = Counts { touched, single_flops, double_flops, uncounted, ..Counts::default() };
        let timed = Timed {
            microseconds,
            is_warm: true,
            blocks: 0,
            blocks_per_sm: 0,
            multiprocessors: peaks.multiprocessors,
        };
        Self::of(counts, timed, peaks)
    }

    pub fn busiest(&self) -> Option<Unit> {
        self.units.first().map(|own| own.unit)
    }
}

/// Those that it uses at all, the busiest first.
fn uses(counts: &Counts, timed: Timed, peaks: &Peaks, is_cached: bool) -> Vec<Use> {
    let of_sms = |count: f64, peak: f64| {
        count / (peak * f64::from(timed.multiprocessors) / f64::from(peaks.multiprocessors))
    };
    // The misses of bulk copies and of a new launch are not known, but each sector passes once.
    let Touched { read_sectors, written_sectors, .. } = counts.touched;
    let l2_sectors =
        counts.missed_sectors.max(read_sectors as f64) + counts.stored_sectors.max(written_sectors as f64);
    let l2 = (SECTOR_BYTES as f64 * l2_sectors / peaks.l2_gb_per_second / 1e3)
        .max(counts.missed_lines / peaks.loaded_lines_per_microsecond)
        .max(counts.stored_lines / peaks.stored_lines_per_microsecond);
    let moved_bytes = if is_cached { 0.0 } else { counts.moved_bytes(peaks.l2_bytes) as f64 };
    // Shared memory and the L1 cache are one unit, which is named after its larger part.
    let on_chip = if counts.shared_passes > counts.cache_lines { Unit::SharedMemory } else { Unit::L1Cache };
    let busy_microseconds = [
        (Unit::DeviceMemory, moved_bytes / peaks.memory_gb_per_second / 1e3),
        (Unit::L2Cache, l2),
        (on_chip, of_sms(counts.shared_passes + counts.cache_lines, peaks.shared_passes_per_microsecond)),
        (Unit::Single, of_sms(counts.single, peaks.single_per_microsecond)),
        (Unit::Double, of_sms(counts.double, peaks.double_per_microsecond)),
        (Unit::Integer, of_sms(counts.integer, peaks.integer_per_microsecond)),
        (Unit::Special, of_sms(counts.special, peaks.special_per_microsecond)),
        (Unit::Issue, of_sms(counts.instructions, peaks.instructions_per_microsecond)),
    ];
    let mut busy = Vec::from_iter(busy_microseconds.into_iter().filter(|&(_, time)| time > 0.0));
    busy.sort_by(|a, b| b.1.total_cmp(&a.1));
    // A kernel can beat the probe by a little.
    busy.into_iter()
        .map(|(unit, time)| Use { unit, fraction: (time / timed.microseconds).min(1.0) })
        .collect()
}
