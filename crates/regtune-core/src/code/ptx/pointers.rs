//! Which parameters a kernel's memory accesses go through.

use super::{Function, Instruction, Module};
use std::collections::{BTreeSet, HashMap};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Parameter(usize),
    /// A variable.
    Symbol,
    /// The result of a call, which may be any pointer that the callee was given.
    Returned,
    /// 64 bits that were read from memory.
    Memory,
}

pub struct PointerUse<'a> {
    /// Parameters that something may be written through.
    pub written: BTreeSet<usize>,
    /// It reaches memory through pointers that it read from memory, which may point anywhere.
    pub follows_stored_pointers: bool,
    /// Its threads may hand data to each other through what they write.
    pub synchronises: bool,
    /// The kernel's own plain global loads that go only through parameters that are never written.
    pub read_only_loads: Vec<Instruction<'a>>,
}

impl Module {
    pub fn pointer_use(&self, entry: &Function) -> PointerUse<'_> {
        let mut used = PointerUse {
            written: BTreeSet::new(),
            follows_stored_pointers: false,
            synchronises: false,
            read_only_loads: Vec::new(),
        };
        let mut loads = Vec::new();
        for function in self.reachable(entry) {
            let instructions: Vec<Instruction> = self.instructions(function).collect();
            let origins = origins(function, &instructions);
            let of = |name: &str| origins_of(&origins, name);
            for instruction in instructions {
                if instruction.opcode.starts_with("cvta.to.global") {
                    used.follows_stored_pointers |=
                        instruction.sources().iter().any(|source| of(source).contains(&Origin::Memory));
                }
                // Bulk copies and matrix stores name global memory too.
                let is_access = instruction.may_access_global()
                    || instruction.has("global")
                    || instruction.name() == "wmma";
                let base: BTreeSet<Origin> =
                    instruction.addresses().filter(|_| is_access).flat_map(|(base, _)| of(base)).collect();
                used.follows_stored_pointers |= base.iter().eq([&Origin::Memory]);
                let parameters = base.iter().filter_map(|origin| {
                    if let Origin::Parameter(index) = origin { Some(*index) } else { None }
                });
                let (parameters, is_load) =
                    (parameters.collect::<BTreeSet<_>>(), matches!(instruction.name(), "ld" | "ldu"));
                // Pointers are not followed into calls or out of them, so those may be any of the kernel's.
                let is_unknown =
                    base.contains(&Origin::Returned) || !function.is_entry && !parameters.is_empty();
                used.synchronises |=
                    matches!(instruction.name(), "bar" | "barrier" | "mbarrier" | "membar" | "fence")
                        || instruction.has("sync")
                        || instruction.has("volatile");
                match (is_load, is_unknown) {
                    (true, false) => loads.push((parameters, instruction)),
                    (true, true) => {}
                    (false, false) => used.written.extend(parameters),
                    (false, true) => used.written.extend(0..entry.parameters.len()),
                }
            }
        }
        // Code that cannot be seen may do anything.
        if self.foreign_callees(entry).next().is_some() {
            used.written.extend(0..entry.parameters.len());
            (used.follows_stored_pointers, used.synchronises) = (true, true);
        }
        let is_read_only =
            |parameters: &BTreeSet<usize>| !parameters.is_empty() && parameters.is_disjoint(&used.written);
        let is_plain = |load: &Instruction| {
            load.opcode.starts_with("ld.global.")
                && load.modifiers().skip(1).all(|modifier| {
                    modifier.ends_with(|c: char| c.is_ascii_digit()) && !modifier.starts_with('L')
                })
        };
        used.read_only_loads = loads
            .into_iter()
            .filter(|(parameters, load)| is_read_only(parameters) && is_plain(load))
            .map(|(_, load)| load)
            .collect();
        used
    }

    /// Whether the kernel stores any 64-bit value outside its own stack.
    pub fn stores_64_bits(&self, entry: &Function) -> bool {
        let mut instructions =
            self.reachable(entry).into_iter().flat_map(|function| self.instructions(function));
        instructions.any(|store| {
            store.may_access_global()
                && !store.name().starts_with("ld")
                && (store.has("f64") || store.has("b64"))
        })
    }
}

type Origins<'a> = HashMap<&'a str, BTreeSet<Origin>>;

fn origins_of(origins: &Origins, name: &str) -> BTreeSet<Origin> {
    origins
        .get(name)
        .cloned()
        .unwrap_or_else(|| (!name.starts_with('%')).then_some(Origin::Symbol).into_iter().collect())
}

/// What each register may be derived from, by operations that keep a pointer a pointer.
fn origins<'a>(function: &'a Function, instructions: &[Instruction<'a>]) -> Origins<'a> {
    let parameters = function.parameters.iter().enumerate();
    let mut origins: Origins = parameters
        .map(|(index, parameter)| (parameter.name.as_str(), BTreeSet::from([Origin::Parameter(index)])))
        .collect();
    let wide: Vec<&Instruction> = instructions
        .iter()
        .filter(|instruction| instruction.opcode.ends_with("64") || instruction.has("wide"))
        .collect();
    loop {
        let mut changed = false;
        for instruction in &wide {
            let from = |names: &[&str]| -> BTreeSet<Origin> {
                names.iter().flat_map(|name| origins_of(&origins, name)).collect()
            };
            let derived: BTreeSet<Origin> = match instruction.name() {
                "ld" if instruction.has("param") => match from(&instruction.sources()) {
                    own if own == BTreeSet::from([Origin::Symbol]) => BTreeSet::from([Origin::Returned]),
                    own => own,
                },
                "ld" | "ldu" | "atom" => BTreeSet::from([Origin::Memory]),
                "mad" => from(
                    &instruction
                        .operands()
                        .last()
                        .filter(|last| last.starts_with('%'))
                        .into_iter()
                        .copied()
                        .collect::<Vec<_>>(),
                ),
                "mul" | "shl" | "shr" | "div" | "rem" | "setp" => continue,
                _ => from(&instruction.sources()),
            };
            for result in instruction.results() {
                let known = origins.entry(result).or_default();
                changed |= !derived.is_subset(known);
                known.extend(&derived);
            }
        }
        if !changed {
            return origins;
        }
    }
}
