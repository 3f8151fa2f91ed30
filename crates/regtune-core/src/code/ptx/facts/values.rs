//! What each instruction computes: as a polynomial where it is one, and what it depends on.

use super::body::Body;
use super::integer::{Operation, Ring};
use super::polynomial::{Atom, Part, Polynomial};
use crate::code::ptx::instruction::integer;

/// An index may have this much added and still fit 31 bits. See [`super::MOST_THREADS_ALONG`].
pub(super) const SMALL_OFFSET: i64 = 0xffff;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    /// Literals and the sizes of the block and the grid.
    Nothing,
    /// Kernel arguments or `__constant__` variables too. It is the same in every thread.
    Arguments,
    Thread,
}

/// Both have an element for each instruction.
#[derive(Default)]
pub(super) struct Values {
    results: Vec<Option<Polynomial>>,
    dependences: Vec<Dependence>,
}

impl Values {
    pub fn of(body: &Body) -> Self {
        let count = body.instructions.len();
        let mut values = Self { results: vec![None; count], dependences: vec![Dependence::Thread; count] };
        for at in body.flow.forward_order() {
            values.results[at] = values.compute(body, at).filter(Polynomial::is_manageable);
            if body.effects[at].is_empty() {
                let sources = body.instructions[at].sources().into_iter();
                let most = sources.map(|name| values.dependence(body, at, name)).max();
                values.dependences[at] = most.unwrap_or(Dependence::Nothing);
            }
        }
        values
    }

    fn compute(&self, body: &Body, at: usize) -> Option<Polynomial> {
        if let Some(index) = loaded_argument(body, at) {
            return Some(Atom::Argument(index).into());
        }
        let operation =
            Operation::of(&body.instructions[at]).filter(|own| own.input.bits.min(own.output.bits) >= 32)?;
        let mut operands = Vec::new();
        for (index, name) in operation.operands.iter().enumerate() {
            let value = self.operand(body, at, index, name);
            operands.push(match value.as_constant() {
                Some(number) if operation.widens(index) => Polynomial::constant(operation.input.read(number)),
                // `threadIdx.x - 1` wraps around in 32 bits, and would not in 64.
                None if operation.widens(index) && !fits_31_bits(&value) => return None,
                _ => value,
            });
        }
        operation.in_ring(&operands)
    }

    fn operand(&self, body: &Body, at: usize, index: usize, name: &str) -> Polynomial {
        if let Some(number) = integer(name) {
            return Polynomial::constant(number);
        }
        match body.definition(name, at) {
            Some(writer) => self.results[writer].clone().unwrap_or_else(|| Atom::Result(writer).into()),
            None => Atom::of_register(name).unwrap_or(Atom::Operand(at, index)).into(),
        }
    }

    fn dependence(&self, body: &Body, at: usize, name: &str) -> Dependence {
        if !body.writers(name).is_empty() {
            return body.definition(name, at).map_or(Dependence::Thread, |writer| self.dependences[writer]);
        }
        let is_argument = body.function.parameters.iter().any(|parameter| parameter.name == name);
        let load = &body.instructions[at];
        match Atom::of_register(name) {
            Some(Atom::Shape(Part::BlockSize | Part::GridSize, _)) => Dependence::Nothing,
            _ if name.starts_with('%') => Dependence::Thread,
            // What a call is given or returns is each thread's own.
            _ if load.has("param") && !(is_argument && body.function.is_entry) => Dependence::Thread,
            _ => Dependence::Arguments,
        }
    }
}

fn loaded_argument(body: &Body, at: usize) -> Option<usize> {
    let load = &body.instructions[at];
    let is_whole_number = load.opcode.starts_with("ld.param") && matches!(load.access_bytes(), Some(4 | 8));
    let (name, 0) = load.addresses().next().filter(|_| is_whole_number && body.function.is_entry)? else {
        return None;
    };
    body.function.parameters.iter().position(|own| own.name == name && own.type_name != "b8")
}

/// Whether it is at most the number of threads along an axis, plus a little.
fn fits_31_bits(value: &Polynomial) -> bool {
    let (varying, constant) = value.clone().split_constant();
    let is_bounded = |axis: usize| {
        let [thread, block, size, blocks] = [Part::Thread, Part::Block, Part::BlockSize, Part::GridSize]
            .map(|part| Polynomial::shape(part, axis));
        let wholes = [size.times(&blocks), Polynomial::block_start(axis), Polynomial::global_index(axis)];
        wholes.contains(&varying) || [thread, block, size, blocks].contains(&varying)
    };
    (0..=SMALL_OFFSET).contains(&constant) && (0..3).any(is_bounded)
}

impl Body<'_> {
    /// The value that the instruction `at` reads from a register or literal.
    pub(super) fn value(&self, at: usize, name: &str) -> Polynomial {
        self.values.operand(self, at, 0, name)
    }

    /// None unless the instruction's result is a polynomial in its operands.
    pub(super) fn result(&self, at: usize) -> Option<&Polynomial> {
        self.values.results[at].as_ref()
    }

    /// Of what the instruction `at` reads from a register.
    pub fn dependence(&self, at: usize, register: &str) -> Dependence {
        match self.writers(register).is_empty() && !register.starts_with('%') {
            true => Dependence::Nothing,
            false => self.values.dependence(self, at, register),
        }
    }
}
