//! From a capture to a verdict on each of its hot kernels, and a patch.

mod advice;
mod in_program;
mod lab;
mod render;
mod report;
mod self_check;
mod shelf;
mod target;
mod trial;

pub use render::render;
pub use report::Report;

use crate::capture::{Capture, Runner};
use crate::gpu_turn::WorkClock;
use crate::output;
use crate::project::{Patch, Project};
use crate::ptxas::Ptxas;
use crate::replay::Replayer;
use crate::selection::Selection;
use anyhow::{Context as _, Result};
use indicatif::ProgressBar;
use lab::Brief;
use rayon::prelude::*;
use regtune_core::arch::Limits;
use regtune_core::capture::Manifest;
use regtune_core::levers::Context;
use regtune_core::levers::shape::Regrouping;
use regtune_core::names;
use regtune_core::ptx::Bounds;
use regtune_core::settings::{Lever, Settings};
use regtune_gpu::{Cache, DeviceInfo};
use report::{FORMAT_VERSION, KernelReport};
use shelf::{RECOMPILED, Shelf};
use std::collections::BTreeSet;
use std::time::Duration;
use target::Member;
use trial::{Entry, Trial};

pub struct Options {
    /// None picks the state that is closest to the program's own time.
    pub cache: Option<Cache>,
    pub device: Option<usize>,
    pub levers: BTreeSet<Lever>,
    /// The error that levers which change rounding may cause.
    pub tolerance: Option<f64>,
    pub budget: Duration,
    /// Instead of tuning, race each kernel this many times against copies of itself.
    pub against_itself: Option<u32>,
}

pub struct Job<'a> {
    pub capture: &'a Capture,
    pub selection: &'a Selection,
    pub options: &'a Options,
    pub ptxas: &'a Ptxas,
    pub devices: &'a [DeviceInfo],
    pub project: Option<&'a Project>,
}

/// What every stage needs.
struct Setup<'a> {
    manifest: &'a Manifest,
    options: &'a Options,
    ptxas: &'a Ptxas,
    device: &'a DeviceInfo,
    limits: &'static Limits,
    progress: ProgressBar,
}

/// One target's part of the patch.
struct Proposal {
    settings: Settings,
    patch: Patch,
    /// The symbols of the kernels that it was measured on.
    kernels: Vec<String>,
    /// And of all launched kernels that it changes.
    reached: Vec<String>,
}

/// Returns the report and the bytes of the diff. With a runner, a patched build is run too.
pub fn tune(job: &Job, runner: Option<&mut Runner>) -> Result<(Report, Vec<u8>)> {
    let Job { capture, options, ptxas, devices, project, .. } = *job;
    let manifest = &capture.manifest;
    let hot = job.selection.hot_kernels(manifest)?;
    let recorded_on =
        hot.iter().find_map(|&index| manifest.kernels[index].loaded.as_ref()).map(|loaded| &loaded.device);
    let same_model =
        || devices.iter().position(|device| recorded_on.is_some_and(|own| own.name == device.name));
    let ordinal = options.device.or_else(same_model).unwrap_or(0);
    let device = devices.get(ordinal).with_context(|| {
        format!("there is no GPU {ordinal}; this machine shows {}", output::count(devices.len(), "GPU"))
    })?;
    let progress = output::progress(format!("reading the code of {}", output::count(hot.len(), "kernel")), 0);
    let setup = Setup { manifest, options, ptxas, device, limits: device.arch.limits()?, progress };

    let mut kernels = Vec::new();
    let mut members = Vec::new();
    for &index in &hot {
        match Member::find(capture, index, device.arch, project)? {
            Ok(member) => members.push(member),
            Err(reason) => {
                kernels.push(KernelReport { reason, ..KernelReport::new(manifest, &manifest.kernels[index]) })
            }
        }
    }
    let (clock, targets) = (WorkClock::start(), target::group(members));
    let mut replayer = Replayer::new(capture.folder.clone(), ordinal);
    let mut proposals = Vec::new();
    let time_of = |targets: &[Vec<Member>]| {
        targets.iter().flatten().map(|member| member.kernel.total_nanoseconds().max(1) as f64).sum::<f64>()
    };
    for (position, target) in targets.iter().enumerate() {
        // What earlier targets leave of the budget is shared out again.
        let budget = options
            .budget
            .saturating_sub(clock.elapsed())
            .mul_f64(time_of(&targets[position..=position]) / time_of(&targets[position..]));
        output::step(&setup.progress, format!("tuning {}", names::short(&target[0].kernel.name)));
        proposals.extend(tune_target(&setup, &mut replayer, target, budget, project, &mut kernels)?);
    }
    setup.progress.finish_and_clear();
    // The program needs the GPU's memory back.
    drop(replayer);
    kernels.sort_by(|a, b| b.share.total_cmp(&a.share));

    let diff = match project {
        Some(project) => Some(
            in_program::combined(&in_program::prove(project, runner, manifest, proposals, &mut kernels)?)
                .diff(project)?,
        ),
        None => None,
    };
    let stopped_early = manifest.stopped_after_launches.is_some();
    let mut notes = Vec::from_iter(stopped_early.then(|| {
        "The program was stopped early, so the suggestions hold for the launches seen until then.".into()
    }));
    if let Some(other) = recorded_on.filter(|own| own.name != device.name) {
        notes
            .push(format!("The capture was made on {}; these results hold for {}.", other.name, device.name));
    }
    let report = Report {
        format_version: FORMAT_VERSION,
        command: manifest.command.clone(),
        device: device.clone(),
        ptxas_version: ptxas.version.clone(),
        stopped_early,
        other_kernels: manifest.kernels.len() - hot.len(),
        kernels,
        patch: diff.as_deref().map(|diff| String::from_utf8_lossy(diff).into_owned()),
        notes,
    };
    Ok((report, diff.unwrap_or_default()))
}

fn tune_target(
    setup: &Setup,
    replayer: &mut Replayer,
    members: &[Member],
    budget: Duration,
    project: Option<&Project>,
    reports: &mut Vec<KernelReport>,
) -> Result<Option<Proposal>> {
    let clock = WorkClock::start();
    let report_for = |member: &Member| {
        let mut report = KernelReport::new(setup.manifest, member.kernel);
        report.source = member.origin.as_ref().ok().zip(project).map(|(origin, project)| {
            let (file, name) = (&origin.source.file, origin.source.definition.name);
            format!(
                "{}:{}",
                file.path.strip_prefix(project.tree()).unwrap_or(&file.path).display(),
                file.line(name)
            )
        });
        report
            .notes
            .extend(member.source_trouble().map(|trouble| format!("Tuned from its PTX, because {trouble}.")));
        report
    };
    let shelves: Vec<_> =
        members.par_iter().map(|member| Shelf::new(member, setup)).collect::<Result<_>>()?;
    let mut entries: Vec<Entry> = match shelves.into_iter().collect::<Result<Vec<_>, String>>() {
        Ok(shelves) => shelves
            .into_iter()
            .map(|(shelf, traced)| Entry { report: report_for(shelf.member), shelf, traced })
            .collect(),
        Err(reason) => {
            reports.extend(
                members.iter().map(|member| KernelReport { reason: reason.clone(), ..report_for(member) }),
            );
            return Ok(None);
        }
    };
    let context = context(setup, &entries[0].shelf);
    let brief = Brief { setup, regrouping: Regrouping::of(&context).ok(), context, clock, budget };
    let settings = Trial { replayer, brief: &brief, entries: &mut entries }.run()?;
    let proposal = settings.and_then(|settings| proposal(&brief, members, &settings));
    reports.extend(entries.into_iter().map(|entry| entry.report));
    Ok(proposal)
}

fn context<'a>(setup: &Setup, shelf: &Shelf<'a>) -> Context<'a> {
    let member = shelf.member;
    let ptx = member.origin.as_ref().map_or(&member.unit.ptx, |origin| &origin.lined);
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

fn proposal(
    Brief { setup, context, .. }: &Brief,
    members: &[Member],
    settings: &Settings,
) -> Option<Proposal> {
    let summary = format!(
        "Tuned by regtune on {} with CUDA {}. Tune it again after an upgrade.",
        setup.device.name, setup.ptxas.version
    );
    let comment = context.comment(settings, &summary, setup.manifest.stopped_after_launches.is_some())?;
    let origins = members.iter().filter_map(|member| member.origin.as_ref().ok());
    let units = origins.flat_map(|origin| origin.launchers.iter().chain([&origin.unit])).cloned().collect();
    let kernels: Vec<String> = members.iter().map(|member| member.kernel.name.clone()).collect();
    let is_reached = |name: &String| {
        kernels.contains(name) || context.instances().iter().any(|instance| instance.name == *name)
    };
    let reached = members[0].family.iter().map(|kernel| kernel.name.clone()).filter(is_reached).collect();
    Some(Proposal {
        settings: settings.clone(),
        patch: Patch { edits: [vec![comment], context.source_edits(settings)].concat(), units },
        kernels,
        reached,
    })
}
