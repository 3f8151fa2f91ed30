//! Keeps each verdict until the whole run is done, so that an interrupted one can go on.

use super::{Finished, Store};
use crate::system::process;
use crate::tools::ptxas;
use crate::tune::report::Verdict;
use anyhow::Result;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

/// Work that was left longer than this is measured again.
const LONGEST_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

/// What earlier runs of this very command finished before they were interrupted. Whatever fails
/// here only costs the time to measure again.
pub struct Journal(Option<PathBuf>);

impl Journal {
    /// `conditions` is all else that the results depend on.
    pub fn open(conditions: &str) -> Self {
        let Some(root) = ptxas::cache_root().map(|root| root.join("interrupted")) else { return Self(None) };
        for entry in fs::read_dir(&root).into_iter().flatten().flatten() {
            let age = entry.metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
            if age.is_some_and(|age| age > LONGEST_KEPT) {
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
