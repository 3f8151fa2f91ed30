//! The variants of one instance that have been built so far, and what became of each.

use super::target::{AsIs, Target};
use crate::compile::variants::{Compiled, Refusal, Variant};
use crate::device::replay::{Rejection, Version};
use crate::tune::report::{Status, VariantReport};
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::ptx::Module;
use regtune_core::code::source::EditSet;
use regtune_core::tuning::{Fidelity, Plan, Settings};
use regtune_gpu::Error;
use std::collections::HashMap;
use std::ops::{Index, IndexMut};

pub struct Variants<'a> {
    pub target: &'a Target<'a>,
    pub as_is: &'a AsIs<'a>,
    /// From [`Version::RECOMPILED`] on.
    tried: Vec<Tried>,
    pub refused: Vec<Refusal>,
    /// None for settings that do not compile.
    versions: HashMap<(Settings, Fidelity), Option<Version>>,
}

pub struct Tried {
    pub variant: Variant,
    pub state: State,
    /// From its first race: its speedup, and its time in microseconds.
    pub raced: Option<(f64, f64)>,
    same_code: Vec<Settings>,
    /// It was built to check another, and is no variant to report.
    is_aside: bool,
}

pub enum State {
    NotRun,
    /// Whether its output could be checked.
    Ran {
        is_verified: bool,
    },
    Unfit(&'static str),
    Rejected(Rejection),
}

impl<'a> Variants<'a> {
    pub fn new(target: &'a Target, as_is: &'a AsIs) -> Self {
        let unedited = |fidelity| ((Settings::default(), fidelity), Some(Version::RECOMPILED));
        let versions = [Fidelity::Estimate, Fidelity::Exact].map(unedited).into();
        let mut variants = Self { target, as_is, tried: Vec::new(), refused: Vec::new(), versions };
        variants.push(as_is.variant.clone(), false);
        variants
    }

    /// Builds the candidates on all cores, and returns the version of each that compiles.
    pub fn build(&mut self, candidates: &[Settings], fidelity: Fidelity) -> Result<Vec<(Settings, Version)>> {
        let fidelity = if self.target.kernel.source.is_ok() { fidelity } else { Fidelity::Estimate };
        let key = |settings: &Settings| (settings.clone(), fidelity);
        let mut new: Vec<&Settings> = Vec::new();
        for settings in candidates {
            if !self.versions.contains_key(&key(settings)) && !new.contains(&settings) {
                new.push(settings);
            }
        }
        for (settings, compiled) in new.iter().zip(self.compile_all(&new, fidelity)?) {
            let version = match (compiled, fidelity) {
                (Ok(variant), Fidelity::Bypassing(_)) => Some(self.add_aside(variant)),
                (Ok(variant), _) => Some(self.add(variant)),
                (Err(refusal), _) => {
                    self.refused.push(refusal);
                    None
                }
            };
            self.versions.insert(key(settings), version);
        }
        Ok(candidates
            .iter()
            .filter_map(|settings| Some((settings.clone(), self.versions[&key(settings)]?)))
            .collect())
    }

    /// In the order of `all`.
    fn compile_all(&self, all: &[&Settings], fidelity: Fidelity) -> Result<Vec<Compiled>> {
        let (progress, mut compiled) = (self.target.progress, Vec::new());
        // Variants that share their source wait for one run of nvcc.
        let mut by_source: HashMap<EditSet, Vec<(usize, Plan)>> = HashMap::new();
        for (order, &settings) in all.iter().enumerate() {
            match Plan::of(&self.target.kernel, settings, fidelity) {
                Ok(plan) => by_source.entry(plan.edits.clone()).or_default().push((order, plan)),
                Err(hindrance) => compiled.push((order, Err(refusal(settings, hindrance.0)))),
            }
        }
        progress.inc_length((all.len() - compiled.len()) as u64);
        let compile_group = |(edits, plans): (EditSet, Vec<(usize, Plan)>)| {
            let module = self.as_is.instance.module_with(&edits)?;
            let compile = |(order, plan): (usize, Plan)| {
                let compiled = match &module {
                    Ok(module) => self.compile(module, &plan, fidelity)?,
                    Err(complaint) => Err(refusal(&plan.settings, complaint.clone())),
                };
                progress.inc(1);
                Ok((order, compiled))
            };
            // One job to a task, because compile times differ a hundredfold.
            plans.into_par_iter().with_max_len(1).map(compile).collect::<Result<Vec<_>>>()
        };
        let groups = Vec::from_iter(by_source).into_par_iter().with_max_len(1);
        compiled.extend(groups.map(compile_group).collect::<Result<Vec<_>>>()?.concat());
        compiled.sort_by_key(|(order, _)| *order);
        Ok(compiled.into_iter().map(|(_, compiled)| compiled).collect())
    }

    fn compile(&self, module: &Module, plan: &Plan, fidelity: Fidelity) -> Result<Compiled> {
        let AsIs { instance, subject, .. } = self.as_is;
        // The edits reach every instance of a template, so each must compile and fit.
        let names = self.target.kernel.instances.iter().map(|other| other.entry.name.as_str());
        let is_other = |name: &&str| *name != instance.kernel.name && module.function(name).is_some();
        let others: Vec<&str> = names.filter(|_| fidelity == Fidelity::Exact).filter(is_other).collect();
        let compile_other = |name: &&str| {
            subject.compile_instance(module, name, instance.largest_threads_of(name).unwrap_or(0), plan)
        };
        for other in others.par_iter().map(compile_other).collect::<Result<Vec<_>>>()? {
            match other {
                Ok(variant) if variant.resources.fits_every_launch => {}
                Ok(_) => {
                    let message = "another instance of the template would not fit its block";
                    return Ok(Err(refusal(&plan.settings, message.into())));
                }
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        subject.compile(module, plan)
    }

    pub fn add_aside(&mut self, variant: Variant) -> Version {
        self.push(variant, true)
    }

    fn add(&mut self, variant: Variant) -> Version {
        let is_twin = |known: &Tried| !known.is_aside && known.variant.runs_like(&variant);
        let Some(index) = self.tried.iter().position(is_twin) else { return self.push(variant, false) };
        let known = &mut self.tried[index];
        if known.variant.settings != variant.settings && !known.same_code.contains(&variant.settings) {
            known.same_code.push(variant.settings);
        }
        Version(index + 1)
    }

    fn push(&mut self, variant: Variant, is_aside: bool) -> Version {
        let threads = |own: &Variant| u64::from(own.resources.blocks_per_sm * self.as_is.subject.threads);
        let state = if threads(&variant) < self.resident_threads().min(threads(&self.as_is.variant)) {
            State::Unfit("its largest cooperative launch would not fit the GPU")
        } else if !variant.resources.fits_every_launch {
            State::Unfit("the largest block that the program launches would not fit")
        } else {
            State::NotRun
        };
        self.tried.push(Tried { variant, state, raced: None, same_code: Vec::new(), is_aside });
        Version(self.tried.len())
    }

    /// For a cooperative kernel, the threads of its largest launch that each SM must hold at once.
    fn resident_threads(&self) -> u64 {
        let (kernel, multiprocessors) =
            (self.as_is.instance.kernel, self.target.device.multiprocessors.into());
        let shapes =
            kernel.shapes.iter().filter(|_| kernel.recordings.iter().any(|recording| recording.cooperative));
        let on_each_sm =
            shapes.map(|used| used.shape.grid.volume().div_ceil(multiprocessors) * used.shape.block.volume());
        on_each_sm.max().unwrap_or(0)
    }

    /// The kernel as it is comes first.
    pub fn reports(&self) -> Vec<VariantReport> {
        self.tried.iter().filter(|tried| !tried.is_aside).map(Tried::report).collect()
    }
}

fn refusal(settings: &Settings, message: String) -> Refusal {
    Refusal { settings: settings.clone(), message }
}

impl Tried {
    /// Why it may not be used.
    pub fn flaw(&self) -> Option<String> {
        match &self.state {
            State::Unfit(reason) => Some((*reason).into()),
            State::Rejected(rejection) => Some(rejection.to_string()),
            State::NotRun | State::Ran { .. } => None,
        }
    }

    fn report(&self) -> VariantReport {
        let raced = self.raced.filter(|_| self.flaw().is_none());
        VariantReport {
            settings: self.variant.settings.clone(),
            resources: self.variant.resources,
            same_code: self.same_code.clone(),
            status: match self.state {
                State::NotRun => Status::NotRun,
                State::Ran { is_verified: true } => Status::Verified,
                State::Ran { is_verified: false } => Status::Unverified,
                State::Rejected(Rejection::WrongOutput(_)) => Status::WrongOutput,
                State::Rejected(Rejection::Failed(Error::Fault(_))) => Status::Fault,
                State::Rejected(Rejection::Failed(Error::Hang(_))) => Status::Hang,
                State::Rejected(Rejection::Failed(_)) | State::Unfit(_) => Status::CannotLaunch,
            },
            detail: self.flaw(),
            speedup: raced.map(|(speedup, _)| speedup),
            microseconds: raced.map(|(_, microseconds)| microseconds),
        }
    }
}

impl Index<Version> for Variants<'_> {
    type Output = Tried;

    fn index(&self, version: Version) -> &Tried {
        &self.tried[version.0 - 1]
    }
}

impl IndexMut<Version> for Variants<'_> {
    fn index_mut(&mut self, version: Version) -> &mut Tried {
        &mut self.tried[version.0 - 1]
    }
}
