//! Names the source lines whose accesses waste the most sectors, or passes over the banks.

use super::target::Target;
use crate::tune::instance::Instance;
use crate::tune::report::limit::WastefulLine;
use regtune_core::code::cubin::lines::Place;
use regtune_core::code::ptx::counting::{CountedAccess, Space};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

const MOST_LINES: usize = 3;

/// A line is named if this much of its transfers is waste. A row that starts inside a sector wastes a fifth.
const LEAST_WASTE_OF_LINE: f64 = 0.3;

/// And if that is this much of all the kernel's transfers to the same memory.
const LEAST_WASTE_OF_KERNEL: f64 = 0.05;

/// The worst of each memory.
pub fn wasteful_lines(target: &Target, instance: &Instance, accesses: &[CountedAccess]) -> Vec<WastefulLine> {
    let is_closure = instance.origin.as_ref().is_ok_and(|origin| origin.source.closure.is_some());
    let mut lines = Vec::new();
    for space in [Space::Global, Space::Shared] {
        let own = accesses.iter().filter(|access| access.space == space);
        let all_transfers: u64 = own.clone().map(|access| access.transfers).sum();
        let mut by_place = BTreeMap::new();
        // A line's tidy accesses would hide its wasteful ones.
        for access in own.filter(|own| own.wasted as f64 >= LEAST_WASTE_OF_LINE * own.transfers as f64) {
            let place = users_frame(instance, access.frames);
            // Its user cannot change the launcher's own lines.
            if is_closure && place.is_some_and(|place| !is_in_own_file(instance, place)) {
                continue;
            }
            let new = || WastefulLine {
                source: place.map(|place| name_of(target, place)),
                space,
                requests: 0,
                transfers: 0,
                wasted: 0,
            };
            let line = by_place.entry(place).or_insert_with(new);
            line.requests += access.requests;
            line.transfers += access.transfers;
            line.wasted += access.wasted;
        }
        let mut worst = Vec::from_iter(by_place.into_values());
        worst.retain(|line| line.wasted as f64 >= LEAST_WASTE_OF_KERNEL * all_transfers as f64);
        worst.sort_by_key(|line| Reverse(line.wasted));
        lines.extend(worst.into_iter().take(MOST_LINES));
    }
    lines
}

/// The innermost in the kernel's own file, since a library's accessor is the same for every access.
fn users_frame<'a>(instance: &Instance, frames: &'a [Place]) -> Option<&'a Place> {
    let in_own_file = frames.iter().rfind(|place| is_in_own_file(instance, place));
    in_own_file.or_else(|| frames.iter().rfind(|place| !place.is_in_toolkit())).or(frames.last())
}

fn is_in_own_file(instance: &Instance, place: &Place) -> bool {
    instance
        .origin
        .as_ref()
        .is_ok_and(|own| own.source.file.path.file_name() == Path::new(&*place.file).file_name())
}

fn name_of(target: &Target, place: &Place) -> String {
    let path = Path::new(&*place.file);
    // A build runs in a copy that is gone by the time that anybody reads this.
    let in_project = target.tuner.project.filter(|_| path.is_absolute()).map(|project| project.name_of(path));
    let name = in_project.as_deref().unwrap_or(path);
    // Pages are shared, and a whole path means nothing to their readers.
    let name = name.file_name().filter(|_| name.is_absolute()).map_or(name, Path::new);
    format!("{}:{}", name.display(), place.line)
}
