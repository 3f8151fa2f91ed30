//! The verdict on an edit in sentences, which the terminal and the page share, and the terminal's table.

use super::report::{Change, KernelChange, Report, Resources, Results, Side, Speed, TimedIn, Times};
use crate::system::labels::Labels;
use crate::system::output::{count, known, table};
use crate::tune::report::text::{speedup, time};
use regtune_core::measure::statistics::LEAST_SAMPLES;

pub fn headline(report: &Report) -> String {
    let same = if report.comparison.as_ref().is_some_and(|own| !own.is_exact)
        || report.tolerance.is_some() && report.timed_in == TimedIn::Replay
    {
        "The results are the same within the tolerance"
    } else {
        "The results are the same"
    };
    match (report.results, report.speed.zip(report.gpu_time)) {
        (Results::Different, _) => "The edit changes the results.".into(),
        (Results::Unknown, _) => "It could not be told whether the edit keeps the results.".into(),
        (_, None) => "The edit changes the code of no kernel in the capture.".into(),
        (_, Some((Speed::Neither, own))) => {
            format!("{same}, and the GPU work is neither faster nor slower: {}.", speedup(own.speedup))
        }
        (_, Some((Speed::Faster, own))) => {
            format!("{same}, and the GPU work is faster: {}.", speedup(own.speedup))
        }
        (_, Some((Speed::Slower, own))) => {
            format!("{same}, but the GPU work is slower: {}.", speedup(own.speedup))
        }
    }
}

/// What was seen to differ, or why that is not known.
pub fn reasons(report: &Report) -> &[String] {
    report.difference.as_ref().map_or(&report.doubts, |own| &own.accounts)
}

/// What the verdict and its figures rest on.
pub fn basis(report: &Report) -> Vec<String> {
    let mut sentences =
        Vec::from_iter(report.comparison.as_ref().map(|own| own.sentences_for("edited", false)));
    let replayed = report.kernels.iter().filter(|own| own.replayed).count();
    if replayed > 0 {
        sentences.push(format!(
            "A replay of {} gave the original's results, also with its inputs varied.",
            count(replayed, "kernel")
        ));
    }
    if report.gpu_time.is_some() {
        sentences.push(match report.timed_in {
            TimedIn::Program => format!("Times are the sums of all launches on all streams, in {LEAST_SAMPLES} runs of each side. Copies and the host's work are not counted."),
            TimedIn::Replay => "Speedups are from replays. They are applied to the times in the capture, with all other kernels taken as unchanged.".into(),
        });
    }
    sentences
}

pub fn render(report: &Report) -> String {
    let mut text = headline(report) + "\n";
    text.extend(reasons(report).iter().map(|own| format!("  {own}\n")));
    let (changed, unchanged): (Vec<_>, Vec<_>) =
        report.kernels.iter().partition(|own| own.change != Change::Unchanged);
    if !changed.is_empty() {
        let names = Labels::of(changed.iter().map(|own| &*own.name));
        let rows = changed.iter().map(|own| [vec![names[&own.name].into()], cells(own)].concat());
        let header = [&["kernel"], &COLUMNS[..]].concat();
        text += &format!(
            "\nMeasured on {} ({})\n\n{}",
            report.device.name,
            report.device.arch,
            table(&header, &[], rows)
        );
    }
    if !unchanged.is_empty() {
        text += &format!("\nWith the same code and launches: {}.\n", count(unchanged.len(), "kernel"));
    }
    if !report.unchecked.is_empty() && report.results != Results::Different {
        text += &format!("\nNot checked:\n  {}\n", report.unchecked.join("\n  "));
    }
    let basis = basis(report);
    if basis.is_empty() { text } else { format!("{text}\n{}\n", basis.join("\n")) }
}

pub const COLUMNS: [&str; 8] =
    ["change", "launches", "block", "registers", "shared bytes", "stack bytes", "time", "speedup"];

/// One for each of the columns.
pub fn cells(kernel: &KernelChange) -> Vec<String> {
    let both = |figure: &dyn Fn(&Side) -> Option<String>| {
        let mut values =
            Vec::from_iter([kernel.before, kernel.after].iter().flatten().map(|side| known(figure(side))));
        values.dedup();
        values.join(" -> ")
    };
    let resource =
        |pick: fn(Resources) -> Option<u32>| both(&|side| Some(pick(side.resources?)?.to_string()));
    let change = match kernel.change {
        Change::Unchanged if kernel.old_name.is_some() => "renamed",
        Change::Unchanged => "unchanged",
        Change::Relaunched => "other launch",
        Change::Edited => "other code",
        Change::Unknown => "unknown",
        Change::New => "new",
        Change::Gone => "gone",
    };
    vec![
        change.into(),
        both(&|side| Some(side.launches.to_string())),
        both(&|side| Some(side.shape.block.to_string())),
        resource(|own| Some(own.registers)),
        resource(|own| Some(own.shared_bytes)),
        resource(|own| own.stack_bytes),
        match kernel.times {
            Some(Times { microseconds: [old, new], .. }) => format!("{} -> {}", time(old), time(new)),
            None => both(&|side| side.microseconds.map(time)),
        },
        known(kernel.times.map(|own| speedup(own.speedup))),
    ]
}
