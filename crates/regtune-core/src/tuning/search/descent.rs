//! Tries every choice on the best settings so far, round after round, while that gains.

use super::{
    Experiments, PROGRESS, Results, best, changes_code, forms, restructures, roomiest, structure_of,
};
use crate::tuning::levers::{Registers, SharedSpilling};
use crate::tuning::{Edit, Settings, Stage};
use std::collections::BTreeMap;

const MOST_ROUNDS: usize = 4;

/// A second restructuring and the factors of both take a round each.
const MOST_RESTRUCTURED_ROUNDS: usize = 6;

/// A choice that left less than this of the speed is not tried again. Limits get more slack,
/// because other edits change how many registers a kernel needs.
const PROMISING: f64 = 0.96;
const PROMISING_LIMIT: f64 = 0.8;

pub struct Descent {
    pub base: Settings,
    /// The choices of each lever.
    offered: Vec<Vec<Settings>>,
    /// Edits that may pay only together. The first round has them too.
    combinations: Vec<Settings>,
    /// What each choice last did to the settings that it was added to.
    effects: BTreeMap<Settings, f64>,
    rounds_done: usize,
}

pub struct Round {
    /// The base is not among them.
    pub candidates: Vec<Settings>,
    choices: Vec<Settings>,
    roomy: Vec<Settings>,
}

impl Descent {
    pub fn from_original(offered: &[Vec<Settings>]) -> Self {
        Self::new(Settings::default(), offered.to_vec(), code_combinations(offered))
    }

    /// `leader` is the best that was found without restructuring.
    pub fn from_seed(seed: Settings, offered: &[Vec<Settings>], leader: &Settings) -> Self {
        // Its limit was chosen for other code.
        let edits = leader.only(|edit| {
            let lever = edit.lever.info();
            lever.is_general && matches!(lever.stage, Stage::Source | Stage::Launch)
        });
        Self::new(seed, likeliest(offered, leader), vec![edits])
    }

    fn new(base: Settings, offered: Vec<Vec<Settings>>, combinations: Vec<Settings>) -> Self {
        Self { base, offered, combinations, effects: BTreeMap::new(), rounds_done: 0 }
    }

    pub fn next_round(&self, experiments: &impl Experiments) -> Round {
        let limits = experiments.limits(&self.base);
        let further =
            if restructures(&self.base) { experiments.restructurings(&self.base) } else { Vec::new() };
        let axes: Vec<&[Settings]> =
            [&limits, &further].into_iter().chain(&self.offered).map(Vec::as_slice).collect();
        let choices: Vec<Settings> =
            axes.iter().copied().flatten().filter(|choice| self.is_promising(choice)).cloned().collect();
        let combinations = match self.rounds_done {
            0 => self.combinations.clone(),
            _ => self.later_combinations(&axes, &choices),
        };
        let roomy = roomiest(&limits);
        let candidates = choices.iter().chain(&combinations).flat_map(|own| forms(&self.base, own, &roomy));
        Round { candidates: candidates.collect(), choices, roomy }
    }

    /// The winners together. A limit changes how many blocks fit, and so which block is best for a rewrite.
    fn later_combinations(&self, axes: &[&[Settings]], choices: &[Settings]) -> Vec<Settings> {
        let winners = winners_together(axes, &self.effects);
        let limit = winners.only_lever(&Registers);
        let mut combinations = vec![winners];
        if restructures(&self.base) && self.base.limit().is_none() && !limit.is_empty() {
            let blocks = choices.iter().filter(|own| own.block().is_some() && own.limit().is_none());
            combinations.extend(blocks.map(|block| block.overlaid(&limit)));
        }
        combinations
    }

    fn is_promising(&self, choice: &Settings) -> bool {
        let has_slack = choice.limit().is_some() || restructures(choice);
        let least = if has_slack { PROMISING_LIMIT } else { PROMISING };
        self.effects.get(choice).is_none_or(|&effect| effect >= least)
    }

    /// Moves on to the round's winner, and says whether another round is worthwhile.
    pub fn advance(&mut self, experiments: &impl Experiments, round: &Round, results: &Results) -> bool {
        let before = results[&self.base];
        self.note_effects(round, results, before);
        self.rounds_done += 1;

        // A restructuring is followed even while the kernel as it is does better.
        let is_restructured = restructures(&self.base);
        let mut rivals = results.clone();
        rivals.retain(|own, _| !is_restructured || *own == self.base || round.candidates.contains(own));
        let Some(leader) = best(experiments, &rivals).filter(|own| rivals[*own] >= before * PROGRESS) else {
            return false;
        };
        if structure_of(leader).levers() != structure_of(&self.base).levers() {
            // It is another kernel now: the block that lost before staging may win with it.
            self.effects.clear();
        }
        self.base = leader.clone();
        if !is_restructured {
            return self.rounds_done < MOST_ROUNDS && experiments.has_time();
        }
        // Two edits that gain apart are worth one more round, since neither alone may be a rival to the rest.
        self.rounds_done < MOST_RESTRUCTURED_ROUNDS && (experiments.has_time() || self.rounds_done == 1)
    }

    fn note_effects(&mut self, Round { choices, roomy, .. }: &Round, results: &Results, before: f64) {
        let speed = |settings: &Settings| {
            let spilling = settings.overlaid(&Edit::on(&SharedSpilling).into());
            [settings, &spilling].into_iter().filter_map(|own| results.get(own).copied()).fold(0.0, f64::max)
        };
        // Each form is compared with what it would be without the choice.
        let mut without = vec![before];
        without.extend(roomy.iter().map(|limit| speed(&self.base.overlaid(limit)).max(before)));
        for choice in choices {
            let forms = forms(&self.base, choice, roomy);
            let effects = forms.iter().zip(&without).map(|(form, without)| speed(form) / without);
            self.effects.insert(choice.clone(), effects.fold(0.0, f64::max));
        }
    }
}

/// What is tried again on a restructured kernel. An edit to the code costs a run of nvcc, so of those
/// it is only the first of each lever, and the one that has won.
fn likeliest(axes: &[Vec<Settings>], leader: &Settings) -> Vec<Vec<Settings>> {
    let is_likely = |&(position, choice): &(usize, &Settings)| {
        let has_won = choice.edits().all(|edit| leader.edits().any(|own| own == edit));
        choice.is_general() && (has_won || choice.block().is_some() || position == 0 && changes_code(choice))
    };
    let of_axis = |axis: &Vec<Settings>| {
        axis.iter().enumerate().filter(is_likely).map(|(_, choice)| choice.clone()).collect()
    };
    axes.iter().map(of_axis).collect()
}

/// The likeliest choice of each lever that changes the code: in pairs, and all that came so far.
fn code_combinations(offers: &[Vec<Settings>]) -> Vec<Settings> {
    let firsts: Vec<&Settings> =
        offers.iter().filter_map(|choices| choices.first()).filter(|choice| changes_code(choice)).collect();
    let mut combinations = Vec::new();
    let mut so_far = Settings::default();
    for (index, first) in firsts.iter().enumerate() {
        combinations.extend(firsts[..index.min(2)].iter().map(|earlier| earlier.overlaid(first)));
        so_far = so_far.overlaid(first);
        combinations.push(so_far.clone());
    }
    combinations
}

/// The best choice of every lever that gained by itself.
fn winners_together(axes: &[&[Settings]], effects: &BTreeMap<Settings, f64>) -> Settings {
    let winner = |axis: &&[Settings]| {
        let measured = axis.iter().filter_map(|choice| effects.get_key_value(choice));
        measured
            .filter(|(choice, effect)| **effect >= choice.price())
            .max_by(|a, b| a.1.total_cmp(b.1))
            .map(|(choice, _)| choice)
    };
    axes.iter().filter_map(winner).fold(Settings::default(), |all, choice| all.overlaid(choice))
}
