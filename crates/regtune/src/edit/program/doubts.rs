//! Finds the cases in which equal results do not show that an edit is right.

use super::super::report::{self, Change, Report};
use super::pairs::Pair;
use super::runs::Side;
use crate::system::output::count;
use regtune_core::code::names;

/// The share of the GPU time that the program's waits may stop covering. Less can be chance.
const MOST_UNAWAITED: f64 = 0.25;

/// For an edit to the source. With a stale or an installed program, both sides are the original.
pub fn note_unseen_edit(pairs: &[Pair], is_rebuilt: bool, report: &mut Report) {
    if pairs.iter().any(|own| own.row.change != Change::Unchanged || own.row.old_name.is_some()) {
        return;
    }
    if is_rebuilt {
        report.unchecked.push(
            "No kernel that these runs launch has changed. An edit to another one was not tried.".into(),
        );
    } else {
        report.doubts.push("Nothing shows that the edit reached the program: the build did not write it, and none of its kernels has changed. Name the program that --build makes.".into());
    }
}

/// A program that repeats its work on the same data still gives the right results if it stops doing so.
pub fn note_dropped_work(pairs: &[Pair], report: &mut Report) {
    let launches =
        |pair: &Pair| [pair.row.before, pair.row.after].map(|side| side.map_or(0, |own| own.launches));
    let does_as_before = |pair: &Pair| {
        pair.row.replayed
            || matches!(pair.row.change, Change::Unchanged | Change::Gone)
            || pair.has_same_code()
    };
    if !pairs.iter().all(|pair| does_as_before(pair) && launches(pair)[1] <= launches(pair)[0]) {
        return;
    }
    let threads = |side: Option<report::Side>| {
        side.map_or(0, |own| own.launches * own.shape.grid.volume() * own.shape.block.volume())
    };
    let does_less = |pair: &&Pair| {
        launches(pair)[1] < launches(pair)[0]
            && (pair.row.replayed || threads(pair.row.after) < threads(pair.row.before))
    };
    if let Some(pair) = pairs.iter().find(does_less) {
        let [old, new] = launches(pair);
        report.doubts.push(format!(
            "{} now gets {} in place of {old}, and no kernel takes over the rest. That holds only while the inputs repeat, or if nothing needs the result.",
            names::short(&pair.row.name),
            count(new as usize, "launch")
        ));
    }
}

pub fn note_unawaited_work(before: &Side, after: &Side, report: &mut Report) {
    let most_before = before.timelines().map(|own| own.unawaited_share).fold(0.0, f64::max);
    let least_after = after.timelines().map(|own| own.unawaited_share).fold(1.0, f64::min);
    if least_after - most_before > MOST_UNAWAITED {
        report.doubts.push(format!(
            "{:.0}% of the GPU time is now in kernels that still run when the program's next wait returns, as on a stream that it does not wait for. Its own timers miss them, and it may read their results too early.",
            100.0 * least_after
        ));
    }
}

/// A kernel that no replay has checked rests on what the whole program shows.
pub fn note_weak_evidence(pairs: &[Pair], is_rounded: bool, may_reach_host: bool, report: &mut Report) {
    let Some(comparison) = report.comparison.as_ref().filter(|own| own.check.is_none()) else { return };
    let is_unproved =
        |pair: &&Pair| !pair.row.replayed && !matches!(pair.row.change, Change::Unchanged | Change::Gone);
    let unproved = pairs.iter().find(is_unproved).map(|pair| names::short(&pair.row.name));
    let is_edit_of_host = pairs.iter().all(|pair| !pair.row.replayed) && !report.files.is_empty();
    // A replay gives the kernel the original's struct, whatever the edited host puts in it.
    let may_get_other_fields = may_reach_host && pairs.iter().any(Pair::takes_struct);
    let has_compared_data = comparison.coverage.copies + comparison.coverage.files > 0;
    if comparison.has_no_data() && (unproved.is_some() || is_edit_of_host || may_get_other_fields) {
        report.doubts.push("No data of the program is steady enough to compare, and no replay covers the edit. Fix its seed, let it put out its results, or give --check.".into());
    } else if let Some(pair) = pairs.iter().find(|own| own.differs_by_itself && !has_compared_data) {
        report.doubts.push(format!("By itself {} leaves other values, and the program has no steady copy or file that shows whether they matter. Give --check a test of the results.", names::short(&pair.row.name)));
    } else if let Some(name) = unproved.filter(|_| is_rounded) {
        report.doubts.push(format!("Of a large copy to the host only a sample can be held to --tolerance, and no replay covers {name}. Give --check a test of the results."));
    }
}
