//! A fast path for what was true of the arguments in the run.
//!
//! The kernel's body becomes a lambda that is inlined twice: behind a check of the arguments, and
//! without one. So other values still give the right result. Facts that hold for many inputs come
//! first. A whole value must be an integer and gain much more, unless the user asks for it.

mod facts;
mod fields;

use crate::code::source::{Parameter, SourceFile};
use crate::tuning::rules::{OTHER_PARAMETERS, templates};
use crate::tuning::write::conditions;
use crate::tuning::{
    Assembly, Choice, Edit, Hindrance, Info, Kernel, KernelSource, Lever, Offer, Plan, Settings, Stage,
};

/// Up to this, a number is a flag or a count of taps or components, and no problem size.
const LARGEST_SMALL_COUNT: u64 = 16;

const LEAST_GAIN_OF_FACTS: f64 = 1.02;
const LEAST_GAIN_OF_VALUES: f64 = 1.10;

const ONLY_THIS_RUN: &str = "it holds only for the values of this run. --exact-values asks for it";

/// Words that make up a type which a number converts to by itself.
const ARITHMETIC: [&str; 11] =
    ["const", "signed", "unsigned", "bool", "char", "short", "int", "long", "float", "double", "std"];

pub struct Constants;

impl Lever for Constants {
    fn info(&self) -> &'static Info {
        &const { Info { is_general: false, ..Info::new("constants", "constants", Stage::Source) } }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        let values = values(kernel);
        let chosen =
            |keep: fn(&Choice) -> bool| values.iter().filter(move |edit| keep(&edit.choice)).cloned();
        let facts: Settings =
            chosen(is_small).chain(facts::of_sizes(kernel, &values)).chain(facts::of_block(kernel)).collect();
        let integers: Settings = chosen(|own| !is_float(own)).chain(facts::of_block(kernel)).collect();
        let wants_all = kernel.may_build_in_values || kernel.source.is_err();
        let all = wants_all.then(|| Settings::from_iter(values.iter().cloned()));
        Offer::new(all.into_iter().chain([integers, facts])).hindered(hindrance(kernel))
    }

    fn advice(&self, kernel: &Kernel) -> Offer {
        if kernel.may_build_in_values || hindrance(kernel).is_some() {
            return Offer::default();
        }
        let values = values(kernel);
        if values.iter().all(|edit| is_small(&edit.choice)) {
            return Offer::default();
        }
        Offer::new([Settings::from_iter(values)]).hindered(Some(ONLY_THIS_RUN))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let source @ KernelSource { file, definition, .. } = kernel.source?;
        let mut checks = Vec::from_iter(templates::write_in_kernel(kernel, plan)?);
        let (mut declarations, mut names, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for choice in choices {
            let (Choice::Argument { name, .. } | Choice::Term { term: name, .. }) = choice else { continue };
            let parameter = source.parameter_named(name).map(|(_, own)| own);
            let (check, value) = match choice {
                Choice::Argument { literal, .. }
                    if parameter.as_ref().is_some_and(|own| is_arithmetic(file, own))
                        || name.contains('.') =>
                {
                    (format!("{name} == {literal}"), literal.clone())
                }
                Choice::Argument { literal, .. } => {
                    let value = format!("decltype({name})({literal})");
                    (format!("{name} == {value}"), value)
                }
                Choice::Term { taken_as, .. } => {
                    facts::check_and_value(name, taken_as).ok_or("its fact is not known")?
                }
                _ => continue,
            };
            checks.push(check);
            // Of a field or of the block, the compiler learns enough from the check.
            if let Some(parameter) = parameter {
                declarations.push(file.text(parameter.declaration.clone()));
                names.push(name.as_str());
                values.push(value);
            }
        }
        if !kernel.may_build_in_values {
            let has_value =
                choices.iter().any(|own| matches!(own, Choice::Argument { .. }) && !is_small(own));
            plan.least_guarded_gain =
                Some(if has_value { LEAST_GAIN_OF_VALUES } else { LEAST_GAIN_OF_FACTS });
        }
        let (check, condition) =
            (plan.guard(checks.join(" && ")), conditions::for_code(kernel, plan, file, Some(definition)));
        let [declarations, names, values] = [declarations.join(", "), names.join(", "), values.join(", ")];
        let (body, indent) = (file.unused_name("body"), source.body_indent());
        let opening = format!(
            "{}{indent}auto {body} = [&]({declarations})\n#ifndef _MSC_VER\n{indent}__attribute__((always_inline))\n#endif\n{indent}{{",
            keep_function_name(source, plan)?
        );
        let fast_path =
            format!("if ({check}) return {body}({values});  // The same code, compiled for this case.");
        let fast_path = conditions::either(condition.as_deref(), &indent, Some(&fast_path), None);
        let closing = format!("{indent}}};\n{fast_path}\n{indent}{body}({names});");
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
        match choice {
            Choice::Argument { name, literal, .. } => format!("{name} == {literal}"),
            Choice::Term { term, taken_as } => format!("{term} is {taken_as}"),
            _ => String::new(),
        }
    }
}

fn hindrance(kernel: &Kernel) -> Option<String> {
    let hidden = &kernel.rules.hidden;
    let reason = match kernel.source {
        Err(reason) => reason,
        Ok(_) if hidden.parameters => OTHER_PARAMETERS,
        Ok(_) if hidden.own_name_out_of_reach => "it uses its own name, which a lambda would change",
        Ok(_) => return templates::in_kernel(kernel).err().map(|own| own.0),
    };
    Some(reason.into())
}

/// The numbers that never changed among its arguments, and the integers in those that are structs.
fn values(kernel: &Kernel) -> Vec<Edit> {
    let arguments = kernel.arguments.iter().flat_map(|arguments| arguments.constant.iter().enumerate());
    let scalars = arguments.filter_map(|(parameter, value)| constant(kernel, parameter, value.as_ref()?));
    // These remove an operation, so that others may fuse. Only perturbed data would show that.
    let may_fuse = |choice: &Choice| {
        let removes_operation = matches!(choice, Choice::Argument { literal, .. } if matches!(literal.trim_matches(['-', 'f']), "0" | "1" | "1.0" | "2.0"));
        removes_operation && kernel.rules.are_applied && kernel.facts().converts_loaded_data()
    };
    scalars
        .chain(fields::integers(kernel))
        .filter(|own| !may_fuse(own))
        .map(|choice| Edit::new(&Constants, choice))
        .collect()
}

fn is_float(choice: &Choice) -> bool {
    matches!(choice, Choice::Argument { literal, .. } if literal.parse::<u64>().is_err())
}

fn is_small(choice: &Choice) -> bool {
    !is_float(choice) && matches!(choice, Choice::Argument { value, .. } if *value <= LARGEST_SMALL_COUNT)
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

/// The choice for one argument, if it is a number that the kernel reads.
fn constant(kernel: &Kernel, parameter: usize, bytes: &[u8]) -> Option<Choice> {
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
    Some(Choice::Argument { parameter, name: kernel.parameter_name(parameter), value, literal })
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
