//! The library that the CUDA driver loads into the user's program, and the records that it writes.
//!
//! It follows a [`records::Plan`] and decides nothing. It has no dependencies (see `build.rs`).
//! This crate is internal. The supported Rust API is that of the `regtune` crate.

pub mod digest;
#[allow(unsafe_code)]
mod injected;
pub mod records;
pub mod wire;

pub use injected::InitializeInjection;

/// This crate as a shared library, ready for `CUDA_INJECTION64_PATH`.
#[cfg(not(injected))]
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libregtune_capture.so"));
