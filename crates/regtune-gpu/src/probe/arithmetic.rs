//! Multiply-adds: their latency, and their rate against resident warps and independent instructions.

use super::bench::{Bench, Resident};
use crate::Result;
use regtune_core::hardware::probe::{Arithmetic, ArithmeticLatency, Precision};
use std::time::{Duration, Instant};

const WARPS: [u32; 10] = [1, 2, 4, 8, 12, 16, 20, 24, 32, 48];
const MOST_CHAINS: u32 = 8;

/// The instructions in one round of the kernel's loop, at most.
const ROUND: u32 = 256;

/// So close to 1 that a value still changes in the last step.
pub const FACTOR: f32 = 1.0 - 1.0 / (1 << 18) as f32;
pub const TERM: f32 = 0.5;

/// An idle GPU takes a while to reach its clock.
const WARM_UP: Duration = Duration::from_millis(300);

/// Some GPUs do double precision at a sixty-fourth of the rate, so it gets fewer.
fn rounds(precision: Precision) -> u32 {
    if precision == Precision::Single { 1024 } else { 256 }
}

/// What even and odd threads compute.
fn expected(precision: Precision, chains: u32) -> [f64; 2] {
    let steps = 0..rounds(precision) * (ROUND / chains);
    let chain = |start: u32| match precision {
        Precision::Single => steps.clone().fold(start as f32, |value, _| value.mul_add(FACTOR, TERM)).into(),
        Precision::Double => {
            steps.clone().fold(f64::from(start), |value, _| value.mul_add(FACTOR.into(), TERM.into()))
        }
    };
    [0, 1].map(|parity| (0..chains).map(|index| chain(parity + index)).sum())
}

fn run(
    bench: &Bench,
    precision: Precision,
    chains: u32,
    warps: u32,
    expected: [f64; 2],
) -> Result<Option<Resident>> {
    let [factor, term] = [FACTOR, TERM].map(|value| match precision {
        Precision::Single => value.to_le_bytes().to_vec(),
        Precision::Double => f64::from(value).to_le_bytes().to_vec(),
    });
    bench.resident_giving(
        expected,
        &format!("{}_{chains}", precision.name()),
        warps,
        &[&rounds(precision).to_le_bytes(), &factor, &term],
    )
}

/// Also returns the clock, in MHz, at the best single-precision rate.
pub fn measure(bench: &Bench) -> Result<(Vec<ArithmeticLatency>, Vec<Arithmetic>, f64)> {
    let (start, result) = (Instant::now(), expected(Precision::Single, 1));
    while start.elapsed() < WARM_UP {
        run(bench, Precision::Single, 1, bench.capacity.warps, result)?;
    }
    let (mut latencies, mut points, mut best) = (Vec::new(), Vec::new(), (0.0, 0.0));
    for precision in Precision::ALL {
        for chains in 1..=MOST_CHAINS {
            let (result, instructions) =
                (expected(precision, chains), f64::from(rounds(precision) * (ROUND / chains * chains)));
            for warps in bench.warp_counts(&WARPS) {
                let Some(run) = run(bench, precision, chains, warps, result)? else { continue };
                let gflops = 2.0 * instructions * f64::from(run.threads) / run.microseconds / 1e3;
                points.push(Arithmetic {
                    precision,
                    independent_instructions: chains,
                    warps_per_sm: warps,
                    occupancy: bench.occupancy(warps),
                    gflops,
                });
                latencies.extend(
                    (chains == 1 && warps == 1)
                        .then(|| ArithmeticLatency { precision, cycles: run.cycles / instructions }),
                );
                if precision == Precision::Single && gflops > best.0 {
                    best = (gflops, run.clock_mhz);
                }
            }
        }
    }
    Ok((latencies, points, best.1))
}
