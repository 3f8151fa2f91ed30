//! Builds the user's project, and variants of its kernels.

pub mod code;
pub mod project;
pub mod variants;
