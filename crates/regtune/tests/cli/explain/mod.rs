//! `regtune explain`, with the pinned nvcc, ptxas and nvdisasm.

mod agreement;
mod inputs;
mod libraries;
mod questions;
mod report;
mod rules;

use crate::support::{Outcome, Run, Workspace};
use crate::toolkits;
use serde_json::Value;
use std::path::{Path, PathBuf};

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// Registers differ between toolkits, so these tests ignore the machine's own.
fn pinned() -> PathBuf {
    toolkits::folders()[0].clone()
}

fn explain(workspace: &Workspace, arguments: &str) -> Outcome {
    workspace.regtune(&format!("explain {arguments}")).env("CUDA_HOME", pinned()).run()
}

/// What one of the toolkit's programs prints.
fn tool(workspace: &Workspace, name: &str, arguments: &str) -> String {
    let mut command = workspace.command(pinned().join("bin").join(name));
    command.args(shlex::split(arguments).unwrap()).run().succeeded().stdout
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The rule and line of each finding of a kernel. An unknown line is 0.
fn findings(kernel: &Value) -> Vec<(&str, u64)> {
    let findings = list(&kernel["findings"]).iter();
    findings
        .map(|finding| (finding["rule"].as_str().unwrap(), finding["line"].as_u64().unwrap_or(0)))
        .collect()
}
