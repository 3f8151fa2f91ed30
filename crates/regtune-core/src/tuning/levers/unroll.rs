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
    let (mut loops, mut unreadable) = (Vec::new(), None);
    for (at, instructions) in context.ptx.innermost_loops(context.entry) {
        let Some(file) = source.numbered.get(&at.0).filter(|_| !source.shared_with_others(at)) else {
            continue;
        };
        match file.loop_tested_at(Line(at.1)) {
            Ok(Some(keyword)) => {
                let (name, Line(line)) = (file.path.file_name().unwrap_or_default(), file.line(keyword));
                loops.push(((at.0, line), format!("{}:{line}", name.display()), instructions));
            }
            Ok(None) => {}
            Err(error) => unreadable = unreadable.or(Some(error)),
        }
    }
    if loops.is_empty() {
        return Offer::none(Lever::Unroll).hindered(unreadable.map(|error| error.to_string()));
    }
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
        let keyword = file.loop_starting_at(Line(*line))?;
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
