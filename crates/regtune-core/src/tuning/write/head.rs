//! The edits to a kernel's head: its register limit, and `__restrict__` on its parameters.

use super::conditions;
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
    for name in restricted {
        plan.edit(file.prefix(name, format!("{qualifier} ")))?;
    }
    Ok(())
}
