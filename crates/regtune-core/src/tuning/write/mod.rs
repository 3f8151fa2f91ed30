//! The parts of a patch that several levers share.

mod comment;
pub mod conditions;
pub mod launch;

pub use comment::{LIMIT_ASSUMPTION, comment};
