//! Local memory that is not a spill: arrays indexed at run time, the frames of calls, and the
//! scratch space of the math library.

use super::{Context, Finding, Rule, Severity, Site, WHOLE_LINE};
use crate::code::ptx::Instruction;
use crate::code::ptx::facts::{Body, Known};
use crate::code::{names, sass};
use std::collections::{BTreeMap, BTreeSet};

/// The digits of 2/π, which the reduction of huge arguments multiplies into its scratch array.
const MATH_TABLE: &str = "__cudart_i2opi";
/// The argument from which `sinf` and `cosf` take that path, as nvdisasm prints it.
const HUGE_ARGUMENT: &str = "105615";
/// In that loop, the store follows the load from the table within this many instructions.
const MATH_LOOP_LENGTH: usize = 12;

/// Choosing among fewer elements is as cheap as any other way.
const LONG_CHAIN_BYTES: i64 = 64;

const TRIGONOMETRY: &str = r"\b(?:sin|cos|tan|sincos|[jy][01n])f?\b";

/// What a register may point to.
#[derive(Clone, Default, PartialEq)]
struct Pointer {
    /// Local variables, by their offset in the function's frame.
    variables: BTreeSet<i64>,
    is_indexed: bool,
    is_math_table: bool,
}

impl Pointer {
    /// A choice between two addresses is an index too.
    fn merged(&self, other: &Self) -> Self {
        Self {
            variables: &self.variables | &other.variables,
            is_indexed: true,
            is_math_table: self.is_math_table || other.is_math_table,
        }
    }
}

#[derive(Default)]
struct Variable {
    indexed_accesses: Vec<usize>,
    /// The calls that get its address.
    calls: Vec<usize>,
    is_math_scratch: bool,
}

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let has_stack = context.row.stack_bytes != Some(0);
    if context.facts.is_none() {
        return from_machine_code(context);
    }
    let (mut findings, mut math) = (Vec::new(), Vec::new());
    for body in context.user_bodies() {
        math.extend(
            body.instructions.iter().filter(|call| {
                call.callee().is_some_and(|name| has_stack && name.contains("trig_reduction"))
            }),
        );
        let variables = variables(body);
        for (&offset, variable) in &variables {
            let end = variables.range(offset + 1..).next().map(|(&next, _)| next);
            let bytes = end.or(body.local_bytes.map(i64::from)).map(|end| end.saturating_sub(offset));
            let size = bytes.map_or(String::new(), |bytes| format!(" of {bytes} bytes"));
            if variable.is_math_scratch {
                let stores = variable.indexed_accesses.iter().map(|&at| &body.instructions[at]);
                math.extend(stores.filter(|store| context.became(store, is_local_access)).take(1));
            } else {
                let is_off_stack =
                    |&bytes: &i64| context.row.stack_bytes.is_some_and(|stack| i64::from(stack) < bytes);
                findings.extend(array(context, body, variable, &size).or_else(|| {
                    match bytes.filter(is_off_stack) {
                        Some(bytes) => select_chain(context, body, variable, bytes),
                        None => frame(context, body, variable, &size),
                    }
                }));
            }
        }
    }
    math.sort_by_key(|instruction| instruction.span.start);
    findings.extend((!math.is_empty()).then(|| math_scratch(context.sites(math, TRIGONOMETRY))));
    findings
}

fn is_local_access(instruction: &sass::Instruction) -> bool {
    matches!(instruction.name(), "LDL" | "STL" | "LD" | "ST") && !instruction.is_spill
}

fn array(context: &Context, body: &Body, variable: &Variable, size: &str) -> Option<Finding> {
    // An array that a loop fills and an index from data reads is in memory because of the read.
    let mut accesses = variable.indexed_accesses.clone();
    accesses
        .sort_by_key(|&at| (body.instructions[at].name() != "ld", std::cmp::Reverse(body.loop_depths[at])));
    let accesses = accesses.iter().map(|&at| &body.instructions[at]);
    let sites = context.sites(accesses.filter(|access| context.became(access, is_local_access)), WHOLE_LINE);
    (!sites.is_empty()).then(|| local_array(size, sites))
}

fn local_array(size: &str, sites: Vec<Site>) -> Finding {
    let message = format!("an array{size} is indexed at run time, so it lives in local memory");
    Finding::new(Rule::LocalArray, Severity::Warning, message, sites)
        .cause("registers cannot be indexed. This is not a spill, and more registers would not help.")
        .fix("make every index a constant, with #pragma unroll on loops of a fixed length, or move the array to shared memory.")
}

fn select_chain(context: &Context, body: &Body, variable: &Variable, bytes: i64) -> Option<Finding> {
    let accesses = variable.indexed_accesses.iter().map(|&at| &body.instructions[at]);
    let sites = Some(context.sites(accesses, WHOLE_LINE))
        .filter(|sites| !sites.is_empty() && bytes >= LONG_CHAIN_BYTES)?;
    let message =
        format!("an array of {bytes} bytes is indexed at run time, so each access tests every element");
    let finding = Finding::new(Rule::SelectChain, Severity::Note, message, sites)
        .cause("registers cannot be indexed. ptxas kept the array out of local memory, and picks with a comparison for each element.")
        .fix("compute only the element that is needed, or move the array to shared memory.");
    Some(finding)
}

fn frame(context: &Context, body: &Body, variable: &Variable, size: &str) -> Option<Finding> {
    let calls = variable.calls.iter().map(|&at| &body.instructions[at]);
    // The buffer of printf's arguments belongs to that rule.
    let calls: Vec<_> = calls
        .filter(|call| call.callee().is_some_and(|name| name != "vprintf" && !sass::is_helper(name)))
        .collect();
    let callee = names::short(calls.first()?.callee()?);
    let callee = if callee.starts_with('%') { "a function pointer".into() } else { callee };
    let message = format!("a variable{size} lives in local memory, because {callee} gets its address");
    let finding =
        Finding::new(Rule::CallFrame, Severity::Note, message, context.sites(calls, &regex::escape(&callee)))
            .cause("the call is not inlined, and a register has no address. This is not a spill.")
            .fix("pass and return values instead of pointers or references, or let the function be inlined.");
    Some(finding)
}

fn math_scratch(sites: Vec<Site>) -> Finding {
    Finding::new(Rule::MathScratch, Severity::Note, "a trigonometric function keeps scratch space on the stack", sites)
        .cause("it reduces huge arguments in local memory. Ordinary arguments never go there, but the path takes registers. This is not a spill.")
        .fix("usually none is needed. sinpi, cospi and sincospi have no such path, nor have the less exact __sinf and __cosf.")
}

fn variables(body: &Body) -> BTreeMap<i64, Variable> {
    let pointers = body.solve(derive, Pointer::merged);
    let mut variables: BTreeMap<i64, Variable> = BTreeMap::new();
    let (mut last_table_load, mut arguments) = (None, BTreeSet::new());
    for (at, instruction) in body.instructions.iter().enumerate() {
        if instruction.name() == "call" {
            for offset in std::mem::take(&mut arguments) {
                variables.entry(offset).or_default().calls.push(at);
            }
        } else if instruction.opcode.starts_with("st.param") {
            arguments.extend(
                instruction
                    .sources()
                    .iter()
                    .filter_map(|name| pointers.get(name))
                    .flat_map(|to| &to.variables),
            );
        } else if let Some(pointer) = instruction.addresses().find_map(|(base, _)| pointers.get(base)) {
            last_table_load = pointer.is_math_table.then_some(at).or(last_table_load);
            for &offset in &pointer.variables {
                let variable = variables.entry(offset).or_default();
                variable.indexed_accesses.extend(pointer.is_indexed.then_some(at));
                variable.is_math_scratch |= instruction.name() == "st"
                    && last_table_load.take().is_some_and(|load| at - load <= MATH_LOOP_LENGTH);
            }
        }
    }
    variables
}

/// nvcc takes each variable's address by adding its offset to `%SP` or `%SPL`.
fn derive(known: &Known<Pointer>, instruction: &Instruction) -> Option<Pointer> {
    let sources = instruction.sources();
    if let ("add", [_, "%SP" | "%SPL", offset]) = (instruction.name(), instruction.operands().as_slice()) {
        return Some(Pointer { variables: [offset.parse().ok()?].into(), ..Pointer::default() });
    }
    if sources.iter().any(|name| name.starts_with(MATH_TABLE)) {
        return Some(Pointer { is_math_table: true, ..Pointer::default() });
    }
    if !matches!(instruction.name(), "add" | "sub" | "mad" | "mov" | "cvt" | "cvta" | "or" | "selp") {
        return None;
    }
    let pointer =
        sources.iter().filter_map(|name| known.get(name)).cloned().reduce(|all, next| all.merged(&next))?;
    Some(Pointer { is_indexed: pointer.is_indexed || sources.len() > 1, ..pointer })
}

/// Without PTX, an address that is not the stack pointer plus a constant shows an index. It is
/// the user's unless the kernel also has math scratch.
fn from_machine_code(context: &Context) -> Vec<Finding> {
    let code = context.located.code;
    let has_math = code.routines.iter().any(|routine| routine.name.contains("trig_reduction"))
        || code.instructions.iter().any(|compare| compare.operands.contains(HUGE_ARGUMENT));
    let is_indexed = |&at: &usize| {
        let access = &code.instructions[at];
        let is_fixed = access.operands.contains("[R1]") || access.operands.contains("[R1+0x");
        matches!(access.name(), "LDL" | "STL") && !is_fixed && (has_math || access.routine == 0)
    };
    let places: BTreeSet<_> =
        (0..code.instructions.len()).filter(is_indexed).map(|at| context.located.place(at)).collect();
    let sites = |pattern| places.iter().map(|&place| context.site(place, pattern)).collect();
    let finding =
        || if has_math { math_scratch(sites(TRIGONOMETRY)) } else { local_array("", sites(WHOLE_LINE)) };
    Vec::from_iter((!places.is_empty()).then(finding))
}
