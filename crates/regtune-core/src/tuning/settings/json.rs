//! Settings as reports spell them: an object with a key for each lever in use, so the kernel as it is has `{}`.
//!
//! That form names places and arguments for people. Settings that are read from it can be shown and
//! compared with each other; to compile them again, store their [`Edit`]s.

use super::{Edit, Limit, Settings};
use crate::hardware::shape::Dim3;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Not;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Keys {
    #[serde(skip_serializing_if = "Not::not")]
    remove_limits: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    maxnreg: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch_bounds: Option<[u32; 2]>,
    #[serde(skip_serializing_if = "Not::not")]
    shared_spilling: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage_level: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    carveout: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    block: Option<Dim3>,
    #[serde(skip_serializing_if = "Not::not")]
    restrict: bool,
    #[serde(skip_serializing_if = "Not::not")]
    reciprocals: bool,
    #[serde(skip_serializing_if = "Not::not")]
    float_literals: bool,
    #[serde(skip_serializing_if = "Not::not")]
    fast_math: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    constants: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unroll: BTreeMap<String, u32>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    inline: BTreeMap<String, bool>,
}

impl From<Settings> for Keys {
    fn from(settings: Settings) -> Self {
        let mut keys = Self::default();
        for edit in settings.0 {
            match edit {
                Edit::Limit(Limit::Removed) => keys.remove_limits = true,
                Edit::Limit(Limit::MaxRegisters(registers)) => keys.maxnreg = Some(registers),
                Edit::Limit(Limit::LaunchBounds { threads, min_blocks }) => {
                    keys.launch_bounds = Some([threads, min_blocks])
                }
                Edit::SharedSpilling => keys.shared_spilling = true,
                Edit::UsageLevel(level) => keys.usage_level = Some(level),
                Edit::Carveout(percent) => keys.carveout = Some(percent),
                Edit::Block(block) => keys.block = Some(block),
                Edit::Restrict => keys.restrict = true,
                Edit::Constant { name, literal, .. } => drop(keys.constants.insert(name, literal)),
                Edit::Unroll { place, factor, .. } => drop(keys.unroll.insert(place, factor)),
                Edit::Inline { function, forced, .. } => drop(keys.inline.insert(function, forced)),
                Edit::Reciprocals => keys.reciprocals = true,
                Edit::FloatLiterals => keys.float_literals = true,
                Edit::FastMath => keys.fast_math = true,
            }
        }
        keys
    }
}

impl From<Keys> for Settings {
    fn from(keys: Keys) -> Self {
        let single = [
            keys.remove_limits.then_some(Edit::Limit(Limit::Removed)),
            keys.maxnreg.map(Limit::MaxRegisters).map(Edit::Limit),
            keys.launch_bounds
                .map(|[threads, min_blocks]| Edit::Limit(Limit::LaunchBounds { threads, min_blocks })),
            keys.shared_spilling.then_some(Edit::SharedSpilling),
            keys.usage_level.map(Edit::UsageLevel),
            keys.carveout.map(Edit::Carveout),
            keys.block.map(Edit::Block),
            keys.restrict.then_some(Edit::Restrict),
            keys.reciprocals.then_some(Edit::Reciprocals),
            keys.float_literals.then_some(Edit::FloatLiterals),
            keys.fast_math.then_some(Edit::FastMath),
        ];
        let at = Default::default();
        (single.into_iter().flatten())
            .chain(keys.constants.into_iter().map(|(name, literal)| Edit::Constant {
                parameter: 0,
                name,
                value: 0,
                literal,
            }))
            .chain(keys.unroll.into_iter().map(|(place, factor)| Edit::Unroll { at, place, factor }))
            .chain(keys.inline.into_iter().map(|(function, forced)| Edit::Inline { at, function, forced }))
            .collect()
    }
}
