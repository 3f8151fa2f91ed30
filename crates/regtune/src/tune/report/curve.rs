//! Why the measured register curve of a kernel leaves nothing to gain.

use super::{KernelReport, Status, VariantReport};
use regtune_core::hardware::occupancy::percent;

/// Both directions of the register curve, from the variants that change nothing else.
pub fn curve(kernel: &KernelReport) -> Option<String> {
    let (as_is, others) = kernel.variants.split_first()?;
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
        None if limits.is_empty() => return None,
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

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn curve_of(variants: &[(u32, f64, u32, f64)]) -> Option<String> {
        let variant = |&(registers, occupancy, spills, speedup): &(u32, f64, u32, f64)| {
            let json = json!({
                "settings": { "maxnreg": registers }, "registers": registers, "blocks_per_sm": 1, "occupancy": occupancy,
                "shared_bytes": 0, "spill_store_bytes": spills, "same_code": [], "status": "verified", "speedup": speedup,
            });
            serde_json::from_value(json).unwrap()
        };
        curve(&KernelReport { variants: variants.iter().map(variant).collect(), ..KernelReport::default() })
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
