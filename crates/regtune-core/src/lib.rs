//! What regtune knows about CUDA, as pure functions: no I/O and no `unsafe`.
//!
//! This crate is internal. The supported Rust API is that of the `regtune` crate.

pub mod arch;
mod bytes;
pub mod cubin;
pub mod fatbin;
pub mod names;
pub mod occupancy;
pub mod shape;
