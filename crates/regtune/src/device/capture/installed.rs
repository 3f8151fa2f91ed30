//! Tells a library that came ready-made, such as cuBLAS or PyTorch, from one that the user builds.

use crate::system::folder::entries_of;
use regtune_core::code::fatbin;
use std::fs::{self, File};
use std::path::Path;

const PACKAGE_FOLDERS: [&str; 2] = ["site-packages", "dist-packages"];
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/lib", "/usr/lib64"];

/// Whether `file` is an installed library with kernels of its own. One without any, such as a
/// binding of the driver, launches the user's.
pub fn ships_kernels(file: &Path) -> bool {
    let Ok(file) = file.canonicalize() else { return false };
    is_installed(&file) && File::open(file).is_ok_and(fatbin::has_section)
}

fn is_installed(file: &Path) -> bool {
    let holds_packages = |folder: &&Path| PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name));
    if let Some(site) = file.ancestors().find(holds_packages) {
        return !is_built_here(site, file);
    }
    // The CUDA toolkit, the HPC SDK and conda all have `targets/x86_64-linux/lib`.
    let folder = file.parent().unwrap_or(file).to_string_lossy();
    let is_in_toolkit = folder.contains("/targets/") && folder.ends_with("-linux/lib");
    is_in_toolkit || SYSTEM_FOLDERS.iter().any(|folder| file.starts_with(folder))
}

/// Whether the package that holds `file` was installed from a folder of source, as by `pip install .`.
fn is_built_here(site: &Path, file: &Path) -> bool {
    let inside = file.strip_prefix(site).unwrap_or(file).to_string_lossy();
    // `setup.py install` leaves no record, but makes an egg.
    if inside.contains(".egg/") {
        return true;
    }
    entries_of(site).iter().any(|package| {
        let read = |name| fs::read_to_string(package.join(name)).unwrap_or_default();
        // A conda package remembers the folder on the machine that built it.
        read("direct_url.json").contains("\"dir_info\"")
            && read("INSTALLER").trim() != "conda"
            && read("RECORD").lines().any(|line| line.split(',').next() == Some(&inside))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folder_tells_an_installed_library() {
        for (file, expected) in [
            ("/env/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so", true),
            ("/usr/local/cuda-13.0/targets/x86_64-linux/lib/libcublas.so.13", true),
            ("/usr/lib/x86_64-linux-gnu/libcudnn_ops.so.9", true),
            ("/env/lib/python3.12/site-packages/mine-1.0-py3.12.egg/mine.so", false),
            ("/home/me/solver/build/libsolver.so", false),
            ("/home/me/.cache/torch_extensions/py312/mine/mine.so", false),
            ("/home/me/solver/targets/gpu/lib/libsolver.so", false),
            ("/usr/local/lib/libsolver.so", false),
        ] {
            assert_eq!(is_installed(Path::new(file)), expected, "{file}");
        }
    }

    #[test]
    fn a_package_from_a_folder_of_source_is_the_users() {
        let root = tempfile::tempdir().unwrap();
        let site = root.path().join("site-packages");
        let record = site.join("mine-1.0.dist-info");
        fs::create_dir_all(&record).unwrap();
        fs::write(record.join("direct_url.json"), r#"{"dir_info": {}, "url": "file:///mine"}"#).unwrap();
        fs::write(record.join("RECORD"), "mine/__init__.py,,\nmine/_C.so,sha256=x,1\n").unwrap();
        assert!(!is_installed(&site.join("mine/_C.so")) && is_installed(&site.join("other/_C.so")));
        fs::write(record.join("INSTALLER"), "conda\n").unwrap();
        assert!(is_installed(&site.join("mine/_C.so")));
    }
}
