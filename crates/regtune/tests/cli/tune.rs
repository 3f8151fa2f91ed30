//! What `regtune tune` settles before it needs a GPU.

use crate::fake_gpu::{self, OnFakeGpu};
use crate::support::{Run, Workspace};
use serde_json::Value;
use std::fs;

#[test]
fn a_capture_of_format_1_opens_whole() {
    let capture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/capture-format-1");
    let stored: Value =
        serde_json::from_slice(&fs::read(format!("{capture}/capture.json")).unwrap()).unwrap();
    let read: regtune_core::measure::capture::Manifest = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), stored);
    // The capture is read and checked first, so the missing GPU is the only complaint.
    Workspace::new()
        .regtune("tune")
        .arg(capture)
        .env("CUDA_VISIBLE_DEVICES", "")
        .run()
        .refused(&["NVIDIA driver"]);
}

#[test]
fn options_that_cannot_work_are_refused_with_the_remedy() {
    let workspace = Workspace::new();
    workspace.write("app.cu", "// mine");
    workspace.write("app", "");
    for (arguments, phrase) in [
        ("--patch fast.patch -- ./app", "--patch needs the source"),
        ("--patch app.cu --build make -- ./app", "is not a patch"),
        ("--patch missing/fast.patch app.cu", "cannot write"),
        ("--build make app.cu", "builds a .cu file itself"),
        ("--only fast-math app.cu", "needs --tolerance"),
        ("--only shape --without shape app.cu", "no lever is left"),
        ("app", "regtune tune -- app"),
        ("tmp", "is not a capture"),
        ("--save app.cu -- ./app", "is not a result of tune"),
        ("--shard 1/2 app.cu", "work on a capture"),
    ] {
        workspace.regtune(&format!("tune {arguments}")).run().refused(&[phrase]);
    }
    for (arguments, phrase) in [
        ("--budget soon", "such as 90s"),
        ("--tolerance 5", "between 0 and 1"),
        ("--stop-after 0", "such as 500"),
        ("--only speed", "registers"),
        ("--shard 0/2", "from 1 to N"),
    ] {
        let outcome = workspace.regtune(&format!("tune {arguments} -- ./app")).run();
        assert!(outcome.status == Some(2) && outcome.stderr.contains(phrase), "{outcome:?}");
    }
    assert_eq!(fs::read_to_string(workspace.path("app.cu")).unwrap(), "// mine");
    assert_eq!(workspace.list("."), ["app", "app.cu", "tmp"]);
}

#[test]
fn shards_of_format_1_merge_without_a_gpu() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/shards-format-1");
    let workspace = Workspace::new();
    workspace.command("cp").args(["-r", stored, "saved"]).run().succeeded();
    let read = |name: &str| -> Value {
        serde_json::from_slice(&fs::read(workspace.path("saved").join(name)).unwrap()).unwrap()
    };
    let manifest: regtune_core::measure::capture::Manifest =
        serde_json::from_value(read("capture.json")).unwrap();
    assert_eq!(serde_json::to_value(manifest).unwrap(), read("capture.json"));

    let merge = || workspace.regtune("tune --merge --json saved").env("CUDA_VISIBLE_DEVICES", "").run();
    let report = merge().json();
    for (index, name) in ["shard-1-of-2.json", "shard-2-of-2.json"].into_iter().enumerate() {
        for (field, value) in read(name)["finished"][0]["kernels"][0].as_object().unwrap() {
            // These are worked out again.
            if !["findings", "listing", "curve"].contains(&field.as_str()) {
                assert_eq!(report["kernels"][index][field], *value, "{field}");
            }
        }
    }
    let second = read("shard-2-of-2.json");
    for (field, value, phrase) in [
        ("ptxas_version", "12.4".into(), "do not merge"),
        ("options", "".into(), "different options"),
        ("format_version", Value::from(2), "Upgrade regtune"),
    ] {
        let mut edited = second.clone();
        edited[field] = value;
        workspace.write("saved/shard-2-of-2.json", edited.to_string());
        merge().refused(&[phrase]);
    }
    fs::remove_file(workspace.path("saved/shard-2-of-2.json")).unwrap();
    merge().refused(&["not finished: 2/2"]);
}

#[test]
fn turns_are_taken_on_the_chosen_gpu_and_a_missing_program_does_not_wait_for_one() {
    let workspace = fake_gpu::workspace();
    let first_gpu =
        fs::File::open(workspace.write(&format!("cache/gpu-{}.lock", "a0".repeat(16)), "")).unwrap();
    first_gpu.lock().unwrap();
    let tune = |arguments: &str| workspace.regtune(arguments).on_fake_gpu().env("FAKE_TWO_GPUS", "1").run();
    tune("tune -- ./missing").refused(&["cannot run ./missing", "no such program"]);
    tune("tune --device 2 -- ./app").refused(&["there is no GPU 2"]);
    tune("tune --device 1 -- ./app unloaded").succeeded();
    assert!(workspace.path(&format!("cache/gpu-{}.lock", "a1".repeat(16))).exists());
}
