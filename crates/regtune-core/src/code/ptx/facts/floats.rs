//! Which loads read floating-point numbers. Newer toolkits write most loads without a type, so what
//! is done with a value decides.

use super::{Body, Facts, Origin};
use crate::code::ptx::Instruction;
use std::collections::BTreeMap;

/// The size of a floating-point number: 4 or 8.
pub type FloatBytes = u32;

/// A value is followed through this many copies.
const MOST_COPIES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Treatment {
    /// It is only moved or stored.
    Neutral,
    Float,
    Integer,
}

fn is_float(instruction: &Instruction) -> bool {
    let source_type = instruction.modifiers().last();
    matches!(source_type, Some("f32" | "f64")) || instruction.name() != "cvt" && instruction.has("f32x2")
}

impl Body<'_> {
    /// For each element of the load at `at`, its size and whether it is a floating-point number.
    pub fn loaded_elements(&self, at: usize) -> Vec<(u32, bool)> {
        let load = &self.instructions[at];
        let registers = load.results();
        let bytes = load.access_bytes().unwrap_or(0) / registers.len().max(1) as u32;
        let declared = if is_float(load) { Treatment::Float } else { Treatment::Neutral };
        let is_number = |register| self.treatment(register, MOST_COPIES).max(declared) == Treatment::Float;
        registers.into_iter().map(|register| (bytes, matches!(bytes, 4 | 8) && is_number(register))).collect()
    }

    fn treatment(&self, register: &str, copies: usize) -> Treatment {
        let by_reader = |&at: &usize| {
            let reader = &self.instructions[at];
            match reader.name() {
                _ if reader.addresses().any(|(base, _)| base == register) => Treatment::Integer,
                "mov" | "selp" if copies > 0 => {
                    let onward =
                        reader.results().into_iter().map(|result| self.treatment(result, copies - 1));
                    onward.max().unwrap_or(Treatment::Neutral)
                }
                "mov" | "selp" | "st" | "shfl" => Treatment::Neutral,
                _ if is_float(reader) => Treatment::Float,
                _ => Treatment::Integer,
            }
        };
        self.readers(register).iter().map(by_reader).max().unwrap_or(Treatment::Neutral)
    }
}

impl<'a> Facts<'a> {
    /// Whether the compiler could round anything in another way.
    pub fn computes_with_floats(&self) -> bool {
        let mut instructions = self.bodies.iter().flat_map(|body| &body.instructions);
        instructions.any(|own| {
            let has_float_type =
                own.modifiers().any(|modifier| modifier.starts_with('f') || modifier.starts_with("bf"));
            has_float_type && matches!(own.name(), "add" | "sub" | "mul" | "fma" | "mad" | "div")
        })
    }

    /// Whether it makes floats from textures, or from integers or halves that it loads. Those cannot be perturbed.
    pub fn converts_loaded_data(&self) -> bool {
        self.bodies.iter().any(|body| {
            let is_loaded = body.solve(
                |known, own| {
                    let is_load =
                        matches!(own.name(), "ld" | "ldu") && !(own.has("param") && body.function.is_entry);
                    (is_load || own.sources().iter().any(|name| known.contains_key(name))).then_some(())
                },
                |_, _| (),
            );
            body.instructions.iter().any(|own| {
                let makes_float = own.name() == "cvt" && !is_float(own) && (own.has("f32") || own.has("f64"));
                matches!(own.name(), "tex" | "tld4" | "suld")
                    || makes_float && own.sources().iter().any(|name| is_loaded.contains_key(name))
            })
        })
    }

    /// The `__constant__` variables from which it reads only floating-point numbers of one size.
    pub fn float_constants(&self) -> Vec<(&'a str, FloatBytes)> {
        let mut sizes: BTreeMap<&str, Option<FloatBytes>> = BTreeMap::new();
        for load in self.accesses.iter().filter(|access| access.instruction.has("const")) {
            let body =
                self.bodies.iter().find(|body| body.function.name == load.function).expect("it is from one");
            for (bytes, is_float) in body.loaded_elements(load.at) {
                for origin in &load.origins {
                    if let Origin::Variable(name) = origin {
                        sizes
                            .entry(name)
                            .or_insert(Some(bytes))
                            .take_if(|known| !is_float || *known != bytes);
                    }
                }
            }
        }
        sizes.into_iter().filter_map(|(name, bytes)| Some((name, bytes?))).collect()
    }
}
