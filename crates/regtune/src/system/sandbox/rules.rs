//! Landlock: the kernel refuses a command, and all that it starts, any write outside some folders.

use super::MEMORY_FOLDER;
use crate::system::process;
use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    path_beneath_rules,
};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, thread};

/// It adds truncation. Later versions add only device calls and the network, which stay free.
const RULES_VERSION: ABI = ABI::V3;

pub fn is_supported() -> bool {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    required.handle_access(AccessFs::from_write(ABI::V1)).is_ok_and(|rules| rules.create().is_ok())
}

pub fn spawn(command: &mut Command, writable: &[PathBuf], shares_memory_folder: bool) -> Result<Child> {
    let mut open = writable.to_vec();
    // The driver names its threads in /proc, and a script may write to /dev/stderr, wherever that leads.
    open.push("/proc".into());
    open.extend(fs::canonicalize("/proc/self/fd/2").into_iter().filter(|log| log.is_file()));
    for device in fs::read_dir("/dev")?.flatten() {
        let is_link = device.file_type().is_ok_and(|kind| kind.is_symlink());
        if !is_link && (shares_memory_folder || device.path() != Path::new(MEMORY_FOLDER)) {
            open.push(device.path());
        }
    }
    // The rules bind one thread and its children, so regtune itself stays free.
    let confined = || {
        restrict_this_thread(&open).context("cannot confine the command with Landlock")?;
        process::spawn(command)
    };
    thread::scope(|scope| scope.spawn(confined).join().expect("it does not panic"))
}

fn restrict_this_thread(open: &[PathBuf]) -> Result<()> {
    let writes = AccessFs::from_write(RULES_VERSION);
    let rules =
        Ruleset::default().handle_access(writes)?.create()?.add_rules(path_beneath_rules(open, writes))?;
    ensure!(rules.restrict_self()?.ruleset != RulesetStatus::NotEnforced, "the kernel does not enforce it");
    Ok(())
}
