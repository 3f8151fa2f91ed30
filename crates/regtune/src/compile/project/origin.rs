//! Finds where a kernel comes from: its translation unit, its definition, and who launches it.

use super::compile::Compile;
use super::{Project, TranslationUnit, UnitOrComplaint, targets, unit};
use anyhow::Result;
use rayon::prelude::*;
use regtune_core::code::names;
use regtune_core::code::ptx::Module;
use regtune_core::code::source::SourceFile;
use regtune_core::hardware::arch::Arch;
use regtune_core::tuning::KernelSource;
use regtune_core::tuning::closure::Launcher;
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Origin {
    pub unit: Arc<TranslationUnit>,
    /// The other units that launch it.
    pub launchers: Vec<Arc<TranslationUnit>>,
    /// The unit's PTX with line information.
    pub lined: Module,
    pub source: KernelSource,
}

impl Project {
    /// `kernel` was shipped in `shipped`, and runs as compiled for `target`. The inner error says why its source is not known.
    pub fn origin_of(
        &self,
        kernel: &str,
        shipped: &Module,
        target: Arch,
    ) -> Result<std::result::Result<Origin, String>> {
        let unit = match self.unit_of(kernel, shipped, target)? {
            Ok(unit) => unit,
            Err(reason) => return Ok(Err(reason)),
        };
        let lined = unit.lined(shipped)?;
        let mut source = match self.source_in(&unit, &lined, kernel)? {
            Ok(source) => source,
            Err(reason) => return Ok(Err(reason)),
        };
        source.shared_files =
            self.shared_among(source.numbered.values().map(|file| file.path.clone()).collect(), &unit)?;
        source.helper_header = self.helper_header();
        let launchers = match source.closure.as_mut().map(|closure| &mut closure.launcher) {
            None => self.add_uses(&mut source, &unit, target)?,
            Some(Launcher::Own(launcher)) => {
                // Other units that include a template's definition launch instances of their own.
                launcher.source.helper_header = source.helper_header.clone();
                Vec::new()
            }
            Some(_) => Vec::new(),
        };
        source.shared_files.extend(self.included_outside(&source));
        Ok(Ok(Origin { unit, launchers, lined, source }))
    }

    /// Adds what the rest of the project does with a kernel, and returns the other units that launch it.
    fn add_uses(
        &self,
        source: &mut KernelSource,
        unit: &TranslationUnit,
        target: Arch,
    ) -> Result<Vec<Arc<TranslationUnit>>> {
        let launchers = self.launchers_of(source.name(), unit, target)?;
        for file in launchers.iter().flat_map(|launcher| &launcher.files) {
            source
                .files
                .extend((!source.files.iter().any(|own| own.path == file.path)).then(|| file.clone()));
        }
        source.outside_use = self.outside_use(source);
        source.is_built_for_one_gpu =
            targets::name_one_gpu(self.compiles.iter().map(|own| &own.architectures[..]));
        Ok(launchers)
    }

    /// The translation unit that has `kernel`, which was shipped in `shipped`; or why none is known.
    fn unit_of(&self, kernel: &str, shipped: &Module, target: Arch) -> Result<UnitOrComplaint> {
        let word = &names::authors_word(kernel);
        let mentions = |compile: &Compile| {
            fs::read(compile.source_path()).is_ok_and(|text| String::from_utf8_lossy(&text).contains(word))
        };
        let (likely, others): (Vec<usize>, Vec<usize>) =
            (0..self.compiles.len()).partition(|&index| mentions(&self.compiles[index]));
        let wanted: Vec<String> =
            shipped.entries().map(|entry| names::stable_across_folders(&entry.name)).collect();
        let mut complaint = None;
        for batch in
            likely.chunks(rayon::current_num_threads()).chain(others.chunks(rayon::current_num_threads()))
        {
            let units: Vec<_> =
                batch.par_iter().map(|&index| self.unit(index, target)).collect::<Result<_>>()?;
            complaint = complaint.or_else(|| units.iter().find_map(|unit| unit.as_ref().err().cloned()));
            // A template's instance can be in several units, and only one of them was launched.
            if let Some(unit) = units.into_iter().flatten().find(|unit| unit.has_exactly(&wanted)) {
                return Ok(Ok(unit));
            }
        }
        Ok(Err(match complaint {
            Some(complaint) => format!("its source was not found, and nvcc failed on one of the files: {complaint}"),
            None => "none of the files that the build compiles has it. It may come from a library, or the program may be older than its source".into(),
        }))
    }

    /// The other units whose source launches `name`, a kernel that `home` defines, where that name
    /// can mean no other kernel.
    fn launchers_of(
        &self,
        name: &str,
        home: &TranslationUnit,
        target: Arch,
    ) -> Result<Vec<Arc<TranslationUnit>>> {
        let mut launchers = Vec::new();
        for (index, compile) in
            self.compiles.iter().enumerate().filter(|(_, compile)| **compile != home.compile)
        {
            let text = fs::read(compile.source_path()).unwrap_or_default();
            let file = SourceFile::new(
                compile.source_path(),
                if String::from_utf8_lossy(&text).contains(name) { &text } else { &[] },
            );
            if file.definitions().iter().any(|definition| file.word(definition.name) == name) {
                return Ok(Vec::new());
            }
            if !file.launch_sites(name).is_empty() {
                launchers.extend(self.unit(index, target)?.ok().filter(|unit| unit.only_declares(name)));
            }
        }
        Ok(launchers)
    }

    /// Those of `files` that units other than `home` include. A unit that does not say may include any.
    fn shared_among(&self, files: BTreeSet<PathBuf>, home: &TranslationUnit) -> Result<BTreeSet<PathBuf>> {
        let own = home.compile.source_path();
        if files.iter().all(|file| own.canonicalize().is_ok_and(|own| *file == own)) {
            return Ok(BTreeSet::new());
        }
        let others = (0..self.compiles.len())
            .into_par_iter()
            .filter(|&index| self.compiles[index].source_path() != own);
        let included = others
            .map(|index| Ok(self.includes_of(index)?.map_or(files.clone(), |includes| &*includes & &files)));
        Ok(included.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// All that a compilation reads; none if nvcc cannot tell.
    pub(super) fn includes_of(&self, index: usize) -> Result<Option<Arc<BTreeSet<PathBuf>>>> {
        self.includes.get(index, || Ok(unit::includes(&self.compiles[index])?.map(Arc::new)))
    }

    pub(super) fn unit(&self, index: usize, target: Arch) -> Result<UnitOrComplaint> {
        self.units.get((index, target), || Ok(self.fresh_unit(index, target)?.map(Arc::new)))
    }

    /// The inner error is nvcc's.
    pub(super) fn fresh_unit(&self, index: usize, target: Arch) -> Result<Result<TranslationUnit, String>> {
        TranslationUnit::compile(self.compiles[index].clone(), target, &self.tree(), &self.root.folder)
    }
}
