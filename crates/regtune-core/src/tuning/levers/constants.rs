//! A fast path for scalar arguments that never changed during the run.
//!
//! The kernel's body becomes a lambda that is inlined twice: with the constants, behind a check of
//! the arguments, and with the arguments themselves. So other values still give the right result.

use crate::code::source::{Parameter, SourceFile};
use crate::tuning::rules::templates;
use crate::tuning::write::conditions;
use crate::tuning::{
    Assembly, Choice, Edit, Hindrance, Info, Kernel, KernelSource, Lever, Offer, Plan, Settings, Stage,
};

/// Words that make up a type which a number converts to by itself.
const ARITHMETIC: [&str; 11] =
    ["const", "signed", "unsigned", "bool", "char", "short", "int", "long", "float", "double", "std"];

pub struct Constants;

impl Lever for Constants {
    fn info(&self) -> &'static Info {
        &const { Info { price: 1.02, is_general: false, ..Info::new("constants", "constants", Stage::Source) } }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        let values = kernel.arguments.iter().flat_map(|arguments| arguments.constant.iter().enumerate());
        let constants: Vec<(Edit, bool)> =
            values.filter_map(|(parameter, value)| constant(kernel, parameter, value.as_ref()?)).collect();
        // Sizes and counts fix loops and indices, and are likelier to be the same in the next run.
        let integers: Settings =
            constants.iter().filter(|(_, is_float)| !is_float).map(|(edit, _)| edit.clone()).collect();
        let all: Settings = constants.into_iter().map(|(edit, _)| edit).collect();
        Offer::new([all, integers])
            .hindered(kernel.source.err())
            .hindered(kernel.rules.hidden.parameters.then_some("a macro may give it other parameters"))
            .hindered(
                kernel
                    .rules
                    .hidden
                    .own_name_out_of_reach
                    .then_some("it uses its own name, which a lambda would change"),
            )
            .hindered(templates::in_kernel(kernel).err().map(|own| own.0))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let source @ KernelSource { file, definition, .. } = kernel.source?;
        let parameters = file.parameters(definition);
        let (mut declarations, mut names, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for choice in choices {
            let Choice::Argument { parameter, name, literal, .. } = choice else { continue };
            let parameter =
                parameters.get(*parameter).and_then(Option::as_ref).ok_or("its parameters have changed")?;
            declarations.push(file.text(parameter.declaration.clone()));
            names.push(name.as_str());
            values.push(if is_arithmetic(file, parameter) {
                literal.clone()
            } else {
                format!("decltype({name})({literal})")
            });
        }
        let mut checks = Vec::from_iter(templates::write_in_kernel(kernel, plan)?);
        checks.extend(names.iter().zip(&values).map(|(name, value)| format!("{name} == {value}")));
        let (check, condition) = (plan.guard(checks.join(" && ")), conditions::on_measured_gpu(kernel));
        let [declarations, names, values] = [declarations.join(", "), names.join(", "), values.join(", ")];
        let (body, indent) = (file.unused_name("body"), source.body_indent());
        let opening = format!(
            "{}{indent}auto {body} = [&]({declarations})\n#ifndef _MSC_VER\n{indent}__attribute__((always_inline))\n#endif\n{indent}{{",
            keep_function_name(source, plan)?
        );
        let closing = format!(
            "{indent}}};\n#if {condition}\n{indent}// The same code, compiled for the usual arguments.\n\
             {indent}if ({check}) return {body}({values});\n#endif\n{indent}{body}({names});"
        );
        plan.edit(file.wrap_body(definition, &opening, &closing))
    }

    fn estimate(&self, choices: &[&Choice], assembly: &mut Assembly) {
        // The values are substituted outright, which leaves out the cost of the check and of the second path.
        for choice in choices {
            if let Choice::Argument { parameter, value, .. } = **choice {
                substitute(assembly, parameter, value);
            }
        }
    }

    fn describe(&self, choice: &Choice) -> String {
        let Choice::Argument { name, literal, .. } = choice else { return String::new() };
        format!("{name} == {literal}")
    }
}

/// In a lambda, `__func__` is "operator()". Returns the line that saves the kernel's own.
fn keep_function_name(source: &KernelSource, plan: &mut Plan) -> Result<String, Hindrance> {
    let KernelSource { file, definition, .. } = source;
    let (name, mut line) = (file.unused_name("kernel_name"), String::new());
    for token in
        definition.body.clone().filter(|&token| matches!(file.word(token), "__func__" | "__FUNCTION__"))
    {
        plan.edit(file.replace(token..token + 1, &name))?;
        line = format!("{}const auto &{name} = __func__;\n", source.body_indent());
    }
    Ok(line)
}

/// The edit for one argument, if it is a number that the kernel reads, and whether it is a float.
fn constant(kernel: &Kernel, parameter: usize, bytes: &[u8]) -> Option<(Edit, bool)> {
    let declared = kernel.entry().parameters.get(parameter)?;
    kernel.facts().bodies[0].readers(&declared.name).first()?;
    if let Ok(source) = kernel.source {
        let parameters = source.file.parameters(&source.definition);
        let own = parameters
            .get(parameter)
            .filter(|_| parameters.len() == kernel.entry().parameters.len())?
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
    // These remove an operation, so that others may fuse. Only perturbed data would show that.
    let removes_operation = matches!(literal.trim_matches(['-', 'f']), "0" | "1" | "1.0" | "2.0");
    if removes_operation && kernel.rules.are_applied && kernel.facts().converts_loaded_data() {
        return None;
    }
    let choice = Choice::Argument { parameter, name: kernel.parameter_name(parameter), value, literal };
    Some((Edit::new(&Constants, choice), is_float))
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

fn substitute(assembly: &mut Assembly, parameter: usize, value: u64) {
    let Assembly { module, entry, ptx: edits, .. } = assembly;
    let loads = module.instructions(entry).filter(|load| {
        load.opcode.starts_with("ld.param")
            && load.addresses().eq([(entry.parameters[parameter].name.as_str(), 0)])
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
