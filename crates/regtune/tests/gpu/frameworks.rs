//! Programs in Python. They need PyTorch, Triton, CuPy and numba-cuda.

use crate::support::{Outcome, Run, Workspace, kernel};
use crate::{assert_measured, gpu_arch, variants};
use serde_json::Value;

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

#[test]
#[ignore = "needs a GPU"]
fn a_profiler_that_starts_later_is_refused_and_costs_no_launch() {
    let outcome =
        workspace().regtune("capture --json --show-output -o saved -- python3 app.py profiler").run();
    assert!(outcome.stderr.contains("CUPTI_ERROR_MULTIPLE_SUBSCRIBERS"), "{}", outcome.stderr);
    assert_eq!(outcome.json()["kernels"][0]["launches"], 100);
}
