//! Works through a large local array a chunk at a time, so that it fits in registers.
//!
//! ```text
//! float sum[N] = {};                   for (int chunk = 0; chunk < N; chunk += CHUNK) {
//! for (j ...) {                            float sum[CHUNK] = {};
//!     float d = distance(i, j);            for (j ...) {
//!     for (t = 0; t < N; t++)                  float d = distance(i, j);
//!         sum[t] += f(d, t);                   for (t = chunk ...) sum[slot] += f(d, t);
//! }                                        }
//! for (t ...) out[t] = sum[t];             for (t = chunk ...) out[t] = sum[slot];
//!                                      }
//! ```
//!
//! The loops over the array are its *element loops*. Their passes must be independent, but for the
//! last loop, which still meets the elements in their order. All else runs again for each chunk, so it
//! must leave nothing behind.

use super::{Draft, Factor, Stop, layout};
use crate::code::source::{Analysis, EditSet, ForLoop, Node, NodeKind, Storage, VariableId};
use std::collections::BTreeSet;
use std::iter;
use std::ops::Range;

/// The compiler keeps a smaller one in registers by itself.
const LEAST_ELEMENTS: i64 = 48;

struct Region<'a> {
    arrays: Vec<VariableId>,
    /// Statements of one block, from the first that names an array to the last.
    statements: Vec<Node<'a>>,
    loops: Vec<ForLoop<'a>>,
    /// Declarations among them that outlive the chunks.
    lasting: Vec<Node<'a>>,
}

pub fn rewrite(draft: &mut Draft, size: u32) -> Result<(), Stop> {
    let (name, analysis) = (draft.factor_name(Factor::Chunk)?, draft.analysis()?);
    let region = region(&analysis, large_arrays(&analysis))?;
    check_repeatable(&analysis, &region)?;
    let needs_buffers_apart = check_last_loop(&analysis, &region)?;
    let edits = write(draft, &analysis, &region, &name)?;
    draft.apply(&edits);
    draft.define(&name, size, "elements that are kept in registers at once");
    draft.outcome.needs_buffers_apart |= needs_buffers_apart;
    Ok(())
}

pub fn opportunity(analysis: &Analysis) -> Option<usize> {
    let region = region(analysis, large_arrays(analysis)).ok()?;
    check_repeatable(analysis, &region).ok()?;
    check_last_loop(analysis, &region).ok()?;
    Some(analysis[region.arrays[0]].name)
}

/// The length of the kernel's large array, where that is known.
pub fn length(draft: &Draft) -> Option<i64> {
    let analysis = draft.analysis().ok()?;
    length_of(&analysis, *large_arrays(&analysis).first()?)
}

fn length_of(analysis: &Analysis, array: VariableId) -> Option<i64> {
    analysis
        .sources
        .constant_number(analysis.file, analysis[array].name + 2..analysis[array].declarator.end - 1)
}

fn large_arrays(analysis: &Analysis) -> Vec<VariableId> {
    let changed = analysis.conduct(analysis.root).changed;
    let is_large = |&own: &VariableId| {
        analysis[own].storage == Storage::Local
            && analysis[own].rank == 1
            && changed.contains(&own)
            && length_of(analysis, own).is_none_or(|length| length >= LEAST_ELEMENTS)
    };
    analysis.variables().filter(is_large).collect()
}

fn region<'a>(analysis: &Analysis<'a>, arrays: Vec<VariableId>) -> Result<Region<'a>, Stop> {
    let file = analysis.file;
    let mut mentions: Vec<usize> = arrays.iter().flat_map(|&own| analysis.mentions(own)).collect();
    mentions.sort();
    let mut loops: Vec<ForLoop> = Vec::new();
    for &token in &mentions {
        let is_own = |own: &ForLoop| {
            analysis.variable_at(token + 2) == Some(own.counter)
                && file.word(token + 3) == "]"
                && analysis.after_subscripts(token).1 == 1
        };
        let mut around = iter::successors(file.node_at(token).ok(), |node| node.parent())
            .filter_map(|node| analysis.for_loop(node));
        let is_like_first = |own: &ForLoop| {
            loops.first().is_none_or(|first| file.is_same_text(first.bound.clone(), own.bound.clone()))
        };
        let found = around
            .find(is_own)
            .filter(|own| own.counts_by_one && file.text(own.start.clone()) == "0" && is_like_first(own));
        let found = found.ok_or_else(|| {
            format!("{} is not indexed by a loop from 0 to one bound", analysis.quote(token))
        })?;
        if loops.last().is_none_or(|last| last.node.tokens() != found.node.tokens()) {
            loops.push(found);
        }
    }
    let (first, last) =
        (loops.first().ok_or(Stop::NoWork)?.node.tokens(), loops[loops.len() - 1].node.tokens());
    let around = file.node_around(first.start..last.end).map_err(|error| error.to_string())?;
    let is_within = |own: &Node| first.start < own.tokens().end && own.tokens().start < last.end;
    let statements: Vec<Node> = around.children().filter(is_within).collect();
    let are_side_by_side =
        loops.windows(2).all(|pair| pair[0].node.tokens().end <= pair[1].node.tokens().start);
    let is_movable = |&array: &VariableId| {
        let own = &analysis[array];
        let is_alone = own.declaration.is_some_and(|node| {
            layout::is_in_block(node)
                && analysis.declared_in(node.tokens()).all(|other| arrays.contains(&other))
        });
        let is_in_outer_loop = iter::successors(Some(around), |node| node.parent())
            .any(|node| node.is_loop() && !node.tokens().contains(&own.name));
        is_alone
            && !own.escapes
            && !is_in_outer_loop
            && (own.initializer.is_empty() || analysis.is_zeroed(array))
    };
    if let Some(&array) =
        arrays.iter().find(|own| !is_movable(own) || around.kind() != NodeKind::Block || !are_side_by_side)
    {
        return Err(format!(
            "{} cannot be declared anew for each chunk",
            analysis.quote(analysis[array].name)
        )
        .into());
    }
    let end = statements[statements.len() - 1].tokens().end;
    let outlives = |own: &Node| {
        analysis.declared_in(own.tokens()).any(|variable| analysis.mentions(variable).any(|at| at >= end))
    };
    let lasting = statements.iter().copied().filter(outlives).collect();
    Ok(Region { arrays, statements, loops, lasting })
}

impl Region<'_> {
    fn tokens(&self) -> Range<usize> {
        self.statements[0].tokens().start..self.statements[self.statements.len() - 1].tokens().end
    }

    fn is_lasting(&self, analysis: &Analysis, variable: VariableId) -> bool {
        self.lasting.iter().any(|node| node.tokens().contains(&analysis[variable].name))
    }

    /// All but a last statement that is an element loop.
    fn repeated(&self) -> Range<usize> {
        let (all, last) = (self.tokens(), self.loops[self.loops.len() - 1].node.tokens());
        let is_statement = self.statements.iter().any(|own| own.tokens() == last);
        if is_statement { all.start..last.start } else { all }
    }
}

fn check_repeatable(analysis: &Analysis, region: &Region) -> Result<(), String> {
    let (all, repeated) = (region.tokens(), region.repeated());
    let conduct = analysis.conduct_of(repeated.clone());
    let mut jumps = region.statements.iter().flat_map(|&own| analysis.jumps_out_of(own));
    let mut ends = region
        .loops
        .iter()
        .flat_map(|own| analysis.jumps_out_of(own.body))
        .filter(|&at| analysis.file.word(at) != "continue");
    if let Some(token) = conduct.first_effect().or(jumps.next()).or(ends.next()) {
        return Err(format!("{} would run once for each chunk", analysis.quote(token)));
    }
    let bound = region.loops[0].bound.clone();
    let has_steady_bound =
        region.loops.iter().all(|own| analysis.is_steady_in(own.bound.clone(), all.clone()));
    if !has_steady_bound || !analysis.conduct_of(bound.clone()).loads.is_empty() {
        return Err(format!("{} may change from chunk to chunk", analysis.quote(bound.start)));
    }

    let is_lasting = |own: VariableId| region.is_lasting(analysis, own);
    let element_loops =
        region.loops.iter().map(|own| own.node.tokens()).filter(|own| own.end <= repeated.end);
    for part in element_loops.chain([repeated.clone()]) {
        let starts_afresh = |&own: &VariableId| {
            part.contains(&analysis[own].name) && !is_lasting(own)
                || region.arrays.contains(&own)
                || analysis.is_set_before_use(own, part.clone())
        };
        if let Some(carried) =
            analysis.conduct_of(part.clone()).changed.into_iter().find(|own| !starts_afresh(own))
        {
            return Err(format!(
                "{} carries a value from one element to the next",
                analysis.quote(analysis[carried].name)
            ));
        }
    }
    let is_unfit = |&own: &VariableId| {
        let (name, value) = (analysis[own].name, analysis[own].initializer.clone());
        let is_named_earlier =
            analysis.file.words(all.start..name.max(all.start)).any(|word| word == analysis.name_of(own));
        let is_constant =
            analysis.mentioned_in(value.clone()).is_empty() && analysis.conduct_of(value).loads.is_empty();
        analysis[own].escapes && analysis[own].storage != Storage::Shared
            || is_lasting(own) && (is_named_earlier || !is_constant)
    };
    match analysis.mentioned_in(all.clone()).into_iter().find(is_unfit) {
        Some(variable) => {
            Err(format!("{} cannot be kept across chunks", analysis.quote(analysis[variable].name)))
        }
        None => Ok(()),
    }
}

/// It now runs between the chunks, so it must not change what they read. Returns whether that rests
/// on its buffers lying apart.
fn check_last_loop(analysis: &Analysis, region: &Region) -> Result<bool, String> {
    let (file, repeated) = (analysis.file, region.repeated());
    let tokens = repeated.end..region.tokens().end;
    let (last, earlier) = (analysis.conduct_of(tokens.clone()), analysis.conduct_of(repeated.clone()));
    let is_read_earlier = |&own: &VariableId| {
        let is_declared_anew = repeated.contains(&analysis[own].name) && !region.is_lasting(analysis, own);
        let is_read = is_declared_anew || analysis.mentions(own).any(|at| repeated.contains(&at));
        is_read && !region.arrays.contains(&own) && !analysis.is_set_before_use(own, tokens.clone())
    };
    if let Some(variable) = last.changed.iter().copied().find(is_read_earlier) {
        return Err(format!("{} changes between the chunks", analysis.quote(analysis[variable].name)));
    }
    // With no element there is no chunk, so nothing would set it.
    let is_read_later = |own: &&ForLoop| {
        !own.opening.contains(&analysis[own.counter].name) && !analysis.is_only_a_counter(own.counter)
    };
    if let Some(counted) = region.loops.last().filter(is_read_later) {
        return Err(format!("{} is read after its loop", analysis.quote(analysis[counted.counter].name)));
    }
    let Some(effect) = last.first_effect() else { return Ok(false) };
    let mut calls = tokens.clone().filter_map(|at| analysis.first_effectful_call(at..at + 1));
    let is_followed = calls.all(|at| file.word(at).starts_with("atomic"))
        && last.stores.iter().all(|own| own.through.is_some());
    let mut written: BTreeSet<VariableId> = last.stores.iter().filter_map(|own| own.through).collect();
    if last.call.is_some() {
        written.extend(
            last.mentioned.iter().filter(|&&own| !analysis.is_const(own) && !region.arrays.contains(&own)),
        );
    }
    let buffers = analysis.buffers_behind(written).zip(analysis.buffers_behind(earlier.mentioned));
    match buffers {
        Some((written, read)) if is_followed && written.is_disjoint(&read) => Ok(!earlier.loads.is_empty()),
        _ => Err(format!("{} may change what the next chunk reads", analysis.quote(effect))),
    }
}

fn write(draft: &Draft, analysis: &Analysis, region: &Region, size: &str) -> Result<EditSet, String> {
    let (file, step) = (analysis.file, draft.step());
    let tokens = analysis.with_pragmas(region.statements[0]).start..region.tokens().end;
    let indent = file.indent(region.tokens().start);
    let inner = format!("{indent}{step}");
    let (first, slot) = (draft.local_name("chunk"), draft.local_name("slot"));
    let bound = file.text(region.loops[0].bound.clone());
    let whole = layout::operand(analysis, region.loops[0].bound.clone());

    let (mut edits, mut lines, mut changes) = (Vec::new(), Vec::new(), Vec::new());
    for &array in &region.arrays {
        let own = &analysis[array];
        changes.push((own.name + 2..own.declarator.end - 1, size.to_owned()));
        changes.extend(analysis.mentions(array).map(|at| (at + 2..at + 3, slot.clone())));
    }
    let mut declarations: Vec<Range<usize>> =
        region.arrays.iter().filter_map(|&own| Some(analysis[own].declaration?.tokens())).collect();
    declarations.dedup();
    for declaration in declarations.into_iter().filter(|own| own.end <= tokens.start) {
        lines.push(layout::moved(file, declaration.clone(), &changes, &inner));
        edits.push(file.remove_statement(declaration));
    }
    if region.loops.iter().any(|own| !own.opening.contains(&analysis[own.counter].name)) {
        lines.push(format!("int {slot};"));
    }
    for own in &region.loops {
        let (keyword, counter) = (own.node.tokens().start, analysis.name_of(own.counter));
        // Where the size divides a constant bound, the compiler drops the test.
        let condition = format!("{slot} < {size} && ({whole} % {size} == 0 || {counter} < {bound})");
        let rest = format!("{first}, {slot} = 0; {condition}; ++{slot}, {}", file.text(own.update.clone()));
        let own_indent = file.indent(keyword);
        let line_break = if file.starts_line(keyword) { String::new() } else { format!("\n{own_indent}") };
        changes.push((
            analysis.with_pragmas(own.node).start..keyword + 1,
            format!("{line_break}#pragma unroll\n{own_indent}for"),
        ));
        changes.push((own.start.start..own.update.end, rest));
    }
    changes.extend(region.lasting.iter().map(|own| (own.tokens(), String::new())));
    lines.push(layout::moved(file, tokens.clone(), &changes, &inner));

    let mut outer: Vec<String> = region.lasting.iter().map(|own| file.text(own.tokens()).into()).collect();
    outer.push(layout::block(
        &format!("for (int {first} = 0; {first} < {bound}; {first} += {size})"),
        &lines,
        indent,
        step,
    ));
    edits.push(file.replace(tokens, layout::lines(&outer, indent)));
    EditSet::merged(edits).map_err(|overlap| overlap.to_string())
}
