//! The program's allocations, and the file that holds copies of their contents.

use super::journal::cannot_write;
use super::{Result, folder};
use crate::digest::digest;
use crate::records::{Chunk, memory_file};
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;

/// The size of each live allocation, by address.
#[derive(Default)]
pub struct Allocations(BTreeMap<u64, u64>);

impl Allocations {
    pub fn add(&mut self, address: u64, bytes: u64) {
        // Destroying a context frees its memory without a call for each allocation.
        self.remove(address, bytes);
        if bytes > 0 {
            self.0.insert(address, bytes);
        }
    }

    /// Forgets every allocation that overlaps the range.
    pub fn remove(&mut self, address: u64, bytes: u64) {
        while let Some((&start, &length)) = self.0.range(..address.saturating_add(bytes)).next_back()
            && start + length > address
        {
            self.0.remove(&start);
        }
    }

    /// The start of the allocation that `address` is in.
    pub fn containing(&self, address: u64) -> Option<u64> {
        self.0
            .range(..=address)
            .next_back()
            .filter(|&(start, bytes)| address - start < *bytes)
            .map(|(&start, _)| start)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter().map(|(&address, &bytes)| (address, bytes))
    }
}

/// Appends chunks to a file, each distinct one once.
pub struct ChunkFile {
    file: File,
    length: u64,
    offsets: HashMap<u128, u64>,
}

impl ChunkFile {
    pub fn create(process: u32) -> Result<Self> {
        let file = File::create_new(folder().join(memory_file(process))).map_err(cannot_write)?;
        Ok(Self { file, length: 0, offsets: HashMap::new() })
    }

    pub fn store(&mut self, bytes: &[u8]) -> Result<Chunk> {
        let digest = digest(bytes);
        if !self.offsets.contains_key(&digest) {
            self.file.write_all(bytes).map_err(cannot_write)?;
            self.offsets.insert(digest, self.length);
            self.length += bytes.len() as u64;
        }
        Ok(Chunk { offset: self.offsets[&digest], digest })
    }
}

#[cfg(test)]
mod tests {
    use super::Allocations;

    #[test]
    fn a_new_allocation_replaces_the_stale_ones_under_it() {
        let mut allocations = Allocations::default();
        for address in [0, 100, 200, 300] {
            allocations.add(address, 100);
        }
        allocations.add(150, 150);
        assert_eq!(allocations.iter().collect::<Vec<_>>(), [(0, 100), (150, 150), (300, 100)]);
        allocations.remove(300, 1);
        assert_eq!(allocations.iter().collect::<Vec<_>>(), [(0, 100), (150, 150)]);
    }
}
