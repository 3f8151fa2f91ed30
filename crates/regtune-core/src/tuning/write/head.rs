//! The edits to a kernel's head: its register limit, and `__restrict__` on its parameters.

use super::conditions;
use crate::code::source::{Signature, SourceFile};
use crate::tuning::{Hindrance, Kernel, KernelSource, Plan};

pub const LIMIT_ATTRIBUTES: [&str; 2] = ["__launch_bounds__", "__maxnreg__"];

/// Any number of registers leaves room for a block of this size.
pub const ALWAYS_FITTING_THREADS: u32 = 256;

#[derive(Default)]
pub struct Head {
    pub limit: Option<NewLimit>,
    /// The tokens of the parameters' names.
    pub restricted: Vec<usize>,
}

/// It takes the place of the present limit where `condition` holds, or everywhere.
pub struct NewLimit {
    pub attribute: Option<String>,
    pub condition: Option<String>,
}

pub fn write_in_place(kernel: &Kernel, plan: &mut Plan) -> Result<(), Hindrance> {
    let source @ KernelSource { file, definition, .. } = kernel.source?;
    // On another GPU, `__restrict__` may take so many registers that a large block cannot launch.
    let may_outgrow = !conditions::fits_everywhere(kernel, plan);
    let Head { limit, restricted } = std::mem::take(&mut plan.head);
    if let Some(NewLimit { attribute, condition }) = limit {
        let replace = |file, head, new| {
            conditions::replace_attribute(file, head, &LIMIT_ATTRIBUTES, new, condition.as_deref())
        };
        plan.edit(replace(file, &definition.head, attribute.as_deref())?)?;
        // Bounds on a declaration would conflict with the new ones.
        for (file, declaration, _) in source.declarations().filter(|(.., is_own)| *is_own) {
            plan.edit(conditions::replace_attribute(
                file,
                &declaration.head,
                &LIMIT_ATTRIBUTES,
                None,
                condition.as_deref(),
            )?)?;
        }
    }
    let mut qualifier = "__restrict__".to_owned();
    if may_outgrow && kernel.rules.are_applied && !restricted.is_empty() {
        qualifier = format!("RESTRICT_ON_SM{}", kernel.module().target.number());
        let [on, off] = [" __restrict__", ""].map(|meaning| format!("#define {qualifier}{meaning}"));
        let lines = conditions::either(Some(&conditions::on_measured_gpu(kernel)), "", Some(&on), Some(&off));
        plan.edit(file.insert(file.preamble_end(definition.head.start), lines + "\n").once())?;
    }
    for (file, declaration, is_own) in source.declarations() {
        for star in stars_to_restrict(source, &restricted, file, &declaration)? {
            if !is_own || qualifier != "__restrict__" {
                return Err(unrestrictable(file, star));
            }
            plan.edit(file.suffix(star, format!("{qualifier} ")))?;
        }
    }
    for name in restricted {
        plan.edit(file.prefix(name, format!("{qualifier} ")))?;
    }
    Ok(())
}

/// The `*` of each `restricted` parameter in a template's declaration. If that lacks a `__restrict__` which
/// the definition has, nvcc builds a launch that does nothing and reports no error.
pub fn stars_to_restrict(
    source: &KernelSource,
    restricted: &[usize],
    file: &SourceFile,
    declaration: &Signature,
) -> Result<Vec<usize>, Hindrance> {
    if file.template_clause(&declaration.head).is_empty() {
        return Ok(Vec::new());
    }
    let declared = file.split_at_commas(declaration.parameter_list.clone(), true);
    let mut stars = Vec::new();
    for (defined, tokens) in source.file.parameters(&source.definition).into_iter().zip(declared) {
        let end = tokens.clone().find(|&at| file.word(at) == "=").unwrap_or(tokens.end);
        let star = (tokens.start..end).rfind(|&at| file.word(at) == "*");
        if defined.is_some_and(|own| restricted.contains(&own.name)) {
            let star = star.ok_or_else(|| unrestrictable(file, tokens.start))?;
            stars.extend(Some(star).filter(|&at| !file.word(at + 1).starts_with("__restrict")));
        }
    }
    Ok(stars)
}

fn unrestrictable(file: &SourceFile, token: usize) -> Hindrance {
    Hindrance(format!("its declaration at {} cannot be given the same `__restrict__`", file.place(token)))
}
