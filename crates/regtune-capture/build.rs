//! Compiles this crate a second time, as the shared library that `LIBRARY` embeds.
//!
//! Calling rustc directly is the one way that survives `cargo install` and `cargo package`. Its
//! price is that this crate can have no dependencies.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(injected)");
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));

    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/lib.rs", "--crate-name=regtune_capture", "--crate-type=cdylib", "--edition=2024"]);
    rustc.args(["--cfg=injected", "-Copt-level=2", "-Cstrip=symbols", "-Cpanic=unwind"]);
    rustc.arg("--target").arg(variable("TARGET"));
    rustc.arg("-o").arg(Path::new(&variable("OUT_DIR")).join("libregtune_capture.so"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(rustc.status().expect("rustc runs").success(), "the injected library does not compile");
}
