//! The result of `diff` and `check`. JSON is this value as it stands.

use super::build::Build;
use regtune_core::hardware::arch::Arch;
use regtune_core::review::gate::{Assessed, Finding, Severity};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeSet;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    format_version: u32,
    #[serde(skip)]
    pub command: Command,
    /// No finding is an error.
    pub passed: bool,
    /// None for a check without a baseline.
    pub old: Option<Side>,
    pub new: Side,
    /// What matters most comes first.
    pub kernels: Vec<KernelReport>,
    /// About the input, the configuration and the saved results of `tune`.
    pub findings: Vec<Located>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Diff,
    Check,
}

#[derive(Serialize)]
pub struct Side {
    pub input: String,
    /// Empty for a log, which does not say.
    pub ptxas_versions: BTreeSet<String>,
    /// The GPU that a result of `tune` was measured on.
    pub device: Option<String>,
}

#[derive(Serialize)]
pub struct KernelReport {
    /// The symbol, which a baseline does not have.
    pub name: Option<String>,
    /// The name that it is matched by.
    pub kernel: String,
    pub file: Option<String>,
    pub arch: Option<Arch>,
    pub change: Change,
    pub old: Option<Assessed>,
    pub new: Option<Assessed>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Added,
    Removed,
    Changed,
    Unchanged,
}

#[derive(Serialize)]
pub struct Located {
    #[serde(flatten)]
    pub finding: Finding,
    pub kernel: Option<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
}

impl Report {
    pub fn new(command: Command, old: Option<&Build>, new: &Build, mut kernels: Vec<KernelReport>) -> Self {
        for kernel in &mut kernels {
            kernel.findings.sort_by_key(|finding| (finding.severity, finding.rule));
        }
        // The sort is stable, so ties stay in the order of their names.
        kernels.sort_by_cached_key(|kernel| {
            let first = kernel.findings.first().filter(|finding| finding.severity < Severity::Note);
            let first = first.map(|finding| (finding.severity, finding.rule));
            (first.is_none(), first, kernel.change, Reverse(kernel.losses()))
        });
        // What was wrong with the old build fails nothing now.
        let of_old = old
            .iter()
            .flat_map(|old| &old.findings)
            .map(|finding| Finding { severity: finding.severity.max(Severity::Warning), ..finding.clone() });
        let findings = new.findings.iter().cloned().chain(of_old);
        let findings =
            findings.map(|finding| Located { finding, kernel: None, file: None, line: None }).collect();
        let side = |build: &Build| Side {
            input: build.name.clone(),
            ptxas_versions: build.ptxas_versions.clone(),
            device: build.run.as_ref().map(|run| run.device.name.clone()),
        };
        let (old, new) = (old.map(side), side(new));
        let mut report =
            Self { format_version: FORMAT_VERSION, command, passed: false, old, new, kernels, findings };
        report.judge();
        report
    }

    /// Leaves out the other kernels, also from the verdict.
    pub fn retain(&mut self, keep: impl FnMut(&KernelReport) -> bool) {
        self.kernels.retain(keep);
        self.judge();
    }

    fn judge(&mut self) {
        let of_kernels = self.kernels.iter().flat_map(|kernel| &kernel.findings);
        let mut findings = self.findings.iter().map(|located| &located.finding).chain(of_kernels);
        self.passed = findings.all(|finding| finding.severity != Severity::Error);
    }
}

impl KernelReport {
    /// The occupancy that went, in millionths, and the bytes of spills and of stack that came.
    fn losses(&self) -> Option<[u32; 3]> {
        let (old, new) = (self.old.as_ref()?, self.new.as_ref()?);
        let growth =
            |old: Option<u32>, new: Option<u32>| new.zip(old).map_or(0, |(new, old)| new.saturating_sub(old));
        Some([
            old.occupancy.zip(new.occupancy).map_or(0, |(old, new)| ((old - new) * 1e6) as u32),
            growth(old.figures.spill_bytes(), new.figures.spill_bytes()),
            growth(old.figures.stack_bytes, new.figures.stack_bytes),
        ])
    }
}
