//! Explains the kernels of one cubin: gathers lines, life ranges, PTX and source for the analysis.

use super::{inputs, sources};
use crate::tools::nvdisasm::Nvdisasm;
use crate::tools::ptxas::{Job, Ptxas};
use anyhow::{Context, Result};
use rayon::prelude::*;
use regtune_core::code::cubin::lines::LineTable;
use regtune_core::code::cubin::{self, Cubin};
use regtune_core::code::ptx;
use regtune_core::code::ptxas_options::COMPILE_ONLY;
use regtune_core::review::explain::{self, Kernel, Launch, Library, PtxPlaces, Subject};
use regtune_core::review::listing::{self, Intent, Origin};
use regtune_core::tuning::language::{INDUCTOR_NOTE, is_inductors_file};
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

/// More at once would make nvdisasm's output large; fewer would pay its start more often.
const KERNELS_PER_RUN: usize = 64;

/// Each fix costs a run of ptxas, which takes seconds at this size and grows faster than the code.
const MOST_CODE_BYTES_WITH_EFFECTS: usize = 256 << 10;

/// A cubin and how it was made.
#[derive(Clone, Copy)]
pub struct Build<'a> {
    pub cubin: &'a [u8],
    pub ptx: Option<&'a ptx::Module>,
    pub ptxas_options: &'a [String],
    /// Where sources are looked for that are no longer where they were compiled.
    pub source_dir: &'a Path,
}

pub struct Explainer<'a> {
    pub nvdisasm: &'a Nvdisasm<'a>,
    /// Without it, nothing is recompiled.
    pub ptxas: Option<&'a Ptxas>,
    pub compiles_fixes: bool,
    pub launch: Launch,
}

pub struct Explained {
    pub kernels: Vec<Kernel>,
    pub notes: BTreeSet<String>,
}

impl Explainer<'_> {
    /// Explains the code as it was built if that can be done in full, or else as its PTX compiles here.
    pub fn kernels(&self, build: Build, names: &[String]) -> Result<Explained> {
        let cubin = Cubin::parse(build.cubin)?;
        let table = LineTable::of_source(build.cubin)?;
        let can_add_lines = table.files.is_empty() && build.ptx.is_some_and(|ptx| !ptx.files().is_empty());
        let as_built = || self.explain(build, &cubin, &table, names);
        let (Some(ptx), Some(ptxas)) = (build.ptx, self.ptxas) else { return as_built() };
        let ptxas = ptxas.for_ptx(ptx.text());
        let reason = match (!can_add_lines).then(as_built) {
            Some(Ok(explained)) => return Ok(explained),
            Some(Err(error)) => format!("{error:#}"),
            None => "the shipped code has no line information".into(),
        };
        let bytes = match inputs::assemble(ptxas, ptx.text(), cubin.arch, names, build.ptxas_options) {
            Err(_) if can_add_lines => return as_built(),
            other => other.context(reason.clone())?.cubin,
        };
        let (cubin, table) = (Cubin::parse(&bytes)?, LineTable::of_source(&bytes)?);
        let mut explained = self.explain(Build { cubin: &bytes, ..build }, &cubin, &table, names)?;
        if names
            .iter()
            .any(|name| cubin::machine_code(&bytes, name).ok() != cubin::machine_code(build.cubin, name).ok())
        {
            explained.notes.insert(format!(
                "this is not the code that was shipped, but its PTX as ptxas {} compiles it: {reason}",
                ptxas.version
            ));
        }
        Ok(explained)
    }

    fn explain(&self, build: Build, cubin: &Cubin, table: &LineTable, names: &[String]) -> Result<Explained> {
        let library = Library::of(table);
        let (embedded, places) = match build.ptx {
            Some(module) => (None, Some(PtxPlaces::of(module, &library))),
            None => PtxPlaces::embedded(build.cubin, table, &library).unzip(),
        };
        let ptx = build.ptx.or(embedded.as_ref()).zip(places.as_ref());
        let mut notes = caveats(cubin, table, ptx.is_some());
        let sources = sources::load(table, build.source_dir, &mut notes);

        let intent = ptx
            .iter()
            .fold(Intent::new(&build.ptxas_options.join(" ")), |intent, (ptx, _)| intent.with_module(ptx));
        let rows = intent.rows(cubin, cubin.arch, Origin::Cubin);
        let names: HashSet<&String> = names.iter().collect();
        let chosen: Vec<_> =
            cubin.kernels.iter().zip(&rows).filter(|(kernel, _)| names.contains(&kernel.name)).collect();
        // A relocatable kernel's registers are the linker's to settle.
        let is_final = !cubin.relocatable && !COMPILE_ONLY.is_in(build.ptxas_options);
        let ptxas = self.ptxas.filter(|_| self.compiles_fixes && is_final);
        let ptxas = ptxas.zip(ptx).map(|(ptxas, (module, _))| ptxas.for_ptx(module.text())).or(ptxas);

        let is_too_long = |kernel: &cubin::Kernel| kernel.code_bytes > MOST_CODE_BYTES_WITH_EFFECTS;
        if ptxas.is_some() && chosen.iter().any(|(kernel, _)| is_too_long(kernel)) {
            let most = MOST_CODE_BYTES_WITH_EFFECTS >> 10;
            notes.insert(format!("fixes are not compiled for a kernel with over {most} KiB of machine code"));
        }

        let run = |batch: &[(&cubin::Kernel, &listing::Kernel)]| {
            let symbols: Vec<u32> = batch.iter().map(|(kernel, _)| kernel.symbol).collect();
            let mut codes = self.nvdisasm.life_ranges(build.cubin, &symbols)?;
            for (kernel, _) in batch {
                codes
                    .get_mut(&kernel.name)
                    .into_iter()
                    .for_each(|code| code.mark_spills(&kernel.spill_offsets));
            }
            let explain_one = |&(kernel, row): &(&cubin::Kernel, _)| {
                let compile = |ptx: &str, options: &[String]| {
                    ptxas?
                        .assemble(&Job { ptx, arch: cubin.arch, entry: Some(&kernel.name), options })
                        .ok()?
                        .ok()
                        .map(|output| output.cubin)
                };
                explain::kernel(&Subject {
                    arch: cubin.arch,
                    kernel,
                    row,
                    code: codes.get(&kernel.name)?,
                    lines: table.lines(&kernel.name),
                    library: &library,
                    ptx,
                    ptxas_options: build.ptxas_options,
                    sources: &sources,
                    launch: self.launch,
                    is_reproducible: ptxas
                        .is_some_and(|ptxas| cubin.toolkit_version.as_ref() == Some(&ptxas.version)),
                    compile: ptxas.filter(|_| !is_too_long(kernel)).map(|_| &compile as explain::Compile),
                })
            };
            let explained = batch.par_iter().map(|pair| {
                explain_one(pair).with_context(|| format!("nvdisasm printed no code for {}", pair.0.name))
            });
            explained.collect::<Result<Vec<Kernel>>>()
        };
        let batches: Vec<Vec<Kernel>> = chosen.par_chunks(KERNELS_PER_RUN).map(run).collect::<Result<_>>()?;
        Ok(Explained { kernels: batches.into_iter().flatten().collect(), notes })
    }
}

fn caveats(cubin: &Cubin, table: &LineTable, has_ptx: bool) -> BTreeSet<String> {
    let caveats = [
        (
            table.files.is_empty(),
            "there is no line information. Build with -lineinfo, which changes no instruction, or explain the source",
        ),
        (!has_ptx, "there is no PTX, so only the rules for spills, local arrays, calls and occupancy ran"),
        (table.files.keys().any(|file| is_inductors_file(file)), INDUCTOR_NOTE),
        (cubin.relocatable, "the code is not linked yet, and linking can raise its registers"),
        (
            cubin.kernels.iter().any(|kernel| kernel.spill_store_bytes.is_none()),
            "the stack may hold spills, which only cubins of CUDA 12.6 or later mark",
        ),
    ];
    caveats.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
}
