//! Times the tiles and the teams of Kokkos policies in the program itself.
//!
//! One build reads them from a file, so each further choice costs one run, for all kernels at once.

use super::target::Target;
use crate::compile::project::{Patch, Project};
use crate::device::capture::Rerun;
use crate::device::gpu_turn::WorkClock;
use crate::system::{output, process};
use crate::tune::report::Trial;
use anyhow::Result;
use regtune_core::code::names::stable_across_folders;
use regtune_core::measure::capture::Kernel;
use regtune_core::tuning::closure::kokkos::Dispatch;
use regtune_core::tuning::levers::policy;
use regtune_core::tuning::verdict::LEAST_SPEEDUP;
use regtune_core::tuning::{Offer, Settings, write};
use std::fs;
use std::path::Path;

/// So many choices are tried however little time there is.
const CERTAIN_TRIALS: usize = 3;

/// Runs of a program differ more than replays do, and the best of several is partly luck.
const LEAST_GAIN: f64 = 1.05;

/// Within this of the best, the earlier choice is taken, so that most kernels get the same.
const AS_GOOD: f64 = 0.98;

/// What was learnt of one target.
#[derive(Default)]
pub struct Tried {
    /// For each instance, with the same choices in the same order.
    pub trials: Vec<Vec<Trial>>,
    /// Why no choice was timed, or why none may enter the patch.
    pub hindrance: Option<String>,
}

impl Tried {
    /// The place of the choice that is worth an edit, and the speedup of all instances together.
    pub fn best(&self, weights: &[f64]) -> Option<(usize, f64)> {
        let speedup = |index: usize| {
            let parts = self.trials.iter().zip(weights);
            let time: f64 = parts.map(|(own, weight)| weight / own[index].speedup).sum();
            let harms_none = self.trials.iter().all(|own| own[index].speedup >= LEAST_SPEEDUP);
            if harms_none { weights.iter().sum::<f64>() / time } else { 0.0 }
        };
        let speedups: Vec<f64> = (0..self.trials.first()?.len()).map(speedup).collect();
        let least = (speedups.iter().copied().fold(0.0, f64::max) * AS_GOOD).max(LEAST_GAIN);
        speedups.into_iter().enumerate().find(|&(_, own)| own >= least)
    }
}

/// One for each target.
pub fn run(targets: &[&Target], program: Option<&mut dyn Rerun>) -> Result<Vec<Tried>> {
    let offers: Vec<Offer> = targets.iter().map(|target| target.observed_offer()).collect();
    let mut all: Vec<Tried> =
        offers.iter().map(|offer| Tried { hindrance: offer.hindrance.clone(), ..Tried::default() }).collect();
    let on_trial: Vec<usize> =
        (0..targets.len()).filter(|&index| !offers[index].choices.is_empty()).collect();
    let Some(&first) = on_trial.first() else { return Ok(all) };
    let runs = match (targets[first].tuner.project.filter(|project| project.can_build()), program) {
        (Some(project), Some(program)) => {
            build_and_run(project, &Vec::from_iter(on_trial.iter().map(|&index| targets[index])), program)?
        }
        _ => Err("it is timed in the program itself: pass --build and the program".into()),
    };
    for index in on_trial {
        match &runs {
            Ok(runs) => all[index].trials = runs.trials_of(targets[index], &offers[index].choices),
            Err(reason) => all[index].hindrance = Some(reason.clone()),
        }
    }
    Ok(all)
}

struct Runs {
    /// Before the trials and after them.
    unchanged: Vec<Vec<Kernel>>,
    /// With the number of each trial that the program survived.
    trials: Vec<(usize, Vec<Kernel>)>,
}

fn build_and_run(
    project: &Project,
    targets: &[&Target],
    program: &mut dyn Rerun,
) -> Result<Result<Runs, String>> {
    let scratch = process::scratch_folder()?;
    let path = scratch.path().join("trial");
    let edits = match write::closure::on_trial(&Vec::from_iter(targets.iter().map(|own| &own.kernel)), &path)
    {
        Ok(edits) => edits,
        Err(hindrance) => return Ok(Err(hindrance.0)),
    };
    let instances = targets.iter().flat_map(|target| &target.instances);
    let units = instances.flat_map(|own| &own.instance.origin).map(|origin| origin.unit.clone()).collect();
    output::note("building the program so that its tiles and teams can be changed");
    let runs = project.with_patch(&Patch { edits, units }, || run_all(targets, program, &path))?;
    Ok(runs.map_err(|failure| {
        format!("the program does not build with a policy that can be changed: {failure}")
    }))
}

fn run_all(targets: &[&Target], program: &mut dyn Rerun, path: &Path) -> Result<Runs> {
    let mut run = |contents: String| -> Result<Option<Vec<Kernel>>> {
        fs::write(path, contents)?;
        let outcome = program.rerun(None);
        process::stop_if_interrupted()?;
        Ok(outcome.ok().and_then(|own| own.kernels))
    };
    let is_needed = |&number: &usize| targets.iter().any(|target| choice_in(number, target).is_some());
    let (clock, budget) = (WorkClock::start(), targets[0].tuner.options.budget);
    let mut runs = Runs { unchanged: Vec::from_iter(run(String::new())?), trials: Vec::new() };
    for number in (0..policy::TRIALS).filter(is_needed) {
        if number < CERTAIN_TRIALS || clock.elapsed() < budget {
            output::note(format!("running the program with other tiles and teams, try {}", number + 1));
            runs.trials.extend(run(policy::trial_file(number))?.map(|kernels| (number, kernels)));
        }
    }
    runs.unchanged.extend(run(String::new())?);
    Ok(runs)
}

fn choice_in(number: usize, target: &Target) -> Option<Settings> {
    policy::trial(number, Dispatch::of(&target.kernel.entry().name)?.policy)
}

impl Runs {
    fn trials_of(&self, target: &Target, offered: &[Settings]) -> Vec<Vec<Trial>> {
        let names = Vec::from_iter(target.kernel.measured.iter().map(|symbol| stable_across_folders(symbol)));
        let mut all = vec![Vec::new(); names.len()];
        for (number, kernels) in &self.trials {
            let Some(settings) = choice_in(*number, target).filter(|own| offered.contains(own)) else {
                continue;
            };
            let trial = |name: &String| {
                let microseconds = mean_microseconds(kernels, name)?;
                // The faster of the two, so that a slow run is no gain.
                let before =
                    self.unchanged.iter().filter_map(|own| mean_microseconds(own, name)).reduce(f64::min)?;
                Some(Trial { settings: settings.clone(), microseconds, speedup: before / microseconds })
            };
            let trials: Option<Vec<Trial>> = names.iter().map(trial).collect();
            for (known, new) in all.iter_mut().zip(trials.into_iter().flatten()) {
                known.push(new);
            }
        }
        all
    }
}

fn mean_microseconds(kernels: &[Kernel], stable_name: &str) -> Option<f64> {
    crate::tune::report::mean_microseconds(
        kernels.iter().filter(|own| stable_across_folders(&own.name) == stable_name),
    )
}
