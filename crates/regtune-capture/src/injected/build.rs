//! Notes each program that the user's build runs. The library is preloaded into the build for this,
//! which also finds an nvcc that is called by its full path.

use crate::records::{BUILD_VARIABLE, Invocation};
use crate::wire::Wire;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;
use std::{env, fs};

/// The dynamic loader runs this when it loads the library.
#[used]
#[cfg_attr(injected, unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = on_load;

/// Under `LD_AUDIT` the loader asks this after [`ON_LOAD`]. 0 makes it unload the library without a message.
#[cfg_attr(injected, unsafe(no_mangle))]
#[cfg_attr(not(injected), expect(dead_code))]
pub extern "C" fn la_version(_offered: std::ffi::c_uint) -> std::ffi::c_uint {
    0
}

extern "C" fn on_load() {
    // regtune reports a build in which it saw no nvcc.
    let _ = std::panic::catch_unwind(note_invocation);
}

fn note_invocation() -> Option<()> {
    let folder = PathBuf::from(env::var_os(BUILD_VARIABLE)?);
    let program = env::current_exe().ok()?;
    let command_line = fs::read("/proc/self/cmdline").ok()?;
    let bytes = |path: PathBuf| OsString::from(path).into_encoded_bytes();
    let invocation = Invocation {
        program: bytes(program),
        folder: bytes(env::current_dir().ok()?),
        arguments: String::from_utf8_lossy(&command_line)
            .split_terminator('\0')
            .skip(1)
            .map(String::from)
            .collect(),
        flags_before: env::var("NVCC_PREPEND_FLAGS").unwrap_or_default(),
        flags_after: env::var("NVCC_APPEND_FLAGS").unwrap_or_default(),
    };
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos();
    fs::write(folder.join(format!("{now}-{}", std::process::id())), invocation.encoded()).ok()
}
