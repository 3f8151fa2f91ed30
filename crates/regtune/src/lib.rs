//! Tune the registers of an unmodified CUDA program on a real GPU.
//!
//! That is the job of the `regtune` program. As a library, this crate offers the two parts that
//! need no GPU: [`inspect`] lists the kernels in a file, and [`occupancy`] is the calculator.

mod commands;
mod compile;
mod device;
mod edit;
mod explain;
mod gate;
mod html;
pub mod inspect;
pub mod occupancy;
mod sweep;
mod system;
mod tools;
mod tune;

#[doc(hidden)]
pub use commands::run_command_line;
