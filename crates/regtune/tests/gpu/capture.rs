//! Capturing real programs through the real driver and CUPTI.

use crate::support::{Run, kernel, toolkit};
use crate::{assert_measured, assert_verdict, built, built_with, gpu_arch};

const REPEATS: &str = include_str!("programs/repeats.cu");

fn checksums(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.starts_with("checksum")).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn the_program_runs_twice_and_computes_what_it_always_does() {
    let workspace = built(include_str!("../../../../examples/navier_stokes.cu"));
    let alone = workspace.command("./app").args(["512", "20"]).run().succeeded();
    let tuned = workspace.regtune("tune --json --show-output -- ./app 512 20").run();
    assert_eq!(checksums(&tuned.stderr), checksums(&alone.stdout).repeat(2));
    let report = tuned.json();
    let momentum = kernel(&report, "momentum");
    assert_measured(momentum);
    assert!(
        momentum["launches"] == 23 && momentum["compiler"].is_null() && momentum["confirmed"] == false,
        "{momentum:#}"
    );
    // Two doubles for each cell outside the obstacle.
    assert_eq!(momentum["measured"][0]["verification"]["written_bytes"], 2 * 8 * (512 * 512 - 32 * 32));
    workspace.assert_nothing_is_left_behind();
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_with_nothing_to_gain_is_kept() {
    let workspace = built(include_str!("../../../../examples/saxpy.cu"));
    let text = workspace.regtune("tune --stop-after 10 -- ./app 1000000 100000000").run().succeeded().stdout;
    assert!(text.contains("saxpy: keep its") && text.contains("stopped early"), "{text}");
}

#[test]
#[ignore = "needs a GPU"]
fn code_that_nvdisasm_cannot_read_is_measured_and_does_not_pass_for_clean() {
    let workspace = built(REPEATS);
    workspace.write_script("other/bin/nvdisasm", "echo 'nvdisasm fatal : unknown format' >&2; exit 1");
    // The tools are taken from the toolkit that has nvcc.
    workspace.write_script("other/bin/nvcc", &format!("exec {}/bin/nvcc \"$@\"", toolkit().display()));
    let mut tune = workspace.regtune("tune --json --only registers -- ./app");
    let report = tune.env("CUDA_HOME", workspace.path("other")).env("CUDA_PATH", toolkit()).run().json();
    let kernel = kernel(&report, "repeats");
    assert_measured(kernel);
    let notes = kernel["notes"].to_string();
    assert!(notes.contains("not checked for findings") && notes.contains("unknown format"), "{notes}");
}

#[test]
#[ignore = "needs a GPU"]
fn code_from_another_compiler_has_that_effect_measured_apart() {
    let workspace = built_with(REPEATS, "-arch=compute_75");
    let report = workspace.regtune("tune --json -- ./app").run().json();
    let kernel = kernel(&report, "repeats");
    assert_measured(kernel);
    assert!(
        kernel["compiler"]["built_by"] == "the driver's compiler" && kernel["compiler"]["speedup"].is_f64(),
        "{kernel:#}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_program_without_ptx_is_told_the_flag_unless_regtune_builds_it() {
    let workspace = built_with(REPEATS, "-arch=native");
    let outcome = workspace.regtune("tune --json --show-output -- ./app").run();
    assert_eq!(checksums(&outcome.stderr).len(), 1);
    assert_verdict(kernel(&outcome.json(), "repeats"), "skipped", &format!("-arch={}", gpu_arch()));

    let report =
        workspace.regtune("tune --json --only registers --nvcc-flags -arch=native app.cu").run().json();
    assert_measured(kernel(&report, "repeats"));
    assert!(kernel(&report, "repeats")["compiler"].is_null(), "{report}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_program_that_does_not_wait_for_its_last_launches_is_still_ranked() {
    let source = "#include \"pressure.cuh\"\n__global__ void slow(float *x) { for (int i = 0; i < 999; ++i) x[thread_index()] += pressure(x + N, i); }\n\
                  int main() { float *x = to_device(std::vector<float>(2 * N, 1)); for (int i = 0; i < 99; ++i) { slow<<<BLOCKS, THREADS>>>(x); if (i == 9) cudaDeviceSynchronize(); } }";
    let report = built(source).regtune("capture --json -o saved -- ./app").run().json();
    assert_eq!(kernel(&report, "slow")["recorded_launches"], 1);
}

#[test]
#[ignore = "needs a GPU"]
fn a_program_that_crashes_or_launches_nothing_gets_a_message() {
    let source = "#include <cstdlib>\nint main(int argc, char **) { cudaFree(0); if (argc > 1) abort(); }";
    let workspace = built(source);
    workspace.regtune("capture --output saved -- ./app").run().refused(&["launched no kernel"]);
    workspace.regtune("tune -- ./app crash").run().refused(&["crashed with SIGABRT"]);
    assert!(!workspace.path("saved").exists());
    workspace.assert_nothing_is_left_behind();
}

#[test]
#[ignore = "needs a GPU"]
fn a_program_that_subscribes_to_cupti_first_gets_a_message() {
    let source = "#include <dlfcn.h>\nvoid ignore() {}\nint main(int, char **argv) { void *subscriber;\n\
                  ((int (*)(void **, void (*)(), void *))dlsym(dlopen(argv[1], RTLD_NOW), \"cuptiSubscribe\"))(&subscriber, ignore, nullptr);\n\
                  return cudaFree(nullptr); }";
    let workspace = built(source);
    let cupti = workspace.regtune("doctor --json").run().json()["found"]["cupti"]["path"].clone();
    let mut command = workspace.regtune("capture -o saved -- ./app");
    command.arg(cupti.as_str().unwrap()).run().refused(&["already uses CUPTI", "without its profiler"]);
}
