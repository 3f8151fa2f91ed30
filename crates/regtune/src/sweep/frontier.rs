//! The variants that give the most occupancy for their spills.

use crate::compile::variants::Resources;

/// For each variant, whether it launches and no other has as much occupancy with as few spills. Of
/// equals, the first counts.
///
/// Spills to shared memory are a cost of their own. Otherwise they would hide the variants that need none.
pub fn members(variants: &[Resources]) -> Vec<bool> {
    let spilled = |variant: &Resources| Some(variant.spill_store_bytes? + variant.spill_load_bytes?);
    // Before 12.6 ptxas does not mark spills, and the stack is the only sign of them.
    let knows_spills = variants.iter().all(|variant| spilled(variant).is_some());
    let costs = |variant: &Resources| {
        let local = if knows_spills { spilled(variant) } else { variant.stack_bytes };
        [u32::MAX - variant.blocks_per_sm, local.unwrap_or(u32::MAX), variant.shared_bytes]
    };
    let costs: Vec<[u32; 3]> = variants.iter().map(costs).collect();
    let beats = |rival: usize, own: usize| {
        costs[rival].iter().zip(costs[own]).all(|(&rival, own)| rival <= own)
            && (costs[rival] != costs[own] || rival < own)
    };
    let all = 0..variants.len();
    all.clone()
        .map(|own| variants[own].blocks_per_sm > 0 && !all.clone().any(|rival| beats(rival, own)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variant(blocks_per_sm: u32, spilled: Option<u32>, stack_bytes: u32, shared_bytes: u32) -> Resources {
        Resources {
            registers: 32,
            blocks_per_sm,
            occupancy: f64::from(blocks_per_sm) / 8.0,
            shared_bytes,
            stack_bytes: Some(stack_bytes),
            spill_store_bytes: spilled,
            spill_load_bytes: spilled,
            fits_every_launch: true,
        }
    }

    #[test]
    fn only_the_first_of_the_unbeaten_are_members() {
        let cases = [
            (variant(4, Some(0), 0, 0), true),
            (variant(4, Some(0), 0, 0), false),
            (variant(2, Some(0), 0, 0), false),
            (variant(8, Some(90), 48, 0), false),
            (variant(8, Some(80), 48, 0), true),
            (variant(8, Some(0), 0, 9216), true),
            (variant(6, Some(0), 0, 9216), false),
        ];
        assert_eq!(members(&cases.map(|case| case.0)), cases.map(|case| case.1));
        assert_eq!(members(&[variant(0, Some(0), 0, 0), variant(1, Some(8), 8, 0)]), [false, true]);
    }

    #[test]
    fn the_stack_stands_in_for_unknown_spills() {
        let variants = [variant(4, Some(0), 0, 0), variant(8, None, 64, 0), variant(8, None, 48, 0)];
        assert_eq!(members(&variants), [true, false, true]);
    }
}
