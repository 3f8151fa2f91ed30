//! Live registers and spills by source line, and the source to show them beside.

use super::located::LocatedCode;
use super::report::{Excerpt, Line, Pressure, Row};
use super::sources::Sources;
use crate::code::cubin::lines::Place;
use crate::code::names;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Of a run of lines without code, this many at each end are shown.
const CONTEXT_LINES: u32 = 3;

pub(super) struct ByLine<'a>(BTreeMap<&'a Place, Pressure>);

impl<'a> ByLine<'a> {
    pub fn of(located: &LocatedCode<'a>, peak: usize) -> Self {
        let mut lines: BTreeMap<&Place, Pressure> = BTreeMap::new();
        for (at, instruction) in located.code.instructions.iter().enumerate() {
            let places: BTreeSet<&Place> = located.frames[at].iter().map(|frame| &frame.place).collect();
            // A helper serves many lines, so only its peak and its spills are charged to one.
            let is_helper = crate::code::sass::is_helper(&located.code.routine_of(at).name);
            for place in places.into_iter().filter(|_| !is_helper || at == peak || instruction.is_spill) {
                let line = lines.entry(place).or_default();
                line.live_registers = line.live_registers.max(instruction.live_registers);
                line.loop_depth = line.loop_depth.max(instruction.loop_depth);
                line.instructions += 1;
                line.is_peak |= at == peak;
                if instruction.is_spill {
                    *if instruction.is_load() { &mut line.spill_loads } else { &mut line.spill_stores } += 1;
                    line.spill_loop_depth = line.spill_loop_depth.max(Some(instruction.loop_depth));
                }
            }
        }
        Self(lines)
    }

    pub fn lines(&self) -> Vec<Line> {
        self.0.iter().map(|(&place, &pressure)| Line { place: place.clone(), pressure }).collect()
    }

    /// The user's functions, in the order in which the code reaches them. A library's follow only if
    /// the peak is in none of those, and then only the ones that lead to it.
    pub fn listing(&self, located: &LocatedCode<'a>, peak: usize, sources: &Sources) -> Vec<Excerpt> {
        let mut functions = functions(located, peak, sources);
        let is_own = |function: &Function| !located.library.holds(function.first);
        let is_peak_own = functions.iter().any(|function| is_own(function) && function.holds_peak);
        let shows_library = located.is_library_kernel() && !is_peak_own;
        functions.retain(|function| is_own(function) || shows_library && function.holds_peak);

        // ptxas files some inlined instructions under the kernel itself. Their own function shows them better.
        let start = located.lines.and_then(|lines| lines.start());
        let is_definition = |place: &Place| {
            start.is_some_and(|start| {
                start.file == place.file && sources.function_around(start) == sources.function_around(place)
            })
        };
        functions.sort_by_key(|function| {
            (
                !is_own(function),
                function.called_from.is_empty() && !is_definition(function.first),
                !function.called_from.is_empty(),
            )
        });

        let mut shown = BTreeSet::new();
        let excerpt = |function: Function| {
            let place = |line| Place { file: function.first.file.clone(), line };
            let whole = sources.function_around(function.first);
            let ends = whole.iter().flat_map(|lines| [*lines.start(), *lines.end()]);
            let mut anchors: BTreeSet<u32> = function.lines.iter().copied().chain(ends).collect();
            let (first, last) = (*anchors.first()?, *anchors.last()?);
            // A lambda is shown with the function around it.
            anchors
                .extend(self.0.range::<Place, _>(&place(first)..=&place(last)).map(|(place, _)| place.line));
            if anchors.iter().filter(|&&line| shown.insert(place(line))).count() == 0 {
                return None;
            }
            let near = |&line: &u32| {
                line.saturating_sub(CONTEXT_LINES).max(first)..=line.saturating_add(CONTEXT_LINES).min(last)
            };
            let rows = anchors.iter().flat_map(near).collect::<BTreeSet<_>>().into_iter().map(|line| Row {
                line,
                text: sources.text(&place(line)).map(String::from),
                pressure: self.0.get(&place(line)).copied(),
            });
            Some(Excerpt {
                function: names::family(function.symbol),
                file: function.first.file.clone(),
                is_inlined: function.is_inlined,
                called_from: function.called_from.into_iter().cloned().collect(),
                rows: rows.filter(|row| row.text.is_some() || row.pressure.is_some()).collect(),
            })
        };
        functions.into_iter().filter_map(excerpt).collect()
    }
}

/// The lines of a function that are in one definition in one file.
struct Function<'a> {
    symbol: &'a str,
    is_inlined: bool,
    first: &'a Place,
    lines: BTreeSet<u32>,
    called_from: BTreeSet<&'a Place>,
    holds_peak: bool,
}

fn functions<'a>(located: &LocatedCode<'a>, peak: usize, sources: &Sources) -> Vec<Function<'a>> {
    let mut functions: Vec<Function> = Vec::new();
    let mut index: BTreeMap<(&str, &Arc<str>, Option<u32>), usize> = BTreeMap::new();
    for (at, frames) in located.frames.iter().enumerate() {
        let path: Vec<usize> = located.code.call_path(at).collect();
        let mut routines = path.iter().rev().map(|&at| located.code.routine_of(at).name.as_str());
        let mut caller = None;
        for frame in frames.iter().rev() {
            let Some(symbol) = frame.inlined.as_deref().or_else(|| routines.next()) else { break };
            let definition = sources.function_around(&frame.place).map(|lines| *lines.start());
            let known = *index.entry((symbol, &frame.place.file, definition)).or_insert(functions.len());
            if known == functions.len() {
                let (lines, called_from) = Default::default();
                let is_inlined = frame.inlined.is_some();
                functions.push(Function {
                    symbol,
                    is_inlined,
                    first: &frame.place,
                    lines,
                    called_from,
                    holds_peak: false,
                });
            }
            let function = &mut functions[known];
            function.lines.insert(frame.place.line);
            function.called_from.extend(caller.replace(&frame.place));
            function.holds_peak |= at == peak;
        }
    }
    functions
}
