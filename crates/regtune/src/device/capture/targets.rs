//! Decides whether a hot kernel can be replayed, and tells the second run how to find its launches.

use super::profile::{Ranked, Run};
use super::reasons;
use crate::compile::code::{self, Unit};
use anyhow::Result;
use regtune_capture::records::{self, End, KernelName, Target};
use regtune_core::code::cubin::is_cubin;
use regtune_core::code::ptx::{Function, obstacle_by_name};
use regtune_core::code::{fatbin, names};
use regtune_core::hardware::arch::Arch;
use regtune_core::measure::capture::{Digest, Kernel, Language, Provider};
use regtune_core::measure::ranking::Representative;
use std::collections::BTreeSet;
use std::collections::hash_map::{Entry, HashMap};
use std::fs;
use std::path::Path;

/// A launch that the second run is to record.
pub struct Wanted {
    /// Its index in the manifest.
    pub kernel: usize,
    pub chosen: Representative,
    pub target: Target,
}

/// The code of the first run's hot kernels. Each is read once, however many processes ran it.
pub struct SeenCode<'a> {
    pub folder: &'a Path,
    pub found: HashMap<(Digest, String, Arch), Found>,
}

/// A kernel's module and unit, or why it cannot be tuned.
type Found = std::result::Result<(Vec<u8>, Unit), String>;

impl SeenCode<'_> {
    fn find(
        &mut self,
        module: Digest,
        kernel: &str,
        gpu: Arch,
        provider: Option<&Provider>,
    ) -> Result<&Found> {
        Ok(match self.found.entry((module, kernel.into(), gpu)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let image = fs::read(self.folder.join(records::module_file(module.0)))?;
                slot.insert(unit_from(&image, kernel, gpu, provider).map(|unit| (image, unit)))
            }
        })
    }
}

/// The launches to record for a kernel, or why recording it would be of no use. It also learns
/// the kernel's language. With `in_own_process`, no other process may stand in.
pub fn choose(
    index: usize,
    kernel: &mut Kernel,
    ranked: &Ranked,
    run: &Run,
    in_own_process: bool,
    code: &mut SeenCode,
) -> Result<std::result::Result<Vec<Wanted>, String>> {
    if let Some(reason) = obstacle_by_name(&kernel.name) {
        return Ok(Err(reason.into()));
    }
    let (Some(loaded), Some(first)) = (&mut kernel.loaded, ranked.representatives.first()) else {
        return Ok(Err("it is launched from the device, or from a conditional node of a graph".into()));
    };
    let Some(module) = loaded.module else {
        return Ok(Err(
            "its code was loaded in a way that cannot be captured, as that of NVIDIA's own libraries is"
                .into(),
        ));
    };
    let (image, unit) = match code.find(module, &kernel.name, loaded.device.arch, loaded.provider.as_ref())? {
        Ok(found) => found,
        Err(reason) => return Ok(Err(reason.clone())),
    };
    let entry = unit.ptx.function(&kernel.name).expect("the unit was chosen for this kernel");
    let end = run.processes[first.launch.series.process].end.clone().unwrap_or_default();
    loaded.language = language(image, entry, &end);
    let variables: BTreeSet<&String> =
        unit.modules().flat_map(|module| &module.variables).map(|variable| &variable.name).collect();
    let reached = unit.reached_from(entry);
    let uses_textures = reached
        .iter()
        .any(|(module, functions)| functions.iter().any(|function| module.uses_textures(function)));
    let wanted = |&chosen: &Representative| {
        let Representative { shape, launch } = chosen;
        // Processes without a rank of their own may start in another order next time.
        let name = run.processes[launch.series.process].name;
        let has_own_rank = name.rank.is_some()
            && run.processes.iter().filter(|other| other.name.rank == name.rank).count() == 1;
        let process = (in_own_process || has_own_rank).then_some(name);
        let target = Target {
            kernel: KernelName { name: kernel.name.clone(), module: Some(module.0) },
            shape: records::Shape {
                grid: shape.grid.into(),
                block: shape.block.into(),
                dynamic_shared_bytes: shape.dynamic_shared_bytes,
            },
            process,
            in_graph: launch.series.in_graph,
            skip: launch.launches_before,
            variables: variables.iter().copied().cloned().collect(),
            uses_textures,
        };
        Wanted { kernel: index, chosen, target }
    };
    Ok(Ok(ranked.representatives.iter().map(wanted).collect()))
}

/// These compilers hand the driver a bare cubin or PTX. Numba tags its symbols, and Triton fixes the block.
fn language(image: &[u8], entry: &Function, process: &End) -> Language {
    if fatbin::is_binary(image) && !is_cubin(image) {
        Language::Cuda
    } else if names::demangle(&entry.name).contains("[abi:v") {
        Language::Numba
    } else if process.has_triton && entry.bounds.required_threads.is_some() {
        Language::Triton
    } else if process.has_cupy {
        Language::Cupy
    } else {
        Language::Cuda
    }
}

/// The unit of a captured module that holds `kernel`, or why the kernel cannot be tuned.
pub fn unit_of(image: &[u8], kernel: &str, gpu: Arch) -> std::result::Result<Unit, String> {
    unit_from(image, kernel, gpu, None)
}

fn unit_from(
    image: &[u8],
    kernel: &str,
    gpu: Arch,
    provider: Option<&Provider>,
) -> std::result::Result<Unit, String> {
    let units = code::units(image, gpu).map_err(|error| format!("its code cannot be read: {error:#}"))?;
    let unit = units
        .into_iter()
        .find(|unit| unit.ptx.function(kernel).is_some())
        .ok_or_else(|| reasons::missing_ptx(image, gpu, provider))?;
    let in_code = || {
        let reached = unit.reached_from(unit.ptx.function(kernel)?);
        reached.iter().find_map(|(module, functions)| {
            functions.iter().find_map(|function| module.replay_obstacle(function))
        })
    };
    unit.obstacle().or_else(in_code).map_or(Ok(()), |reason| Err(reason.to_owned())).map(|()| unit)
}
