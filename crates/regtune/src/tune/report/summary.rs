//! The answer that a report begins with: what the whole program gains, and by which edits.

use super::{KernelReport, Report, Verdict};
use regtune_core::measure::capture::Kernel;
use serde::{Deserialize, Serialize};

/// Older saved results have none of it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// Of all kernels' time together: with the patch, or without a source with the lines to paste.
    pub gpu_time_speedup: Option<f64>,
    /// None if there is no figure, or no edit.
    pub gpu_time_basis: Option<Basis>,
    /// Of the GPU time, in the kernels that are `faster` or to `keep`.
    pub examined_share: f64,
    pub edits: Vec<Edit>,
}

/// Where the gain for the whole program comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// All kernels were timed in the patched program.
    Program,
    /// Worked out from the edited kernels' times in the patched program.
    EditedKernels,
    /// Worked out from the edited kernels' replays.
    Replay,
}

#[derive(Serialize, Deserialize)]
pub struct Edit {
    /// Its place among the report's kernels, from 0.
    pub kernel: usize,
    pub name: String,
    pub description: String,
    pub state: EditState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditState {
    Patched,
    /// The kernel's source is not known.
    ToPaste,
    /// It is meant for a patch that this run did not make: a shard, or one that was interrupted.
    Unproved,
}

impl Summary {
    /// `measured` is from [`measured_speedup`].
    pub fn of(report: &Report, measured: Option<f64>) -> Self {
        let edits: Vec<Edit> = report.kernels.iter().enumerate().filter_map(edit).collect();
        let examined = report.kernels.iter().filter(|kernel| kernel.is_examined());
        let examined_share = examined.fold(0.0, |sum, kernel| sum + kernel.share).min(1.0);
        let counts = if report.patch.is_some() { EditState::Patched } else { EditState::ToPaste };
        let counted: Vec<&KernelReport> = edits
            .iter()
            .filter(|edit| edit.state == counts)
            .map(|edit| &report.kernels[edit.kernel])
            .collect();

        let (gpu_time_speedup, gpu_time_basis) = if edits.iter().any(|own| own.state == EditState::Unproved) {
            (None, None)
        } else if counted.is_empty() {
            ((examined_share > 0.0 && !report.interrupted).then_some(1.0), None)
        } else {
            gain(&counted, measured).unzip()
        };
        Self { gpu_time_speedup, gpu_time_basis, examined_share, edits }
    }

    /// The only figure that the kernels' reports do not give again.
    pub fn measured(&self) -> Option<f64> {
        self.gpu_time_speedup.filter(|_| self.gpu_time_basis == Some(Basis::Program))
    }
}

fn edit((index, kernel): (usize, &KernelReport)) -> Option<Edit> {
    let state = match kernel.verdict {
        _ if kernel.is_patched() => EditState::Patched,
        Verdict::Faster if kernel.source.is_some() => EditState::Unproved,
        Verdict::Faster => EditState::ToPaste,
        _ => return None,
    };
    let description = match kernel
        .best
        .as_ref()
        .map(|best| &best.settings)
        .or(kernel.settings.as_ref().filter(|_| kernel.is_from_trial()))
    {
        Some(settings) => kernel.spelled(settings),
        None => kernel.reason.clone(),
    };
    Some(Edit { kernel: index, name: kernel.name.clone(), description, state })
}

/// The best figure that there is.
fn gain(edited: &[&KernelReport], measured: Option<f64>) -> Option<(f64, Basis)> {
    if let Some(speedup) = measured {
        return Some((speedup, Basis::Program));
    }
    if let Some(speedup) = with_the_rest_unchanged(edited, |own| Some(own.in_program?.speedup)) {
        return Some((speedup, Basis::EditedKernels));
    }
    Some((replayed_speedup(edited)?, Basis::Replay))
}

/// Of the whole program, if each of these kernels had its best variant.
pub fn replayed_speedup(edited: &[&KernelReport]) -> Option<f64> {
    with_the_rest_unchanged(edited, |own| Some(own.best.as_ref()?.speedup.estimate))
}

/// Amdahl's law.
fn with_the_rest_unchanged(
    edited: &[&KernelReport],
    speedup: fn(&KernelReport) -> Option<f64>,
) -> Option<f64> {
    let mut time = 1.0;
    for kernel in edited {
        time -= kernel.share - kernel.share / speedup(kernel)?;
    }
    (time > 0.0).then(|| 1.0 / time)
}

/// From the kernels of a run of the original and one of the patched program. None unless they made
/// as many launches, since they did other work then.
pub fn measured_speedup(before: &[Kernel], after: &[Kernel]) -> Option<f64> {
    let both = |figure: fn(&Kernel) -> u64| [before, after].map(|run| run.iter().map(figure).sum::<u64>());
    let ratio = |[old, new]: [u64; 2]| (new > 0).then(|| old as f64 / new as f64);
    let [old_launches, new_launches] = both(Kernel::launches);
    if old_launches != new_launches {
        return None;
    }
    // A stray delay in the original inflates the first. The second overlooks a kernel whose time is in
    // a few long launches. The lower one is inflated by neither.
    Some(ratio(both(Kernel::total_nanoseconds))?.min(ratio(both(Kernel::steady_nanoseconds))?))
}
