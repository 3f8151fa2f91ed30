//! The report for a terminal.

use super::Report;
use super::diagnostic::{self, lines, position, short_path};
use crate::system::labels::Labels;
use crate::system::output::{count, known, table};
use regtune_core::hardware::occupancy::percent;
use regtune_core::review::explain::{Excerpt, Kernel, Pressure, Rule, ValueKind};
use regtune_core::review::listing::ThreadsFrom;
use std::cmp::Reverse;

/// Without `--all`, no more kernels than this are shown in full.
const MOST_KERNELS: usize = 8;
const MOST_VALUES: usize = 10;
const BAR_WIDTH: u32 = 10;

pub fn render(report: &Report, all: bool) -> String {
    let mut kernels: Vec<&Kernel> = report.kernels.iter().collect();
    let names = Labels::of(report.kernels.iter().map(|kernel| &*kernel.name));
    let mut parts = Vec::from_iter((kernels.len() > 1).then(|| summary(&kernels, &names)));
    let mut notes = report.notes.clone();
    if !all && kernels.len() > MOST_KERNELS {
        let severity = |kernel: &Kernel| kernel.findings.iter().map(|finding| finding.severity).max();
        kernels.sort_by_key(|kernel| Reverse((severity(kernel), kernel.figures.registers)));
        kernels.truncate(MOST_KERNELS);
        notes.push(format!(
            "only the worst {MOST_KERNELS} kernels are shown in full; choose with --kernel, or give --all"
        ));
    }
    for kernel in kernels {
        parts.push(heading(kernel, &names[&kernel.name]));
        parts.extend(kernel.listing.iter().map(|own| excerpt(own, kernel)));
        parts.extend([peak(kernel), gap(kernel)]);
        parts.extend(kernel.findings.iter().map(diagnostic::render));
        parts.extend(kernel.findings.is_empty().then(|| "No findings.\n".into()));
    }
    let notes: String = notes.iter().map(|note| format!("note: {note}.\n")).collect();
    parts.push(notes + "All figures come from the compiled code; nothing was timed.\n");
    parts.join("\n")
}

fn summary(kernels: &[&Kernel], names: &Labels) -> String {
    let row = |kernel: &&Kernel| {
        let figures = &kernel.figures;
        let mut rules: Vec<&str> = kernel.findings.iter().map(|finding| finding.rule.name()).collect();
        rules.sort_unstable();
        rules.dedup();
        vec![
            names[&kernel.name].into(),
            kernel.arch.to_string(),
            figures.registers.to_string(),
            kernel.peak_live_registers.to_string(),
            known(figures.spill_store_bytes),
            known(figures.occupancy.map(|share| format!("{}%", percent(share)))),
            rules.join(", "),
        ]
    };
    let header = ["kernel", "arch", "regs", "peak live", "spill st", "occupancy", "findings"];
    table(&header, &[2, 3, 4, 5], kernels.iter().map(row))
}

fn heading(kernel: &Kernel, name: &str) -> String {
    let figures = &kernel.figures;
    let spills = match (figures.spill_store_bytes, figures.spill_load_bytes) {
        (Some(0), Some(0)) if kernel.findings.iter().any(|own| own.rule == Rule::Spill) => {
            "spills in its callees".into()
        }
        (Some(0), Some(0)) => "no spills".into(),
        (Some(stores), Some(loads)) => format!("{stores} bytes of spill stores and {loads} of loads"),
        _ => "spills unknown".into(),
    };
    let stack =
        figures.stack_bytes.filter(|&bytes| bytes > 0).map(|bytes| format!(", {bytes} bytes of stack"));
    let place = kernel.callable.as_ref().map(|place| format!("{}, ", position(place))).unwrap_or_default();
    let mut text = format!(
        "{name} ({place}{}): {} registers, {} live at the peak, {spills}{}\n",
        kernel.arch,
        figures.registers,
        kernel.peak_live_registers,
        stack.unwrap_or_default()
    );
    if let (Some(occupancy), Some(threads)) = (figures.occupancy, kernel.threads) {
        let assumed = if kernel.threads_from == Some(ThreadsFrom::Assumed) { " (assumed)" } else { "" };
        text += &format!("Occupancy {}% with blocks of {threads}{assumed}", percent(occupancy));
        let limiters: Vec<String> = kernel.limiters.iter().flatten().map(ToString::to_string).collect();
        if occupancy < 1.0 && !limiters.is_empty() {
            text += &format!(", limited by {}", limiters.join(" and "));
        }
        if let Some(step) = kernel.next_step {
            text += &format!("; {} registers would give {}%", step.registers, percent(step.occupancy));
        }
        text += ".\n";
    }
    if let Some(hiding) = &kernel.latency_hiding {
        text += &format!("Predicted from {}: {}\n", hiding.basis, hiding.sentences.join(" "));
    }
    text
}

fn excerpt(excerpt: &Excerpt, kernel: &Kernel) -> String {
    let calls = lines(&excerpt.called_from, Some(&excerpt.file));
    let how = if excerpt.is_inlined { "inlined" } else { "called" };
    let origin = if calls.is_empty() { calls } else { format!(", {how} at {calls}") };
    let marks = |pressure: &Pressure| {
        let spills = pressure.spill_loop_depth.map(|depth| {
            format!("spill {} st {} ld, loop depth {depth}", pressure.spill_stores, pressure.spill_loads)
        });
        let in_loop = (pressure.loop_depth > 0).then(|| format!("loop depth {}", pressure.loop_depth));
        let marks = pressure.is_peak.then(|| "peak".to_owned()).into_iter().chain(spills.or(in_loop));
        marks.collect::<Vec<_>>().join(", ")
    };
    let bar = |pressure: &Pressure| {
        "#".repeat((pressure.live_registers * BAR_WIDTH).div_ceil(kernel.peak_live_registers.max(1)) as usize)
    };
    let width =
        excerpt.rows.iter().flat_map(|row| &row.pressure).map(|own| marks(own).len()).max().unwrap_or(0);

    let mut text = format!("{}: {}{origin}\nlive\n", short_path(&excerpt.file), excerpt.function);
    let mut next = excerpt.rows.first().map_or(0, |row| row.line);
    for row in &excerpt.rows {
        if row.line != next && row.text.is_some() {
            text += &format!("{:>15} {:width$} {:>4} |\n", "", "", "...");
        }
        next = row.line.saturating_add(1);
        let column = |cell: &dyn Fn(&Pressure) -> String| row.pressure.as_ref().map(cell).unwrap_or_default();
        let (live, bar, marks) =
            (column(&|own| own.live_registers.to_string()), column(&bar), column(&marks));
        let source = row.text.as_deref().unwrap_or_default().replace('\t', "    ");
        text += format!("{live:>4} {bar:<10} {marks:width$} {:>4} | {source}", row.line).trim_end();
        text += "\n";
    }
    text
}

fn peak(kernel: &Kernel) -> String {
    let peak = &kernel.peak;
    let file = peak.place.as_ref().map(|place| &*place.file);
    let mut text = format!("Peak: {} live registers at ", kernel.peak_live_registers);
    text += &peak
        .place
        .as_ref()
        .map_or_else(|| format!("offset {:#x} ({})", peak.offset, peak.instruction), position);
    text.extend(peak.called_from.iter().map(|call| format!(", from {}", lines([call], file))));
    text.extend(peak.helper.iter().map(|helper| format!(", inside the compiler's {helper}")));
    text.extend((peak.loop_depth > 0).then(|| format!(", at loop depth {}", peak.loop_depth)));

    let (shown, rest) = peak.values.split_at(peak.values.len().min(MOST_VALUES));
    let rows = shown.iter().map(|values| {
        let what = match values.kind {
            ValueKind::Loaded => "loaded",
            ValueKind::Computed => "computed",
            ValueKind::Address => "addresses",
            ValueKind::Constant => "arguments or constants",
            ValueKind::Refilled => "refilled from a spill",
            ValueKind::CallScratch => "kept free for the callee",
            ValueKind::StackPointer => "stack pointer",
            ValueKind::Elsewhere => "live on another path",
        };
        vec![
            values.registers.to_string(),
            what.into(),
            lines(&values.made_at, file),
            lines(&values.next_used_at, file),
        ]
    });
    let others = (!rest.is_empty()).then(|| {
        let registers: u32 = rest.iter().map(|values| values.registers).sum();
        vec![registers.to_string(), format!("in {}", count(rest.len(), "smaller group"))]
    });
    let header = ["regs", "values", "made at", "next used at"];
    let columns = if file.is_some() { header.len() } else { 2 };
    text + "\n"
        + &table(
            &header[..columns],
            &[0],
            rows.chain(others).map(|row| row.into_iter().take(columns).collect()),
        )
}

fn gap(kernel: &Kernel) -> String {
    let (gap, registers) = (&kernel.gap, kernel.figures.registers);
    let parts = [
        (kernel.peak_live_registers, "live at the peak"),
        (
            gap.unpacked,
            "free at the peak but used elsewhere: pairs are aligned, and ptxas packs no tighter than it must",
        ),
        (gap.reserved, "above the highest one in this code: ptxas reserves two, and calls can need more"),
    ];
    let parts =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, what)| format!("{number:>4}  {what}\n"));
    let rounding = gap.rounding.filter(|&extra| extra > 0);
    let rounding = rounding.map(|extra| format!("The hardware rounds that up to {}.\n", registers + extra));
    format!("Allocated: {registers} registers\n{}{}", parts.collect::<String>(), rounding.unwrap_or_default())
}
