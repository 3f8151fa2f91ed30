//! Everything that runs on the GPU: the program's capture, and its replay.

pub mod capture;
pub mod gpu_turn;
pub mod replay;
pub mod selection;
