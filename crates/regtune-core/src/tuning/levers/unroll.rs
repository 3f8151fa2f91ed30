//! `#pragma unroll` on the innermost loops that the compiler left as loops. It assumes nothing.

use crate::code::source::Line;
use crate::tuning::write::conditions;
use crate::tuning::{Choice, Edit, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

/// The compiler's own choice is usually 4.
const FACTORS: [u32; 6] = [16, 32, 64, 8, 2, 1];
const MOST_LOOPS: usize = 6;

/// A longer unrolled body outgrows the instruction cache, and takes long to compile.
const MOST_INSTRUCTIONS: usize = 2500;

pub struct Unroll;

impl Lever for Unroll {
    fn info(&self) -> &'static Info {
        &const { Info::new("unroll", "unroll", Stage::Source) }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        let Ok(source) = kernel.source else { return Offer::default() };
        let (mut loops, mut unreadable) = (Vec::new(), None);
        for (at, instructions) in kernel.facts().innermost_loops() {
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
            return Offer::default().hindered(unreadable.map(|error| error.to_string()));
        }
        loops.dedup_by_key(|(at, ..)| *at);
        loops.sort_by_key(|&(.., instructions)| std::cmp::Reverse(instructions));
        loops.truncate(MOST_LOOPS);
        // All loops at once. Those that do not pay are dropped again when the patch is made small.
        let choice = |factor: u32| -> Settings {
            let fitting = loops.iter().filter(|(.., instructions)| {
                factor == 1 || instructions * factor as usize <= MOST_INSTRUCTIONS
            });
            fitting
                .map(|(at, place, _)| {
                    Edit::new(&Self, Choice::Loop { at: *at, place: place.clone(), factor })
                })
                .collect()
        };
        Offer::new(FACTORS.map(choice))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let (source, condition) = (kernel.source?, conditions::on_measured_gpu(kernel));
        for choice in choices {
            let Choice::Loop { at: (file, line), factor, .. } = choice else { continue };
            let file = &source.numbered[file];
            let keyword = file.loop_starting_at(Line(*line)).ok_or("its loop has moved")?;
            let old = Some(keyword - 1).filter(|&token| {
                file.directive_name(token) == "pragma" && file.word(token).contains("unroll")
            });
            let lines = conditions::either(
                &condition,
                file.indent(old.unwrap_or(keyword)),
                Some(&format!("#pragma unroll {factor}")),
                old.map(|token| file.word(token)),
            );
            let edit = match old {
                Some(pragma) => file.replace_with_lines(pragma..keyword, &lines),
                None => file.insert_lines(keyword, &lines),
            };
            // A file that is compiled twice can have a kernel in each build that asks for this.
            plan.edit(edit.once())?;
        }
        Ok(())
    }

    fn describe(&self, choice: &Choice) -> String {
        let Choice::Loop { place, factor, .. } = choice else { return String::new() };
        format!("unroll {factor} at {place}")
    }
}
