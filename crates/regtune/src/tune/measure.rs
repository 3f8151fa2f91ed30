//! Takes the chosen kernels of a capture, target by target, to their verdicts and proposed edits.

use super::finished::{self, Finished};
use super::lab::Brief;
use super::lookahead::Findings;
use super::patch_note::WITHOUT_SOURCE;
use super::report::KernelReport;
use super::shelf::{RECOMPILED, Shelf};
use super::target::{self, Member};
use super::trial::{Entry, Trial};
use super::{Job, Proposal, Setup};
use crate::compile::project::{Patch, Project};
use crate::device::capture::Capture;
use crate::device::gpu_turn::WorkClock;
use crate::device::replay::Replayer;
use crate::system::output;
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::names;
use regtune_core::code::ptx::Bounds;
use regtune_core::code::source::EditSet;
use regtune_core::measure::capture::Language;
use regtune_core::tuning::levers::Context;
use regtune_core::tuning::levers::language::levers_in;
use regtune_core::tuning::levers::shape::Regrouping;
use regtune_core::tuning::settings::Settings;
use std::time::Duration;

/// Where finished work comes from, and goes to.
pub trait Store {
    fn find(&self, key: &str, kernel: &str) -> Result<Option<Finished>>;
    fn keep(&self, finished: &Finished);
}

#[derive(Default)]
pub struct Outcome {
    /// The hottest first.
    pub kernels: Vec<KernelReport>,
    pub proposals: Vec<Proposal>,
    pub finished: Vec<Finished>,
    /// How many of the kernels were found in the store.
    pub found: usize,
}

impl Outcome {
    pub fn with(mut self, mut findings: Findings) -> Self {
        for kernel in &mut self.kernels {
            let own = findings.remove(&kernel.index).unwrap_or_default();
            (kernel.findings, kernel.listing) = (own.findings, own.listing);
            kernel.notes.extend(own.note);
        }
        self
    }
}

/// The replayer ends with it, because the program needs the GPU's memory back.
pub fn measure(
    job: &Job,
    capture: &Capture,
    chosen: &[usize],
    mut replayer: Replayer,
    store: &dyn Store,
) -> Result<Outcome> {
    let (Job { options, ptxas, project, .. }, manifest) = (*job, &capture.manifest);
    let (_, device) = job.device(manifest)?;
    let progress =
        output::progress(format!("reading the code of {}", output::count(chosen.len(), "kernel")), 0);
    let setup = Setup { manifest, options, ptxas, device, limits: device.arch.limits()?, progress };

    let (mut outcome, mut members) = (Outcome::default(), Vec::new());
    for &index in chosen {
        match Member::find(capture, index, device.arch, project)? {
            Ok(member) => members.push(member),
            Err(reason) => {
                outcome.kernels.push(KernelReport { reason, ..KernelReport::new(manifest, index) })
            }
        }
    }
    let (clock, targets) = (WorkClock::start(), target::group(members));

    let time_of = |targets: &[Vec<Member>]| {
        targets.iter().flatten().map(|member| member.kernel.total_nanoseconds().max(1) as f64).sum::<f64>()
    };
    for (position, members) in targets.iter().enumerate() {
        let (key, name) = (finished::key(members), names::short(&members[0].kernel.name));
        let finished = match store.find(&key, &name)?.filter(|known| known.kernels.len() == members.len()) {
            Some(known) => {
                outcome.found += members.len();
                renamed(known, members)
            }
            None => {
                // What earlier targets leave of the budget is shared out again.
                let left = options.budget.saturating_sub(clock.elapsed());
                let budget =
                    left.mul_f64(time_of(&targets[position..=position]) / time_of(&targets[position..]));
                output::step(&setup.progress, format!("tuning {name}"));
                let (kernels, settings) = tune_target(&setup, &mut replayer, members, budget, project)?;
                let finished =
                    Finished { key, kernels, edits: settings.map(|own| own.edits().cloned().collect()) };
                store.keep(&finished);
                finished
            }
        };
        if let Some(edits) = finished.edits.clone().filter(|_| members[0].origin.is_ok()) {
            outcome.proposals.push(proposal(&setup, members, edits.into_iter().collect())?);
        }
        outcome.kernels.extend(finished.kernels.clone());
        outcome.finished.push(finished);
    }
    setup.progress.finish_and_clear();
    outcome.kernels.sort_by(|a, b| b.share.total_cmp(&a.share));
    Ok(outcome)
}

/// A kernel in an anonymous namespace has another symbol in each build.
fn renamed(mut finished: Finished, members: &[Member]) -> Finished {
    finished.kernels.iter_mut().zip(members).for_each(|(report, member)| {
        (report.index, report.name) = (member.index, member.kernel.name.clone())
    });
    finished
}

/// Returns a report for each member, and the settings if they are to be used.
fn tune_target(
    setup: &Setup,
    replayer: &mut Replayer,
    members: &[Member],
    budget: Duration,
    project: Option<&Project>,
) -> Result<(Vec<KernelReport>, Option<Settings>)> {
    let clock = WorkClock::start();
    let report_for = |member: &Member| {
        let mut report = KernelReport::new(setup.manifest, member.index);
        report.source = member.origin.as_ref().ok().zip(project).map(|(origin, project)| {
            let (file, name) = (&origin.source.file, origin.source.definition.name);
            format!("{}:{}", project.name_of(&file.path).display(), file.line(name))
        });
        report.notes.extend(member.source_trouble().map(|trouble| format!("{WITHOUT_SOURCE}{trouble}.")));
        report.notes.extend((report.language == Language::Cupy && member.unit.shipped.is_none()).then(|| {
            "CuPy was asked for PTX, which drops any --maxrregcount in its options. The verdict is against the kernel without one.".into()
        }));
        report
    };
    let entry = |member| {
        let (shelf, traced) =
            rayon::join(|| Shelf::new(member, setup), || Member::traced(member, setup.ptxas));
        let traced = traced?;
        Ok(shelf?.map(|shelf| Entry { report: report_for(member), shelf, traced }))
    };
    let entries: Vec<_> = members.par_iter().map(entry).collect::<Result<_>>()?;
    let mut entries: Vec<Entry> = match entries.into_iter().collect::<Result<_, String>>() {
        Ok(entries) => entries,
        Err(reason) => {
            let skipped = |member| KernelReport { reason: reason.clone(), ..report_for(member) };
            return Ok((members.iter().map(skipped).collect(), None));
        }
    };
    let (context, levers) =
        (context(setup, &entries[0].shelf), levers_in(members[0].kernel.language(), &setup.options.levers));
    let brief = Brief { setup, regrouping: Regrouping::of(&context).ok(), context, levers, clock, budget };
    let settings = Trial { replayer, brief: &brief, entries: &mut entries }.run()?;
    Ok((entries.into_iter().map(|entry| entry.report).collect(), settings))
}

fn context<'a>(setup: &Setup, shelf: &Shelf<'a>) -> Context<'a> {
    let member = shelf.member;
    let ptx = member.origin.as_ref().map_or(&*member.unit.ptx, |origin| &origin.lined);
    let mut usage = shelf.subject.usage(shelf.variant(RECOMPILED));
    // A patch can take bounds away, but not a flag.
    usage.is_limited &= member.origin.is_err() || member.entry().bounds != Bounds::default();
    Context {
        ptx,
        entry: ptx.function(&member.kernel.name).expect("its source was found through this entry"),
        limits: setup.limits,
        gpu: setup.device.arch,
        usage,
        recording: &member.kernel.recordings[0],
        arguments: member.arguments(),
        source: member.origin.as_ref().map(|origin| &origin.source).map_err(String::as_str),
    }
}

fn proposal(setup: &Setup, members: &[Member], settings: Settings) -> Result<Proposal> {
    let context = context(setup, &Shelf::new(&members[0], setup)?.map_err(anyhow::Error::msg)?);
    let tuned_on = format!("{} with CUDA {}", setup.device.name, setup.ptxas.version);
    let comment = context.comment(&settings, &tuned_on, setup.manifest.stopped_after_launches.is_some())?;
    let origins = members.iter().filter_map(|member| member.origin.as_ref().ok());
    let units = origins.flat_map(|origin| origin.launchers.iter().chain([&origin.unit])).cloned().collect();
    let kernels: Vec<String> = members.iter().map(|member| member.kernel.name.clone()).collect();
    let is_reached = |name: &String| {
        kernels.contains(name) || context.instances().iter().any(|instance| instance.name == *name)
    };
    let reached = members[0].family.iter().map(|kernel| kernel.name.clone()).filter(is_reached).collect();
    let patch = Patch { edits: EditSet::merged([comment, context.source_edits(&settings)?])?, units };
    Ok(Proposal { settings, patch, kernels, reached })
}
