//! The variants of one kernel that have been built so far.

use super::Setup;
use super::report::{Status, VariantReport};
use super::target::Member;
use crate::compile::project::CompiledSource;
use crate::compile::variants::{Compiled, Refusal, Subject, Variant};
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::source::EditSet;
use regtune_core::measure::capture::Kernel;
use regtune_core::tuning::levers::Context;
use regtune_core::tuning::settings::Settings;
use std::collections::{HashMap, HashSet};

/// The kernel as it is, compiled here. Version 0 is the program's own code.
pub const RECOMPILED: usize = 1;

/// How closely a build follows the patch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fidelity {
    /// Register limits are set in the PTX, which saves running nvcc for each.
    Estimate,
    /// Everything comes from the patched source.
    Exact,
}

pub struct Shelf<'a> {
    pub member: &'a Member<'a>,
    pub subject: Subject<'a>,
    /// Version N is at N - 1, in both.
    variants: Vec<Variant>,
    pub reports: Vec<VariantReport>,
    pub refused: Vec<Refusal>,
    /// None for settings that do not compile.
    versions: HashMap<(Settings, Fidelity), Option<usize>>,
    /// Whether the kernel as it is compiles to the code that the program has.
    pub is_reproduced: bool,
    /// For a cooperative kernel, the threads of its largest launch that each SM must hold at once.
    resident_threads: u64,
}

impl<'a> Shelf<'a> {
    /// The inner error is why the kernel is skipped.
    pub fn new(member: &'a Member, setup: &Setup<'a>) -> Result<Result<Self, String>> {
        let subject = member.subject(setup.ptxas, setup.limits);
        let as_is = match member.module()? {
            Ok(module) => subject.compile_as_is(&module)?,
            Err(complaint) => Err(format!("a copy of its source does not compile: {complaint}")),
        };
        Ok(as_is.map(|as_is| {
            let is_reproduced = member.unit.is_reproduced_by(&as_is.cubin, &member.kernel.name);
            let versions = [Fidelity::Estimate, Fidelity::Exact]
                .map(|fidelity| ((Settings::default(), fidelity), Some(RECOMPILED)))
                .into();
            Self {
                member,
                subject,
                reports: vec![VariantReport::new(&as_is)],
                variants: vec![as_is],
                refused: Vec::new(),
                versions,
                is_reproduced,
                resident_threads: resident_threads(member.kernel, setup.device.multiprocessors),
            }
        }))
    }

    pub fn variant(&self, version: usize) -> &Variant {
        &self.variants[version - 1]
    }

    /// Builds the candidates on all cores, and returns the version of each that compiles. `context`
    /// is that of the kernel whose offers they come from.
    pub fn build(
        &mut self,
        context: &Context,
        candidates: &[Settings],
        fidelity: Fidelity,
        setup: &Setup,
    ) -> Result<Vec<(Settings, usize)>> {
        let fidelity = if self.member.origin.is_ok() { fidelity } else { Fidelity::Estimate };
        let mut seen = HashSet::new();
        let new: Vec<&Settings> = candidates
            .iter()
            .filter(|&settings| {
                !self.versions.contains_key(&(settings.clone(), fidelity)) && seen.insert(settings)
            })
            .collect();
        let in_source = |settings: &Settings| {
            settings.only(|edit| {
                self.member.origin.is_ok() && (fidelity == Fidelity::Exact || edit.lever().changes_code())
            })
        };

        // Variants that share their source wait for one run of nvcc.
        let mut by_source: HashMap<Settings, Vec<(usize, &Settings)>> = HashMap::new();
        for (order, settings) in new.into_iter().enumerate() {
            by_source.entry(in_source(settings)).or_default().push((order, settings));
            setup.progress.inc_length(1);
        }
        let compile_group = |(written, group): (Settings, Vec<(usize, &Settings)>)| {
            let edits = match context.source_edits(&written) {
                Ok(edits) => edits,
                Err(overlap) => {
                    setup.progress.inc(group.len() as u64);
                    let refusal = |settings: &Settings| Refusal {
                        settings: settings.clone(),
                        message: overlap.to_string(),
                    };
                    return Ok(group
                        .into_iter()
                        .map(|(order, settings)| (order, Err(refusal(settings))))
                        .collect());
                }
            };
            self.module(&edits).map(drop)?;
            let compile = |(order, settings): (usize, &Settings)| {
                let compiled = self.compile(
                    context,
                    &edits,
                    settings,
                    &settings.only(|edit| !written.uses(edit.lever())),
                    fidelity,
                );
                setup.progress.inc(1);
                Ok((order, compiled?))
            };
            // One job to a task, because compile times differ a hundredfold.
            group.into_par_iter().with_max_len(1).map(compile).collect::<Result<Vec<_>>>()
        };
        let groups: Vec<_> = by_source.into_iter().collect();
        let mut compiled =
            groups.into_par_iter().with_max_len(1).map(compile_group).collect::<Result<Vec<_>>>()?.concat();
        compiled.sort_by_key(|(order, _)| *order);
        for (_, compiled) in compiled {
            let settings = compiled
                .as_ref()
                .map_or_else(|refusal| refusal.settings.clone(), |variant| variant.settings.clone());
            let version = self.add(compiled);
            self.versions.insert((settings, fidelity), version);
        }
        Ok(candidates
            .iter()
            .filter_map(|settings| Some((settings.clone(), self.versions[&(settings.clone(), fidelity)]?)))
            .collect())
    }

    /// Builds from source with edits of the caller's own. The result is no variant to report.
    pub fn build_edited(
        &self,
        context: &Context,
        edits: &EditSet,
        settings: &Settings,
    ) -> Result<Option<Variant>> {
        Ok(self.compile(context, edits, settings, &Settings::default(), Fidelity::Estimate)?.ok())
    }

    fn module(&self, edits: &EditSet) -> Result<Option<CompiledSource>> {
        self.member
            .origin
            .as_ref()
            .ok()
            .map(|origin| origin.unit.ptx(edits, &self.member.unit.ptx))
            .transpose()
    }

    fn compile(
        &self,
        context: &Context,
        edits: &EditSet,
        settings: &Settings,
        remaining: &Settings,
        fidelity: Fidelity,
    ) -> Result<Compiled> {
        let module = match self.module(edits)? {
            None => return self.subject.compile(&self.member.unit.ptx, settings, remaining),
            Some(Err(message)) => return Ok(Err(Refusal { settings: settings.clone(), message })),
            Some(Ok(module)) => module,
        };
        // The edits reach every instance of a template, so each must compile and fit.
        let others = context.instances().into_iter().filter(|other| {
            fidelity == Fidelity::Exact
                && other.name != self.member.kernel.name
                && module.function(&other.name).is_some()
        });
        let others: Vec<Compiled> = others
            .collect::<Vec<_>>()
            .par_iter()
            .map(|other| {
                self.subject.compile_entry(
                    &module,
                    &other.name,
                    self.member.largest_threads_of(&other.name).unwrap_or_default(),
                    settings,
                    remaining,
                )
            })
            .collect::<Result<_>>()?;

        for other in others {
            match other {
                Ok(variant) if variant.resources.fits_every_launch => {}
                Ok(_) => {
                    return Ok(Err(Refusal {
                        settings: settings.clone(),
                        message: "another instance of the template would not fit its block".into(),
                    }));
                }
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        self.subject.compile(&module, settings, remaining)
    }

    fn add(&mut self, compiled: Compiled) -> Option<usize> {
        let variant = compiled.map_err(|refusal| self.refused.push(refusal)).ok()?;
        let Some(index) = self.variants.iter().position(|known| known.runs_like(&variant)) else {
            return Some(self.push(variant));
        };
        let report = &mut self.reports[index];
        if report.settings != variant.settings && !report.same_code.contains(&variant.settings) {
            report.same_code.push(variant.settings);
        }
        Some(index + 1)
    }

    fn push(&mut self, variant: Variant) -> usize {
        let mut report = VariantReport::new(&variant);
        let threads = |variant: &Variant| u64::from(variant.resources.blocks_per_sm * self.subject.threads);
        if threads(&variant) < self.resident_threads.min(threads(self.variant(RECOMPILED))) {
            (report.status, report.detail) =
                (Status::CannotLaunch, Some("its largest cooperative launch would not fit the GPU".into()));
        }
        self.reports.push(report);
        self.variants.push(variant);
        self.variants.len()
    }
}

fn resident_threads(kernel: &Kernel, multiprocessors: u32) -> u64 {
    let shapes =
        kernel.shapes.iter().filter(|_| kernel.recordings.iter().any(|recording| recording.cooperative));
    let on_each_sm = shapes
        .map(|used| used.shape.grid.volume().div_ceil(multiprocessors.into()) * used.shape.block.volume());
    on_each_sm.max().unwrap_or(0)
}
