//! `regtune diff`.

use super::{Common, Status};
use crate::gate::build::Build;
use crate::gate::{self, policy};
use crate::system::output::count;
use anyhow::{Result, ensure};
use regex::Regex;
use std::path::PathBuf;

/// Compare two builds, or two results of `tune`, and show what matters first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  regtune diff old/solver new/solver --threads 16x16
  regtune diff cuda12.log cuda13.log --format markdown
  regtune diff before.json after.json")]
pub struct Arguments {
    /// Whatever `inspect` reads, a baseline, or a result of `tune`
    old: PathBuf,
    /// The same, to compare with it
    new: PathBuf,
    /// Only kernels whose name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    #[command(flatten)]
    common: Common,
}

pub fn run(Arguments { old, new, kernel, common }: Arguments) -> Result<Status> {
    let inputs = [old, new];
    let (config, options) = common.prepare(&inputs)?;
    let (old, new) = (Build::open(&inputs[0], &options)?, Build::open(&inputs[1], &options)?);
    let mut report = gate::diff(&old, &new, &config.policy)?;
    if let Some(pattern) = kernel {
        let total = count(report.kernels.len(), "kernel");
        report.retain(|kernel| {
            policy::spellings(&kernel.kernel, kernel.name.as_deref())
                .iter()
                .any(|name| pattern.is_match(name))
        });
        ensure!(!report.kernels.is_empty(), "--kernel '{pattern}' matches none of {total}");
    }
    common.print(&report)
}
