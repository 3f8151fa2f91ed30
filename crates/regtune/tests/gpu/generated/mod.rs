//! Forces every lever on random kernels. Each patch that is accepted must give the original's results
//! at other sizes and arguments. `GENERATED_PROGRAMS=50` runs the long form.

mod programs;
mod restructurable;

use crate::support::{Run, Workspace};
use crate::{build_command, variants};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;
use std::{env, thread};

/// Rounding may differ in every tenth program.
const ROUNDING_EVERY: u64 = 10;

/// How many kernels got each lever, and what went wrong.
#[derive(Default, Debug)]
struct Tally {
    levers: BTreeMap<String, usize>,
    failures: Vec<String>,
}

fn try_program(seed: u64, source: String, tally: &Mutex<Tally>) -> Result<(), String> {
    let workspace = Workspace::new();
    let may_round = seed % ROUNDING_EVERY == 2;
    workspace.write("app.cu", source);
    // A build for several architectures keeps its guards, and regroups at run time.
    let build = build_command(if seed % 4 == 3 { "-gencode arch=compute_75,code=compute_75" } else { "" });
    // Most of this test's time is nvcc's, on the host's code and headers.
    let build = build.replace("-O2", "-O0 -std=c++14");
    let results = |change: &str| {
        let outcome = workspace
            .command("sh")
            .args(["-c", &format!("{change} && {build} && timeout 60 ./app all")])
            .run();
        outcome.stdout + &outcome.stderr.lines().filter(|line| line.contains("error")).collect::<String>()
    };
    let expected = results("true");
    let tolerance = if may_round { "--tolerance 1e-4" } else { "" };
    let values = if seed % 2 == 1 { "--exact-values" } else { "" };
    let options =
        format!("--json --force-edits --kernel . --top 99 {tolerance} {values} --patch forced.patch");
    let outcome = workspace.regtune(&format!("tune {options} --build '{build}' -- ./app")).run();
    let patched = results("patch -s -p1 < forced.patch");

    let mut tally = tally.lock().unwrap();
    let Ok(report) = serde_json::from_str::<serde_json::Value>(&outcome.stdout) else {
        return Err(outcome.stderr.lines().last().unwrap_or_default().into());
    };
    for kernel in report["kernels"].as_array().unwrap() {
        let reason = kernel["reason"].as_str().unwrap();
        let levers = reason.strip_prefix("these edits were forced: ").filter(|_| kernel["patched"] == true);
        for lever in
            levers.map_or(vec!["none"], |levers| levers.split(' ').collect()).into_iter().chain(["kernels"])
        {
            *tally.levers.entry(lever.into()).or_default() += 1;
        }
        for rejected in variants(kernel).iter().filter(|own| own["status"] != "verified") {
            *tally.levers.entry(format!("variants with {}", rejected["status"])).or_default() += 1;
        }
        if levers.is_none() || kernel["notes"].to_string().contains("Left out") {
            eprintln!("seed {seed}, {}: {reason} {}", kernel["demangled"], kernel["notes"]);
        }
    }
    let regrouped = report["patch"].as_str().unwrap_or_default().matches("regtune::regroup(").count();
    *tally.levers.entry("launches regrouped at run time".into()).or_default() += regrouped;
    for helper in ["stage", "fetch"] {
        let calls =
            report["patch"].as_str().unwrap_or_default().matches(&format!("regtune::{helper}<")).count();
        *tally.levers.entry(format!("calls of {helper}")).or_default() += calls;
    }
    let is_same = |(old, new): &(&str, &str)| old == new || may_round && is_near(old, new);
    let difference = expected.lines().zip(patched.lines()).find(|pair| !is_same(pair));
    if difference.is_some()
        || expected.lines().count() != patched.lines().count()
        || !expected.ends_with("done\n")
    {
        return Err(format!("{difference:?} {}", patched.lines().last().unwrap_or_default()));
    }
    Ok(())
}

/// A line ends with a sum, after the launch's status and a hash.
fn is_near(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|line| line.rsplitn(3, ' ').collect::<Vec<_>>());
    let [first, second] = [old[0], new[0]].map(|sum| sum.parse::<f64>().unwrap_or(f64::NAN));
    old.get(2) == new.get(2) && (first - second).abs() <= 1e-3 * first.abs()
}

/// Fails on a wrong patch, and if one of `expected_levers` is in no patch.
fn try_programs(generate: fn(u64) -> String, expected_levers: &[&str]) {
    let number = |name: &str, default: u64| env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("GENERATED_FROM", 0);
    let (end, next, tally) =
        (first + number("GENERATED_PROGRAMS", 4), AtomicU64::new(first), Mutex::default());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&seed| seed < end) {
                    let start = Instant::now();
                    let outcome = try_program(seed, generate(seed), &tally);
                    // The long form may be cut short, so each result is shown at once.
                    eprintln!("seed {seed}: {outcome:?} after {} s", start.elapsed().as_secs());
                    tally
                        .lock()
                        .unwrap()
                        .failures
                        .extend(outcome.err().map(|own| format!("seed {seed}: {own}")));
                }
            });
        }
    });
    let Tally { levers, failures } = tally.into_inner().unwrap();
    eprintln!("{levers:?}");
    assert_eq!(failures, [""; 0]);
    for &lever in expected_levers {
        assert!(levers.contains_key(lever), "{lever} was never accepted");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn forced_patches_keep_the_results_of_random_programs() {
    let levers = ["registers", "shape", "restrict", "constants", "divisors", "unroll", "second-kernel"];
    try_programs(programs::random, &levers);
}

#[test]
#[ignore = "needs a GPU"]
fn forced_restructurings_keep_the_results_of_random_programs() {
    let generate = |seed| {
        let cases = format!("{}, {}", restructurable::TUNED_CASE, restructurable::OTHER_CASES);
        let (text, _) = restructurable::random(seed, &cases);
        text
    };
    try_programs(generate, &["sums", "coarsen", "staging", "chunks"]);
}
