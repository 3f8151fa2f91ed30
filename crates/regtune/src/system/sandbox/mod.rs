//! Keeps what the user's build and program write away from the user's files.
//!
//! The best form is a copy-on-write view of the whole machine. Where that is forbidden, they run in
//! a copy of the project, which Landlock confines if the kernel has it.

mod copy;
mod rules;
mod view;

pub use copy::{Limit, is_too_wide};
pub use view::{TRIAL_COMMAND, outside, trial};

use super::{output, process};
use anyhow::{Context, Result, bail};
use copy::{Copy, Neighbours};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs};
use tempfile::TempDir;
use view::View;

/// The variables that say where compilers of kernels keep their caches.
const CACHES: [&str; 9] = [
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "PIP_CACHE_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR",
    "UV_CACHE_DIR",
];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Confinement {
    /// A private copy-on-write view of all files, at their own paths
    View,
    /// A copy of the project, outside which the kernel refuses every write
    Landlock,
    /// A copy of the project, and no guard
    None,
}

/// Where the user works. All paths are absolute and free of links.
#[derive(Clone)]
pub struct Places {
    pub root: PathBuf,
    pub working_folder: PathBuf,
    /// Folders in which writes are real, because the user allows that.
    pub writable: Vec<PathBuf>,
}

/// The form of confinement, settled before any file is copied.
pub enum Guard {
    View(View),
    Landlock,
    /// With the reason why there is no better one.
    None(String),
}

pub struct Sandbox {
    copy: Option<Copy>,
    /// All that confined commands may write is in here. It must go before the view does.
    scratch: TempDir,
    guard: Guard,
    places: Places,
}

impl Guard {
    /// The best that this machine allows, unless one is `forced`. Only a process with one thread can
    /// enter a view, and it stays there.
    pub fn take(places: &Places, forced: Option<Confinement>) -> Result<Self> {
        let no_view = match forced {
            None | Some(Confinement::View) => match view::obstacle(places)? {
                None => return View::enter(places).map(Self::View),
                Some(obstacle) => obstacle,
            },
            Some(Confinement::Landlock) => "it was not asked for".into(),
            Some(Confinement::None) => return Ok(Self::None("--confine none was given".into())),
        };
        match forced {
            Some(Confinement::View) => bail!("--confine view does not work here: {no_view}"),
            _ if rules::is_supported() => Ok(Self::Landlock),
            Some(_) => bail!("--confine landlock does not work here: this kernel has no Landlock"),
            None => Ok(Self::None(format!("there is no Landlock here, and no private view ({no_view})"))),
        }
    }
}

impl Sandbox {
    /// `words` are those of the commands that will run, whose paths a copy must hold. The inner
    /// error says that the project is larger than `limit`.
    pub fn new(
        guard: Guard,
        places: Places,
        words: &[OsString],
        limit: Limit,
    ) -> Result<Result<Self, String>> {
        let scratch = process::scratch_folder()?;
        fs::create_dir(scratch.path().join("tmp"))?;
        let neighbours = match guard {
            Guard::View(_) => return Ok(Ok(Self { copy: None, scratch, guard, places })),
            Guard::Landlock => Neighbours::Linked,
            Guard::None(_) => Neighbours::Absent,
        };
        let copy = match Copy::make(&places, words, neighbours, limit, scratch.path())? {
            Ok(copy) => copy,
            Err(excess) => return Ok(Err(excess)),
        };
        if let Guard::None(reason) = &guard {
            output::note(format!(
                "warning: {reason}. The work is done in a copy that links to none of your files, but nothing stops a write to a path outside it"
            ));
        }
        Ok(Ok(Self { copy: Some(copy), scratch, guard, places }))
    }

    /// The user's project, as far as the sandbox holds it.
    pub fn root(&self) -> &Path {
        self.copy.as_ref().map_or(&self.places.root, |copy| &copy.root)
    }

    /// For messages: "a copy of /home/me/solver".
    pub fn description(&self) -> String {
        match self.guard {
            Guard::View(_) => "a private view of your files".into(),
            _ => format!("a copy of {}", self.root().display()),
        }
    }

    /// Where confined commands find one of the user's files.
    pub fn counterpart(&self, path: &Path) -> PathBuf {
        self.copy.as_ref().map_or_else(|| path.into(), |copy| copy.counterpart(path))
    }

    /// The user's path for a file that a confined command named.
    pub fn original(&self, path: &Path) -> PathBuf {
        self.copy.as_ref().map_or_else(|| path.into(), |copy| copy.original(path))
    }

    /// A scratch folder in which confined commands may write.
    pub fn scratch_folder(&self) -> Result<TempDir> {
        process::private_folder_in(self.scratch.path())
    }

    /// Whether what is written at this path, in the project, stays in the sandbox.
    pub fn is_private(&self, path: &Path) -> bool {
        let is_ours = path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(process::SCRATCH_PREFIX.as_bytes()));
        !is_ours && !self.places.writable.iter().any(|folder| path.starts_with(folder))
    }

    /// Why a write to this path of the sandbox would change one of the user's own files.
    pub fn why_real(&self, path: &Path) -> Option<String> {
        let folder = path.ancestors().skip(1).find_map(|own| own.canonicalize().ok()).unwrap_or_default();
        let name = self.original(path);
        if self.places.writable.iter().any(|own| folder.starts_with(own) || name.starts_with(own)) {
            return Some(format!(
                "{} would really be changed, because --allow-write names its folder",
                name.display()
            ));
        }
        // A copy has links to what it does not hold.
        let is_in_copy = self.scratch.path().canonicalize().is_ok_and(|own| folder.starts_with(own));
        (self.copy.is_some() && !is_in_copy).then(|| {
            format!("{} is not in {}, so it would really be changed", name.display(), self.description())
        })
    }

    /// Takes a path of the sandbox. Without contents, the file is removed.
    pub fn replace_file(&self, path: &Path, contents: Option<&[u8]>) -> Result<()> {
        if let Some(reason) = self.why_real(path) {
            bail!(reason);
        }
        let replace = || {
            // The user's file may be read-only, and then so is the sandbox's.
            let permissions = fs::metadata(path).ok().map(|own| own.permissions());
            if fs::symlink_metadata(path).is_ok() {
                fs::remove_file(path)?;
            }
            let Some(contents) = contents else { return Ok(()) };
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, contents)?;
            permissions.map_or(Ok(()), |own| fs::set_permissions(path, own))
        };
        replace().context("cannot patch the source in the sandbox")
    }

    /// Whether a write to this file, whose path has no links, changes one of the user's files against their will.
    pub fn is_exposed(&self, file: &Path) -> bool {
        let is_ours = self.scratch.path().canonicalize().is_ok_and(|scratch| file.starts_with(scratch));
        let is_allowed = self.places.writable.iter().any(|folder| file.starts_with(folder));
        matches!(self.guard, Guard::None(_)) && !is_ours && !is_allowed
    }

    /// The command `words`, which is not empty, as it is run here. Start it with [`Self::spawn`].
    pub fn command(&self, words: &[OsString]) -> Command {
        let redirected =
            |word: &OsStr| self.copy.as_ref().map_or_else(|| word.into(), |copy| copy.redirect(word));
        let mut command = Command::new(redirected(&words[0]));
        command.args(words[1..].iter().map(|word| redirected(word)));
        command.envs(env::vars_os().map(|(name, value)| (name, redirected(&value))));
        let folder = self.counterpart(&self.places.working_folder);
        command.current_dir(&folder).env("TMPDIR", self.scratch.path().join("tmp"));
        if self.copy.is_some() {
            command.env("PWD", folder);
        }
        let keeps_own_caches = matches!(&self.guard, Guard::View(view) if view.covers_home);
        if !keeps_own_caches {
            command.envs(CACHES.map(|name| (name, self.scratch.path().join("caches").join(name))));
        }
        if matches!(self.guard, Guard::None(_)) && !self.holds_python_environment() {
            // pip would otherwise leave the user's environment pointing into the copy.
            command.env("PIP_IGNORE_INSTALLED", "1");
            command.env("PIP_PREFIX", "/dev/null/regtune-cannot-guard-your-python-environment");
        }
        command
    }

    fn holds_python_environment(&self) -> bool {
        let active = env::var_os("VIRTUAL_ENV").map(PathBuf::from);
        active.is_some_and(|folder| folder.starts_with(self.root()))
    }

    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        if !matches!(self.guard, Guard::Landlock) {
            return process::spawn(command);
        }
        let mut writable = self.places.writable.clone();
        writable.push(self.scratch.path().into());
        rules::spawn(command, &writable, shares_memory_folder(&self.places))
    }

    /// What a command that failed here, and works for the user, may have run into.
    pub fn failure_hint(&self) -> String {
        let remedies = "--root DIR copies more, and --allow-write DIR allows real writes";
        let mut hint = match self.guard {
            Guard::View(_) => {
                return format!(
                    "It ran in {}. If a write failed with \"Read-only file system\" or \"Value too large\", name its folder with --allow-write",
                    self.description()
                );
            }
            Guard::Landlock => format!(
                "It ran in {}, and may write nowhere else: \"Permission denied\" above names such a path. {remedies}",
                self.description()
            ),
            Guard::None(_) => {
                format!("It ran in {}, which has no other folders around it. {remedies}", self.description())
            }
        };
        for path in self.copy.iter().flat_map(|copy| &copy.too_large) {
            hint += &format!(". {} was too large to copy", path.display());
        }
        hint
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // A server that the build started would go on writing into what is being removed.
        process::end_descendants();
    }
}

const MEMORY_FOLDER: &str = "/dev/shm";

/// MPI and NCCL need the real one, so it stays open unless the user works in it.
fn shares_memory_folder(places: &Places) -> bool {
    !places.root.starts_with(MEMORY_FOLDER) && !places.working_folder.starts_with(MEMORY_FOLDER)
}

impl Places {
    /// Fails with the flag's name if a writable folder does not exist.
    pub fn new(root: PathBuf, working_folder: PathBuf, writable: &[PathBuf]) -> Result<Self> {
        let real = |folder: &PathBuf| {
            folder.canonicalize().with_context(|| format!("--allow-write {}", folder.display()))
        };
        let writable: Vec<PathBuf> = writable.iter().map(real).collect::<Result<_>>()?;
        if let Some(folder) = writable.iter().find(|folder| root.starts_with(folder)) {
            bail!(
                "--allow-write {} holds the whole project, whose source would be patched",
                folder.display()
            );
        }
        Ok(Self { root, working_folder, writable })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_not_replaced_through_a_link_out_of_the_copy() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let (root, beside) = (top.join("project"), top.join("beside/k.cu"));
        fs::create_dir(&root).and_then(|()| fs::create_dir(top.join("beside"))).unwrap();
        fs::write(&beside, "mine").and_then(|()| fs::write(root.join("own.cu"), "mine")).unwrap();
        let places = Places { root: root.clone(), working_folder: root.clone(), writable: Vec::new() };
        let sandbox = Sandbox::new(Guard::Landlock, places, &[], Limit::SMALL).unwrap().unwrap();

        let linked = sandbox.counterpart(&root).join("../beside/k.cu");
        assert_eq!(fs::read_to_string(&linked).unwrap(), "mine");
        let error = sandbox.replace_file(&linked, Some(b"other")).unwrap_err().to_string();
        assert!(error.contains("would really be changed"), "{error}");
        sandbox.replace_file(&sandbox.counterpart(&root.join("own.cu")), Some(b"other")).unwrap();
        for file in [beside, root.join("own.cu")] {
            assert_eq!(fs::read_to_string(file).unwrap(), "mine");
        }
    }
}
