//! `EditSet` against a plain model, on a file in which each token is one character.

use super::file;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use regtune_core::code::source::{EditSet, SourceFile};
use std::collections::BTreeSet;
use std::ops::Range;

/// Nothing stands between the tokens, so edits of neighbours meet at one place.
const TEXT: &str = ";,?~@;,?";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Replace,
    Wrap,
    Prefix,
    Suffix,
}

#[derive(Clone, Debug, PartialEq)]
struct Wish {
    action: Action,
    /// A prefix or a suffix has one.
    tokens: Range<usize>,
    label: char,
    once: bool,
}

fn wish() -> impl Strategy<Value = Wish> {
    let action = select(vec![Action::Replace, Action::Wrap, Action::Wrap, Action::Prefix, Action::Suffix]);
    (action, 0..TEXT.len(), 1..5_usize, select(vec!['a', 'b']), any::<bool>()).prop_map(
        |(action, start, length, label, once)| {
            let length = if matches!(action, Action::Prefix | Action::Suffix) { 1 } else { length };
            Wish { action, tokens: start..TEXT.len().min(start + length), label, once }
        },
    )
}

impl Wish {
    fn edits(&self, file: &SourceFile) -> EditSet {
        let Self { tokens, label, .. } = self.clone();
        let edits = match self.action {
            Action::Replace => file.replace(tokens, format!("R{label}")),
            Action::Wrap => file.wrap(tokens, format!("({label}"), format!("{label})")),
            Action::Prefix => file.prefix(tokens.start, format!("P{label}")),
            Action::Suffix => file.suffix(tokens.start, format!("S{label}")),
        };
        if self.once { edits.once() } else { edits }
    }

    /// The places between tokens where it writes. Place N is before token N.
    fn places(&self) -> Vec<usize> {
        match self.action {
            Action::Prefix => vec![self.tokens.start],
            Action::Suffix => vec![self.tokens.end],
            Action::Replace | Action::Wrap => vec![self.tokens.start, self.tokens.end],
        }
    }

    fn spoils(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|wish| BTreeSet::from_iter(wish.tokens.clone()));
        let swallows = |place: &usize| self.tokens.start < *place && *place < self.tokens.end;
        match (self.action, other.action) {
            (Action::Replace, Action::Replace) => !own.is_disjoint(&others),
            (Action::Replace, _) => other.places().iter().any(swallows),
            (Action::Wrap, Action::Wrap) => {
                !(own.is_disjoint(&others) || own.is_subset(&others) || others.is_subset(&own))
            }
            _ => false,
        }
    }
}

/// Writes the text from left to right, with a stack of the open wrappers.
fn modelled(wishes: &[Wish]) -> String {
    let all = |action| wishes.iter().filter(move |wish| wish.action == action);
    let (mut text, mut open) = (String::new(), Vec::<&Wish>::new());
    for place in 0..=TEXT.len() {
        for suffix in all(Action::Suffix).filter(|wish| wish.tokens.end == place) {
            text.extend(['S', suffix.label]);
        }
        while let Some(wrapper) = open.pop_if(|wish| wish.tokens.end == place) {
            text.extend([wrapper.label, ')']);
        }
        for end in (place..=TEXT.len()).rev() {
            for wrapper in all(Action::Wrap).filter(|wish| wish.tokens == (place..end)) {
                text.extend(['(', wrapper.label]);
                open.push(wrapper);
            }
        }
        for prefix in all(Action::Prefix).filter(|wish| wish.tokens.start == place) {
            text.extend(['P', prefix.label]);
        }
        match all(Action::Replace).find(|wish| wish.tokens.contains(&place)) {
            Some(replacement) if replacement.tokens.start == place => text.extend(['R', replacement.label]),
            Some(_) => {}
            None => text.extend(TEXT.chars().nth(place)),
        }
    }
    text
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn edits_are_refused_and_written_as_in_the_model(wishes in prop::collection::vec(wish(), 0..12)) {
        let file = file(TEXT);
        let (mut edits, mut granted) = (EditSet::default(), Vec::<Wish>::new());
        for wish in wishes {
            let is_repeat = wish.once && granted.contains(&wish);
            let fits = granted.iter().all(|earlier| !earlier.spoils(&wish) && !wish.spoils(earlier));
            prop_assert_eq!(edits.merge(wish.edits(&file)).is_ok(), is_repeat || fits);
            if fits && !is_repeat {
                granted.push(wish);
            }
        }
        prop_assert_eq!(String::from_utf8(file.edited(&edits)).unwrap(), modelled(&granted));
    }

    #[test]
    fn merging_two_sets_equals_adding_their_edits_or_changes_nothing(
        first in prop::collection::vec(wish(), 0..4),
        second in prop::collection::vec(wish(), 0..4),
    ) {
        let file = file(TEXT);
        let set_of = |wishes: &[Wish]| EditSet::merged(wishes.iter().map(|wish| wish.edits(&file)));
        if let (Ok(before), Ok(other)) = (set_of(&first), set_of(&second)) {
            let (mut merged, one_by_one) = (before.clone(), set_of(&[first, second].concat()));
            prop_assert_eq!(merged.merge(other).is_ok(), one_by_one.is_ok());
            prop_assert_eq!(merged, one_by_one.unwrap_or(before));
        }
    }
}
