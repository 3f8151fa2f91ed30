//! The variants of a file's kernels, compiled and never run.

use crate::code::Unit;
use crate::output::{self, count, known, table};
use crate::ptxas::Ptxas;
use crate::selection;
use crate::variants::{Compiled, Refusal, Resources, Subject, Variant};
use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use rayon::prelude::*;
use regex::Regex;
use regtune_core::arch::{Arch, Limits};
use regtune_core::levers::registers::{USAGE_LEVELS, limit_choices};
use regtune_core::names;
use regtune_core::occupancy::percent;
use regtune_core::ptx::Function;
use regtune_core::settings::Settings;

use serde::Serialize;

const FORMAT_VERSION: u32 = 1;

pub struct Launch {
    /// None takes each kernel's own bound.
    pub threads: Option<u32>,
    pub dynamic_shared_bytes: u32,
}

#[derive(Serialize)]
pub struct Report {
    format_version: u32,
    /// Always false, for readers that also take `tune` results.
    timed: bool,
    ptxas_version: String,
    kernels: Vec<KernelReport>,
}

#[derive(Serialize)]
struct KernelReport {
    name: String,
    demangled: String,
    arch: Arch,
    threads: u32,
    /// Why it has no variants.
    reason: Option<String>,
    /// What made the file's own code, if the local ptxas does not reproduce it.
    built_by: Option<String>,
    variants: Vec<VariantReport>,
    not_compiled: Vec<Refusal>,
}

#[derive(Serialize)]
struct VariantReport {
    settings: Settings,
    #[serde(flatten)]
    resources: Resources,
    same_code: Vec<Settings>,
}

pub fn sweep(
    units: &[Unit],
    gpu: Arch,
    launch: &Launch,
    pattern: Option<&Regex>,
    ptxas: &Ptxas,
) -> Result<Report> {
    let limits = gpu.limits()?;
    let entries: Vec<_> =
        units.iter().flat_map(|unit| unit.ptx.entries().map(move |entry| (unit, entry))).collect();
    let Some((_, example)) = entries.first() else {
        bail!("the file holds no kernel. A template is compiled only where it is used or instantiated")
    };
    let chosen = entries
        .iter()
        .filter(|(_, entry)| pattern.is_none_or(|pattern| selection::matches(pattern, &entry.name)));
    let subjects: Vec<Subject> =
        chosen.map(|&(unit, entry)| subject(unit, entry, ptxas, limits, launch)).collect::<Result<_>>()?;
    ensure!(
        !subjects.is_empty(),
        "--kernel matches none of {}, such as {}",
        count(entries.len(), "kernel"),
        names::short(&example.name)
    );

    let progress = output::progress(format!("compiling variants of {}", count(subjects.len(), "kernel")), 0);
    let kernels: Vec<KernelReport> =
        subjects.par_iter().map(|subject| report(subject, &progress)).collect::<Result<_>>()?;
    progress.finish_and_clear();
    if let (true, Some(reason)) =
        (kernels.iter().all(|kernel| kernel.variants.is_empty()), &kernels[0].reason)
    {
        bail!("cannot sweep {}: {reason}", names::short(&kernels[0].name));
    }
    Ok(Report { format_version: FORMAT_VERSION, timed: false, ptxas_version: ptxas.version.clone(), kernels })
}

fn subject<'a>(
    unit: &'a Unit,
    entry: &'a Function,
    ptxas: &'a Ptxas,
    limits: &'static Limits,
    launch: &Launch,
) -> Result<Subject<'a>> {
    let threads = entry.bounds.required_threads.or(launch.threads).or(entry.bounds.max_threads);
    let threads = threads.with_context(|| {
        format!("{} has no launch bound, so give its block size with --threads", names::short(&entry.name))
    })?;
    let most = limits.max_threads_per_block;
    ensure!((1..=most).contains(&threads), "a block has from 1 to {most} threads, not {threads}");

    Ok(Subject {
        unit,
        entry,
        ptxas,
        limits,
        threads,
        largest_threads: threads,
        family_threads: threads,
        dynamic_shared_bytes: launch.dynamic_shared_bytes,
        carveout_percent: None,
    })
}

fn report(subject: &Subject, progress: &ProgressBar) -> Result<KernelReport> {
    let (unit, name) = (subject.unit, &subject.entry.name);
    let mut report = KernelReport {
        name: name.clone(),
        demangled: names::demangle(name),
        arch: unit.arch,
        threads: subject.threads,
        reason: unit.obstacle().map(String::from),
        built_by: None,
        variants: Vec::new(),
        not_compiled: Vec::new(),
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

    let mut candidates = limit_choices(subject.limits, &subject.usage(&as_is), None);
    candidates.extend(USAGE_LEVELS.map(Settings::from));
    progress.inc_length(candidates.len() as u64);
    let compile = |settings: &Settings| subject.compile(&unit.ptx, settings, settings);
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

    let mut distinct: Vec<(Variant, Vec<Settings>)> = vec![(as_is, Vec::new())];
    for compiled in plain.into_iter().chain(twins.into_iter().flatten()) {
        match compiled {
            Ok(variant) => match distinct.iter_mut().find(|(first, _)| first.runs_like(&variant)) {
                Some((_, same_code)) => same_code.push(variant.settings),
                None => distinct.push((variant, Vec::new())),
            },
            Err(refusal) => report.not_compiled.push(refusal),
        }
    }
    let row =
        |(Variant { settings, resources, .. }, same_code)| VariantReport { settings, resources, same_code };
    Ok(KernelReport { variants: distinct.into_iter().map(row).collect(), ..report })
}

impl Report {
    pub fn render(&self) -> String {
        let kernels: String = self.kernels.iter().map(KernelReport::render).collect();
        format!(
            "{kernels}Nothing was timed: these are the figures of ptxas {} and the occupancy they allow.\n\
             Neither says which variant is fastest. `regtune tune` measures that on a GPU.\n",
            self.ptxas_version
        )
    }
}

impl KernelReport {
    fn render(&self) -> String {
        let mut text =
            format!("{} on {}, {} threads a block\n", names::short(&self.name), self.arch, self.threads);
        if let Some(reason) = &self.reason {
            return format!("{text}Skipped: {reason}.\n\n");
        }
        let mut variants: Vec<&VariantReport> = self.variants.iter().collect();
        variants[1..].sort_by_key(|variant| std::cmp::Reverse(variant.resources.registers));
        let header =
            ["settings", "registers", "blocks/SM", "occupancy", "spill stores", "spill loads", "shared"];
        text += &table(&header, &[1, 2, 3, 4, 5, 6], variants.into_iter().map(VariantReport::row));
        let merged: usize = self.variants.iter().map(|variant| variant.same_code.len()).sum();
        if merged > 0 {
            text += &format!(
                "Not shown: {} with the same machine code as a row above.\n",
                count(merged, "setting")
            );
        }
        if let Some(first) = self.not_compiled.first() {
            text += &format!(
                "ptxas refused {}, such as {}: {}\n",
                count(self.not_compiled.len(), "setting"),
                first.settings,
                first.message
            );
        }
        if let Some(builder) = &self.built_by {
            text += &format!("The file's own code is from {builder}, and differs from the first row.\n");
        }
        text + "\n"
    }
}

impl VariantReport {
    fn row(&self) -> Vec<String> {
        let Resources {
            registers,
            blocks_per_sm,
            occupancy,
            spill_store_bytes,
            spill_load_bytes,
            shared_bytes,
            ..
        } = self.resources;
        let occupancy =
            if blocks_per_sm == 0 { "cannot launch".into() } else { format!("{}%", percent(occupancy)) };
        let bytes = |bytes: Option<u32>| known(bytes.map(|bytes| format!("{bytes} B")));
        vec![
            self.settings.to_string(),
            registers.to_string(),
            blocks_per_sm.to_string(),
            occupancy,
            bytes(spill_store_bytes),
            bytes(spill_load_bytes),
            bytes(Some(shared_bytes)),
        ]
    }
}
