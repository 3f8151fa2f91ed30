//! Finds the kernels that the user did not write: those of libraries, and those that a framework generates.

use super::installed;
use super::profile::Run;
use super::trials::Candidates;
use regtune_capture::records::module_file;
use regtune_core::code::cubin::lines::LineTable;
use regtune_core::code::cubin::{self, is_cubin};
use regtune_core::code::fatbin;
use regtune_core::measure::capture::Provider;
use regtune_core::tuning::language::is_inductors_file;
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

/// What Inductor puts before the names of its kernels: pointwise, reduction, persistent reduction, and so on.
const INDUCTOR_PREFIXES: [&str; 6] =
    ["triton_poi_", "triton_red_", "triton_per_", "triton_spl_", "triton_tem_", "triton_for_"];

/// The form in which a module was handed to the driver.
enum Code {
    /// A fatbin, as nvcc puts into programs and libraries. Or its loading was not seen.
    Prebuilt,
    /// A cubin alone. Compilers make those at run time, and NVIDIA's libraries hold them too.
    WithoutPtx,
    /// PTX, or a cubin that holds it.
    WithPtx,
    /// A cubin from this file, which Inductor wrote. It copies the user's own Triton kernels there too.
    FromInductor(Arc<str>),
}

/// Enters the provider of each kernel of the run whose records are in `folder`. Returns the kernels of
/// which Inductor launched several builds.
pub fn identify(run: &mut Run, folder: &Path) -> Vec<Candidates> {
    let mut builds: HashMap<(Arc<str>, String), Candidates> = HashMap::new();
    let (mut codes, mut ships_kernels) = (HashMap::new(), HashMap::new());
    for process in &mut run.processes {
        let has_triton = process.end.as_ref().is_some_and(|end| end.has_triton);
        for (id, loaded, launcher) in process.loaded_kernels() {
            let file_name = launcher.file_name().unwrap_or_default().to_string_lossy();
            let is_library =
                *ships_kernels.entry(launcher).or_insert_with(|| installed::ships_kernels(launcher));
            let is_xla = file_name.starts_with("xla_cuda_plugin");
            if !(is_library || is_xla || has_triton) {
                continue;
            }
            let code = match id.module {
                Some(module) => {
                    codes.entry(module).or_insert_with(|| code_in(&folder.join(module_file(module))))
                }
                None => &Code::Prebuilt,
            };
            let has_inductors_name = INDUCTOR_PREFIXES.iter().any(|prefix| id.name.starts_with(prefix));
            loaded.provider = match code {
                Code::FromInductor(source) => {
                    builds.entry((source.clone(), id.name.clone())).or_default().insert(id.clone());
                    Some(Provider::Inductor)
                }
                Code::WithoutPtx if has_triton && has_inductors_name => Some(Provider::Inductor),
                Code::WithoutPtx | Code::WithPtx if is_xla => Some(Provider::Xla),
                Code::Prebuilt | Code::WithoutPtx if is_library => {
                    Some(Provider::Library(file_name.split('.').next().unwrap_or_default().into()))
                }
                _ => None,
            };
        }
    }
    builds.into_values().filter(|candidates| candidates.len() > 1).collect()
}

fn code_in(file: &Path) -> Code {
    let Ok(image) = fs::read(file) else { return Code::Prebuilt };
    if !is_cubin(&image) {
        return if fatbin::is_binary(&image) { Code::Prebuilt } else { Code::WithPtx };
    }
    if cubin::embedded_ptx(&image).unwrap_or_default().is_empty() {
        return Code::WithoutPtx;
    }
    let sources = LineTable::of_source(&image).unwrap_or_default().files;
    sources.into_keys().find(|source| is_inductors_file(source)).map_or(Code::WithPtx, Code::FromInductor)
}
