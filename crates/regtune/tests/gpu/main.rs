//! The tests that need a GPU. `make test-gpu` runs them. None asserts a speed.

mod builds;
mod capture;
mod closures;
mod conditions;
mod edits;
mod frameworks;
mod generated;
mod limits;
mod occupancy;
mod parts;
mod patch;
mod probe;
mod proofs;
mod reach;
mod rejection;
#[path = "../support/mod.rs"]
mod support;
mod verification;

use serde_json::Value;
use std::process::Command;
use support::{Run, Workspace};

/// The first GPU's architecture, such as "sm_90".
fn gpu_arch() -> String {
    let mut query = Command::new("nvidia-smi");
    let capability =
        query.args(["--query-gpu=compute_cap", "--format=csv,noheader", "--id=0"]).run().succeeded().stdout;
    format!("sm_{}", capability.trim().replace('.', ""))
}

/// For `--build`, in a workspace with `app.cu`.
fn build_command(flags: &str) -> String {
    let arch = if flags.contains("-arch") { String::new() } else { format!("-arch={}", gpu_arch()) };
    format!("{0}/bin/nvcc -O2 {arch} {flags} -L{0}/lib app.cu -o app", support::toolkit().display())
}

/// A workspace with `source` built as `./app`.
fn built(source: &str) -> Workspace {
    built_with(source, &format!("-arch={}", gpu_arch()))
}

fn built_with(source: &str, flags: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("common.cuh", include_str!("../../../../examples/common.cuh"));
    workspace.write("pressure.cuh", include_str!("programs/pressure.cuh"));
    workspace.write("app.cu", source);
    workspace.nvcc(&format!("app.cu -o app {flags}"));
    workspace
}

/// Tunes the registers of every kernel that the program launches.
fn tune_all(workspace: &Workspace, program: &str) -> Value {
    workspace.regtune(&format!("tune --json --only registers --kernel . --top 30 -- {program}")).run().json()
}

/// Each kernel is measured, and all that it writes could be poisoned.
#[track_caller]
fn assert_all_measured(report: &Value, names: &[&str]) {
    let failures = names.iter().filter(|name| {
        let kernel = support::kernel(report, name);
        std::panic::catch_unwind(|| {
            assert_measured(kernel);
            let verification = &kernel["measured"][0]["verification"];
            assert!(verification["poisoned_bytes"].as_u64() > Some(0), "{name}: {verification}");
        })
        .is_err()
    });
    assert_eq!(failures.collect::<Vec<_>>(), [&""; 0]);
}

fn variants(kernel: &Value) -> &[Value] {
    kernel["variants"].as_array().unwrap()
}

/// The kernel got a verdict from measuring, and several variants computed what it does.
#[track_caller]
fn assert_measured(kernel: &Value) {
    assert!(
        kernel["verdict"] == "faster" || kernel["verdict"] == "keep",
        "{}: {}",
        kernel["name"],
        kernel["reason"]
    );
    let verified = variants(kernel)
        .iter()
        .filter(|variant| variant["status"] == "verified" && variant["speedup"].is_f64());
    assert!(verified.count() >= 3, "{kernel}");
    assert!(variants(kernel).iter().all(|variant| variant["status"] != "wrong_output"), "{kernel}");
}

#[track_caller]
fn assert_verdict(kernel: &Value, verdict: &str, phrase: &str) {
    assert!(
        kernel["verdict"] == verdict && kernel["reason"].as_str().unwrap().contains(phrase),
        "{kernel:#}"
    );
    assert!(kernel["speedup"].is_null() && kernel["paste"] == Value::Array(vec![]), "{kernel:#}");
}
