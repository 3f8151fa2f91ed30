//! What a variant changes: a set of edits, each from one lever.

mod json;

use crate::code::ptx::lines::Location;
use crate::hardware::shape::Dim3;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

/// The empty set is the kernel as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "json::Keys", from = "json::Keys")]
pub struct Settings(BTreeSet<Edit>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Replaces whatever limit, and spilling to shared memory, the kernel has today.
    Limit(Limit),
    /// Only beside a limit.
    SharedSpilling,
    UsageLevel(u8),
    /// The percentage of the L1 cache that is given to shared memory.
    Carveout(u32),
    Block(Dim3),
    Restrict,
    /// `value` is the argument's bytes, and `literal` the same in C++.
    Constant {
        parameter: usize,
        name: String,
        value: u64,
        literal: String,
    },
    /// `place` is for people: "solver.cu:12".
    Unroll {
        at: Location,
        place: String,
        factor: u32,
    },
    Inline {
        at: Location,
        function: String,
        forced: bool,
    },
    Reciprocals,
    FloatLiterals,
    FastMath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// No bounds and no `-maxrregcount`.
    Removed,
    MaxRegisters(u32),
    LaunchBounds {
        threads: u32,
        min_blocks: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lever {
    Registers,
    SharedSpilling,
    UsageLevel,
    Carveout,
    Shape,
    Restrict,
    Constants,
    Unroll,
    Inline,
    Reciprocals,
    FloatLiterals,
    FastMath,
}

impl Lever {
    pub const NAMED: [(&str, Self); 12] = [
        ("registers", Self::Registers),
        ("shared-spilling", Self::SharedSpilling),
        ("usage-level", Self::UsageLevel),
        ("carveout", Self::Carveout),
        ("shape", Self::Shape),
        ("restrict", Self::Restrict),
        ("constants", Self::Constants),
        ("unroll", Self::Unroll),
        ("inline", Self::Inline),
        ("reciprocals", Self::Reciprocals),
        ("float-literals", Self::FloatLiterals),
        ("fast-math", Self::FastMath),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// It changes what the compiler's front end sees, rather than ptxas or the launch.
    pub fn changes_code(self) -> bool {
        self >= Self::Restrict
    }

    pub fn changes_rounding(self) -> bool {
        self >= Self::Reciprocals
    }

    /// What it must gain to earn its lines in a patch.
    pub fn price(self) -> f64 {
        match self {
            Self::Registers => 1.005,
            Self::Shape | Self::Constants | Self::Carveout => 1.02,
            _ => 1.01,
        }
    }
}

impl Edit {
    pub fn lever(&self) -> Lever {
        match self {
            Self::Limit(_) => Lever::Registers,
            Self::SharedSpilling => Lever::SharedSpilling,
            Self::UsageLevel(_) => Lever::UsageLevel,
            Self::Carveout(_) => Lever::Carveout,
            Self::Block(_) => Lever::Shape,
            Self::Restrict => Lever::Restrict,
            Self::Constant { .. } => Lever::Constants,
            Self::Unroll { .. } => Lever::Unroll,
            Self::Inline { .. } => Lever::Inline,
            Self::Reciprocals => Lever::Reciprocals,
            Self::FloatLiterals => Lever::FloatLiterals,
            Self::FastMath => Lever::FastMath,
        }
    }
}

impl From<Edit> for Settings {
    fn from(edit: Edit) -> Self {
        Self(BTreeSet::from([edit]))
    }
}

impl From<Limit> for Settings {
    fn from(limit: Limit) -> Self {
        Edit::Limit(limit).into()
    }
}

impl FromIterator<Edit> for Settings {
    fn from_iter<T: IntoIterator<Item = Edit>>(edits: T) -> Self {
        Self(edits.into_iter().collect())
    }
}

impl Settings {
    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn levers(&self) -> BTreeSet<Lever> {
        self.edits().map(Edit::lever).collect()
    }

    pub fn uses(&self, lever: Lever) -> bool {
        self.edits().any(|edit| edit.lever() == lever)
    }

    /// The chosen edits. Spilling to shared memory goes when its limit does.
    pub fn only(&self, keep: impl Fn(&Edit) -> bool) -> Self {
        let mut kept: Self = self.edits().filter(|edit| keep(edit)).cloned().collect();
        if kept.limit().is_none() {
            kept.0.remove(&Edit::SharedSpilling);
        }
        kept
    }

    pub fn only_lever(&self, lever: Lever) -> Self {
        self.edits().filter(|edit| edit.lever() == lever).cloned().collect()
    }

    pub fn without(&self, lever: Lever) -> Self {
        self.only(|edit| edit.lever() != lever)
    }

    /// These settings, with those of `other` in place of what they have for the same levers.
    pub fn overlaid(&self, other: &Self) -> Self {
        let mut combined = self.only(|edit| !other.uses(edit.lever()));
        combined.0.extend(other.edits().cloned());
        // Bounds grow with the block, and keep the same number of threads resident.
        if let (Some(old @ Limit::LaunchBounds { threads, min_blocks }), Some(block)) =
            (combined.limit(), combined.block())
        {
            let larger = threads.max(block.volume() as u32);
            combined.0.remove(&Edit::Limit(old));
            combined.0.insert(Edit::Limit(Limit::LaunchBounds {
                threads: larger,
                min_blocks: (threads * min_blocks / larger).max(1),
            }));
        }
        combined
    }

    pub fn limit(&self) -> Option<Limit> {
        self.edits().find_map(|edit| if let Edit::Limit(limit) = edit { Some(*limit) } else { None })
    }

    pub fn usage_level(&self) -> Option<u8> {
        self.edits().find_map(|edit| if let Edit::UsageLevel(level) = edit { Some(*level) } else { None })
    }

    pub fn carveout(&self) -> Option<u32> {
        self.edits().find_map(|edit| if let Edit::Carveout(percent) = edit { Some(*percent) } else { None })
    }

    pub fn block(&self) -> Option<Dim3> {
        self.edits().find_map(|edit| if let Edit::Block(block) = edit { Some(*block) } else { None })
    }

    /// Whether it is a point on the register curve: it has no edit but a limit and its spilling.
    pub fn changes_only_limit(&self) -> bool {
        self.edits().all(|edit| edit.lever() <= Lever::SharedSpilling)
    }

    pub fn changes_rounding(&self) -> bool {
        self.edits().any(|edit| edit.lever().changes_rounding())
    }

    /// What all its levers must gain together to be preferred to none.
    pub fn price(&self) -> f64 {
        self.levers().into_iter().map(Lever::price).product()
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Limit(Limit::Removed) => write!(formatter, "no register limit"),
            Self::Limit(Limit::MaxRegisters(registers)) => write!(formatter, "__maxnreg__({registers})"),
            Self::Limit(Limit::LaunchBounds { threads, min_blocks }) => {
                write!(formatter, "__launch_bounds__({threads}, {min_blocks})")
            }
            Self::SharedSpilling => write!(formatter, "spill to shared"),
            Self::UsageLevel(level) => write!(formatter, "usage level {level}"),
            Self::Carveout(percent) => write!(formatter, "carve-out {percent}%"),
            Self::Block(block) => write!(formatter, "block {block}"),
            Self::Restrict => write!(formatter, "__restrict__"),
            Self::Constant { name, literal, .. } => write!(formatter, "{name} == {literal}"),
            Self::Unroll { place, factor, .. } => write!(formatter, "unroll {factor} at {place}"),
            Self::Inline { function, forced, .. } => {
                write!(formatter, "{} {function}", if *forced { "__forceinline__" } else { "__noinline__" })
            }
            Self::Reciprocals => write!(formatter, "reciprocals"),
            Self::FloatLiterals => write!(formatter, "float literals"),
            Self::FastMath => write!(formatter, "fast math"),
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<String> = self.edits().map(Edit::to_string).collect();
        formatter.pad(&if parts.is_empty() { "as is".into() } else { parts.join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(threads: u32, min_blocks: u32) -> Edit {
        Edit::Limit(Limit::LaunchBounds { threads, min_blocks })
    }

    #[test]
    fn a_new_limit_takes_the_old_one_and_its_spilling_away() {
        let spilling: Settings = [bounds(256, 8), Edit::SharedSpilling, Edit::Restrict].into_iter().collect();
        assert_eq!(
            serde_json::to_string(&spilling).unwrap(),
            r#"{"launch_bounds":[256,8],"shared_spilling":true,"restrict":true}"#
        );
        assert_eq!(
            spilling.overlaid(&Limit::MaxRegisters(64).into()).to_string(),
            "__maxnreg__(64), __restrict__"
        );
    }

    #[test]
    fn bounds_grow_with_the_block_and_never_shrink() {
        let with_block = |threads| {
            Settings::from(bounds(256, 6)).overlaid(&Edit::Block([threads, 1, 1].into()).into()).to_string()
        };
        assert_eq!(with_block(512), "__launch_bounds__(512, 3), block 512");
        assert_eq!(with_block(64), "__launch_bounds__(256, 6), block 64");
    }

    #[test]
    fn levers_are_named_as_in_json() {
        for (name, lever) in Lever::NAMED {
            assert_eq!((lever.name(), serde_json::to_value(lever).unwrap()), (name, name.into()));
        }
    }
}
