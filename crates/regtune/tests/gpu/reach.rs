//! Every kind of memory, launch and linking is replayed and verified, or skipped with its reason.

use crate::support::{Run, kernel};
use crate::{
    assert_all_measured, assert_measured, assert_verdict, built, built_with, gpu_arch, tune_all, variants,
};
use serde_json::Value;

fn with_driver() -> String {
    format!("-arch={} -lcuda", gpu_arch())
}

#[test]
#[ignore = "needs a GPU"]
fn each_kind_of_memory_and_pointer() {
    let workspace = built_with(include_str!("programs/memory.cu"), &with_driver());
    let report = tune_all(&workspace, "./app");
    assert_all_measured(
        &report,
        &[
            "on_managed",
            "on_pitched",
            "on_pool",
            "on_virtual",
            "on_host",
            "on_registered",
            "through_table",
            "through_variable",
            "to_managed_variable",
            "through_initialised",
            "to_stored_variable",
        ],
    );
    assert_verdict(kernel(&report, "disguised"), "skipped", "--all-memory");
    let report = workspace
        .regtune("tune --json --only registers --kernel disguised --all-memory -- ./app")
        .run()
        .json();
    assert_measured(kernel(&report, "disguised"));
}

#[test]
#[ignore = "needs a GPU"]
fn textures_and_surfaces() {
    let report = tune_all(&built(include_str!("programs/textures.cu")), "./app");
    assert_all_measured(
        &report,
        &["linear_texture", "pitched_texture", "array_texture", "writes_surface", "updates_surface"],
    );
    // One float a thread. A surface that is read and then written cannot be poisoned.
    for name in ["writes_surface", "updates_surface"] {
        assert_eq!(
            kernel(&report, name)["measured"][0]["verification"]["poisoned_bytes"],
            4 * 64 * 256,
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn each_kind_of_launch() {
    let report = tune_all(&built_with(include_str!("programs/launches.cu"), &with_driver()), "./app");
    assert_all_measured(&report, &["extended", "packed", "from_threads", "large_shared", "three_shapes"]);
    if gpu_arch()[3..].parse::<u32>().unwrap() >= 90 {
        assert_all_measured(&report, &["clustered"]);
    }
    // It is replayed, but no variant may change how many of its blocks are resident.
    let cooperative = kernel(&report, "cooperative");
    let (as_is, others) = variants(cooperative).split_first().unwrap();
    let keeps_residency = |own: &Value| own["blocks_per_sm"] == as_is["blocks_per_sm"];
    assert!(
        as_is["status"] == "verified"
            && others.iter().all(|own| keeps_residency(own) || own["status"] == "cannot_launch"),
        "{cooperative:#}"
    );
    // Its first launch, never recorded, is cooperative and as large as can be.
    let (as_is, others) = variants(kernel(&report, "fills_gpu")).split_first().unwrap();
    let fewer: Vec<_> = others
        .iter()
        .filter(|variant| variant["blocks_per_sm"].as_u64() < as_is["blocks_per_sm"].as_u64())
        .collect();
    assert!(
        !fewer.is_empty() && fewer.iter().all(|variant| variant["status"] == "cannot_launch"),
        "{others:?}"
    );
    // Its last launch, never recorded, has 512 threads.
    for variant in variants(kernel(&report, "three_shapes")) {
        let bounds = &variant["settings"]["launch_bounds"];
        assert!(
            variant["registers"].as_u64().unwrap() <= 128 && (bounds.is_null() || bounds[0] == 512),
            "{variant:#}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn graphs_are_recorded_without_changing_what_they_compute() {
    let workspace = built(include_str!("programs/graphs.cu"));
    let checksum = workspace.command("./app").run().succeeded().stdout;
    let outcome = workspace.regtune("tune --json --only registers --show-output -- ./app").run();
    assert_eq!(outcome.stderr.matches(&checksum).count(), 2, "{}", outcome.stderr);
    let report = outcome.json();
    assert_all_measured(
        &report,
        &["first_captured", "side_branch", "last_captured", "graph_updated", "node_updated"],
    );
    assert_eq!(kernel(&report, "last_captured")["launches"], 16);
    assert_verdict(kernel(&report, "in_child"), "skipped", "child graph");
    assert_verdict(kernel(&report, "with_scratch"), "skipped", "allocates memory");
}

#[test]
#[ignore = "needs a GPU"]
fn a_shared_library_that_is_opened_at_run_time() {
    let loader = "#include <dlfcn.h>\nint main() { return ((int (*)())dlsym(dlopen(\"./library.so\", RTLD_NOW), \"main\"))(); }";
    let workspace = built(loader);
    workspace.write("library.cu", include_str!("programs/repeats.cu"));
    workspace.nvcc(&format!("-arch={} -shared -Xcompiler -fPIC library.cu -o library.so", gpu_arch()));
    assert_measured(kernel(&tune_all(&workspace, "./app"), "repeats"));
}

#[test]
#[ignore = "needs a GPU"]
fn relocatable_code_and_what_cannot_be_replayed() {
    let workspace = built("int main() {}");
    workspace.write("app.cu", include_str!("programs/linked.cu"));
    workspace.write("helper.cu", include_str!("programs/linked_helper.cu"));
    let flags = format!("-arch={} -rdc=true app.cu helper.cu -o app", gpu_arch());
    workspace.nvcc(&flags);
    let report = tune_all(&workspace, "./app");
    assert_all_measured(&report, &["calls_across"]);
    assert_verdict(kernel(&report, "launches_children"), "skipped", "launches kernels from the device");
    assert_verdict(kernel(&report, "indirect"), "skipped", "function pointer");

    let build = format!("{}/bin/nvcc {flags}", crate::support::toolkit().display());
    let mut command =
        workspace.regtune("tune --json --only registers,restrict,shape --kernel calls_across --build");
    let report = command.args([&build, "--", "./app"]).run().json();
    assert_measured(kernel(&report, "calls_across"));
    assert_eq!(kernel(&report, "calls_across")["source"], "app.cu:9");
}

#[test]
#[ignore = "needs a GPU"]
fn nvrtc_with_ptx_and_with_a_cubin() {
    let libraries = crate::support::toolkit().join("lib64");
    let flags = format!("{} -lnvrtc -Xlinker -rpath={}", with_driver(), libraries.display());
    let workspace = built_with(include_str!("programs/run_time.cu"), &flags);
    workspace.write("kernel.cu", include_str!("programs/kernel.cu"));
    for form in ["ptx", "cubin"] {
        assert_all_measured(
            &tune_all(&workspace, &format!("./app {form} -arch={}", gpu_arch())),
            &["crowded"],
        );
    }
}
