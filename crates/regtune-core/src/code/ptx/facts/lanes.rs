//! Runs the integer arithmetic of a kernel for the lanes of its first warp, as far as it does not
//! depend on data, to learn how far apart the lanes' addresses lie.

use super::body::{Body, Known};
use super::integer::{Operation, Ring};
use crate::code::ptx::Effects;
use crate::code::ptx::instruction::{Instruction, integer};
use crate::hardware::shape::Dim3;
use std::array;

const LANES: usize = 32;

#[derive(Clone, PartialEq)]
enum Value {
    Exact([i64; LANES]),
    /// Plus an unknown amount that is the same in every lane.
    Shifted([i64; LANES]),
    Unknown,
}

const UNIFORM: Value = Value::Shifted([0; LANES]);

impl Value {
    fn lanes(&self) -> Option<&[i64; LANES]> {
        match self {
            Self::Exact(lanes) | Self::Shifted(lanes) => Some(lanes),
            Self::Unknown => None,
        }
    }

    fn is_uniform(&self) -> bool {
        self.lanes().is_some_and(|lanes| lanes.iter().all(|&lane| lane == lanes[0]))
    }

    fn scaled(&self, factor: i64) -> Self {
        self.lanes().map_or(Self::Unknown, |lanes| Self::Shifted(lanes.map(|lane| lane.wrapping_mul(factor))))
    }

    /// A loop that adds the same to every lane keeps their distances.
    fn merged(&self, other: &Self) -> Self {
        match self {
            _ if self == other => self.clone(),
            _ if self.minus(other).is_uniform() => self.plus(&UNIFORM),
            _ => Self::Unknown,
        }
    }
}

impl Ring for Value {
    fn constant(number: i64) -> Self {
        Self::Exact([number; LANES])
    }

    fn as_constant(&self) -> Option<i64> {
        if let Self::Exact(lanes) = self { self.is_uniform().then_some(lanes[0]) } else { None }
    }

    fn plus(&self, other: &Self) -> Self {
        let (Some(own), Some(added)) = (self.lanes(), other.lanes()) else { return Self::Unknown };
        Self::Shifted(array::from_fn(|lane| own[lane].wrapping_add(added[lane])))
    }

    fn times(&self, other: &Self) -> Self {
        match (self.as_constant(), other.as_constant()) {
            (Some(factor), _) => other.scaled(factor),
            (_, Some(factor)) => self.scaled(factor),
            _ if self.is_uniform() && other.is_uniform() => UNIFORM,
            _ => Self::Unknown,
        }
    }
}

pub struct Warp<'a> {
    body: &'a Body<'a>,
    values: Known<'a, Value>,
    /// For each instruction, a bit for each lane that may reach it.
    reached: Vec<u32>,
}

impl<'a> Warp<'a> {
    /// Without a shape, the block is taken to be at least one warp wide.
    pub fn run(body: &'a Body<'a>, block: Option<Dim3>) -> Self {
        let values = body.solve(|known, instruction| derive(body, known, instruction, block), Value::merged);
        let mut warp = Self { body, values, reached: vec![0; body.instructions.len()] };
        let threads = block.map_or(32, |block| block.volume().clamp(1, 32));
        let mut pending =
            Vec::from_iter((!warp.reached.is_empty()).then_some((0, u32::MAX >> (32 - threads))));
        while let Some((at, lanes)) = pending.pop() {
            if lanes & !warp.reached[at] == 0 {
                continue;
            }
            warp.reached[at] |= lanes;
            let leaves = matches!(body.instructions[at].name(), "bra" | "ret" | "exit");
            for &next in &body.flow.successors[at] {
                pending.push(match warp.guard(at).filter(|_| leaves) {
                    Some(taken) => (next, lanes & if next == at + 1 { !taken } else { taken }),
                    None => (next, lanes),
                });
            }
        }
        warp
    }

    /// The lanes that pass the instruction's guard, if it has one and that is known.
    fn guard(&self, at: usize) -> Option<u32> {
        let guard = self.body.instructions[at].guard;
        let Value::Exact(lanes) = self.values.get(guard.trim_start_matches(['@', '!']))? else { return None };
        Some((0..LANES).filter(|&lane| (lanes[lane] != 0) != guard.contains('!')).map(|lane| 1 << lane).sum())
    }

    /// The address of each lane that may run a load or store, up to an amount that is common to all.
    pub fn addresses(&self, at: usize) -> Option<[Option<i64>; LANES]> {
        let (base, _) = self.body.instructions[at].addresses().next()?;
        let lanes = self.values.get(base)?.lanes()?;
        let active = self.reached[at] & self.guard(at).unwrap_or(u32::MAX);
        Some(array::from_fn(|lane| (active >> lane & 1 == 1).then_some(lanes[lane])))
    }
}

fn derive(
    body: &Body,
    known: &Known<Value>,
    instruction: &Instruction,
    block: Option<Dim3>,
) -> Option<Value> {
    let value = |operand: &str| match integer(operand) {
        Some(number) => Some(Value::Exact([number; LANES])),
        None if operand.starts_with(['{', '!']) => Some(Value::Unknown),
        None if body.writers(operand).is_empty() => Some(fixed(operand, block)),
        None => known.get(operand).cloned(),
    };
    let name = instruction.name();
    if name == "ld" {
        let base = instruction.addresses().next().map_or("%", |(base, _)| base);
        let is_private = instruction.has("local") || base.starts_with("retval");
        return Some(if value(base)?.is_uniform() && !is_private { UNIFORM } else { Value::Unknown });
    }
    let operands: Vec<Value> =
        instruction.operands().into_iter().skip(1).map(value).collect::<Option<_>>()?;
    if let Some(operation) = Operation::of(instruction)
        && let Some(result) = exact(&operation, &operands).or_else(|| operation.in_ring(&operands))
    {
        return Some(result);
    }
    let is_own = instruction.effects().intersects(Effects::WRITES | Effects::WARP);
    Some(if !is_own && operands.iter().all(Value::is_uniform) { UNIFORM } else { Value::Unknown })
}

/// A special register, or the address of a variable.
fn fixed(name: &str, block: Option<Dim3>) -> Value {
    let Dim3 { x, y, z } = block.unwrap_or([32, 1, 1].into());
    let by_lane = |index: &dyn Fn(u32) -> u32| Value::Exact(array::from_fn(|lane| index(lane as u32).into()));
    match name {
        "%laneid" => by_lane(&|lane| lane),
        "%tid.x" => by_lane(&|lane| lane % x.max(1)),
        "%tid.y" => by_lane(&|lane| lane / x.max(1) % y.max(1)),
        "%tid.z" => by_lane(&|lane| lane / x.max(1) / y.max(1)),
        "%ntid.x" if block.is_some() => by_lane(&|_| x),
        "%ntid.y" if block.is_some() => by_lane(&|_| y),
        "%ntid.z" if block.is_some() => by_lane(&|_| z),
        "WARP_SZ" => by_lane(&|_| 32),
        _ if !name.starts_with('%') || name.contains("ctaid") || name.starts_with("%ntid") => UNIFORM,
        _ => Value::Unknown,
    }
}

fn exact(operation: &Operation, operands: &[Value]) -> Option<Value> {
    let mut results = [0; LANES];
    for (lane, result) in results.iter_mut().enumerate() {
        let input =
            |operand: &Value| if let Value::Exact(lanes) = operand { Some(lanes[lane]) } else { None };
        *result = operation.evaluate(&operands.iter().map(input).collect::<Option<Vec<_>>>()?)?;
    }
    Some(Value::Exact(results))
}
