//! What a report begins with: the gain for the whole program, and how much of it was examined.

use super::script::Program;
use super::*;
use crate::device::selection::Selection;
use crate::tune::report::summary::{Basis, measured_speedup};
use crate::tune::report::text::render;
use crate::tune::{Options, ShardResults, Tuner};
use clap::{Args, Command, FromArgMatches};
use regtune_core::measure::capture::{Manifest, ShapeUse};
use regtune_core::tuning::levers::{Registers, Restrict};

/// They take the same time, and only `gains` gains.
const TWO_KERNELS: &str = "
__global__ void gains(float *out, const float *in, int n) { *out = 1; out[n] = *in; }
__global__ void stays(float *out, const float *in, int n) { *out = 2; out[n] = *in; }
void run() {
    float *out, *in;
    cudaMalloc(&out, 8);
    cudaMalloc(&in, 8);
    gains<<<64, 256>>>(out, in, 1);
    stays<<<64, 256>>>(out, in, 1);
}
";

fn two_kernels() -> Script {
    Script::new(TWO_KERNELS, |seen| {
        Speedup(if is_restricted(seen) && seen.kernel.contains("gains") { 4.0 } else { 1.0 })
    })
}

#[track_caller]
fn assert_gain(report: &Report, expected: f64, basis: Option<Basis>) {
    let speedup = report.summary.gpu_time_speedup.unwrap();
    assert!((speedup - expected).abs() < 1e-6, "{speedup}");
    assert_eq!(report.summary.gpu_time_basis, basis);
}

#[test]
fn the_gain_is_that_of_all_kernels_in_the_patched_program() {
    // The replay promises 4x. The program gets 2x, and the next kernel pays a part of that back.
    let program: Program = |source, run| {
        for kernel in run.kernels.iter_mut().filter(|_| source.contains("__restrict__")) {
            let (tenths, used) = (if kernel.name.contains("gains") { 5 } else { 11 }, &mut kernel.shapes[0]);
            used.total_nanoseconds = used.total_nanoseconds * tenths / 10;
            used.steady_nanoseconds = used.total_nanoseconds;
        }
        Ok(())
    };
    let report = Script { program, ..two_kernels() }.tune(&[&Restrict]);
    assert_gain(&report, 2.0 / 1.6, Some(Basis::Program));
    let text = render(&report, false);
    let (opening, _) = text.split_once("Measured on").unwrap();
    assert!(
        opening
            .starts_with("With the patch, the program's GPU work runs 1.25x as fast.\nThe gain was measured"),
        "{text}"
    );
    for part in
        ["Examined: 100% of the GPU time, in 2 kernels.", "gains (app.cu:2): 4.00x on 50%", "Still assumed"]
    {
        assert!(opening.contains(part), "{text}");
    }
    let json = serde_json::to_string(&report).unwrap();
    assert!(
        json.starts_with(r#"{"format_version":1,"gpu_time_speedup":1.25,"gpu_time_basis":"program","#),
        "{json}"
    );
}

#[test]
fn a_gain_from_replays_says_so_and_a_withdrawn_edit_counts_for_nothing() {
    let report = Script { runs_program: false, ..two_kernels() }.tune(&[&Restrict]);
    assert_gain(&report, 1.6, Some(Basis::Replay));
    assert!(
        render(&report, false)
            .contains("should run about 1.60x as fast.\nThe gain is worked out from replays")
    );

    let report = Script { program: |_, _| Ok(()), ..two_kernels() }.tune(&[&Restrict]);
    assert_gain(&report, 1.0, None);
    assert!(report.summary.edits.is_empty() && render(&report, false).starts_with("No edit was found"));
}

#[test]
fn a_stray_delay_or_other_work_is_no_gain() {
    let manifest = include_str!("../../../tests/data/capture-format-1/capture.json");
    let before = serde_json::from_str::<Manifest>(manifest).unwrap().kernels;
    let with = |change: fn(&mut ShapeUse)| {
        let mut after = before.clone();
        after.iter_mut().flat_map(|kernel| &mut kernel.shapes).for_each(change);
        measured_speedup(&before, &after)
    };
    assert_eq!(with(|used| used.total_nanoseconds /= 2), Some(1.0));
    assert_eq!(with(|used| used.steady_nanoseconds /= 2), Some(1.0));
    assert_eq!(with(|used| used.launches /= 2), None);
}

fn many_kernels(number: usize) -> Script {
    let kernel = |index| {
        format!(
            "__global__ void k{index}(float *out, const float *in, int n) {{ out[n] = *in + {index}; }}\n"
        )
    };
    Script::new((0..number).map(kernel).collect::<String>().leak(), |_| Speedup(1.0))
}

fn without_time() -> Options {
    Options { levers: vec![&Registers], ..Options::default() }
}

#[test]
fn without_top_the_budget_decides_how_many_kernels_are_tuned() {
    let matches = Selection::augment_args(Command::new("tune")).get_matches_from(["tune", "--top", "9"]);
    let top = Selection::from_arg_matches(&matches).unwrap();
    many_kernels(10).with_tuner(&[&Registers], |tuner, capture, _| {
        let tune = |tuner: Tuner| Tuner { project: None, ..tuner }.tune_capture(capture, None).unwrap().0;
        let numbers = |report: &Report| (report.kernels.len(), report.other_kernels, report.notes.len());
        assert_eq!(numbers(&tune(tuner)), (10, 0, 0));

        let hurried = Tuner { options: &without_time(), ..tuner };
        assert_eq!(numbers(&tune(Tuner { selection: &top, ..hurried })), (9, 1, 0));
        let report = tune(hurried);
        assert_eq!(numbers(&report), (8, 2, 1));
        assert!(report.kernels.iter().enumerate().all(|(rank, kernel)| kernel.index == rank));
        let text = render(&report, false);
        for part in
            ["Examined: 80%", "Not examined: 20% in 2 other kernels.", "ran out before 2 kernels with 20%"]
        {
            assert!(text.contains(part), "{text}");
        }
    });
}

#[test]
fn shards_merge_although_the_budget_of_one_ran_out() {
    many_kernels(18).with_tuner(&[&Registers], |tuner, capture, _| {
        let tuner = Tuner { project: None, ..tuner };
        Tuner { options: &without_time(), ..tuner }.tune_shard(capture, "1/2".parse().unwrap()).unwrap();
        tuner.tune_shard(capture, "2/2".parse().unwrap()).unwrap();
        let results = ShardResults::merged(&capture.folder, 18).unwrap();
        let (report, _) = Tuner { options: &without_time(), ..tuner }.merge(capture, &results).unwrap();
        let tuned: Vec<usize> = report.kernels.iter().map(|kernel| kernel.index).collect();
        assert_eq!(tuned, Vec::from_iter((0..16).chain([17])));
        assert!(report.notes[0].starts_with("The budget ran out before 1 kernel"), "{:?}", report.notes);
    });
}
