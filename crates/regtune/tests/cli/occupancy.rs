use crate::support::{Outcome, Run, Workspace};
use serde_json::{Value, json};

fn occupancy(arguments: &str) -> Outcome {
    Workspace::new().regtune(&format!("occupancy {arguments}")).run()
}

/// The JSON report. The exit status must say whether the block launches.
fn report(arch: &str, threads: &str, registers: &str, shared: &str) -> Value {
    let outcome = occupancy(&format!(
        "--arch {arch} --threads {threads} --registers {registers} --shared {shared} --json"
    ));
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(outcome.status, Some(i32::from(report["blocks_per_sm"] == 0)));
    report
}

#[track_caller]
fn assert_says(outcome: &Outcome, phrases: &[&str]) {
    for phrase in phrases {
        assert!(outcome.stdout.contains(phrase), "no {phrase:?} in:\n{}", outcome.stdout);
    }
}

#[test]
fn results_that_people_posted_are_reproduced() {
    let rows: Vec<&str> = include_str!("../data/occupancy.tsv").lines().skip(1).collect();
    assert_eq!(rows.len(), 12);
    for row in rows {
        let [arch, threads, registers, shared, blocks, warps, _] = row.split('\t').collect::<Vec<_>>()[..]
        else {
            panic!("{row}")
        };
        let report = report(arch, threads, registers, shared);
        assert_eq!(
            [report["blocks_per_sm"].to_string(), report["warps_per_sm"].to_string()],
            [blocks, warps],
            "{row}"
        );
    }
}

#[test]
fn fermi_percentages_round_as_nvidias_calculator_does() {
    for (arch, threads, registers, percent) in [
        ("2.1", 310, 34, 63),
        ("2.1", 320, 34, 63),
        ("2.1", 256, 20, 100),
        ("2.1", 310, 20, 83),
        ("2.0", 256, 50, 33),
    ] {
        let text = occupancy(&format!("--arch {arch} --threads {threads} --registers {registers}"))
            .succeeded()
            .stdout;
        assert!(text.starts_with(&format!("{percent}% occupancy")), "{text}");
    }
}

#[test]
fn on_1_3_registers_belong_to_whole_blocks() {
    let fits = report("1.3", "304", "51", "16128");
    assert_eq!(
        (&fits["blocks_per_sm"], &fits["limiters"]),
        (&json!(1), &json!(["registers", "shared_memory"]))
    );
    assert_eq!(fits, report("sm_13", "16x19", "51", "16112+16"));
    let fails = report("1.3", "304", "52", "16128");
    assert_eq!((&fails["blocks_per_sm"], &fails["limiters"]), (&json!(0), &json!(["registers"])));
}

#[test]
fn a_launch_that_cannot_fit_gets_its_cause_and_remedies() {
    let report = report("9.0", "1024", "162", "0");
    assert_eq!([&report["max_threads_per_block"], &report["max_registers_per_thread"]], [384, 64]);
    let cases = [
        (
            "--threads 1024 --registers 162",
            "at most 384 threads per block, or cap the kernel at 64 registers",
        ),
        ("--threads 2048 --registers 16", "may have 1024 threads, not 2048"),
        ("--threads 32 --registers 256", "may have 255 registers, not 256"),
        ("--threads 32 --registers 16 --shared 228K", "may have 232448 bytes of shared memory, not 233472"),
    ];
    for (arguments, phrase) in cases {
        let outcome = occupancy(&format!("--gpu H100 {arguments}"));
        assert_eq!(outcome.status, Some(1));
        assert_says(&outcome, &["cannot launch", phrase]);
    }
}

#[test]
fn the_whole_answer_reads_as_expected() {
    let text =
        occupancy("--gpu H100 --threads 310 --registers 52 --shared 20000 --grid 100").succeeded().stdout;
    assert_eq!(text, include_str!("../data/occupancy.txt"));
}

#[test]
fn carveouts_and_barriers_can_be_the_limit() {
    let carved = occupancy("--arch 8.0 --threads 64 --registers 16 --shared 7K --carveout 10");
    assert_says(&carved, &["4 blocks", "limited by shared memory", "10% carve-out → 32768 / 8192"]);
    assert_says(
        &occupancy("--arch 9.0 --threads 64 --registers 16 --barriers 16"),
        &["4 blocks", "limited by barriers"],
    );
    assert_says(
        &occupancy("--arch 9.0 --threads 64 --registers 16 --shared 49153"),
        &["MaxDynamicSharedMemorySize"],
    );
}

#[test]
fn a_grid_is_counted_in_waves() {
    let arguments = "--gpu 'RTX 4090' --threads 256 --registers 64 --grid 32x40";
    let waves = json!({"blocks": 1280, "sms": 128, "blocks_per_wave": 512, "waves": 2.5});
    assert_eq!(occupancy(&format!("{arguments} --json")).json()["grid"], waves);
    let outcome = occupancy(arguments);
    assert_says(&outcome, &["The last wave has 256 blocks"]);
    assert!(!outcome.stdout.contains("too small"));
}

#[test]
fn bad_arguments_are_refused_with_the_cause() {
    let cases = [
        ("", "--arch sm_90 or --gpu H100"),
        ("--arch 4.0", "limits of sm_40 are not known"),
        ("--arch hopper", "write it like sm_90"),
        ("--gpu Voodoo", "no GPU named 'Voodoo'"),
        ("--gpu H100 --arch 8.0", "the H100 is sm_90"),
        ("--arch 9.0 --grid 10", "--gpu or --sms"),
        ("--arch 6.1 --carveout 50", "needs sm_70"),
        ("--arch 9.0 --shared 1.5K", "whole number of bytes"),
    ];
    for (arguments, phrase) in cases {
        let outcome = occupancy(&format!("--threads 32 --registers 32 {arguments}"));
        assert!(outcome.status == Some(2) && outcome.stderr.contains(phrase), "{arguments}: {outcome:?}");
    }
    assert!(occupancy("--arch 9.0 --registers 32 --threads 1x1x128").stderr.contains("z is above 64"));
}
