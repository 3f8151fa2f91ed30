//! Keeps the peaks of each card in the cache, so that they are measured once.

use crate::tools::ptxas::cache_root;
use anyhow::{Context, Result};
use regtune_core::hardware::limit::{PEAKS_FORMAT_VERSION, Peaks};
use regtune_gpu::DeviceInfo;
use std::fs;
use std::path::{Path, PathBuf};

/// None without a cache.
pub fn path(device: &DeviceInfo) -> Option<PathBuf> {
    Some(cache_root()?.join("peaks").join(format!("{}-{}.json", device.arch, device.uuid)))
}

/// None for a file that is missing, damaged or of another format. The card is then probed again.
pub fn read(path: &Path) -> Option<Peaks> {
    let peaks: Peaks = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (peaks.format_version == PEAKS_FORMAT_VERSION).then_some(peaks)
}

pub fn write(path: &Path, peaks: &Peaks) -> Result<()> {
    let folder = path.parent().context("no folder")?;
    fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    serde_json::to_writer_pretty(&draft, peaks)?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../../tests/data/peaks-format-1.json");

    #[test]
    fn only_a_whole_file_of_this_format_is_believed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("peaks/card.json");
        assert_eq!(read(&path), None);
        let peaks: Peaks = serde_json::from_str(STORED).unwrap();
        write(&path, &peaks).unwrap();
        assert_eq!(read(&path), Some(peaks));
        write(&path, &Peaks { format_version: PEAKS_FORMAT_VERSION + 1, ..peaks }).unwrap();
        assert_eq!(read(&path), None);
        fs::write(&path, &STORED[..STORED.len() / 2]).unwrap();
        assert_eq!(read(&path), None);
    }
}
