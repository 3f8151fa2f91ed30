//! All that a variant is. Code above the levers reads this, and never asks which lever made it.

use super::launch::LaunchMap;
use super::restructure::Rewrite;
use super::{Hindrance, Kernel, Settings, Stage, write};
use crate::code::ptx::facts::Dimension;
use crate::code::ptx::{Edits, Function, Module};
use crate::code::source::EditSet;
use std::collections::BTreeSet;

/// 30 lines must gain 3%.
const PRICE_OF_A_LINE: f64 = 0.001;

/// How closely a build follows the patch.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Fidelity {
    /// Register limits are set in the PTX, which saves running nvcc for each.
    #[default]
    Estimate,
    /// Everything comes from the patched source.
    Exact,
    /// The same, but the guard with this number fails, so that the path behind it runs. The number
    /// after the last guard's leaves the edges' path to do all the work of a coarsened kernel.
    Bypassing(usize),
}

#[derive(Default)]
pub struct Plan {
    pub settings: Settings,
    /// Its own. [`write::together`] adds what kernels share, from the next two.
    pub edits: EditSet,
    pub helper_calls: Vec<write::header::Call>,
    pub resizes: Vec<write::resize::Change>,
    /// What only a replay needs, and the patch does not get. [`write::for_replay`] adds them.
    pub replay_edits: EditSet,
    /// The new block is safe on every GPU, so it may be written in place of the old one.
    pub resizable: Option<[Dimension; 3]>,
    /// Kept apart from `edits` until all levers have had their say, since it may go to a second kernel.
    pub head: write::head::Head,
    /// Made last, on the body with all the other edits.
    pub rewrites: BTreeSet<Rewrite>,
    pub launch: LaunchMap,
    /// Conditions that the kernel tests when it runs. Each makes a second path, which must verify too.
    pub guards: Vec<String>,
    /// What the guarded path must add to the best settings without one. The other path may then not be
    /// slower than the original. None if the user has asked for it.
    pub least_guarded_gain: Option<f64>,
    pub assumptions: Vec<Assumption>,
    /// A floating-point sum is added in another order, which no replay has checked.
    pub reorders_sum: bool,
    /// Lines of `edits` that only repeat those which they replace.
    pub kept_lines: usize,
    /// What `edits` leave to be done in the PTX and in ptxas's options.
    estimated: Settings,
    fidelity: Fidelity,
}

pub struct Assumption {
    /// For the report.
    pub sentence: String,
    /// A few words that follow "Assumes" in the patch, unless its code says as much.
    pub in_comment: Option<String>,
}

/// What ptxas is given.
pub struct Assembly<'a> {
    pub module: &'a Module,
    pub entry: &'a Function,
    pub ptx: Edits<'a>,
    pub options: Vec<String>,
}

impl Plan {
    /// `settings` come from offers for this kernel.
    pub fn of(kernel: &Kernel, settings: &Settings, fidelity: Fidelity) -> Result<Self, Hindrance> {
        let is_exact = kernel.source.is_ok() && fidelity != Fidelity::Estimate;
        let is_planned = |stage| match stage {
            Stage::Limit => is_exact,
            Stage::Flag => false,
            Stage::Launch => true,
            Stage::Source | Stage::Structure => kernel.source.is_ok(),
        };
        let estimated = settings.only(|edit| !is_planned(edit.lever.info().stage));
        let fidelity = if is_exact { fidelity } else { Fidelity::Estimate };
        let mut plan = Self { settings: settings.clone(), estimated, fidelity, ..Self::default() };
        for lever in settings.levers().into_iter().filter(|lever| is_planned(lever.info().stage)) {
            lever.plan(kernel, &settings.choices_of(lever), &mut plan)?;
        }
        if kernel.source.is_err() {
            return Ok(plan);
        }
        if !plan.rewrites.is_empty() {
            write::restructured::write(kernel, &mut plan)?;
        } else if is_exact && plan.launch.second_kernel.is_some() {
            write::second_kernel::write(kernel, &mut plan)?;
        } else {
            write::head::write_in_place(kernel, &mut plan)?;
        }
        if plan.writes_launch() {
            write::launch::write(kernel, &mut plan)?;
        }
        Ok(plan)
    }

    /// For settings that need no launch and no source.
    pub fn in_ptx(settings: &Settings) -> Self {
        Self { settings: settings.clone(), estimated: settings.clone(), ..Self::default() }
    }

    /// An estimate may break a rule, to show what that would gain.
    pub fn is_for_patch(&self) -> bool {
        self.fidelity != Fidelity::Estimate
    }

    /// An estimate leaves the launch sites alone, unless its source would not compile then.
    pub fn writes_launch(&self) -> bool {
        self.is_for_patch() || !self.rewrites.is_empty()
    }

    /// How many paths besides the usual one must verify. [`Fidelity::Bypassing`] takes each.
    pub fn other_paths(&self) -> usize {
        self.guards.len() + usize::from(self.launch.new_merging().is_some())
    }

    /// Holds once all guards are noted.
    pub fn skips_full_tiles(&self) -> bool {
        self.fidelity == Fidelity::Bypassing(self.guards.len())
    }

    pub fn edit(&mut self, edits: EditSet) -> Result<(), Hindrance> {
        Ok(self.edits.merge(edits)?)
    }

    pub fn assume(&mut self, sentence: impl Into<String>, in_comment: impl Into<String>) {
        self.add_assumption(sentence.into(), Some(in_comment.into()));
    }

    /// For the report alone.
    pub fn note(&mut self, sentence: &str) {
        self.add_assumption(sentence.into(), None);
    }

    pub fn add_assumption(&mut self, sentence: String, in_comment: Option<String>) {
        if self.assumptions.iter().all(|own| own.sentence != sentence) {
            self.assumptions.push(Assumption { sentence, in_comment });
        }
    }

    /// What a patch of this plan alone must gain for its length.
    pub fn price_of_lines(&self) -> f64 {
        let lines = write::together(&[self]).map_or(0, |edits| edits.added_lines());
        let lines = lines.saturating_sub(self.kept_lines);
        1.0 + PRICE_OF_A_LINE * lines as f64
    }

    /// Notes a guard, and returns the condition to write for it.
    pub fn guard(&mut self, condition: String) -> String {
        let is_bypassed = self.fidelity == Fidelity::Bypassing(self.guards.len());
        self.guards.push(condition.clone());
        // Negating it would tell the compiler that the condition holds on the second path.
        if is_bypassed { format!("{condition} && gridDim.z == 65521") } else { condition }
    }

    /// The PTX and the options for ptxas. `module` was compiled with the plan's edits, and
    /// `recorded` are the options that the program was built with.
    pub fn assembly(&self, module: &Module, entry: &Function, recorded: &[String]) -> (String, Vec<String>) {
        let mut assembly = Assembly { module, entry, ptx: Edits::of(module), options: recorded.to_vec() };
        for lever in self.estimated.levers() {
            lever.estimate(&self.estimated.choices_of(lever), &mut assembly);
        }
        (assembly.ptx.apply(), assembly.options)
    }

    /// Whether the PTX gets new bounds in place of those that it has.
    pub fn estimates_limit(&self) -> bool {
        self.estimated.limit().is_some()
    }
}
