//! Finds the kernels that the user did not write: those of libraries, and those that a framework generates.

use super::installed;
use super::profile::Run;
use regtune_capture::records::module_file;
use regtune_core::code::cubin::lines::LineTable;
use regtune_core::code::cubin::{self, is_cubin};
use regtune_core::code::fatbin;
use regtune_core::measure::capture::Provider;
use regtune_core::tuning::language::is_inductors_file;
use std::collections::HashMap;
use std::fs;
use std::path::Path;

/// What Inductor puts before the names of its kernels: pointwise, reduction, persistent reduction, and so on.
const INDUCTOR_PREFIXES: [&str; 6] =
    ["triton_poi_", "triton_red_", "triton_per_", "triton_spl_", "triton_tem_", "triton_for_"];

/// The form in which a module was handed to the driver.
#[derive(Clone, Copy, PartialEq)]
enum Code {
    /// A fatbin, as nvcc puts into programs and libraries. Or its loading was not seen.
    Prebuilt,
    /// A cubin alone. Compilers make those at run time, and NVIDIA's libraries hold them too.
    MachineCode,
    /// PTX, or a cubin that holds it.
    WithPtx,
    /// A cubin from a file that Inductor wrote. It copies the user's own Triton kernels there too.
    FromInductor,
}

/// Enters the provider of each kernel of the run whose records are in `folder`.
pub fn identify(run: &mut Run, folder: &Path) {
    let (mut codes, mut ships_kernels) = (HashMap::new(), HashMap::new());
    for process in &mut run.processes {
        let has_triton = process.end.as_ref().is_some_and(|end| end.has_triton);
        for (name, loaded, launcher) in process.loaded_kernels() {
            let file_name = launcher.file_name().unwrap_or_default().to_string_lossy();
            let is_library =
                *ships_kernels.entry(launcher).or_insert_with(|| installed::ships_kernels(launcher));
            let is_xla = file_name.starts_with("xla_cuda_plugin");
            if !(is_library || is_xla || has_triton) {
                continue;
            }
            let code = loaded.module.map_or(Code::Prebuilt, |module| {
                *codes.entry(module).or_insert_with(|| code_in(&folder.join(module_file(module.0))))
            });
            let has_inductors_name = INDUCTOR_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
            loaded.provider = match code {
                Code::FromInductor => Some(Provider::Inductor),
                Code::MachineCode if has_triton && has_inductors_name => Some(Provider::Inductor),
                Code::MachineCode | Code::WithPtx if is_xla => Some(Provider::Xla),
                Code::Prebuilt | Code::MachineCode if is_library => {
                    Some(Provider::Library(file_name.split('.').next().unwrap_or_default().into()))
                }
                _ => None,
            };
        }
    }
}

fn code_in(file: &Path) -> Code {
    let Ok(image) = fs::read(file) else { return Code::Prebuilt };
    if !is_cubin(&image) {
        return if fatbin::is_binary(&image) { Code::Prebuilt } else { Code::WithPtx };
    }
    if cubin::embedded_ptx(&image).unwrap_or_default().is_empty() {
        return Code::MachineCode;
    }
    let sources = LineTable::of_source(&image).unwrap_or_default().files;
    if sources.keys().any(|source| is_inductors_file(source)) { Code::FromInductor } else { Code::WithPtx }
}
