//! Reads the binaries, PTX and logs under a folder, such as a build tree or Triton's cache.

use super::input::read_if_cuda;
use super::{Options, Reading};
use crate::system::input::{self, Kind};
use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use std::fs;
use std::path::Path;
use walkdir::WalkDir;

/// Links are not followed, so a library and the links to it count once.
pub(super) fn read(folder: &Path, options: &Options) -> Vec<Result<Reading>> {
    let read_entry = |entry: walkdir::Result<walkdir::DirEntry>| match entry? {
        entry if entry.file_type().is_file() => read_file(entry.path(), options),
        _ => Ok(None),
    };
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = entries.take_while(|_| crate::system::process::interrupting_signal().is_none());
    let mut readings: Vec<_> = entries.filter_map(|entry| read_entry(entry).transpose()).collect();
    if readings.is_empty() {
        let advice = "Source is compiled only when it is named, because it needs its flags";
        readings.push(Err(anyhow!(
            "{}: no binary, PTX or .log file in it has kernels. {advice}",
            folder.display()
        )));
    }
    readings
}

/// Triton and `nvcc --keep` leave the PTX beside the cubin that it became.
pub fn is_code(path: &Path, kind: Kind) -> bool {
    kind == Kind::Binary || kind == Kind::Ptx && !path.with_extension("cubin").is_file()
}

fn read_file(path: &Path, options: &Options) -> Result<Option<Reading>> {
    let is_log = path.extension().is_some_and(|extension| extension == "log");
    let wanted = |kind| is_code(path, kind) || kind == Kind::Other && is_log;
    let name = path.to_string_lossy();
    let Some(content) = input::load(path, wanted).with_context(|| name.to_string())? else { return Ok(None) };
    let reading = read_if_cuda(&name, &content, Some(path), options)?;
    // The logs of CMake and configure are full of compile errors that were expected.
    Ok(reading.filter(|reading| !is_log || !reading.kernels.is_empty()))
}

/// What Triton writes beside a cubin. Its kernels use only dynamic shared memory, which no cubin records.
#[derive(Deserialize)]
struct TritonMetadata {
    name: String,
    num_warps: u32,
    shared: u32,
}

pub(super) fn add_triton_metadata(cubin: &Path, reading: &mut Reading) {
    let beside = Some(cubin.with_extension("json")).filter(|beside| beside.is_file());
    let file = beside.and_then(|beside| fs::File::open(beside).ok()).map(std::io::BufReader::new);
    // JSON of another shape belongs to another tool.
    let Some(Ok(metadata)) = file.map(serde_json::from_reader::<_, TritonMetadata>) else { return };
    for kernel in reading.kernels.iter_mut().filter(|kernel| kernel.name == metadata.name) {
        kernel.dynamic_shared_bytes = Some(metadata.shared);
        kernel.required_threads.get_or_insert(metadata.num_warps.saturating_mul(32));
    }
}
