//! Finds NVIDIA's tools, and compiles CUDA source with nvcc.

use super::python;
use crate::system::process;
use anyhow::{Context, Result, bail, ensure};
use regtune_core::hardware::arch::Arch;
use regtune_core::review::log;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

pub const INSTALL_HINT: &str = "Point --toolkit or CUDA_HOME at a CUDA toolkit, or install one with: \
                                pip install \"cuda-toolkit[nvcc,cccl,cupti]==13.0.3\" nvidia-cuda-nvdisasm";

/// Where CUPTI sits under a root: in Python packages, NVIDIA's installers and Debian's packages.
const LIBRARY_FOLDERS: [&str; 5] =
    ["lib", "lib64", "extras/CUPTI/lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"];

/// The places that may hold a toolkit, best first. Tools of different releases may not work together,
/// so all come from the [main](Self::main_root) one, and from another only if that lacks them.
#[derive(Clone)]
pub struct Toolkit {
    roots: Vec<PathBuf>,
    /// The user named the folder, so no other is searched.
    chosen: bool,
    /// The Python that runs the user's program. It need not be the one on `PATH`.
    interpreter: Option<PathBuf>,
}

impl Toolkit {
    pub fn locate(chosen: Option<&Path>) -> Result<Self> {
        if let Some(root) = chosen {
            let root = root.canonicalize().with_context(|| format!("--toolkit {}", root.display()))?;
            return Ok(Self { roots: vec![root], chosen: true, interpreter: None });
        }
        let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path)
            .flat_map(|folder| [folder.join("nvcc"), folder.join("ptxas")])
            .filter_map(|tool| Some(tool.canonicalize().ok()?.parent()?.parent()?.to_owned()));
        let roots = named.chain(on_path).chain([PathBuf::from("/usr/local/cuda")]);
        Ok(Self {
            roots: roots.filter_map(|root| root.canonicalize().ok()).collect(),
            chosen: false,
            interpreter: None,
        })
    }

    /// Searches `root` first, unless the user named a toolkit.
    pub fn preferring(mut self, root: Option<PathBuf>) -> Self {
        self.roots.splice(..0, root.filter(|_| !self.chosen));
        self
    }

    /// If `program` is a Python, the tools of its frameworks are known too.
    pub fn for_program(self, program: Option<&Path>) -> Self {
        Self {
            interpreter: program.filter(|program| python::is_interpreter(program)).map(PathBuf::from),
            ..self
        }
    }

    /// The path of a program such as `ptxas`.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        self.find(name, |root| tool_in(root, name))
            .or_else(|error| self.shipped(name).into_iter().next().ok_or(error))
    }

    /// The copies of a tool that Python's frameworks ship. None if the user named a toolkit.
    pub fn shipped(&self, name: &str) -> Vec<PathBuf> {
        if self.chosen { Vec::new() } else { python::shipped(name, self.interpreter.as_deref()) }
    }

    pub fn cupti(&self) -> Result<PathBuf> {
        self.find("CUPTI (libcupti.so)", |root| {
            let folders = LIBRARY_FOLDERS.iter().filter_map(|folder| fs::read_dir(root.join(folder)).ok());
            let files = folders.flatten().flatten();
            let libraries =
                files.filter(|file| file.file_name().to_string_lossy().starts_with("libcupti.so"));
            libraries.map(|file| file.path()).filter(|path| path.is_file()).min()
        })
    }

    /// Python is asked for its packages only if the iterator gets that far.
    fn all_roots(&self) -> impl Iterator<Item = &PathBuf> {
        let packages = iter::once_with(|| if self.chosen { &[] } else { python::nvidia_roots() });
        self.roots.iter().chain(packages.flatten())
    }

    /// The first with nvcc, because its PTX needs a ptxas that is as new. Without any, the first with ptxas.
    fn main_root(&self) -> Option<&PathBuf> {
        let first_with = |name| self.all_roots().find(|root| tool_in(root, name).is_some());
        first_with("nvcc").or_else(|| first_with("ptxas"))
    }

    fn find(&self, what: &str, look_in: impl Fn(&Path) -> Option<PathBuf>) -> Result<PathBuf> {
        let found = self.main_root().into_iter().chain(self.all_roots()).find_map(|root| look_in(root));
        if found.is_none() && self.chosen {
            bail!("{what} is not in {}. {INSTALL_HINT}", self.roots[0].display());
        }
        found.with_context(|| {
            let is_wrong = |name| Some(format!(" {name} is {}, which lacks it.", env::var_os(name).filter(|value| !value.is_empty())?.display()));
            let named: String = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(is_wrong).collect();
            format!("{what} was not found through CUDA_HOME, CUDA_PATH, PATH or NVIDIA's Python packages.{named} {INSTALL_HINT}")
        })
    }

    /// Compiles the device code of `source` with the user's flags, and returns the fatbin.
    pub fn compile_source(&self, source: &Path, flags: &[String]) -> Result<Vec<u8>> {
        Ok(self.compile_source_with_messages(source, flags)?.0)
    }

    /// The same, with what the compiler printed.
    pub fn compile_source_with_messages(&self, source: &Path, flags: &[String]) -> Result<(Vec<u8>, String)> {
        let scratch = process::scratch_folder()?;
        let fatbin = scratch.path().join("device.fatbin");
        let mut nvcc = Command::new(self.tool("nvcc")?);
        // A leading "./" keeps a file name from being read as an option.
        nvcc.args(flags).args(["-x", "cu", "--fatbin", "-o"]).arg(&fatbin).arg(Path::new(".").join(source));
        let output = process::output(nvcc.env("TMPDIR", scratch.path()))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "nvcc cannot compile {}:\n{}",
            source.display(),
            Vec::from_iter(complaint.trim_end().lines().map(log::explained)).join("\n")
        );
        let code =
            fs::read(&fatbin).with_context(|| format!("nvcc wrote no device code for {}", source.display()));
        Ok((code?, complaint.into_owned()))
    }
}

fn tool_in(root: &Path, name: &str) -> Option<PathBuf> {
    Some(root.join("bin").join(name)).filter(|tool| tool.is_file())
}

/// With `-arch=sm_90a`, nvcc would also compile the source for plain `sm_90`, which lacks its instructions.
pub fn flag_for(arch: Arch) -> String {
    let virtual_arch = arch.to_string().replace("sm_", "compute_");
    match arch.has_suffix() {
        true => format!("-gencode=arch={virtual_arch},code=[{arch},{virtual_arch}]"),
        false => format!("-arch={arch}"),
    }
}

/// Whether these flags for nvcc say what to compile for.
pub fn names_architecture(flags: &[String]) -> bool {
    let names = ["-arch", "--gpu-architecture", "-gencode", "--generate-code"];
    flags.iter().any(|flag| names.iter().any(|name| flag.starts_with(name)))
}
