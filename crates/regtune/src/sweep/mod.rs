//! The variants of kernels, compiled and never run.

mod frontier;
mod inputs;
pub mod report;
pub mod text;

use crate::compile::code::Unit;
use crate::compile::variants::{Compiled, Refusal, Subject, Variant};
use crate::device::selection;
use crate::system::output::{self, count};
use crate::tools::ptxas::Ptxas;
use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use inputs::{Build, Compiler};
use rayon::prelude::*;
use regex::Regex;
use regtune_core::code::names;
use regtune_core::code::ptx::Function;
use regtune_core::hardware::arch::Arch;
use regtune_core::review::listing::Finding;
use regtune_core::tuning::language::{INDUCTOR_NOTE, is_inductors_file};
use regtune_core::tuning::levers::UsageLevel;
use regtune_core::tuning::levers::registers::{SETS_ITS_OWN, limit_choices};
use regtune_core::tuning::{Plan, Settings};
use report::{FORMAT_VERSION, KernelReport, Report, ToolkitReport, VariantReport};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

pub use inputs::{is_source, with_architecture};

pub struct Request {
    pub files: Vec<PathBuf>,
    /// If empty, those that each file is built for.
    pub archs: Vec<Arch>,
    /// If empty, the one that is found.
    pub toolkits: Vec<PathBuf>,
    pub nvcc_flags: Vec<String>,
    pub pattern: Option<Regex>,
    /// None takes each kernel's own bound.
    pub threads: Option<u32>,
    pub dynamic_shared_bytes: u32,
}

pub fn sweep(request: &Request) -> Result<Report> {
    let compilers = inputs::compilers(&request.toolkits)?;
    let (builds, mut notes) = inputs::builds(request, &compilers)?;
    let chosen = choose(&builds, request.pattern.as_ref())?;
    let subjects: Vec<(&Build, Subject)> = chosen
        .into_iter()
        .map(|(build, unit, entry)| Ok((build, subject(build, unit, entry, &compilers, request)?)))
        .collect::<Result<_>>()?;

    let progress = output::progress(format!("compiling variants of {}", count(subjects.len(), "kernel")), 0);
    let mut kernels: Vec<KernelReport> = subjects
        .par_iter()
        .map(|(build, subject)| report(build, subject, &progress))
        .collect::<Result<_>>()?;
    progress.finish_and_clear();
    if let (true, Some(reason)) =
        (kernels.iter().all(|kernel| kernel.variants.is_empty()), &kernels[0].reason)
    {
        bail!("cannot sweep {}: {reason}", names::short(&kernels[0].name));
    }
    notes.extend(subjects.iter().flat_map(|(build, subject)| caveats(build, subject)));
    notes.extend(kernels.iter().flat_map(|kernel| kernel.slowdowns.clone()));
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    let mut used: Vec<&Ptxas> = compilers.iter().map(|compiler| &compiler.ptxas).collect();
    if request.toolkits.is_empty() {
        notes.extend(used[0].notes_on_stand_ins());
        used = number_by_ptxas(&mut kernels, &subjects);
    }
    let toolkit = |ptxas: &&Ptxas| ToolkitReport {
        ptxas: ptxas.path.display().to_string(),
        ptxas_version: ptxas.version.clone(),
    };
    Ok(Report {
        format_version: FORMAT_VERSION,
        timed: false,
        ptxas_version: used[0].version.clone(),
        toolkits: used.iter().map(toolkit).collect(),
        kernels,
        notes,
    })
}

/// A framework's ptxas may have stood in for the toolkit's. Returns each that was used, as the kernels now count them.
fn number_by_ptxas<'a>(kernels: &mut [KernelReport], subjects: &[(&Build, Subject<'a>)]) -> Vec<&'a Ptxas> {
    let mut used: Vec<&Ptxas> = Vec::new();
    for (kernel, (_, subject)) in kernels.iter_mut().zip(subjects) {
        kernel.toolkit = used.iter().position(|known| known.path == subject.ptxas.path).unwrap_or(used.len());
        if kernel.toolkit == used.len() {
            used.push(subject.ptxas);
        }
    }
    used
}

/// The kernels that match, never none. The builds of each stand together.
fn choose<'a>(
    builds: &'a [Build],
    pattern: Option<&Regex>,
) -> Result<Vec<(&'a Build, &'a Unit, &'a Function)>> {
    let units = builds.iter().flat_map(|build| build.units.iter().map(move |unit| (build, unit)));
    let mut entries: Vec<_> =
        units.flat_map(|(build, unit)| unit.ptx.entries().map(move |entry| (build, unit, entry))).collect();
    let Some(&(.., example)) = entries.first() else {
        bail!("the input holds no kernel. A template is compiled only where it is used or instantiated")
    };
    let total = entries.len();
    entries.retain(|(.., entry)| pattern.is_none_or(|pattern| selection::matches(pattern, &entry.name)));
    ensure!(
        !entries.is_empty(),
        "--kernel matches none of {}, such as {}",
        count(total, "kernel"),
        names::short(&example.name)
    );
    let mut places = HashMap::new();
    entries.sort_by_cached_key(|&(build, _, entry)| {
        let next = places.len();
        *places.entry((&build.file, names::stable_across_toolkits(&entry.name))).or_insert(next)
    });
    Ok(entries)
}

fn subject<'a>(
    build: &Build,
    unit: &'a Unit,
    entry: &'a Function,
    compilers: &'a [Compiler],
    request: &Request,
) -> Result<Subject<'a>> {
    let limits = build.gpu.limits()?;
    let triton = build.triton.as_ref().filter(|own| own.name == entry.name);
    let fixed = entry.bounds.required_threads.or(triton.map(|own| own.threads()));
    let threads = fixed.or(request.threads).or(entry.bounds.max_threads);
    let threads = threads.with_context(|| {
        format!("{} has no launch bound, so give its block size with --threads", names::short(&entry.name))
    })?;
    let most = limits.max_threads_per_block;
    ensure!((1..=most).contains(&threads), "a block has from 1 to {most} threads, not {threads}");

    Ok(Subject {
        unit,
        entry,
        ptxas: compilers[build.toolkit].ptxas.for_ptx(unit.ptx.text()),
        limits,
        threads,
        largest_threads: threads,
        family_threads: threads,
        dynamic_shared_bytes: triton.map_or(request.dynamic_shared_bytes, |own| own.shared),
        carveout_percent: None,
        needs_whole_module: Default::default(),
    })
}

/// Where the settings cannot be written as they are shown, or are not tried.
fn caveats(build: &Build, subject: &Subject) -> Vec<String> {
    let name = names::short(&subject.entry.name);
    let mut notes = Vec::new();
    if subject.unit.ptx.sets_own_registers(subject.entry) {
        notes.push(format!("{name} gets no register limit: {SETS_ITS_OWN}"));
    }
    notes.extend(
        names::offloaded(&subject.entry.name).map(|own| format!("{name}: as {}", own.compiler.settings())),
    );
    if subject.unit.ptx.files().values().any(|file| is_inductors_file(file)) {
        notes.push(INDUCTOR_NOTE.into());
    } else if build.triton.is_some() {
        notes.push(
            "a Triton kernel takes a cap as maxnreg=N at its launch, and no other of these settings".into(),
        );
    }
    notes
}

fn report(build: &Build, subject: &Subject, progress: &ProgressBar) -> Result<KernelReport> {
    let (unit, name) = (subject.unit, &subject.entry.name);
    let mut report = KernelReport {
        name: name.clone(),
        demangled: names::demangle(name),
        file: build.file.clone(),
        arch: unit.arch,
        occupancy_arch: build.gpu.plain(),
        toolkit: build.toolkit,
        threads: subject.threads,
        reason: unit.obstacle().map(String::from),
        built_by: None,
        variants: Vec::new(),
        not_compiled: Vec::new(),
        slowdowns: Vec::new(),
    };
    if report.reason.is_some() {
        return Ok(report);
    }
    let as_is = match subject.compile_as_is(&unit.ptx)? {
        Ok(variant) => variant,
        Err(reason) => return Ok(KernelReport { reason: Some(reason), ..report }),
    };
    report.built_by =
        (unit.shipped.is_some() && !unit.is_reproduced_by(&as_is.cubin, name)).then(|| unit.built_by());

    let named = |own: &Finding| format!("{}: {}", names::short(name), own.message.trim_end_matches('.'));
    report.slowdowns = as_is.slowdowns.iter().map(named).collect();

    let compiled = compile_settings(subject, &as_is, progress)?;
    let mut distinct: Vec<(Variant, Vec<Settings>)> = vec![(as_is, Vec::new())];
    for compiled in compiled {
        match compiled {
            // It would look as good as any other.
            Ok(Variant { settings, slowdowns, .. }) if slowdowns.len() > report.slowdowns.len() => {
                let message = slowdowns[0].message.trim_end_matches('.').into();
                report.not_compiled.push(Refusal { settings, message });
            }
            Ok(variant) => match distinct.iter_mut().find(|(first, _)| first.runs_like(&variant)) {
                Some((_, same_code)) => same_code.push(variant.settings),
                None => distinct.push((variant, Vec::new())),
            },
            Err(refusal) => report.not_compiled.push(refusal),
        }
    }
    let resources: Vec<_> = distinct.iter().map(|(variant, _)| variant.resources).collect();
    let row = |((Variant { settings, resources, .. }, same_code), frontier)| VariantReport {
        settings,
        resources,
        frontier,
        same_code,
    };
    let variants = distinct.into_iter().zip(frontier::members(&resources)).map(row).collect();
    Ok(KernelReport { variants, ..report })
}

/// Every register setting, the simplest first.
fn compile_settings(subject: &Subject, as_is: &Variant, progress: &ProgressBar) -> Result<Vec<Compiled>> {
    let mut candidates = limit_choices(subject.limits, &subject.usage(as_is), None);
    if subject.unit.ptx.sets_own_registers(subject.entry) {
        candidates.clear();
    }
    candidates.extend(UsageLevel::choices());
    progress.inc_length(candidates.len() as u64);
    let compile = |settings: &Settings| subject.compile(&subject.unit.ptx, &Plan::in_ptx(settings));
    let with_twin = |settings| {
        let plain = compile(settings)?;
        let twin = plain
            .as_ref()
            .ok()
            .and_then(|variant| subject.spilling_twin(settings, &variant.resources))
            .map(|twin| compile(&twin));
        progress.inc(1);
        Ok((plain, twin.transpose()?))
    };
    // One job to a task, because compile times differ a hundredfold.
    let (plain, twins): (Vec<Compiled>, Vec<Option<Compiled>>) =
        candidates.par_iter().with_max_len(1).map(with_twin).collect::<Result<_>>()?;
    Ok(plain.into_iter().chain(twins.into_iter().flatten()).collect())
}
