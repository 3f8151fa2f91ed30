//! The report's last sentence: how to apply the patch, or why it is empty.

use super::{KernelReport, Report, Verdict};
use regtune_core::measure::capture::Language;

/// The start of the note of a kernel whose source was not found.
pub const WITHOUT_SOURCE: &str = "Tuned from its PTX, because ";

const APPLY_WITH: &str = "Apply the edits with: ";
const NOT_WRITTEN: &str = "--patch FILE writes these edits as a diff.";

pub fn patch_note(report: &Report) -> Option<String> {
    let name = report.patch_file.as_deref().map(quoted);
    let is_empty = report.patch.as_deref().is_none_or(str::is_empty);
    match (name, is_empty) {
        (Some(name), false) => Some(format!("{APPLY_WITH}{} < {name}", patch_command(report))),
        (Some(name), true) => Some(format!("{name} is empty{}", why_empty(&report.kernels))),
        (None, false) => Some(NOT_WRITTEN.into()),
        (None, true) => None,
    }
}

/// Whether the note is the one that says how to get or apply a patch.
pub fn is_about_applying(note: &str) -> bool {
    note.starts_with(APPLY_WITH) || note == NOT_WRITTEN
}

/// Applies the patch on standard input, when run in the working directory.
pub fn patch_command(report: &Report) -> String {
    match report.patch_folder.as_deref() {
        None | Some(".") => "patch -p1".into(),
        Some(folder) => format!("patch -p1 -d {}", quoted(folder)),
    }
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn why_empty(kernels: &[KernelReport]) -> String {
    let names = super::names_of(kernels);
    let explained =
        |kernel: &KernelReport| Some(format!("\n  {}: {}.", &names[&kernel.name], obstacle(kernel)?));
    let obstacles: Vec<String> = kernels.iter().filter_map(explained).collect();
    if kernels.is_empty() {
        ", because no kernel was tuned.".into()
    } else if obstacles.is_empty() {
        ", because no edit to the source gains.".into()
    } else if obstacles.len() == kernels.len() {
        format!(", because:{}", obstacles.concat())
    } else {
        format!(". The edits that were tried do not gain, and:{}", obstacles.concat())
    }
}

/// Why a kernel has no edit, unless that is because its edits were measured and did not gain.
fn obstacle(kernel: &KernelReport) -> Option<String> {
    let untried = |reason: &str| Some(format!("no edit was tried, since {reason}"));
    if kernel.verdict == Verdict::Skipped {
        return untried(&kernel.reason);
    }
    if kernel.verdict == Verdict::Unverified {
        return Some(format!("no edit could be checked, since {}", kernel.reason));
    }
    if kernel.language != Language::Cuda {
        return untried("only CUDA C++ is patched");
    }
    if let Some(trouble) = kernel.notes.iter().find_map(|note| note.strip_prefix(WITHOUT_SOURCE)) {
        return untried(trouble.trim_end_matches('.'));
    }
    if kernel.self_check.is_some() {
        return untried("--against-itself was given");
    }
    let has_only_trials = kernel.variants.is_empty() && !kernel.trials.is_empty();
    if has_only_trials || kernel.best.as_ref().is_some_and(|best| best.speedup.is_worthwhile()) {
        return Some(format!("an edit gained and was withdrawn, since {}", kernel.reason));
    }
    if let Some(advice) = kernel.advice.first() {
        return Some(format!(
            "{} gains and was left out, since {}",
            kernel.spelled(&advice.settings),
            advice.reason
        ));
    }
    if kernel.variants.len() > 1 {
        return None;
    }
    match (kernel.not_compiled.first(), kernel.not_tried.first()) {
        (Some(refusal), _) => Some(format!("no edit that changes its code compiled ({})", refusal.message)),
        (None, Some(lever)) => untried(&lever.reason),
        (None, None) => untried("none of the chosen levers changes its code"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn kept() -> KernelReport {
        let variant = json!({
            "settings": {}, "registers": 32, "blocks_per_sm": 1, "occupancy": 1, "shared_bytes": 0, "same_code": [], "status": "verified",
        });
        let variants = vec![serde_json::from_value(variant).unwrap(); 2];
        KernelReport { name: "k".into(), verdict: Verdict::Keep, variants, ..KernelReport::default() }
    }

    #[test]
    fn a_kernel_is_called_as_in_the_table() {
        let (label, reason) = (Some("advect".into()), "it has no PTX".into());
        let note = why_empty(&[KernelReport { label, reason, verdict: Verdict::Skipped, ..kept() }]);
        assert!(note.contains("\"advect\" in k: no edit was tried"), "{note}");
    }

    #[test]
    fn no_edit_gains_is_said_only_of_edits_that_were_tried() {
        assert_eq!(why_empty(&[kept()]), ", because no edit to the source gains.");
        let skipped = KernelReport { verdict: Verdict::Skipped, reason: "it has no PTX".into(), ..kept() };
        let lost = KernelReport { notes: vec![format!("{WITHOUT_SOURCE}a macro makes it.")], ..kept() };
        let untouched = KernelReport { variants: Vec::new(), ..kept() };
        assert_eq!(
            why_empty(&[skipped, lost.clone(), untouched]),
            ", because:\n  k: no edit was tried, since it has no PTX.\n  k: no edit was tried, since a macro makes it.\
             \n  k: no edit was tried, since none of the chosen levers changes its code."
        );
        assert!(
            why_empty(&[kept(), lost])
                .starts_with(". The edits that were tried do not gain, and:\n  k: no edit was")
        );
    }
}
