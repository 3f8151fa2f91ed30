//! Readers of code in each of its forms, from C++ and PTX to fatbins and machine code.

mod bytes;
pub(crate) mod callables;
pub mod cubin;
pub mod escapes;
pub mod fatbin;
mod flow;
pub mod names;
pub mod ptx;
pub mod ptxas_options;
pub mod sass;
pub mod source;
