//! The variables that make Python's frameworks fit for capturing. Other programs ignore them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

/// XLA hands the driver a cubin, which holds its PTX only with line information.
pub const XLA_LINE_INFO: &str = "--xla_gpu_generate_line_info=true";

/// `cache` lasts for all runs of the program. What the user has set stays.
pub fn prepare(command: &mut Command, cache: &Path) {
    let defaults: [(&str, &OsStr); 6] = [
        // Otherwise CuPy hands the driver machine code only.
        ("CUPY_COMPILE_WITH_PTX", "1".as_ref()),
        // These four let later runs take over what the first one's autotuning chose.
        ("TRITON_CACHE_AUTOTUNING", "1".as_ref()),
        ("TORCHINDUCTOR_BUNDLE_TRITON_INTO_FX_GRAPH_CACHE", "0".as_ref()),
        ("JAX_COMPILATION_CACHE_DIR", cache.as_ref()),
        ("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0".as_ref()),
        // Otherwise three quarters of the GPU's memory are one allocation, which every recording would hold.
        ("XLA_PYTHON_CLIENT_PREALLOCATE", "false".as_ref()),
    ];
    for (variable, value) in defaults {
        if env::var_os(variable).is_none() {
            command.env(variable, value);
        }
    }
    command.env("XLA_FLAGS", with_line_info(env::var_os("XLA_FLAGS").unwrap_or_default()));
}

fn with_line_info(mut flags: OsString) -> OsString {
    let own = flags.to_string_lossy();
    if own.trim().is_empty() {
        return XLA_LINE_INFO.into();
    }
    // XLA takes a value that is no flag for the name of a file of flags.
    if own.trim_start().starts_with('-') && !own.contains("xla_gpu_generate_line_info") {
        flags.push(format!(" {XLA_LINE_INFO}"));
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_flags_stay() {
        assert_eq!(with_line_info("".into()), XLA_LINE_INFO);
        assert_eq!(with_line_info("--xla_dump_to=x".into()), *format!("--xla_dump_to=x {XLA_LINE_INFO}"));
        for unchanged in ["--xla_gpu_generate_line_info=false", "/etc/xla.flags"] {
            assert_eq!(with_line_info(unchanged.into()), unchanged);
        }
    }
}
