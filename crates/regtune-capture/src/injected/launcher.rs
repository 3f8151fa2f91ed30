//! Finds the program or library that asked for the driver call in progress.

use super::system;
use std::path::Path;

/// What lies between a launch and its callback. The runtime may also be linked into the caller.
const GO_BETWEENS: [&str; 3] = ["libcuda.so", "libcudart", "libcupti"];

/// Its path. None if the stack cannot be followed that far.
pub fn on_stack() -> Option<String> {
    let mut files = system::files_on_stack().into_iter();
    let ours = files.next()?;
    files.find(|file| *file != ours && !is_go_between(file))
}

fn is_go_between(file: &str) -> bool {
    let name = Path::new(file).file_name().unwrap_or_default().to_string_lossy();
    GO_BETWEENS.iter().any(|start| name.starts_with(start))
}
