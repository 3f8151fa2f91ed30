//! A machine with a fake driver and CUPTI, on which the real capture library runs.

use crate::support::{Run, Workspace, toolkit};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A toolkit folder that holds the fake libraries, the real ptxas and the program.
static FAKE: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fake_gpu");
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fake-gpu");
    let _ = std::fs::remove_dir_all(&root);
    std::fs::create_dir_all(root.join("lib")).unwrap();
    let compile = |source: &str, flags: &[&str]| {
        let mut compiler = Command::new("g++");
        compiler.current_dir(&root).arg(sources.join(source)).args(flags);
        compiler
            .arg("-I")
            .arg(toolkit().join("include"))
            .arg("-I")
            .arg(toolkit().join("extras/CUPTI/include"))
            .run()
            .succeeded();
    };
    compile(
        "driver.cpp",
        &["-shared", "-fPIC", "-ldl", "-Wl,-soname,libcuda.so.1", "-o", "lib/libcuda.so.1"],
    );
    for name in ["libcuda.so", "libcupti.so"] {
        symlink("libcuda.so.1", root.join("lib").join(name)).unwrap();
    }
    symlink(toolkit().join("bin"), root.join("bin")).unwrap();
    compile("app.cpp", &["-Llib", "-lcuda", "-o", "app"]);
    compile("framework.cpp", &["-DPROGRAM", "-Llib", "-lcuda", "-ldl", "-o", "framework"]);
    compile("framework.cpp", &["-shared", "-fPIC", "-o", "binding.so"]);
    compile("framework.cpp", &["-DSHIPS_KERNELS", "-shared", "-fPIC", "-o", "library.so"]);
    root
});

/// A workspace that has `./app`.
pub fn workspace() -> Workspace {
    let workspace = Workspace::new();
    symlink(FAKE.join("app"), workspace.path("app")).unwrap();
    workspace
}

/// A workspace that has `./framework`, and the libraries that it can launch through.
pub fn framework_workspace() -> Workspace {
    let workspace = Workspace::new();
    symlink(FAKE.join("framework"), workspace.path("framework")).unwrap();
    for (built, name) in [
        ("library.so", "site-packages/libblas.so.13"),
        ("library.so", "site-packages/xla_cuda_plugin.so"),
        ("binding.so", "site-packages/libtriton.so"),
        ("library.so", "build/libown.so"),
    ] {
        workspace.write(name, std::fs::read(FAKE.join(built)).unwrap());
    }
    workspace
}

pub trait OnFakeGpu {
    fn on_fake_gpu(&mut self) -> &mut Self;
}

impl OnFakeGpu for Command {
    fn on_fake_gpu(&mut self) -> &mut Self {
        self.env("LD_LIBRARY_PATH", FAKE.join("lib")).env("CUDA_HOME", &*FAKE)
    }
}

/// For `--toolkit`, where that of a build would otherwise bring the real CUPTI.
pub fn fake_toolkit() -> &'static Path {
    &FAKE
}
