//! `#pragma unroll` on the innermost loops that the compiler left as loops. It assumes nothing.

use crate::code::source::{Line, SourceFile};
use crate::tuning::rules::templates;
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
        let (mut loops, mut hindrance) = (Vec::new(), None);
        for (at, instructions) in kernel.facts().innermost_loops() {
            let Some(file) = source.numbered.get(&at.0).filter(|_| !source.shared_with_others(at)) else {
                continue;
            };
            match file.loop_tested_at(Line(at.1)) {
                Ok(Some(keyword)) if !stays_in_measured(kernel, file, keyword) => {
                    hindrance = hindrance.or(Some(templates::UNMEASURED.into()))
                }
                Ok(Some(keyword)) => {
                    let (name, Line(line)) = (file.path.file_name().unwrap_or_default(), file.line(keyword));
                    loops.push(((at.0, line), format!("{}:{line}", name.display()), instructions));
                }
                Ok(None) => {}
                Err(error) => hindrance = hindrance.or(Some(error.to_string())),
            }
        }
        if loops.is_empty() {
            return Offer::default().hindered(hindrance);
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
        let (source, is_measured) = (kernel.source?, templates::write_in_kernel(kernel, plan)?);
        for choice in choices {
            let Choice::Loop { at: (file, line), factor, .. } = choice else { continue };
            let file = &source.numbered[file];
            let keyword = file.loop_starting_at(Line(*line)).ok_or("its loop has moved")?;
            let old = Some(keyword - 1).filter(|&token| {
                file.directive_name(token) == "pragma" && file.word(token).contains("unroll")
            });
            let condition = match is_measured {
                Some(_) => {
                    Some(conditions::on_measured_gpu(kernel) + " && defined(__NVCC_DIAG_PRAGMA_SUPPORT__)")
                }
                None => conditions::for_code(kernel, plan, file, file.definition_around(keyword)),
            };
            let pragma = match &is_measured {
                None => format!("#pragma unroll {factor}"),
                // nvcc ignores a factor of 0, with a warning.
                Some(is_measured) => {
                    format!(
                        "#pragma nv_diag_suppress 20168\n{}#pragma unroll {is_measured} ? {factor} : 0",
                        file.indent(keyword)
                    )
                }
            };
            let lines = conditions::either(
                condition.as_deref(),
                file.indent(old.unwrap_or(keyword)),
                Some(&pragma),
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

/// Whether a pragma on this loop can be kept from the instances that were not measured.
fn stays_in_measured(kernel: &Kernel, file: &SourceFile, keyword: usize) -> bool {
    let is_in_body =
        kernel.source.is_ok_and(|own| own.file.path == file.path && own.definition.body.contains(&keyword));
    let has_pragma = file.directive_name(keyword - 1) == "pragma";
    templates::in_kernel(kernel).is_ok_and(|condition| condition.is_none() || is_in_body && !has_pragma)
}
