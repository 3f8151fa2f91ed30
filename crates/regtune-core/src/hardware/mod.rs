//! GPUs: their architectures, their occupancy, and what a probe found out about one.

pub mod arch;
pub mod limit;
pub mod occupancy;
pub mod probe;
pub mod shape;
