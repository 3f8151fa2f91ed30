//! The limit of a kernel, from its counting build to the report.

use super::*;
use crate::compile::project::tests::Folder;
use crate::tune::report::{next_step, text};
use regtune_core::code::ptx::Module;
use regtune_core::code::ptx::counting::Counting;
use regtune_core::hardware::limit::{Bound, Counts, Distance, Timed, Touched};
use regtune_core::measure::capture::Language;
use regtune_core::tuning::levers::{Registers, Restrict};
use regtune_gpu::Counted;
use std::fs;
use std::sync::atomic::Ordering;

/// It reads 160 MB in the 100 µs of a scripted launch, and each access takes 32 sectors where 4 would do.
fn scattered(slots: usize) -> Option<Counted> {
    let touched = Touched {
        read_bytes: 160_000_000,
        read_sectors: 5_000_000,
        fetched_pairs: 2_500_000,
        occupied_sectors: 5_000_000,
        ..Touched::default()
    };
    Some(Counted { slots: vec![[10, 320, 280, 0]; slots], touched })
}

#[test]
fn an_edited_kernel_has_its_limit_before_and_after() {
    let report =
        Script { count: scattered, ..Script::new(KERNEL, restrict_doubles_the_speed) }.tune(&[&Restrict]);
    let limit = report.kernels[0].limit.as_ref().unwrap();
    let (before, after) = (&limit.before.distance, &limit.after.as_ref().unwrap().distance);
    assert_eq!((before.bound, before.gb_per_second), (Some(Bound::Grid), Some(1600.0)));
    assert_eq!((after.bound, after.gb_per_second), (Some(Bound::Memory), Some(3200.0)));

    let printed = text::render(&report, false);
    for words in [
        "small grid -> memory 100%",
        "It reads and writes 160 MB, at 1600 GB/s.",
        "app.cu:6: a warp's access takes 32.0 sectors where 4.0 would hold its bytes.",
        "Next: Only less work can gain much. Move fewer bytes",
    ] {
        assert!(printed.contains(words), "{words}\n{printed}");
    }
    assert!(!printed.contains("optimal") && !printed.contains("Warning"), "{printed}");

    // The four fields stand in `limit` itself, and a saved report gives the same text.
    let json = serde_json::to_value(&report).unwrap();
    let fields =
        ["bytes", "gb_per_second", "bound"].map(|name| json["kernels"][0]["limit"][name].to_string());
    assert_eq!(fields, ["160000000", "1600.0", "\"grid\""]);
    assert_eq!(json["kernels"][0]["limit"]["fraction"], 1600.0 / limit.peaks.memory_gb_per_second);
    assert_eq!(text::render(&serde_json::from_value(json).unwrap(), false), printed);
}

#[test]
fn counting_loads_no_launch_again() {
    let script = Script::new(KERNEL, restrict_doubles_the_speed);
    let report = script.tune(&[&Restrict]);
    assert!(report.kernels[0].limit.as_ref().unwrap().after.is_some());
    // Once as it was recorded, and once with perturbed inputs.
    assert_eq!(script.loads.load(Ordering::Relaxed), 2);
}

#[test]
fn unused_bytes_and_rereads_get_different_advice() {
    let mut report = Script { count: scattered, ..Script::new(KERNEL, |_| Speedup(1.0)) }.tune(&[]);
    let mut printed_with = |read_bytes: u64, missed_pairs: f64| {
        let kernel = &mut report.kernels[0];
        let limit = kernel.limit.as_mut().unwrap();
        let mut counts = Counts { missed_pairs, ..limit.before.distance.counts.clone() };
        counts.touched.read_bytes = read_bytes;
        let timed = Timed {
            microseconds: 60.0 + missed_pairs / 1e5,
            is_warm: false,
            blocks: 9999,
            blocks_per_sm: 8,
            multiprocessors: 132,
        };
        limit.before.distance = Distance::of(counts, timed, &limit.peaks);
        kernel.next_step = next_step(kernel);
        text::render(&report, false)
    };
    let sparse = printed_with(20_000_000, 0.0);
    assert!(sparse.contains("at 333 GB/s, or 2667 GB/s with the unused bytes"), "{sparse}");
    assert!(sparse.contains("next to each other, starting at app.cu:6"), "{sparse}");
    let repeated = printed_with(160_000_000, 5e6);
    assert!(repeated.contains("at 1455 GB/s, or 2909 GB/s with those that it reads again"), "{repeated}");
    assert!(repeated.contains("parts that fit the L2 cache"), "{repeated}");
}

#[test]
fn a_frameworks_kernel_gets_no_advice_that_only_cuda_source_could_follow() {
    let mut report = Script { count: scattered, ..Script::new(KERNEL, |_| Speedup(1.0)) }.tune(&[]);
    for (language, step) in
        [(Language::Xla, "Give XLA more work"), (Language::Numba, "more threads and blocks")]
    {
        let kernel = &mut report.kernels[0];
        kernel.language = language;
        kernel.limit.as_mut().unwrap().lines.iter_mut().for_each(|line| line.source = None);
        kernel.next_step = next_step(kernel);
        let printed = text::render(&report, false);
        assert!(printed.contains("On some lines, a warp's access") && printed.contains(step), "{printed}");
        assert!(!printed.contains("lineinfo") && !printed.contains("--build"), "{printed}");
    }
}

#[test]
fn edits_that_the_proof_withdraws_leave_no_limit_after_them() {
    let program: script::Program = |_, run| {
        run.output = format!("patched: {}", run.is_patched);
        Ok(())
    };
    let report = Script { program, ..Script::new(KERNEL, restrict_doubles_the_speed) }.tune(&[&Restrict]);
    let kernel = &report.kernels[0];
    assert!(kernel.verdict == Verdict::Keep && kernel.limit.as_ref().unwrap().after.is_none());
    assert!(kernel.next_step.as_ref().unwrap().contains("more threads and blocks"));
}

#[test]
fn a_keep_has_its_verdict_and_a_next_step_when_the_counting_fails() {
    let report = Script { count: |_| None, ..Script::new(KERNEL, |_| Speedup(1.0)) }.tune(&[&Registers]);
    assert_unpatched(&report, Verdict::Keep, "2% faster");
    assert!(report.kernels[0].limit.is_none());
    let printed = text::render(&report, false);
    assert!(printed.contains("not known, because its traced replay fails: it faulted"), "{printed}");
    assert!(printed.contains("Next: Profile it"), "{printed}");
}

#[test]
fn a_replay_that_is_far_from_the_program_gets_a_warning() {
    let mut report = Script::new(KERNEL, |_| Speedup(1.0)).tune(&[]);
    for (program, replay, is_far) in
        [(60.0, 100.0, true), (140.0, 100.0, true), (85.0, 100.0, false), (2.0, 4.0, false)]
    {
        let measured = &mut report.kernels[0].measured[0];
        (measured.program_microseconds, measured.microseconds) = (program, replay);
        assert_eq!(
            text::render(&report, false).contains("Warning: with grid 64 the replay takes"),
            is_far,
            "{program}"
        );
    }
}

#[test]
fn kernels_of_every_kind_compile_with_counters() {
    for (source, arch) in [
        (include_str!("../../../tests/gpu/programs/limits.cu"), 90),
        (include_str!("../../../tests/gpu/programs/replay/wide_stores.cu"), 90),
        (include_str!("../../../tests/gpu/programs/replay/tma_store.cu"), 90),
        (include_str!("../../../tests/gpu/programs/limits.cu"), 75),
    ] {
        let common = include_bytes!("../../../../../examples/common.cuh");
        let folder = Folder::with(&[("app.cu", source.as_bytes()), ("common.cuh", common)]);
        let module =
            Module::parse(&folder.run(&format!("nvcc -ptx -lineinfo -arch=sm_{arch} app.cu -o -"))).unwrap();
        let mut counting = Counting::default();
        let text = counting.rewrite(&module, &Vec::from_iter(&module.functions), 64);
        assert!(counting.slots() > module.functions.len());
        fs::write(folder.root.join("counting.ptx"), text).unwrap();
        folder.run("ptxas -arch=sm_90 -O1 counting.ptx -o counting.cubin");
    }
}
