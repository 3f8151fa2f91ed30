//! Runs of the program that record no launch: for comparing builds, and for `--also`.

use super::program::{Purpose, Runner};
use super::{Timeline, events, recordings};
use anyhow::Result;
use regtune_capture::records::{Delay, Event};
use regtune_core::measure::capture::{Arguments, Kernel, Manifest, ShapeUse};
use regtune_core::measure::comparison::Observation;

/// A slowed run waits this many times a kernel's time before each launch, and at least so long in all.
const SLOWDOWN: u64 = 3;
const LEAST_DELAY_NANOSECONDS: u64 = 20_000_000;

/// One run.
#[derive(Clone, Default)]
pub struct Observed {
    pub results: Observation,
    /// None for a run that did not time them.
    pub kernels: Option<Vec<Kernel>>,
    /// Empty for the runs of a capture.
    pub timeline: Timeline,
}

/// The program, as it is built now. Tests script one.
pub trait Rerun {
    /// With `slowed`, the kernels of an earlier run, every time that it measures comes out longer.
    fn rerun(&mut self, slowed: Option<&[Kernel]>) -> Result<Observed>;
}

impl Rerun for Runner<'_> {
    fn rerun(&mut self, slowed: Option<&[Kernel]>) -> Result<Observed> {
        let (folder, run) =
            self.time(slowed.map_or(Purpose::Proving, |kernels| Purpose::Slowed(delays(kernels))))?;
        let ranked = run.ranked(None);
        let kernels = Some(ranked.into_iter().map(|ranked| ranked.kernel).collect());
        Ok(Observed {
            results: self.observations.pop().unwrap_or_default(),
            kernels,
            timeline: Timeline::read(&folder)?,
        })
    }
}

fn delays(kernels: &[Kernel]) -> Vec<Delay> {
    // Each is slowed by another factor, so that the ratios of their times change too.
    let delay = |(index, kernel): (usize, &Kernel)| Delay {
        kernel: kernel.name.clone(),
        nanoseconds: (SLOWDOWN * kernel.total_nanoseconds()).max(LEAST_DELAY_NANOSECONDS)
            * (4 + index as u64 % 5)
            / 4
            / kernel.launches().max(1),
    };
    let mut delays: Vec<Delay> = kernels.iter().enumerate().map(delay).collect();
    delays.push(Delay { kernel: String::new(), nanoseconds: delays.iter().map(|own| own.nanoseconds).sum() });
    delays
}

impl Runner<'_> {
    /// The runs so far, of which the first found these kernels.
    pub fn take_observed(&mut self, kernels: Vec<Kernel>) -> Vec<Observed> {
        let mut kernels = Some(kernels);
        self.observations
            .drain(..)
            .map(|results| Observed { results, kernels: kernels.take(), ..Observed::default() })
            .collect()
    }

    /// Runs the program twice, as a capture does, to learn its launches and their arguments.
    pub fn survey(&mut self) -> Result<Vec<Kernel>> {
        let (_, run) = self.time_first()?;
        let mut ranked = run.ranked(None);
        for (_, events) in events::of_each_process(&self.run(Purpose::Recording(Vec::new()))?) {
            for event in events {
                let Event::Arguments(raw) = event? else { continue };
                let (id, seen) = recordings::arguments(raw);
                for own in
                    ranked.iter_mut().filter(|own| own.kernel.name == id.name && !own.has_graph_launches)
                {
                    own.kernel.arguments.get_or_insert(seen.clone()).merge(seen.clone());
                }
            }
        }
        Ok(ranked.into_iter().map(|ranked| ranked.kernel).collect())
    }
}

/// Lets the launches of another run count for every rule. They take none of the manifest's time.
pub fn add_launches(manifest: &mut Manifest, others: &[Kernel]) {
    for other in others {
        let untimed = |used: &ShapeUse| ShapeUse {
            shape: used.shape,
            launches: 0,
            total_nanoseconds: 0,
            steady_nanoseconds: 0,
        };
        let shapes: Vec<ShapeUse> = other.shapes.iter().map(untimed).collect();
        if !manifest.kernels.iter().any(|own| own.name == other.name) {
            manifest.kernels.push(Kernel { shapes: Vec::new(), ..other.clone() });
        }
        for own in manifest.kernels.iter_mut().filter(|own| own.name == other.name) {
            let new: Vec<ShapeUse> =
                shapes.iter().filter(|used| own.nanoseconds_with(used.shape).is_none()).cloned().collect();
            own.shapes.extend(new);
            let both = own.arguments.take().zip(other.arguments.clone());
            own.arguments = both.map(|(mut all, more): (Arguments, Arguments)| {
                all.merge(more);
                all
            });
        }
    }
}
