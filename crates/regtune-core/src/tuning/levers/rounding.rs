//! Edits that change rounding: reciprocals of uniform divisors, float literals in float code, and
//! the fast math intrinsics. They are tried only under a tolerance, and only in the kernel's body.

use crate::code::source::{EditSet, Kind, Sources, Unreadable};
use crate::tuning::rules::templates;
use crate::tuning::{
    Choice, Edit, Hindrance, Info, Kernel, KernelSource, Lever, Offer, Plan, Settings, Stage,
};
use std::ops::Range;

/// Each has an intrinsic that is named like it, with `__` in front. That of `powf` is left out,
/// because it gives not-a-number for any negative base.
const FAST_FUNCTIONS: [&str; 9] =
    ["expf", "exp10f", "logf", "log2f", "log10f", "sinf", "cosf", "tanf", "sincosf"];

pub struct Reciprocals;

impl Lever for Reciprocals {
    fn info(&self) -> &'static Info {
        &const {
            Info {
                is_exact: false,
                ..Info::new("reciprocals", "reciprocals", Stage::Source).serving_closures()
            }
        }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        offer(&Self, kernel, reciprocals).hindered(unreadable_division(kernel))
    }

    fn plan(&self, kernel: &Kernel, _: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        write(kernel, plan, reciprocals)
    }

    fn describe(&self, _: &Choice) -> String {
        "reciprocals".into()
    }
}

pub struct FloatLiterals;

impl Lever for FloatLiterals {
    fn info(&self) -> &'static Info {
        &const {
            Info {
                is_exact: false,
                ..Info::new("float-literals", "float_literals", Stage::Source).serving_closures()
            }
        }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        offer(&Self, kernel, float_literals)
    }

    fn plan(&self, kernel: &Kernel, _: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        write(kernel, plan, float_literals)
    }

    fn describe(&self, _: &Choice) -> String {
        "float literals".into()
    }
}

pub struct FastMath;

impl Lever for FastMath {
    fn info(&self) -> &'static Info {
        &const { Info { is_exact: false, ..Info::new("fast-math", "fast_math", Stage::Source).serving_closures() } }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        offer(&Self, kernel, intrinsics)
    }

    fn plan(&self, kernel: &Kernel, _: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        write(kernel, plan, intrinsics)
    }

    fn describe(&self, _: &Choice) -> String {
        "fast math".into()
    }
}

type Edits = fn(&Kernel, &KernelSource) -> Vec<EditSet>;

fn offer(lever: &'static dyn Lever, kernel: &Kernel, edits: Edits) -> Offer {
    let has_work = kernel.source.is_ok_and(|source| !edits(kernel, source).is_empty());
    Offer::new(has_work.then(|| Edit::on(lever)))
        .hindered(kernel.rules.has_unmeasured_instances.then_some(templates::UNMEASURED))
        .hindered(kernel.rules.switches.hidden_doubles())
}

fn write(kernel: &Kernel, plan: &mut Plan, edits: Edits) -> Result<(), Hindrance> {
    plan.assume(
        "Its results are rounded differently from the plain formulas'.",
        "that results may be rounded differently",
    );
    plan.edit(EditSet::merged(edits(kernel, kernel.source?))?)
}

fn is_float_code(kernel: &Kernel, KernelSource { file, definition, .. }: &KernelSource) -> bool {
    let declares_doubles =
        (definition.head.start..definition.body.end).any(|token| file.word(token) == "double");
    !declares_doubles && !kernel.instances.iter().any(|instance| instance.stores_64_bits())
}

fn float_literals(kernel: &Kernel, source: &KernelSource) -> Vec<EditSet> {
    let file = &source.file;
    if !is_float_code(kernel, source) {
        return Vec::new();
    }
    let is_double = |&token: &usize| {
        let word = file.word(token);
        // A guard such as 1e-60 would become 0.
        let fits = word.parse::<f64>().is_ok_and(|number| number == 0.0 || (number as f32).is_normal());
        file.tokens[token].kind == Kind::Number && word.contains(['.', 'e', 'E']) && fits
    };
    source.certain_tokens().filter(is_double).map(|token| file.suffix(token, "f")).collect()
}

fn intrinsics(kernel: &Kernel, source: &KernelSource) -> Vec<EditSet> {
    let file = &source.file;
    // The intrinsics do not exist on the host.
    if source.closure.is_some() && !Sources::new(&source.files).is_device_only(file, &source.definition) {
        return Vec::new();
    }
    // In float code the plain names are overloads of the same functions.
    let has_overloads = is_float_code(kernel, source);
    let mut edits = Vec::new();
    for token in source.certain_tokens() {
        let word = file.word(token);
        let is_call = file.word(token + 1) == "(" && !matches!(file.word(token - 1), "." | "->" | "::");
        let is_named = |name: &&str| *name == word || has_overloads && name.strip_suffix('f') == Some(word);
        if is_call && let Some(name) = FAST_FUNCTIONS.into_iter().find(is_named) {
            edits.push(file.replace(token..token + 1, format!("__{name}")));
        }
    }
    edits
}

/// `/ dx` becomes `* (1 / dx)`, whose division the compiler then makes once for all its uses.
fn reciprocals(kernel: &Kernel, source: &KernelSource) -> Vec<EditSet> {
    let divisions = uniform_divisions(kernel, source).into_iter().flatten();
    divisions.map(|division| source.file.wrap(division, "* (1 ", ")")).collect()
}

/// It matters only if no other division can be edited.
fn unreadable_division(kernel: &Kernel) -> Option<String> {
    let divisions = uniform_divisions(kernel, kernel.source.ok()?);
    if divisions.iter().any(Result::is_ok) {
        return None;
    }
    divisions.into_iter().find_map(Result::err).map(|error| error.to_string())
}

/// Each `/` with its divisor, where that is made of floating-point arguments and numbers. An error
/// stands for a division that may be one.
fn uniform_divisions(kernel: &Kernel, source: &KernelSource) -> Vec<Result<Range<usize>, Unreadable>> {
    let file = &source.file;
    let floats = float_parameters(kernel, source);
    let mut divisions = Vec::new();
    let mut done_until = 0;
    for slash in source.certain_tokens().filter(|&token| file.word(token) == "/") {
        if slash < done_until {
            continue;
        }
        match uniform_divisor(source, slash, &floats) {
            Ok(Some(divisor)) => {
                done_until = divisor.end;
                divisions.push(Ok(slash..divisor.end));
            }
            Ok(None) => {}
            Err(error) => divisions.push(Err(error)),
        }
    }
    divisions
}

fn uniform_divisor(
    source: &KernelSource,
    slash: usize,
    floats: &[&str],
) -> Result<Option<Range<usize>>, Unreadable> {
    let KernelSource { file, definition, .. } = source;
    // Code that cannot be parsed is no hindrance if it plainly divides by something else.
    let next = file.word(slash + 1);
    if floats.is_empty() || next != "(" && !floats.contains(&next) {
        return Ok(None);
    }
    let Some(divisor) = file.divisor(slash)? else { return Ok(None) };
    let mut has_argument = false;
    for token in divisor.clone() {
        let word = file.word(token);
        let is_arithmetic =
            file.tokens[token].kind == Kind::Number || matches!(word, "(" | ")" | "*" | "+" | "-" | "/");
        if is_arithmetic {
            continue;
        }
        // A name that is assigned to, or declared again, may not be the argument any more.
        if !floats.contains(&word) || file.rebinds(definition, word)? {
            return Ok(None);
        }
        has_argument = true;
    }
    Ok(has_argument.then_some(divisor))
}

/// The names of those that are floating-point numbers in every instance.
fn float_parameters<'a>(kernel: &Kernel, source: &'a KernelSource) -> Vec<&'a str> {
    if source.closure.is_some() {
        let is_float = |&token: &usize| matches!(source.captured_type(token), Some("float" | "double"));
        return source
            .definition
            .body
            .clone()
            .filter(is_float)
            .map(|token| source.file.word(token))
            .collect();
    }
    let is_float = |index: usize| {
        kernel.instances.iter().all(|instance| {
            instance.entry.parameters.get(index).is_some_and(|parameter| parameter.type_name.starts_with('f'))
        })
    };
    let parameters = source.file.parameters(&source.definition).into_iter().enumerate();
    parameters
        .filter(|&(index, _)| is_float(index))
        .filter_map(|(_, parameter)| Some(source.file.word(parameter?.name)))
        .collect()
}
