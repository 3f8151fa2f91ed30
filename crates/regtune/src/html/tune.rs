//! The page of `tune`. Its sentences about a kernel are those of the terminal.

use super::{Page, named};
use crate::system::output::count;
use crate::tune::report::text::{headline, remarks, where_to_paste};
use crate::tune::report::{KernelReport, Report, Verdict, command_line};
use regtune_core::code::names;
use regtune_core::tuning::language::spelled_in;
use serde_json::{Value, json};

pub fn page(report: &Report) -> Page {
    let device = &report.device;
    let facts = [
        Some(format!("Measured on {} ({})", device.name, device.arch)),
        Some(format!("ptxas {}", report.ptxas_version)),
        Some(command_line(&report.command)).filter(|line| !line.is_empty()),
        (report.other_kernels > 0)
            .then(|| format!("{} not tuned", count(report.other_kernels, "other kernel"))),
    ];
    Page {
        command: "tune",
        headline: verdicts(&report.kernels),
        facts: facts.into_iter().flatten().collect(),
        notes: report.notes.clone(),
        data: json!({
            "arch": device.arch.plain(),
            "kernels": report.kernels.iter().map(kernel).collect::<Value>(),
            "patch": report.patch,
            "comparison": report.comparison.as_ref().map(|own| own.sentences()),
            "assumptions": report.assumptions,
            "patch_command": crate::tune::report::patch_command(report),
        }),
    }
}

fn verdicts(kernels: &[KernelReport]) -> String {
    if let [only] = kernels {
        let name = names::short(&only.name);
        return match (only.verdict, only.speedup) {
            (Verdict::Faster, Some(speedup)) => {
                let without = only
                    .constants
                    .as_ref()
                    .map(|own| format!(", or {:.2}× without its fast path", own.speedup_without));
                format!("{name} runs {speedup:.2}× as fast when tuned{}.", without.unwrap_or_default())
            }
            (Verdict::Keep, _) => format!("Keep {name} as it is."),
            (Verdict::Unverified, _) => format!("The output of {name} could not be checked."),
            _ => format!("{name} was skipped."),
        };
    }
    let tally = |(verdict, words): (Verdict, &str)| {
        let number = kernels.iter().filter(|kernel| kernel.verdict == verdict).count();
        (number > 0).then(|| format!("{number} {words}"))
    };
    let kinds = [
        (Verdict::Faster, "faster when tuned"),
        (Verdict::Keep, "to keep"),
        (Verdict::Unverified, "unverified"),
        (Verdict::Skipped, "skipped"),
    ];
    match kinds.into_iter().filter_map(tally).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "No kernel was tuned.".into(),
        tallies => format!("{}: {tallies}.", count(kernels.len(), "kernel")),
    }
}

fn kernel(kernel: &KernelReport) -> Value {
    let mut data = named(&kernel.name, kernel);
    let label = |settings| Value::from(spelled_in(kernel.language, settings));
    for (index, variant) in kernel.variants.iter().enumerate() {
        let is_limit = variant.settings.changes_only_limit();
        data["variants"][index]["label"] = label(&variant.settings);
        data["variants"][index]["is_limit"] = is_limit.into();
    }
    for (index, contribution) in kernel.contributions.iter().enumerate() {
        data["contributions"][index]["label"] = label(&contribution.settings);
    }
    for (index, paste) in kernel.paste.iter().enumerate() {
        data["paste"][index]["label"] = where_to_paste(paste.place).into();
    }
    if let Some(best) = &kernel.best {
        data["best"]["variant"] = kernel.variant_with(&best.settings).into();
    }
    data["patched"] = kernel.is_patched().into();
    data["verdict_in_words"] = kernel.verdict_in_words().into();
    data["headline"] = headline(kernel).into();
    data["remarks"] = remarks(kernel).into();
    data
}
