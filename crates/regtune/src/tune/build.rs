//! Everything that is compiled for one recorded kernel.

use crate::capture::{Capture, unit_of};
use crate::code::Unit;
use crate::ptxas::{Job, Ptxas};
use crate::variants::{Subject, Variants};
use anyhow::Result;
use indicatif::ProgressBar;
use regtune_core::arch::{Arch, Limits};
use regtune_core::capture::{Kernel, Manifest};
use regtune_core::names;
use regtune_core::ptx::{Function, trace};
use regtune_core::settings::{Limit, OPTIMISATION, Settings};

pub struct Built<'a> {
    /// Its index in the manifest.
    pub index: usize,
    pub kernel: &'a Kernel,
    pub unit: Unit,
    pub variants: Variants,
    /// The build that notes its memory accesses; empty if it does not compile.
    pub traced: Vec<u8>,
    /// The other instances of its template that the program launched.
    pub siblings: usize,
}

impl Built<'_> {
    pub fn entry(&self) -> &Function {
        self.unit.ptx.function(&self.kernel.name).expect("the unit was chosen for this kernel")
    }
}

/// The inner error is why this kernel is skipped.
pub fn build<'a>(
    capture: &'a Capture,
    index: usize,
    gpu: Arch,
    limits: &'static Limits,
    ptxas: &Ptxas,
    progress: &ProgressBar,
) -> Result<std::result::Result<Built<'a>, String>> {
    let kernel = &capture.manifest.kernels[index];
    let (Some(recording), Some(loaded), Some(module)) =
        (kernel.recordings.first(), &kernel.loaded, kernel.module())
    else {
        let not_chosen = "it was not recorded. Capture again with a --kernel that matches it";
        return Ok(Err(kernel.unrecorded.clone().unwrap_or(not_chosen.into())));
    };
    let unit = match unit_of(&capture.module(module)?, &kernel.name, gpu) {
        Ok(unit) => unit,
        Err(reason) => return Ok(Err(reason)),
    };
    let family = family(&capture.manifest, kernel);
    let blocks =
        family.iter().flat_map(|instance| &instance.shapes).map(|used| used.shape.block.volume() as u32);
    let subject = Subject {
        unit: &unit,
        entry: unit.ptx.function(&kernel.name).expect("the unit was chosen for this kernel"),
        limits,
        threads: recording.shape.block.volume() as u32,
        largest_threads: blocks.max().unwrap_or_default(),
        dynamic_shared_bytes: recording.shape.dynamic_shared_bytes,
        carveout_percent: recording.carveout_percent,
    };
    let (variants, traced) = rayon::join(
        || subject.compile_variants(ptxas, progress),
        || traced(&subject, loaded.registers, ptxas),
    );
    let traced = traced?;
    Ok(variants?.map(|variants| Built { index, kernel, unit, variants, traced, siblings: family.len() - 1 }))
}

/// The kernels that share one definition in the source, and so get the same attribute.
fn family<'a>(manifest: &'a Manifest, kernel: &Kernel) -> Vec<&'a Kernel> {
    let own = names::family(&kernel.name);
    manifest.kernels.iter().filter(|other| names::family(&other.name) == own).collect()
}

fn traced(subject: &Subject, registers: u32, ptxas: &Ptxas) -> Result<Vec<u8>> {
    let ptx = trace::traced(&subject.unit.ptx, subject.entry, registers);
    // It runs once, so the time to compile it matters more than its speed.
    let mut options = Settings::limited(Limit::Removed).ptxas_options(&subject.unit.options);
    OPTIMISATION.take_from(&mut options);
    options.push("-O1".into());
    let job = Job { ptx: &ptx, arch: subject.unit.arch, entry: Some(&subject.entry.name), options: &options };
    Ok(ptxas.assemble(&job)?.unwrap_or_default())
}
