//! The summary in sentences, which the terminal and the page share.

use super::summary::{Basis, Edit, EditState, replayed_speedup};
use super::{KernelReport, Report, Verdict, libraries};
use crate::system::output::count;
use regtune_core::hardware::occupancy::percent;
use regtune_core::measure::capture::Language;
use regtune_core::tuning::language::generator;

/// What the whole program gains.
pub fn headline(report: &Report) -> String {
    let summary = &report.summary;
    let means = if report.patch.is_some() { "With the patch" } else { "With these edits" };
    let sentence = match (summary.gpu_time_speedup, summary.gpu_time_basis) {
        (Some(speedup), Some(Basis::Program)) => {
            format!("{means}, the program's GPU work runs {speedup:.2}x as fast.")
        }
        (Some(speedup), Some(_)) => {
            format!("{means}, the program's GPU work should run about {speedup:.2}x as fast.")
        }
        _ if !summary.edits.is_empty() => {
            let state = match report.patch.as_deref() {
                None => "there is no patch yet",
                Some("") => "the patch is empty",
                Some(_) => "the program's gain is unknown",
            };
            format!("Found edits for {}, but {state}.", count(summary.edits.len(), "kernel"))
        }
        _ if report.interrupted => "No gain was found until then.".into(),
        (Some(_), None) => "No edit was found that makes the program's GPU work faster.".into(),
        (None, _) => "No kernel could be examined, so the gain is unknown.".into(),
    };
    if report.interrupted { format!("Interrupted. {sentence}") } else { sentence }
}

/// Where the headline's figure comes from.
pub fn basis(report: &Report) -> Option<&'static str> {
    Some(match report.summary.gpu_time_basis? {
        Basis::Program => {
            "The gain was measured over all kernels, in one run with the patch and one without."
        }
        Basis::EditedKernels => {
            "The gain is worked out from the edited kernels' times in the patched program, with all others taken as unchanged."
        }
        Basis::Replay => "The gain is worked out from replays. The program was not run with the edits.",
    })
}

/// How much of the GPU time was examined, and where the rest is.
pub fn coverage(report: &Report) -> Vec<String> {
    let examined = report.kernels.iter().filter(|kernel| kernel.is_examined()).count();
    let mut sentences = Vec::new();
    if examined > 0 {
        let share = share_text(report.summary.examined_share);
        sentences.push(format!("Examined: {share} of the GPU time, in {}.", count(examined, "kernel")));
    }
    let mut rest = Vec::new();
    for (verdict, noun) in [(Verdict::Skipped, "skipped kernel"), (Verdict::Unverified, "unverified kernel")]
    {
        let kernels = report.kernels.iter().filter(|kernel| kernel.verdict == verdict);
        let shares: Vec<f64> = kernels.map(|kernel| kernel.share).collect();
        if !shares.is_empty() {
            rest.push(format!("{} in {}", share_text(shares.iter().sum()), count(shares.len(), noun)));
        }
    }
    let (library_share, library_kernels) = libraries::totals(&report.libraries);
    let others = report.other_kernels.saturating_sub(library_kernels);
    if others > 0 {
        let share = 1.0 - library_share - report.kernels.iter().map(|kernel| kernel.share).sum::<f64>();
        rest.push(format!("{} in {}", share_text(share), count(others, "other kernel")));
    }
    if !rest.is_empty() {
        sentences.push(format!("Not examined: {}.", rest.join(", ")));
    }
    sentences.extend(libraries::sentence(&report.libraries));
    sentences
        .extend([Language::Inductor, Language::Xla].into_iter().filter_map(|own| generated(report, own)));
    sentences
}

/// Says that a framework's kernels take no settings, and what is lost by that.
fn generated(report: &Report, language: Language) -> Option<String> {
    let is_own = |kernel: &&KernelReport| kernel.language == language && kernel.is_examined();
    let mut kernels: Vec<&KernelReport> = report.kernels.iter().filter(is_own).collect();
    if kernels.is_empty() {
        return None;
    }
    let mut sentence = format!(
        "{} generates {} of the examined kernels, and offers no way to set the registers of one.",
        generator(language)?,
        kernels.len()
    );
    kernels.retain(|kernel| kernel.best.as_ref().is_some_and(|best| best.speedup.is_worthwhile()));
    if let Some(speedup) = replayed_speedup(&kernels).filter(|_| !kernels.is_empty()) {
        sentence += &format!(" If it did, the GPU work could run about {speedup:.2}x as fast.");
    }
    Some(sentence)
}

/// The edits under their titles.
pub fn edits_by_title(report: &Report) -> Vec<(String, Vec<&Edit>)> {
    let mut groups = Vec::new();
    for state in [EditState::Patched, EditState::ToPaste, EditState::Unproved] {
        let edits: Vec<&Edit> = report.summary.edits.iter().filter(|edit| edit.state == state).collect();
        let title = match (state, &report.patch) {
            (EditState::Patched, Some(diff)) => format!("Edits in the patch, which {}", size(diff)),
            (EditState::Patched, None) => "Edits in the patch".into(),
            (EditState::ToPaste, Some(_)) => "Edits to paste, which are not in the patch or its gain".into(),
            (EditState::ToPaste, None) => "Edits to paste".into(),
            (EditState::Unproved, _) => "Edits that are not proved yet".into(),
        };
        if !edits.is_empty() {
            groups.push((title, edits));
        }
    }
    groups
}

fn size(diff: &str) -> String {
    let starting = |mark: &str| diff.lines().filter(|line| line.starts_with(mark)).count();
    let files = starting("+++ ");
    let (added, removed) = (starting("+") - files, starting("-").saturating_sub(files));
    format!("adds {} and removes {removed}", count(added, "line"))
}

/// What one kernel gains by its edit.
pub fn gain_of(kernel: &KernelReport) -> Option<String> {
    let mut text = format!(
        "{:.2}x on {} of the GPU time",
        kernel
            .best
            .as_ref()
            .map(|best| best.speedup.estimate)
            .or(kernel.speedup.filter(|_| kernel.is_from_trial()))?,
        share_text(kernel.share)
    );
    if let Some(constants) = &kernel.constants {
        text += &format!(", or {:.2}x without its fast path", constants.speedup_without);
    }
    Some(text)
}

pub fn share_text(share: f64) -> String {
    if share < 0.01 { "<1%".into() } else { format!("{}%", percent(share)) }
}
