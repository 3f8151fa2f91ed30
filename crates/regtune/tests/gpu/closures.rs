//! Lambdas and functors: under a project's own launcher, under Thrust, and under Kokkos.

use crate::support::{Run, Workspace, toolkit};
use crate::{build_command, gpu_arch};
use serde_json::Value;

/// The kernel whose lambda or functor is on the line with these words.
#[track_caller]
fn kernel_at<'a>(report: &'a Value, source: &str, words: &str) -> &'a Value {
    let line = source.lines().position(|line| line.contains(words)).unwrap() + 1;
    let is_there = |kernel: &&Value| kernel["source"] == format!("app.cu:{line}");
    let found = report["kernels"].as_array().unwrap().iter().find(is_there);
    found.unwrap_or_else(|| panic!("no kernel at line {line} in {report:#}"))
}

#[track_caller]
fn assert_confirmed_with(kernel: &Value, setting: &str) {
    assert!(
        kernel["confirmed"] == true && !kernel["settings"][setting].is_null(),
        "no {setting} in {kernel:#}"
    );
}

/// What the program prints for each size, after `change`.
#[track_caller]
fn outputs(workspace: &Workspace, change: &str, build: &str, sizes: &[&str]) -> Vec<String> {
    workspace.command("sh").args(["-c", &format!("{change} && {build}")]).run().succeeded();
    sizes.iter().map(|size| workspace.command("./app").arg(size).run().succeeded().stdout).collect()
}

/// The report, once the patch has given the original's output at two sizes.
#[track_caller]
fn tuned_and_checked(source: &str, levers: &str) -> Value {
    let (workspace, build, sizes) =
        (Workspace::new(), build_command("--extended-lambda"), ["8388608", "100003"]);
    workspace.write("app.cu", source);
    let expected = outputs(&workspace, "true", &build, &sizes);
    let arguments = format!(
        "tune --json --min-share 2 --only {levers} --budget 10s --build '{build}' --patch fast.patch -- ./app"
    );
    let report = workspace.regtune(&arguments).run().json();
    assert_eq!(outputs(&workspace, "patch -p1 < fast.patch", &build, &sizes), expected);
    report
}

#[test]
#[ignore = "needs a GPU"]
fn lambdas_under_one_launcher_each_get_their_own_settings() {
    const SOURCE: &str = include_str!("programs/closures.cu");
    let report = tuned_and_checked(SOURCE, "shape,unroll");
    let [scale, gather] = ["3 * in[i]", "(int row)"].map(|words| kernel_at(&report, SOURCE, words));
    assert_confirmed_with(scale, "block");
    assert_confirmed_with(gather, "unroll");
    assert!(
        scale["settings"]["unroll"].is_null() && scale["settings"]["block"] != gather["settings"]["block"]
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_lambda_prepares_a_divisor_that_it_captures_last() {
    const SOURCE: &str = include_str!("programs/captured_divisor.cu");
    let report = tuned_and_checked(SOURCE, "divisors --force-edits");
    let kernel = kernel_at(&report, SOURCE, "(int cell)");
    assert!(kernel["patched"] == true && kernel["reason"].to_string().contains("divisors"), "{kernel:#}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_lambda_under_thrust_is_unrolled() {
    const SOURCE: &str = include_str!("programs/thrust.cu");
    let report = tuned_and_checked(SOURCE, "unroll");
    assert_confirmed_with(kernel_at(&report, SOURCE, "(unsigned own)"), "unroll");
}

/// None, with a word on why, where no Kokkos is given.
fn kokkos_build() -> Option<String> {
    let Ok(home) = std::env::var("KOKKOS_HOME") else {
        eprintln!("SKIPPED: set KOKKOS_HOME to a Kokkos that is installed with its CUDA back end");
        return None;
    };
    let (cuda, arch) = (toolkit().display().to_string(), gpu_arch());
    let flags = format!("-std=c++17 -O2 -arch={arch} --extended-lambda -I{home}/include");
    let libraries = format!("-L{home}/lib -L{home}/lib64 -L{cuda}/lib -lkokkoscore -lcuda -ldl");
    Some(format!("PATH={cuda}/bin:$PATH {home}/bin/nvcc_wrapper {flags} app.cu {libraries} -o app"))
}

#[test]
#[ignore = "needs a GPU, and KOKKOS_HOME"]
fn kokkos_policies_get_tiles_teams_and_bounds_and_a_sum_keeps_its_order() {
    const SOURCE: &str = include_str!("programs/kokkos.cpp");
    let Some(build) = kokkos_build() else { return };
    let (workspace, sizes) = (Workspace::new(), ["2048", "333"]);
    workspace.write("app.cu", SOURCE);
    let expected = outputs(&workspace, "true", &build, &sizes);
    let arguments = format!(
        "tune --json --min-share 0.5 --only tile,team,registers --build '{build}' --patch fast.patch -- ./app"
    );
    let report = workspace.regtune(&arguments).run().json();
    let at = |words| kernel_at(&report, SOURCE, words);

    for words in ["\"smooth\"", "\"least\"", "for_cells(n, KOKKOS_LAMBDA", "operator()"] {
        assert_confirmed_with(at(words), "tile");
    }
    assert_eq!(at("\"smooth\"")["label"], "smooth");
    // A tile is timed in the program, and changes no byte that is read or written.
    let limit = &at("\"smooth\"")["limit"];
    assert!(limit["bytes"].as_u64() > Some(0) && limit["is_limited_by_block_size"] == true, "{limit:#}");
    assert!(limit["after"].is_null() || limit["after"]["bytes"] == limit["bytes"], "{limit:#}");
    assert_confirmed_with(at("\"rows\""), "team");
    assert_confirmed_with(at("\"crowded\""), "launch_bounds");
    let sum = at("\"sum\"");
    assert!(
        sum["settings"]["tile"].is_null() && sum["notes"].to_string().contains("needs --tolerance"),
        "{sum:#}"
    );
    assert_eq!(outputs(&workspace, "patch -p1 < fast.patch", &build, &sizes), expected);
}

#[test]
#[ignore = "needs a GPU, and KOKKOS_HOME"]
fn a_kokkos_sum_gets_a_tile_under_a_tolerance() {
    const SOURCE: &str = include_str!("programs/kokkos.cpp");
    let Some(build) = kokkos_build() else { return };
    let workspace = Workspace::new();
    workspace.write("app.cu", SOURCE);
    let arguments =
        format!("tune --json --kernel ^sum$ --only tile --tolerance 1e-9 --build '{build}' -- ./app");
    let report = workspace.regtune(&arguments).run().json();
    assert_confirmed_with(kernel_at(&report, SOURCE, "\"sum\""), "tile");
    assert_eq!(report["kernels"].as_array().unwrap().len(), 1);
    assert_eq!(report["comparison"]["is_exact"], false);
}
