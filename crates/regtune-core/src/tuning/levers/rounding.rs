//! Edits that change rounding: reciprocals of uniform divisors, float literals in float code, and
//! the fast math intrinsics. They are tried only under a tolerance, and only in the kernel's body.

use super::{Context, KernelSource, Offer};
use crate::code::source::{EditSet, Kind, Overlap, Unreadable};
use crate::tuning::settings::{Edit, Lever, Settings};
use std::ops::Range;

/// Each has an intrinsic that is named like it, with `__` in front. That of `powf` is left out,
/// because it gives not-a-number for any negative base.
const FAST_FUNCTIONS: [&str; 9] =
    ["expf", "exp10f", "logf", "log2f", "log10f", "sinf", "cosf", "tanf", "sincosf"];

const EDITS: [Edit; 3] = [Edit::Reciprocals, Edit::FloatLiterals, Edit::FastMath];

pub fn offers(context: &Context) -> [Offer; 3] {
    EDITS.map(|edit| {
        let Ok(source) = context.source else { return Offer::none(edit.lever()) };
        let edits = write(context, source, &edit.clone().into());
        let has_work = edits.is_ok_and(|edits| edits.changes(&source.file.path));
        let unreadable = if edit == Edit::Reciprocals && !has_work {
            uniform_divisions(context, source).into_iter().find_map(Result::err)
        } else {
            None
        };
        Offer::new(edit.lever(), has_work.then_some(edit))
            .hindered(context.unseen_instances())
            .hindered(unreadable.map(|error| error.to_string()))
    })
}

pub fn write(context: &Context, source: &KernelSource, settings: &Settings) -> Result<EditSet, Overlap> {
    let KernelSource { file, definition, .. } = source;
    let mut edits = Vec::new();
    let declares_doubles =
        (definition.head.start..definition.body.end).any(|token| file.word(token) == "double");
    let instances = context.instances();
    let is_float_code =
        !declares_doubles && instances.iter().all(|kernel| !context.ptx.stores_64_bits(kernel));
    for token in definition.body.clone() {
        let (word, kind) = (file.word(token), file.tokens[token].kind);
        let number =
            word.parse::<f64>().ok().filter(|_| kind == Kind::Number && word.contains(['.', 'e', 'E']));
        // A guard such as 1e-60 would become 0.
        let is_double = number.is_some_and(|number| number == 0.0 || (number as f32).is_normal());
        if settings.uses(Lever::FloatLiterals) && is_float_code && is_double {
            edits.push(file.suffix(token, "f"));
        }
        if settings.uses(Lever::FastMath)
            && file.word(token + 1) == "("
            && !matches!(file.word(token - 1), "." | "->" | "::")
        {
            // In float code the plain names are overloads of the same functions.
            let fast = FAST_FUNCTIONS
                .iter()
                .find(|&&name| name == word || is_float_code && name.strip_suffix('f') == Some(word));
            edits.extend(fast.map(|name| file.replace(token..token + 1, format!("__{name}"))));
        }
    }
    if settings.uses(Lever::Reciprocals) {
        // `/ dx` becomes `* (1 / dx)`, whose division the compiler then makes once for all its uses.
        for division in uniform_divisions(context, source).into_iter().flatten() {
            edits.push(file.wrap(division, "* (1 ", ")"));
        }
    }
    EditSet::merged(edits)
}

/// Each `/` with its divisor, where that is made of floating-point arguments and numbers. An error
/// stands for a division that may be one.
fn uniform_divisions(context: &Context, source: &KernelSource) -> Vec<Result<Range<usize>, Unreadable>> {
    let KernelSource { file, definition, .. } = source;
    let floats = float_parameters(context, source);
    let mut divisions = Vec::new();
    let mut done_until = 0;
    for slash in definition.body.clone().filter(|&token| file.word(token) == "/") {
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
fn float_parameters<'a>(context: &Context, source: &'a KernelSource) -> Vec<&'a str> {
    let instances = context.instances();
    let is_float = |index: usize| {
        instances.iter().all(|kernel| {
            kernel.parameters.get(index).is_some_and(|parameter| parameter.type_name.starts_with('f'))
        })
    };
    let parameters = source.file.parameters(&source.definition).into_iter().enumerate();
    parameters
        .filter(|&(index, _)| is_float(index))
        .filter_map(|(_, parameter)| Some(source.file.word(parameter?.name)))
        .collect()
}
