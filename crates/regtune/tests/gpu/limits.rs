//! The counts behind a kernel's limit, against those that its source gives. `benchmarks/limits.py` looks at the bounds.

use crate::support::{Run, kernel};
use crate::{built_with, gpu_arch, tune_all};
use serde_json::{Value, json};

const SOURCE: &str = include_str!("programs/limits.cu");
const THREADS: u64 = 1 << 16;
const WARPS: u64 = THREADS / 32;

/// The one wasteful line: its text, its memory, and the transfers and the waste of a request.
#[track_caller]
fn assert_wasteful(limit: &Value, text: &str, space: &str, [transfers, wasted]: [u64; 2]) {
    let number = SOURCE.lines().position(|line| line.contains(text)).unwrap() + 1;
    let [line] = &limit["lines"].as_array().unwrap()[..] else { panic!("{limit:#}") };
    assert!(line["source"].as_str().unwrap().ends_with(&format!("app.cu:{number}")), "{line}");
    assert_eq!(
        json!([line["space"], line["requests"], line["transfers"], line["wasted"]]),
        json!([space, WARPS, transfers * WARPS, wasted * WARPS])
    );
}

#[test]
#[ignore = "needs a GPU"]
fn bytes_sectors_and_conflicts_are_counted_exactly() {
    let workspace = built_with(SOURCE, &format!("-arch={} -lineinfo", gpu_arch()));
    let report = tune_all(&workspace, "./app");
    let limit = |name| &kernel(&report, name)["limit"];
    for (name, bytes, sectors, shared_passes, flops) in [
        ("saxpy", 12 * THREADS, 12 * WARPS, 0, 2 * THREADS),
        ("strided", 8 * THREADS, 36 * WARPS, 0, 0),
        ("conflicted", 8 * THREADS, 8 * WARPS, 33 * WARPS, 0),
        ("rereads", 128 + 4 * THREADS, 104 * WARPS, 0, 100 * THREADS),
        ("generic", 8 * THREADS, 8 * WARPS, 2 * WARPS, THREADS),
        ("copied_ahead", 20 * THREADS, 20 * WARPS, 8 * WARPS, THREADS),
    ] {
        let own = limit(name);
        let counted =
            [&own["bytes"], &own["counts"]["sectors"], &own["counts"]["shared_passes"], &own["flops"]];
        let expected = [bytes, sectors, shared_passes, flops].map(|count| Some(count as f64));
        assert_eq!(counted.map(Value::as_f64), expected, "{name}: {}", kernel(&report, name)["notes"]);
        let rate = bytes as f64 / own["microseconds"].as_f64().unwrap() / 1e3;
        assert_eq!(own["gb_per_second"], rate, "{name}");
        assert!(own["bound"].is_string() && kernel(&report, name)["next_step"].is_string(), "{name}");
    }
    assert_eq!(limit("saxpy")["lines"], json!([]));
    assert_wasteful(limit("strided"), "__ldg", "global", [32, 28]);
    assert_wasteful(limit("conflicted"), "= tile[threadIdx.x % 32]", "shared", [32, 31]);
    assert_eq!(["rereads", "saxpy"].map(|name| &limit(name)["is_limited_by_block_size"]), [true, false]);

    let textured = limit("textured");
    assert!(textured["bytes"].is_null() && textured["gb_per_second"].is_null(), "{textured:#}");
    assert_eq!(textured["counts"]["uncounted"], json!(["textures"]));

    // Two probes never give the very same figures.
    let again = workspace.regtune("tune --json --only registers --kernel saxpy -- ./app").run().json();
    assert_eq!(kernel(&again, "saxpy")["limit"]["peaks"], limit("saxpy")["peaks"]);
}
