//! `regtune capture`, with the real injected library on a fake driver.

use crate::fake_gpu::{OnFakeGpu, workspace};
use crate::support::{Outcome, Run, Workspace, kernel, regtune_path, wait_until};
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

fn capture(workspace: &Workspace, arguments: &str) -> Outcome {
    workspace.regtune(&format!("capture --output saved {arguments}")).on_fake_gpu().run()
}

fn manifest(workspace: &Workspace) -> Value {
    serde_json::from_slice(&fs::read(workspace.path("saved/capture.json")).unwrap()).unwrap()
}

/// Runs a shell command in which `$0` is regtune.
fn shell(workspace: &Workspace, script: &str) -> Outcome {
    workspace.command("sh").args(["-c", script]).arg(regtune_path()).on_fake_gpu().run()
}

#[test]
fn ranks_kernels_and_records_a_warm_launch_of_the_hot_one() {
    let workspace = workspace();
    let outcome = capture(&workspace, "--json --show-output -- ./app");
    assert_eq!(outcome.stderr.matches("result 12\n").count(), 2, "{}", outcome.stderr);
    let report = outcome.json();
    let hot = kernel(&report, "hot");
    assert_eq!(
        (&hot["launches"], &hot["recorded_launches"], &kernel(&report, "rare")["recorded_launches"]),
        (&json!(11), &json!(1), &json!(0))
    );
    assert_eq!(hot["share"], 10_002.0 / 10_004.0);
    assert_eq!(
        hot["shapes"][1],
        json!({ "grid": [2, 1, 1], "block": [256, 2, 1], "dynamic_shared_bytes": 48, "launches": 1, "total_nanoseconds": 2000, "steady_nanoseconds": 2000 })
    );

    let manifest = manifest(&workspace);
    let recording = &manifest["kernels"][0]["recordings"][0];
    assert_eq!(
        (&recording["arguments"][1], &recording["cluster"]),
        (&json!([3, 0, 0, 0]), &json!([2, 1, 1]))
    );
    assert_eq!(
        recording["window"],
        json!({ "address": 0x7f00_0000_1000_u64, "bytes": 4096, "hit_ratio": 0.5, "hit_property": 2, "miss_property": 1, "persisting_bytes": 0 })
    );
    let [data, variable] = &recording["buffers"].as_array().unwrap()[..] else { panic!("{recording:#}") };
    let memory = fs::read(workspace.path("saved/memory-0.bin")).unwrap();
    let first_byte = |chunk: &Value| memory[chunk["offset"].as_u64().unwrap() as usize];
    assert_eq!(
        [
            first_byte(&data["before"][0]),
            first_byte(&data["changed"]["0"]),
            first_byte(&variable["before"][0])
        ],
        [3, 4, 7]
    );
    assert_eq!((data["changed"].as_object().unwrap().len(), &variable["variable"]), (1, &json!("total")));
    assert_eq!(manifest["kernels"][0]["arguments"]["constant"][1], Value::Null);
    assert_eq!(manifest["kernels"][1]["arguments"]["constant"][1], json!([0, 0, 0, 0]));
    // The first chunk twice, one of the two equal chunks, the short last one and the variable.
    assert_eq!(memory.len(), (2 + 2 + 2 + 1) * (1 << 20) + 4);

    assert_eq!(fs::metadata(workspace.path("saved")).unwrap().permissions().mode() & 0o777, 0o700);
    workspace.assert_nothing_is_left_behind();
}

#[test]
fn large_allocations_are_recorded_only_if_a_pointer_leads_to_them() {
    let workspace = workspace();
    for (flag, expected, omitted) in
        [("", &[7, 71, 72][..], json!(73 << 20)), ("--all-memory", &[7, 71, 72, 73], Value::Null)]
    {
        capture(&workspace, &format!("{flag} -- ./app large")).succeeded();
        let recording = &manifest(&workspace)["kernels"][0]["recordings"][0];
        let buffers =
            recording["buffers"].as_array().unwrap().iter().filter(|buffer| buffer["variable"].is_null());
        let mut mebibytes: Vec<u64> = buffers.map(|buffer| buffer["bytes"].as_u64().unwrap() >> 20).collect();
        mebibytes.sort();
        assert_eq!((&mebibytes[..], &recording["omitted_bytes"]), (expected, &omitted));
    }
}

#[test]
fn each_process_gets_a_capture_that_knows_the_blocks_of_all() {
    let workspace = workspace();
    // The second capture replaces the first.
    capture(&workspace, "-- sh -c './app; ./app'").succeeded();
    assert_eq!(workspace.list("saved"), ["process-0", "process-1"]);
    let report = capture(&workspace, "--json -- sh -c 'RANK=1 ./app & RANK=0 ./app; wait'").json();
    assert_eq!(workspace.list("saved"), ["rank-0", "rank-1"]);
    for (rank, launches) in [(0, 12), (1, 22)] {
        let mut kernels = report["kernels"].as_array().unwrap().iter();
        let hot =
            kernels.find(|own| own["name"] == "hot" && own["process"] == format!("rank-{rank}")).unwrap();
        assert_eq!((&hot["launches"], &hot["recorded_launches"]), (&json!(launches), &json!(1)));
        let other =
            hot["shapes"].as_array().unwrap().iter().find(|used| used["block"][0] == 101 - rank).unwrap();
        assert_eq!(other["launches"], 0);
    }
    // Only rank 1 launches it, but it could be an instance of a template that rank 0 tunes.
    let first: Value =
        serde_json::from_slice(&fs::read(workspace.path("saved/rank-0/capture.json")).unwrap()).unwrap();
    let rare = kernel(&first, "rare");
    assert!(
        rare["shapes"][0]["launches"] == 0 && rare["arguments"].is_object() && rare["hot"] == false,
        "{rare}"
    );
    let outcome = workspace.regtune("tune saved").env("CUDA_VISIBLE_DEVICES", "").run();
    assert!(outcome.stderr.contains("saved/rank-1, the busiest of 2"), "{outcome:?}");
}

#[test]
fn the_program_can_be_stopped_early() {
    let workspace = workspace();
    let report = capture(&workspace, "--json --stop-after 6 -- ./app crash").json();
    assert_eq!((&report["stopped_early"], &kernel(&report, "hot")["launches"]), (&json!(true), &json!(6)));
    assert_eq!(kernel(&report, "hot")["recorded_launches"], 1);
}

#[test]
fn both_runs_get_the_same_standard_input() {
    let workspace = workspace();
    workspace.write("steps", "20");
    for script in [
        "echo 20 | \"$0\" capture --show-output -o saved -- ./app input",
        "\"$0\" capture --show-output -o saved -- ./app input < steps",
    ] {
        let outcome = shell(&workspace, script).succeeded();
        assert_eq!(outcome.stderr.matches("result 22\n").count(), 2, "{}", outcome.stderr);
    }
}

#[test]
fn a_launch_that_does_not_recur_is_explained() {
    let workspace = workspace();
    workspace.write("first", "");
    let report = capture(&workspace, "--json -- ./app fewer-the-second-time").json();
    assert!(kernel(&report, "hot")["reason"].as_str().unwrap().contains("did not repeat the launch"));
}

#[test]
fn each_failure_of_the_program_gets_its_remedy_and_leaves_nothing() {
    let workspace = workspace();
    for (arguments, phrases) in [
        ("-- ./app crash", ["crashed with SIGABRT", "--stop-after"]),
        ("-- ./app status", ["status 3", "--ignore-exit-status"]),
        ("-- ./app idle", ["launched no kernel", "arguments"]),
        ("-- ./app vanish", ["exit handlers", "--stop-after"]),
        ("-- sh -c './app; ./app vanish'", ["exit handlers", "--stop-after"]),
        ("-- true", ["never started CUDA", "arguments"]),
        ("-- app", ["write ./app", "cannot run app"]),
        ("--kernel cold -- ./app", ["no kernel passes", "hot (100.0%)"]),
    ] {
        capture(&workspace, arguments).refused(&phrases);
        assert!(!workspace.path("saved").exists(), "{arguments}");
        workspace.assert_nothing_is_left_behind();
    }
    capture(&workspace, "--ignore-exit-status -- ./app status").succeeded();
}

#[test]
fn a_missing_driver_toolkit_or_cupti_is_named_before_the_program_runs() {
    let workspace = workspace();
    workspace.write("empty/README", "");
    workspace
        .regtune("tune -- touch ran")
        .env("CUDA_VISIBLE_DEVICES", "")
        .run()
        .refused(&["NVIDIA driver", "regtune sweep"]);
    workspace
        .regtune("tune --toolkit empty -- touch ran")
        .on_fake_gpu()
        .run()
        .refused(&["ptxas is not in", "pip install"]);
    capture(&workspace, "--toolkit empty -- touch ran").refused(&["CUPTI", "pip install"]);
    assert!(!workspace.path("ran").exists());
}

#[test]
fn a_broken_or_busy_cupti_is_named() {
    let workspace = workspace();
    workspace.write("broken/lib/libcupti.so.13", "not a library");
    capture(&workspace, "--toolkit broken -- ./app").refused(&["cannot use CUPTI", "--toolkit"]);
    workspace
        .regtune("tune -- ./app")
        .on_fake_gpu()
        .env("FAKE_OTHER_PROFILER", "1")
        .run()
        .refused(&["already uses CUPTI"]);
    let mut late = workspace.regtune("tune -- ./app");
    late.on_fake_gpu()
        .env("FAKE_LATE_PROFILER", "1")
        .run()
        .refused(&["no time for 12 of 12 launches", "profiler"]);
}

#[test]
fn a_full_disk_spares_the_program_and_the_earlier_capture() {
    let workspace = workspace();
    capture(&workspace, "-- ./app").succeeded();
    let earlier = manifest(&workspace);
    let outcome =
        shell(&workspace, "trap '' XFSZ; ulimit -f 3000; \"$0\" capture --show-output -o saved -- ./app");
    outcome.refused(&["cannot write the capture", "Free some space"]);
    assert_eq!(outcome.stderr.matches("result 12\n").count(), 2);
    assert_eq!(manifest(&workspace), earlier);
    workspace.assert_nothing_is_left_behind();
}

#[test]
fn other_files_are_never_replaced() {
    let workspace = workspace();
    capture(&workspace, "-- ./app").succeeded();
    workspace.write("saved/notes.txt", "mine");
    capture(&workspace, "-- ./app").refused(&["something other than a capture"]);
    assert!(workspace.path("saved/notes.txt").exists());
}

#[test]
fn an_interrupt_ends_the_program_and_its_children() {
    let workspace = workspace();
    let mut command = workspace.regtune("capture -o saved -- sh -c 'trap \"\" INT; ./app wait & wait'");
    let child = command
        .on_fake_gpu()
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until(|| workspace.path("waiting").exists());
    shell(&workspace, &format!("kill -INT {}", child.id())).succeeded();
    let outcome = Outcome::from(child.wait_with_output().unwrap());
    assert!(
        outcome.status == Some(130)
            && outcome.stderr.contains("interrupted")
            && !outcome.stderr.contains("error"),
        "{outcome:?}"
    );
    assert!(!workspace.path("saved").exists());
    workspace.assert_nothing_is_left_behind();
}

#[test]
fn the_shells_own_children_and_nohup_are_respected() {
    let workspace = workspace();
    let program = "sh -c 'kill -HUP $PPID; ./app'";
    shell(&workspace, &format!("(until [ -e done ]; do sleep 0.05; done; touch survived) >/dev/null 2>&1 & exec nohup \"$0\" capture -o saved -- {program}")).succeeded();
    workspace.write("done", "");
    wait_until(|| workspace.path("survived").exists());
}

#[test]
fn damage_to_any_file_of_a_capture_is_named() {
    let workspace = workspace();
    capture(&workspace, "-- ./app").succeeded();
    let tune = || workspace.regtune("tune saved").env("CUDA_VISIBLE_DEVICES", "").run();
    for name in workspace.list("saved") {
        let path = workspace.path("saved").join(&name);
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[0] ^= 1;
        for damaged in [&whole[..whole.len() / 2], &flipped] {
            fs::write(&path, damaged).unwrap();
            tune().refused(&["capture is damaged", &name, "regtune capture"]);
        }
        fs::remove_file(&path).unwrap();
        tune().refused(&[&name]);
        fs::write(&path, whole).unwrap();
    }
    tune().refused(&["NVIDIA driver"]);

    let whole = manifest(&workspace);
    for (pointer, value, phrase) in [
        ("/format_version", json!(2), "Upgrade regtune"),
        ("/chunk_bytes", json!(0), "chunk_bytes"),
        ("/kernels/0/recordings/0/buffers/0/bytes", json!(u64::MAX), "do not add up"),
        ("/kernels/0/shapes/0/block", json!([4096, 1, 1]), "block shape"),
    ] {
        let mut edited = whole.clone();
        *edited.pointer_mut(pointer).unwrap() = value;
        workspace.write("saved/capture.json", edited.to_string());
        tune().refused(&[phrase]);
    }
}
