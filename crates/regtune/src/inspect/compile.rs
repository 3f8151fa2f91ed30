//! Compiles PTX and CUDA source with the user's toolkit, and reads the result.

use super::{Finding, Options, Origin, Reading, Rule, binary};
use crate::compile::code;
use crate::system::process;
use crate::tools::ptxas::{Job, Output, Ptxas};
use crate::tools::toolkit::{self, Toolkit};
use anyhow::{Context, Result, anyhow};
use regtune_core::code::cubin::Cubin;
use regtune_core::code::ptx;
use regtune_core::code::ptxas_options::without_paths;
use regtune_core::review::listing::{Calls, Intent};
use regtune_core::review::log;
use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// `recorded_options` are those that the build gave to ptxas.
pub fn ptx(text: &str, recorded_options: &str, options: &Options) -> Result<Reading> {
    let module = ptx::Module::parse(text)?;
    let recorded = without_paths(recorded_options.split_whitespace().map(String::from).collect());
    let arguments = [recorded, options.compiler_flags.clone()].concat();

    let ptxas = Ptxas::find(&Toolkit::locate(options.toolkit.as_deref())?)?;
    let ptxas = ptxas.for_ptx(text);
    let arch = options
        .arch
        .map_or(ptxas.nearest_target(module.target), |device| code::own_arch(module.target, device));
    let output = ptxas.assemble(&Job { ptx: text, arch, entry: None, options: &arguments })?;
    let Output { cubin, remarks } = output.map_err(|cause| {
        let remedy =
            if cause.contains("gpu-name") { ". Choose another architecture with --arch" } else { "" };
        anyhow!("ptxas {} cannot compile this PTX for {arch}: {cause}{remedy}", ptxas.version)
    })?;
    let cubin = Cubin::parse(&cubin)?;
    let mut kernels =
        Intent::new(&arguments.join(" ")).with_module(&module).rows(&cubin, arch, Origin::Compiled);
    let old_target = ptxas.note_on_old_target(module.target).filter(|_| options.arch.is_none());
    for kernel in &mut kernels {
        kernel.findings.extend(log::slowdowns(&remarks, &kernel.name));
        kernel
            .findings
            .extend(old_target.iter().map(|note| Finding::new(Rule::OtherTarget, format!("{note}."))));
        if module.is_debug() {
            let message = "its PTX was made with -G, so these figures say nothing about a release.";
            kernel.findings.push(Finding::new(Rule::DebugBuild, message));
        }
    }
    Ok(Reading { kernels, calls: Calls::of(&cubin), ..Reading::default() })
}

pub fn source(text: &str, path: Option<&Path>, options: &Options) -> Result<Reading> {
    let mut flags = options.compiler_flags.clone();
    let names_target = toolkit::names_architecture(&flags);
    flags.extend(options.arch.filter(|_| !names_target).map(toolkit::flag_for));
    flags.push("-Xptxas=-v".into());

    let scratch = process::scratch_folder()?;
    let copy = scratch.path().join("input.cu");
    if path.is_none() {
        fs::write(&copy, text).context("cannot write a temporary file; check TMPDIR")?;
        flags.push("-I.".into());
    }
    let toolkit = Toolkit::locate(options.toolkit.as_deref())?;
    let (fatbin, messages) = toolkit.compile_source_with_messages(path.unwrap_or(&copy), &flags)?;
    let mut reading =
        binary::read(&fatbin, &Options { compile_ptx: true, compiler_flags: Vec::new(), ..options.clone() })?;

    // The messages have what the fatbin may lack: spills before CUDA 12.6, and bounds where it has no PTX.
    // nvcc's own threads can interleave them, and then the fatbin has to do.
    let printed = log::parse(&messages, None).unwrap_or_default().kernels;
    let printed: HashMap<_, _> = printed.iter().map(|kernel| ((&kernel.name, kernel.arch), kernel)).collect();
    for kernel in &mut reading.kernels {
        kernel.origin = Origin::Compiled;
        let Some(printed) = printed.get(&(&kernel.name, kernel.arch)) else { continue };
        if kernel.spill_store_bytes.is_none() && printed.spill_store_bytes.is_some() {
            (kernel.spill_store_bytes, kernel.spill_load_bytes) =
                (printed.spill_store_bytes, printed.spill_load_bytes);
            (kernel.callee_spill_store_bytes, kernel.callee_spill_load_bytes) =
                (printed.callee_spill_store_bytes, printed.callee_spill_load_bytes);
            kernel.findings.retain(|finding| finding.rule != Rule::Incomplete);
        }
        let is_slowdown =
            |own: &&Finding| matches!(own.rule, Rule::WgmmaSerialized | Rule::SetmaxnregIgnored);
        kernel.findings.extend(printed.findings.iter().filter(is_slowdown).cloned());
        if kernel.min_blocks.is_none() {
            kernel.findings.extend(
                printed.findings.iter().filter(|finding| finding.rule == Rule::BoundsIgnored).cloned(),
            );
        }
    }
    Ok(reading)
}
