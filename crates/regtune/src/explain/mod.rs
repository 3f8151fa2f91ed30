//! `explain`: live registers by source line, and findings with their causes. The analysis is in
//! `regtune_core::review::explain`; here are its inputs, its tools and its text.

mod diagnostic;
mod inputs;
mod module;
mod sources;
pub mod text;

pub use diagnostic::{brief, short_path};
pub use module::Build;
pub use regtune_core::review::explain::{Excerpt, Finding, Kernel, Launch};

use crate::system::output::{self, count};
use crate::tools::nvdisasm::Nvdisasm;
use crate::tools::ptxas::Ptxas;
use crate::tools::toolkit::Toolkit;
use anyhow::{Context, Result, ensure};
use inputs::{Found, Module};
use module::{Explained, Explainer};
use rayon::prelude::*;
use regex::Regex;
use regtune_core::code::{names, ptx};
use serde::Serialize;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const FORMAT_VERSION: u32 = 1;

/// Each fix costs a run of ptxas over the kernel's whole module.
const MOST_KERNELS_WITH_EFFECTS: usize = 64;

/// From this much PTX or machine code on, a step takes seconds, and says so.
const SLOW_INPUT_BYTES: usize = 1 << 20;

pub struct Request {
    pub files: Vec<PathBuf>,
    pub pattern: Option<Regex>,
    pub launch: Launch,
    /// For nvcc with source, and for ptxas with PTX.
    pub compiler_flags: Vec<String>,

    pub source_dir: PathBuf,
    /// Holds source that came from a pipe.
    pub scratch: TempDir,
}

#[derive(Serialize)]
pub struct Report {
    format_version: u32,
    /// Always false: every figure is the compiler's or calculated.
    timed: bool,
    /// In the order of the source where that is known.
    pub kernels: Vec<Kernel>,
    /// What is missing from the report, and how to get it.
    pub notes: Vec<String>,
}

pub fn explain(request: &Request, toolkit: &Toolkit) -> Result<Report> {
    let Found { modules, mut notes, kernel_count, .. } = inputs::read(request, toolkit)?;
    ensure!(
        !modules.is_empty(),
        "--kernel matches none of {}; `regtune inspect` lists them",
        count(kernel_count, "kernel")
    );
    let nvdisasm = Nvdisasm::find(toolkit)?;
    let total: usize = modules.iter().map(|module| module.kernels.len()).sum();
    let compiles_fixes = total <= MOST_KERNELS_WITH_EFFECTS;
    let ptxas = Ptxas::find(toolkit).ok();
    if !compiles_fixes {
        notes.insert(format!(
            "fixes are compiled for at most {MOST_KERNELS_WITH_EFFECTS} kernels; choose some with --kernel"
        ));
    }
    let explainer =
        Explainer { nvdisasm: &nvdisasm, ptxas: ptxas.as_ref(), compiles_fixes, launch: request.launch };

    let is_slow = !compiles_fixes || modules.iter().any(|module| module.cubin.len() > SLOW_INPUT_BYTES);
    let progress = is_slow.then(|| output::progress(format!("explaining {}", count(total, "kernel")), total));
    let of_module = |module: Module| {
        let explained =
            explain_module(&explainer, &module, &request.source_dir).with_context(|| module.file.clone());
        progress.iter().for_each(|bar| bar.inc(module.kernels.len() as u64));
        explained
    };
    let parts: Vec<Result<Explained>> = modules.into_par_iter().map(of_module).collect();
    progress.iter().for_each(indicatif::ProgressBar::finish_and_clear);

    crate::system::process::stop_if_interrupted()?;
    let (mut kernels, mut errors) = (Vec::new(), Vec::new());
    for mut part in parts.into_iter().filter_map(|part| part.map_err(|error| errors.push(error)).ok()) {
        part.kernels.sort_by_key(|kernel| {
            kernel.listing.first().map(|own| (own.file.clone(), own.rows.first().map(|row| row.line)))
        });
        kernels.extend(part.kernels);
        notes.extend(part.notes);
    }
    if kernels.is_empty() && !errors.is_empty() {
        return Err(errors.remove(0));
    }
    let offloaded = kernels.iter().filter_map(|kernel| Some((&kernel.name, names::offloaded(&kernel.name)?)));
    notes.extend(offloaded.map(|(name, own)| format!("{name}: as {}", own.compiler.settings())));
    notes.extend(errors.iter().map(|error| format!("some kernels are left out. {error:#}")));
    Ok(Report { format_version: FORMAT_VERSION, timed: false, kernels, notes: Vec::from_iter(notes) })
}

pub fn kernel(build: Build, name: &str, launch: Launch, toolkit: &Toolkit) -> Result<Kernel> {
    let nvdisasm = Nvdisasm::find(toolkit)?;
    let ptxas = Ptxas::find(toolkit).ok();
    let explainer = Explainer { nvdisasm: &nvdisasm, ptxas: ptxas.as_ref(), compiles_fixes: true, launch };
    explainer.kernels(build, &[name.into()])?.kernels.pop().context("the kernel is not in its cubin")
}

fn explain_module(explainer: &Explainer, module: &Module, source_dir: &Path) -> Result<Explained> {
    let ptx = module.ptx.as_deref().map(ptx::Module::parse).transpose()?;
    let build =
        Build { cubin: &module.cubin, ptx: ptx.as_ref(), ptxas_options: &module.ptxas_options, source_dir };
    explainer.kernels(build, &module.kernels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_nvdisasm_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let cubin = include_bytes!("../../../regtune-core/tests/data/abi8.cubin");
        let build = Build { cubin, ptx: None, ptxas_options: &[], source_dir: folder.path() };
        let toolkit = Toolkit::locate(Some(folder.path())).unwrap();
        let error = kernel(build, "spiller", Launch::default(), &toolkit).map(drop).unwrap_err();
        assert!(error.to_string().starts_with("nvdisasm is not in"), "{error}");
    }
}
