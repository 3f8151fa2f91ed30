//! A private copy-on-write view of every file, at its own path.
//!
//! regtune itself enters the view, so it and all that it starts see what the build made. Its own
//! results go to the real files through [`outside`].

mod layers;
mod mounts;

use super::Places;
use crate::system::process;
use anyhow::{Context, Result, ensure};
use nix::mount::{MntFlags, umount2};
use nix::sched::{CloneFlags, unshare};
use rustix::process::{getegid, geteuid};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};
use walkdir::WalkDir;

/// The hidden command with which a child tries the view first. There is no way back from half of one.
pub const TRIAL_COMMAND: &str = "try-view";

/// A group's project shows its owners long before this.
const MOST_OWNERS_CHECKED: usize = 20_000;

/// The root folder, opened before the view hid it.
static REAL_ROOT: OnceLock<File> = OnceLock::new();

pub struct View {
    /// Holds all that was written.
    scratch: PathBuf,
    /// Whether the home folder can be written, as caches need.
    pub covers_home: bool,
}

/// A path to the real file, for this process only. Links to absolute paths lead back into the view.
pub fn outside(path: &Path) -> PathBuf {
    let (Some(root), Ok(absolute)) = (REAL_ROOT.get(), path::absolute(path)) else { return path.into() };
    through(root).join(absolute.strip_prefix("/").unwrap_or(&absolute))
}

fn through(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
}

/// Why there can be no view here, if so.
pub fn obstacle(places: &Places) -> Result<Option<String>> {
    let mut command = Command::new(env::current_exe()?);
    command.args([TRIAL_COMMAND, "--"]).args([&places.root, &places.working_folder]).args(&places.writable);
    let tried = process::output(&mut command)?;
    let complaint = String::from_utf8_lossy(&tried.stderr);
    let complaint = complaint.trim().trim_start_matches("regtune: error: ");
    Ok((!tried.status.success()).then(|| complaint.into()))
}

/// The child's side of [`obstacle`].
pub fn trial(places: &Places) -> Result<()> {
    let _view = process::supervise_after(|| View::enter(places))?;
    let has_all_owners = fs::read_to_string("/proc/self/uid_map")?.trim().ends_with("4294967295");
    if has_all_owners {
        return Ok(());
    }
    // A user namespace knows only our own user and group, and cannot copy a file of any other.
    let own = (geteuid().as_raw(), getegid().as_raw());
    for entry in WalkDir::new(&places.root).into_iter().flatten().take(MOST_OWNERS_CHECKED) {
        let is_ours = entry.metadata().is_ok_and(|file| (file.uid(), file.gid()) == own);
        ensure!(is_ours, "{} belongs to another user or group", entry.path().display());
    }
    Ok(())
}

impl View {
    pub fn enter(places: &Places) -> Result<Self> {
        create_gpu_devices();
        let real_root = File::open("/")?;
        let scratch = process::scratch_folder()?.keep().canonicalize()?;
        REAL_ROOT.get_or_init(|| real_root);
        let mut view = Self { scratch, covers_home: false };
        leave_namespace()?;
        view.covers_home = layers::mount_all(places, &view.scratch)?;
        env::set_current_dir(&places.working_folder)?;
        process::move_scratch_folders(view.scratch.clone());
        Ok(view)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        while umount2(&self.scratch, MntFlags::MNT_DETACH).is_ok() {}
        let _ = fs::remove_dir_all(outside(&self.scratch));
    }
}

/// After a boot the driver makes its devices with a setuid program, which has no power in the view.
fn create_gpu_devices() {
    if !Path::new("/dev/nvidia-uvm").exists() {
        let _ = process::output(Command::new("nvidia-modprobe").args(["-u", "-c=0"]));
    }
}

/// Gets mounts of our own: directly if we may, and else as the same user in a new user namespace.
fn leave_namespace() -> Result<()> {
    if unshare(CloneFlags::CLONE_NEWNS).is_ok() {
        return Ok(());
    }
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let as_same_user = || -> Result<()> {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        Ok(fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?)
    };
    as_same_user().context("user namespaces are not allowed")
}
