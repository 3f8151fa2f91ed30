//! Finds and runs NVIDIA's tools.

pub mod nvdisasm;
pub mod ptxas;
pub mod toolkit;
