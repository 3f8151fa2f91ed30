//! What one run of a program showed of its results.

use super::lines;
use std::collections::BTreeMap;
use std::fmt;

/// Where results show.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    /// To the host, in the process of this name.
    Copies(String),
    /// Standard output or error, or a text file.
    Text(String),
    /// A file that is compared as a whole.
    File(String),
    Status,
    Launches,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Value {
    pub text: String,
    /// For data, some of its bytes.
    pub sample: Vec<u8>,
}

/// Results are grouped by their channel and a label: the words of a line, or the size of a copy. So a
/// line that only some runs print does not shift the others. Each occurrence is a row of values.
#[derive(Clone, Default)]
pub struct Observation {
    pub(super) groups: BTreeMap<(Channel, String), Vec<Vec<Value>>>,
    /// The program was stopped, so any group may lack its end.
    pub is_cut_short: bool,
}

impl Observation {
    pub fn add(&mut self, channel: Channel, label: String, value: impl fmt::Display, sample: Vec<u8>) {
        self.groups
            .entry((channel, label))
            .or_default()
            .push(vec![Value { text: value.to_string(), sample }]);
    }

    /// Whether some copy is larger than the sample that is kept of it.
    pub fn has_sampled_copies(&self) -> bool {
        let mut copies = self.groups.iter().filter(|((channel, _), _)| matches!(channel, Channel::Copies(_)));
        copies.any(|((_, bytes), rows)| {
            rows.iter()
                .flatten()
                .any(|own| bytes.parse().is_ok_and(|bytes: usize| own.sample.len() < bytes - bytes % 8))
        })
    }

    pub fn add_text(&mut self, name: &str, text: &str) {
        let whole_lines =
            if self.is_cut_short { text.rsplit_once('\n').map_or("", |(lines, _)| lines) } else { text };
        for line in whole_lines.split(['\n', '\r']).filter(|line| !line.trim().is_empty()) {
            let (words, values) = lines::split(line);
            let row =
                values.into_iter().map(|text| Value { text: text.into(), sample: Vec::new() }).collect();
            self.groups.entry((Channel::Text(name.into()), words)).or_default().push(row);
        }
    }
}

impl Value {
    /// Whether the two differ only as sums in another order do.
    pub(super) fn is_near(&self, other: &Self) -> bool {
        const ROUNDING: f64 = 1e-3;
        /// Printed errors and residuals below this are all noise.
        const NEGLIGIBLE: f64 = 1e-4;
        self.is_within(other, ROUNDING, NEGLIGIBLE)
    }

    /// `relative` is a fraction of the largest value. Printed numbers may also differ by `negligible`.
    pub(super) fn is_within(&self, other: &Self, relative: f64, negligible: f64) -> bool {
        let are_near = |first: &[f64], second: &[f64], least: f64| {
            let scale = first.iter().fold(0.0, |most: f64, own| most.max(own.abs()));
            let is_close = |(a, b): (&f64, &f64)| {
                a.to_bits() == b.to_bits() || (a - b).abs() <= (relative * scale).max(least)
            };
            first.iter().zip(second).all(is_close)
        };
        if self.sample.is_empty() {
            let [first, second] = [self, other]
                .map(|own| own.text.parse::<f64>().ok().filter(|_| own.text.contains(['.', 'e'])));
            return first
                .zip(second)
                .is_some_and(|(first, second)| are_near(&[first], &[second], negligible));
        }
        let floats = |own: &Self| {
            Vec::from_iter(own.sample.as_chunks().0.iter().map(|&word| f64::from(f32::from_le_bytes(word))))
        };
        let doubles = |own: &Self| {
            Vec::from_iter(own.sample.as_chunks().0.iter().map(|&word| f64::from_le_bytes(word)))
        };
        // Integers read as tiny floats, and a miscount is never rounding.
        let is_real =
            |values: &[f64]| values.iter().any(|own| own.abs() > 1e-30) || self.sample == other.sample;
        let readings = [(floats(self), floats(other)), (doubles(self), doubles(other))];
        readings.iter().any(|(first, second)| is_real(first) && are_near(first, second, 0.0))
    }
}
