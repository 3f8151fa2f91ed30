//! Searches all levers together, and then shrinks the result to the edits that pay.

mod descent;
mod minimise;
#[cfg(test)]
mod tests;

pub use minimise::{Contribution, minimise};

use super::levers::{Registers, Sums};
use super::{Limit, Offer, Settings, Stage};
use descent::Descent;
use std::collections::{BTreeMap, BTreeSet};

/// Speedups over the kernel as it is. Settings that did not compile or verify are missing.
pub type Results = BTreeMap<Settings, f64>;

/// The compiler and the GPU, as the search sees them.
pub trait Experiments {
    type Error;

    /// Builds, verifies and times the candidates side by side. It may add relatives of its own.
    fn race(&mut self, candidates: &[Settings]) -> Result<Results, Self::Error>;

    /// The register limits that suit these settings' block.
    fn limits(&self, base: &Settings) -> Vec<Settings>;

    /// The restructurings that can be added to these settings, and other factors for those that they have.
    fn restructurings(&self, _base: &Settings) -> Vec<Settings> {
        Vec::new()
    }

    fn has_time(&self) -> bool;

    /// What the settings must gain to be preferred to none.
    fn price(&self, settings: &Settings) -> f64 {
        settings.price()
    }
}

const MOST_FINALISTS: usize = 3;

/// A round that gains less ends the search.
const PROGRESS: f64 = 1.01;

/// A restructuring is searched further if its first try has this much of the speed without it, and of the best's,
const PROMISING_SEED: f64 = 0.75;
/// and for as long as it has this much of the best restructuring's.
const PROMISING_RIVAL: f64 = 0.85;
/// Beside these, each other lever gets its best try searched.
const MOST_SEEDS: usize = 2;

/// The best of the results, counting what their edits cost. Ties go to the first in order, which
/// puts a cap before bounds.
pub fn best<'a>(experiments: &impl Experiments, results: &'a Results) -> Option<&'a Settings> {
    ranked(experiments, results).into_iter().next()
}

fn ranked<'a>(experiments: &impl Experiments, results: &'a Results) -> Vec<&'a Settings> {
    let mut ranked: Vec<&Settings> = results.keys().filter(|settings| !settings.is_empty()).collect();
    let worth = |settings: &Settings| results[settings] / experiments.price(settings);
    ranked.sort_by(|a, b| worth(b).total_cmp(&worth(a)));
    ranked
}

/// Searches the smaller levers. Then each promising restructuring gets a search of its own.
pub fn explore<E: Experiments>(experiments: &mut E, offers: &[&Offer]) -> Result<Results, E::Error> {
    let small =
        |offer: &&Offer| Vec::from_iter(offer.choices.iter().filter(|own| !restructures(own)).cloned());
    let axes: Vec<Vec<Settings>> = offers.iter().map(small).collect();
    let mut search = Search {
        experiments,
        results: [(Settings::default(), 1.0)].into(),
        tried: [Settings::default()].into(),
    };
    search.descend(vec![Descent::from_original(&axes)])?;
    if offers.iter().flat_map(|offer| &offer.choices).any(restructures) {
        search.restructure(&axes)?;
    }
    Ok(search.results)
}

fn restructures(settings: &Settings) -> bool {
    settings.any(|lever| lever.stage == Stage::Structure)
}

fn structure_of(settings: &Settings) -> Settings {
    settings.only(|edit| edit.lever.info().stage == Stage::Structure)
}

struct Search<'a, E> {
    experiments: &'a mut E,
    results: Results,
    tried: BTreeSet<Settings>,
}

impl<E: Experiments> Search<'_, E> {
    /// Races the candidates that are new beside their `bases`, and says whether there was any.
    fn race(&mut self, mut candidates: Vec<Settings>, bases: &[Settings]) -> Result<bool, E::Error> {
        candidates.retain(|own| self.tried.insert(own.clone()));
        if candidates.is_empty() {
            return Ok(false);
        }
        candidates.extend_from_slice(bases);
        self.results.extend(self.experiments.race(&candidates)?);
        Ok(true)
    }

    /// The descents share each race, since one alone keeps few cores busy.
    fn descend(&mut self, mut descents: Vec<Descent>) -> Result<(), E::Error> {
        let mut fastest = 0.0_f64;
        loop {
            let rounds = Vec::from_iter(descents.iter().map(|own| own.next_round(self.experiments)));
            let bases = Vec::from_iter(descents.iter().map(|own| own.base.clone()));
            if !self.race(rounds.iter().flat_map(|own| own.candidates.clone()).collect(), &bases)? {
                return Ok(());
            }
            for (mut descent, round) in std::mem::take(&mut descents).into_iter().zip(&rounds) {
                let goes_on = descent.advance(self.experiments, round, &self.results);
                fastest = fastest.max(self.results[&descent.base]);
                descents.extend(goes_on.then_some(descent));
            }
            descents.retain(|own| self.results[&own.base] >= PROMISING_RIVAL * fastest);
        }
    }

    fn restructure(&mut self, axes: &[Vec<Settings>]) -> Result<(), E::Error> {
        let leader = best(self.experiments, &self.results).cloned().unwrap_or_default();
        // Sums that stay in memory keep a loop from being staged, and from gaining by interleaving.
        let start = axes.iter().flatten().find(|own| own.uses(&Sums)).cloned().unwrap_or_default();
        let with_block = start.overlaid(&leader.only(|edit| edit.choice.block().is_some()));
        // A rewritten loop may gain only once it is unrolled as the leader's is.
        let with_edits = start.overlaid(
            &leader.only(|edit| edit.lever.info().is_general && edit.lever.info().stage == Stage::Source),
        );
        let bases = [start.clone(), with_block, with_edits];
        let (restructurings, mut candidates) = (self.experiments.restructurings(&start), Vec::new());
        for base in &bases {
            let roomy = roomiest(&self.experiments.limits(base));
            candidates.extend(restructurings.iter().flat_map(|own| forms(base, own, &roomy)));
        }
        self.race(candidates, &[Settings::default()])?;

        let without = bases[..2].iter().filter_map(|own| self.results.get(own).copied()).fold(1.0, f64::max);
        let seeds = self.seeds(without);
        self.descend(seeds.into_iter().map(|seed| Descent::from_seed(seed, axes, &leader)).collect())
    }

    /// The first tries that deserve a search of their own. `without` is the speedup that they started from.
    fn seeds(&self, without: f64) -> Vec<Settings> {
        let mut tries = self.results.clone();
        tries.retain(|settings, _| restructures(settings));
        let fastest = tries.values().copied().fold(0.0, f64::max);
        tries.retain(|_, speedup| *speedup >= PROMISING_SEED * without.max(fastest));
        // An edit that does not earn its price yet may do so once the registers are limited.
        let worth = |own: &Settings| tries[own] / own.only_lever(&Registers).price();
        let mut ranked = Vec::from_iter(tries.keys());
        ranked.sort_by(|a, b| worth(b).total_cmp(&worth(a)));

        let mut seeds: Vec<Settings> = Vec::new();
        for seed in ranked {
            let (own, taken) = (structure_of(seed), Vec::from_iter(seeds.iter().map(structure_of)));
            let is_new_lever = taken.iter().all(|other| other.levers() != own.levers());
            let is_close = seeds.len() < MOST_SEEDS && tries[seed] >= PROMISING_RIVAL * fastest;
            if is_new_lever || is_close && !taken.contains(&own) {
                seeds.push(seed.clone());
            }
        }
        if !self.experiments.has_time() {
            seeds.truncate(1);
        }
        seeds
    }
}

/// The highest limit; and the highest of those that need another lever beside them, if there are any.
pub fn roomiest(limits: &[Settings]) -> Vec<Settings> {
    let first_with = |edits: usize| {
        limits
            .iter()
            .find(|choice| choice.limit() != Some(Limit::Removed) && choice.edits().count() == edits)
            .cloned()
    };
    first_with(1).into_iter().chain(first_with(2)).collect()
}

/// A choice added to `base`. An edit to the code often pays only with more registers, so it also
/// comes with the roomiest limits.
pub fn forms(base: &Settings, choice: &Settings, roomy: &[Settings]) -> Vec<Settings> {
    let mut forms = vec![base.overlaid(choice)];
    if changes_code(choice) {
        forms.extend(roomy.iter().map(|limit| base.overlaid(choice).overlaid(limit)));
    }
    forms
}

fn changes_code(settings: &Settings) -> bool {
    settings.any(|lever| matches!(lever.stage, Stage::Source | Stage::Structure))
}

/// The few that deserve an exact build: the best for each set of levers, and the best that holds
/// for all arguments.
pub fn finalists(experiments: &impl Experiments, results: &Results) -> Vec<Settings> {
    let gaining: Vec<&Settings> =
        ranked(experiments, results).into_iter().filter(|settings| results[*settings] >= PROGRESS).collect();
    let mut seen = BTreeSet::new();
    let mut chosen: Vec<&Settings> = gaining
        .iter()
        .copied()
        .filter(|settings| seen.insert(settings.levers()))
        .take(MOST_FINALISTS)
        .collect();
    let general = gaining.iter().find(|settings| settings.is_general());
    chosen.extend(general.filter(|settings| !chosen.contains(settings)));
    chosen.into_iter().cloned().collect()
}
