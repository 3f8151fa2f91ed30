//! What `regtune try` settles without a replay.

use crate::fake_gpu::{self, OnFakeGpu};
use crate::support::{Run, Workspace, kernel, toolkit};
use serde_json::Value;
use std::fs;

const CAPTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/shards-format-1");
const PROGRAM: &str = include_str!("../data/shards-format-1/app.cu");
const STORE: &str = "host[threadIdx.x] = threadIdx.x;";

fn commit(workspace: &Workspace, files: &[(&str, &str)]) {
    for (name, text) in files {
        workspace.write(name, text);
        workspace.command("sh").args(["-c", "git init -q && git add \"$0\"", name]).run().succeeded();
    }
    let script = "git -c user.name=a -c user.email=a@example.org commit -qm a";
    workspace.command("sh").args(["-c", script]).run().succeeded();
}

/// The status and the report.
fn judge(workspace: &Workspace, arguments: &str) -> (i32, Value) {
    let toolkit = fake_gpu::fake_toolkit().display();
    let outcome =
        workspace.regtune(&format!("try --json --toolkit {toolkit} {arguments}")).on_fake_gpu().run();
    let report = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr));
    (outcome.status.unwrap(), report)
}

#[test]
fn arguments_that_cannot_work_are_refused_with_the_remedy() {
    let workspace = Workspace::new();
    for (arguments, phrase) in [
        ("", "give the program after --"),
        ("tmp -- ./app", "not both"),
        ("-- ./app", "give --build CMD"),
        ("a.diff b.diff --build make -- ./app", "at most one diff"),
        ("missing.diff --build make -- ./app", "cannot read missing.diff"),
    ] {
        workspace.regtune(&format!("try {arguments}")).run().refused(&[phrase]);
    }
}

#[test]
fn a_capture_does_not_vouch_for_what_its_replay_cannot_show() {
    let workspace = Workspace::new();
    let with_table = "static const int table[4] = {1, 2, 3, 4}; host[threadIdx.x] = table[threadIdx.x % 4];";
    let program = PROGRAM.replace(STORE, with_table);
    let files = [("app.cu", &*program), ("Makefile", "FLAGS = -O2\n"), ("README.md", "old\n")];
    commit(&workspace, &files);
    for (index, old, new, doubt) in [
        (0, "to_host<<<1, 32>>>", "to_host<<<1, 16>>>", "app.cu:11 may change what the host does"),
        (0, "to_host(float *host)", "to_host(float *__restrict__ host)", ""),
        (0, "void textured(cudaTextureObject_t", "void textured(unsigned", "changes its parameters"),
        (0, "3, 4}", "3, 5}", "changes the values of"),
        (1, "-O2", "--use_fast_math", "shows nothing of the edit to Makefile"),
        (2, "old", "new", ""),
    ] {
        let (name, text) = files[index];
        workspace.write(name, text.replace(old, new));
        let (status, report) = judge(&workspace, &format!("--html try.html {CAPTURE}"));
        assert_eq!(status, if doubt.is_empty() { 0 } else { 2 }, "{new}: {report:#}");
        assert!(report["doubts"].to_string().contains(doubt), "{new}: {report:#}");
        workspace.write(name, text);
    }
    assert!(fs::read_to_string(workspace.path("try.html")).unwrap().contains("no kernel in the capture"));
}

#[test]
fn an_edit_that_never_reaches_the_program_is_not_called_right() {
    let workspace = fake_gpu::workspace();
    commit(&workspace, &[("k.cu", "__global__ void k(int *p) { p[0] = 1; }\n")]);
    let arguments = &format!("--build '{}/bin/nvcc -arch=sm_90 -c k.cu' -- ./app small", toolkit().display());
    let (status, report) = judge(&workspace, arguments);
    assert!(status == 0 && report["speed"] == "neither", "{report:#}");
    assert_eq!(kernel(&report, "hot")["change"], "unchanged");

    workspace.write("k.cu", "__global__ void k(int *p) { p[0] = 2; }\n");
    let (status, report) = judge(&workspace, arguments);
    assert!(status == 2 && report["doubts"].to_string().contains("the build did not write it"), "{report:#}");
}

#[test]
fn an_edited_file_is_never_overwritten_with_its_old_contents() {
    let workspace = fake_gpu::workspace();
    commit(&workspace, &[("out/reference.txt", "old")]);
    workspace.write("out/reference.txt", "new");
    for form in ["", "--confine none"] {
        let mut command = workspace.regtune(&format!("try {form} --allow-write out --build true -- ./app"));
        command.on_fake_gpu().run().refused(&["reference.txt would really be changed"]);
        assert_eq!(fs::read_to_string(workspace.path("out/reference.txt")).unwrap(), "new");
    }
}
