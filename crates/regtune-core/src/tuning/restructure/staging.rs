//! Reads the rows that a loop walks a tile at a time: through shared memory, which a whole warp fills with
//! coalesced loads, or into registers, with wide loads.
//!
//! ```text
//! for (k = 0; k < n; k++)          k = 0;
//!     sum += a[i * n + k];         while (k < n && n - k >= TILE) {
//!                                      const auto a_row = regtune::stage<...>(&a[i * n + k]);
//!                                      for (int step = 0; step < TILE; ++step, k++) sum += a_row[step];
//!                                  }
//!                                  for (; k < n; k++) sum += a[i * n + k];
//! ```
//!
//! `stage` finds out at run time whether the warp can work together, and otherwise hands back the
//! row itself. So no thread needs to reach a barrier. What must be proved is that the loop stores
//! nothing, and reads each value of the row that is fetched ahead.

use super::{Draft, Factor, Stop, layout};
use crate::code::source::{Access, Analysis, ForLoop, Kind, Storage, VariableId};
use crate::tuning::write::header::Helper;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// What a kernel may declare, on any GPU.
const STATIC_SHARED_BYTES: u32 = 48 * 1024;

/// Of one loop.
const MOST_SHARED_ROWS: usize = 2;
const MOST_ROWS: usize = 4;

/// Shards store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tiling {
    /// The values of a row that are fetched at once.
    pub columns: u32,
    pub through: Store,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Store {
    /// For the rows that differ from thread to thread. The others stay as they are.
    Shared,
    /// For all rows.
    Registers,
    /// Shared memory for the rows that differ from thread to thread, and registers for the others.
    Both,
}

struct Row {
    /// Where the loop reads it.
    places: Vec<Range<usize>>,
    is_shared: bool,
}

pub fn rewrite(draft: &mut Draft, Tiling { columns, through }: Tiling) -> Result<(), Stop> {
    let (tile, analysis) = (draft.factor_name(Factor::Tile)?, draft.analysis()?);
    let (mut staged, mut stop) = (Vec::new(), Stop::NoWork);
    for counted in analysis.root.subtree().filter_map(|node| analysis.for_loop(node)) {
        let rows = rows_of(&analysis, &counted, through);
        match obstacle(&analysis, &counted) {
            _ if rows.is_empty() => {}
            Some(reason) => stop = Stop::At(reason),
            None => staged.push((counted, rows)),
        }
    }
    let count_shared = |rows: &[Row]| rows.iter().filter(|row| row.is_shared).count();
    let most_shared = staged.iter().map(|(_, rows)| count_shared(rows)).max().ok_or(stop)?;
    let has_copies = staged.iter().any(|(_, rows)| count_shared(rows) < rows.len());
    if through == Store::Both && (most_shared == 0 || !has_copies) {
        return Err(Stop::NoWork);
    }
    let warps = match most_shared {
        0 => 0,
        rows => warps_that_fit(draft, columns, rows as u32).ok_or(Stop::NoWork)?,
    };
    let edits = staged.iter().map(|(counted, rows)| {
        analysis.file.replace(
            analysis.with_pragmas(counted.node),
            write(draft, &analysis, counted, rows, &tile, warps),
        )
    });
    let edits = crate::code::source::EditSet::merged(edits).map_err(|overlap| overlap.to_string())?;
    draft.apply(&edits);
    draft.define(&tile, columns, "values of a row that are fetched at once");
    draft.outcome.helpers.extend((most_shared > 0).then_some(Helper::Stage));
    draft.outcome.helpers.extend(has_copies.then_some(Helper::Fetch));
    draft.outcome.takes_more_shared_memory |= most_shared > 0;
    Ok(())
}

pub fn opportunity(analysis: &Analysis) -> Option<usize> {
    let loops = analysis.root.subtree().filter_map(|node| analysis.for_loop(node));
    let mut possible = loops.filter(|counted| obstacle(analysis, counted).is_none());
    possible.find_map(|counted| Some(rows_of(analysis, &counted, Store::Shared).first()?.places[0].start))
}

/// The warps of a larger block read their rows directly.
fn warps_that_fit(draft: &Draft, columns: u32, rows: u32) -> Option<u32> {
    let has_doubles =
        draft.kernel.facts().accesses.iter().any(|own| own.instruction.access_bytes() >= Some(8));
    let tile_bytes = rows * 32 * (columns + 1) * if has_doubles { 8 } else { 4 };
    let room = STATIC_SHARED_BYTES.saturating_sub(draft.kernel.usage.block.shared_bytes);
    Some(draft.threads.div_ceil(32).min(room / tile_bytes)).filter(|&warps| warps > 0)
}

fn rows_of<'a>(analysis: &Analysis<'a>, counted: &ForLoop<'a>, through: Store) -> Vec<Row> {
    let is_innermost = !counted.body.subtree().any(|node| node.is_loop());
    if !is_innermost || !counted.counts_by_one {
        return Vec::new();
    }
    let mut rows: Vec<Row> = Vec::new();
    for load in analysis.conduct(counted.body).loads {
        let Some(around) = start_of_row(analysis, counted, &load) else { continue };
        let is_same = |row: &&mut Row| analysis.file.is_same_text(row.places[0].clone(), load.tokens.clone());
        if let Some(row) = rows.iter_mut().find(is_same) {
            row.places.push(load.tokens);
            continue;
        }
        let is_own = around.into_iter().any(|part| analysis.follows_thread_index(part));
        if is_own || through != Store::Shared {
            rows.push(Row { places: vec![load.tokens], is_shared: is_own && through != Store::Registers });
        }
    }
    rows.retain(|row| row.places.iter().any(|own| analysis.always_reads(counted.body, own.start)));
    let (mut shared, copied): (Vec<Row>, Vec<Row>) = rows.into_iter().partition(|row| row.is_shared);
    shared.truncate(MOST_SHARED_ROWS);
    shared.into_iter().chain(copied).take(MOST_ROWS).collect()
}

/// For `p[start + k]`, where the start stays the same in the loop: the tokens before and after `k`.
fn start_of_row(analysis: &Analysis, counted: &ForLoop, access: &Access) -> Option<[Range<usize>; 2]> {
    let Access { tokens, through } = access;
    let (file, index) = (analysis.file, tokens.start + 2..tokens.end - 1);
    let is_global = through
        .filter(|&own| analysis[own].pointer_depth == 1 && analysis[own].rank == 0)
        .and_then(|own| analysis.buffers_behind([own].into()))
        .is_some_and(|buffers| {
            !buffers.is_empty() && buffers.iter().all(|&own| analysis[own].storage == Storage::Parameter)
        });
    let uses: Vec<usize> =
        index.clone().filter(|&at| analysis.variable_at(at) == Some(counted.counter)).collect();
    let (&[counter], true) =
        (&uses[..], is_global && analysis.after_subscripts(tokens.start) == (tokens.end, 1))
    else {
        return None;
    };
    let is_arithmetic = |at: usize| {
        file.tokens[at].kind != Kind::Punctuation
            || matches!(file.word(at), "+" | "-" | "*" | "/" | "%" | "(" | "[" | "." | "::")
    };
    let is_added = file.outside_brackets(index.clone()).any(|at| at == counter)
        && file.outside_brackets(index).all(is_arithmetic)
        && matches!(file.word_before(counter), "[" | "+")
        && matches!(file.word(counter + 1), "]" | "+" | "-");
    let around = [tokens.start..counter, counter + 1..tokens.end];
    let is_steady = around.iter().all(|own| analysis.is_steady_in(own.clone(), counted.node.tokens()));
    (is_added && is_steady && !gives_address(analysis, tokens)).then_some(around)
}

/// The address of a copy would not outlive its tile.
fn gives_address(analysis: &Analysis, element: &Range<usize>) -> bool {
    let is_lending = |own: VariableId| {
        analysis[own].is_reference
            && analysis[own].escapes
            && analysis[own].initializer.contains(&element.start)
    };
    analysis.is_addressed(element.start)
        || analysis.ends_in_array(element.end)
        || analysis.variables().any(is_lending)
}

fn obstacle(analysis: &Analysis, counted: &ForLoop) -> Option<String> {
    let place = analysis.file.place(counted.node.tokens().start);
    if let Some(token) = analysis.conduct(counted.node).first_effect() {
        return Some(format!("{} may change the row that the loop at {place} reads", analysis.quote(token)));
    }
    if let Some(jump) = analysis.jumps_out_of(counted.body).find(|&at| analysis.file.word(at) != "continue") {
        return Some(format!("{} may end its loop before the row ends", analysis.quote(jump)));
    }
    let is_steady = analysis.is_steady_in(counted.bound.clone(), counted.node.tokens());
    (!is_steady).then(|| format!("the bound of the loop at {place} may change"))
}

fn write(
    draft: &Draft,
    analysis: &Analysis,
    counted: &ForLoop,
    rows: &[Row],
    tile: &str,
    warps: u32,
) -> String {
    let (file, start) = (analysis.file, counted.node.tokens().start);
    let needs_braces =
        counted.opening.contains(&analysis[counted.counter].name) || !layout::is_in_block(counted.node);
    let outer = file.indent(start);
    let indent = if needs_braces { format!("{outer}{}", draft.step()) } else { outer.into() };

    let (counter, bound) =
        (analysis.name_of(counted.counter), layout::operand(analysis, counted.bound.clone()));
    let pass = one_tile(draft, analysis, counted, rows, tile, warps, &format!("{indent}{}", draft.step()));
    let without_opening = [(counted.opening.clone(), String::new())];
    let lines = [
        format!("{};", file.text(counted.opening.clone())),
        layout::block(
            &format!("while ({counter} < {bound} && {bound} - {counter} >= {tile})"),
            &pass,
            &indent,
            draft.step(),
        ),
        layout::moved(file, analysis.with_pragmas(counted.node), &without_opening, &indent),
    ];
    if needs_braces { layout::block("", &lines, outer, draft.step()) } else { layout::lines(&lines, outer) }
}

/// The statements that fetch one tile of each row, and run the loop's body over it.
fn one_tile(
    draft: &Draft,
    analysis: &Analysis,
    counted: &ForLoop,
    rows: &[Row],
    tile: &str,
    warps: u32,
    indent: &str,
) -> Vec<String> {
    let (file, step) = (analysis.file, draft.local_name("step"));
    let (mut lines, mut changes, mut names) = (Vec::new(), Vec::new(), Vec::<String>::new());
    for (number, Row { places, is_shared }) in rows.iter().enumerate() {
        let (pointer, first) = (file.word(places[0].start), file.text(places[0].clone()));
        let mut name = draft.local_name(&format!("{pointer}_row"));
        if names.contains(&name) {
            name = draft.local_name(&format!("{pointer}_row_{}", number + 1));
        }
        let element = if *is_shared {
            lines.push(format!("const auto {name} = regtune::stage<{tile}, {warps}, {number}>(&{first});"));
            format!("{name}[{step}]")
        } else {
            let kind = type_of_copy(analysis, places[0].start, tile);
            lines.push(format!("const {kind} {name} = regtune::fetch<{tile}>(&{first});"));
            format!("{name}.at[{step}]")
        };
        changes.extend(places.iter().map(|own| (own.clone(), element.clone())));
        names.push(name);
    }
    let header =
        format!("for (int {step} = 0; {step} < {tile}; ++{step}, {})", file.text(counted.update.clone()));
    changes.push((counted.node.tokens().start..counted.update.end + 1, header));
    lines.extend(["#pragma unroll".into(), layout::moved(file, counted.node.tokens(), &changes, indent)]);
    lines
}

/// It is written out where the pointer's is, so that interleaving can make an array of it.
fn type_of_copy(analysis: &Analysis, pointer: usize, tile: &str) -> String {
    let element = analysis.variable_at(pointer).and_then(|own| analysis.element_type(own));
    element.map_or("auto".into(), |element| format!("regtune::Row<{tile}, {element}>"))
}
