//! Reads the answers off a probe's curves.

use super::{Bandwidth, Path, Pattern, Precision, Probe, Space};
use crate::hardware::arch::Arch;
use crate::hardware::occupancy::percent;
use serde::Serialize;

/// The part of the best rate at which the arithmetic units count as saturated.
const SATURATED: f64 = 0.9;

/// The part of the best copy that counts as enough. It is the figure of Volkov's experiment.
pub const ENOUGH_BANDWIDTH: f64 = 0.85;

/// Two ways of reading that are closer than this count as alike.
const ALIKE: f64 = 1.05;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub best_single_gflops: f64,
    /// What the SM count and the measured clock allow. None for an architecture that is not known.
    pub peak_single_gflops: Option<f64>,
    /// Of the kernels and `cuMemcpy`.
    pub best_gb_per_second: f64,
    /// The lowest occupancy at which a copy reaches 85% of that, with the fewest bytes that do.
    pub enough_bandwidth: Option<Bandwidth>,
    pub conclusions: Vec<String>,
}

/// Single-precision multiply-adds that an SM starts in a cycle, from the CUDA C++ Programming Guide.
fn single_lanes(arch: Arch) -> Option<u32> {
    match arch.number() {
        60 | 70..=80 => Some(64),
        61 | 62 | 86..=121 => Some(128),
        _ => None,
    }
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, f64::max)
}

impl Probe {
    pub fn best_gflops(&self, precision: Precision) -> f64 {
        largest(self.arithmetic.iter().filter(|point| point.precision == precision).map(|point| point.gflops))
    }

    pub fn best_kernel_copy(&self) -> f64 {
        largest(self.bandwidth.iter().map(|point| point.gb_per_second))
            .max(self.device.plain_copy_gb_per_second)
    }

    pub fn best_copy(&self) -> f64 {
        self.best_kernel_copy().max(self.device.memcpy_gb_per_second)
    }

    /// The warps and independent instructions of each point that saturates the units.
    pub(super) fn saturating(&self, precision: Precision) -> impl Iterator<Item = (u32, u32)> {
        let least = SATURATED * self.best_gflops(precision);
        let points =
            self.arithmetic.iter().filter(move |point| point.precision == precision && point.gflops >= least);
        points.map(|point| (point.warps_per_sm, point.independent_instructions))
    }

    pub fn saturating_warps(&self, precision: Precision, independent: u32) -> Option<u32> {
        self.saturating(precision).filter(|&(_, own)| own == independent).map(|(warps, _)| warps).min()
    }

    pub(super) fn with_enough_bandwidth(&self) -> impl Iterator<Item = &Bandwidth> {
        let least = ENOUGH_BANDWIDTH * self.best_copy();
        self.bandwidth.iter().filter(move |point| point.gb_per_second >= least)
    }

    pub fn summary(&self) -> Summary {
        let enough =
            self.with_enough_bandwidth().min_by_key(|point| (point.warps_per_sm, point.bytes_per_thread));
        let device = &self.device;
        let lanes = single_lanes(device.arch).map(|lanes| f64::from(lanes * device.multiprocessors));
        let conclusions = Precision::ALL.map(|precision| self.on_arithmetic(precision)).into_iter();
        Summary {
            best_single_gflops: self.best_gflops(Precision::Single),
            peak_single_gflops: lanes.map(|lanes| 2.0 * lanes * device.clock_mhz / 1e3),
            best_gb_per_second: self.best_copy(),
            enough_bandwidth: enough.cloned(),
            conclusions: conclusions
                .chain([self.on_bandwidth(enough), self.on_storage(), self.on_reads()])
                .flatten()
                .collect(),
        }
    }

    fn on_arithmetic(&self, precision: Precision) -> Option<String> {
        let warps = |independent| {
            let warps = self.saturating_warps(precision, independent)?;
            Some((warps, percent(f64::from(warps) / f64::from(self.device.max_warps_per_sm))))
        };
        let ((four, four_share), name) = (warps(4)?, precision.name());
        Some(match warps(1) {
            Some((one, share)) => format!(
                "{one} warps per SM ({share}% occupancy) saturate the {name}-precision units; {four} ({four_share}%) with four independent instructions."
            ),
            None => format!(
                "Dependent instructions never saturate the {name}-precision units; {four} warps per SM ({four_share}% occupancy) do with four independent ones."
            ),
        })
    }

    fn on_bandwidth(&self, enough: Option<&Bandwidth>) -> Option<String> {
        let best = self.best_copy();
        let first = match enough {
            Some(point) => format!(
                "A copy reaches 85% of the best {best:.0} GB/s from {}% occupancy, with {} bytes in flight per thread.",
                percent(point.occupancy),
                point.bytes_per_thread
            ),
            None => format!("No copy with a fixed number of warps reaches 85% of the best {best:.0} GB/s."),
        };
        let narrow = self
            .bandwidth
            .iter()
            .filter(|point| point.bytes_per_thread == 4)
            .max_by_key(|point| point.warps_per_sm)?;
        Some(format!(
            "{first} With 4 bytes, {}% occupancy gives {}%.",
            percent(narrow.occupancy),
            percent(narrow.gb_per_second / best)
        ))
    }

    fn on_storage(&self) -> Option<String> {
        let rate = |space, ways| {
            let own = self.storage.iter().find(|own| own.space == space && own.conflict_ways == ways);
            own.map(|own| own.giga_updates_per_second)
        };
        let (registers, shared) = (rate(Space::Registers, None)?, rate(Space::Shared, Some(1))?);
        Some(format!(
            "Values in registers are updated {:.1} times as fast as in shared memory, and {:.1} times as fast as in local memory. \
             32-way bank conflicts make shared memory {:.0} times slower.",
            registers / shared,
            registers / rate(Space::Local, None)?,
            shared / rate(Space::Shared, Some(32))?
        ))
    }

    fn on_reads(&self) -> Option<String> {
        let against_plain = |pattern: Pattern| {
            let rate = |path| {
                self.reads
                    .iter()
                    .find(|own| own.pattern == pattern && own.path == path)
                    .map(|own| own.gb_per_second)
            };
            let ratio = rate(Path::ArrayTexture)? / rate(Path::Plain)?;
            let speed = if ratio.max(1.0 / ratio) < ALIKE {
                "about as fast".into()
            } else {
                format!("{ratio:.2} times as fast")
            };
            Some(format!("{speed} for {} reads", pattern.name()))
        };
        let [linear, local, random] = Pattern::ALL.map(against_plain);
        Some(format!(
            "Against plain loads, a texture on a CUDA array is {}, {}, and {}.",
            linear?, local?, random?
        ))
    }
}
