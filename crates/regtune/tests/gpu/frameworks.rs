//! Programs in Python. They need PyTorch, Triton, CuPy, numba-cuda and JAX.

use crate::support::{Outcome, Run, Workspace, kernel};
use crate::{assert_measured, assert_verdict, gpu_arch, variants};
use serde_json::Value;
use std::fs;

/// As in the program.
const STEPS: u64 = 6;

fn workspace() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("app.py", include_str!("programs/frameworks.py"));
    workspace.write("kernel.cu", include_str!("programs/kernel.cu"));
    workspace
}

fn tune(framework: &str, variables: &[(&str, &str)]) -> Outcome {
    let workspace = workspace();
    let mut command =
        workspace.regtune("tune --json --only registers,shared-spilling --kernel crowded -- python3 app.py");
    command.arg(framework).envs(variables.iter().copied()).run()
}

/// The kernel's cap is so tight that it spills most of its values, so any GPU gains without it.
#[track_caller]
fn assert_cap_is_lifted(framework: &str, keyword: &str, place: &str) -> Value {
    let kernel = kernel(&tune(framework, &[("CUPY_COMPILE_WITH_PTX", "0")]).json(), "crowded").clone();
    assert_measured(&kernel);
    assert!(kernel["language"] == framework && kernel["verdict"] == "faster", "{kernel}");
    let lines = kernel["paste"].as_array().unwrap();
    let is_own = |line: &Value| {
        line["text"].as_str().unwrap().starts_with(keyword)
            && [place, "remove"].contains(&line["place"].as_str().unwrap())
    };
    assert!(!lines.is_empty() && lines.iter().all(is_own), "{lines:?}");
    kernel
}

#[test]
#[ignore = "needs a GPU"]
fn triton_gets_maxnreg() {
    let kernel = assert_cap_is_lifted("triton", "maxnreg=", "triton_launch");
    assert!(
        variants(&kernel).iter().all(|variant| variant["settings"]["launch_bounds"].is_null()),
        "{kernel}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn numba_gets_max_registers() {
    assert_cap_is_lifted("numba", "max_registers=", "numba_decorator");
}

#[test]
#[ignore = "needs a GPU"]
fn cupy_gets_its_options() {
    assert_cap_is_lifted("cupy", "options=('--maxrregcount=", "cupy_kernel");
    let report = tune("cupy", &[]).json();
    assert_measured(kernel(&report, "crowded"));
    assert!(kernel(&report, "crowded")["notes"].to_string().contains("drops any --maxrregcount"), "{report}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_pytorch_extension_inside_a_graph() {
    let number = gpu_arch()[3..].parse::<u32>().unwrap();
    let list = format!("{}.{}+PTX", number / 10, number % 10);
    assert_measured(kernel(&tune("extension", &[("TORCH_CUDA_ARCH_LIST", &list)]).json(), "crowded"));
}

/// Tunes with caches that start empty. Returns the report, as JSON and as text.
fn tune_cold(framework: &str) -> (Value, String) {
    let workspace = workspace();
    let mut command = workspace.regtune("tune --save report.json --budget 5s --top 4 -- python3 app.py");
    for cache in ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"] {
        command.env(cache, workspace.path(cache));
    }
    let text = command.arg(framework).run().succeeded().stdout;
    println!("{text}");
    (serde_json::from_slice(&fs::read(workspace.path("report.json")).unwrap()).unwrap(), text)
}

/// A candidate of autotuning would have more launches than the program has steps.
#[track_caller]
fn assert_generated_kernels_get_verdicts(framework: &str, language: &str) -> Value {
    let (report, text) = tune_cold(framework);
    let kernels = report["kernels"].as_array().unwrap();
    assert!(!kernels.is_empty());
    for kernel in kernels {
        assert!(kernel["language"] == language && kernel["verdict"] == "keep", "{kernel}");
        assert!(kernel["launches"] == STEPS && kernel["measured"][0]["verification"].is_object(), "{kernel}");
    }
    assert!(text.contains("offers no way to set the registers"));
    for advice in ["maxnreg", "__launch_bounds__", "lineinfo", "seed", "--build", "Advice", "regtune explain"]
    {
        assert!(!text.contains(advice), "{advice}");
    }
    report
}

#[test]
#[ignore = "needs a GPU"]
fn torch_compile_with_cold_caches() {
    let report = assert_generated_kernels_get_verdicts("compile", "inductor");
    assert_eq!(report["kernels"].as_array().unwrap().len(), 4);
    let libraries = report["libraries"].to_string();
    assert!(libraries.contains("libcublas") && libraries.contains("libtorch_cuda"), "{libraries}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_reduction_that_inductor_tunes_in_every_run() {
    let report = assert_generated_kernels_get_verdicts("reduction", "inductor");
    // Only `rand` is left of PyTorch's own kernels, and not the one that empties the cache.
    assert_eq!(report["other_kernels"], 1);
}

#[test]
#[ignore = "needs a GPU"]
fn torch_compile_with_max_autotune() {
    assert_generated_kernels_get_verdicts("max_autotune", "inductor");
}

#[test]
#[ignore = "needs a GPU"]
fn jax_with_cold_caches() {
    assert_generated_kernels_get_verdicts("jax", "xla");
}

#[test]
#[ignore = "needs a GPU"]
fn tritons_own_autotuning_leaves_only_its_choice() {
    let (report, _) = tune_cold("autotune");
    let [kernel] = &report["kernels"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(kernel["language"] == "triton" && kernel["launches"] == STEPS, "{kernel}");
    assert!(kernel["measured"][0]["verification"].is_object(), "{kernel}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_librarys_kernel_that_is_named_gets_the_true_reason() {
    let report = workspace().regtune("tune --json --kernel elementwise -- python3 app.py eager").run().json();
    assert_verdict(kernel(&report, "elementwise"), "skipped", "ready-made with libtorch_cuda");
}

#[test]
#[ignore = "needs a GPU"]
fn a_profiler_that_starts_later_is_refused_and_costs_no_launch() {
    let outcome =
        workspace().regtune("capture --json --show-output -o saved -- python3 app.py profiler").run();
    assert!(outcome.stderr.contains("CUPTI_ERROR_MULTIPLE_SUBSCRIBERS"), "{}", outcome.stderr);
    assert_eq!(outcome.json()["kernels"][0]["launches"], 100);
}
