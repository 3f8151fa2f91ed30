//! Lays an overlay over every folder that can take one, and makes all else read-only.
//!
//! An overlay cannot lie over a folder with another mount inside, such as `/`. Such a folder stays
//! read-only, and its subfolders get an overlay each.

use super::mounts::{self, Mounts};
use super::through;
use crate::system::sandbox::{MEMORY_FOLDER, Places, shares_memory_folder};
use anyhow::{Context, Result, bail};
use rustix::fs::{XattrFlags, setxattr};
use std::fs::File;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// These hold devices and the kernel's own files, and are left as they are.
const UNTOUCHED: [&str; 3] = ["/dev", "/proc", "/sys"];

/// A socket cannot be reached through an overlay, and this folder has the system's.
const SOCKET_FOLDER: &str = "/run";

/// In a larger folder, such as a cluster's `/home`, only the way to the user's own gets an overlay.
const MOST_SUBFOLDERS: usize = 256;

struct Layers<'a> {
    mounts: &'a Mounts,
    /// The real scratch folder, in which each overlay keeps what is written.
    store: PathBuf,
    /// The folders that the user works in.
    anchors: Vec<&'a Path>,
    writable: &'a [PathBuf],
    attempts: usize,
    covered: Vec<PathBuf>,
}

/// Returns whether the home folder got an overlay. Afterwards `scratch` is an empty real folder.
pub fn mount_all(places: &Places, scratch: &Path) -> Result<bool> {
    // Without these attributes an overlay mounts, but cannot replace a folder.
    setxattr(scratch, "user.regtune", b"", XattrFlags::empty()).context("TMPDIR cannot hold an overlay")?;
    mounts::make_private()?;
    let (mounts, store) = (Mounts::read()?, File::open(scratch)?);
    fs::create_dir(scratch.join("files"))?;
    let mut shared = vec![(hold(&scratch.join("files"))?, scratch.to_owned())];
    for path in places.writable.iter().cloned().chain(sockets()) {
        shared.push((hold(&path)?, path));
    }

    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let required = [places.root.as_path(), &places.working_folder];
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let usual = environments.chain(["/var/tmp".into()]).filter_map(|folder| fs::canonicalize(folder).ok());
    let usual: Vec<PathBuf> = usual.chain(home.clone()).collect();
    let anchors = required.into_iter().chain(usual.iter().map(PathBuf::as_path)).collect();
    let mut layers = Layers {
        mounts: &mounts,
        store: through(&store),
        anchors,
        writable: &places.writable,
        attempts: 0,
        covered: Vec::new(),
    };
    layers.cover_tree(Path::new("/"));
    if !shares_memory_folder(places) {
        layers.cover(Path::new(MEMORY_FOLDER))?;
    }
    for folder in required {
        if let Some(inner) = mounts.first_below(folder) {
            bail!("{} is a mount inside the project", inner.display());
        }
        if !layers.covers(folder) {
            layers.cover(folder)?;
        }
    }
    // A new mount is as writable as its source, so this comes before anything is made read-only.
    for (source, target) in &shared {
        mounts::bind(&through(source), target)?;
    }
    for (point, mount) in &mounts.0 {
        let is_shared = shared.iter().any(|(_, target)| point.starts_with(target));
        if mount.is_writable && !is_untouched(point) && !is_shared && !layers.covers(point) {
            mounts::make_read_only(point, mount)?;
        }
    }
    Ok(home.as_deref().is_some_and(|home| layers.covers(home)))
}

/// Keeps a way to a file of any kind, whatever is mounted over it later.
fn hold(path: &Path) -> Result<File> {
    let held = rustix::fs::open(
        path,
        rustix::fs::OFlags::PATH | rustix::fs::OFlags::CLOEXEC,
        rustix::fs::Mode::empty(),
    );
    Ok(held.with_context(|| format!("cannot open {}", path.display()))?.into())
}

/// Those of NVIDIA's Multi-Process Service and of ssh's agent, which usually lie in `/tmp`.
fn sockets() -> impl Iterator<Item = PathBuf> {
    let service = env::var_os("CUDA_MPS_PIPE_DIRECTORY").unwrap_or("/tmp/nvidia-mps".into());
    let control = Path::new(&service).join("control");
    [control]
        .into_iter()
        .chain(env::var_os("SSH_AUTH_SOCK").map(PathBuf::from))
        .filter(|socket| socket.exists())
}

fn is_untouched(path: &Path) -> bool {
    UNTOUCHED.iter().any(|folder| path.starts_with(folder))
}

impl Layers<'_> {
    fn covers(&self, path: &Path) -> bool {
        self.covered.iter().any(|folder| path.starts_with(folder))
    }

    fn cover_tree(&mut self, folder: &Path) {
        let is_shared = self.writable.iter().any(|writable| folder.starts_with(writable));
        if is_untouched(folder) || is_shared || folder == Path::new(SOCKET_FOLDER) {
            return;
        }
        let Some(mount) = self.mounts.holding(folder) else { return };
        if self.mounts.first_below(folder).is_none() {
            if mount.is_writable && !mount.is_automatic {
                // A folder that takes no overlay is made read-only with the rest.
                let _ = self.cover(folder);
            }
            return;
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let mut subfolders: Vec<PathBuf> = folders.map(|entry| entry.path()).collect();
        if subfolders.len() > MOST_SUBFOLDERS {
            subfolders.retain(|subfolder| self.anchors.iter().any(|anchor| anchor.starts_with(subfolder)));
        }
        for subfolder in subfolders {
            self.cover_tree(&subfolder);
        }
    }

    fn cover(&mut self, folder: &Path) -> Result<()> {
        self.attempts += 1;
        let [upper, work] =
            ["upper", "work"].map(|part| self.store.join(format!("{part}-{}", self.attempts)));
        fs::create_dir(&work)?;
        imitate(folder, &upper)?;
        // A folder of another user cannot be copied on a write, so the way to ours is made beforehand.
        for inside in self.anchors.iter().filter_map(|anchor| anchor.strip_prefix(folder).ok()) {
            let mut way = PathBuf::new();
            for step in inside {
                way.push(step);
                imitate(&folder.join(&way), &upper.join(&way))?;
            }
        }
        mounts::overlay(&through(&hold(folder)?), &upper, &work, folder)?;
        self.covered.push(folder.into());
        Ok(())
    }
}

/// An overlay shows the upper folder's mode and owner in place of the real one's.
fn imitate(real: &Path, upper: &Path) -> Result<()> {
    let metadata = fs::metadata(real)?;
    fs::create_dir_all(upper)?;
    // Only root can give a folder away, and only for root would it look wrong otherwise.
    let _ = chown(upper, Some(metadata.uid()), Some(metadata.gid()));
    Ok(fs::set_permissions(upper, metadata.permissions())?)
}
