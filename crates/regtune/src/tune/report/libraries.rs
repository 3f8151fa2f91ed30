//! The GPU time that goes to the kernels of installed libraries, which are not tuned.

use super::answer::share_text;
use crate::system::output::count;
use regtune_core::measure::capture::Manifest;
use serde::{Deserialize, Serialize};

/// The sentence names no more than these.
const MOST_NAMED: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Library {
    /// Its file, without the folder and the suffixes: "libcublasLt".
    pub name: String,
    /// Of the program's GPU time, from 0 to 1.
    pub share: f64,
    pub kernels: usize,
}

/// The most time first. A kernel that `is_listed`, by its index, has a row of its own and is not counted.
pub fn libraries(manifest: &Manifest, is_listed: impl Fn(usize) -> bool) -> Vec<Library> {
    let mut all: Vec<Library> = Vec::new();
    for (index, kernel) in manifest.kernels.iter().enumerate() {
        let Some(name) = kernel.library() else { continue };
        if is_listed(index) || kernel.launches() == 0 {
            continue;
        }
        let share = manifest.share(kernel);
        match all.iter_mut().find(|library| library.name == name) {
            Some(library) => (library.share, library.kernels) = (library.share + share, library.kernels + 1),
            None => all.push(Library { name: name.into(), share, kernels: 1 }),
        }
    }
    all.sort_by(|a, b| b.share.total_cmp(&a.share));
    all
}

/// Their share and their number of kernels.
pub fn totals(libraries: &[Library]) -> (f64, usize) {
    (libraries.iter().map(|own| own.share).sum(), libraries.iter().map(|own| own.kernels).sum())
}

pub fn sentence(libraries: &[Library]) -> Option<String> {
    if libraries.is_empty() {
        return None;
    }
    let (named, others) = libraries.split_at(libraries.len().min(MOST_NAMED));
    let mut parts: Vec<String> =
        named.iter().map(|library| format!("{} {}", library.name, share_text(library.share))).collect();
    if !others.is_empty() {
        parts.push(format!("{} more", others.len()));
    }
    let (share, kernels) = totals(libraries);
    Some(format!(
        "Installed libraries, which cannot be tuned: {} of the GPU time, in {} ({}).",
        share_text(share),
        count(kernels, "kernel"),
        parts.join(", ")
    ))
}
