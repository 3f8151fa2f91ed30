//! Keeps the old kernel beside a tuned one. Both call one function that holds the body.

use super::conditions;
use super::head::{Head, LIMIT_ATTRIBUTES, NewLimit};
use crate::code::source::{EditSet, Kind, SourceFile};
use crate::tuning::rules::OTHER_PARAMETERS;
use crate::tuning::{Hindrance, Kernel, KernelSource, Plan};
use std::ops::Range;

pub const SUFFIX: &str = "_tuned";

pub fn name(source: &KernelSource) -> String {
    source.file.unused_name(&format!("{}{SUFFIX}", source.name()))
}

pub fn body_name(source: &KernelSource) -> String {
    source.file.unused_name(&format!("{}_body", source.name()))
}

/// Why the kernel cannot have a second one.
pub fn hindrance(kernel: &Kernel) -> Option<String> {
    let Ok(source @ KernelSource { file, definition, .. }) = kernel.source else {
        return super::launch::hindrance(kernel);
    };
    let is_plain = (definition.head.start..definition.body.start)
        .all(|token| file.tokens[token].kind != Kind::Directive && file.word(token) != "__grid_constant__");
    let is_named = file.parameters(definition).iter().all(Option::is_some)
        && file.template_parameters(definition).is_some();
    let has_bounds_elsewhere = source
        .declarations()
        .any(|(file, own, _)| !conditions::attributes(file, &own.head, &LIMIT_ATTRIBUTES).is_empty());
    let is_tuned = file.word(definition.head.start.wrapping_sub(1)).starts_with("#if")
        || source.name().ends_with(SUFFIX);
    if !is_plain || !is_named || has_bounds_elsewhere || is_tuned || file.word_before(definition.name) == "::"
    {
        return Some("its head cannot be repeated for a second kernel".into());
    }
    if kernel.rules.hidden.parameters {
        return Some(OTHER_PARAMETERS.into());
    }
    if kernel.rules.hidden.own_name {
        return Some("it uses its own name, which a shared body would change".into());
    }
    // What the program sets for the old kernel, or learns of it, would not hold for the new one.
    if let Some(place) = kernel.rules.uses.configured.as_ref().or(kernel.rules.uses.passed_on.as_ref()) {
        return Some(format!("it is also used at {place}, where no choice between two kernels can be made"));
    }
    super::launch::hindrance(kernel)
}

pub fn write(kernel: &Kernel, plan: &mut Plan) -> Result<(), Hindrance> {
    let source @ KernelSource { file, definition, .. } = kernel.source?;
    let (clause, body) = (file.template_clause(&definition.head), body_name(source));
    plan.edit(
        file.replace(
            clause.end..definition.name + 1,
            format!("static __device__ __forceinline__ void {body}"),
        ),
    )?;

    let instance =
        names(file, file.template_parameters(definition).into_iter().flatten().map(|own| own.name));
    let instance = if clause.is_empty() { String::new() } else { format!("<{instance}>") };
    let arguments = names(file, file.parameters(definition).into_iter().flatten().map(|own| own.name));
    let (indent, inner) = (file.indent(definition.head.start), source.body_indent());
    let call = format!("{{\n{inner}{body}{instance}({arguments});\n{indent}}}");
    let old_head = file.text(clause.end..definition.parameter_list.end + 1);
    plan.edit(declarations(source, &plan.head, None)?)?;
    let new_head = tuned_head(source, std::mem::take(&mut plan.head), None);
    let kernels = format!("\n\n{}{indent}{old_head} {call}\n\n{new_head} {call}", template_line(source));
    plan.edit(file.suffix(definition.body.end, kernels))
}

fn names(file: &SourceFile, tokens: impl Iterator<Item = usize>) -> String {
    Vec::from_iter(tokens.map(|token| file.word(token))).join(", ")
}

fn template_line(KernelSource { file, definition, .. }: &KernelSource) -> String {
    let (clause, indent) = (file.template_clause(&definition.head), file.indent(definition.head.start));
    if clause.is_empty() { String::new() } else { format!("{indent}{}\n", file.text(clause)) }
}

/// The second kernel's lines up to its body. It may have one parameter more.
pub(super) fn tuned_head(
    source: &KernelSource,
    Head { limit, restricted }: Head,
    added: Option<&str>,
) -> String {
    let KernelSource { file, definition, .. } = source;
    let (indent, qualifiers) =
        (file.indent(definition.head.start), file.template_clause(&definition.head).end..definition.name);
    let (limit_lines, qualifiers) = with_limit(file, qualifiers, limit, indent);
    let restrict = |token| restricted.contains(&token).then(|| format!("__restrict__ {}", file.word(token)));
    format!(
        "{indent}// The same, for the launches at which it is safe.\n{}{limit_lines}{indent}{qualifiers} {}{}{})",
        template_line(source),
        name(source),
        file.text_with(definition.parameter_list.start - 1..definition.parameter_list.end, restrict),
        added.map_or(String::new(), |own| format!(", {own}")),
    )
}

/// The lines that give the new limit, and the rest of the qualifiers.
fn with_limit(
    file: &SourceFile,
    qualifiers: Range<usize>,
    limit: Option<NewLimit>,
    indent: &str,
) -> (String, String) {
    let Some(NewLimit { attribute, condition }) = limit else {
        return (String::new(), file.text(qualifiers).into());
    };
    let old = conditions::attributes(file, &qualifiers, &LIMIT_ATTRIBUTES);
    let rest =
        file.text_with(qualifiers, |token| old.iter().any(|own| own.contains(&token)).then(String::new));
    let lines = conditions::either(
        condition.as_deref(),
        indent,
        attribute.as_deref(),
        old.first().map(|own| file.text(own.clone())),
    );
    (lines + "\n", rest.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Wherever the old kernel is declared, so is the new.
pub(super) fn declarations(
    source: &KernelSource,
    head: &Head,
    added: Option<&str>,
) -> Result<EditSet, Hindrance> {
    let (mut edits, new) = (EditSet::default(), name(source));
    for (file, declaration, _) in source.declarations() {
        let (name, closing) = (declaration.head.end, declaration.parameter_list.end);
        let stars = super::head::stars_to_restrict(source, &head.restricted, file, &declaration)?;
        let text = file.text_with(declaration.head.start..closing + 2, |token| match added {
            _ if stars.contains(&token) => Some("*__restrict__ ".into()),
            Some(parameter) if token == closing => Some(format!(", {parameter})")),
            _ => (token == name).then(|| new.clone()),
        });
        edits.merge(file.suffix(closing + 1, format!("\n{}{text}", file.indent(declaration.head.start))))?;
    }
    Ok(edits)
}
