//! Divisions by a value that never changes in the kernel, as multiplications. The results keep their bits.
//!
//! Each thread prepares the divisor once: `const auto by_m = regtune::integer_divisor(m);`. So it pays
//! where a thread divides often, and for every value. For a type that the helper does not know, it does nothing.

use crate::code::ptx::Facts;
use crate::code::source::{Kind, SourceFile, Sources};
use crate::tuning::rules::templates;
use crate::tuning::write::conditions;
use crate::tuning::write::header::{Call, Helper};
use crate::tuning::{
    Choice, Edit, Hindrance, Info, Kernel, KernelSource, Lever, Offer, Plan, Settings, Stage,
};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const MULTIPLIER: &str = "a multiplier";
const RECIPROCAL: &str = "a reciprocal";

const MOST_DIVISORS: usize = 8;

pub struct Divisors;

impl Lever for Divisors {
    fn info(&self) -> &'static Info {
        &const { Info::new("divisors", "divisors", Stage::Source).serving_closures() }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        let Ok(source) = kernel.source else { return Offer::default() };
        let [has_integers, has_floats] =
            [["u32", "s32"], ["f32", "f64"]].map(|types| divides(kernel.facts(), types));
        let (mut integers, mut floats) = (Vec::new(), Vec::new());
        for (term, divisor) in divisors(source).into_iter().take(MOST_DIVISORS) {
            let edit = |taken_as: &str| {
                Edit::new(&Self, Choice::Term { term: term.clone(), taken_as: taken_as.into() })
            };
            match is_float(kernel, source, divisor.uses[0].clone()).unwrap_or(!has_integers) {
                true if has_floats => floats.push(edit(RECIPROCAL)),
                false if has_integers => integers.push(edit(MULTIPLIER)),
                _ => {}
            }
        }
        let choices =
            [[integers.clone(), floats.clone()].concat(), integers, floats].map(Settings::from_iter);
        let offer = Offer::new(choices);
        let reason = hindrance(kernel).filter(|_| !offer.choices.is_empty());
        offer.hindered(reason)
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let source @ KernelSource { file, definition, .. } = kernel.source?;
        let (all, indent) = (divisors(source), source.body_indent());
        let condition = conditions::for_code(kernel, plan, file, Some(definition));
        // By the token that they come before: how each is prepared, and the same as it was.
        let mut declarations: BTreeMap<usize, [Vec<String>; 2]> = BTreeMap::new();
        let mut names: Vec<String> = Vec::new();
        for choice in choices {
            let Choice::Term { term, taken_as } = choice else { continue };
            let divisor = all.get(term).ok_or("its divisor has moved")?;
            let helper = if taken_as == MULTIPLIER { Helper::IntegerDivisor } else { Helper::FloatDivisor };
            plan.helper_calls.push(Call::new(helper, source, file, definition.head.start));
            let words = term.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            let mut name = file.unused_name(&format!("by_{}", words.collect::<Vec<_>>().join("_")));
            if names.contains(&name) {
                name = file.unused_name(&format!("{name}_{}", names.len()));
            }
            let [prepared, plain] = declarations.entry(divisor.ready_at).or_default();
            prepared.push(format!("const auto {name} = regtune::{}({term});", helper.name()));
            plain.push(format!("const auto {name} = {term};"));
            for tokens in &divisor.uses {
                plan.edit(file.replace(tokens.clone(), &name))?;
            }
            names.push(name);
        }
        for (token, lines) in declarations {
            let [prepared, plain] = lines.map(|own| own.join(&format!("\n{indent}")));
            plan.edit(file.insert_lines(
                token,
                &conditions::either(condition.as_deref(), &indent, Some(&prepared), Some(&plain)),
            ))?;
        }
        plan.replay_edits.merge(source.keeping_order_of_captures())?;
        Ok(())
    }

    fn describe(&self, choice: &Choice) -> String {
        let Choice::Term { term, taken_as } = choice else { return String::new() };
        format!("{taken_as} for {term}")
    }
}

fn hindrance(kernel: &Kernel) -> Option<&'static str> {
    if kernel.rules.has_unmeasured_instances {
        return Some(templates::UNMEASURED);
    }
    // The helper has branches, and the compiler fuses operations only between those.
    let may_fuse = kernel.rules.are_applied && kernel.facts().converts_loaded_data();
    may_fuse.then_some("it may round differently on data that cannot be perturbed")
}

/// Whether the kernel divides numbers of these types by anything but a literal.
fn divides(facts: &Facts, types: [&str; 2]) -> bool {
    facts.bodies.iter().flat_map(|body| &body.instructions).any(|own| {
        let is_exact = !own.has("approx") && !own.has("full") && !own.has("ftz");
        matches!(own.name(), "div" | "rem")
            && is_exact
            && types.iter().any(|name| own.has(name))
            && own.operands().last().is_some_and(|divisor| divisor.starts_with('%'))
    })
}

struct Divisor {
    /// What follows each `/` or `%`.
    uses: Vec<Range<usize>>,
    /// The first statement of the body at which its names all have their values.
    ready_at: usize,
}

/// By their text. Those under an `#if` are left out, since they may not have been measured.
fn divisors(source: &KernelSource) -> BTreeMap<String, Divisor> {
    let KernelSource { file, definition, files, .. } = source;
    let (sources, mut found) = (Sources::new(files), BTreeMap::<String, Divisor>::new());
    if file.words(definition.body.clone()).any(|word| word == "goto") {
        return found;
    }
    for operator in source.certain_tokens().filter(|&at| matches!(file.word(at), "/" | "%")) {
        let Some(tokens) = operand_after(file, operator) else { continue };
        let term = file.unbracketed(tokens.clone());
        let names =
            term.clone().filter(|&at| file.tokens[at].kind == Kind::Word && file.word_before(at) != ".");
        let starts: Option<Vec<usize>> = names.map(|name| steady_from(source, &sources, name)).collect();
        let Some(ready_at) = starts.and_then(|own| own.into_iter().max()).filter(|&at| at < operator) else {
            continue;
        };
        if !file.text(term.clone()).contains('\n') && is_known_only_at_run_time(source, term.clone()) {
            found
                .entry(file.text(term).into())
                .or_insert(Divisor { uses: Vec::new(), ready_at })
                .uses
                .push(tokens);
        }
    }
    found
}

/// By a constant, the compiler divides better itself, and may need the result as a constant.
fn is_known_only_at_run_time(source: &KernelSource, tokens: Range<usize>) -> bool {
    let file = &source.file;
    let (mut unread, mut seen) = (vec![tokens], BTreeSet::new());
    while let Some(tokens) = unread.pop() {
        for at in tokens.filter(|&at| file.tokens[at].kind == Kind::Word && seen.insert(file.word(at))) {
            let is_parameter =
                source.parameter_named(file.word(at)).is_some() || source.captured(at).is_some();
            if is_parameter || matches!(file.word(at), "blockDim" | "gridDim") {
                return true;
            }
            unread.extend(file.locals(at).into_iter().flatten().map(|local| local.initializer));
        }
    }
    false
}

/// A name, a field, or sums and products of those in brackets.
fn operand_after(file: &SourceFile, operator: usize) -> Option<Range<usize>> {
    let start = operator + 1;
    let end = match file.word(start) {
        "(" => file.partner(start)? + 1,
        _ => (start + 1..).step_by(2).find(|&at| file.word(at) != ".")?,
    };
    let is_plain = |at: usize| match file.tokens.get(at).map(|token| token.kind) {
        Some(Kind::Word) => file.word(at + 1) != "(",
        Some(Kind::Number) => true,
        // After a bracket or an operator, a star reads through a pointer.
        _ if file.word(at) == "*" => {
            file.word_before(at) == ")" || file.tokens[at - 1].kind != Kind::Punctuation
        }
        _ => matches!(file.word(at), "(" | ")" | "+" | "-" | "."),
    };
    let goes_on = matches!(file.word(end), "(" | "[" | "->" | "::" | "++" | "--")
        || file.tokens.get(end)?.kind != Kind::Punctuation;
    ((start..end).all(is_plain) && !goes_on).then_some(start..end)
}

/// Where a parameter, or a variable of the body's outermost block, has the value that it then keeps.
fn steady_from(source: &KernelSource, sources: &Sources, name: usize) -> Option<usize> {
    let KernelSource { file, definition, .. } = source;
    let mut start = definition.body.start;
    // A lambda's own copy is constant.
    if source.captured(name).is_some() {
        return Some(start);
    }
    if source.parameter_named(file.word(name)).is_none() {
        let local = file.only_local(name)?;
        let is_shared = file.head_has(local.name, &["__shared__", "static", "volatile"]);
        let is_outermost = file.bracket_around(local.name) == Some(definition.body.start - 1)
            && source.is_certain(local.name);
        if is_shared || !is_outermost || local.initializer.is_empty() {
            return None;
        }
        start = file.outside_brackets(local.name..definition.body.end).find(|&at| file.word(at) == ";")? + 1;
    }
    sources.stays_unchanged(file, definition, name, start).then_some(start)
}

/// None where its names do not tell.
fn is_float(kernel: &Kernel, source: &KernelSource, tokens: Range<usize>) -> Option<bool> {
    let file = &source.file;
    let is_float = |at: usize| {
        if file.tokens[at].kind == Kind::Number {
            return Some(file.word(at).contains('.'));
        }
        let type_name = match source.parameter_named(file.word(at)) {
            _ if source.captured(at).is_some() => source.captured_type(at)?,
            Some((index, _)) => kernel.entry().parameters.get(index)?.type_name.as_str(),
            None => file.word(file.type_of(file.locals(at)?.first()?.name)?),
        };
        match type_name {
            "f32" | "f64" | "float" | "double" => Some(true),
            "u32" | "s32" | "int" | "unsigned" => Some(false),
            _ => None,
        }
    };
    let kinds: Vec<Option<bool>> =
        tokens.filter(|&at| file.tokens[at].kind != Kind::Punctuation).map(is_float).collect();
    if kinds.contains(&Some(true)) { Some(true) } else { kinds.into_iter().min().flatten() }
}
