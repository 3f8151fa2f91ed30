//! `__forceinline__` on device functions that are called, and `__noinline__` on large ones that
//! are inlined several times. It assumes nothing.

use super::{Context, KernelSource, Offer, guard};
use crate::code::ptx::lines::Location;
use crate::code::source::{Definition, EditSet, Line, Overlap};
use crate::tuning::settings::{Edit, Lever, Settings};

/// A call costs more than it can save on a function that makes fewer instructions than this.
const LEAST_INSTRUCTIONS: usize = 200;
const MOST_OUTLINED: usize = 2;

pub fn offer(context: &Context) -> Offer {
    let Ok(source) = context.source else { return Offer::none(Lever::Inline) };
    let edit = |at: Location, forced| {
        let file = source.numbered.get(&at.0).filter(|_| !source.shared_with_others(at))?;
        let definition =
            file.definition_at_line(Line(at.1)).filter(|definition| *definition != source.definition)?;
        Some(Edit::Inline {
            at: (at.0, file.line(definition.name).0),
            function: file.function_name(&definition).into(),
            forced,
        })
    };
    let called: Vec<Location> = context.ptx.reachable(context.entry)[1..]
        .iter()
        .filter_map(|callee| context.ptx.location(callee))
        .collect();
    let force_all: Settings = called.iter().filter_map(|&at| edit(at, true)).collect();

    let by_line = context.ptx.instructions_by_line(context.entry);
    let mut inlined = Vec::new();
    for (&number, file) in &source.numbered {
        for definition in file.definitions() {
            let lines = (number, file.line(definition.name).0)..=(number, file.line(definition.body.end).0);
            let instructions: usize = by_line.range(lines.clone()).map(|(_, count)| count).sum();
            // The uses of an operator do not name it, so it counts as having none.
            let uses = || {
                (0..file.tokens.len())
                    .filter(|&token| file.word(token) == file.function_name(definition))
                    .count()
                    .saturating_sub(1)
            };
            if instructions >= LEAST_INSTRUCTIONS && !called.iter().any(|at| lines.contains(at)) && uses() > 1
            {
                inlined
                    .extend(edit(*lines.start(), false).map(|edit| (std::cmp::Reverse(instructions), edit)));
            }
        }
    }
    inlined.sort();
    let outlined = inlined.into_iter().take(MOST_OUTLINED).map(|(_, edit)| Settings::from(edit));
    Offer::new(Lever::Inline, [force_all].into_iter().chain(outlined))
}

pub fn write(source: &KernelSource, settings: &Settings, condition: &str) -> Result<EditSet, Overlap> {
    let mut edits = EditSet::default();
    for edit in settings.edits() {
        let Edit::Inline { at: (file, line), forced, .. } = edit else { continue };
        let file = &source.numbered[file];
        let Some(Definition { head, .. }) = file.definition_at_line(Line(*line)) else { continue };
        let old = ["__forceinline__", "__noinline__", "__inline__", "inline"];
        // __forceinline__ includes `inline`, which a function in a header must keep.
        let was_inline = guard::attributes(file, &head, &old)
            .iter()
            .any(|attribute| file.word(attribute.start) != "__noinline__");
        let new = if *forced {
            "__forceinline__"
        } else if was_inline {
            "__noinline__ inline"
        } else {
            "__noinline__"
        };
        // A file that is compiled twice can have a kernel in each build that asks for this.
        edits.merge(guard::replace_attribute(file, &head, &old, Some(new), condition)?.once())?;
    }
    Ok(edits)
}
