//! `__forceinline__` on device functions that are called, and `__noinline__` on large ones that
//! are inlined several times. A function on which its author wrote either is left alone.

use crate::code::ptx::lines::Location;
use crate::code::source::Line;
use crate::tuning::rules::templates;
use crate::tuning::write::conditions;
use crate::tuning::{Choice, Edit, Hindrance, Info, Kernel, Lever, Offer, Plan, Settings, Stage};

/// A call costs more than it can save on a function that makes fewer instructions than this.
const LEAST_INSTRUCTIONS: usize = 200;
const MOST_OUTLINED: usize = 2;

const DECISIONS: [&str; 5] =
    ["__noinline__", "__forceinline__", "noinline", "always_inline", "__inline_hint__"];

pub struct Inline;

impl Lever for Inline {
    fn info(&self) -> &'static Info {
        &const { Info::new("inline", "inline", Stage::Source).serving_closures() }
    }

    fn offer(&self, kernel: &Kernel, _: &Settings) -> Offer {
        let Ok(source) = kernel.source else { return Offer::default() };
        let edit = |at: Location, forced| {
            let file = source.numbered.get(&at.0).filter(|_| !source.shared_with_others(at))?;
            let definition =
                file.definition_at_line(Line(at.1)).filter(|definition| *definition != source.definition)?;
            let is_decided = !conditions::attributes(file, &definition.head, &DECISIONS).is_empty();
            if is_decided && kernel.rules.are_applied {
                return None;
            }
            Some(Edit::new(
                &Self,
                Choice::Function {
                    at: (at.0, file.line(definition.name).0),
                    function: file.function_name(&definition).into(),
                    forced,
                },
            ))
        };
        let called: Vec<Location> = kernel.facts().bodies[1..]
            .iter()
            .filter_map(|callee| kernel.module().location(callee.function))
            .collect();
        let force_all: Settings = called.iter().filter_map(|&at| edit(at, true)).collect();

        let by_line = kernel.module().instructions_by_line(kernel.entry());
        let mut inlined = Vec::new();
        for (&number, file) in &source.numbered {
            for definition in file.definitions() {
                let lines =
                    (number, file.line(definition.name).0)..=(number, file.line(definition.body.end).0);
                let instructions: usize = by_line.range(lines.clone()).map(|(_, count)| count).sum();
                // The uses of an operator do not name it, so it counts as having none.
                let uses = || {
                    (0..file.tokens.len())
                        .filter(|&token| file.word(token) == file.function_name(definition))
                        .count()
                        .saturating_sub(1)
                };
                if instructions >= LEAST_INSTRUCTIONS
                    && !called.iter().any(|at| lines.contains(at))
                    && uses() > 1
                {
                    inlined.extend(
                        edit(*lines.start(), false).map(|edit| (std::cmp::Reverse(instructions), edit)),
                    );
                }
            }
        }
        inlined.sort();
        let outlined = inlined.into_iter().take(MOST_OUTLINED).map(|(_, edit)| Settings::from(edit));
        Offer::new([force_all].into_iter().chain(outlined))
            .hindered(kernel.rules.has_unmeasured_instances.then_some(templates::UNMEASURED))
    }

    fn plan(&self, kernel: &Kernel, choices: &[&Choice], plan: &mut Plan) -> Result<(), Hindrance> {
        let source = kernel.source?;
        for choice in choices {
            let Choice::Function { at: (file, line), forced, .. } = choice else { continue };
            let file = &source.numbered[file];
            let Some(definition) = file.definition_at_line(Line(*line)) else { continue };
            let (condition, head) =
                (conditions::for_code(kernel, plan, file, Some(&definition)), definition.head);
            let old = ["__forceinline__", "__noinline__", "__inline__", "inline"];
            // __forceinline__ includes `inline`, which a function in a header must keep.
            let was_inline = conditions::attributes(file, &head, &old)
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
            plan.edit(
                conditions::replace_attribute(file, &head, &old, Some(new), condition.as_deref())?.once(),
            )?;
        }
        Ok(())
    }

    fn describe(&self, choice: &Choice) -> String {
        let Choice::Function { function, forced, .. } = choice else { return String::new() };
        format!("{} {function}", if *forced { "__forceinline__" } else { "__noinline__" })
    }
}
