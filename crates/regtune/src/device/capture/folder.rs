//! A capture on disk: `capture.json`, and the module and memory files that it refers to.

use crate::system::folder::entries_of;
use crate::system::{output, process};
use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;
use regtune_capture::digest::digest;
use regtune_capture::records::{memory_file, module_file};
use regtune_core::measure::capture::{Chunk, Digest, FORMAT_VERSION, Kernel, Manifest, Recording};
use regtune_gpu::Source;
use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const MANIFEST_FILE: &str = "capture.json";

#[derive(Clone)]
pub struct Capture {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

/// The file that holds one recording's chunks.
pub struct MemoryFile<'a> {
    capture: &'a Capture,
    name: String,
    file: File,
}

impl Capture {
    pub(super) fn create(folder: &Path, manifest: Manifest) -> Result<Self> {
        fs::write(folder.join(MANIFEST_FILE), serde_json::to_vec(&manifest)?)
            .context("cannot finish the capture; free some disk space")?;
        Ok(Self { folder: folder.into(), manifest })
    }

    /// Whether `folder` holds a capture, or one for each process, and nothing else. Replacing it loses nothing else.
    pub fn is_alone_in(folder: &Path) -> bool {
        let is_ours = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name == MANIFEST_FILE
                || (name.starts_with("module-") || name.starts_with("memory-")) && name.ends_with(".bin")
                || name.starts_with("shard-") && name.ends_with(".json")
        };
        let (entries, parts) = (entries_of(folder), Self::parts_of(folder));
        match folder.join(MANIFEST_FILE).is_file() {
            true => entries.iter().all(|path| is_ours(path)),
            false => {
                !parts.is_empty() && parts == entries && parts.iter().all(|part| Self::is_alone_in(part))
            }
        }
    }

    /// The captures of single processes that `folder` holds.
    fn parts_of(folder: &Path) -> Vec<PathBuf> {
        let is_part = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            (name.starts_with("rank-") || name.starts_with("process-")) && path.join(MANIFEST_FILE).is_file()
        };
        entries_of(folder).into_iter().filter(is_part).collect()
    }

    /// Opens the capture in `folder`, or else that of the process with the most GPU time.
    pub fn open_busiest(folder: &Path) -> Result<Self> {
        let parts = Self::parts_of(folder).into_iter().filter(|_| !folder.join(MANIFEST_FILE).exists());
        let parts: Vec<Self> = parts.map(|part| Self::open(&part)).collect::<Result<_>>()?;
        let processes = parts.len();
        let Some(busiest) = parts.into_iter().rev().max_by_key(|part| part.manifest.total_nanoseconds())
        else {
            return Self::open(folder);
        };
        output::note(format!("taking {}, the busiest of {processes} processes", busiest.folder.display()));
        Ok(busiest)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let json = fs::read(folder.join(MANIFEST_FILE)).with_context(|| {
            format!(
                "{} is not a capture made by `regtune capture`: cannot read its {MANIFEST_FILE}",
                folder.display()
            )
        })?;
        let Versioned { format_version } =
            serde_json::from_slice(&json).map_err(|error| damaged(folder, MANIFEST_FILE, error))?;
        ensure!(
            format_version <= FORMAT_VERSION,
            "{} has capture format {format_version}, and this regtune reads up to {FORMAT_VERSION}. Upgrade regtune",
            folder.display()
        );
        let manifest: Manifest =
            serde_json::from_slice(&json).map_err(|error| damaged(folder, MANIFEST_FILE, error))?;
        manifest.validate().map_err(|problem| damaged(folder, MANIFEST_FILE, problem))?;
        Ok(Self { folder: folder.into(), manifest })
    }

    /// Reads every module and chunk, so that damage shows before any time is spent.
    pub fn check_contents(&self) -> Result<()> {
        let recorded = self.manifest.kernels.iter().filter(|kernel| !kernel.recordings.is_empty());
        recorded.filter_map(Kernel::module).try_for_each(|module| self.module(module).map(drop))?;
        let mut seen = HashSet::new();
        for recording in self.manifest.recordings() {
            let memory = self.memory(recording)?;
            let chunks = recording.buffers.iter().flat_map(|buffer| {
                let indexed = buffer
                    .before
                    .iter()
                    .enumerate()
                    .chain(buffer.changed.iter().map(|(&index, chunk)| (index, chunk)));
                indexed.map(|(index, chunk)| (chunk, buffer.chunk_length(index, self.manifest.chunk_bytes)))
            });
            let chunks: Vec<_> =
                chunks.filter(|&chunk| seen.insert((recording.memory_file, chunk))).collect();
            chunks.into_par_iter().try_for_each(|(chunk, bytes)| {
                process::stop_if_interrupted()
                    .and_then(|()| memory.chunk(chunk, &mut vec![0; bytes as usize]))
            })?;
        }
        Ok(())
    }

    pub fn module(&self, module: Digest) -> Result<Vec<u8>> {
        let name = module_file(module.0);
        let image = fs::read(self.folder.join(&name)).map_err(|error| damaged(&self.folder, &name, error))?;
        ensure!(digest(&image) == module.0, damaged(&self.folder, &name, "its contents have changed"));
        Ok(image)
    }

    pub fn memory(&self, recording: &Recording) -> Result<MemoryFile<'_>> {
        let name = memory_file(recording.memory_file);
        let file =
            File::open(self.folder.join(&name)).map_err(|error| damaged(&self.folder, &name, error))?;
        Ok(MemoryFile { capture: self, name, file })
    }
}

fn damaged(folder: &Path, file: &str, problem: impl Display) -> anyhow::Error {
    anyhow!(
        "the capture is damaged: {}: {problem}. Copy it again, or make a new one with `regtune capture`",
        folder.join(file).display()
    )
}

impl MemoryFile<'_> {
    fn chunk(&self, chunk: &Chunk, contents: &mut [u8]) -> Result<()> {
        let damaged = |problem: &dyn Display| {
            damaged(&self.capture.folder, &self.name, format!("at offset {}, {problem}", chunk.offset))
        };
        self.file.read_exact_at(contents, chunk.offset).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => damaged(&"it is cut short"),
            _ => damaged(&error),
        })?;
        ensure!(digest(contents) == chunk.digest.0, damaged(&"its contents have changed"));
        Ok(())
    }
}

impl Source for MemoryFile<'_> {
    fn chunk_bytes(&self) -> u64 {
        self.capture.manifest.chunk_bytes
    }

    fn read(&self, chunk: &Chunk, into: &mut [u8]) -> std::result::Result<(), String> {
        self.chunk(chunk, into).map_err(|error| error.to_string())
    }
}
