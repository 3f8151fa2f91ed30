//! The one line above a kernel whose code is edited: where it was tuned, and what its edits assume.

use crate::code::source::EditSet;
use crate::tuning::{Hindrance, Kernel, KernelSource, Plan, Stage};

pub const SIGNATURE: &str = "Tuned by regtune on";

const ASSUMES: &str = ". Assumes ";

/// How the assumption about a block's size starts.
pub const FEW_THREADS: &str = "blocks of at most";

/// Of an earlier such comment it keeps the assumptions that may still hold.
pub fn comment(kernel: &Kernel, plan: &Plan, tuned_on: &str) -> Result<EditSet, Hindrance> {
    let (KernelSource { file, .. }, place) = (kernel.source?, kernel.source?.comment_place());
    if !plan.settings.any(|lever| lever.stage != Stage::Launch) {
        return Ok(EditSet::default());
    }
    let mut assumed: Vec<&str> =
        plan.assumptions.iter().filter_map(|own| own.in_comment.as_deref()).collect();
    assumed.dedup();
    let is_outdated = |old: &str| old.contains(FEW_THREADS) && plan.settings.limit().is_some();
    let mut edits = Vec::new();
    for (old, removal) in file.comments_above(place) {
        if old.starts_with(SIGNATURE) {
            let list = old.split_once(ASSUMES).map_or("", |(_, list)| list.trim_end_matches('.'));
            let kept: Vec<&str> = list
                .split_terminator("; ")
                .filter(|own| !is_outdated(own) && !assumed.contains(own))
                .collect();
            assumed.extend(kept);
            edits.push(removal);
        } else if old.starts_with("The register limit assumes") && is_outdated(old) {
            edits.push(removal);
        }
    }
    let tuned_on = tuned_on.replace(|c: char| c.is_control() || c == '\\', " ");
    let list = if assumed.is_empty() { String::new() } else { format!("{ASSUMES}{}", assumed.join("; ")) };
    let line = format!("{}// {SIGNATURE} {tuned_on}{list}.", file.indent(place));
    edits.push(file.insert_lines(place, &line));
    Ok(EditSet::merged(edits)?)
}
