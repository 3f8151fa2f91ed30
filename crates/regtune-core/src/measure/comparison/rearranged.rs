//! Finds what an edit to the host can rearrange, rightly or wrongly: the order of values, and the copies.

use super::observation::Value;
use super::{Channel, Observation, Rows, subject};
use std::collections::BTreeSet;

/// Removes such results from all runs, since no comparison can judge them. The sentence is about the
/// first, and completes "the edited program ...".
pub fn take_rearranged(originals: &mut [Observation], edited: &mut [Observation]) -> Option<String> {
    let runs = || originals.iter().chain(&*edited);
    let is_cut_short = runs().any(|run| run.is_cut_short);
    let keys = BTreeSet::from_iter(runs().flat_map(|run| run.groups.keys().cloned()));
    let mut first_account = None;
    for key @ (channel, label) in &keys {
        let [before, after] = [&*originals, &*edited].map(|runs| {
            Vec::from_iter(runs.iter().map(|run| run.groups.get(key).map_or(&[][..], Vec::as_slice)))
        });
        let usual = before[0];
        let has_other_count = |rows: &&Rows| rows.len() != usual.len();
        let is_reordered = |rows: &&Rows| *rows != usual && sorted(rows) == sorted(usual);
        let is_recounted =
            !is_cut_short && !before.iter().any(has_other_count) && after.iter().any(has_other_count);
        let change = if matches!(channel, Channel::Copies(_)) && is_recounted {
            "another number of times"
        } else if before.iter().all(|rows| *rows == usual) && after.iter().any(is_reordered) {
            "with the same values in another order"
        } else {
            continue;
        };
        first_account.get_or_insert(format!("{} {change}", subject(channel, label)));
        for run in originals.iter_mut().chain(&mut *edited) {
            run.groups.remove(key);
        }
    }
    first_account
}

fn sorted(rows: &Rows) -> Vec<&Value> {
    super::sorted(&Vec::from_iter(rows.iter().flatten()))
}

#[cfg(test)]
mod tests {
    use super::super::{Strictness, compare};
    use super::*;

    fn run(text: &str, copies: &[u32]) -> Observation {
        let mut observation = Observation::default();
        observation.add_text("standard output", text);
        for digest in copies {
            observation.add(Channel::Copies(String::new()), "8".into(), digest, Vec::new());
        }
        observation
    }

    #[test]
    fn another_order_or_fewer_copies_are_named_and_the_rest_is_still_compared() {
        let original = || run("1 5\n2 6\nsum 14", &[7, 7]);
        for (edited, expected, is_rest_equal) in [
            (original(), None, true),
            (run("1 6\n2 5\nsum 14", &[7, 7]), Some("in another order"), true),
            (run("1 5\n2 6\nsum 14", &[7]), Some("copies 8 bytes to the host another number of times"), true),
            (run("1 5\n2 6\nsum 15", &[]), Some("another number of times"), false),
            (run("1 5\n2 7\nsum 14", &[7, 7]), None, false),
        ] {
            let (mut before, mut after) = ([original(), original()], [edited]);
            let account = take_rearranged(&mut before, &mut after);
            assert_eq!(account.is_some(), expected.is_some(), "{account:?}");
            assert!(account.unwrap_or_default().ends_with(expected.unwrap_or_default()));
            assert_eq!(
                compare(&before.each_ref(), &after.each_ref(), Strictness::Exact).is_ok(),
                is_rest_equal
            );
        }
    }
}
