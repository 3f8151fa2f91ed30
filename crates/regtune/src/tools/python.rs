//! Finds the folders of NVIDIA's tools among Python's packages.

use crate::system::folder::entries_of;
use crate::system::process;
use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Where a framework has the `bin` that it compiles with.
const FRAMEWORK_FOLDERS: [&str; 2] = ["triton/backends/nvidia", "torch"];

static SITES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| [own_sites(), sites_of("python3".as_ref())].concat());

/// The folders under `nvidia/`: `cu13`, `cuda_nvcc`, `cuda_cupti`, ...
pub fn nvidia_roots() -> &'static [PathBuf] {
    static ROOTS: LazyLock<Vec<PathBuf>> =
        LazyLock::new(|| SITES.iter().flat_map(|site| entries_of(&site.join("nvidia"))).collect());
    &ROOTS
}

/// The copies of a tool that frameworks ship, under any suffix: `ptxas` and `ptxas-blackwell`.
/// Those of `interpreter` come first.
pub fn shipped(tool: &str, interpreter: Option<&Path>) -> Vec<PathBuf> {
    let mut copies = Vec::new();
    for site in interpreter.map(sites_of).unwrap_or_default().iter().chain(&*SITES) {
        for folder in FRAMEWORK_FOLDERS {
            let files = entries_of(&site.join(folder).join("bin"));
            copies.extend(files.into_iter().filter(|file| name_starts_with(file, tool)));
        }
    }
    copies
}

pub fn is_interpreter(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python"
}

fn name_starts_with(path: &Path, start: &str) -> bool {
    path.file_name().unwrap_or_default().as_bytes().starts_with(start.as_bytes())
}

/// Without the working directory.
fn sites_of(interpreter: &Path) -> Vec<PathBuf> {
    let script = "import sys; print(*filter(None, sys.path), sep='\\n')";
    let listing = process::output(Command::new(interpreter).args(["-c", script]));
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).lines().map(PathBuf::from).collect()
}

/// Where pip may have put packages, if it installed this program too. That environment need not be active.
fn own_sites() -> Vec<PathBuf> {
    let program = env::current_exe().unwrap_or_default();
    let Some(prefix) = program.parent().and_then(Path::parent) else { return Vec::new() };
    let libraries = ["lib", "lib64"].into_iter().flat_map(|name| entries_of(&prefix.join(name)));
    let pythons = libraries.filter(|folder| name_starts_with(folder, "python3"));
    let sites = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)));
    // `pip install --target` puts them right beside `bin`.
    sites.chain([prefix.to_owned()]).collect()
}
