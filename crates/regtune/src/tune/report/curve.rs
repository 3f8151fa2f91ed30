//! Why the measured register curve of a kernel leaves nothing to gain.

use super::{KernelReport, Status, VariantReport, limit};
use crate::system::output::count;
use regtune_core::hardware::arch::Limits;
use regtune_core::hardware::occupancy::{is_limited_by_block_size, percent};

/// Both directions of the register curve, from the variants that change nothing else.
pub fn curve(kernel: &KernelReport, gpu: &Limits) -> Option<String> {
    let (as_is, others) = kernel.variants.split_first()?;
    let by_block = held_by_block(kernel, gpu);
    let is_limit = |variant: &&VariantReport| {
        variant.status == Status::Verified && variant.settings.changes_only_limit()
    };
    let limits: Vec<(&VariantReport, f64)> =
        others.iter().filter(is_limit).filter_map(|variant| Some((variant, variant.speedup?))).collect();
    let best = |chosen: &dyn Fn(&VariantReport) -> bool| {
        limits.iter().filter(|(variant, _)| chosen(variant)).max_by(|a, b| a.1.total_cmp(&b.1))
    };
    let now = as_is.resources;
    let fewer = match best(&|variant| variant.resources.occupancy > now.occupancy) {
        Some((VariantReport { resources, .. }, speedup)) => {
            let spills = resources.spill_store_bytes.filter(|&bytes| bytes > 0);
            format!(
                "With more occupancy the best is {speedup:.2}x: {}% at {} registers{}.",
                percent(resources.occupancy),
                resources.registers,
                spills.map_or(String::new(), |bytes| format!(", which spills {bytes} bytes"))
            )
        }
        None if limits.is_empty() => return by_block,
        None if let Some(sentence) = by_block => sentence,
        None if others.iter().any(|variant| variant.resources.occupancy > now.occupancy) => {
            "No register limit with more occupancy could be used.".into()
        }
        None if now.occupancy == 1.0 => "It has full occupancy already.".into(),
        None => format!("No register limit raises its occupancy of {}%.", percent(now.occupancy)),
    };
    Some(match best(&|variant| variant.resources.registers > now.registers) {
        Some((variant, speedup)) => format!(
            "{fewer} With more registers the best is {speedup:.2}x, at {}.",
            variant.resources.registers
        ),
        None if others.iter().any(|variant| variant.resources.registers > now.registers) => fewer,
        None => format!("{fewer} The compiler takes no more registers when it may."),
    })
}

fn held_by_block(kernel: &KernelReport, gpu: &Limits) -> Option<String> {
    let (block, now) = (kernel.measured.first()?.shape.block, kernel.variants.first()?.resources);
    is_limited_by_block_size(gpu, block.volume() as u32, now.blocks_per_sm).then(|| {
        let blocks = count(now.blocks_per_sm as usize, "block");
        format!("{}: an SM takes at most {blocks} of that size.", limit::held_by_block(block, now.occupancy))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use regtune_core::hardware::arch::Arch;
    use serde_json::json;

    fn curve_of(variants: &[(u32, f64, u32, f64)]) -> Option<String> {
        let variant = |&(registers, occupancy, spills, speedup): &(u32, f64, u32, f64)| {
            let json = json!({
                "settings": { "maxnreg": registers }, "registers": registers, "blocks_per_sm": 1, "occupancy": occupancy,
                "shared_bytes": 0, "spill_store_bytes": spills, "same_code": [], "status": "verified", "speedup": speedup,
            });
            serde_json::from_value(json).unwrap()
        };
        curve(
            &KernelReport { variants: variants.iter().map(variant).collect(), ..KernelReport::default() },
            hopper(),
        )
    }

    fn hopper() -> &'static Limits {
        Arch::new(9, 0).limits().unwrap()
    }

    #[test]
    fn a_block_that_limits_occupancy_is_named() {
        let with = |block: [u32; 3], blocks_per_sm: u32, occupancy: f64| {
            let variant = json!({
                "settings": {}, "registers": 40, "blocks_per_sm": blocks_per_sm, "occupancy": occupancy,
                "shared_bytes": 0, "same_code": [], "status": "verified",
            });
            let measured = json!({
                "grid": [9, 1, 1], "block": block, "dynamic_shared_bytes": 0, "cache": "warm",
                "program_microseconds": 1, "microseconds": 1,
            });
            let (variants, measured) = (
                vec![serde_json::from_value(variant).unwrap()],
                vec![serde_json::from_value(measured).unwrap()],
            );
            curve(&KernelReport { variants, measured, ..KernelReport::default() }, hopper())
        };
        assert_eq!(
            with([16, 2, 1], 32, 0.5).unwrap(),
            "Its block of 16x2, and not its registers, holds its occupancy to 50%: an SM takes at most 32 blocks of that size."
        );
        assert!(with([768, 1, 1], 2, 0.75).unwrap().contains("at most 2 blocks"));
        // Here the registers run out first.
        assert_eq!([with([16, 2, 1], 16, 0.25), with([256, 1, 1], 6, 0.75)], [None, None]);
    }

    #[test]
    fn the_best_of_each_direction_is_named() {
        assert_eq!(
            curve_of(&[(56, 0.5, 0, 1.0), (64, 0.5, 0, 1.01), (40, 0.75, 24, 0.9), (32, 1.0, 96, 0.6)])
                .unwrap(),
            "With more occupancy the best is 0.90x: 75% at 40 registers, which spills 24 bytes. With more registers the best is 1.01x, at 64."
        );
        assert_eq!(
            curve_of(&[(30, 1.0, 0, 1.0), (24, 1.0, 8, 0.9)]).unwrap(),
            "It has full occupancy already. The compiler takes no more registers when it may."
        );
        assert_eq!(curve_of(&[(30, 1.0, 0, 1.0)]), None);
    }
}
