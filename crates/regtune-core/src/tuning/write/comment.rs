//! The comment above a patched kernel: where it was tuned, and what its edits assume.

use crate::code::source::EditSet;
use crate::tuning::{Hindrance, Kernel, KernelSource, Plan};

pub const SIGNATURE: &str = "Tuned by regtune on";

/// How the assumption of a register limit starts.
pub const LIMIT_ASSUMPTION: &str = "The register limit assumes";

/// Of an earlier such comment it keeps the assumptions that may still hold.
pub fn comment(kernel: &Kernel, plan: &Plan, tuned_on: &str) -> Result<EditSet, Hindrance> {
    let KernelSource { file, definition, .. } = kernel.source?;
    let tuned_on = tuned_on.replace(|c: char| c.is_control() || c == '\\', " ");
    let mut lines = vec![format!("{SIGNATURE} {tuned_on}. Tune it again after an upgrade.")];
    lines.extend_from_slice(&plan.assumptions);
    let mut edits = Vec::new();
    for (old, removal) in file.comments_above(definition.head.start) {
        let is_old_limit = old.starts_with(LIMIT_ASSUMPTION) && plan.settings.limit().is_some();
        if old.starts_with(SIGNATURE) || is_old_limit || lines.iter().any(|line| line == old) {
            edits.push(removal);
        }
    }
    let indent = file.indent(definition.head.start);
    let lines: Vec<String> = lines.iter().map(|line| format!("{indent}// {line}")).collect();
    edits.push(file.insert_lines(definition.head.start, &lines.join("\n")));
    Ok(EditSet::merged(edits)?)
}
