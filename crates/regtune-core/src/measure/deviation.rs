//! How far a buffer is from what the program computed, and how far it may be.
//!
//! Memory has no types. Rounding noise in doubles changes only their low words, and noise in
//! floats changes even and odd words alike, so the pattern of differences says which they are.

use serde::{Deserialize, Serialize};

/// A variant may be this many times as far off as the original's own runs were.
const MARGIN: f64 = 4.0;

/// Integers up to about 2^27 read as floats below this.
const LEAST_FLOAT: f64 = 1e-30;
const LEAST_DOUBLE: f64 = 1e-300;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    Float,
    Double,
}

/// The largest absolute error that a buffer may have.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub element: Element,
    pub absolute: f64,
    /// The largest value among those that varied, which gives `absolute` its scale.
    pub largest_value: f64,
}

/// What the user allows a variant that rounds differently on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rounding {
    pub relative: f64,
    /// Without this, errors in every second float would pass for tiny errors in doubles.
    pub stores_doubles: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Deviation {
    pub differing_bytes: u64,
    /// Of 32-bit words at even and at odd positions.
    differing_words: [u64; 2],
    as_floats: Errors,
    as_doubles: Errors,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Errors {
    largest_error: f64,
    largest_value: f64,
}

impl Errors {
    /// Bytes that are no whole element of this type.
    const UNBOUNDED: Self = Self { largest_error: f64::INFINITY, largest_value: 0.0 };

    /// Below `least`, a value is taken for an integer, and a miscount is never rounding. Nor are
    /// different bits where either side is not finite.
    fn add(&mut self, expected: f64, actual: f64, least: f64) {
        let error = (expected - actual).abs();
        let is_rounding = error == 0.0 || error.is_finite() && expected.abs().max(actual.abs()) >= least;
        self.merge(if is_rounding {
            Self { largest_error: error, largest_value: expected.abs() }
        } else {
            Self::UNBOUNDED
        });
    }

    fn merge(&mut self, other: Self) {
        self.largest_error = self.largest_error.max(other.largest_error);
        self.largest_value = self.largest_value.max(other.largest_value);
    }
}

impl Deviation {
    /// Adds a part of the buffer that starts at a multiple of 8 bytes.
    pub fn add(&mut self, expected: &[u8], actual: &[u8]) {
        for (expected, actual) in
            expected.chunks(8).zip(actual.chunks(8)).filter(|(expected, actual)| expected != actual)
        {
            self.differing_bytes += expected.iter().zip(actual).filter(|(a, b)| a != b).count() as u64;
            match (expected.try_into(), actual.try_into()) {
                (Ok(expected), Ok(actual)) => self.as_doubles.add(
                    f64::from_le_bytes(expected),
                    f64::from_le_bytes(actual),
                    LEAST_DOUBLE,
                ),
                _ => self.as_doubles.merge(Errors::UNBOUNDED),
            }
            for (half, words) in
                expected.chunks(4).zip(actual.chunks(4)).enumerate().filter(|(_, (a, b))| a != b)
            {
                self.differing_words[half] += 1;
                match (words.0.try_into(), words.1.try_into()) {
                    (Ok(expected), Ok(actual)) => self.as_floats.add(
                        f32::from_le_bytes(expected).into(),
                        f32::from_le_bytes(actual).into(),
                        LEAST_FLOAT,
                    ),
                    _ => self.as_floats.merge(Errors::UNBOUNDED),
                }
            }
        }
    }

    /// Takes in another run's deviation of the same buffer.
    pub fn merge(&mut self, other: &Self) {
        self.differing_bytes += other.differing_bytes;
        self.differing_words = [0, 1].map(|half| self.differing_words[half] + other.differing_words[half]);
        self.as_floats.merge(other.as_floats);
        self.as_doubles.merge(other.as_doubles);
    }

    /// The tolerance that this spread of the original sets. None if it is more than rounding.
    pub fn tolerance(&self, stores_doubles: bool) -> Option<Tolerance> {
        let element = self.element(stores_doubles);
        // For doubles this is well under 1e-6, which any change to a low word would stay within.
        let rounding = if element == Element::Double { 1e-9 } else { 1e-3 };
        let Errors { largest_error, largest_value } = self.errors(element);
        self.relative_error(element).filter(|&error| error <= rounding).map(|_| Tolerance {
            element,
            absolute: MARGIN * largest_error,
            largest_value,
        })
    }

    /// The largest error as a fraction of the largest value that differs, if the user allows it.
    pub fn error_within(&self, rounding: Rounding) -> Option<f64> {
        self.relative_error(self.element(rounding.stores_doubles)).filter(|&error| error <= rounding.relative)
    }

    fn element(&self, stores_doubles: bool) -> Element {
        let [even, odd] = self.differing_words;
        let looks_double = 8 * odd < even + odd && self.as_doubles.largest_value.is_normal();
        if stores_doubles && looks_double { Element::Double } else { Element::Float }
    }

    fn relative_error(&self, element: Element) -> Option<f64> {
        let Errors { largest_error, largest_value } = self.errors(element);
        (largest_value > 0.0).then(|| largest_error / largest_value)
    }

    pub fn is_within(&self, tolerance: &Tolerance) -> bool {
        self.errors(tolerance.element).largest_error <= tolerance.absolute
    }

    fn errors(&self, element: Element) -> Errors {
        match element {
            Element::Float => self.as_floats,
            Element::Double => self.as_doubles,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between<T: Copy, const N: usize>(expected: &[T], actual: &[T], bytes: fn(T) -> [u8; N]) -> Deviation {
        let flatten = |values: &[T]| values.iter().flat_map(|&value| bytes(value)).collect::<Vec<u8>>();
        let mut deviation = Deviation::default();
        deviation.add(&flatten(expected), &flatten(actual));
        deviation
    }

    #[test]
    fn noise_in_floats_does_not_excuse_a_wrong_float() {
        let expected = [1.5_f32, 2.25, 100.1, 7.3];
        let tolerance =
            between(&expected, &expected.map(f32::next_up), f32::to_le_bytes).tolerance(true).unwrap();
        assert_eq!(tolerance.element, Element::Float);
        assert!(between(&expected, &expected.map(f32::next_down), f32::to_le_bytes).is_within(&tolerance));
        for wrong in [[1.51, 2.25, 100.1, 7.3], [1.5, 2.25, 100.1, f32::NAN]] {
            assert!(!between(&expected, &wrong, f32::to_le_bytes).is_within(&tolerance));
        }
    }

    #[test]
    fn noise_in_doubles_is_measured_in_doubles() {
        let expected = [0.1_f64, 0.7, 1.3];
        let tolerance =
            between(&expected, &expected.map(f64::next_up), f64::to_le_bytes).tolerance(true).unwrap();
        assert_eq!((tolerance.element, tolerance.absolute), (Element::Double, 4.0 * f64::EPSILON));
        assert!(!between(&expected, &[0.1, 0.7 + 1e-12, 1.3], f64::to_le_bytes).is_within(&tolerance));
    }

    #[test]
    fn an_allowance_is_judged_in_the_type_that_the_kernel_stores() {
        let deviation = between(&[1.0_f32, 5.0, 2.0, 5.0], &[1.5, 5.0, 2.0, 5.0], f32::to_le_bytes);
        assert_eq!(deviation.error_within(Rounding { relative: 1e-4, stores_doubles: false }), None);
        assert_eq!(deviation.error_within(Rounding { relative: 0.5, stores_doubles: false }), Some(0.5));
    }

    #[test]
    fn a_racy_field_beside_a_steady_one_is_not_noise_in_a_double() {
        let nearest = |index: u32| [index, 2.5_f32.to_bits()];
        assert_eq!(between(&nearest(17), &nearest(90_000), u32::to_le_bytes).tolerance(false), None);
        assert_eq!(between(&[1.0_f32, 2.5], &[-7000.0, 2.5], f32::to_le_bytes).tolerance(true), None);
    }

    #[test]
    fn a_noisy_sum_does_not_excuse_a_wrong_count_beside_it() {
        let totals = |sum: f32, count: u32| [count, sum.to_bits()];
        let tolerance = between(&totals(3.3, 100), &totals(3.3_f32.next_up(), 100), u32::to_le_bytes)
            .tolerance(false)
            .unwrap();
        assert!(!between(&totals(3.3, 100), &totals(3.3, 101), u32::to_le_bytes).is_within(&tolerance));
    }

    #[test]
    fn a_lone_float_sum_is_a_float() {
        for (expected, actual) in
            [(&[3.3_f32][..], &[3.3_f32.next_up()][..]), (&[3.3, 0.0], &[3.3_f32.next_up(), 0.0])]
        {
            assert_eq!(
                between(expected, actual, f32::to_le_bytes).tolerance(true).unwrap().element,
                Element::Float
            );
        }
    }

    #[test]
    fn reordered_or_miscounted_values_are_not_rounding() {
        assert_eq!(between(&[1.0_f32, 2.0], &[2.0, 1.0], f32::to_le_bytes).tolerance(true), None);
        assert_eq!(between(&[1_000_000_u32, 5], &[1_000_001, 5], u32::to_le_bytes).tolerance(true), None);
        assert_eq!(between(&[1_000_000_u64], &[1_000_001], u64::to_le_bytes).tolerance(true), None);
        assert_eq!(between(&[1_u8, 2, 3], &[1, 2, 4], u8::to_le_bytes).tolerance(true), None);
    }
}
