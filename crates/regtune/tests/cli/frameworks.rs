//! Capturing a program that launches through libraries and frameworks, on the fake driver.

use crate::fake_gpu::{OnFakeGpu, framework_workspace};
use crate::support::{Outcome, Run, Workspace, kernel};
use serde_json::{Value, json};
use std::fs;

const BLAS: &str = "site-packages/libblas.so.13";
const XLA: &str = "site-packages/xla_cuda_plugin.so";
const TRITON: &str = "site-packages/libtriton.so";
const OWN: &str = "build/libown.so";

const INDUCTORS_FILE: &str = "/cache/4h/c4huglvjkwrd3twowxpfh5k4yd7wgdgxqwtp74qzkefenpbpmdme.py";
const KERNELS: &str = r#"
extern "C" __global__ void first(int *data, int step) { *data += step * FACTOR; }
extern "C" __global__ void second(int *data, int step) { *data -= step; }
"#;

/// It has the kernels as `lined.cubin` and `other.cubin`, which hold their PTX, and in two files that do not.
fn workspace(source_name: &str) -> Workspace {
    let workspace = framework_workspace();
    workspace.write("k.cu", format!("#line 1 \"{source_name}\"{KERNELS}"));
    for flags in [
        "-DFACTOR=2 -cubin -lineinfo -o lined.cubin",
        "-DFACTOR=3 -cubin -lineinfo -o other.cubin",
        "-DFACTOR=2 -cubin -o bare.cubin",
        "-DFACTOR=2 -fatbin -o bare.fatbin",
    ] {
        workspace.nvcc(&format!("k.cu -gencode arch=compute_90,code=sm_90 {flags}"));
    }
    workspace
}

fn capture(workspace: &Workspace, arguments: &str) -> Outcome {
    workspace.regtune(&format!("capture --output saved {arguments}")).on_fake_gpu().run()
}

fn providers(workspace: &Workspace) -> Vec<Value> {
    let manifest: Value =
        serde_json::from_slice(&fs::read(workspace.path("saved/capture.json")).unwrap()).unwrap();
    manifest["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kernel| kernel["loaded"]["provider"].clone())
        .collect()
}

fn reason(report: &Value, name: &str) -> String {
    kernel(report, name)["reason"].as_str().unwrap().into()
}

#[test]
fn a_librarys_kernels_take_no_place_and_get_no_remedy() {
    let workspace = workspace("k.cu");
    for code in ["bare.cubin", "bare.fatbin"] {
        let program = format!("-- ./framework {BLAS} {code} first 90 {OWN} lined.cubin second 10");
        for choice in ["--top 1", "--top 1 --kernel ."] {
            let report = capture(&workspace, &format!("--json {choice} {program}")).json();
            assert_eq!(kernel(&report, "second")["recorded_launches"], 1);
            assert_eq!(kernel(&report, "first")["library"], "libblas");
        }
        let text = capture(&workspace, &program).succeeded().stdout;
        assert!(
            text.contains("90% of the GPU time, in 1 kernel (libblas 90%).") && !text.contains("first"),
            "{text}"
        );
        assert_eq!(
            reason(&capture(&workspace, &format!("--json --kernel first {program}")).json(), "first"),
            "it comes ready-made with libblas, an installed library, and has no PTX for sm_90"
        );
    }
    let text = capture(&workspace, &format!("-- ./framework {BLAS} bare.cubin first 1")).succeeded().stdout;
    assert!(text.contains("100% of the GPU time"), "{text}");
}

#[test]
fn the_users_own_kernels_without_ptx_keep_their_remedy() {
    let workspace = workspace("k.cu");
    // Triton is installed too, but ships no kernels.
    let program = format!("./framework {OWN} bare.fatbin first 1 {TRITON} bare.cubin second 1");
    let report = capture(&workspace, &format!("--json -- {program}")).json();
    assert!(reason(&report, "first").contains("Build with -arch=sm_90"), "{report}");
    assert!(reason(&report, "second").contains("pass -lineinfo"), "{report}");
}

#[test]
fn candidates_of_autotuning_are_not_the_programs_kernels() {
    for (launcher, source, provider) in [
        (TRITON, INDUCTORS_FILE, json!("inductor")),
        (XLA, "k.cu", json!("xla")),
        (TRITON, "app.py", Value::Null),
    ] {
        let workspace = workspace(source);
        let script = format!(
            "choice=$JAX_COMPILATION_CACHE_DIR/choice
            [ -e $choice ] || candidates='{launcher} other.cubin first 500 {launcher} lined.cubin first 10'
            touch $choice; ./framework $candidates {launcher} lined.cubin first 10"
        );
        workspace.write_script("cold", &script);
        let report = capture(&workspace, "--json -- ./cold").json();
        assert_eq!(providers(&workspace), [provider]);
        let first = kernel(&report, "first");
        assert_eq!((&first["launches"], &first["recorded_launches"]), (&json!(5), &json!(1)));
        workspace.assert_nothing_is_left_behind();
    }
}

#[test]
fn nor_are_those_that_inductor_tries_in_every_run() {
    let workspace = workspace(INDUCTORS_FILE);
    let program = format!("./framework {TRITON} other.cubin first 500 {TRITON} lined.cubin first 10");
    let report = capture(&workspace, &format!("--json -- {program}")).json();
    let [only] = &report["kernels"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&only["shapes"][0]["grid"][0], &only["recorded_launches"]), (&json!(10), &json!(1)));
}

#[test]
fn a_framework_that_tunes_anew_in_every_run_is_not_told_to_fix_a_seed() {
    let workspace = workspace("k.cu");
    workspace
        .write_script("anew", &format!("echo >> runs; ./framework {XLA} lined.cubin first $(wc -l < runs)"));
    let reason = reason(&capture(&workspace, "--json -- ./anew").json(), "first");
    assert!(reason.contains("JAX's compilation cache") && !reason.contains("seed"), "{reason}");
}

#[test]
fn xla_is_asked_for_line_information_beside_the_users_flags() {
    let workspace = workspace("k.cu");
    workspace.write_script("jax", &format!("echo $XLA_FLAGS > flags; ./framework {XLA} bare.cubin first 1"));
    let mut command = workspace.regtune("capture --json --output saved -- ./jax");
    let report = command.env("XLA_FLAGS", "--xla_dump_to=x").on_fake_gpu().run().json();
    let flags = fs::read_to_string(workspace.path("flags")).unwrap();
    assert_eq!(flags, "--xla_dump_to=x --xla_gpu_generate_line_info=true\n");
    assert!(reason(&report, "first").contains("in XLA_FLAGS"), "{report}");
}
