//! Limits that a kernel must keep, whatever it needed before.

use super::{Assessed, Finding, Rule, Severity};
use crate::hardware::occupancy::percent;
use serde::{Deserialize, Deserializer, de};

/// The keys are those of `regtune.toml`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    max_registers: Option<u32>,
    max_spill_bytes: Option<u32>,
    max_stack_bytes: Option<u32>,
    max_shared_bytes: Option<u32>,
    #[serde(default, deserialize_with = "fraction")]
    min_occupancy: Option<f64>,
}

fn fraction<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(deserializer)? {
        fraction @ 0.0..=1.0 => Ok(Some(fraction)),
        _ => Err(de::Error::custom("expected a fraction from 0 to 1, like 0.5 for 50%")),
    }
}

impl Budget {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// This budget, with the limits that `other` has in place of its own.
    pub fn overlaid(self, other: Self) -> Self {
        Self {
            max_registers: other.max_registers.or(self.max_registers),
            max_spill_bytes: other.max_spill_bytes.or(self.max_spill_bytes),
            max_stack_bytes: other.max_stack_bytes.or(self.max_stack_bytes),
            max_shared_bytes: other.max_shared_bytes.or(self.max_shared_bytes),
            min_occupancy: other.min_occupancy.or(self.min_occupancy),
        }
    }

    pub fn findings(&self, kernel: &Assessed) -> Vec<Finding> {
        let figures = &kernel.figures;
        let ceilings = [
            ("max_registers", self.max_registers, figures.registers, "registers"),
            ("max_spill_bytes", self.max_spill_bytes, figures.spill_bytes(), "bytes of spills"),
            ("max_stack_bytes", self.max_stack_bytes, figures.stack_bytes, "bytes of stack"),
            ("max_shared_bytes", self.max_shared_bytes, figures.shared_bytes, "bytes of shared memory"),
        ];
        let broken = |message| Finding::new(Rule::Budget, Severity::Error, message);
        let unchecked = |key: &str| {
            Finding::new(Rule::Unknown, Severity::Warning, format!("the input lacks the figure for {key}"))
        };
        let too_high = ceilings.into_iter().filter_map(|(key, most, used, unit)| match (most?, used) {
            (most, Some(used)) => {
                (used > most).then(|| broken(format!("{used} {unit} exceed {key} = {most}")))
            }
            (_, None) => Some(unchecked(key)),
        });
        let too_low = self.min_occupancy.and_then(|least| match kernel.occupancy {
            Some(occupancy) => (occupancy < least).then(|| {
                broken(format!("an occupancy of {}% is below min_occupancy = {least}", percent(occupancy)))
            }),
            None => Some(unchecked("min_occupancy")),
        });
        too_high.chain(too_low).collect()
    }
}
