mod binaries;
mod compiling;
mod logs;
mod presentation;

use crate::support::Outcome;
use serde_json::Value;
use std::path::PathBuf;

/// The fields that scripts may rely on, whatever the input.
const CONTRACT: [&str; 7] =
    ["name", "arch", "registers", "shared_bytes", "stack_bytes", "spill_store_bytes", "spill_load_bytes"];

/// Real compiler output, shared with the tests of the readers.
fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../regtune-core/tests/data").join(name))
        .unwrap()
}

/// One line for each kernel, with the values of these fields.
fn fields(report: &Value, names: &[&str]) -> Vec<String> {
    let row = |kernel: &Value| {
        let values = names.iter().map(|&name| kernel.get(name).expect(name).to_string().replace('"', ""));
        values.collect::<Vec<_>>().join(" ")
    };
    report["kernels"].as_array().unwrap().iter().map(row).collect()
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

/// The rules of a kernel's findings, or of a report's own.
fn rules(owner: &Value) -> Vec<&str> {
    owner["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap()).collect()
}

#[track_caller]
fn json_with_status(outcome: Outcome, status: i32) -> Value {
    assert_eq!(outcome.status, Some(status), "{outcome:?}");
    serde_json::from_str(&outcome.stdout).unwrap()
}
