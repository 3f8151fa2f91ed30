//! Everything that runs on the GPU: the program's capture, and its replay.

pub mod capture;
pub mod gpu_turn;
pub mod replay;
pub mod selection;

use crate::system::output::count;
use anyhow::{Context, Result};
use regtune_gpu::DeviceInfo;

/// The GPU that `--device` names.
pub fn numbered(devices: &[DeviceInfo], ordinal: usize) -> Result<&DeviceInfo> {
    let missing = || format!("there is no GPU {ordinal}; this machine shows {}", count(devices.len(), "GPU"));
    devices.get(ordinal).with_context(missing)
}
