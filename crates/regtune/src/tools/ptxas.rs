//! Runs ptxas and nvlink, and keeps what they made in a cache keyed by content.

use crate::system::{process, sandbox};
use crate::tools::toolkit::Toolkit;
use anyhow::{Context, Result, ensure};
use regtune_core::hardware::arch::Arch;
use regtune_core::review::log;
use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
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
    toolkit: Toolkit,
    /// Those that frameworks ship, for PTX that is too new for this one. They are looked for only then.
    stand_ins: OnceLock<Vec<Ptxas>>,
    has_stood_in: AtomicBool,
}

pub struct Job<'a> {
    pub ptx: &'a str,
    pub arch: Arch,
    /// The one kernel to compile; all of them if none.
    pub entry: Option<&'a str>,
    pub options: &'a [String],
}

#[derive(Default)]
pub struct Output {
    pub cubin: Vec<u8>,
    /// What the tool printed, although it succeeded.
    pub remarks: String,
}

/// The error is what ptxas said against the code.
pub type Assembled = std::result::Result<Output, String>;

impl Ptxas {
    pub fn find(toolkit: &Toolkit) -> Result<Self> {
        let ptxas = Self::at(toolkit.tool("ptxas")?, toolkit)?;
        ptxas.cache.iter().for_each(|folder| prune(folder));
        Ok(ptxas)
    }

    fn at(path: PathBuf, toolkit: &Toolkit) -> Result<Self> {
        let banner = process::output(Command::new(&path).arg("--version"))?.stdout;
        let banner = String::from_utf8_lossy(&banner);
        let version = banner.split_whitespace().find_map(|word| word.strip_prefix('V'));
        let version =
            version.with_context(|| format!("{} --version does not give a version", path.display()))?.into();
        let file = fs::metadata(&path)?;
        let identity = format!("{banner} {} {:?}", file.len(), file.modified()?);
        let cache =
            cache_root().map(|root| root.join("cubins")).filter(|folder| fs::create_dir_all(folder).is_ok());
        Ok(Self {
            path,
            version,
            identity,
            cache,
            making: Mutex::default(),
            toolkit: toolkit.clone(),
            stand_ins: OnceLock::new(),
            has_stood_in: AtomicBool::new(false),
        })
    }

    /// This one, unless it is too old for `ptx` and a framework ships one that is not.
    pub fn for_ptx(&self, ptx: &str) -> &Self {
        let Some(needed) = declared_version(ptx) else { return self };
        let reads_it = |ptxas: &Self| newest_ptx(&ptxas.version).is_none_or(|newest| newest >= needed);
        if reads_it(self) {
            return self;
        }
        let stand_ins = self.stand_ins.get_or_init(|| {
            let paths = self.toolkit.shipped("ptxas").into_iter();
            paths.filter_map(|path| Self::at(path, &self.toolkit).ok()).collect()
        });
        let Some(stand_in) = stand_ins.iter().find(|other| reads_it(other)) else { return self };
        stand_in.has_stood_in.store(true, Ordering::Relaxed);
        stand_in
    }

    /// One for each other ptxas that has been used so far.
    pub fn notes_on_stand_ins(&self) -> Vec<String> {
        let used = self
            .stand_ins
            .get()
            .into_iter()
            .flatten()
            .filter(|other| other.has_stood_in.load(Ordering::Relaxed));
        let note = |other: &Self| {
            format!(
                "PTX that is too new for ptxas {} was compiled by ptxas {}, {}",
                self.version,
                other.version,
                other.path.display()
            )
        };
        used.map(note).collect()
    }

    /// The same as `target`, unless that is older than any that this ptxas knows.
    pub fn nearest_target(&self, target: Arch) -> Arch {
        let oldest = match self.version.split('.').next().and_then(|major| major.parse().ok()) {
            Some(13..) => 75,
            Some(12_u32) => 50,
            _ => 35,
        };
        target.max(Arch::from_number(oldest))
    }

    pub fn note_on_old_target(&self, target: Arch) -> Option<String> {
        let (version, nearest) = (&self.version, self.nearest_target(target));
        (nearest != target).then(|| {
            format!("ptxas {version} no longer knows {target}, so this is compiled for {nearest}. Choose another with --arch")
        })
    }

    /// The outer error is trouble with the machine, such as a full disk.
    pub fn assemble(&self, job: &Job) -> Result<Assembled> {
        let mut arguments = job.options.to_vec();
        arguments.push(format!("--gpu-name={}", job.arch));
        arguments.extend(job.entry.map(|name| format!("--entry={name}")));

        let ptxas = self.for_ptx(job.ptx);
        ptxas.make(&ptxas.path, &arguments, &[("kernel.ptx".into(), job.ptx.as_bytes())])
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
        let entry = self.cache.as_ref().map(|folder| folder.join(format!("{key}.output")));
        if let Some(output) = entry.as_deref().and_then(read_entry) {
            return Ok(Ok(output));
        }
        let assembled = run(tool, arguments, inputs)?;
        if let (Some(entry), Ok(output)) = (entry, &assembled) {
            // A cache that cannot be written only costs time.
            let _ = write_entry(&entry, output);
        }
        Ok(assembled)
    }
}

fn declared_version(ptx: &str) -> Option<(u32, u32)> {
    let rest = ptx.lines().find_map(|line| line.trim_start().strip_prefix(".version"))?;
    major_and_minor(rest.split_whitespace().next()?)
}

/// The newest PTX that a ptxas reads: 9.0 for CUDA 13.0. CUDA 12.6 brought none, so 12.9 reads 8.8.
fn newest_ptx(ptxas_version: &str) -> Option<(u32, u32)> {
    match major_and_minor(ptxas_version)? {
        (12, minor @ 6..) => Some((8, minor - 1)),
        (major, minor) => Some((major.checked_sub(4)?, minor)),
    }
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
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
    let remarks = String::from_utf8_lossy(&output.stderr).replace('\0', "");
    if !output.status.success() {
        let complaint = complaint(&remarks);
        return Ok(Err(complaint.unwrap_or_else(|| format!("{tool} ended with {}", output.status))));
    }
    // ptxas does not notice when the disk fills up under it.
    let cubin = fs::read(scratch.path().join("kernel.cubin")).with_context(remedy)?;
    ensure!(
        regtune_core::code::cubin::Cubin::parse(&cubin).is_ok(),
        "{tool} left a damaged cubin: {}",
        remedy()
    );
    Ok(Ok(Output { cubin, remarks }))
}

/// The first error, without "ptxas kernel.ptx, line 9; error   : ".
fn complaint(messages: &str) -> Option<String> {
    let mut parts = messages.lines().filter_map(|line| line.split_once(" : "));
    parts
        .find(|(head, _)| head.contains("error") || head.contains("fatal"))
        .map(|(_, message)| log::explained(message.trim()))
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

/// An entry is the remarks, a NUL and the cubin. Their hash comes first, so that a damaged one is never run.
fn read_entry(path: &Path) -> Option<Output> {
    let entry = fs::read(path).ok()?;
    let (hash, contents) = entry.split_at_checked(blake3::OUT_LEN)?;
    let _ = fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    let end = contents.iter().position(|&byte| byte == 0).filter(|_| blake3::hash(contents) == *hash)?;
    Some(Output {
        remarks: String::from_utf8_lossy(&contents[..end]).into(),
        cubin: contents[end + 1..].into(),
    })
}

fn write_entry(path: &Path, Output { cubin, remarks }: &Output) -> Result<()> {
    let contents = [remarks.as_bytes(), &[0], cubin].concat();
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().context("no folder")?)?;
    draft.write_all(&[blake3::hash(&contents).as_bytes(), &contents[..]].concat())?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_reads_its_own_ptx() {
        let releases = ["11.8.89", "12.4.131", "12.6.85", "12.8.93", "12.9.86", "13.0.88", "13.4.59"];
        assert_eq!(
            releases.map(newest_ptx),
            [(7, 8), (8, 4), (8, 5), (8, 7), (8, 8), (9, 0), (9, 4)].map(Some)
        );
        assert_eq!(declared_version("//\n// not .version 1.0\n\n.version 9.4\n.target sm_90a"), Some((9, 4)));
    }
}
