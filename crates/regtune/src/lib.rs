//! Tune the registers of an unmodified CUDA program on a real GPU.

mod commands;
mod output;
mod process;
mod toolkit;

#[doc(hidden)]
pub use commands::run_command_line;
