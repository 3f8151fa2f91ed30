//! Finds the launches with which Inductor times the candidates of a kernel.
//!
//! It does so even with a warm cache, for a reduction that takes many registers. It empties the L2
//! cache with a kernel between any two such launches, and afterwards launches only its choice.

use super::events;
use anyhow::Result;
use regtune_capture::records::{Event, KernelName};
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// The builds of one generated kernel.
pub type Candidates = HashSet<KernelName>;

/// Each launch by the number of its process and its correlation.
pub type Trials = HashSet<(u32, u32)>;

pub fn find(run: &Path, groups: &[Candidates]) -> Result<Trials> {
    let mut trials = Trials::new();
    if groups.is_empty() {
        return Ok(trials);
    }
    for (process, events) in events::of_each_process(run) {
        let (mut numbers, mut kernels, mut correlations) = (HashMap::new(), Vec::new(), Vec::new());
        for event in events {
            match event? {
                Event::Kernel(kernel) => _ = numbers.insert(kernel.id, numbers.len() as u32),
                Event::Launch(launch) => {
                    kernels.push(launch.kernel);
                    correlations.push(launch.correlation);
                }
                _ => {}
            }
        }
        for group in groups {
            let candidates: Vec<u32> = group.iter().filter_map(|id| numbers.get(id).copied()).collect();
            let places = trials_among(&kernels, &candidates).unwrap_or_default();
            trials.extend(places.into_iter().map(|place| (process, correlations[place])));
        }
    }
    Ok(trials)
}

/// Places in `launches`, which has the kernel of each. None if only one candidate ran.
fn trials_among(launches: &[u32], candidates: &[u32]) -> Option<Vec<usize>> {
    let is_candidate = |kernel: &u32| candidates.contains(kernel);
    let (first, last) = (launches.iter().position(is_candidate)?, launches.iter().rposition(is_candidate)?);
    let is_loser = |kernel: &u32| is_candidate(kernel) && *kernel != launches[last];
    let last_loss = launches.iter().rposition(is_loser)?;
    let flush = launches[..last_loss].last().filter(|kernel| !is_candidate(kernel));

    let mut trials = Vec::new();
    for (place, kernel) in launches.iter().enumerate().take(last).skip(first) {
        let is_flush = Some(kernel) == flush;
        if place > last_loss && !is_flush && !is_candidate(kernel) {
            break;
        }
        let is_beside_flush =
            flush.is_some_and(|flush| launches[place.saturating_sub(1)..=place + 1].contains(flush));
        if is_flush || is_loser(kernel) || is_candidate(kernel) && is_beside_flush {
            trials.push(place);
        }
    }
    Some(trials)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a` and `b` are the candidates, `.` empties the cache, and other letters are the program's other kernels.
    fn left_of(launches: &str) -> String {
        let kernels: Vec<u32> = launches.chars().map(u32::from).collect();
        let trials = trials_among(&kernels, &['a'.into(), 'b'.into()]).unwrap_or_default();
        launches
            .char_indices()
            .filter(|(place, _)| !trials.contains(place))
            .map(|(_, kernel)| kernel)
            .collect()
    }

    #[test]
    fn only_the_programs_own_launches_are_left() {
        assert_eq!(left_of("xa..a.ab..b.bayxayxay"), "xayxayxay");
        assert_eq!(left_of("xa..a.ab..b.bbyxbyxby"), "xbyxbyxby");
        assert_eq!(left_of("a..a.ab..b.bbbb"), "bbb");
    }

    #[test]
    fn the_program_may_launch_the_kernel_that_empties_the_cache() {
        assert_eq!(left_of("a..ab..bby.by.by"), "by.by.by");
        assert_eq!(left_of(".ax.ax"), ".ax.ax");
    }
}
