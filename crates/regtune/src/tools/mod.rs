//! Finds and runs NVIDIA's tools.

pub mod nvdisasm;
pub mod ptxas;
mod python;
pub mod toolkit;
