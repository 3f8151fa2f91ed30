//! Tests what this library declares against NVIDIA's headers, by compiling it as C++ assertions.

use super::cupti::{BufferRequest, BufferReturn, Callback};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

/// The oldest supported headers and the pinned ones, where `make test` installs them.
const TOOLKITS: [&[&str]; 2] =
    [&["older/nvidia/cuda_runtime", "older/nvidia/cuda_cupti", "older/nvidia/cuda_nvcc"], &["nvidia/cu13"]];

const PRELUDE: &str = "
#include <cstddef>
#include <cuda.h>
#include <cupti.h>
#if CUDA_VERSION >= 13000
using KernelRecord = CUpti_ActivityKernel10;
#else
using KernelRecord = CUpti_ActivityKernel9;
#endif
template <class T> constexpr size_t size_of = sizeof(T);
template <> constexpr size_t size_of<void> = 0;
template <class T> constexpr size_t pointee = 0;
template <class T> constexpr size_t pointee<T *> = size_of<T>;
template <class T> constexpr size_t pointee<const T *> = size_of<T>;
template <size_t BYTES, size_t POINTEE> struct Declared {
    template <class T> static constexpr bool matches() {
        if constexpr (POINTEE > 1) return pointee<T> == POINTEE; else return sizeof(T) == BYTES;
    }
};
template <class... Ours, class Status, class... Theirs> constexpr bool takes(Status (*)(Theirs...)) {
    return sizeof(Status) == 4 && (Ours::template matches<Theirs>() && ...);
}
";

/// A type in a function table.
pub trait Argument: Sized {
    /// The size of what it points to. A pointer to single bytes stands for any pointer.
    const POINTEE: usize = 0;

    fn declared() -> String {
        format!("Declared<{}, {}>", size_of::<Self>(), Self::POINTEE)
    }
}

impl<T> Argument for *const T {
    const POINTEE: usize = size_of::<T>();
}
impl<T> Argument for *mut T {
    const POINTEE: usize = size_of::<T>();
}
impl Argument for i32 {}
impl Argument for u32 {}
impl Argument for u64 {}
impl Argument for usize {}
impl Argument for Callback {}
impl Argument for super::driver::HostFunction {}
impl Argument for BufferRequest {}
impl Argument for BufferReturn {}

/// The claims that each field of a Rust structure lies where the named C field does.
macro_rules! offsets {
    ($ours:ty = $theirs:literal: $($($field:ident).+ = $c_field:literal),+ $(,)?) => {
        vec![$(format!("offsetof({}, {}) == {}", $theirs, $c_field, std::mem::offset_of!($ours, $($field).+))),+]
    };
}
pub(super) use offsets;

/// The claims that each C expression has the Rust value.
macro_rules! values {
    ($($theirs:literal = $ours:expr),+ $(,)?) => { vec![$(format!("{} == {}", $theirs, $ours)),+] };
}
pub(super) use values;

/// Claims about names that older headers lack.
pub fn since(version: u32, claims: Vec<String>) -> Vec<String> {
    vec![format!("true\n#if CUDA_VERSION >= {version}\n&& {}\n#endif\n", claims.join(" && "))]
}

/// Panics with the compiler's words unless every C++ condition holds under every toolkit.
pub fn assert_all(claims: &[Vec<String>]) {
    let assertions: String =
        claims.concat().iter().map(|claim| format!("static_assert({claim});\n")).collect();
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.toolkit");
    for folders in TOOLKITS {
        let mut compiler = Command::new("g++");
        compiler.args(["-std=c++17", "-fsyntax-only", "-w", "-xc++", "-"]);
        for include in folders.iter().map(|folder| installed.join(folder).join("include")) {
            assert!(include.is_dir(), "{} is missing; `make test` installs it", include.display());
            compiler.arg("-I").arg(include);
        }
        let mut child = compiler.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        write!(child.stdin.take().unwrap(), "{PRELUDE}{assertions}").unwrap();
        let done = child.wait_with_output().unwrap();
        let complaint = String::from_utf8_lossy(&done.stderr);
        assert!(done.status.success(), "under {}:\n{assertions}\n{complaint}", folders[0]);
    }
}

#[test]
#[should_panic(expected = "static assertion failed")]
fn a_result_of_the_wrong_width_is_caught() {
    assert_all(&[vec![format!("takes<{}>(cuCtxGetDevice)", <*mut usize>::declared())]]);
}
