//! Proves that a kernel's threads can be regrouped into blocks of another shape.
//!
//! That holds along an axis if threads do not cooperate, and see the shape only through their
//! global index `blockIdx * blockDim + threadIdx` and the total `gridDim * blockDim`. A value that
//! depends on the shape in any other way may only be added and multiplied.

use super::Facts;
use super::body::Body;
use super::integer::{Operation, Ring};
use super::polynomial::{Atom, Part, Polynomial};
use super::values::{Dependence, SMALL_OFFSET};
use crate::code::ptx::Effects;
use std::cmp::Ordering;

/// The proof holds for launches with at most this many threads along an axis.
pub const MOST_THREADS_ALONG: u64 = (i32::MAX as i64 - SMALL_OFFSET) as u64;

/// Of `and`, `or` and `not` around a comparison.
const DEEPEST_CONDITION: usize = 8;

const COOPERATION: [(Effects, &str); 6] = [
    (Effects::UNKNOWN, "it has an instruction that regtune does not know"),
    (Effects::BARRIER, "its threads wait for each other at a barrier"),
    (Effects::USES_SHARED_MEMORY, "it uses shared memory"),
    (Effects::WARP, "it has warp-level code"),
    (Effects::ORDERING, "its threads signal each other through memory"),
    (Effects::PLACEMENT, "it depends on where its blocks run"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dimension {
    /// Blocks may have any size along it.
    pub is_free: bool,
    /// Threads whose global index is at least this return at once, so more may be launched. That
    /// holds where it is positive.
    pub extent: Option<Extent>,
}

/// An argument, if any, plus a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    pub parameter: Option<usize>,
    pub offset: i64,
}

impl Facts<'_> {
    /// The error says how the kernel's threads depend on their block.
    pub fn regrouping(&self) -> Result<[Dimension; 3], &'static str> {
        *self.regrouping.get_or_init(|| self.prove_regrouping())
    }

    fn prove_regrouping(&self) -> Result<[Dimension; 3], &'static str> {
        if self.calls_unseen_code {
            return Err("it calls a function in another file, which may depend on the block");
        }
        for effects in self.bodies.iter().flat_map(|body| &body.effects) {
            if let Some((_, reason)) = COOPERATION.iter().find(|(own, _)| effects.contains(*own)) {
                return Err(reason);
            }
        }
        let exits = early_exits(&self.bodies[0]);
        let dimensions = [(0, "x"), (1, "y"), (2, "z")].map(|(axis, letter)| {
            let reads = |register: &str| {
                self.bodies.iter().any(|body| !body.readers(&format!("{register}.{letter}")).is_empty())
            };
            let is_free = reads("%tid") && self.bodies.iter().all(|body| ignores_shape(body, axis));
            // More threads would change the total.
            let may_pad = is_free && !reads("%nctaid");
            let exit = exits.iter().find(|(own, _)| may_pad && *own == axis);
            Dimension { is_free, extent: exit.map(|&(_, extent)| extent) }
        });
        match dimensions.iter().any(|dimension| dimension.is_free) {
            true => Ok(dimensions),
            false => Err("it uses the block's size or a thread's place in it for more than its global index"),
        }
    }
}

fn ignores_shape(body: &Body, axis: usize) -> bool {
    body.flow.forward_order().into_iter().all(|at| {
        let instruction = &body.instructions[at];
        let Some(result) = body.result(at) else {
            return instruction.sources().into_iter().all(|name| is_invariant(&body.value(at, name), axis));
        };
        let is_followed = |register: &str| {
            body.readers(register).iter().all(|&reader| body.definition(register, reader).is_some())
        };
        instruction.results().into_iter().all(is_followed) || is_invariant(result, axis)
    })
}

/// Whether it is made of the global index and the total only.
fn is_invariant(value: &Polynomial, axis: usize) -> bool {
    let thread = Atom::Shape(Part::Thread, axis);
    // From here on, `thread` stands for the global index.
    let value = value.substituted(thread, &Polynomial::from(thread).minus(&Polynomial::block_start(axis)));
    value.products().all(|product| {
        let power = |part| product.iter().filter(|&&atom| atom == Atom::Shape(part, axis)).count();
        power(Part::Block) == 0 && power(Part::BlockSize) == power(Part::GridSize)
    })
}

/// The bounds checks that come before anything else happens, each with its axis.
fn early_exits(body: &Body) -> Vec<(usize, Extent)> {
    let (mut exits, mut at) = (Vec::new(), 0);
    while at < body.instructions.len() && body.flow.predecessors[at].len() <= usize::from(at > 0) {
        let instruction = &body.instructions[at];
        let mut onward = body.flow.successors[at].iter().copied().filter(|&next| !returns(body, next));
        let (Some(next), None) = (onward.next(), onward.next()) else { break };
        if matches!(instruction.name(), "bra" | "ret" | "exit") {
            let leaves_if_taken = next == at + 1;
            let truth = leaves_if_taken != instruction.guard.contains('!');
            let predicate = instruction.guard.trim_start_matches(['@', '!']);
            add_extents(body, (at, predicate), truth, DEEPEST_CONDITION, &mut exits);
        } else if !is_harmless(body, at) {
            break;
        }
        at = next;
    }
    exits
}

/// Whether an added thread may run it.
fn is_harmless(body: &Body, at: usize) -> bool {
    let instruction = &body.instructions[at];
    let is_own_address = |(base, _)| body.dependence(at, base) == Dependence::Thread;
    body.effects[at].is_empty() && !instruction.addresses().any(is_own_address)
}

fn returns(body: &Body, at: usize) -> bool {
    let is_return = |at: usize| {
        matches!(body.instructions[at].name(), "ret" | "exit") && body.instructions[at].guard.is_empty()
    };
    let jumps_to_return =
        body.instructions[at].name() == "bra" && body.flow.successors[at].iter().all(|&to| is_return(to));
    is_return(at) || jumps_to_return
}

/// Adds each extent beyond which the predicate that `reader` reads is `truth`.
fn add_extents(
    body: &Body,
    (reader, predicate): (usize, &str),
    truth: bool,
    depth: usize,
    extents: &mut Vec<(usize, Extent)>,
) {
    let Some(at) = body.definition(predicate, reader).filter(|_| depth > 0) else { return };
    let Some(operation) = Operation::of(&body.instructions[at]) else { return };
    match (body.instructions[at].name(), &operation.operands[..]) {
        ("not", &[inner]) => add_extents(body, (at, inner), !truth, depth - 1, extents),
        (name @ ("or" | "and"), parts) if (name == "or") == truth => {
            parts.iter().for_each(|part| add_extents(body, (at, part), truth, depth - 1, extents))
        }
        ("setp", &[first, second]) => {
            let holds = |order| operation.accepts(order) == Some(truth);
            let (index, bound) = match (holds(Ordering::Greater), holds(Ordering::Less)) {
                (true, false) => (first, second),
                (false, true) => (second, first),
                _ => return,
            };
            let margin = i64::from(!holds(Ordering::Equal));
            for index in parts_of_maximum(body, at, index, &operation) {
                extents.extend(extent(&operation, index, bound_value(body, at, bound), margin));
            }
        }
        _ => {}
    }
}

/// The compiler turns `i >= n || j >= n` into `max(i, j) >= n`.
fn parts_of_maximum(body: &Body, reader: usize, register: &str, comparison: &Operation) -> Vec<Polynomial> {
    if let Some(at) = body.definition(register, reader).filter(|&at| body.instructions[at].name() == "max")
        && let Some(maximum) =
            Operation::of(&body.instructions[at]).filter(|own| own.input == comparison.input)
    {
        return maximum.operands.iter().map(|part| body.value(at, part)).collect();
    }
    vec![body.value(reader, register)]
}

/// An argument that is not negative stays the same when it is widened.
fn bound_value(body: &Body, reader: usize, register: &str) -> Polynomial {
    if let Some(at) = body.definition(register, reader).filter(|&at| body.instructions[at].name() == "cvt")
        && let Some(conversion) = Operation::of(&body.instructions[at])
        && let (&[narrow], 32) = (&conversion.operands[..], conversion.input.bits)
        && let (argument, 0) = body.value(at, narrow).split_constant()
        && conversion.widens(0)
    {
        return argument;
    }
    body.value(reader, register)
}

/// The axis and extent of `index >= bound + margin`.
fn extent(
    comparison: &Operation,
    index: Polynomial,
    bound: Polynomial,
    margin: i64,
) -> Option<(usize, Extent)> {
    let ((index, added), (argument, bound)) = (index.split_constant(), bound.split_constant());
    let axis = (0..3).find(|&axis| index == Polynomial::global_index(axis))?;
    let parameter = match argument.products().next() {
        None => None,
        Some(&[atom @ Atom::Argument(parameter)]) if argument == atom.into() => Some(parameter),
        Some(_) => return None,
    };
    let offset = bound.checked_add(margin)?.checked_sub(added)?;
    // A positive extent must imply that no side of the comparison wraps around.
    let cannot_wrap = match parameter {
        None => bound >= 0 && comparison.input.read(bound) == bound,
        Some(_) => offset <= 1 && (comparison.input.is_signed || added >= 0) && bound >= -SMALL_OFFSET,
    };
    let is_small = added.unsigned_abs() <= SMALL_OFFSET as u64;
    (cannot_wrap && is_small).then_some((axis, Extent { parameter, offset }))
}
