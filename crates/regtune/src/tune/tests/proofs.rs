//! The proofs behind "confirmed", and what becomes of a patch that fails one.

use super::script::{Program, speed_up};
use super::*;
use crate::tune::report::text::render;
use regtune_core::tuning::levers::{FastMath, Registers, Restrict};

/// `__restrict__` and a cap of 64 each add their own gain.
fn two_gains(seen: &Seen) -> Behaviour {
    let capped = if seen.register_cap == Some(64) { 1.2 } else { 1.0 };
    Speedup(if is_restricted(seen) { 2.0 * capped } else { capped })
}

#[track_caller]
fn assert_only_the_cap_is_left(report: &Report, phrase: &str) {
    let kernel = &report.kernels[0];
    assert_faster(kernel, "__launch_bounds__(256, 4)");
    assert!(kernel.speedup == Some(1.2) && !patch(report).contains("restrict"), "{}", patch(report));
    assert!(
        kernel.notes.iter().any(|note| note.starts_with("Left out: restrict") && note.contains(phrase)),
        "{:?}",
        kernel.notes
    );
}

#[test]
fn an_edit_that_fails_on_perturbed_data_is_left_out() {
    let gpu =
        |seen: &Seen| if seen.is_perturbed && is_restricted(seen) { WrongOutput } else { two_gains(seen) };
    assert_only_the_cap_is_left(&Script::new(KERNEL, gpu).tune(&[&Registers, &Restrict]), "inputs");
}

#[test]
fn the_edit_that_changes_the_programs_output_or_fails_its_tests_is_left_out() {
    let program: Program = |source, run| {
        run.output = format!("sum {}", if source.contains("__restrict__") { 8 } else { 7 });
        speed_up(source, run)
    };
    let script = Script::new(KERNEL, two_gains);
    assert_only_the_cap_is_left(
        &Script { program, ..script.clone() }.tune(&[&Registers, &Restrict]),
        "8 in place of 7",
    );
    let tested = Script { check: Some("! grep -q __restrict__ app.cu"), ..script };
    assert_only_the_cap_is_left(&tested.tune(&[&Registers, &Restrict]), "fails `! grep");
}

#[test]
fn a_time_without_a_label_causes_no_alarm() {
    let program: Program = |source, run| {
        let time = if source.contains("__restrict__") { 1 } else { 2 + 6 * u32::from(run.is_slowed) };
        run.output = format!("1024,{time},sum 7");
        speed_up(source, run)
    };
    let report = Script { program, ..Script::new(KERNEL, restrict_doubles_the_speed) }.tune(&[&Restrict]);
    assert_faster(&report.kernels[0], "__restrict__");
    assert_eq!(report.comparison.as_ref().unwrap().coverage.varying, 1);
    assert!(
        report.assumptions[0].starts_with("No data of the program is steady")
            && report.assumptions[1].contains("overlaps")
    );
}

#[test]
fn an_edit_to_rounding_hides_no_other_edits_fault() {
    let source = KERNEL.replace("+ in[k]", "+ expf(in[k])").leak();
    let gpu = |seen: &Seen| {
        let fast = if seen.ptx.contains("cvt.sat") { 1.0 } else { 1.5 };
        Speedup(if is_restricted(seen) { 2.0 * fast } else { fast })
    };
    let program: Program = |source, run| {
        let [rounded, wrong] = ["__expf", "__restrict__"].map(|edit| u32::from(source.contains(edit)));
        run.output = format!("sum 7.00{}", rounded + 2 * wrong);
        speed_up(source, run)
    };
    let report =
        Script { program, tolerance: Some(1e-3), ..Script::new(source, gpu) }.tune(&[&Restrict, &FastMath]);
    assert_faster(&report.kernels[0], "fast math");
    assert!(!report.comparison.unwrap().is_exact);
}

#[test]
fn a_patch_that_was_not_run_says_so() {
    let report =
        Script { runs_program: false, ..Script::new(KERNEL, restrict_doubles_the_speed) }.tune(&[&Restrict]);
    let (kernel, text) = (&report.kernels[0], render(&report, false));
    assert!(
        kernel.patched
            && !kernel.confirmed
            && report.comparison.is_none()
            && patch(&report).contains("__restrict__")
    );
    assert!(
        text.contains("faster, not run") && text.contains("NOT run") && !text.contains("confirmed"),
        "{text}"
    );
}

#[test]
fn a_patch_that_the_program_would_not_notice_is_not_written() {
    const SOURCE: &str = "\
#define IDLE(name) __global__ void name(float *out, const float *in, int n) { out[threadIdx.x] = n; }
IDLE(a) IDLE(b) IDLE(c) IDLE(d) IDLE(e) IDLE(f) IDLE(g) IDLE(h) IDLE(i)
__global__ void gains(float *out, const float *in, int n) { out[threadIdx.x] = in[n]; }
void run(float *out) { float *a, *b; cudaMalloc(&a, 1024); cudaMalloc(&b, 4096); gains<<<64, 256>>>(a, b, 9); }
";
    let tune = |gpu| {
        let mut report = Script::new(SOURCE, gpu).tune(&[&Restrict]);
        report.kernels.retain(|kernel| kernel.name.contains("gains"));
        report
    };
    let slight = tune(|seen| Speedup(if is_restricted(seen) { 1.04 } else { 1.0 }));
    assert_unpatched(&slight, Verdict::Keep, "would give 1.04x, but the whole patch would save only 0.38%");
    let enough = tune(|seen| Speedup(if is_restricted(seen) { 1.06 } else { 1.0 }));
    assert!(enough.kernels[0].confirmed, "{}", enough.kernels[0].reason);
}
