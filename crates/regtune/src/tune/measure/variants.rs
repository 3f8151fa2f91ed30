//! The variants of one instance that have been built so far, and what became of each.

use super::building::{self, refusal};
use super::target::{AsIs, Target};
use crate::compile::variants::{Compiled, Refusal, Variant};
use crate::device::replay::{Rejection, Version};
use crate::tune::report::{Status, VariantReport};
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::source::EditSet;
use regtune_core::tuning::{Fidelity, Plan, Settings, write};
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
    Unfit(String),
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
            let planned = Plan::of(&self.target.kernel, settings, fidelity);
            match planned.and_then(|plan| Ok((write::for_replay(&plan)?, plan))) {
                Ok((edits, plan)) => by_source.entry(edits).or_default().push((order, plan)),
                Err(hindrance) => compiled.push((order, Err(refusal(settings, hindrance.0)))),
            }
        }
        progress.inc_length((all.len() - compiled.len()) as u64);
        let compile_group = |(edits, plans): (EditSet, Vec<(usize, Plan)>)| {
            let mut module = self.as_is.module_with(edits)?;
            if module.as_ref().is_ok_and(|module| building::renames_function(self.target, self.as_is, module))
            {
                module = Err("the name that its macros report for it would change".into());
            }
            let compile = |(order, plan): (usize, Plan)| {
                let compiled = match &module {
                    Ok(module) => building::compile(self.target, self.as_is, module, &plan)?,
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
        let kernel = &self.target.kernel;
        let narrowing =
            self.as_is.variant.footprint.narrowing(&variant.footprint, kernel.limits, kernel.freedom(false));
        let state = match narrowing.filter(|_| variant.launch.second_kernel.is_none()) {
            _ if !variant.resources.fits_every_launch => {
                State::Unfit("the largest block that the program launches would not fit".into())
            }
            Some(loss) => State::Unfit(format!("it {loss}")),
            None => State::NotRun,
        };
        self.tried.push(Tried { variant, state, raced: None, same_code: Vec::new(), is_aside });
        Version(self.tried.len())
    }

    /// The kernel as it is comes first.
    pub fn reports(&self) -> Vec<VariantReport> {
        self.tried.iter().filter(|tried| !tried.is_aside).map(Tried::report).collect()
    }
}

impl Tried {
    /// Why it may not be used.
    pub fn flaw(&self) -> Option<String> {
        match &self.state {
            State::Unfit(reason) => Some(reason.clone()),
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
