//! The parts of a patch that several levers share.

pub mod closure;
mod comment;
pub mod conditions;
pub mod head;
pub mod header;
pub mod launch;
pub mod resize;
pub mod restructured;
pub mod second_kernel;

pub use comment::{FEW_THREADS, SIGNATURE, comment};

use super::Plan;
use crate::code::source::{EditSet, Overlap};

/// The edits of several kernels as one patch. They share the header, and may share a block's definition.
/// The hottest comes first.
pub fn together(plans: &[&Plan]) -> Result<EditSet, Overlap> {
    let calls: Vec<_> = plans.iter().flat_map(|plan| &plan.helper_calls).collect();
    let changes: Vec<_> = plans.iter().flat_map(|plan| &plan.resizes).collect();
    let shared = [header::edits(&calls)?, resize::edits(&changes)?];
    EditSet::merged(shared.into_iter().chain(plans.iter().map(|plan| plan.edits.clone())))
}

/// One kernel's edits, as they are compiled to run on its recorded arguments.
pub fn for_replay(plan: &Plan) -> Result<EditSet, Overlap> {
    EditSet::merged([together(&[plan])?, plan.replay_edits.clone()])
}
