//! Compiles all that a patch reaches, before and after, for each of the build's architectures.

use super::{Patch, Project, TranslationUnit, unit};
use crate::system::process;
use crate::tools::ptxas::{Job, Ptxas};
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::cubin::Cubin;
use regtune_core::code::fatbin::{self, ImageKind};
use regtune_core::code::names::stable_across_folders;
use regtune_core::code::ptxas_options::without_paths;
use regtune_core::code::source::EditSet;
use regtune_core::hardware::arch::Arch;
use regtune_core::tuning::rules::compiled::Footprint;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

/// By the kernel's stable name and the architecture.
pub type Footprints = BTreeMap<(String, Arch), Footprint>;

/// Or nvcc's first error.
type Compiled<T> = std::result::Result<T, String>;

impl Project {
    /// A pair for each compilation that reads an edited file.
    pub fn footprints(&self, patch: &Patch, ptxas: &Ptxas) -> Result<Compiled<Vec<[Footprints; 2]>>> {
        let edited: BTreeSet<PathBuf> = patch.files().into_iter().map(|file| file.path).collect();
        let Some(target) = patch.units.first().map(|unit| unit.target) else { return Ok(Ok(Vec::new())) };
        let compare = |index: usize| {
            // One that does not compile by itself is left to the build.
            let Ok(unit) = self.unit(index, target)? else { return Ok(None) };
            let (before, after) =
                rayon::join(|| self.unpatched(index, &unit, ptxas), || compile(&unit, &patch.edits, ptxas));
            let after = after?;
            Ok(before?.ok().map(|before| after.map(|after| [before, after])))
        };
        let pairs = self.readers_of(&edited)?.into_par_iter().map(compare).collect::<Result<Vec<_>>>()?;
        Ok(pairs.into_iter().flatten().collect())
    }

    pub(super) fn readers_of(&self, files: &BTreeSet<PathBuf>) -> Result<Vec<usize>> {
        let sources: Vec<PathBuf> =
            self.compiles.iter().map(|own| own.source_path().canonicalize().unwrap_or_default()).collect();
        let has_headers = files.iter().any(|file| !sources.contains(file));
        let reads = |index: usize| {
            if files.contains(&sources[index]) {
                return Ok(Some(index));
            }
            let text = String::from_utf8_lossy(&fs::read(&sources[index]).unwrap_or_default()).into_owned();
            let names_one =
                files.iter().filter_map(|file| file.file_name()?.to_str()).any(|name| text.contains(name));
            let is_reader = (has_headers || names_one)
                && self.includes_of(index)?.is_none_or(|own| !own.is_disjoint(files));
            Ok(is_reader.then_some(index))
        };
        Ok((0..sources.len())
            .into_par_iter()
            .map(reads)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    fn unpatched(&self, index: usize, unit: &TranslationUnit, ptxas: &Ptxas) -> Result<Compiled<Footprints>> {
        let known = &self.footprints[index];
        if known.get().is_none() {
            let _ = known.set(compile(unit, &EditSet::default(), ptxas)?);
        }
        Ok(known.get().expect("it was just set").clone())
    }
}

fn compile(unit: &TranslationUnit, edits: &EditSet, ptxas: &Ptxas) -> Result<Compiled<Footprints>> {
    let scratch = process::scratch_folder()?;
    let path = scratch.path().join("unit.o");
    if let Err(complaint) =
        unit.in_overlay(edits, |compile, folder, map| compile.object(folder, map, &path))?
    {
        return Ok(Err(unit::first_error(&complaint)));
    }
    let object = fs::read(path)?;
    let images = fatbin::images(&object)?;
    let mut footprints = Footprints::new();
    for image in &images {
        let has_cubin = images.iter().any(|other| other.kind == ImageKind::Cubin && other.arch == image.arch);
        let cubin = match image.kind {
            ImageKind::Cubin => image.bytes()?.to_vec(),
            // The driver would compile it when the program starts.
            ImageKind::Ptx if !has_cubin => {
                let options = without_paths(shlex::split(&image.ptxas_options).unwrap_or_default());
                let ptx = String::from_utf8_lossy(&image.bytes()?).trim_end_matches('\0').to_owned();
                match ptxas.assemble(&Job { ptx: &ptx, arch: image.arch, entry: None, options: &options })? {
                    Ok(output) => output.cubin,
                    Err(complaint) => return Ok(Err(complaint)),
                }
            }
            _ => continue,
        };
        for kernel in Cubin::parse(&cubin)?.kernels {
            footprints.insert((stable_across_folders(&kernel.name), image.arch), Footprint::of(&kernel));
        }
    }
    Ok(Ok(footprints))
}
