//! `regtune doctor`: which commands can run here, and how to get the rest.

mod parts;

use super::Status;
use crate::system::output::{self, known, table};
use crate::system::process;
use crate::tools::toolkit::Toolkit;
use anyhow::Result;
use parts::{Found, Part};
use regtune_gpu::DeviceInfo;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::PathBuf;

const FORMAT_VERSION: u32 = 1;

/// What each command cannot do without.
const NEEDS: [(&str, &[Part]); 11] = [
    ("inspect", &[]),
    ("occupancy", &[]),
    ("diff", &[]),
    ("check", &[]),
    ("report", &[]),
    ("sweep", &[Part::Ptxas]),
    ("explain", &[Part::Nvdisasm]),
    ("probe", &[Part::Driver, Part::Gpu]),
    ("capture", &[Part::Cupti, Part::Driver, Part::Gpu]),
    ("tune", &[Part::Ptxas, Part::Cupti, Part::Driver, Part::Gpu]),
    ("try", &[Part::Nvcc, Part::HostCompiler, Part::Ptxas, Part::Cupti, Part::Driver, Part::Gpu]),
];
const SOURCE_NEEDS: &[Part] = &[Part::Nvcc, Part::HostCompiler];

/// Say which tools and GPUs were found, which commands can run, and how to get the rest
#[derive(clap::Args)]
#[command(after_help = "Examples:
  regtune doctor
  regtune doctor --toolkit /usr/local/cuda-12.8
  regtune doctor --json | jq -r .found.nvcc.path")]
pub struct Arguments {
    /// The CUDA toolkit to look at
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    format_version: u32,
    version: &'static str,
    found: BTreeMap<Part, Option<Found>>,
    devices: Vec<DeviceInfo>,
    commands: Vec<Readiness>,
    /// What compiling a `.cu` file needs besides.
    source: Readiness,
    advice: Vec<String>,
}

#[derive(Serialize)]
struct Readiness {
    name: &'static str,
    ready: bool,
    missing: Vec<Part>,
}

pub fn run(arguments: Arguments) -> Result<Status> {
    process::supervise()?;
    let survey = parts::survey(&Toolkit::locate(arguments.toolkit.as_deref())?);
    let readiness = |(name, needs): (&'static str, &[Part])| {
        let missing: Vec<Part> = needs.iter().copied().filter(|part| survey.found[part].is_none()).collect();
        Readiness { name, ready: missing.is_empty(), missing }
    };
    let mut source = readiness((".cu files", SOURCE_NEEDS));
    if survey.is_ptxas_older_than_nvcc {
        source.ready = false;
        source.missing.push(Part::Ptxas);
    }
    let report = Report {
        format_version: FORMAT_VERSION,
        version: env!("CARGO_PKG_VERSION"),
        commands: NEEDS.map(readiness).into(),
        source,
        found: survey.found,
        devices: survey.devices,
        advice: survey.advice,
    };
    if arguments.json { output::json(&report) } else { output::text(&report.render()) }?;
    Ok(Status::Done)
}

impl Report {
    fn render(&self) -> String {
        let row = |(part, found): (&Part, &Option<Found>)| match found {
            Some(Found { version, path }) => {
                vec![part.label().into(), known(version.as_ref()), path.clone().unwrap_or_default()]
            }
            None => vec![part.label().into(), "missing".into(), String::new()],
        };
        let found = table(&["part", "found", "path"], &[], self.found.iter().map(row));
        let all = || self.commands.iter().chain([&self.source]);
        let ready: Vec<&str> = all().filter(|command| command.ready).map(|command| command.name).collect();
        let blocked = all().filter(|command| !command.ready).map(|Readiness { name, missing, .. }| {
            let missing: Vec<&str> = missing.iter().map(|part| part.label()).collect();
            format!("Not ready: {name} (needs {}).\n", missing.join(", "))
        });
        let advice: String = self.advice.iter().map(|advice| format!("\n{advice}\n")).collect();
        let blocked: String = blocked.collect();
        format!("regtune {}\n\n{found}\nReady: {}.\n{blocked}{advice}", self.version, ready.join(", "))
    }
}
