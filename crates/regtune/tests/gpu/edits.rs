//! `regtune try`, on edits that are right and on edits that only look so.

use crate::support::{Run, Workspace, kernel};
use crate::{build_command, gpu_arch};
use serde_json::Value;

const SOURCE: &str = include_str!("programs/edited.cu");
const SCALING: &str = "if (i < n) out[i] = __fmul_rn(in[i], factor);";
const SUM: &str = "for (int row = 0; row < rows; ++row) sum += in[row * 4096 + column];";
const SUM_IN_HALVES: &str = "float odd = 0; for (int row = 0; row < rows; ++row) (row % 2 ? odd : sum) += in[row * 4096 + column]; sum += odd;";
const SHIFTING: &str = "        shift<<<n / 256, 256, 0, stream>>>(out, n);\n";

/// With the program committed.
struct Repository(Workspace, &'static str);

impl Repository {
    fn new(source: &'static str) -> Self {
        let workspace = Workspace::new();
        workspace.write("app.cu", source);
        let script =
            "git init -q && git add app.cu && git -c user.name=a -c user.email=a@example.org commit -qm a";
        workspace.command("sh").args(["-c", script]).run().succeeded();
        Self(workspace, source)
    }

    /// The status and the report.
    fn judge(&self, edits: &[(&str, &str)], arguments: &str) -> (i32, Value) {
        let edit = |text: String, (old, new): &(&str, &str)| {
            assert!(text.contains(old), "{old}");
            text.replace(old, new)
        };
        self.0.write("app.cu", edits.iter().fold(self.1.into(), edit));
        let outcome = self.0.regtune(&format!("try --json {arguments}")).run();
        let report = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.stderr));
        (outcome.status.unwrap(), report)
    }
}

fn in_program(edits: &[(&str, &str)], flags: &str) -> (i32, Value) {
    Repository::new(SOURCE).judge(edits, &format!("{flags} --build '{}' -- ./app", build_command("")))
}

#[track_caller]
fn assert_outcome((status, report): &(i32, Value), expected: i32, phrase: &str) {
    let reasons = format!("{} {}", report["difference"], report["doubts"]);
    assert!(*status == expected && reasons.contains(phrase), "{status}: {report:#}");
    assert_eq!(report["speed"].is_null(), expected != 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_capture_refuses_edits_that_hold_only_for_the_recorded_launch() {
    let repository = Repository::new(SOURCE);
    repository.0.nvcc(&format!("-O2 -arch={} app.cu -o app", gpu_arch()));
    repository.0.regtune("capture -o app.capture -- ./app").run().succeeded();
    let judge = |edit: (&str, &str), flags: &str| repository.judge(&[edit], &format!("{flags} app.capture"));
    let cached = "static float kept[1 << 22]; static bool has[1 << 22];\n\
                  if (i < n && !has[i]) kept[i] = __fmul_rn(in[i], factor), has[i] = true;\nif (i < n) out[i] = kept[i];";
    let whole_vectors = SCALING.replace("i < n", "i < n / 4 * 4");
    for (new, phrase) in [
        (&*SCALING.replace("i < n", "i < n - 1"), "buffer of argument 1."),
        (&whole_vectors, "when argument 4 is 4194303 in place of 4194304"),
        (&SCALING.replace("factor", "2.0f"), "when argument 3 is"),
        (&SCALING.replace("in[i]", "truncf(in[i])"), "inputs are changed a little"),
        (cached, "as if it kept something"),
    ] {
        assert_outcome(&judge((SCALING, new), ""), 1, phrase);
    }
    assert_outcome(&judge((SCALING, &whole_vectors), "--fixed-arguments"), 0, "");
    assert_outcome(&judge((SUM, SUM_IN_HALVES), ""), 1, "add_rows leaves other values");
    assert_outcome(&judge((SUM, SUM_IN_HALVES), "--tolerance 1e-4"), 0, "");
    assert_outcome(&judge(("2.0f, n", "4.0f, n"), ""), 2, "may change what the host does");
    assert_outcome(&judge(("float factor", "double factor"), ""), 2, "changes its parameters");

    let (status, report) = judge((SUM, &format!("\n#pragma unroll 1\n{SUM}")), "");
    let edited = kernel(&report, "add_rows");
    assert!(status == 0 && edited["replayed"] == true && edited["times"]["speedup"].is_f64(), "{report:#}");
    assert_eq!(kernel(&report, "scale")["change"], "unchanged");
}

#[test]
#[ignore = "needs a GPU"]
fn no_replay_vouches_for_a_lambda_whose_captures_have_changed_places() {
    // It puts out nothing, so only replays can check it.
    const SILENT: &str = "
template <class F> __global__ void each(F f) { f(blockIdx.x * blockDim.x + threadIdx.x); }
int main() {
    int *out, a = rand() % 2 + 2, b = a + 5;
    cudaMalloc(&out, 4 << 20);
    for (int step = 0; step < 10; ++step) each<<<4096, 256>>>([=] __device__(int i) { out[i] = a * i + b; });
    return cudaDeviceSynchronize();
}
";
    let (repository, build) = (Repository::new(SILENT), build_command("--extended-lambda"));
    repository.0.command("sh").args(["-c", &build]).run().succeeded();
    repository.0.regtune("capture -o app.capture -- ./app").run().succeeded();
    let judge = |new: &str, arguments: &str| repository.judge(&[("out[i] = a * i + b", new)], arguments);
    let (right, swapped) = ("if (i >= 0) out[i] = a * i + b", "if (i >= 0) out[i] = b * i + a");

    let on_capture = "--nvcc-flags '-O2 --extended-lambda' app.capture";
    assert_outcome(&judge(right, on_capture), 0, "");
    assert_outcome(&judge("out[i] = b * i + a", on_capture), 2, "may change what the host does");
    let on_program = format!("--build '{build}' -- ./app");
    assert_outcome(&judge(right, &on_program), 0, "");
    assert_outcome(&judge(swapped, &on_program), 2, "no replay covers the edit");
}

#[test]
#[ignore = "needs a GPU"]
fn a_right_fusion_is_accepted_and_a_wrong_one_is_named() {
    let fused = |more: &str| format!("if (i < n{more}) out[i] = __fmul_rn(in[i], factor) + 3;");
    let fuse =
        |body: &str| in_program(&[(SCALING, body), (SHIFTING, ""), ("scale", "both")], "--also './app 1'");
    let right = fuse(&fused(""));
    assert_outcome(&right, 0, "");
    let changes = ["both", "scale", "shift", "add_rows"].map(|name| kernel(&right.1, name)["change"].clone());
    assert_eq!(changes, ["new", "gone", "gone", "unchanged"]);
    assert!(right.1["gpu_time"]["speedup_interval"].is_array() && right.1["comparison"]["copies"] == 2);

    assert_outcome(
        &fuse(&fused(" - 1")),
        1,
        "both is the first to leave values that the original does not, in the 16777216-byte buffer of argument 1",
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_fusion_into_an_old_kernel_is_accepted() {
    let fused = "if (i < n) out[i] = __fmul_rn(in[i], factor) + 3;";
    assert_outcome(&in_program(&[(SCALING, fused), (SHIFTING, "")], ""), 0, "");
}

#[test]
#[ignore = "needs a GPU"]
fn a_renamed_kernel_with_another_block_is_replayed_on_other_data() {
    let relaunch = [("add_rows", "total"), ("4096 / 128, 128", "4096 / 32, 32")];
    let right = in_program(&relaunch, "");
    assert_outcome(&right, 0, "");
    let total = kernel(&right.1, "total");
    assert!(
        total["replayed"] == true && total["old_name"].is_string() && total["change"] == "relaunched",
        "{total:#}"
    );
    assert_outcome(
        &in_program(&[relaunch[0], relaunch[1], (SUM, SUM_IN_HALVES)], ""),
        1,
        "total leaves other values",
    );
}

#[test]
#[ignore = "needs a GPU"]
fn work_that_is_dropped_or_hidden_on_another_stream_is_no_gain() {
    assert_outcome(&in_program(&[("step < steps", "step < 1")], ""), 2, "no kernel takes over the rest");
    let aside = "cudaStream_t stream; cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);";
    assert_outcome(
        &in_program(&[("cudaStream_t stream = 0;", aside)], ""),
        2,
        "a stream that it does not wait for",
    );
}

#[test]
#[ignore = "needs a GPU"]
fn an_empty_edit_keeps_the_results_and_one_that_fails_the_check_does_not() {
    let empty = in_program(&[], "--html try.html");
    assert_outcome(&empty, 0, "");
    assert!(empty.1["kernels"].as_array().unwrap().iter().all(|own| own["change"] == "unchanged"));
    assert_outcome(
        &in_program(&[("first sum", "First sum")], "--check './app | grep first'"),
        1,
        "fails `./app | grep first`",
    );
}
