//! Edits that change rounding: reciprocals of uniform divisors, float literals in float code, and
//! the fast math intrinsics. They are tried only under a tolerance, and only in the kernel's body.

use super::{Context, KernelSource, Offer};
use crate::code::source::{EditSet, Kind, Overlap};
use crate::tuning::settings::{Edit, Lever, Settings};

/// Each has an intrinsic that is named like it, with `__` in front. That of `powf` is left out,
/// because it gives not-a-number for any negative base.
const FAST_FUNCTIONS: [&str; 9] =
    ["expf", "exp10f", "logf", "log2f", "log10f", "sinf", "cosf", "tanf", "sincosf"];

const EDITS: [Edit; 3] = [Edit::Reciprocals, Edit::FloatLiterals, Edit::FastMath];

pub fn offers(context: &Context) -> [Offer; 3] {
    EDITS.map(|edit| {
        let has_work = context.source.is_ok_and(|source| {
            write(context, source, &edit.clone().into()).is_ok_and(|edits| edits.changes(&source.file.path))
        });
        Offer::new(edit.lever(), has_work.then_some(edit)).hindered(context.unseen_instances())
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
        edits.extend(reciprocals(context, source));
    }
    EditSet::merged(edits)
}

/// `/ dx` becomes `* (1 / dx)`, whose division the compiler then makes once for all its uses.
fn reciprocals(context: &Context, source: &KernelSource) -> Vec<EditSet> {
    let KernelSource { file, definition, .. } = source;
    let instances = context.instances();
    let is_float = |index: usize| {
        instances.iter().all(|kernel| {
            kernel.parameters.get(index).is_some_and(|parameter| parameter.type_name.starts_with('f'))
        })
    };
    // A name that is assigned to, or declared again, may not be the argument any more.
    let is_rewritten = |name: &str| {
        definition.body.clone().any(|token| {
            file.word(token) == name
                && file.word(token + 1).ends_with('=')
                && !matches!(file.word(token + 1), "==" | "!=")
        })
    };
    let parameters = file.parameters(definition).into_iter().enumerate();
    let names = parameters
        .filter(|&(index, _)| is_float(index))
        .filter_map(|(_, parameter)| Some(file.word(parameter?.name)));
    let uniform: Vec<&str> = names.filter(|name| !is_rewritten(name)).collect();

    let (mut edits, mut done_until) = (Vec::new(), 0);
    for slash in definition.body.clone().filter(|&token| file.word(token) == "/") {
        let last =
            if file.word(slash + 1) == "(" { file.partner(slash + 1).unwrap_or(slash) } else { slash + 1 };
        let is_uniform = |token: usize| uniform.contains(&file.word(token));
        let is_allowed = |token: usize| {
            is_uniform(token)
                || file.tokens[token].kind == Kind::Number
                || matches!(file.word(token), "(" | ")" | "*" | "+" | "-" | "/")
        };
        if slash > done_until && (slash + 1..=last).any(is_uniform) && (slash + 1..=last).all(is_allowed) {
            edits.push(file.wrap(slash..last + 1, "* (1 ", ")"));
            done_until = last;
        }
    }
    edits
}
