//! Turns files into modules of machine code, each with the PTX that it was made from.

use super::{Request, SLOW_INPUT_BYTES};
use crate::compile::code;
use crate::device::selection;
use crate::inspect::folder;
use crate::sweep;
use crate::system::input::{self, Kind, STANDARD_INPUT};
use crate::system::output::{self, count};
use crate::system::process;
use crate::tools::ptxas::{Job, Output, Ptxas};
use crate::tools::toolkit::Toolkit;
use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;
use regtune_core::code::cubin::Cubin;
use regtune_core::code::fatbin::{self, Image, ImageKind};
use regtune_core::code::ptxas_options::{DEBUG, without_paths};
use regtune_core::code::{names, ptx};
use regtune_core::hardware::arch::Arch;
use regtune_core::review::listing::Rule;
use regtune_core::review::log;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

pub struct Module {
    /// The input that holds it.
    pub file: String,
    pub cubin: Vec<u8>,
    pub ptx: Option<String>,
    pub ptxas_options: Vec<String>,
    /// Those that were asked for; never none.
    pub kernels: Vec<String>,
}

#[derive(Default)]
pub struct Found {
    pub modules: Vec<Module>,
    pub notes: BTreeSet<String>,
    /// With those that `--kernel` left out.
    pub kernel_count: usize,
    /// Of the code that the chosen GPU cannot run.
    other_archs: BTreeSet<Arch>,
}

impl Found {
    fn absorb(&mut self, other: Self) {
        self.modules.extend(other.modules);
        self.notes.extend(other.notes);
        self.kernel_count += other.kernel_count;
        self.other_archs.extend(other.other_archs);
    }
}

pub fn read(request: &Request, toolkit: &Toolkit) -> Result<Found> {
    let mut found = Found::default();
    for path in &request.files {
        let name = if path == STANDARD_INPUT { "standard input".into() } else { path.to_string_lossy() };
        let reader = Reader { request, toolkit, name: &name };
        let read = if path.is_dir() { reader.folder(path) } else { reader.file(path) };
        found.absorb(read.with_context(|| name.to_string())?);
    }
    Ok(found)
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    request: &'a Request,
    toolkit: &'a Toolkit,
    name: &'a str,
}

impl Reader<'_> {
    fn folder(&self, path: &Path) -> Result<Found> {
        let mut found = Found::default();
        for entry in WalkDir::new(path).sort_by_file_name() {
            process::stop_if_interrupted()?;
            let entry = entry?;
            let (path, name) = (entry.path(), entry.path().to_string_lossy());
            let read = || {
                let content = input::load(path, |kind| folder::is_code(path, kind))?;
                content.map(|content| Reader { name: &name, ..*self }.code(&content)).transpose()
            };
            if entry.file_type().is_file() {
                found.absorb(read().with_context(|| name.to_string())?.unwrap_or_default());
            }
        }
        self.ensure_kernels(
            found,
            "no binary or PTX in it has kernels. Source is compiled only when it is named",
        )
    }

    fn file(&self, path: &Path) -> Result<Found> {
        let content = input::content(path)?;
        ensure!(!content.is_empty(), "it is empty");
        crate::system::document::ensure_is_not_ours(&content)?;
        if input::kind(&content) != Kind::Other || content.contains(&0) {
            return self.ensure_kernels(self.code(&content)?, "it holds no CUDA kernels");
        }
        let extension = path.extension().unwrap_or_default();
        let has_kernels = extension != "log" && String::from_utf8_lossy(&content).contains("__global__");
        ensure!(
            has_kernels || extension == "cu" || extension == "cuh",
            "it is no binary, PTX or CUDA source. A build log holds no code, but `regtune inspect` reads it"
        );
        let (fatbin, messages) = self.compile_source(path, &content)?;
        let mut found = self.binary(&fatbin)?;
        found.notes.extend(found.modules.iter().flat_map(|module| serialized(&messages, &module.kernels)));
        self.ensure_kernels(
            found,
            "it has no kernels. A template is compiled only where it is used or instantiated",
        )
    }

    fn ensure_kernels(&self, found: Found, otherwise: &str) -> Result<Found> {
        ensure!(found.kernel_count > 0, found.notes.first().map_or(otherwise, String::as_str).to_owned());
        Ok(found)
    }

    fn compile_source(&self, path: &Path, content: &[u8]) -> Result<(Vec<u8>, String)> {
        let mut flags = sweep::with_architecture(&self.request.compiler_flags, self.request.launch.device);
        if !flags.iter().any(|flag| flag == "-G" || flag == "--device-debug") {
            flags.push("-lineinfo".into());
        }
        if path != STANDARD_INPUT && path.is_file() {
            return self.toolkit.compile_source_with_messages(path, &flags);
        }
        // A pipe cannot be read twice. The copy must outlive the compiler, to be shown.
        let copy: PathBuf = self.request.scratch.path().join("input.cu");
        fs::write(&copy, content).context("cannot write a temporary file; check TMPDIR")?;
        self.toolkit.compile_source_with_messages(&copy, &[flags, vec!["-I.".into()]].concat())
    }

    fn code(&self, content: &[u8]) -> Result<Found> {
        match input::kind(content) {
            Kind::Ptx => {
                self.ptx(String::from_utf8_lossy(content).into(), self.request.compiler_flags.clone())
            }
            _ => {
                let mut found = self.binary(content)?;
                if !self.request.compiler_flags.is_empty() && !found.modules.is_empty() {
                    found.notes.insert(format!(
                        "the flags after -- have no effect on {}, which is compiled already",
                        self.name
                    ));
                }
                Ok(found)
            }
        }
    }

    fn binary(&self, content: &[u8]) -> Result<Found> {
        let images = fatbin::images(content)?;
        let has_cubins = images.iter().any(|image| image.kind == ImageKind::Cubin && !image.already_linked);
        let mut containers: BTreeMap<usize, Vec<Image>> = BTreeMap::new();
        for image in images.into_iter().filter(|image| !(has_cubins && image.already_linked)) {
            containers.entry(image.container).or_default().push(image);
        }
        let parts: Vec<Result<Found>> =
            containers.par_iter().map(|(_, images)| self.container(images)).collect();
        let mut found = Found::default();
        for part in parts {
            found.absorb(part?);
        }
        let other_archs = std::mem::take(&mut found.other_archs);
        if let Some(device) = self.request.launch.device.filter(|_| !other_archs.is_empty()) {
            found
                .notes
                .insert(format!("some code does not run on {device}; it is for {}", listed(&other_archs)));
        }
        Ok(found)
    }

    /// The code that the chosen GPU would run, or else the newest.
    fn container(&self, images: &[Image]) -> Result<Found> {
        process::stop_if_interrupted()?;
        let device = self.request.launch.device;
        let cubin =
            code::newest(images, ImageKind::Cubin, |arch| device.is_none_or(|device| arch.runs_on(device)));
        let target = cubin.map(|cubin| cubin.arch).or(device);
        let ptx = code::newest(images, ImageKind::Ptx, |arch| {
            target.is_none_or(|target| code::compiles_for(arch, target))
        });
        let text =
            || ptx.map(|ptx| Ok::<_, anyhow::Error>(String::from_utf8_lossy(&ptx.bytes()?).into_owned()));
        let recorded = |options: &str| without_paths(shlex::split(options).unwrap_or_default());

        let present: BTreeSet<Arch> = images.iter().map(|image| image.arch.plain()).collect();
        let name = self.name;
        let Some(image) = cubin else {
            let is_opaque =
                images.iter().all(|image| !matches!(image.kind, ImageKind::Cubin | ImageKind::Ptx));
            return match ptx {
                Some(ptx) => self.ptx(text().transpose()?.unwrap_or_default(), recorded(&ptx.ptxas_options)),
                None if is_opaque => {
                    let note = "some code is LTO IR, which has no registers yet. Explain the linked program";
                    Ok(Found { notes: [note.into()].into(), ..Found::default() })
                }
                None => Ok(Found { other_archs: present, ..Found::default() }),
            };
        };
        let bytes = image.bytes()?.into_owned();
        let parsed = Cubin::parse(&bytes).map_err(|error| image.locate(error))?;
        let (mut found, kernels) = self.choose(parsed.kernels.iter().map(|kernel| &kernel.name));
        if !kernels.is_empty() {
            if device.is_none() && present.len() > 1 {
                found.notes.insert(format!(
                    "{name} has code for {}. This is the newest; --arch chooses another",
                    listed(&present)
                ));
            }
            let ptxas_options = match (ptx, parsed.ptxas_options) {
                (Some(ptx), _) => recorded(&ptx.ptxas_options),
                (None, options) => recorded(&options.unwrap_or_default()),
            };
            let ptx = text().transpose()?;
            found.modules.push(Module { file: name.into(), cubin: bytes, ptx, ptxas_options, kernels });
        }
        Ok(found)
    }

    fn ptx(&self, text: String, mut ptxas_options: Vec<String>) -> Result<Found> {
        let module = ptx::Module::parse(&text)?;
        if module.is_debug() && !DEBUG.is_in(&ptxas_options) {
            ptxas_options.push("-g".into());
        }
        let (mut found, kernels) = self.choose(module.entries().map(|entry| &entry.name));
        if !kernels.is_empty() {
            let (ptxas, device) = (Ptxas::find(self.toolkit)?, self.request.launch.device);
            let ptxas = ptxas.for_ptx(&text);
            let arch =
                device.map_or(ptxas.nearest_target(module.target), |gpu| code::own_arch(module.target, gpu));
            let Output { cubin, remarks } = assemble(ptxas, module.text(), arch, &kernels, &ptxas_options)?;
            found.notes.insert(match ptxas.note_on_old_target(module.target).filter(|_| device.is_none()) {
                Some(note) => format!("{}: {note}", self.name),
                None => format!("{} has only PTX for {arch}; ptxas {} compiled it", self.name, ptxas.version),
            });
            found.notes.extend(serialized(&remarks, &kernels));
            found.modules.push(Module {
                file: self.name.into(),
                cubin,
                ptx: Some(text),
                ptxas_options,
                kernels,
            });
        }
        Ok(found)
    }

    fn choose<'a>(&self, kernels: impl Iterator<Item = &'a String>) -> (Found, Vec<String>) {
        let mut kernels: Vec<String> = kernels.cloned().collect();
        let found = Found { kernel_count: kernels.len(), ..Found::default() };
        kernels.retain(|name| {
            self.request.pattern.as_ref().is_none_or(|pattern| selection::matches(pattern, name))
        });
        (found, kernels)
    }
}

/// Nothing but ptxas's messages shows this.
fn serialized(messages: &str, kernels: &[String]) -> Vec<String> {
    let mut notes = Vec::new();
    for kernel in kernels {
        for finding in log::slowdowns(messages, kernel).iter().filter(|own| own.rule == Rule::WgmmaSerialized)
        {
            notes.push(format!("{}: {}", names::short(kernel), finding.message.trim_end_matches('.')));
        }
    }
    notes
}

fn listed(archs: &BTreeSet<Arch>) -> String {
    archs.iter().map(Arch::to_string).collect::<Vec<_>>().join(", ")
}

/// Compiles PTX with line information, which leaves the instructions as they are.
pub fn assemble(
    ptxas: &Ptxas,
    ptx: &str,
    arch: Arch,
    kernels: &[String],
    options: &[String],
) -> Result<Output> {
    let is_debug = DEBUG.is_in(options);
    let options: Vec<String> =
        options.iter().cloned().chain((!is_debug).then(|| "--generate-line-info".into())).collect();
    let entry = if let [only] = kernels { Some(only.as_str()) } else { None };
    let activity = || format!("compiling {} of PTX", count(ptx.lines().count(), "line"));
    let _progress = (ptx.len() > SLOW_INPUT_BYTES).then(|| output::progress(activity(), 1));
    let output = ptxas.assemble(&Job { ptx, arch, entry, options: &options })?;
    output.map_err(|cause| anyhow!("ptxas {} cannot compile this PTX for {arch}: {cause}", ptxas.version))
}
