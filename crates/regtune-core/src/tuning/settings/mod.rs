//! What a variant changes: a set of edits, each a choice of one lever.

mod choice;
mod json;

pub use choice::{Choice, Limit};

use super::levers::Registers;
use super::{Info, Lever, Stage};
use crate::hardware::shape::Dim3;
use std::collections::BTreeSet;
use std::fmt;

/// The empty set is the kernel as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Settings(BTreeSet<Edit>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Edit {
    pub lever: &'static dyn Lever,
    pub choice: Choice,
}

impl Edit {
    pub fn new(lever: &'static dyn Lever, choice: Choice) -> Self {
        Self { lever, choice }
    }

    pub fn on(lever: &'static dyn Lever) -> Self {
        Self::new(lever, Choice::On)
    }
}

impl From<Limit> for Edit {
    fn from(limit: Limit) -> Self {
        Self::new(&Registers, Choice::Limit(limit))
    }
}

impl From<Edit> for Settings {
    fn from(edit: Edit) -> Self {
        Self(BTreeSet::from([edit]))
    }
}

impl From<Limit> for Settings {
    fn from(limit: Limit) -> Self {
        Edit::from(limit).into()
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

    pub fn levers(&self) -> BTreeSet<&'static dyn Lever> {
        self.edits().map(|edit| edit.lever).collect()
    }

    pub fn uses(&self, lever: &'static dyn Lever) -> bool {
        self.edits().any(|edit| edit.lever == lever)
    }

    /// Whether that holds for the lever of any edit.
    pub fn any(&self, holds: impl Fn(&Info) -> bool) -> bool {
        self.edits().any(|edit| holds(edit.lever.info()))
    }

    pub fn choices_of(&self, lever: &'static dyn Lever) -> Vec<&Choice> {
        self.edits().filter(|edit| edit.lever == lever).map(|edit| &edit.choice).collect()
    }

    /// The chosen edits. Those that need a limit go when it does.
    pub fn only(&self, keep: impl Fn(&Edit) -> bool) -> Self {
        let mut kept: Self = self.edits().filter(|edit| keep(edit)).cloned().collect();
        if kept.limit().is_none() {
            kept.0.retain(|edit| !edit.lever.info().needs_limit);
        }
        kept
    }

    pub fn only_lever(&self, lever: &'static dyn Lever) -> Self {
        self.edits().filter(|edit| edit.lever == lever).cloned().collect()
    }

    pub fn without(&self, lever: &'static dyn Lever) -> Self {
        self.only(|edit| edit.lever != lever)
    }

    /// These settings, with those of `other` in place of what they have for the same levers.
    pub fn overlaid(&self, other: &Self) -> Self {
        let mut combined = self.only(|edit| !other.uses(edit.lever));
        combined.0.extend(other.edits().cloned());
        // Bounds grow with the block, and keep the same number of threads resident.
        if let (Some(old @ Limit::LaunchBounds { threads, min_blocks }), Some(block)) =
            (combined.limit(), combined.block())
        {
            let larger = threads.max(block.volume() as u32);
            let min_blocks = (threads * min_blocks / larger).max(min_blocks.min(1));
            combined.0.remove(&old.into());
            combined.0.insert(Limit::LaunchBounds { threads: larger, min_blocks }.into());
        }
        combined
    }

    pub fn limit(&self) -> Option<Limit> {
        self.edits().find_map(|edit| edit.choice.limit())
    }

    pub fn block(&self) -> Option<Dim3> {
        self.edits().find_map(|edit| edit.choice.block())
    }

    /// Whether it is a point on the register curve: it has no edit but a limit and its spilling.
    pub fn changes_only_limit(&self) -> bool {
        !self.any(|lever| lever.stage != Stage::Limit)
    }

    pub fn changes_rounding(&self) -> bool {
        self.any(|lever| !lever.is_exact)
    }

    pub fn is_general(&self) -> bool {
        !self.any(|lever| !lever.is_general)
    }

    /// What all its levers must gain together to be preferred to none, whatever their lines.
    pub fn price(&self) -> f64 {
        self.levers().into_iter().map(|lever| lever.info().price).product()
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<String> = self.edits().map(|edit| edit.lever.describe(&edit.choice)).collect();
        formatter.pad(&if parts.is_empty() { "as is".into() } else { parts.join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tuning::levers::{Restrict, Shape, SharedSpilling};

    fn bounds(threads: u32, min_blocks: u32) -> Edit {
        Limit::LaunchBounds { threads, min_blocks }.into()
    }

    #[test]
    fn a_new_limit_takes_the_old_one_and_its_spilling_away() {
        let spilling = Settings::from_iter([bounds(256, 8), Edit::on(&SharedSpilling), Edit::on(&Restrict)]);
        assert_eq!(
            spilling.overlaid(&Limit::MaxRegisters(64).into()).to_string(),
            "__maxnreg__(64), __restrict__"
        );
    }

    #[test]
    fn bounds_grow_with_the_block_and_never_shrink() {
        let with_block = |threads| {
            let block = Edit::new(&Shape, Choice::Block([threads, 1, 1].into()));
            Settings::from(bounds(256, 6)).overlaid(&block.into()).to_string()
        };
        assert_eq!(with_block(512), "__launch_bounds__(512, 3), block 512");
        assert_eq!(with_block(64), "__launch_bounds__(256, 6), block 64");
    }
}
