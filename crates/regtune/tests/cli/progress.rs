//! What `tune` shows while it runs, and when it is cut short.

use crate::fake_gpu::{self, OnFakeGpu};
use crate::support::{Outcome, Run, Workspace, toolkit, wait_until};
use serde_json::Value;
use std::fs::{self, File};
use std::process::Stdio;

const COMPILE: &str = "nvcc -arch=sm_90 -ptx k.cu";

/// The program's launches cannot be replayed, so `tune` gets to its report at once.
fn tune(options: &[&str], program: &str) -> Outcome {
    let workspace = fake_gpu::workspace();
    workspace.write("k.cu", "__global__ void k(int *x) { *x = 1; }\n");
    let mut command = workspace.regtune("tune");
    command.args(options).arg("--toolkit").arg(fake_gpu::fake_toolkit()).args(["--", "sh", "-c", program]);
    let path = format!("{}:{}", toolkit().join("bin").display(), std::env::var("PATH").unwrap());
    command.on_fake_gpu().env("PATH", path).run()
}

/// The lines that are not regtune's own.
fn printed(outcome: &Outcome) -> Vec<&str> {
    outcome.stderr.lines().filter(|line| !line.starts_with("regtune: ")).collect()
}

#[test]
fn the_output_of_build_and_program_is_shown_only_on_request() {
    let build = format!("echo building; echo a warning >&2; {COMPILE}");
    for (options, expected) in
        [(&[][..], &["result 12"][..]), (&["--build", &build], &["building", "a warning", "result 12"])]
    {
        assert_eq!(printed(&tune(options, "./app unloaded").succeeded()), [""; 0]);
        let shown = tune(&[options, &["--show-output"]].concat(), "./app unloaded").succeeded();
        assert_eq!(printed(&shown), expected);
        assert!(!shown.stdout.contains("result 12"));
    }
}

#[test]
fn only_the_command_that_failed_shows_its_output() {
    let build = format!("echo building; {COMPILE}");
    for (options, program, expected, phrase) in [
        (&["--build", "echo k.cu:1: oops >&2; false"][..], "./app", "k.cu:1: oops", "the build failed"),
        (&["--build", &build], "./app status", "result 12", "status 3"),
        (&[], "./app crash 2>&1 & wait; exit 4", "result 12", "status 4"),
        (&[], "printf 'usage: app N'", "usage: app N", "never started CUDA"),
    ] {
        let outcome = tune(options, program);
        outcome.refused(&[phrase]);
        assert!(printed(&outcome)[0] == expected && !printed(&outcome).contains(&"building"), "{outcome:?}");
    }
}

#[test]
fn of_long_output_the_end_is_shown() {
    let outcome = tune(&[], "seq 100000; false");
    let lines = printed(&outcome);
    assert_eq!((lines.len(), lines[199]), (200, "100000"));
    assert!(outcome.stderr.contains("--show-output shows all of it"));
}

/// Interrupts `tune` at its second kernel. This ptxas refuses the first, and never finishes the second.
fn interrupted(workspace: &Workspace, options: &str) -> Outcome {
    let ptxas = toolkit().join("bin/ptxas");
    let script = r#"case "$*" in *entry=hot*) exit 1;; *entry=rare*) sleep 600;; esac"#;
    workspace.write_script("slow/bin/ptxas", &format!("{script}\nexec '{}' \"$@\"", ptxas.display()));
    let log = workspace.path("log");
    let mut command = workspace.regtune(&format!("tune --toolkit slow {options} saved"));
    let child =
        command.on_fake_gpu().stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
    wait_until(|| fs::read_to_string(&log).unwrap().contains("tuning rare"));
    workspace.command("sh").args(["-c", &format!("kill -INT {}", child.id())]).run().succeeded();
    child.wait_with_output().unwrap().into()
}

#[test]
fn an_interrupted_run_prints_what_it_has_and_writes_no_file() {
    let workspace = fake_gpu::workspace();
    workspace.regtune("capture --min-share 0 -o saved -- ./app").on_fake_gpu().run().succeeded();
    let outcome = interrupted(&workspace, "--save tuned.json --html page.html");
    assert!(outcome.status == Some(130) && outcome.stdout.starts_with("Interrupted. "), "{outcome:?}");
    assert!(outcome.stdout.contains("\nhot: ") && !outcome.stdout.contains("rare"), "{outcome:?}");
    assert!(!workspace.path("tuned.json").exists() && !workspace.path("page.html").exists());

    let outcome = interrupted(&workspace, "--json --shard 1/1");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(
        outcome.status == Some(130) && report["interrupted"] == true && report["gpu_time_speedup"].is_null()
    );
    assert!(report["kernels"][0]["name"] == "hot" && report["other_kernels"] == 1, "{report:#}");
    assert!(!workspace.path("saved/shard-1-of-1.json").exists());
    workspace.assert_nothing_is_left_behind();
}
