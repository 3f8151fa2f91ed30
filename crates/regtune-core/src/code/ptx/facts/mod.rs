//! What a kernel's PTX shows, worked out once for the levers and the findings.
//!
//! Whatever is not understood counts as unsafe: an unknown opcode or callee has every effect, and an
//! address of unknown origin may be anywhere.

mod accesses;
mod body;
mod integer;
pub mod lanes;
mod polynomial;
mod regrouping;
#[cfg(test)]
mod tests;
mod values;

pub use accesses::{Access, Origin, PointerUse};
pub use body::{Body, Known};
pub use regrouping::{Dimension, Extent, MOST_THREADS_ALONG};
pub use values::Dependence;

use super::lines::Location;
use super::{Effects, Function, Module};
use std::collections::BTreeMap;
use std::sync::OnceLock;

pub struct Facts<'a> {
    pub module: &'a Module,
    pub entry: &'a Function,
    /// The kernel's own, then those of all that it calls.
    pub bodies: Vec<Body<'a>>,
    /// Of all of them together.
    pub effects: Effects,
    /// Those that may reach global or constant memory.
    pub accesses: Vec<Access<'a>>,
    calls_unseen_code: bool,
    regrouping: OnceLock<Result<[Dimension; 3], &'static str>>,
}

impl<'a> Facts<'a> {
    pub fn of(module: &'a Module, entry: &'a Function) -> Self {
        let bodies: Vec<Body> =
            module.reachable(entry).into_iter().map(|own| Body::of(module, own)).collect();
        let calls_unseen_code = module.foreign_callees(entry).next().is_some();
        let effects = match calls_unseen_code {
            true => Effects::all(),
            false => bodies.iter().flat_map(|body| body.effects.iter().copied()).collect(),
        };
        let accesses = bodies.iter().flat_map(accesses::of).collect();
        Self { module, entry, bodies, effects, accesses, calls_unseen_code, regrouping: OnceLock::new() }
    }

    /// The loops that hold no other loop, by the line of their test, with the instructions in one
    /// pass. Loops that were unrolled completely are not loops here.
    pub fn innermost_loops(&self) -> BTreeMap<Location, usize> {
        let mut found = BTreeMap::new();
        for body in &self.bodies {
            for own in &body.loops {
                let depth = body.loop_depths[own.header];
                let jumps_back = |at: &&usize| {
                    body.flow.successors[**at].iter().any(|to| to <= *at && own.members.contains(to))
                };
                if own.members.iter().all(|&at| body.loop_depths[at] == depth)
                    && let Some(&test) = own.members.iter().rfind(jumps_back)
                {
                    // A loop that the compiler unrolled has a second, plain one for the remainder.
                    let length = found.entry(body.locations[test]).or_insert(usize::MAX);
                    *length = own.members.len().min(*length);
                }
            }
        }
        found
    }

    /// Whether the kernel stores any 64-bit value outside its own stack.
    pub fn stores_64_bits(&self) -> bool {
        let mut stores = self.accesses.iter().filter(|access| access.writes);
        stores.any(|store| store.instruction.has("f64") || store.instruction.has("b64"))
    }
}
