//! A probe for the terminal: the conclusions first, then a table for each experiment.

use super::Report;
use crate::system::output::{known, table};
use regtune_core::hardware::occupancy::percent;
use regtune_core::hardware::probe::{Path, Pattern, Precision, Probe};
use std::collections::{BTreeMap, BTreeSet};

pub fn render(Report { probe, summary }: &Report) -> String {
    let device = &probe.device;
    let title = format!(
        "Measured on {} ({}): {} SMs at {:.0} MHz\n",
        device.name, device.arch, device.multiprocessors, device.clock_mhz
    );
    let conclusions = summary.conclusions.iter().map(|sentence| format!("- {sentence}\n")).collect();
    let arithmetic = Precision::ALL.map(|precision| {
        let (best, own) = (probe.best_gflops(precision), probe.arithmetic.iter().filter(|point| point.precision == precision));
        let peak = summary.peak_single_gflops.filter(|_| precision == Precision::Single);
        format!(
            "Multiply-adds in {} precision, by independent instructions, in % of the best {best:.0} GFLOP/s{}\n{}",
            precision.name(),
            peak.map_or(String::new(), |peak| format!(" (the clock allows {peak:.0})")),
            by_warps(probe, own.map(|point| (point.warps_per_sm, point.independent_instructions, point.gflops / best)))
        )
    });
    let best = summary.best_gb_per_second;
    let bandwidth = format!(
        "Copies, by bytes in flight per thread, in % of the best {best:.0} GB/s (cuMemcpy {:.0}, an ordinary kernel {:.0})\n{}",
        device.memcpy_gb_per_second,
        device.plain_copy_gb_per_second,
        by_warps(
            probe,
            probe.bandwidth.iter().map(|point| (
                point.warps_per_sm,
                point.bytes_per_thread,
                point.gb_per_second / best
            ))
        )
    );
    let [single, double] = arithmetic;
    [title, conclusions, latencies(probe), single, double, bandwidth, storage(probe), reads(probe)].join("\n")
}

/// Each point is its warps, its column and its share. A cell is unknown where the warps did not fit.
fn by_warps(probe: &Probe, points: impl Iterator<Item = (u32, u32, f64)>) -> String {
    let (mut rows, mut columns) = (BTreeMap::<u32, BTreeMap<u32, f64>>::new(), BTreeSet::new());
    for (warps, column, share) in points {
        rows.entry(warps).or_default().insert(column, share);
        columns.insert(column);
    }
    let header: Vec<String> =
        ["warps".into(), "occupancy".into()].into_iter().chain(columns.iter().map(u32::to_string)).collect();
    let row = |(warps, cells): (&u32, &BTreeMap<u32, f64>)| {
        let occupancy = percent(f64::from(*warps) / f64::from(probe.device.max_warps_per_sm));
        let cells = columns.iter().map(|column| known(cells.get(column).map(|&share| percent(share))));
        [warps.to_string(), format!("{occupancy}%")].into_iter().chain(cells).collect()
    };
    table(
        &header.iter().map(String::as_str).collect::<Vec<_>>(),
        &Vec::from_iter(0..header.len()),
        rows.iter().map(row),
    )
}

fn latencies(probe: &Probe) -> String {
    let row = |name: String, cycles: f64| {
        vec![name, format!("{cycles:.1}"), format!("{:.1}", 1e3 * cycles / probe.device.clock_mhz)]
    };
    let arithmetic = probe
        .arithmetic_latency
        .iter()
        .map(|own| row(format!("multiply-add, {}", own.precision.name()), own.cycles));
    let memory = probe.memory_latency.iter().map(|own| row(own.level.name().into(), own.cycles));
    table(&["latency", "cycles", "ns"], &[1, 2], arithmetic.chain(memory))
}

fn storage(probe: &Probe) -> String {
    let rows = probe.storage.iter().map(|own| {
        vec![
            own.name(),
            format!("{:.0}", own.giga_updates_per_second),
            (own.capacity_bytes_per_sm >> 10).to_string(),
        ]
    });
    table(&["working values in", "billion updates/s", "KiB per SM"], &[1, 2], rows)
        + "Local memory's size is the part of it that the L1 cache holds.\n"
}

fn reads(probe: &Probe) -> String {
    let row = |pattern: Pattern| {
        let rate = |path| probe.reads.iter().find(|own| own.pattern == pattern && own.path == path);
        let cells = Path::ALL.map(|path| known(rate(path).map(|own| format!("{:.0}", own.gb_per_second))));
        [&[pattern.name().into()][..], &cells].concat()
    };
    table(&[&["reads, GB/s"][..], &Path::ALL.map(Path::name)].concat(), &[1, 2, 3, 4], Pattern::ALL.map(row))
}
