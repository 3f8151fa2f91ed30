//! Child processes and interrupts.
//!
//! An interrupt kills every descendant. The main thread then fails in whatever it was waiting
//! for and unwinds normally, which is what removes temporary folders.

use anyhow::{Context, Result, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;
use std::{env, fs, thread};
use tempfile::TempDir;

pub const SCRATCH_PREFIX: &str = ".regtune-";

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

static SCRATCH_PARENT: OnceLock<PathBuf> = OnceLock::new();

/// Set once we supervise. A shell can hand us children of its own, as it does for `> >(tee log)`.
static INHERITED_CHILDREN: OnceLock<Vec<Pid>> = OnceLock::new();

/// Makes interrupts orderly. Commands call this before they start children or write files.
pub fn supervise() -> Result<()> {
    supervise_after(|| Ok(()))
}

/// The same, with work that must be done while the process has only one thread.
pub fn supervise_after<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    if INHERITED_CHILDREN.set(living_children()).is_err() {
        return work();
    }
    // Orphans of a wrapper script become our children, so they can be found.
    set_child_subreaper(Some(getpid())).context("cannot adopt child processes")?;
    let interrupts: Vec<i32> =
        [SIGINT, SIGTERM].into_iter().chain((!is_under_nohup()).then_some(SIGHUP)).collect();
    for &signal in &interrupts {
        signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize)?;
    }
    let mut signals = Signals::new(interrupts)?;
    let done = work()?;
    thread::spawn(move || {
        signals.forever().next();
        loop {
            end_descendants();
            thread::sleep(Duration::from_millis(20));
        }
    });
    Ok(done)
}

/// An orderly interrupt cannot end a read that waits for a pipe or a terminal.
pub fn supervise_unless_piped(inputs: &[PathBuf]) -> Result<()> {
    if inputs.iter().all(|input| input.is_file() || input.is_dir()) { supervise() } else { Ok(()) }
}

fn is_under_nohup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}

pub fn interrupting_signal() -> Option<u8> {
    Some(SIGNAL.load(Ordering::SeqCst) as u8).filter(|&signal| signal != 0)
}

/// Lets long work that has no child to lose stop promptly.
pub fn stop_if_interrupted() -> Result<()> {
    ensure!(interrupting_signal().is_none(), "interrupted");
    Ok(())
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    stop_if_interrupted()?;
    command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Runs a tool to its end and collects what it printed.
pub fn output(command: &mut Command) -> Result<Output> {
    let child = spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let output = child.wait_with_output()?;
    stop_if_interrupted()?;
    Ok(output)
}

/// Kills children, then the orphans that this hands to us, until none is left.
pub fn end_descendants() {
    let Some(inherited) = INHERITED_CHILDREN.get() else { return };
    // Bounded, because a process inside the driver can outlast SIGKILL for a while.
    for _ in 0..500 {
        let mut children = living_children();
        children.retain(|child| !inherited.contains(child));
        if children.is_empty() {
            return;
        }
        for child in children {
            let _already_gone = kill_process(child, Signal::KILL);
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn living_children() -> Vec<Pid> {
    let own = std::process::id().to_string();
    let child_of_ours = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        // "pid (name) state parent ...", where the name may hold anything.
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        (fields.next()? != "Z" && fields.next()? == own).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child_of_ours).collect()
}

/// A folder that only the user can enter, removed when it is dropped.
pub fn scratch_folder() -> Result<TempDir> {
    let parent = SCRATCH_PARENT.get().cloned().unwrap_or_else(env::temp_dir);
    private_folder_in(&parent).context("set TMPDIR to a place with free space")
}

/// Makes all later scratch folders in `parent`.
pub fn move_scratch_folders(parent: PathBuf) {
    SCRATCH_PARENT.get_or_init(|| parent);
}

pub fn private_folder_in(parent: &Path) -> Result<TempDir> {
    let folder = tempfile::Builder::new()
        .prefix(SCRATCH_PREFIX)
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent);
    folder.with_context(|| format!("cannot create a folder in {}", parent.display()))
}

/// Writes the library that is injected into programs and builds, in a scratch folder.
pub fn unpack_library(folder: &Path) -> Result<PathBuf> {
    ensure!(
        !statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
        "{} does not allow programs to run. Set TMPDIR to a place that does",
        env::temp_dir().display()
    );
    let library = std::path::absolute(folder.join("libregtune_capture.so"))?;
    fs::write(&library, regtune_capture::LIBRARY)
        .context("cannot unpack the capture library; free some space or set TMPDIR")?;
    Ok(library)
}
