//! The work on one target once it is done, and its keeping until the whole run is.

use super::measure::Store;
use super::report::{KernelReport, Verdict};
use super::target::Member;
use crate::system::process;
use crate::tools::ptxas;
use anyhow::Result;
use regtune_core::code::cubin::machine_code;
use regtune_core::code::names::stable_across_folders;
use regtune_core::code::source::EditSet;
use regtune_core::measure::capture::Arguments;
use regtune_core::tuning::settings::Edit;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

/// Work that was left longer than this is measured again.
const SHELF_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Serialize, Deserialize)]
pub struct Finished {
    /// See [`key`].
    pub key: String,
    /// One for each member of the target.
    pub kernels: Vec<KernelReport>,
    /// The settings, if they are to be used.
    pub edits: Option<Vec<Edit>>,
}

/// Equal where the code, its source and its launches are, even in another run of the program.
pub fn key(members: &[Member]) -> String {
    let mut hasher = blake3::Hasher::new();
    for member in members {
        let (kernel, unit) = (member.kernel, &member.unit);
        let mut shapes: Vec<_> = kernel.shapes.iter().map(|used| (used.shape, used.launches)).collect();
        shapes.sort();
        let arguments = member.arguments().map(|Arguments { constant, overlapping, stray }| {
            // Addresses differ from run to run, and a struct may hold some.
            let is_number = |(index, bytes): &(usize, Option<Vec<u8>>)| {
                stray.contains(index) || bytes.as_ref().is_some_and(|bytes| bytes.len() < 8)
            };
            (constant.into_iter().enumerate().filter(is_number).collect::<Vec<_>>(), overlapping, stray)
        });
        let launches = (stable_across_folders(&kernel.name), shapes, member.family_threads(), arguments);
        hasher.update(&serde_json::to_vec(&launches).expect("numbers and text"));
        let shipped = unit.shipped.as_deref().and_then(|cubin| machine_code(cubin, &kernel.name).ok());
        hasher.update(shipped.unwrap_or(unit.ptx.text().as_bytes()));
        for file in member.origin.iter().flat_map(|origin| &origin.source.files) {
            hasher.update(blake3::hash(&file.edited(&EditSet::default())).as_bytes());
        }
    }
    hasher.finalize().to_string()
}

/// What earlier runs of this very command finished before they were interrupted. Whatever fails
/// here only costs the time to measure again.
pub struct Journal(Option<PathBuf>);

impl Journal {
    /// `conditions` is all else that the results depend on.
    pub fn open(conditions: &str) -> Self {
        let Some(root) = ptxas::cache_root().map(|root| root.join("interrupted")) else { return Self(None) };
        for entry in fs::read_dir(&root).into_iter().flatten().flatten() {
            let age = entry.metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > SHELF_LIFE) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let command =
            (env!("CARGO_PKG_VERSION"), env::current_dir().ok(), env::args_os().collect::<Vec<_>>());
        Self(Some(root.join(blake3::hash(format!("{command:?}{conditions}").as_bytes()).to_string())))
    }

    /// The run is complete, so the next one measures afresh.
    pub fn close(self) {
        self.0.iter().for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}

impl Store for Journal {
    fn find(&self, key: &str, _: &str) -> Result<Option<Finished>> {
        Ok(self.0.as_ref().and_then(|folder| serde_json::from_slice(&fs::read(folder.join(key)).ok()?).ok()))
    }

    fn keep(&self, finished: &Finished) {
        // An interrupt makes children die, which can look like a verdict. A skip may be for want of memory.
        let stands = process::interrupting_signal().is_none()
            && finished.kernels.iter().all(|kernel| kernel.verdict != Verdict::Skipped);
        let Some(folder) = self.0.as_ref().filter(|_| stands) else {
            return;
        };
        let write = || -> Result<()> {
            // Results hold the values of the program's arguments.
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec(finished)?)?;
            Ok(draft.persist(folder.join(&finished.key)).map(drop)?)
        };
        let _ = write();
    }
}
