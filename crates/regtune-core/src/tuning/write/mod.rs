//! The parts of a patch that several levers share.

mod comment;
pub mod conditions;
pub mod head;
pub mod launch;
pub mod second_kernel;

pub use comment::{LIMIT_ASSUMPTION, SIGNATURE, comment};
