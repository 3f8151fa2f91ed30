//! Judges an edit that somebody else has made: whether the results are the same, and what it gains.

mod builds;
mod captured;
mod change;
mod program;
mod replaying;
pub mod report;
#[cfg(test)]
mod tests;
pub mod text;

pub use change::Change;
pub use program::Commands;

use crate::compile::project::Project;
use crate::device::replay::Gpu;
use crate::tools::ptxas::Ptxas;
use regtune_gpu::DeviceInfo;

/// What a run of `try` was asked for, and what it works with.
pub struct Judge<'a> {
    pub change: &'a Change,
    pub project: &'a Project,
    pub ptxas: &'a Ptxas,
    pub gpu: &'a dyn Gpu,
    pub device: &'a DeviceInfo,
    /// The device's number.
    pub ordinal: usize,
    pub tolerance: Option<f64>,
    /// The edit may rely on the numbers that its kernels are given.
    pub keeps_arguments: bool,
}
