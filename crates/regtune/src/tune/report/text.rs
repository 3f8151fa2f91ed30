//! A tuning report for the terminal: the answer first, then the verdicts, then each kernel.

use super::answer::{self, share_text};
use super::limit::{self, State};
use super::{KernelReport, Measured, Report, Status, VariantReport, Verdict};
use crate::explain;
use crate::system::labels::Labels;
use crate::system::output::{count, known, table};
use regtune_core::hardware::occupancy::percent;
use regtune_core::measure::capture::Language;
use regtune_core::measure::statistics::Speedup;
use regtune_core::tuning::paste::Place;
use regtune_gpu::Cache;

/// From here on a speedup prints as 1.02x.
const LOOKS_WORTHWHILE: f64 = 1.015;

pub fn render(report: &Report, with_variants: bool) -> String {
    let names = super::names_of(&report.kernels);
    let mut text = opening(report, &names);
    text += &format!(
        "\nMeasured on {} ({}), with ptxas {}\n",
        report.device.name, report.device.arch, report.ptxas_version
    );
    if !report.kernels.is_empty() {
        text += "\n";
        let has_limits = report.kernels.iter().any(|kernel| kernel.limit.is_some());
        let mut header = vec!["kernel", "GPU time", "now", "tuned", "speedup", "verdict"];
        if has_limits {
            header.push("limit");
        }
        let row = |kernel| {
            let mut row = summary(kernel, &names);
            if has_limits {
                row.push(known(brief_limit(kernel)));
            }
            row
        };
        text += &table(&header, &[1, 2, 3], report.kernels.iter().map(row));
    }
    for kernel in &report.kernels {
        text += &format!("\n{}: {}\n", &names[&kernel.name], headline(kernel));
        let variants = (with_variants && !kernel.variants.is_empty()).then(|| {
            let not_tried =
                kernel.not_tried.iter().map(|own| format!("Not tried, {}: {}.\n", own.lever, own.reason));
            variant_table(kernel) + &not_tried.collect::<String>()
        });
        for line in
            details(kernel).iter().map(String::as_str).chain(variants.iter().flat_map(|table| table.lines()))
        {
            text += &format!("  {line}\n");
        }
    }
    if let Some(comparison) = &report.comparison {
        text += &format!("\n{}\n", comparison.sentences());
    }
    let mut notes = report.notes.clone();
    if report.kernels.iter().any(|kernel| {
        kernel.verdict == Verdict::Faster
            && !kernel.is_patched()
            && kernel.language == Language::Cuda
            && kernel.source.is_none()
    }) {
        notes.push("Unconfirmed results were built from the program's PTX. With --build, they are built from its source, and end in a patch.".into());
    }
    if report.kernels.iter().any(|kernel| !kernel.findings.is_empty()) {
        notes.push("Findings in [brackets] are from the machine code, not from timing. `regtune explain` gives their causes and fixes.".into());
    }
    if notes.is_empty() { text } else { format!("{text}\n{}\n", notes.join("\n")) }
}

fn opening(report: &Report, names: &Labels) -> String {
    let mut lines = vec![answer::headline(report)];
    lines.extend(answer::basis(report).map(String::from));
    lines.extend(answer::coverage(report));
    for (title, edits) in answer::edits_by_title(report) {
        lines.push(format!("\n{title}:"));
        for edit in edits {
            let kernel = &report.kernels[edit.kernel];
            let place = kernel.source.as_ref().map_or(String::new(), |source| format!(" ({source})"));
            let gain = answer::gain_of(kernel).map_or(String::new(), |gain| format!(": {gain}"));
            lines.push(format!("  {}{place}{gain}\n    {}", &names[&kernel.name], edit.description));
        }
    }
    if !report.assumptions.is_empty() {
        lines.push(format!("\nStill assumed:\n  {}", report.assumptions.join("\n  ")));
    }
    lines.join("\n") + "\n"
}

fn summary(kernel: &KernelReport, names: &Labels) -> Vec<String> {
    let [now, tuned] = kernel.microseconds();
    let gain = kernel
        .best
        .as_ref()
        .map(|best| speedup(best.speedup))
        .or(kernel.speedup.map(|own| format!("{own:.2}x")));
    vec![
        names[&kernel.name].into(),
        share_text(kernel.share),
        known(now.map(time)),
        known(tuned.map(time)),
        known(gain.filter(|_| kernel.verdict == Verdict::Faster)),
        kernel.verdict_in_words().into(),
    ]
}

/// "latency -> memory 84%"
pub fn brief_limit(kernel: &KernelReport) -> Option<String> {
    let limit = kernel.limit.as_ref()?;
    let before = limit.before.brief()?;
    if kernel.verdict != Verdict::Faster {
        return Some(before);
    }
    let after = limit.after.as_ref().and_then(State::brief).unwrap_or("unknown".into());
    Some(if after == before { before } else { format!("{before} -> {after}") })
}

pub fn headline(kernel: &KernelReport) -> String {
    let winner = kernel.settings.as_ref().and_then(|own| kernel.variant_with(own));
    let winner = winner.map(|index| &kernel.variants[index]);
    match (kernel.verdict, winner) {
        (Verdict::Faster, Some(winner)) => {
            let (old, new) = (kernel.variants[0].resources, winner.resources);
            let (old_share, new_share) = (percent(old.occupancy), percent(new.occupancy));
            format!(
                "{} -> {} registers, occupancy {old_share}% -> {new_share}%",
                old.registers, new.registers
            )
        }
        (Verdict::Keep, Some(_)) => {
            let as_is = &kernel.variants[0];
            format!("keep its {} registers; {}", as_is.resources.registers, reason_to_keep(kernel))
        }
        _ => kernel.reason.clone(),
    }
}

/// It must agree with the table of variants, which has every speedup from the search.
fn reason_to_keep(kernel: &KernelReport) -> String {
    let others = &kernel.variants[1..];
    let mut reason = kernel.reason.clone();
    if let Some((start, _)) =
        kernel.reason.strip_suffix(" is 2% faster").and_then(|own| own.rsplit_once("none of "))
    {
        // Variants that were only timed for advice are in the table too.
        let subject = match others.len() {
            1 => "its one variant is not".into(),
            variants => format!("none of {variants} variants is"),
        };
        reason = format!("{start}{subject} both safe and surely 2% faster");
    }
    let highest = others.iter().filter_map(|variant| variant.speedup).fold(0.0, f64::max);
    if highest >= LOOKS_WORTHWHILE && !reason.contains(" would give ") {
        reason += &format!(" (the search saw up to {highest:.2}x)");
    }
    reason
}

pub fn where_to_paste(place: Place) -> &'static str {
    match place {
        Place::Remove => "remove:",
        Place::BeforeKernelName => "before the kernel's name:",
        Place::FirstInKernelBody => "first in its body:",
        Place::NvccCommand => "on the nvcc command line:",
        Place::TritonLaunch => "in the Triton launch:",
        Place::NumbaDecorator => "in @cuda.jit:",
        Place::KokkosPolicy => "in its policy's <...>:",
        Place::CupyKernel => "in the CuPy kernel:",
    }
}

fn details(kernel: &KernelReport) -> Vec<String> {
    let paste = kernel.paste.iter().map(|paste| format!("{:<26}{}", where_to_paste(paste.place), paste.text));
    let mut lines: Vec<String> = paste.filter(|_| kernel.is_pasted()).collect();
    if !kernel.is_pasted() {
        lines.extend((kernel.contributions.len() > 1).then(|| "What each edit adds to the others:".into()));
        let adds = |speedup: Option<f64>| speedup.map_or("needed".into(), |speedup| format!("{speedup:.2}x"));
        lines.extend(
            kernel
                .contributions
                .iter()
                .map(|part| format!("{:>6}  {}", adds(part.speedup), kernel.spelled(&part.settings))),
        );
    }
    lines.extend(limit::sentences(kernel));
    lines.extend(kernel.next_step.iter().map(|step| format!("Next: {step}")));
    lines.extend(remarks(kernel));
    lines.extend(kernel.findings.iter().map(|finding| explain::brief(&kernel.name, finding)));
    lines
}

/// What else was measured, and what the verdict rests on.
pub fn remarks(kernel: &KernelReport) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(kernel.constants.iter().map(|constants| {
        format!(
            "Without the fast path the best gain is {:.2}x. With it, other arguments run at {:.2}x.",
            constants.speedup_without, constants.general_path_speedup
        )
    }));
    lines.extend(
        kernel
            .largest_error
            .map(|error| format!("Rounding differs: the largest error is {error:.1e} of the largest value.")),
    );
    if let Some(own) = kernel.in_program.filter(|_| kernel.verdict == Verdict::Faster) {
        lines.push(format!(
            "In the patched program: {} -> {} a launch, {:.2}x.",
            time(own.microseconds),
            time(own.patched_microseconds),
            own.speedup
        ));
    }
    if let Some(best) = kernel.best.as_ref().filter(|_| kernel.verdict != Verdict::Faster) {
        let label = if kernel.verdict == Verdict::Keep { "Best" } else { "Best, with unchecked output" };
        lines.push(format!("{label}: {} at {}.", kernel.spelled(&best.settings), speedup(best.speedup)));
    }
    lines.extend(
        kernel
            .without_limits
            .map(|speedup| format!("Without its present register limit it runs at {speedup:.2}x.")),
    );
    if !kernel.trials.is_empty() {
        let trials =
            Vec::from_iter(kernel.trials.iter().map(|own| format!("{} {:.2}x", own.settings, own.speedup)));
        lines.push(format!("One run of the program each: {}.", trials.join(", ")));
    }
    lines.extend(kernel.curve.clone());
    lines.extend(kernel.measured.iter().map(|measured| launch(measured, kernel)));
    lines.extend(kernel.measured.iter().filter_map(limit::far_from_program));
    if kernel.verdict == Verdict::Faster && kernel.perturbed_bytes > Some(0) {
        lines.push("It also verifies with its floating-point inputs perturbed.".into());
    }
    if let Some(compiler) = &kernel.compiler {
        lines.push(format!(
            "The program's code is from {} and differs from the local build. Recompiling alone gives {}; settings are measured on top of that.",
            compiler.built_by,
            speedup(compiler.speedup)
        ));
    }
    let rejected = kernel.variants.iter().filter(|variant| variant.status != Status::CannotLaunch);
    let rejected: Vec<String> = rejected
        .filter_map(|variant| Some(format!("{} ({})", variant.settings, variant.detail.as_ref()?)))
        .collect();
    lines.extend(
        rejected
            .first()
            .map(|first| format!("Rejected {}, such as {first}.", count(rejected.len(), "variant"))),
    );
    lines.extend(kernel.advice.iter().map(|advice| {
        let constants = advice.settings.edits().filter(|edit| !edit.lever.info().is_general).count();
        let edit = if constants > 2 {
            format!("a fast path for {constants} constant arguments")
        } else {
            kernel.spelled(&advice.settings)
        };
        format!("Advice: {edit} would add {}, but {}.", speedup(advice.speedup), advice.reason)
    }));
    lines.extend(kernel.notes.iter().cloned());
    lines
}

fn launch(measured: &Measured, kernel: &KernelReport) -> String {
    let cache = if measured.cache == Cache::Warm { "warm" } else { "cold" };
    let mut line = format!("Grid {}, block {}, {cache} L2 cache", measured.shape.grid, measured.shape.block);
    if let Some(best) = measured.best_microseconds.filter(|_| kernel.measured.len() > 1) {
        line += &format!(", {} -> {}", time(measured.microseconds), time(best));
    }
    let Some(verification) = &measured.verification else { return line + "." };

    if verification.outputs_reset {
        line += "; the launch changed nothing, so it was replayed with its outputs reset";
    }
    if kernel.largest_error.is_some() {
        return line + ".";
    }
    if verification.written_bytes.is_none() {
        line += "; its writes could not be traced, so a skipped write of an unchanged value would pass";
    }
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

fn variant_table(kernel: &KernelReport) -> String {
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
            kernel.spelled(&variant.settings),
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
        kernel.variants.iter().map(row),
    )
}

pub fn speedup(Speedup { estimate, interval: [low, high] }: Speedup) -> String {
    format!("{estimate:.2}x ({low:.2}-{high:.2})")
}

pub fn time(microseconds: f64) -> String {
    match microseconds {
        ..99.95 => format!("{microseconds:.1} µs"),
        ..9999.5 => format!("{microseconds:.0} µs"),
        _ => format!("{:.1} ms", microseconds / 1e3),
    }
}
