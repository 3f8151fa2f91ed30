//! Which parameters and variables a kernel's memory accesses go through.

use super::Facts;
use super::body::{Body, Known};
use crate::code::ptx::{Effects, Instruction};
use std::collections::BTreeSet;

/// Where an address may come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin<'a> {
    Parameter(usize),
    Variable(&'a str),
    Stack,
    /// 64 bits that were read from memory.
    Memory,
    /// The same, once they are converted to a global address, and so are no mere index.
    StoredPointer,
    /// It may be any of the kernel's pointers: it went through a call, or was put together from bits.
    Unknown,
}

type Origins<'a> = BTreeSet<Origin<'a>>;

pub struct Access<'a> {
    pub instruction: Instruction<'a>,
    /// The function that has it, and its place there.
    pub(super) function: &'a str,
    pub(super) at: usize,
    pub writes: bool,
    /// Never empty.
    pub origins: Origins<'a>,
    /// Its address is a pointer that was read from memory, rather than a known one plus an index from there.
    follows_stored_pointer: bool,
}

pub struct PointerUse<'a> {
    /// Parameters that something may be written through.
    pub written: BTreeSet<usize>,
    /// It reaches memory through pointers that it read from memory, which may point anywhere.
    pub follows_stored_pointers: bool,
    /// The kernel's own plain global loads that go only through parameters that are never written.
    pub read_only_loads: Vec<&'a Instruction<'a>>,
}

pub(super) fn of<'a>(body: &Body<'a>) -> Vec<Access<'a>> {
    let known = body.solve(|known, instruction| derive(body, known, instruction), |old, new| old | new);
    let mut accesses = Vec::new();
    for (at, instruction) in body.instructions.iter().enumerate() {
        let is_addressed = instruction.may_access_global()
            || instruction.has("global")
            || instruction.has("const")
            || instruction.name() == "wmma";
        // A copy's last address is its source.
        let Some((base, _)) = instruction.addresses().last().filter(|_| is_addressed) else { continue };
        let mut origins = origins_of(body, &known, base);
        // Without a space, the compiler itself did not know where the pointer is from.
        let is_generic = !instruction.has("global") && !instruction.has("const");
        let follows_stored_pointer = origins.contains(&Origin::StoredPointer)
            || origins.contains(&Origin::Memory) && (is_generic || origins.len() == 1);
        if origins.is_empty() {
            origins.insert(Origin::Unknown);
        }
        let writes = body.effects[at].contains(Effects::WRITES);
        let (instruction, function) = (instruction.clone(), body.function.name.as_str());
        accesses.push(Access { instruction, function, at, writes, origins, follows_stored_pointer });
    }
    accesses
}

fn origins_of<'a>(body: &Body<'a>, known: &Known<Origins<'a>>, name: &'a str) -> Origins<'a> {
    if !body.writers(name).is_empty() {
        return known.get(name).cloned().unwrap_or_default();
    }
    let origin = match body.function.parameters.iter().position(|parameter| parameter.name == name) {
        Some(index) if body.function.is_entry => Origin::Parameter(index),
        Some(_) => Origin::Unknown,
        None if name.starts_with("__local_depot") => Origin::Stack,
        None if name.starts_with('%') => return Origins::new(),
        None => Origin::Variable(name),
    };
    [origin].into()
}

/// Follows the operations that keep a pointer a pointer.
fn derive<'a>(
    body: &Body<'a>,
    known: &Known<Origins<'a>>,
    instruction: &Instruction<'a>,
) -> Option<Origins<'a>> {
    if !instruction.opcode.ends_with("64") && !instruction.has("wide") {
        return None;
    }
    let of = |names: &[&'a str]| -> Origins {
        names.iter().flat_map(|name| origins_of(body, known, name)).collect()
    };
    let sources = instruction.sources();
    let mut origins = match instruction.name() {
        "ld" if instruction.has("param") => {
            let returned =
                |origin| if matches!(origin, Origin::Variable(_)) { Origin::Unknown } else { origin };
            of(&sources).into_iter().map(returned).collect()
        }
        "ld" | "ldu" | "atom" => [Origin::Memory].into(),
        "mad" => of(&[instruction.operands().pop().filter(|added| added.starts_with('%'))?]),
        "mul" | "shl" | "shr" | "div" | "rem" | "setp" => return None,
        _ => of(&sources),
    };
    if instruction.opcode.starts_with("cvta.to.global") {
        if origins.contains(&Origin::Memory) {
            origins.insert(Origin::StoredPointer);
        } else if origins.is_empty() && sources.iter().all(|name| is_made_of_bits(body, name)) {
            origins.insert(Origin::Unknown);
        }
    }
    Some(origins)
}

fn is_made_of_bits(body: &Body, register: &str) -> bool {
    let mut writers = body.writers(register).iter().map(|&at| body.instructions[at].name());
    writers.any(|name| matches!(name, "mul" | "shl" | "shr" | "cvt" | "mov" | "or"))
}

impl Access<'_> {
    pub fn parameters(&self) -> impl Iterator<Item = usize> {
        self.origins
            .iter()
            .filter_map(|origin| if let Origin::Parameter(index) = origin { Some(*index) } else { None })
    }

    /// A load that says nothing of caches or order.
    fn is_plain_load(&self) -> bool {
        let is_type =
            |modifier: &str| modifier.ends_with(|c: char| c.is_ascii_digit()) && !modifier.starts_with('L');
        self.instruction.opcode.starts_with("ld.global.") && self.instruction.modifiers().skip(1).all(is_type)
    }
}

impl Facts<'_> {
    /// The accesses to `__device__` variables that a write through a pointer could be reordered with.
    pub fn accesses_to_variables(&self) -> impl Iterator<Item = &Access<'_>> {
        let is_variable =
            |origin: &Origin| self.module.variables.iter().any(|own| *origin == Origin::Variable(&own.name));
        let may_change = |access: &&Access| !access.instruction.has("const") && !access.instruction.has("nc");
        self.accesses.iter().filter(may_change).filter(move |access| access.origins.iter().any(is_variable))
    }

    pub fn pointer_use(&self) -> PointerUse<'_> {
        let is_unseen = self.effects.contains(Effects::UNKNOWN);
        let stores = || self.accesses.iter().filter(|access| access.writes);
        let is_anywhere =
            |store: &Access| store.follows_stored_pointer || store.origins.contains(&Origin::Unknown);
        let written: BTreeSet<usize> = if is_unseen || stores().any(is_anywhere) {
            (0..self.entry.parameters.len()).collect()
        } else {
            stores().flat_map(Access::parameters).collect()
        };
        let is_read_only = |load: &&Access| {
            let is_known = !is_anywhere(load) && load.parameters().next().is_some();
            load.is_plain_load() && is_known && load.parameters().all(|index| !written.contains(&index))
        };
        PointerUse {
            read_only_loads: self
                .accesses
                .iter()
                .filter(is_read_only)
                .map(|load| &load.instruction)
                .collect(),
            follows_stored_pointers: is_unseen || self.accesses.iter().any(|own| own.follows_stored_pointer),
            written,
        }
    }
}
