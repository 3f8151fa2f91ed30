//! From a capture to a verdict and a patch, on a scripted GPU.

mod answers;
mod closures;
mod frameworks;
mod limits;
mod own_lever;
mod proofs;
mod restructuring;
mod script;
mod verdicts;

use crate::tune::report::{KernelReport, Report, Verdict};
use script::Behaviour::{self, *};
use script::{Script, Seen};

/// It takes over 64 registers if it may, so each cap gives other code.
const KERNEL: &str = "\
__global__ void sum(float *out, const float *in, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float held[72];
    for (int k = 0; k < 72; ++k) held[k] = in[i + k * n];
    for (int k = 0; k < 72; ++k) out[i + k * n] = held[71 - k] + in[k];
}
void run(int n) {
    float *out, *in;
    cudaMalloc(&out, 288 * n);
    cudaMalloc(&in, 288 * n);
    sum<<<(n + 255) / 256, 256>>>(out, in, n);
}
";

fn is_restricted(seen: &Seen) -> bool {
    seen.ptx.contains("ld.global.nc")
}

fn restrict_doubles_the_speed(seen: &Seen) -> Behaviour {
    Speedup(if is_restricted(seen) { 2.0 } else { 1.0 })
}

fn patch(report: &Report) -> &str {
    report.patch.as_deref().unwrap()
}

#[track_caller]
fn assert_faster(kernel: &KernelReport, settings: &str) {
    assert!(kernel.verdict == Verdict::Faster && kernel.confirmed, "{}: {:?}", kernel.reason, kernel.notes);
    assert_eq!(kernel.settings.as_ref().unwrap().to_string(), settings);
}

#[track_caller]
fn assert_unpatched(report: &Report, verdict: Verdict, phrase: &str) {
    let kernel = &report.kernels[0];
    assert!(
        kernel.verdict == verdict && !kernel.confirmed && kernel.reason.contains(phrase),
        "{}",
        kernel.reason
    );
    assert_eq!(patch(report), "");
}
