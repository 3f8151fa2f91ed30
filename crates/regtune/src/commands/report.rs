//! `regtune report`: shows a saved measurement again.

use super::{Status, probe};
use crate::system::document;
use crate::system::output;
use crate::{html, tune};
use anyhow::{Context, Result, bail};
use serde_json::Value;
use std::path::PathBuf;

/// Show a saved result of tune or probe again, as text or as a page, without a GPU
#[derive(clap::Args)]
#[command(after_help = "Examples:
  regtune report tuned.json
  regtune report tuned.json --html tuned.html
  regtune report h200.json --html h200.html")]
pub struct Arguments {
    /// What --save wrote or --json printed; - is standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// List every variant that tune tried
    #[arg(long)]
    variants: bool,
    #[command(flatten)]
    html: html::Flag,
}

enum Saved {
    Tuned(Box<tune::report::Report>),
    Probe(Box<regtune_core::hardware::probe::Probe>),
}

pub fn run(arguments: Arguments) -> Result<Status> {
    let (path, page_file) = (&arguments.file, arguments.html.open()?);
    match parse(&document::read_text(path)?).with_context(|| format!("cannot show {}", path.display()))? {
        Saved::Tuned(report) => {
            output::text(&tune::report::text::render(&report, arguments.variants))?;
            page_file.write(|| html::tune::page(&report))
        }
        Saved::Probe(probe) => {
            output::text(&probe::text::render(&probe::Report { probe: &probe, summary: probe.summary() }))?;
            page_file.write(|| html::probe::page(&probe))
        }
    }?;
    Ok(Status::Done)
}

fn parse(text: &str) -> Result<Saved> {
    let fields: Value = serde_json::from_str(text).context("it is not valid JSON")?;
    if fields["bandwidth"].is_array() {
        probe::parse(text).map(Box::new).map(Saved::Probe)
    } else if fields["device"].is_object() && fields["kernels"].is_array() {
        document::ensure_version(text, tune::report::FORMAT_VERSION)?;
        let mut report: tune::report::Report = serde_json::from_str(text)?;
        // Older results have no summary.
        report.summary = tune::report::Summary::of(&report, report.summary.measured());
        Ok(Saved::Tuned(Box::new(report)))
    } else {
        bail!(
            "it is not a result of tune or probe. sweep, explain, inspect and occupancy take --html themselves"
        )
    }
}
