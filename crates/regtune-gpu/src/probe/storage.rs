//! One computation, with its working values in registers, in shared memory and in local memory.

use super::arithmetic::{FACTOR, TERM};
use super::bench::Bench;
use crate::{Error, Result};
use regtune_core::hardware::probe::{Space, Storage};
use std::array;

/// As in `kernels.cu`.
const VALUES: usize = 8;
const WARPS: u32 = 32;

/// No multiple of 8, so that the values end in other places than they began.
const ROUNDS: u32 = 4099;

fn expected(parity: usize) -> f64 {
    let mix = |old: [f32; VALUES], _| array::from_fn(|k| old[(k + 3) % VALUES].mul_add(FACTOR, TERM));
    let values = (0..ROUNDS).fold(array::from_fn(|k| (parity + k) as f32), mix);
    (1..).zip(values).map(|(weight, value)| f64::from(weight) * f64::from(value)).sum()
}

pub fn measure(bench: &Bench, l1_bytes: u64) -> Result<Vec<Storage>> {
    let result = [0, 1].map(expected);
    let shared = [1, 2, 4, 8, 16, 32]
        .map(|ways| (Space::Shared, "in_shared", Some(ways), bench.capacity.shared_bytes.into()));
    let places = [
        &[(Space::Registers, "in_registers", None, 4 * u64::from(bench.capacity.registers))][..],
        &shared,
        &[(Space::Local, "in_local", None, l1_bytes)],
    ];
    let measure = |(space, kernel, conflict_ways, capacity_bytes_per_sm): (Space, &str, Option<u32>, u64)| {
        let arguments = [ROUNDS, FACTOR.to_bits(), 0, conflict_ways.unwrap_or(1)].map(u32::to_le_bytes);
        let run =
            bench.resident_giving(result, kernel, WARPS, &arguments.each_ref().map(|bytes| &bytes[..]))?;
        let run = run
            .ok_or_else(|| Error::Probe(format!("{WARPS} warps of the kernel {kernel} do not fit an SM")))?;
        let updates = f64::from(run.threads) * f64::from(ROUNDS) * VALUES as f64;
        Ok(Storage {
            space,
            conflict_ways,
            giga_updates_per_second: updates / run.microseconds / 1e3,
            capacity_bytes_per_sm,
        })
    };
    places.concat().into_iter().map(measure).collect()
}
