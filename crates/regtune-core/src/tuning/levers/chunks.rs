//! A large local array is worked through in chunks that fit in registers. See `restructure/chunks`.

use super::restructuring;
use crate::tuning::restructure::{Draft, Rewrite};
use crate::tuning::{Choice, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

pub(super) const SIZES: [u32; 4] = [32, 16, 64, 128];

/// Where the source does not show an array's length, this much local memory shows that it is large.
const LEAST_LOCAL_BYTES: u32 = 192;

pub struct Chunks;

impl Lever for Chunks {
    fn info(&self) -> &'static Info {
        &const { restructuring::info("chunks", Stage::Structure) }
    }

    fn offer(&self, kernel: &Kernel, base: &Settings) -> Offer {
        let Ok(source) = kernel.source else { return Offer::default() };
        let length = Draft::unedited(kernel, source).array_length().and_then(|own| u32::try_from(own).ok());
        if length.is_none() && kernel.facts().bodies[0].local_bytes < Some(LEAST_LOCAL_BYTES) {
            return Offer::default();
        }
        // A size that divides the length needs no test for the last chunk's end.
        let nearest_divisor = |size: u32| {
            let divisors = (size * 3 / 4..=size * 5 / 4)
                .filter(|&own| length.is_some_and(|length| length.is_multiple_of(own)));
            divisors.min_by_key(|own| own.abs_diff(size)).unwrap_or(size)
        };
        let mut sizes = SIZES.map(nearest_divisor).to_vec();
        sizes.retain(|&size| length.is_none_or(|length| size <= length));
        if !base.uses(&Self) {
            sizes.truncate(1);
        }
        restructuring::offer(&Self, kernel, base, sizes.into_iter().map(Choice::Number))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        restructuring::add(kernel, Rewrite::Chunks(choices[0].number().ok_or("it is no size")?), plan)
    }

    fn describe(&self, choice: &Choice) -> String {
        format!("chunks of {}", choice.number().unwrap_or_default())
    }
}
