//! A launch is replayed under the conditions that it had in the program, and all that it writes is checked.

use crate::support::{Run, Workspace, kernel};
use crate::{built_with, gpu_arch, tune_all};
use serde_json::Value;

fn built(source: &str) -> Workspace {
    built_with(source, &format!("-arch={} -lcuda", gpu_arch()))
}

fn has_hopper_features() -> bool {
    gpu_arch()[3..].parse::<u32>().unwrap() >= 90
}

/// These kernels are too small to have variants. Returns how the launch was measured.
#[track_caller]
fn judged<'a>(report: &'a Value, name: &str) -> &'a Value {
    let kernel = kernel(report, name);
    assert!(kernel["verdict"] == "faster" || kernel["verdict"] == "keep", "{name}: {}", kernel["reason"]);
    let measured = &kernel["measured"][0];
    assert!(measured["verification"]["written_bytes"].is_u64(), "{name}: {measured}");
    measured
}

#[track_caller]
fn poisoned_bytes(report: &Value, name: &str) -> u64 {
    judged(report, name)["verification"]["poisoned_bytes"].as_u64().unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn stores_of_matrices_and_bulk_copies_are_checked() {
    if !has_hopper_features() {
        return;
    }
    let workspace = built(include_str!("programs/replay/wide_stores.cu"));
    let report = tune_all(&workspace, "./app");
    for name in ["product", "bulk_copy", "in_arena"] {
        assert_eq!(poisoned_bytes(&report, name), 4 * 256 * 256, "{name}");
    }
    assert_eq!(poisoned_bytes(&tune_all(&workspace, "./app adds"), "product"), 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_store_through_a_tensor_map_is_checked() {
    if has_hopper_features() {
        let report = tune_all(&built(include_str!("programs/replay/tma_store.cu")), "./app");
        assert_eq!(poisoned_bytes(&report, "tiles"), 4 * 6144 * 6144);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn clusters_that_no_launch_names() {
    if has_hopper_features() {
        let report = tune_all(&built(include_str!("programs/replay/cluster_attribute.cu")), "./app");
        judged(&report, "wide");
        judged(&report, "by_function");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_runs_in_its_streams_context() {
    let workspace = built(include_str!("programs/replay/stream_context.cu"));
    for program in ["./app", "./app none"] {
        judged(&tune_all(&workspace, program), "slow");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn memory_from_a_graph_beside_one_or_write_combined() {
    let report = tune_all(&built(include_str!("programs/replay/untracked_memory.cu")), "./app");
    for name in ["beside_capture", "from_graph", "write_combined"] {
        judged(&report, name);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn released_contexts_renewed_memory_and_an_access_window() {
    let report = tune_all(&built(include_str!("programs/replay/lifetimes.cu")), "./app");
    for name in ["first_life", "second_life", "reallocated", "windowed"] {
        judged(&report, name);
        let kernel = kernel(&report, name);
        assert_eq!(kernel["launches"], 20, "{name}");
        assert_eq!(kernel["notes"].to_string().contains("L2 access window"), name == "windowed");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_green_context_gives_the_replay_its_sms() {
    let report = tune_all(&built(include_str!("programs/replay/green_context.cu")), "./app");
    eprintln!("{}", judged(&report, "work"));
    assert!(kernel(&report, "work")["notes"].to_string().contains("timed on 16 SMs"), "{report:#}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_moves_registers_between_warps_gets_no_cap() {
    if gpu_arch() != "sm_90" {
        return;
    }
    let flags = "-gencode arch=compute_90a,code=sm_90a -gencode arch=compute_90a,code=compute_90a";
    let workspace = built_with(include_str!("programs/replay/setmaxnreg.cu"), flags);
    let report = workspace.regtune("tune --json -- ./app").run().json();
    let kernel = kernel(&report, "specialised");
    assert!(kernel["verdict"] == "faster" || kernel["verdict"] == "keep", "{kernel:#}");
    for variant in crate::variants(kernel) {
        assert!(variant["registers"] == 168 && variant["status"] == "verified", "{variant:#}");
    }
}
