//! Finds the source files that a cubin names.

use regtune_core::code::cubin::lines::LineTable;
use regtune_core::review::explain::{Place, Sources};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// A cubin can name any file.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// A file that has changed is left out, because its lines would mislead. `notes` then says so.
pub fn load(table: &LineTable, root: &Path, notes: &mut BTreeSet<String>) -> Sources {
    let mut sources = Sources::default();
    for (file, &size) in &table.files {
        let recorded = Path::new(&**file);
        // A tree that was built elsewhere: the longest end of the path that is under the root.
        let parts: Vec<_> = recorded.iter().collect();
        let moved = (1..parts.len()).map(|start| root.join(PathBuf::from_iter(&parts[start..])));
        let size_of =
            |path: &Path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| file.len());
        let fits = |path: &PathBuf| {
            size_of(path).is_some_and(|own| own <= MAX_SOURCE_BYTES && size.is_none_or(|size| own == size))
        };
        let found = [root.join(recorded)].into_iter().chain(moved).find(fits);
        if let Some(content) = found.and_then(|path| fs::read(path).ok()) {
            sources.add(file.clone(), &content);
        } else if !(Place { file: file.clone(), line: 1 }).is_in_toolkit() {
            notes.insert(match recorded.is_file() {
                true => format!("{file} has changed since it was compiled, so its text is not shown"),
                false => format!("{file} was not found; --source-dir says where the sources are now"),
            });
        }
    }
    sources
}
