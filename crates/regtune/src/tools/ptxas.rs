//! Runs ptxas and nvlink, and keeps what they made in a cache keyed by content.

use crate::system::{process, sandbox};
use crate::tools::toolkit::Toolkit;
use anyhow::{Context, Result, ensure};
use regtune_core::hardware::arch::Arch;
use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use std::{env, fs};

/// The least recently used results are dropped beyond this.
const CACHE_BYTES: u64 = 1 << 30;

pub struct Ptxas {
    pub path: PathBuf,
    /// Such as "13.0.88".
    pub version: String,
    /// Tells this ptxas from any other, in cache keys.
    identity: String,
    cache: Option<PathBuf>,
    /// A thread that wants what another is making waits for it.
    making: Mutex<HashMap<blake3::Hash, Arc<Mutex<()>>>>,
}

pub struct Job<'a> {
    pub ptx: &'a str,
    pub arch: Arch,
    /// The one kernel to compile; all of them if none.
    pub entry: Option<&'a str>,
    pub options: &'a [String],
}

/// A cubin, or what ptxas said against the code.
pub type Assembled = std::result::Result<Vec<u8>, String>;

impl Ptxas {
    pub fn find(toolkit: &Toolkit) -> Result<Self> {
        let path = toolkit.tool("ptxas")?;
        let banner = process::output(Command::new(&path).arg("--version"))?.stdout;
        let banner = String::from_utf8_lossy(&banner);
        let version = banner.split_whitespace().find_map(|word| word.strip_prefix('V'));
        let version =
            version.with_context(|| format!("{} --version does not give a version", path.display()))?.into();
        let file = fs::metadata(&path)?;
        let identity = format!("{banner} {} {:?}", file.len(), file.modified()?);
        let cache =
            cache_root().map(|root| root.join("cubins")).filter(|folder| fs::create_dir_all(folder).is_ok());
        cache.iter().for_each(|folder| prune(folder));
        Ok(Self { path, version, identity, cache, making: Mutex::default() })
    }

    /// The outer error is trouble with the machine, such as a full disk.
    pub fn assemble(&self, job: &Job) -> Result<Assembled> {
        let mut arguments = job.options.to_vec();
        arguments.push(format!("--gpu-name={}", job.arch));
        arguments.extend(job.entry.map(|name| format!("--entry={name}")));

        self.make(&self.path, &arguments, &[("kernel.ptx".into(), job.ptx.as_bytes())])
    }

    /// Links relocatable cubins, and keeps one kernel.
    pub fn link(&self, arch: Arch, entry: &str, cubins: &[&[u8]]) -> Result<Assembled> {
        let inputs: Vec<_> =
            cubins.iter().enumerate().map(|(index, &cubin)| (format!("{index}.cubin"), cubin)).collect();
        let nvlink = self.path.with_file_name("nvlink");
        if !nvlink.is_file() {
            return Ok(Err(format!("relocatable code needs {}", nvlink.display())));
        }
        self.make(&nvlink, &[format!("--arch={arch}"), format!("--kernels-used={entry}")], &inputs)
    }

    pub fn has_cache(&self) -> bool {
        self.cache.is_some()
    }

    fn make(&self, tool: &Path, arguments: &[String], inputs: &[(String, &[u8])]) -> Result<Assembled> {
        let hashes: Vec<_> = inputs.iter().map(|(name, bytes)| (name, blake3::hash(bytes))).collect();
        let key = blake3::hash(format!("{:?}{arguments:?}{hashes:?}", self.identity).as_bytes());
        let turn = self.making.lock().expect("no holder panics").entry(key).or_default().clone();
        let _turn = turn.lock().expect("no holder panics");
        let entry = self.cache.as_ref().map(|folder| folder.join(format!("{key}.cubin")));
        if let Some(cubin) = entry.as_deref().and_then(read_entry) {
            return Ok(Ok(cubin));
        }
        let assembled = run(tool, arguments, inputs)?;
        if let (Some(entry), Ok(cubin)) = (entry, &assembled) {
            // A cache that cannot be written only costs time.
            let _ = write_entry(&entry, cubin);
        }
        Ok(assembled)
    }
}

fn run(tool: &Path, arguments: &[String], inputs: &[(String, &[u8])]) -> Result<Assembled> {
    let scratch = process::scratch_folder()?;
    let remedy = || format!("cannot write in {}; free some space or set TMPDIR", env::temp_dir().display());
    let mut command = Command::new(tool);
    command.current_dir(scratch.path()).env("TMPDIR", scratch.path()).args(arguments);
    for (name, bytes) in inputs {
        fs::write(scratch.path().join(name), bytes).with_context(remedy)?;
        command.arg(name);
    }
    let output = process::output(command.arg("--output-file=kernel.cubin"))?;
    let tool = tool.file_name().unwrap_or_default().display();
    if !output.status.success() {
        let complaint = complaint(&String::from_utf8_lossy(&output.stderr));
        return Ok(Err(complaint.unwrap_or_else(|| format!("{tool} ended with {}", output.status))));
    }
    // ptxas does not notice when the disk fills up under it.
    let cubin = fs::read(scratch.path().join("kernel.cubin")).with_context(remedy)?;
    ensure!(
        regtune_core::code::cubin::Cubin::parse(&cubin).is_ok(),
        "{tool} left a damaged cubin: {}",
        remedy()
    );
    Ok(Ok(cubin))
}

/// The first error, without "ptxas kernel.ptx, line 9; error   : ".
fn complaint(messages: &str) -> Option<String> {
    let mut parts = messages.lines().filter_map(|line| line.split_once(" : "));
    parts
        .find(|(head, _)| head.contains("error") || head.contains("fatal"))
        .map(|(_, message)| message.trim().into())
}

pub fn cache_root() -> Option<PathBuf> {
    let named = |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = || named("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let root = named("REGTUNE_CACHE").or_else(|| Some(base()?.join("regtune")))?;
    // The cache outlives a private view. Its path may go through a link, as `~/.cache` often does.
    let existing = root
        .ancestors()
        .find_map(|folder| Some((folder.canonicalize().ok()?, root.strip_prefix(folder).ok()?)));
    Some(sandbox::outside(&existing.map_or_else(|| root.clone(), |(real, rest)| real.join(rest))))
}

/// An entry is the hash of a cubin and then the cubin, so that a damaged one is never run.
fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let mut hash = fs::read(path).ok()?;
    let cubin = hash.split_off(blake3::OUT_LEN.min(hash.len()));
    let _ = fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    (blake3::hash(&cubin) == *hash).then_some(cubin)
}

fn write_entry(path: &Path, cubin: &[u8]) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().context("no folder")?)?;
    draft.write_all(&[blake3::hash(cubin).as_bytes(), cubin].concat())?;
    draft.persist(path)?;
    Ok(())
}

fn prune(folder: &Path) {
    let describe = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        Some((file.modified().ok()?, file.len(), entry.path()))
    };
    let mut entries: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > CACHE_BYTES {
            let _ = fs::remove_file(path);
        }
    }
}
