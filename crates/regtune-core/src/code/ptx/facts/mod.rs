//! What a kernel's PTX shows, worked out once for the levers and the findings.
//!
//! Whatever is not understood counts as unsafe: an unknown opcode or callee has every effect, and an
//! address of unknown origin may be anywhere.

mod accesses;
mod body;
mod floats;
mod integer;
pub mod lanes;
mod polynomial;
mod regrouping;
#[cfg(test)]
mod tests;
mod values;

pub use accesses::{Access, Origin, PointerUse};
pub use body::{Body, Known};
pub use floats::FloatBytes;
pub use regrouping::{Dimension, Extent, MOST_THREADS_ALONG};
pub use values::Dependence;

use super::lines::Location;
use super::{Effects, Function, Instruction, Module};
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

static SHARED_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\s\.shared(?:\s+\.align\s+\d+)?(?:\s+\.\w+)+\s+([\w$]+)").expect("a valid pattern")
});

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

    /// Whether it may wait for what another block, another kernel or the host writes. A barrier
    /// alone cannot, since it joins only the threads of one block.
    pub fn waits_for_others(&self) -> bool {
        let polls = |body: &Body| {
            let is_watched = |(at, atomic): (usize, &Instruction)| {
                let can_wait = body.loop_depths[at] > 0
                    || !body.function.is_entry
                    || self.effects.contains(Effects::BARRIER);
                atomic.name() == "atom"
                    && can_wait
                    && atomic.results().iter().any(|own| !body.readers(own).is_empty())
            };
            body.instructions.iter().enumerate().any(is_watched)
        };
        self.effects.contains(Effects::ORDERING) || self.bodies.iter().any(polls)
    }

    /// Whether it has a loop that does nothing but watch global memory. A barrier across blocks is
    /// written so, and hangs unless they are all resident. Taking a lock by compare-and-swap does not.
    pub fn may_spin(&self) -> bool {
        let spins = |body: &Body, members: &[usize]| {
            let watches = |&at: &usize| {
                let own = &body.instructions[at];
                let is_watching_load = own.name() == "ld" && body.effects[at].contains(Effects::ORDERING);
                let is_read = own.results().iter().any(|result| !body.readers(result).is_empty());
                own.may_access_global()
                    && (is_watching_load || own.name() == "atom" && !own.has("cas") && is_read)
            };
            let stores = |at: &usize| body.effects[*at].contains(Effects::WRITES) && !watches(at);
            members.iter().any(watches) && !members.iter().any(stores)
        };
        self.bodies.iter().any(|body| {
            body.loops.iter().any(|own| spins(body, &Vec::from_iter(own.members.iter().copied())))
        })
    }

    /// Whether it waits for its whole grid, which only a cooperative launch allows.
    pub fn synchronises_grid(&self) -> bool {
        self.bodies.iter().any(|body| !body.readers("%envreg1").is_empty())
    }

    /// The names of the variables in shared memory that it uses.
    pub fn shared_variables(&self) -> Vec<&str> {
        let declared = SHARED_VARIABLE.captures_iter(self.module.text()).filter_map(|found| found.get(1));
        let is_used = |name: &&str| self.bodies.iter().any(|body| !body.readers(name).is_empty());
        declared.map(|name| name.as_str()).filter(is_used).collect()
    }

    /// The module's variables that it names.
    pub fn variables(&self) -> impl Iterator<Item = &super::Variable> {
        let is_used = |name: &str| self.bodies.iter().any(|body| !body.readers(name).is_empty());
        self.module.variables.iter().filter(move |variable| is_used(&variable.name))
    }

    /// The text of the string literals that it uses.
    pub fn strings(&self) -> Vec<&str> {
        self.variables().filter_map(|variable| variable.text.as_deref()).collect()
    }

    /// Whether the kernel stores any 64-bit value outside its own stack.
    pub fn stores_64_bits(&self) -> bool {
        let mut stores = self.accesses.iter().filter(|access| access.writes);
        stores.any(|store| store.instruction.has("f64") || store.instruction.has("b64"))
    }
}
