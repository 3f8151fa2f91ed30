//! Decides whether a version computes what the program did, after checking that it can tell.

use crate::Result;
use crate::driver::LaunchShape;
use crate::gpu::Cache;
use crate::replay::{Code, Replay};
use regtune_core::measure::deviation::{Deviation, Rounding, Tolerance};
use regtune_core::measure::statistics::median;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Runs of the original: enough to notice that it varies, and more to measure by how much.
const STEADY_RUNS: usize = 3;
const VARYING_RUNS: usize = 6;

/// A launch whose time changes by more than this with its outputs reset is no longer the program's.
const SAME_TIME: f64 = 0.1;
const TIME_SAMPLES: usize = 5;

/// What the three checks found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Checks {
    Passed(Oracle),
    /// Every replay gives the same result, and it is not the program's.
    Unfaithful(Mismatch),
    /// The original differs from run to run by more than rounding.
    Unstable(Mismatch),
    /// An empty kernel would pass.
    Blind,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Oracle {
    /// By the index of the buffer. Every other buffer must match bit for bit.
    pub tolerances: Vec<(usize, Tolerance)>,
    /// Unknown if the launch was not traced.
    pub written_bytes: Option<u64>,
    pub poisoned_bytes: u64,
    pub perturbed_bytes: u64,
    /// See [`Replay::reset_outputs`].
    pub outputs_reset: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    /// Such as "variable total".
    pub buffer: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Comparison {
    /// The error is what the user's allowance had to cover, as a fraction of the buffer's values.
    Matches {
        largest_error: f64,
    },
    Differs(Mismatch),
}

impl Replay<'_> {
    /// Checks that the original reproduces the program's result, measures how much it varies, and
    /// checks that an empty kernel is caught.
    ///
    /// A launch that has settled, as a running minimum does, is checked again with its outputs reset.
    /// Unless that passes, the memory is then no longer the recording's.
    pub fn check(&self, original: &Code, stores_doubles: bool) -> Result<Checks> {
        let checks = self.check_as_it_is(original, stores_doubles)?;
        if !matches!(checks, Checks::Blind) || self.settled.is_none() {
            return Ok(checks);
        }
        let time = || {
            let samples = (0..TIME_SAMPLES).map(|_| self.sample(original, Cache::Warm, false));
            samples.collect::<Result<Vec<f64>>>().map(|samples| median(&samples))
        };
        let own_time = time()?;
        if self.reset_outputs(original)?
            && let Checks::Passed(oracle) = self.check_as_it_is(original, stores_doubles)?
            && (time()? / own_time - 1.0).abs() <= SAME_TIME
        {
            return Ok(Checks::Passed(Oracle { outputs_reset: true, ..oracle }));
        }
        Ok(Checks::Blind)
    }

    fn check_as_it_is(&self, original: &Code, stores_doubles: bool) -> Result<Checks> {
        let mut runs: Vec<BTreeMap<usize, Deviation>> = Vec::new();
        let mut tolerances = Vec::new();
        while runs.len() < if tolerances.is_empty() { STEADY_RUNS } else { VARYING_RUNS } {
            self.run(original)?;
            runs.push(self.deviations(original, |_| false)?);
            match spread(&runs, stores_doubles) {
                Ok(found) => tolerances = found,
                Err(_) if runs.len() < 2 => {}
                Err(buffer) if runs.iter().all(|run| *run == runs[0]) => {
                    return Ok(Checks::Unfaithful(self.mismatch(buffer)));
                }
                Err(buffer) => return Ok(Checks::Unstable(self.mismatch(buffer))),
            }
        }
        // Being off by the same small amount every time is a difference, not noise.
        if let Some(&(buffer, _)) = tolerances.first().filter(|_| runs.iter().all(|run| *run == runs[0])) {
            return Ok(Checks::Unfaithful(self.mismatch(buffer)));
        }
        let oracle = Oracle {
            tolerances,
            written_bytes: self.written_bytes,
            poisoned_bytes: self.poisoned_bytes,
            perturbed_bytes: self.perturbed_bytes,
            outputs_reset: false,
        };

        self.restore(original)?;
        self.gpu.helpers.nothing.launch(&LaunchShape::plain([1, 1, 1], 1), &[[0_u8; 0]; 0])?;
        Ok(match self.judge(original, &oracle, None)? {
            Comparison::Differs(_) => Checks::Passed(oracle),
            _ => Checks::Blind,
        })
    }

    /// Runs `code` and compares all memory with what the program computed. `rounding` is the
    /// user's allowance for a version that rounds differently on purpose.
    pub fn verify(&self, code: &Code, oracle: &Oracle, rounding: Option<Rounding>) -> Result<Comparison> {
        self.run(code)?;
        self.judge(code, oracle, rounding)
    }

    fn judge(&self, code: &Code, oracle: &Oracle, rounding: Option<Rounding>) -> Result<Comparison> {
        let tolerance =
            |buffer| oracle.tolerances.iter().find(|(own, _)| *own == buffer).map(|(_, tolerance)| tolerance);
        let deviations = self.deviations(code, |buffer| rounding.is_none() && tolerance(buffer).is_none())?;
        // Samples restore only the outputs, so whatever else a wrong version wrote is undone here.
        self.restore(code)?;
        let mut largest_error = 0.0_f64;
        for (buffer, deviation) in deviations {
            if !tolerance(buffer).is_some_and(|allowed| deviation.is_within(allowed)) {
                match rounding.and_then(|rounding| deviation.error_within(rounding)) {
                    Some(error) => largest_error = largest_error.max(error),
                    None => return Ok(Comparison::Differs(self.mismatch(buffer))),
                }
            }
        }
        Ok(Comparison::Matches { largest_error })
    }

    fn mismatch(&self, buffer: usize) -> Mismatch {
        Mismatch { buffer: self.recording.buffers[buffer].describe() }
    }
}

/// The tolerances that the runs set, or the first buffer that varies by more than rounding.
fn spread(
    runs: &[BTreeMap<usize, Deviation>],
    stores_doubles: bool,
) -> std::result::Result<Vec<(usize, Tolerance)>, usize> {
    let mut merged: BTreeMap<usize, Deviation> = BTreeMap::new();
    for (&buffer, deviation) in runs.iter().flatten() {
        merged.entry(buffer).or_default().merge(deviation);
    }
    merged
        .into_iter()
        .map(|(buffer, deviation)| Ok((buffer, deviation.tolerance(stores_doubles).ok_or(buffer)?)))
        .collect()
}
