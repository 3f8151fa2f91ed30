//! Proves that a kernel's threads can be regrouped into blocks of another shape.
//!
//! That holds in a dimension if threads do not cooperate, and see the shape only through their
//! global index `ctaid * ntid + tid` and the total `nctaid * ntid`. Registers computed from the
//! shape are polynomials in those four. Each is evaluated for two shapes that give the same index
//! and total, at arbitrary 64-bit points: polynomials that agree there are equal, but for a chance
//! too small to matter. A value that differs may only be added and multiplied.

use super::instruction::integer;
use super::{Function, Instruction, Module, Statement};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

const AXES: [&str; 3] = ["x", "y", "z"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Dimension {
    /// Blocks may have any size along it.
    pub is_free: bool,
    /// Threads whose global index is at least this return at once, so more may be launched.
    pub extent: Option<Extent>,
}

/// An argument, if any, plus a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    pub parameter: Option<usize>,
    pub offset: i64,
}

impl Module {
    /// The error says how the kernel's threads depend on their block.
    pub fn regrouping(&self, entry: &Function) -> Result<[Dimension; 3], &'static str> {
        if self.foreign_callees(entry).next().is_some() {
            return Err("it calls a function in another file, which may depend on the block");
        }
        let bodies: Vec<Body> = self
            .reachable(entry)
            .into_iter()
            .map(|function| Body::new(self.instructions(function).collect()))
            .collect();
        let instructions = || bodies.iter().flat_map(|body| &body.instructions);
        if let Some(reason) = instructions().find_map(cooperation) {
            return Err(reason);
        }
        let reads = |register: String| {
            instructions().any(|instruction| instruction.sources().contains(&register.as_str()))
        };
        let exits = self.early_exits(entry, &bodies[0]);
        let dimensions = [0, 1, 2].map(|axis| {
            let is_free = reads(format!("%tid.{}", AXES[axis]))
                && bodies.iter().all(|body| body.ignores_shape_along(AXES[axis]));
            // More threads would change the total.
            let may_pad = is_free && !reads(format!("%nctaid.{}", AXES[axis]));
            Dimension {
                is_free,
                extent: exits.iter().find(|(own, _)| may_pad && *own == axis).map(|&(_, extent)| extent),
            }
        });
        match dimensions.iter().any(|dimension| dimension.is_free) {
            true => Ok(dimensions),
            false => Err("it uses the block's size or a thread's place in it for more than its global index"),
        }
    }

    /// The bounds checks that come before anything else happens, each with its axis.
    fn early_exits(&self, entry: &Function, body: &Body) -> Vec<(usize, Extent)> {
        let statements: Vec<Statement> = self
            .statements(entry)
            .filter(|statement| matches!(statement, Statement::Label(_) | Statement::Instruction(_)))
            .collect();
        let returns = |label: &str| {
            statements.windows(2).any(|pair| matches!(pair, [Statement::Label(own), Statement::Instruction(next)] if *own == label && next.opcode == "ret" && next.guard.is_empty()))
        };
        let mut exits = Vec::new();
        for statement in &statements {
            let Statement::Instruction(instruction) = statement else { break };
            if instruction.name() == "bra"
                && instruction.operands().last().is_some_and(|label| returns(label))
            {
                let predicate = instruction.guard.trim_start_matches(['@', '!']);
                body.comparisons_implying(
                    predicate,
                    !instruction.guard.contains('!'),
                    0,
                    &mut |left, right, margin| exits.extend(body.extent(entry, left, right, margin)),
                );
            } else if instruction.results().is_empty()
                || instruction.name() == "atom"
                || instruction.name() == "ld" && !instruction.has("param") && !instruction.has("const")
            {
                break;
            }
        }
        exits
    }
}

fn cooperation(instruction: &Instruction) -> Option<&'static str> {
    let special = |prefixes: &[&str]| {
        instruction.sources().iter().any(|source| prefixes.iter().any(|prefix| source.starts_with(prefix)))
    };
    match instruction.name() {
        "bar" | "barrier" | "mbarrier" => Some("its threads wait for each other at a barrier"),
        _ if instruction.has("shared") => Some("it uses shared memory"),
        "shfl" | "vote" | "match" | "redux" | "activemask" | "elect" => Some("it has warp-level code"),
        _ if instruction.has("aligned")
            || instruction.has("sync")
            || special(&["%lane", "%warpid", "%nwarpid"]) =>
        {
            Some("it has warp-level code")
        }
        _ if instruction.has("volatile")
            || instruction.has("cta")
            || matches!(instruction.name(), "membar" | "fence") =>
        {
            Some("its threads signal each other through memory")
        }
        _ if special(&["%cluster", "%ncluster", "%smid", "%envreg"])
            || instruction
                .sources()
                .iter()
                .any(|source| matches!(*source, "%tid" | "%ntid" | "%ctaid" | "%nctaid")) =>
        {
            Some("it depends on where its blocks run")
        }
        _ => None,
    }
}

fn arbitrary(seed: impl Hash) -> i64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() as i64
}

struct Body<'a> {
    instructions: Vec<Instruction<'a>>,
    /// The one unguarded instruction that writes each register; None if there are several.
    writers: HashMap<&'a str, Option<usize>>,
}

/// Deeper expressions are left unproven, which keeps the recursion off the end of the stack.
const DEEPEST: usize = 200;

impl<'a> Body<'a> {
    fn new(instructions: Vec<Instruction<'a>>) -> Self {
        let mut writers = HashMap::new();
        for (index, instruction) in instructions.iter().enumerate() {
            for result in instruction.results() {
                writers
                    .entry(result)
                    .and_modify(|writer| *writer = None)
                    .or_insert(instruction.guard.is_empty().then_some(index));
            }
        }
        Self { instructions, writers }
    }

    fn writer(&self, register: &str) -> Option<&Instruction<'a>> {
        Some(&self.instructions[(*self.writers.get(register)?)?])
    }

    fn ignores_shape_along(&self, axis: &str) -> bool {
        let [index, block, other_block, scale] = [0, 1, 2, 3].map(|seed| arbitrary(seed) | 1);
        let shapes = [(block, other_block), (other_block, block)].map(|(size, other)| {
            let block_index = arbitrary(size);
            [
                ("tid", index.wrapping_sub(block_index.wrapping_mul(size))),
                ("ctaid", block_index),
                ("ntid", size),
                ("nctaid", other.wrapping_mul(scale)),
            ]
        });
        let special = |name: &str| {
            let register = name.strip_prefix('%')?.strip_suffix(axis)?.strip_suffix('.')?;
            let position = shapes[0].iter().position(|(own, _)| *own == register)?;
            Some([shapes[0][position].1, shapes[1][position].1])
        };

        let mut values: HashMap<&str, [i64; 2]> = HashMap::new();
        // A register is usually written above its uses. Repeating covers those that are not.
        for _ in 0..8 {
            let (mut is_settled, mut is_shape_seen) = (true, false);
            for (position, instruction) in self.instructions.iter().enumerate() {
                // A register with several writers may hold another value at each use.
                let value = |name: &str| {
                    let unknown = || arbitrary((name, self.writer(name).map_or(position, |_| 0)));
                    special(name)
                        .or_else(|| values.get(name).copied())
                        .unwrap_or_else(|| [integer(name).unwrap_or_else(unknown); 2])
                };
                let differs = |[first, second]: [i64; 2]| first != second;
                let [first, second] =
                    [0, 1].map(|side| arithmetic(instruction, |name| Some(value(name)[side])));
                match (first.zip(second), instruction.results().first()) {
                    (Some(result), Some(&register)) if self.writer(register).is_some() => {
                        is_settled &= values.insert(register, result.into()) == Some(result.into());
                    }
                    (Some(result), _) => is_shape_seen |= differs(result.into()),
                    (None, _) => is_shape_seen |= instruction.sources().into_iter().map(value).any(differs),
                }
            }
            if is_settled {
                return !is_shape_seen;
            }
        }
        false
    }

    /// Reports each `left - right >= margin` that is enough for `predicate` to be `truth`.
    fn comparisons_implying(
        &self,
        predicate: &str,
        truth: bool,
        depth: usize,
        found: &mut dyn FnMut(&str, &str, i64),
    ) {
        let Some(writer) = self.writer(predicate).filter(|_| depth < 8) else { return };
        match (writer.name(), &writer.operands()[1..]) {
            ("not", [inner]) => self.comparisons_implying(inner, !truth, depth + 1, found),
            (name @ ("or" | "and"), parts) if (name == "or") == truth => {
                parts.iter().for_each(|part| self.comparisons_implying(part, truth, depth + 1, found))
            }
            ("setp", &[a, b]) if writer.results().len() == 1 && !writer.opcode.contains(".f") => {
                let (left, right, margin) = match (writer.modifiers().next(), truth) {
                    (Some("ge"), true) | (Some("lt"), false) => (a, b, 0),
                    (Some("gt"), true) | (Some("le"), false) => (a, b, 1),
                    (Some("le"), true) | (Some("gt"), false) => (b, a, 0),
                    (Some("lt"), true) | (Some("ge"), false) => (b, a, 1),
                    _ => return,
                };
                // The compiler turns `i >= n || j >= n` into `max(i, j) >= n`.
                match self.writer(left).filter(|writer| writer.name() == "max") {
                    Some(max) => max.operands()[1..].iter().for_each(|part| found(part, right, margin)),
                    None => found(left, right, margin),
                }
            }
            _ => {}
        }
    }

    /// The axis and extent, if `left - right` is a global index less an argument, plus a number.
    fn extent(&self, entry: &Function, left: &str, right: &str, margin: i64) -> Option<(usize, Extent)> {
        let difference = |leaf: &dyn Fn(&str) -> Option<i64>| {
            let mut budget = DEEPEST;
            Some(self.evaluate(left, leaf, &mut budget)?.wrapping_sub(self.evaluate(
                right,
                leaf,
                &mut budget,
            )?))
        };
        let is_parameter = |name: &str| {
            entry.parameters.iter().any(|parameter| parameter.name == name && parameter.type_name != "b8")
        };
        let is_leaf = |name: &str| {
            is_parameter(name) || ["%tid.", "%ctaid.", "%ntid."].iter().any(|prefix| name.starts_with(prefix))
        };
        let constant = difference(&|name| is_leaf(name).then_some(0))?;
        let varying = difference(&|name| is_leaf(name).then(|| arbitrary(name)))?.wrapping_sub(constant);
        let subtracted = entry
            .parameters
            .iter()
            .enumerate()
            .map(|(index, parameter)| (Some(index), arbitrary(parameter.name.as_str())));
        subtracted.chain([(None, 0)]).find_map(|(parameter, value)| {
            let special = |register: &str, axis: &str| arbitrary(format!("%{register}.{axis}").as_str());
            let index = |axis| {
                special("ctaid", axis).wrapping_mul(special("ntid", axis)).wrapping_add(special("tid", axis))
            };
            let axis = AXES.iter().position(|axis| index(axis).wrapping_sub(value) == varying)?;
            Some((axis, Extent { parameter, offset: margin.checked_sub(constant)? }))
        })
    }

    fn evaluate(&self, name: &str, leaf: &dyn Fn(&str) -> Option<i64>, budget: &mut usize) -> Option<i64> {
        if let Some(value) = integer(name).or_else(|| leaf(name)) {
            return Some(value);
        }
        *budget = budget.checked_sub(1)?;
        let writer = self.writer(name)?;
        match writer.addresses().next() {
            Some((parameter, 0)) if writer.opcode.starts_with("ld.param") => leaf(parameter),
            _ => arithmetic(writer, |operand| self.evaluate(operand, leaf, budget)),
        }
    }
}

/// The result of an instruction that is a polynomial in its operands.
fn arithmetic(instruction: &Instruction, mut value: impl FnMut(&str) -> Option<i64>) -> Option<i64> {
    let operands = instruction.operands();
    // Conversions count as copies, because an index fits 32 bits.
    if !instruction.is_plain_integer() || operands.iter().any(|operand| operand.starts_with(['{', '['])) {
        return None;
    }
    Some(match (instruction.name(), operands.get(1..)?) {
        ("mov" | "cvt", [a]) => value(a)?,
        ("neg", [a]) => value(a)?.wrapping_neg(),
        ("not", [a]) => !value(a)?,
        ("add", [a, b]) => value(a)?.wrapping_add(value(b)?),
        ("sub", [a, b]) => value(a)?.wrapping_sub(value(b)?),
        ("mul", [a, b]) => value(a)?.wrapping_mul(value(b)?),
        ("mad", [a, b, c]) => value(a)?.wrapping_mul(value(b)?).wrapping_add(value(c)?),
        ("shl", [a, bits]) => value(a)? << integer(bits).filter(|bits| (0..16).contains(bits))?,
        _ => return None,
    })
}
