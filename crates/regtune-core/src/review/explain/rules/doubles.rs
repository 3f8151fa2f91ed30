//! Float expressions that a literal without `f` turned into double precision.

use super::{Context, Finding, Rule, Severity};
use crate::code::names::is_in_word;
use crate::code::ptx::facts::Body;
use crate::code::ptx::{Edits, Instruction};
use std::collections::BTreeSet;

const LITERAL: &str = r"(?:\b\d+\.\d+|\B\.\d+|\b\d+)[eE][+-]?\d+\b|\d*\.\d+\b|\b\d+\.\B|\bM_[A-Z0-9_]+\b";
const ARITHMETIC: [&str; 8] = ["add", "sub", "mul", "fma", "div", "min", "max", "setp"];
/// These have a float twin with the same modifiers.
const REWRITABLE: [&str; 7] = ["mov", "cvt", "neg", "abs", "selp", "sqrt", "rcp"];

/// Instructions that hand double values to each other.
struct Expression<'a> {
    body: &'a Body<'a>,
    members: BTreeSet<usize>,
    registers: BTreeSet<&'a str>,
}

pub(super) fn findings(context: &Context) -> Vec<Finding> {
    let mut promoted: Vec<Expression> = context.user_bodies().flat_map(expressions).collect();
    promoted.retain(|expression| expression.is_accidental(context));
    let is_double = |own: &crate::code::sass::Instruction| own.name().starts_with('D') || own.has("F64");
    let uses = promoted.iter().flat_map(Expression::instructions);
    let sites = context.sites(uses.filter(|own| has_literal(own) && context.became(own, is_double)), LITERAL);
    if sites.is_empty() {
        return Vec::new();
    }
    let is_simple = |own: &Instruction| ARITHMETIC.contains(&own.name()) || REWRITABLE.contains(&own.name());
    let can_rewrite =
        promoted.iter().flat_map(Expression::instructions).all(|own| is_simple(own) && own.has("f64"));
    let rewrite =
        |edits: &mut Edits| promoted.iter().for_each(|expression| expression.rewrite_as_float(edits));
    let finding = Finding::new(Rule::DoubleLiteral, Severity::Warning, "a double literal promotes float code", sites)
        .cause("the floats are converted to double and back. A double takes two registers, and most GPUs compute it up to 64 times slower.")
        .fix("add the suffix f, as in 0.1f. The last bits of the result can change.")
        .effect(can_rewrite.then(|| context.effect_of_edits("with float literals", rewrite)).flatten());
    vec![finding]
}

fn has_literal(instruction: &Instruction) -> bool {
    ARITHMETIC.contains(&instruction.name())
        && instruction.operands().iter().any(|operand| operand.starts_with("0d"))
}

/// The registers in which an instruction has doubles.
fn double_registers<'a>(instruction: &Instruction<'a>) -> Vec<&'a str> {
    let (results, mut sources) = (instruction.results(), instruction.sources());
    let types: Vec<&str> = instruction.modifiers().collect();
    match (instruction.name(), types.as_slice()) {
        ("cvt", [.., "f64", "f64"]) => [results, sources].concat(),
        ("cvt", [.., "f64", _]) => results,
        ("cvt" | "setp" | "testp", [.., "f64"]) => sources,
        ("ld", _) => results,
        ("st", _) => sources.split_off(1.min(sources.len())),
        ("selp", _) => {
            [results, sources.into_iter().filter(|name| !name.starts_with("%p")).collect()].concat()
        }
        // The math library takes doubles apart into words.
        ("mov", _) if results.len() > 1 => sources,
        ("mov", _) if sources.len() > 1 => results,
        _ => [results, sources].concat(),
    }
}

fn expressions<'a>(body: &'a Body<'a>) -> Vec<Expression<'a>> {
    let (mut found, mut seen) = (Vec::new(), vec![false; body.instructions.len()]);
    for start in (0..seen.len()).filter(|&at| has_literal(&body.instructions[at])) {
        let mut expression = Expression { body, members: BTreeSet::new(), registers: BTreeSet::new() };
        let mut pending = vec![start];
        while let Some(at) = pending.pop() {
            if std::mem::replace(&mut seen[at], true) {
                continue;
            }
            expression.members.insert(at);
            for register in double_registers(&body.instructions[at]) {
                if expression.registers.insert(register) {
                    pending.extend(body.writers(register).iter().chain(body.readers(register)));
                }
            }
        }
        found.extend((!expression.members.is_empty()).then_some(expression));
    }
    found
}

impl<'a> Expression<'a> {
    fn instructions(&self) -> impl Iterator<Item = &'a Instruction<'a>> {
        self.members.iter().map(|&at| &self.body.instructions[at])
    }

    /// Floats go in and come out, and nothing shows that the author wanted doubles: none is loaded,
    /// stored, summed in a loop or named in the source.
    fn is_accidental(&self, context: &Context) -> bool {
        let has =
            |types: &str| self.instructions().any(|own| own.name() == "cvt" && own.opcode.ends_with(types));
        let is_float = has(".f64.f32") || has(".f32.f64") && (has(".f64.s32") || has(".f64.u32"));
        let is_in_memory = |own: &Instruction| {
            let is_argument =
                own.addresses().any(|(base, _)| base.starts_with("param") || base.starts_with("retval"));
            matches!(own.name(), "ld" | "st" | "atom" | "red") && !is_argument
        };
        let is_carried = |register: &&str| {
            let (writers, readers) = (self.body.writers(register), self.body.readers(register));
            writers.last().zip(readers.first()).is_some_and(|(writer, reader)| writer >= reader)
        };
        let names_double = |own: &Instruction| {
            let text = context.place(own).and_then(|place| context.subject.sources.text(place));
            let code = text.and_then(|text| text.split("//").next()).unwrap_or_default();
            code.split(|c| !is_in_word(c)).any(|word| word == "double")
        };
        is_float
            && !self.instructions().any(|own| is_in_memory(own) || names_double(own))
            && !self.registers.iter().any(is_carried)
    }

    fn rewrite_as_float(&self, edits: &mut Edits) {
        let renamed = |register: &str| format!("%regtune_{}", register.trim_start_matches('%'));
        let declarations =
            self.registers.iter().map(|register| format!(".reg .f32 {};\n", renamed(register)));
        edits.insert(self.body.instructions[0].span.start, declarations.collect());
        for instruction in self.instructions() {
            let operand = |text: &str| match text
                .strip_prefix("0d")
                .and_then(|bits| u64::from_str_radix(bits, 16).ok())
            {
                Some(bits) => format!("0f{:08X}", (f64::from_bits(bits) as f32).to_bits()),
                None if self.registers.contains(text) => renamed(text),
                None => text.into(),
            };
            let is_width_change = instruction.name() == "cvt" && instruction.has("f32");
            let opcode =
                if is_width_change { "mov.f32".into() } else { instruction.opcode.replace("f64", "f32") };
            let operands: Vec<String> = instruction.operands().into_iter().map(operand).collect();
            edits.replace(
                instruction.span.clone(),
                format!("{} {opcode} {};", instruction.guard, operands.join(", ")),
            );
        }
    }
}
