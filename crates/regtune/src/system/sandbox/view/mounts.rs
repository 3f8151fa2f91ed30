//! The table of mounts, and the calls that change it.

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use regtune_core::code::escapes::unescaped;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

const NOTHING: Option<&str> = None;

pub struct Mount {
    pub is_writable: bool,
    /// Looking into it would mount more.
    pub is_automatic: bool,
    /// A user namespace may not clear these.
    restrictions: MsFlags,
}

/// The uppermost mount at each path.
pub struct Mounts(pub BTreeMap<PathBuf, Mount>);

impl Mounts {
    pub fn read() -> Result<Self> {
        let table = fs::read("/proc/self/mountinfo")?;
        Ok(Self(table.split(|&byte| byte == b'\n').filter_map(parse).collect()))
    }

    pub fn holding(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|folder| self.0.get(folder))
    }

    pub fn first_below(&self, folder: &Path) -> Option<&PathBuf> {
        self.0.keys().find(|point| point.starts_with(folder) && *point != folder)
    }
}

/// "36 35 98:0 /from /point rw,nosuid shared:1 - ext4 /dev/root rw", as proc(5) has it.
fn parse(line: &[u8]) -> Option<(PathBuf, Mount)> {
    let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
    let (point, options) = (fields.get(4)?, fields.get(5)?);
    let kind = fields.get(fields.iter().position(|field| *field == b"-")? + 1)?;
    let has = |option: &str| options.split(|&byte| byte == b',').any(|own| own == option.as_bytes());
    let mut restrictions = MsFlags::empty();
    restrictions.set(MsFlags::MS_NOSUID, has("nosuid"));
    restrictions.set(MsFlags::MS_NODEV, has("nodev"));
    restrictions.set(MsFlags::MS_NOEXEC, has("noexec"));
    let own = Mount { is_writable: has("rw"), is_automatic: *kind == b"autofs", restrictions };
    Some((OsString::from_vec(unescaped(point)).into(), own))
}

/// From now on no change to our mounts shows elsewhere, and none from elsewhere shows here.
pub fn make_private() -> Result<()> {
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NOTHING)
        .context("mounts are not allowed")
}

pub fn make_read_only(point: &Path, own: &Mount) -> Result<()> {
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | own.restrictions;
    match mount(NOTHING, point, NOTHING, flags, NOTHING) {
        // We cannot reach it, or another mount hides it. The build fares no better.
        Ok(()) | Err(Errno::EACCES | Errno::ENOENT | Errno::EINVAL) => Ok(()),
        Err(error) => Err(error).with_context(|| format!("cannot make {} read-only", point.display())),
    }
}

pub fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)
        .with_context(|| format!("cannot open {} for writing", target.display()))
}

/// The paths must not need escaping.
pub fn overlay(lower: &Path, upper: &Path, work: &Path, target: &Path) -> Result<()> {
    let [lower, upper, work] = [lower, upper, work].map(Path::display);
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr");
    mount(Some("regtune"), target, Some("overlay"), MsFlags::empty(), Some(options.as_str()))
        .with_context(|| format!("cannot lay an overlay over {}", target.display()))
}
