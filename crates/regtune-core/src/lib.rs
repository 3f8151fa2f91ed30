//! What regtune knows about CUDA, as pure functions: no I/O and no `unsafe`.
//!
//! This crate is internal. The supported Rust API is that of the `regtune` crate.

pub mod code;
pub mod hardware;
pub mod measure;
pub mod plural;
pub mod review;
pub mod tuning;
