//! `#pragma unroll` on the innermost loops that the compiler left as loops, and on whole nests whose
//! outer loop has a small constant count. It assumes nothing.

use crate::code::source::{Analysis, ForLoop, Kind, Line, Node, SourceFile, Sources};
use crate::tuning::rules::templates;
use crate::tuning::write::conditions;
use crate::tuning::{
    Choice, Edit, Hindrance, Info, Kernel, KernelSource, Lever, Offer, Plan, Settings, Stage,
};

/// The compiler's own choice is usually 4.
const FACTORS: [u32; 6] = [16, 32, 64, 8, 2, 1];
const MOST_LOOPS: usize = 6;

/// So few threads can each have all the registers, and must hide the latency of their loads themselves.
const FEW_THREADS: u64 = 32_768;
const FACTOR_FOR_FEW_THREADS: u32 = 128;

/// A longer unrolled body outgrows the instruction cache, and takes long to compile.
const MOST_INSTRUCTIONS: usize = 2500;

/// As a factor, it asks for no loop to be left.
const FULLY: u32 = 0;

/// What a nest may have once it is unrolled.
const MOST_TOKENS_IN_NEST: u64 = 60_000;

pub struct Unroll;

impl Lever for Unroll {
    fn info(&self) -> &'static Info {
        &const { Info::new("unroll", "unroll", Stage::Source).serving_closures() }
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
        let shape = kernel.recording.shape;
        let has_few_threads = shape.grid.volume() * shape.block.volume() <= FEW_THREADS;
        let factors = FACTORS.into_iter().chain(has_few_threads.then_some(FACTOR_FOR_FEW_THREADS));
        Offer::new([whole_nests(kernel, source)].into_iter().chain(factors.map(choice)))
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
                None if *factor == FULLY => "#pragma unroll".into(),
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
        if *factor == FULLY {
            format!("unroll fully at {place}")
        } else {
            format!("unroll {factor} at {place}")
        }
    }
}

/// Once the outer loop is unrolled, those within it have constant counts too.
fn whole_nests(kernel: &Kernel, source: &KernelSource) -> Settings {
    let (file, sources) = (&source.file, Sources::new(&source.files));
    let number = source.numbered.iter().find(|(_, own)| own.path == file.path).map(|(&number, _)| number);
    let analysis = Analysis::of(file, &source.definition, &sources).ok();
    let Some((number, analysis)) = number.zip(analysis).filter(|_| !kernel.rules.has_unmeasured_instances)
    else {
        return Settings::default();
    };
    let remaining = kernel.facts().innermost_loops();
    let mut edits = Vec::new();
    for outer in analysis.root.subtree().filter_map(|node| analysis.for_loop(node)) {
        let (tokens, nest) =
            (outer.node.tokens(), Vec::from_iter(outer.node.subtree().filter(|own| own.is_loop())));
        let is_left = remaining.keys().any(|&(own, line)| {
            own == number && file.lines(tokens.start, tokens.end - 1).contains(&Line(line))
        });
        let size = unrolled_tokens(&analysis, &outer, None);
        if nest.len() > 1 && is_left && size.is_some_and(|size| size <= MOST_TOKENS_IN_NEST) {
            let edit = |own: &Node| {
                let (at, place) = ((number, file.line(own.tokens().start).0), file.place(own.tokens().start));
                Edit::new(&Unroll, Choice::Loop { at, place, factor: FULLY })
            };
            edits.extend(nest.iter().map(edit));
        }
    }
    edits.into_iter().collect()
}

/// None unless its count is a constant, or follows from the counters of the loops around it, which are below `outer`.
fn unrolled_tokens<'a>(analysis: &Analysis<'a>, counted: &ForLoop<'a>, outer: Option<u64>) -> Option<u64> {
    let (file, bound) = (analysis.file, counted.bound.clone());
    let variables = analysis.mentioned_in(counted.start.start..bound.end);
    let is_counter = |&own: &_| own == counted.counter || outer.is_some() && analysis.is_only_a_counter(own);
    let is_constant =
        |&own: &_| analysis.sources.constant_number(file, analysis[own].initializer.clone()).is_some();
    if !variables.iter().all(|own| is_counter(own) || is_constant(own)) {
        return None;
    }
    // A macro that the build may set has no certain value, but its numbers give an idea.
    let macros = analysis.sources.macros_in(file, bound.clone());
    let words = macros.iter().flat_map(|own| {
        own.body().filter(|&at| own.text.tokens[at].kind == Kind::Number).map(|at| own.text.word(at))
    });
    let certain = analysis.sources.constant_number(file, bound).and_then(|own| u64::try_from(own).ok());
    let count = certain.or(words.filter_map(|own| own.parse().ok()).chain(outer).max())?;
    let mut size = counted.body.tokens().len() as u64;
    for inner in counted.body.subtree().filter(|own| own.is_loop()) {
        size = size.saturating_add(unrolled_tokens(analysis, &analysis.for_loop(inner)?, Some(count))?);
    }
    Some(size.saturating_mul(count))
}

/// Whether a pragma on this loop can be kept from the instances that were not measured.
fn stays_in_measured(kernel: &Kernel, file: &SourceFile, keyword: usize) -> bool {
    let is_in_body =
        kernel.source.is_ok_and(|own| own.file.path == file.path && own.definition.body.contains(&keyword));
    let has_pragma = file.directive_name(keyword - 1) == "pragma";
    templates::in_kernel(kernel).is_ok_and(|condition| condition.is_none() || is_in_body && !has_pragma)
}
