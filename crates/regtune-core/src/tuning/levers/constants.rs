//! A fast path for scalar arguments that never changed during the run.
//!
//! The kernel's body becomes a lambda that is inlined twice: with the constants, behind a check of
//! the arguments, and with the arguments themselves. So other values still give the right result.

use super::{Context, KernelSource, Offer};
use crate::code::ptx::{Edits, Function, Module};
use crate::code::source::{EditSet, Parameter, SourceFile};
use crate::tuning::settings::{Edit, Lever, Settings};

/// Words that make up a type which a number converts to by itself.
const ARITHMETIC: [&str; 11] =
    ["const", "signed", "unsigned", "bool", "char", "short", "int", "long", "float", "double", "std"];

pub fn offer(context: &Context) -> Offer {
    let values = context.arguments.iter().flat_map(|arguments| arguments.constant.iter().enumerate());
    let constants: Vec<(Edit, bool)> =
        values.filter_map(|(parameter, value)| constant(context, parameter, value.as_ref()?)).collect();
    // Sizes and counts fix loops and indices, and are likelier to be the same in the next run.
    let integers: Settings =
        constants.iter().filter(|(_, is_float)| !is_float).map(|(edit, _)| edit.clone()).collect();
    let all: Settings = constants.into_iter().map(|(edit, _)| edit).collect();
    Offer::new(Lever::Constants, [all, integers]).hindered(context.source.err())
}

/// The edit for one argument, if it is a number that the kernel reads, and whether it is a float.
fn constant(context: &Context, parameter: usize, bytes: &[u8]) -> Option<(Edit, bool)> {
    let declared = context.entry.parameters.get(parameter)?;
    context.ptx.instructions(context.entry).find(|load| load.sources().contains(&declared.name.as_str()))?;
    if let Ok(source) = context.source {
        let parameters = source.file.parameters(&source.definition);
        let own = parameters
            .get(parameter)
            .filter(|_| parameters.len() == context.entry.parameters.len())?
            .as_ref()?;
        if own.declaration.clone().any(|token| matches!(source.file.word(token), "*" | "__grid_constant__")) {
            return None;
        }
    }
    let mut padded = [0; 8];
    padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
    let value = u64::from_le_bytes(padded);
    let literal = match declared.type_name.as_str() {
        // Zero would also let -0.0 through, and not-a-number nothing.
        "f32" => format!("{:?}f", Some(f32::from_bits(value as u32)).filter(|float| float.is_normal())?),
        "f64" => format!("{:?}", Some(f64::from_bits(value)).filter(|float| float.is_normal())?),
        // Larger 64-bit values are pointers or seeds, and whether a top bit is a sign is not known.
        "u8" | "u16" | "u32" | "u64" | "s8" | "s16" | "s32" | "s64"
            if value < 1 << (8 * bytes.len() - 1).min(32) =>
        {
            value.to_string()
        }
        _ => return None,
    };
    let is_float = declared.type_name.starts_with('f');
    Some((Edit::Constant { parameter, name: context.parameter_name(parameter), value, literal }, is_float))
}

/// With `never_taken`, the check fails for the recorded arguments, so that the general path can be timed.
pub fn write(source: &KernelSource, settings: &Settings, condition: &str, never_taken: bool) -> EditSet {
    let KernelSource { file, definition, .. } = source;
    let parameters = file.parameters(definition);
    let (mut declarations, mut names, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for edit in settings.edits() {
        if let Edit::Constant { parameter, name, literal, .. } = edit
            && let Some(Some(parameter)) = parameters.get(*parameter)
        {
            declarations.push(file.text(parameter.declaration.clone()));
            names.push(name.as_str());
            values.push(if is_arithmetic(file, parameter) {
                literal.clone()
            } else {
                format!("decltype({name})({literal})")
            });
        }
    }
    if names.is_empty() {
        return EditSet::default();
    }
    let body = file.unused_name("body");
    let mut checks: Vec<String> =
        names.iter().zip(&values).map(|(name, value)| format!("{name} == {value}")).collect();
    if never_taken {
        checks[0] = checks[0].replacen("==", "!=", 1);
    }
    let indent = source.body_indent();
    let opening =
        format!("{indent}auto {body} = [&]({}) __attribute__((always_inline)) {{", declarations.join(", "));
    let closing = format!(
        "{indent}}};\n#if {condition}\n{indent}// The same code, compiled for the usual arguments.\n\
         {indent}if ({}) return {body}({});\n#endif\n{indent}{body}({});",
        checks.join(" && "),
        values.join(", "),
        names.join(", ")
    );
    file.wrap_body(definition, &opening, &closing)
}

fn is_arithmetic(file: &SourceFile, parameter: &Parameter) -> bool {
    let is_number_word = |word: &str| {
        ARITHMETIC.contains(&word)
            || word == "::"
            || word == "size_t"
            || word.contains("int") && word.ends_with("_t")
    };
    (parameter.declaration.start..parameter.name).all(|token| is_number_word(file.word(token)))
}

/// Substitutes the values outright, so it leaves out the cost of the check and of the second path.
pub fn estimate(edits: &mut Edits, module: &Module, entry: &Function, settings: &Settings) {
    for edit in settings.edits() {
        let Edit::Constant { parameter, value, .. } = edit else { continue };
        let loads = module.instructions(entry).filter(|load| {
            load.opcode.starts_with("ld.param")
                && load.addresses().eq([(entry.parameters[*parameter].name.as_str(), 0)])
        });
        for load in loads {
            let register = load.results().concat();
            // A load may widen its value, so the register decides the width.
            let bits = if register.starts_with("%rd") {
                64
            } else if register.starts_with("%rs") {
                16
            } else {
                8 * load.access_bytes().unwrap_or(4).max(4)
            };
            edits.replace(load.span.clone(), format!("{} mov.b{bits} {register}, {value:#x};", load.guard));
        }
    }
}
