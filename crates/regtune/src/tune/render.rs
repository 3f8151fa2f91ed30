//! A tuning report for the terminal: the verdicts first, then what to paste.

use super::report::{KernelReport, Measured, Report, Status, VariantReport, Verdict};
use crate::output::{count, known, table};
use regtune_core::names;
use regtune_core::occupancy::percent;
use regtune_core::settings::Place;
use regtune_core::statistics::Speedup;
use regtune_gpu::Cache;

pub fn render(report: &Report, with_variants: bool) -> String {
    let mut text = format!(
        "Measured on {} ({}), with ptxas {}\n\n",
        report.device.name, report.device.arch, report.ptxas_version
    );
    text += &table(
        &["kernel", "GPU time", "now", "tuned", "speedup", "verdict"],
        &[1, 2, 3],
        report.kernels.iter().map(summary),
    );
    if report.other_kernels > 0 {
        let share = 1.0 - report.kernels.iter().map(|kernel| kernel.share).sum::<f64>();
        text += &format!(
            "Not tuned: {} with {} of the GPU time.\n",
            count(report.other_kernels, "other kernel"),
            share_text(share)
        );
    }
    for kernel in &report.kernels {
        text += &format!("\n{}: {}\n", names::short(&kernel.name), headline(kernel));
        let variants =
            (with_variants && !kernel.variants.is_empty()).then(|| variant_table(&kernel.variants));
        for line in
            details(kernel).iter().map(String::as_str).chain(variants.iter().flat_map(|table| table.lines()))
        {
            text += &format!("  {line}\n");
        }
    }
    let is_any_faster = report.kernels.iter().any(|kernel| kernel.verdict == Verdict::Faster);
    let caveat = is_any_faster.then_some(
        "Variants were built from the program's PTX. After pasting, rebuild and tune again to confirm.",
    );
    let notes: Vec<&str> = report.notes.iter().map(String::as_str).chain(caveat).collect();
    if notes.is_empty() { text } else { format!("{text}\n{}\n", notes.join("\n")) }
}

fn summary(kernel: &KernelReport) -> Vec<String> {
    let best = kernel.best.as_ref().filter(|_| kernel.verdict == Verdict::Faster);
    let main = kernel.measured.first();
    vec![
        names::short(&kernel.name),
        share_text(kernel.share),
        known(main.map(|main| time(main.microseconds))),
        known(best.and(main).and_then(|main| main.best_microseconds).map(time)),
        known(best.map(|best| speedup(best.speedup))),
        match kernel.verdict {
            Verdict::Faster => "faster",
            Verdict::Keep => "keep",
            Verdict::Unverified => "unverified",
            Verdict::Skipped => "skipped",
        }
        .into(),
    ]
}

fn headline(kernel: &KernelReport) -> String {
    let winner = kernel.variants.iter().find(|variant| Some(variant.settings) == kernel.settings);
    match (kernel.verdict, winner) {
        (Verdict::Faster, Some(winner)) => {
            let (old, new) = (kernel.variants[0].resources, winner.resources);
            let (old_share, new_share) = (percent(old.occupancy), percent(new.occupancy));
            format!(
                "{} -> {} registers, occupancy {old_share}% -> {new_share}%",
                old.registers, new.registers
            )
        }
        (Verdict::Keep, Some(as_is)) => {
            format!("keep its {} registers; {}", as_is.resources.registers, kernel.reason)
        }
        _ => kernel.reason.clone(),
    }
}

fn details(kernel: &KernelReport) -> Vec<String> {
    let paste = kernel.paste.iter().map(|paste| {
        let place = match paste.place {
            Place::Remove => "remove:",
            Place::BeforeKernelName => "before the kernel's name:",
            Place::FirstInKernelBody => "first in its body:",
            Place::NvccCommand => "on the nvcc command line:",
        };
        format!("{place:<26}{}", paste.text)
    });
    let mut lines: Vec<String> = paste.collect();
    if let Some(best) = kernel.best.as_ref().filter(|_| kernel.verdict != Verdict::Faster) {
        let label = if kernel.verdict == Verdict::Keep { "Best" } else { "Best, with unchecked output" };
        lines.push(format!("{label}: {} at {}.", best.settings, speedup(best.speedup)));
    }
    lines.extend(kernel.measured.iter().map(|measured| launch(measured, kernel.measured.len() > 1)));
    if let Some(compiler) = &kernel.compiler {
        lines.push(format!(
            "The program's code is from {} and differs from the local build. Recompiling alone gives {}; settings are measured on top of that.",
            compiler.built_by,
            speedup(compiler.speedup)
        ));
    }
    let rejected = kernel.variants.iter().filter(|variant| variant.status != Status::CannotLaunch);
    lines.extend(
        rejected.filter_map(|variant| {
            Some(format!("Rejected {}: {}.", variant.settings, variant.detail.as_ref()?))
        }),
    );
    lines.extend(kernel.notes.iter().cloned());
    lines
}

fn launch(measured: &Measured, with_times: bool) -> String {
    let cache = if measured.cache == Cache::Warm { "warm" } else { "cold" };
    let mut line = format!("Grid {}, block {}, {cache} L2 cache", measured.shape.grid, measured.shape.block);
    if let Some(best) = measured.best_microseconds.filter(|_| with_times) {
        line += &format!(", {} -> {}", time(measured.microseconds), time(best));
    }
    let Some(verification) = &measured.verification else { return line + "." };
    let largest = verification
        .tolerances
        .iter()
        .map(|tolerance| tolerance.absolute / tolerance.largest_value)
        .reduce(f64::max);
    match largest {
        None => line + "; same bits in all memory.",
        Some(error) => format!(
            "{line}; the original varies from run to run, so errors up to {error:.0e} of the largest value pass."
        ),
    }
}

fn variant_table(variants: &[VariantReport]) -> String {
    let row = |variant: &VariantReport| {
        let outcome = match variant.status {
            Status::Verified | Status::Unverified => {
                known(variant.speedup.map(|speedup| format!("{speedup:.2}x")))
            }
            Status::WrongOutput => "wrong output".into(),
            Status::Fault => "fault".into(),
            Status::Hang => "hang".into(),
            Status::CannotLaunch => "cannot launch".into(),
            Status::NotRun => "not run".into(),
        };
        let resources = variant.resources;
        vec![
            variant.settings.to_string(),
            resources.registers.to_string(),
            format!("{}%", percent(resources.occupancy)),
            known(resources.spill_store_bytes),
            known(variant.microseconds.map(time)),
            outcome,
        ]
    };
    table(
        &["settings", "registers", "occupancy", "spill bytes", "time", "speedup"],
        &[1, 2, 3, 4, 5],
        variants.iter().map(row),
    )
}

fn share_text(share: f64) -> String {
    if share < 0.01 { "<1%".into() } else { format!("{}%", percent(share)) }
}

fn speedup(Speedup { estimate, interval: [low, high] }: Speedup) -> String {
    format!("{estimate:.2}x ({low:.2}-{high:.2})")
}

fn time(microseconds: f64) -> String {
    match microseconds {
        ..99.95 => format!("{microseconds:.1} µs"),
        ..9999.5 => format!("{microseconds:.0} µs"),
        _ => format!("{:.1} ms", microseconds / 1e3),
    }
}
