//! Says which kernel after an edit is which before it, and how their times compare.

use super::super::Judge;
use super::super::builds::Build;
use super::super::report::{self, Change, KernelChange, Times};
use super::runs::Side;
use crate::device::capture::{Capture, unit_of};
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::names::{stable_across_folders, without_settings};
use regtune_core::measure::capture::{Buffer, Kernel, Shape};
use regtune_core::measure::statistics::{Speedup, median};
use std::collections::BTreeSet;

pub struct Pair {
    /// These two are places in the manifests.
    pub before: Option<usize>,
    pub after: Option<usize>,
    pub builds: [Option<Build>; 2],
    pub has_float_atomics: bool,
    /// On the original's launch it leaves other values, which is right if it has got another job.
    pub differs_by_itself: bool,
    /// The larger of its two times.
    pub nanoseconds: u64,
    pub row: KernelChange,
}

struct Seen<'a> {
    index: usize,
    kernel: &'a Kernel,
    name: String,
    build: Option<Build>,
    has_float_atomics: bool,
}

/// In the order in which the edited program first runs them. Those that are gone come last.
pub fn of(judge: &Judge, before: &Side, after: &Side) -> Result<Vec<Pair>> {
    let (mut old, mut new) = (seen(judge, &before.capture)?, seen(judge, &after.capture)?);
    let is_renamed = |old: &Seen, new: &Seen| {
        let have_same_parameters =
            old.build.as_ref().zip(new.build.as_ref()).is_some_and(|(old, new)| old.has_parameters_of(new));
        have_same_parameters && old.kernel.launches() == new.kernel.launches()
    };
    let mut matched = Vec::new();
    take_pairs(&mut old, &mut new, &mut matched, |old, new| old.name == new.name);
    take_pairs(&mut old, &mut new, &mut matched, |old, new| {
        without_settings(&old.name) == without_settings(&new.name)
    });
    // With more candidates, a split or a fusion could pass for a new name.
    if old.len() == 1 && new.len() == 1 {
        take_pairs(&mut old, &mut new, &mut matched, is_renamed);
    }
    matched.extend(
        new.into_iter().map(|own| [None, Some(own)]).chain(old.into_iter().map(|own| [Some(own), None])),
    );
    let mut pairs: Vec<Pair> = matched.into_iter().map(|sides| pair(sides, before, after)).collect();
    let order = after.timelines().next().map_or(&[][..], |own| &own.order);
    pairs.sort_by_key(|own| order.iter().position(|name| *name == own.row.name).unwrap_or(usize::MAX));
    Ok(pairs)
}

fn take_pairs<'a>(
    old: &mut Vec<Seen<'a>>,
    new: &mut Vec<Seen<'a>>,
    matched: &mut Vec<[Option<Seen<'a>>; 2]>,
    belongs: impl Fn(&Seen, &Seen) -> bool,
) {
    for own in std::mem::take(new) {
        match old.iter().position(|other| belongs(other, &own)) {
            Some(index) => matched.push([Some(old.remove(index)), Some(own)]),
            None => new.push(own),
        }
    }
}

fn seen<'a>(judge: &Judge, capture: &'a Capture) -> Result<Vec<Seen<'a>>> {
    let read = |(index, kernel): (usize, &'a Kernel)| {
        // The capture keeps only the code of kernels that it may record.
        let image = kernel.module().and_then(|module| capture.module(module).ok());
        let unit = image.and_then(|image| unit_of(&image, &kernel.name, judge.device.arch).ok());
        let build =
            unit.as_ref().map(|unit| Build::as_shipped(unit, &kernel.name, judge.ptxas)).transpose()?;
        let has_float_atomics = unit.is_some_and(|unit| unit.ptx.has_float_atomics());
        Ok(Seen {
            index,
            kernel,
            name: stable_across_folders(&kernel.name),
            build: build.and_then(Result::ok),
            has_float_atomics,
        })
    };
    capture
        .manifest
        .kernels
        .par_iter()
        .enumerate()
        .filter(|(_, kernel)| kernel.launches() > 0)
        .map(read)
        .collect()
}

fn pair(sides: [Option<Seen>; 2], before: &Side, after: &Side) -> Pair {
    let change = match &sides {
        [None, _] => Change::New,
        [_, None] => Change::Gone,
        [Some(old), Some(new)] => change_of(old, new),
    };
    let figures = |seen: &Option<Seen>, side: &Side| {
        let seen = seen.as_ref()?;
        let microseconds = Some(median(&side.microseconds(|name| name == seen.name)));
        Some(report::Side {
            microseconds,
            ..report::Side::of(seen.kernel, seen.build.as_ref().map(|own| own.resources))
        })
    };
    let latest = sides.iter().flatten().last().expect("a pair has a side");
    let mut row = KernelChange::new(
        &latest.kernel.name,
        change,
        [figures(&sides[0], before), figures(&sides[1], after)],
    );
    if let [Some(old), Some(new)] = &sides {
        row.old_name = Some(old.kernel.name.clone()).filter(|_| old.name != new.name);
        row.times = times(before, after, |name| name == old.name, |name| name == new.name);
    }
    Pair {
        before: sides[0].as_ref().map(|own| own.index),
        after: sides[1].as_ref().map(|own| own.index),
        has_float_atomics: sides.iter().flatten().any(|own| own.has_float_atomics),
        differs_by_itself: false,
        nanoseconds: sides.iter().flatten().map(|own| own.kernel.total_nanoseconds()).max().unwrap_or(0),
        builds: sides.map(|own| own?.build),
        row,
    }
}

fn change_of(old: &Seen, new: &Seen) -> Change {
    let is_same_module = old.kernel.module().is_some() && old.kernel.module() == new.kernel.module();
    let has_same_code = match (&old.build, &new.build) {
        _ if is_same_module || old.kernel.library().is_some() => true,
        (Some(old), Some(new)) => old.has_code_of(new),
        _ => return Change::Unknown,
    };
    match (has_same_code, launches(old.kernel) == launches(new.kernel)) {
        (false, _) => Change::Edited,
        (true, false) => Change::Relaunched,
        (true, true) => Change::Unchanged,
    }
}

pub fn launches(kernel: &Kernel) -> BTreeSet<(Shape, u64)> {
    kernel.shapes.iter().map(|used| (used.shape, used.launches)).collect()
}

/// Of the kernels that each side's test picks by their stable names. None if either side has no time.
pub fn times(
    before: &Side,
    after: &Side,
    is_old: impl Fn(&str) -> bool,
    is_new: impl Fn(&str) -> bool,
) -> Option<Times> {
    let (old, new) = (before.microseconds(is_old), after.microseconds(is_new));
    let has_times = old.iter().chain(&new).all(|&time| time > 0.0);
    has_times.then(|| Times {
        microseconds: [median(&old), median(&new)],
        speedup: Speedup::of_samples(&old, &new),
    })
}

impl Pair {
    pub fn has_same_code(&self) -> bool {
        matches!(&self.builds, [Some(old), Some(new)] if old.has_code_of(new))
    }

    /// Whether its first launch starts from the same memory on both sides, and is given no struct whose fields may have moved.
    pub fn has_same_inputs(&self, before: &Capture, after: &Capture) -> bool {
        let inputs = |capture: &Capture, index: Option<usize>| {
            let recording = capture.manifest.kernels[index?].recordings.first()?;
            let digests = |buffer: &Buffer| Vec::from_iter(buffer.before.iter().map(|chunk| chunk.digest));
            let of_argument = |index| Some(digests(&recording.buffers[recording.buffer_of_argument(index)?]));
            let of_variable =
                |own: &Buffer| Some((stable_across_folders(own.variable.as_ref()?), digests(own)));
            let variables = BTreeSet::from_iter(recording.buffers.iter().filter_map(of_variable));
            Some((Vec::from_iter((0..recording.arguments.len()).map(of_argument)), variables))
        };
        !self.takes_struct() && inputs(before, self.before) == inputs(after, self.after)
    }

    /// A lambda is one too.
    pub fn takes_struct(&self) -> bool {
        self.builds.iter().flatten().any(|own| own.parameter_types.iter().any(|kind| kind == "b8"))
    }
}
