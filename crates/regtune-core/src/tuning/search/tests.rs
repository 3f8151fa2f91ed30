//! The search, on speeds that a test makes up.

use super::*;
use crate::tuning::levers::{Chunks, Constants, Restrict, Shape, Staging};
use crate::tuning::restructure::{Store, Tiling};
use crate::tuning::{Choice, Edit, Limit};

struct Scripted<F> {
    speed: F,
    races: Vec<Vec<Settings>>,
    rounds_in_budget: usize,
    restructurings: Vec<Settings>,
}

impl<F: Fn(&str) -> Option<f64>> Experiments for Scripted<F> {
    type Error = ();

    fn race(&mut self, candidates: &[Settings]) -> Result<Results, ()> {
        self.races.push(candidates.to_vec());
        Ok(candidates
            .iter()
            .filter_map(|settings| Some((settings.clone(), (self.speed)(&settings.to_string())?)))
            .collect())
    }

    fn limits(&self, _: &Settings) -> Vec<Settings> {
        [255, 64, 32].map(|cap| Limit::MaxRegisters(cap).into()).into()
    }

    fn restructurings(&self, _: &Settings) -> Vec<Settings> {
        self.restructurings.clone()
    }

    fn has_time(&self) -> bool {
        self.races.len() < self.rounds_in_budget
    }
}

/// A lab in which each factor applies when the settings name all of its parts.
fn lab(factors: &'static [(&[&str], f64)]) -> Scripted<impl Fn(&str) -> Option<f64>> {
    let speed = move |text: &str| {
        let applying = factors.iter().filter(|(parts, _)| parts.iter().all(|part| text.contains(part)));
        Some(applying.map(|(_, factor)| factor).product()).filter(|&speed| speed > 0.0)
    };
    Scripted { speed, races: Vec::new(), rounds_in_budget: 99, restructurings: Vec::new() }
}

fn constant(parameter: usize) -> Edit {
    Edit::new(
        &Constants,
        Choice::Argument { parameter, name: format!("p{parameter}"), value: 1, literal: "1".into() },
    )
}

fn search(lab: &mut Scripted<impl Fn(&str) -> Option<f64>>) -> (String, Vec<(String, String)>) {
    let offers = [
        Offer::new([64, 512].map(|threads| Edit::new(&Shape, Choice::Block([threads, 1, 1].into())))),
        Offer::new([Edit::on(&Restrict)]),
        Offer::new([(0..4).map(constant).collect::<Settings>()]),
        Offer::new(lab.restructurings.clone()),
    ];
    let results = explore(lab, &offers.each_ref()).unwrap();
    let best = finalists(lab, &results).first().cloned().unwrap_or_default();
    let (settings, contributions) = minimise(lab, best).unwrap();
    let contributions = contributions
        .iter()
        .map(|part| (part.edits.to_string(), format!("{:.2}", part.speedup.unwrap_or(f64::NAN))));
    (settings.to_string(), contributions.collect())
}

#[test]
fn finds_gains_that_no_lever_has_alone() {
    let (settings, contributions) =
        search(&mut lab(&[(&["restrict", "(255)"], 1.8), (&["restrict", "block 64"], 1.1)]));
    assert_eq!(settings, "__maxnreg__(255), block 64, __restrict__");
    assert_eq!(contributions[1], ("block 64".into(), "1.10".into()));
    assert_eq!(contributions[2], ("__restrict__".into(), "1.98".into()));
}

fn staged() -> Edit {
    Edit::new(&Staging, Choice::Rows(Tiling { columns: 16, through: Store::Shared }))
}

fn restructured(factors: &'static [(&[&str], f64)]) -> String {
    let edits = [staged(), Edit::new(&Chunks, Choice::Number(32))];
    search(&mut Scripted { restructurings: edits.map(Settings::from).into(), ..lab(factors) }).0
}

#[test]
fn a_restructuring_gets_a_search_of_its_own_though_it_loses_at_first() {
    let found = restructured(&[
        (&["restrict"], 1.2),
        (&["block 512"], 0.7),
        (&["chunks"], 0.5),
        (&["staged"], 0.95),
        (&["staged", "block 512"], 3.0),
    ]);
    assert_eq!(found, "block 512, __restrict__, rows staged 16 at a time");
}

#[test]
fn a_restructuring_that_pays_only_with_the_leaders_edits_is_found() {
    let found = restructured(&[
        (&["restrict"], 1.5),
        (&["staged"], 0.5),
        (&["staged", "restrict"], 3.0),
        (&["chunks"], 0.1),
    ]);
    assert_eq!(found, "__restrict__, rows staged 16 at a time");
}

#[test]
fn a_restructuring_keeps_an_edit_that_pays_only_under_a_limit() {
    let found = restructured(&[
        (&["restrict"], 1.1),
        (&["staged"], 1.2),
        (&["staged", "restrict"], 0.915),
        (&["staged", "restrict", "(64)"], 1.5),
        (&["chunks"], 0.1),
    ]);
    assert_eq!(found, "__maxnreg__(64), __restrict__, rows staged 16 at a time");
}

#[test]
fn a_restructuring_that_trails_another_lever_is_searched_too() {
    let found = restructured(&[
        (&["chunks"], 2.0),
        (&["staged"], 1.6),
        (&["staged", "chunks"], 0.1),
        (&["staged", "block 512"], 3.0),
    ]);
    assert_eq!(found, "block 512, rows staged 16 at a time");
}

#[test]
fn the_blocks_of_a_restructuring_are_tried_again_under_its_best_limit() {
    let found = restructured(&[
        (&["chunks"], 0.1),
        (&["staged"], 1.2),
        (&["staged", "block 64"], 1.2),
        (&["staged", "(64)"], 1.1),
        (&["staged", "(64)", "block 64"], 0.9),
        (&["staged", "(64)", "block 512"], 1.5),
    ]);
    assert_eq!(found, "__maxnreg__(64), block 512, rows staged 16 at a time");
}

#[test]
fn a_block_that_lost_is_tried_again_with_a_second_restructuring() {
    let found = restructured(&[
        (&["block 512"], 0.7),
        (&["staged"], 1.5),
        (&["staged", "chunks"], 1.5),
        (&["staged", "chunks", "block 512"], 3.0),
    ]);
    assert!(found.starts_with("block 512"), "{found}");
}

#[test]
fn two_restructurings_share_their_rounds_until_one_falls_behind() {
    let edits = [staged(), Edit::new(&Chunks, Choice::Number(32))];
    let factors: &[(&[&str], f64)] = &[
        (&["staged"], 1.5),
        (&["chunks"], 1.4),
        (&["staged", "chunks"], 0.1),
        (&["staged", "block 64"], 2.0),
        (&["chunks", "block 512"], 1.1),
    ];
    let mut lab = Scripted { restructurings: edits.map(Settings::from).into(), ..lab(factors) };
    assert_eq!(search(&mut lab).0, "block 64, rows staged 16 at a time");
    // After the small levers and the first tries. Each race ends with its bases.
    let last = |race: usize, count| {
        Vec::from_iter(lab.races[race].iter().rev().take(count).map(Settings::to_string))
    };
    assert_eq!(last(2, 2), ["chunks of 32", "rows staged 16 at a time"]);
    assert_eq!(last(3, 1), ["block 64, rows staged 16 at a time"]);
}

#[test]
fn a_restructuring_must_earn_its_price() {
    assert_eq!(restructured(&[(&["restrict"], 1.2), (&["staged"], 1.015)]), "__restrict__");
}

#[test]
fn keeps_only_the_edits_that_pay() {
    assert_eq!(search(&mut lab(&[(&["p2"], 1.3), (&["block 512"], 1.008)])).0, "p2 == 1");
}

#[test]
fn of_two_edits_that_stand_in_for_each_other_one_stays() {
    let settings = search(&mut lab(&[(&["p0"], 1.5), (&["p1"], 1.5), (&["p0", "p1"], 1.0 / 1.5)])).0;
    assert!(settings == "p0 == 1" || settings == "p1 == 1", "{settings}");
}

#[test]
fn slow_and_rejected_choices_are_not_tried_again() {
    let mut lab = lab(&[(&["(32)"], 0.5), (&["block 512"], 0.0), (&["restrict"], 1.2)]);
    assert_eq!(search(&mut lab).0, "__restrict__");
    assert!(
        lab.races[1..]
            .iter()
            .flatten()
            .all(|settings| !settings.to_string().contains("(32)") && !settings.to_string().contains("512"))
    );
}

#[test]
fn a_spent_budget_ends_the_search_after_its_round() {
    let mut lab = Scripted { rounds_in_budget: 0, ..lab(&[(&["restrict"], 1.2), (&["block 64"], 1.1)]) };
    assert_eq!(search(&mut lab).0, "__restrict__");
}

#[test]
fn nothing_is_chosen_where_nothing_gains() {
    let mut lab = lab(&[]);
    assert_eq!(search(&mut lab).0, "as is");
    assert_eq!(lab.races.iter().filter(|race| race.len() > 1).count(), 1);
}
