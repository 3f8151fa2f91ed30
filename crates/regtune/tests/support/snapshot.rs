//! All that can be seen of a tree of files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(PartialEq)]
struct Entry {
    mode: u32,
    modified: SystemTime,
    /// A file's bytes, or a link's target.
    contents: Option<Vec<u8>>,
}

pub struct Snapshot {
    root: PathBuf,
    entries: BTreeMap<String, Entry>,
}

impl Snapshot {
    pub fn of(root: &Path) -> Self {
        let mut entries = BTreeMap::new();
        for found in walkdir::WalkDir::new(root) {
            let found = found.unwrap();
            let (path, metadata) = (found.path(), found.metadata().unwrap());
            let target = fs::read_link(path).map(|target| target.into_os_string().into_encoded_bytes());
            let contents = target.or_else(|_| fs::read(path)).ok();
            let name = path.strip_prefix(root).unwrap().to_string_lossy().into_owned();
            entries.insert(
                name,
                Entry { mode: metadata.mode(), modified: metadata.modified().unwrap(), contents },
            );
        }
        Self { root: root.into(), entries }
    }

    /// What has been added, removed, changed or touched since.
    pub fn changes(&self) -> Vec<String> {
        let now = Self::of(&self.root);
        let names: BTreeSet<&String> = self.entries.keys().chain(now.entries.keys()).collect();
        names.into_iter().filter(|name| self.entries.get(*name) != now.entries.get(*name)).cloned().collect()
    }

    /// The same without folders, which every new file touches.
    pub fn changed_files(&self) -> Vec<String> {
        self.changes().into_iter().filter(|name| !self.root.join(name).is_dir()).collect()
    }
}
