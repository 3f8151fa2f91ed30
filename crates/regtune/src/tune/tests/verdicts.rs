//! What the GPU and the program do, and what `tune` makes of it.

use super::script::{Program, speed_up};
use super::*;
use crate::tune::report::Status;
use regtune_core::tuning::levers::{Constants, Registers, Restrict, Shape};
use regtune_gpu::Checks;

#[test]
fn the_best_variant_that_survives_is_patched() {
    let gpu = |seen: &Seen| match seen.register_cap {
        Some(32) => Fault,
        Some(40) => Hang,
        Some(48) => WrongOutput,
        Some(80) => LateFault,
        Some(64) => Speedup(1.5),
        _ => Speedup(1.0),
    };
    let report = Script::new(KERNEL, gpu).tune(&[&Registers]);
    let kernel = &report.kernels[0];
    // They give the same code as the cap, and need no guard.
    assert_faster(kernel, "__launch_bounds__(256, 4)");
    assert_eq!((kernel.speedup, kernel.in_program.unwrap().speedup), (Some(1.5), 2.0));
    assert!(
        patch(&report).contains("\n+__global__ void __launch_bounds__(256, 4) sum("),
        "{}",
        patch(&report)
    );
    for (cap, status) in
        [(32, Status::Fault), (40, Status::Hang), (48, Status::WrongOutput), (80, Status::Fault)]
    {
        let variant =
            kernel.variants.iter().find(|own| own.settings.to_string() == format!("__maxnreg__({cap})"));
        assert!(variant.is_some_and(|own| own.status == status && own.speedup.is_none()), "{cap}");
    }
}

#[test]
fn the_replay_and_the_patch_get_the_same_launch() {
    let gpu = |seen: &Seen| {
        let shape = seen.launch.shape.map(|shape| (shape.grid.x, shape.block.x));
        Speedup(if shape == Some((128, 128)) { 1.3 } else { 1.0 })
    };
    let program: Program = |source, run| {
        if source.contains("sum<<<(n + 127) / 128, 128>>>") {
            run.kernels[0].shapes[0].shape.block.x = 128;
        }
        speed_up(source, run)
    };
    let script = Script::new(KERNEL, gpu);
    assert_faster(&Script { program, ..script.clone() }.tune(&[&Shape]).kernels[0], "block 128");
    assert_unpatched(&script.tune(&[&Shape]), Verdict::Keep, "not the one that the program makes");
}

#[test]
fn an_edit_that_the_program_does_not_bear_out_is_withdrawn() {
    let script = Script::new(KERNEL, restrict_doubles_the_speed);
    let fails: Program = |source, _| {
        anyhow::ensure!(!source.contains("__restrict__"), "it crashed");
        Ok(())
    };
    let loses_launches: Program = |source, run| {
        run.kernels[0].shapes[0].launches -= u64::from(source.contains("__restrict__"));
        Ok(())
    };
    let gains_nothing: Program = |_, _| Ok(());
    for (program, phrase) in
        [(fails, "it crashed"), (loses_launches, "launches"), (gains_nothing, "1.00x in the program")]
    {
        assert_unpatched(&Script { program, ..script.clone() }.tune(&[&Restrict]), Verdict::Keep, phrase);
    }
    let breaks_build = Script { after_build: "&& ! grep -q __restrict__ app.cu", ..script };
    assert_unpatched(&breaks_build.tune(&[&Restrict]), Verdict::Keep, "does not build");
}

#[test]
fn an_edit_must_hold_on_every_recorded_shape() {
    let on_small_grid =
        |behaviour: fn(&Seen) -> Behaviour| Script { grids: &[64, 8], ..Script::new(KERNEL, behaviour) };
    let wrong = on_small_grid(|seen| {
        if seen.blocks == 8 && is_restricted(seen) { WrongOutput } else { restrict_doubles_the_speed(seen) }
    });
    assert_unpatched(&wrong.tune(&[&Restrict]), Verdict::Keep, "on another shape");
    let idle =
        on_small_grid(|seen| if seen.blocks == 8 { Speedup(1.0) } else { restrict_doubles_the_speed(seen) });
    let speedup = idle.tune(&[&Restrict]).kernels[0].speedup.unwrap();
    assert!((speedup - 4.0 / 3.0).abs() < 1e-9, "{speedup}");
}

#[test]
fn no_instance_of_a_template_pays_for_another() {
    let source = "template <int N> __global__ void scale(float *out, const float *in, int n) { *out = N; out[n] = *in; }
        void run() { float *out, *in; cudaMalloc(&out, 8); cudaMalloc(&in, 8);
            scale<2><<<64, 256>>>(out, in, 1); scale<3><<<64, 256>>>(out, in, 1); }";
    let gpu = |seen: &Seen| {
        Speedup(if !is_restricted(seen) {
            1.0
        } else if seen.kernel.contains("Li2") {
            2.0
        } else {
            0.9
        })
    };
    let report = Script::new(source, gpu).tune(&[&Restrict]);
    assert_unpatched(&report, Verdict::Keep, "");
    assert!(report.kernels[1].reason.starts_with("it shares its source with scale<"));
}

#[test]
fn the_path_behind_a_guard_is_verified_and_timed_by_itself() {
    fn gpu(seen: &Seen, second_path: Behaviour) -> Behaviour {
        match (seen.ptx.contains("%nctaid.z"), seen.ptx.contains(", 1000;")) {
            (true, _) => second_path,
            (false, has_constant) => Speedup(if has_constant { 3.0 } else { 1.0 }),
        }
    }
    let slows_others = Script::new(KERNEL, |seen| gpu(seen, Speedup(0.5)));
    let unasked = slows_others.tune(&[&Constants]);
    assert_unpatched(&unasked, Verdict::Keep, "");
    assert!(unasked.kernels[0].notes[0].ends_with("other arguments would run at 0.50x."));
    assert!(unasked.kernels[0].advice[0].reason.contains("--exact-values"));

    let report = Script { builds_in_values: true, ..slows_others }.tune(&[&Constants]);
    assert_faster(&report.kernels[0], "n == 1000");
    assert_eq!(report.kernels[0].constants.as_ref().unwrap().general_path_speedup, 0.5);
    assert!(!patch(&report).contains("gridDim"));
    let report = Script::new(KERNEL, |seen| gpu(seen, WrongOutput)).tune(&[&Constants]);
    assert_unpatched(&report, Verdict::Keep, "the general path");
}

#[test]
fn nothing_is_suggested_where_wrong_output_would_pass() {
    let blind = Script { checks: Checks::Blind, ..Script::new(KERNEL, restrict_doubles_the_speed) };
    assert_unpatched(&blind.tune(&[&Restrict]), Verdict::Unverified, "an empty kernel would pass");
    assert_unpatched(
        &Script::new(KERNEL, |_| WrongOutput).tune(&[&Restrict]),
        Verdict::Unverified,
        "merely recompiled",
    );
}

#[test]
fn a_value_is_built_in_unasked_only_for_a_tenth_more() {
    fn gpu(seen: &Seen, gain: f64) -> Behaviour {
        Speedup(if seen.ptx.contains(", 1000;") && !seen.ptx.contains("%nctaid.z") { gain } else { 1.0 })
    }
    assert_faster(&Script::new(KERNEL, |seen| gpu(seen, 1.2)).tune(&[&Constants]).kernels[0], "n == 1000");
    let report = Script::new(KERNEL, |seen| gpu(seen, 1.08)).tune(&[&Constants]);
    assert_unpatched(&report, Verdict::Keep, "");
    assert_eq!(report.kernels[0].advice[0].settings.to_string(), "n == 1000");
}

#[test]
fn a_small_gain_buys_a_short_patch_but_no_long_one() {
    let gpu = |seen: &Seen| {
        Speedup(if seen.launch.shape.is_some_and(|own| own.block.x == 128) { 1.03 } else { 1.0 })
    };
    let program: Program = |source, run| {
        run.kernels[0].shapes[0].shape.block.x = if run.is_patched { 128 } else { 256 };
        speed_up(source, run)
    };
    let short = Script { program, ..Script::new(KERNEL, gpu) };
    let report = short.tune(&[&Shape]);
    assert_eq!(patch(&report).lines().filter(|line| line.starts_with("+ ")).count(), 1, "{}", patch(&report));
    assert!(report.assumptions.iter().any(|own| own.contains("apply to every GPU")));
    let source = KERNEL.replace("(n + 255) / 256, 256", "64, n").leak();
    assert_unpatched(&Script { source, ..short }.tune(&[&Shape]), Verdict::Keep, "");
}

#[test]
fn kernels_that_share_a_block_agree_on_one_where_that_costs_little() {
    let source = "const int BLOCK = 256;
__global__ void one(float *out, const float *in, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) out[i] = in[i]; }
__global__ void two(float *out, const float *in, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) out[i] = 2; }
void run(int n) { one<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(0, 0, n); two<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(0, 0, n); }";
    let gpu = |seen: &Seen| match (seen.kernel.contains("one"), seen.launch.shape.map(|own| own.block.x)) {
        (_, Some(128)) => Speedup(1.5),
        (false, Some(64)) => Speedup(1.51),
        _ => Speedup(1.0),
    };
    let program: Program = |source, run| {
        for kernel in run.kernels.iter_mut().filter(|_| source.contains("BLOCK = 128")) {
            kernel.shapes[0].shape.block.x = 128;
        }
        speed_up(source, run)
    };
    let report = Script { program, ..Script::new(source, gpu) }.tune(&[&Shape]);
    report.kernels.iter().for_each(|kernel| assert_faster(kernel, "block 128"));
    let added: Vec<&str> = patch(&report).lines().skip(2).filter(|line| line.starts_with('+')).collect();
    assert_eq!(added, ["+const int BLOCK = 128;"]);
}
