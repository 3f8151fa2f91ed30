//! Spares nvcc the other kernels of a file, which would otherwise be compiled again for every variant.

use crate::compile::project::Origin;
use crate::compile::variants::{Subject, Variant};
use crate::tune::instance::Instance;
use anyhow::Result;
use regtune_core::code::source::{Definition, EditSet, SourceFile};
use regtune_core::tuning::Plan;
use std::sync::Arc;

/// Edits that empty the other kernels. There are none unless the kernel is seen to compile to `as_is` with them.
pub fn edits(instance: &Instance, subject: &Subject, as_is: &Variant) -> Result<EditSet> {
    let Ok(Origin { source, .. }) = &instance.origin else { return Ok(EditSet::default()) };
    // A closure needs its launcher.
    let edits =
        if source.closure.is_some() { EditSet::default() } else { emptying(&source.files, source.name()) };
    if edits == EditSet::default() || instance.unit.is_relocatable() {
        return Ok(EditSet::default());
    }
    let Ok(alone) = instance.module_with(&edits)? else { return Ok(EditSet::default()) };
    // The recording may point into a variable that only another kernel names.
    let is_same = alone.variables == instance.unit.ptx.variables
        && subject.compile(&alone, &Plan::default())?.is_ok_and(|own| own.runs_like(as_is));
    Ok(if is_same { edits } else { EditSet::default() })
}

fn emptying(files: &[Arc<SourceFile>], kernel: &str) -> EditSet {
    let mut edits = Vec::new();
    for file in files {
        let is_other_kernel =
            |own: &&Definition| file.head_has(own.name, &["__global__"]) && file.word(own.name) != kernel;
        for other in file.definitions().iter().filter(is_other_kernel).filter(|own| can_be_emptied(file, own))
        {
            // Lines keep their numbers, which `__LINE__` and nvcc's messages show.
            let breaks = file.text(other.body.clone()).matches('\n').count();
            edits.push(file.replace(other.body.clone(), "\n".repeat(breaks)));
        }
    }
    EditSet::merged(edits).unwrap_or_default()
}

/// A directive in a body may act beyond it.
fn can_be_emptied(file: &SourceFile, definition: &Definition) -> bool {
    let is_local = |token: usize| {
        let directive = file.directive_name(token);
        directive.is_empty() || directive == "pragma" && file.word(token).contains("unroll")
    };
    !definition.body.is_empty() && definition.body.clone().all(is_local)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_kernels_lose_their_statements_and_keep_their_lines_and_directives() {
        let text = "__device__ int f() { return 1; }\n__global__ void a(int *p) {\n#pragma unroll\nfor (;;) p[0] = f();\n}\n\
                    __global__ void b(int *p) {\n#define N 2\n}\n__global__ void tuned(int *p) { *p = N; }\n";
        let file = Arc::new(SourceFile::new("a.cu".into(), text.as_bytes()));
        let edited = file.edited(&emptying(std::slice::from_ref(&file), "tuned"));
        assert_eq!(
            String::from_utf8(edited).unwrap(),
            text.replace("#pragma unroll\nfor (;;) p[0] = f();", "\n")
        );
    }
}
