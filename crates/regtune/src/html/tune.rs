//! The page of `tune`. Its sentences about a kernel are those of the terminal.

use super::{Page, named};
use crate::system::labels::Labels;
use crate::tune::report::text::{brief_limit, headline, remarks, where_to_paste};
use crate::tune::report::{
    KernelReport, Report, answer, command_line, is_about_applying, labelled, limit, patch_command,
};
use serde_json::{Value, json};
use std::path::Path;

/// For a patch that `--patch` has not named.
const PATCH_NAME: &str = "regtune.patch";

pub fn page(report: &Report) -> Page {
    let labels =
        labelled(&report.kernels, Labels::for_page(report.kernels.iter().map(|kernel| &*kernel.name)));
    let device = &report.device;
    let facts = [
        Some(format!("Measured on {} ({})", device.name, device.arch)),
        Some(format!("ptxas {}", report.ptxas_version)),
        Some(command_line(&report.command)).filter(|line| !line.is_empty()),
    ];
    Page {
        command: "tune",
        headline: answer::headline(report).replace("x as fast", "× as fast"),
        facts: facts.into_iter().flatten().collect(),
        // The page has the patch itself, and says how to apply that.
        notes: report.notes.iter().filter(|note| !is_about_applying(note)).cloned().collect(),
        data: json!({
            "arch": device.arch.plain(),
            "summary": summary(report),
            "kernels": report.kernels.iter().map(|own| kernel(own, &labels[&own.name])).collect::<Value>(),
            "patch": patch(report),
            "comparison": report.comparison.as_ref().map(|own| own.sentences()),
        }),
    }
}

fn summary(report: &Report) -> Value {
    let mut groups = Vec::new();
    for (title, edits) in answer::edits_by_title(report) {
        let edits = edits.iter().map(|edit| {
            let gain = answer::gain_of(&report.kernels[edit.kernel]);
            json!({ "kernel": edit.kernel, "description": edit.description, "gain": gain })
        });
        groups.push(json!({ "title": title, "edits": edits.collect::<Value>() }));
    }
    json!({
        "basis": answer::basis(report),
        "coverage": answer::coverage(report),
        "groups": groups,
        "assumptions": report.assumptions,
    })
}

fn patch(report: &Report) -> Option<Value> {
    let diff = report.patch.as_ref().filter(|diff| !diff.is_empty())?;
    let given = report.patch_file.as_ref().and_then(|file| Path::new(file).file_name()?.to_str());
    let name = given.unwrap_or(PATCH_NAME);
    let command = format!("{} < {}", patch_command(report), shlex::try_quote(name).unwrap_or_default());
    Some(json!({ "diff": diff, "name": name, "command": command }))
}

fn kernel(kernel: &KernelReport, name: &str) -> Value {
    let mut data = named(name, kernel);
    let label = |settings| Value::from(kernel.spelled(settings));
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
    data["microseconds"] = json!(kernel.microseconds());
    data["is_pasted"] = kernel.is_pasted().into();
    data["verdict_in_words"] = kernel.verdict_in_words().into();
    data["headline"] = headline(kernel).into();
    data["brief_limit"] = brief_limit(kernel).into();
    data["limit_sentences"] = limit::sentences(kernel).into();
    data["remarks"] = remarks(kernel).into();
    data
}
