//! The changes that can be made to a kernel, and the search among them.

pub mod levers;
pub mod search;
pub mod settings;
