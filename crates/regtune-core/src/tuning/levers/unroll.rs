//! `#pragma unroll` on the innermost loops that the compiler left as loops. It assumes nothing.

use super::{Context, KernelSource, Offer, guard};
use crate::code::source::{EditSet, Line, Overlap};
use crate::tuning::settings::{Edit, Lever, Settings};

/// The compiler's own choice is usually 4.
const FACTORS: [u32; 6] = [16, 32, 64, 8, 2, 1];
const MOST_LOOPS: usize = 6;

/// A longer unrolled body outgrows the instruction cache, and takes long to compile.
const MOST_INSTRUCTIONS: usize = 2500;

pub fn offer(context: &Context) -> Offer {
    let Ok(source) = context.source else { return Offer::none(Lever::Unroll) };
    let editable = context.ptx.innermost_loops(context.entry).into_iter().filter_map(|(at, instructions)| {
        let file = source.numbered.get(&at.0).filter(|_| !source.shared_with_others(at))?;
        let line = file.line(file.loop_at_line(Line(at.1))?).0;
        Some(((at.0, line), format!("{}:{line}", file.path.file_name()?.display()), instructions))
    });
    let mut loops: Vec<_> = editable.collect();
    loops.dedup_by_key(|(at, ..)| *at);
    loops.sort_by_key(|&(.., instructions)| std::cmp::Reverse(instructions));
    loops.truncate(MOST_LOOPS);
    // All loops at once. Those that do not pay are dropped again when the patch is made small.
    let choice = |factor: u32| -> Settings {
        let fitting = loops
            .iter()
            .filter(|(.., instructions)| factor == 1 || instructions * factor as usize <= MOST_INSTRUCTIONS);
        fitting.map(|(at, place, _)| Edit::Unroll { at: *at, place: place.clone(), factor }).collect()
    };
    Offer::new(Lever::Unroll, FACTORS.map(choice))
}

pub fn write(source: &KernelSource, settings: &Settings, condition: &str) -> Result<EditSet, Overlap> {
    let write_one = |edit: &Edit| {
        let Edit::Unroll { at: (file, line), factor, .. } = edit else { return None };
        let file = &source.numbered[file];
        let keyword = (0..file.tokens.len()).rev().find(|&token| {
            file.line(token) == Line(*line) && matches!(file.word(token), "for" | "while" | "do")
        })?;
        let old = Some(keyword - 1)
            .filter(|&token| file.directive_name(token) == "pragma" && file.word(token).contains("unroll"));
        let lines = guard::either(
            condition,
            file.indent(old.unwrap_or(keyword)),
            Some(&format!("#pragma unroll {factor}")),
            old.map(|token| file.word(token)),
        );
        let edit = match old {
            Some(pragma) => file.replace_with_lines(pragma..keyword, &lines),
            None => file.insert_lines(keyword, &lines),
        };
        // A file that is compiled twice can have a kernel in each build that asks for this.
        Some(edit.once())
    };
    EditSet::merged(settings.edits().filter_map(write_one))
}
