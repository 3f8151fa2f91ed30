//! Gives each thread the work of several along one axis. Each of those is a *cell*.
//!
//! The body becomes a function of the cell's number, and the kernel calls it. The launch gets fewer
//! blocks, and passes their old number, so that exactly the old cells run, whatever the sizes.
//!
//! A thread's cells are its namesakes in neighbouring blocks. Where the body sees y or z only as
//! `blockIdx.y * blockDim.y + threadIdx.y`, they are neighbouring rows, which often read the same values.

mod interleaving;
mod opportunity;
mod preparation;
mod sharing;

pub(super) use opportunity::opportunity;

use super::{Draft, Factor, Stop, layout};
use crate::code::ptx::Effects;
use crate::code::source::{EditSet, SourceFile};
use crate::tuning::launch::Merging;
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub const AXES: [&str; 3] = ["x", "y", "z"];

/// Shards store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Coarsening {
    /// From 0 for x.
    pub axis: usize,
    pub cells: u32,
    /// The cells go through the body side by side. Otherwise one follows the other.
    pub interleaved: bool,
}

/// What the new code calls things.
struct Names {
    /// The factor.
    constant: String,
    /// How many cells one call of the function takes.
    cells: String,
    cell: String,
    first: String,
    /// The old size of the grid.
    blocks: String,
}

/// Whether its threads work together, in this build or another.
pub fn cooperates(kernel: &crate::tuning::Kernel) -> bool {
    kernel.reached_instances().any(|own| own.effects.intersects(Effects::COOPERATION))
        || kernel.rules.switches.may_cooperate()
}

pub(super) fn rewrite(
    draft: &mut Draft,
    Coarsening { axis, cells, interleaved }: Coarsening,
) -> Result<(), Stop> {
    let (letter, cooperates) = (AXES[axis], cooperates(draft.kernel));
    let names = Names {
        constant: draft.factor_name(Factor::Cells)?,
        cells: draft.local_name("CELLS"),
        cell: draft.local_name("cell"),
        first: draft.local_name("first"),
        blocks: draft.local_name(&format!("blocks_{letter}")),
    };
    let may_take_rows = axis > 0 && !cooperates && !draft.kernel.rules.switches.is_beyond_body("threadIdx");
    let index = if interleaved { format!("{} + {}", names.first, names.cell) } else { names.cell.clone() };
    let (edits, takes_rows) =
        index_edits(&draft.file, draft.body_tokens(), letter, may_take_rows, &index, &names)?;
    draft.apply(&edits);

    let mut splits_dynamic_shared = false;
    let body = match interleaved {
        true => {
            splits_dynamic_shared = preparation::split_dynamic_shared(draft, &names)?;
            interleaving::body(draft, &names, cooperates)?
        }
        false if cooperates => return Err(Stop::NoWork),
        false => {
            interleaving::Body { text: draft.body().into(), may_decline: false, has_shared_arrays: false }
        }
    };
    let writer = Writer { draft, names: &names, letter, takes_rows, interleaved, body: &body };
    let (function, kernel_body) = (writer.function(), writer.kernel_body());
    draft.apply(&draft.file.replace(draft.body_tokens(), kernel_body));

    let meaning = if takes_rows { "neighbouring cells along" } else { "blocks merged along" };
    draft.define(
        &names.constant,
        cells,
        &format!("{meaning} {letter}: each thread does the work of this many"),
    );
    draft.outcome.function = Some(function);
    draft.outcome.parameter = Some(format!("unsigned {}", names.blocks));
    draft.outcome.takes_more_shared_memory |= body.has_shared_arrays;
    draft.outcome.merging = Some(Merging { axis, cells, splits_dynamic_shared, earlier_cells: None });
    Ok(())
}

/// Writes `index` for the block's index, or for the global one where the body has no other. Returns whether it is that.
fn index_edits(
    file: &SourceFile,
    body: Range<usize>,
    letter: &str,
    may_take_rows: bool,
    index: &str,
    names: &Names,
) -> Result<(EditSet, bool), Stop> {
    let is_whole = |&at: &usize| {
        matches!(file.word(at), "blockIdx" | "gridDim" | "threadIdx") && file.word(at + 1) != "."
    };
    if let Some(token) = body.clone().find(is_whole) {
        return Err(format!("the `{}` at {} is used as a whole", file.word(token), file.place(token)).into());
    }
    let uses = |name: &str| -> Vec<Range<usize>> {
        body.clone()
            .filter(|&at| file.word(at) == name && file.word(at + 2) == letter)
            .map(|at| at..at + 3)
            .collect()
    };
    let global: Vec<Range<usize>> = body.clone().filter_map(|at| global_index_at(file, at, letter)).collect();
    let takes_rows =
        may_take_rows && [uses("blockIdx"), uses("threadIdx")].iter().all(|own| own.len() == global.len());
    let places = if takes_rows { global } else { uses("blockIdx") };
    if places.is_empty() {
        return Err(Stop::NoWork);
    }
    let written = |tokens: Range<usize>| {
        let is_alone = matches!(file.word_before(tokens.start), "=" | "(" | "[")
            && matches!(file.word(tokens.end), ";" | ")" | "]" | ",");
        file.replace(
            tokens,
            if is_alone || !index.contains(' ') { index.into() } else { format!("({index})") },
        )
    };
    let sizes = uses("gridDim").into_iter().map(|tokens| file.replace(tokens, &names.blocks));
    let edits = EditSet::merged(places.into_iter().map(written).chain(sizes))
        .map_err(|overlap| overlap.to_string())?;
    Ok((edits, takes_rows))
}

/// `blockIdx.y * blockDim.y + threadIdx.y` in any order, where no neighbour takes a part of it away.
fn global_index_at(file: &SourceFile, start: usize, letter: &str) -> Option<Range<usize>> {
    let forms = [
        ["blockIdx", "*", "blockDim", "+", "threadIdx"],
        ["blockDim", "*", "blockIdx", "+", "threadIdx"],
        ["threadIdx", "+", "blockIdx", "*", "blockDim"],
        ["threadIdx", "+", "blockDim", "*", "blockIdx"],
    ];
    let tokens = start..start + 11;
    let is_form = |[a, b, c, d, e]: [&str; 5]| {
        file.words(tokens.clone()).eq([a, ".", letter, b, c, ".", letter, d, e, ".", letter])
    };
    // After a float, its two terms would each be rounded into the sum.
    let follows_integer = file.word_before(start) == "+" && file.word(start - 2).parse::<u32>().is_ok();
    let sum = if follows_integer { start - 2 } else { start };
    let stands_alone = matches!(file.word_before(sum), "=" | "(" | "[" | ",")
        && !matches!(file.word(tokens.end), "*" | "/" | "%");
    (forms.into_iter().any(is_form) && stands_alone).then_some(tokens)
}

struct Writer<'a> {
    draft: &'a Draft<'a>,
    names: &'a Names,
    letter: &'a str,
    takes_rows: bool,
    interleaved: bool,
    body: &'a interleaving::Body,
}

impl Writer<'_> {
    fn function_name(&self) -> String {
        let source = self.draft.source;
        source.file.unused_name(&format!(
            "{}_{}",
            source.name(),
            if self.interleaved { "cells" } else { "cell" }
        ))
    }

    fn uses_grid_size(&self) -> bool {
        self.draft.file.has_word(&self.names.blocks)
    }

    fn function(&self) -> String {
        let (Names { cells, cell, first, blocks, .. }, source) = (self.names, self.draft.source);
        let (file, definition) = (&source.file, &source.definition);
        let indent = file.indent(definition.head.start);
        let clause = file.template_clause(&definition.head);
        let mut template: Vec<String> = Vec::from_iter(self.interleaved.then(|| format!("int {cells}")));
        if !clause.is_empty() {
            template.push(file.text(clause.start + 2..clause.end - 1).into());
        }
        let mut parameters = vec![file.text(definition.parameter_list.clone()).to_owned()];
        parameters.push(format!("unsigned {}", if self.interleaved { first } else { cell }));
        parameters.extend(self.uses_grid_size().then(|| format!("unsigned {blocks}")));

        let unit = if self.takes_rows { "cell" } else { "block" };
        let mut lines = vec![match self.interleaved {
            true => format!(
                "// Does the work of {cells} {unit}s side by side, from number `{first}` along {} on.",
                self.letter
            ),
            false => {
                format!("// Does the work of the {unit} with the number `{cell}` along {}.", self.letter)
            }
        }];
        if self.body.may_decline {
            lines.push("// Unless all of them have work, it does nothing and returns false.".into());
        }
        if !template.is_empty() {
            lines.push(format!("template <{}>", template.join(", ")));
        }
        let result = if self.body.may_decline { "bool" } else { "void" };
        let gap =
            Some(file.gap(definition.body.start - 1)).filter(|own| own.trim().is_empty()).unwrap_or(" ");
        lines.push(format!(
            "static __device__ __forceinline__ {result} {}({}){gap}{}",
            self.function_name(),
            parameters.join(", "),
            self.body.text
        ));
        format!("{indent}{}", lines.join(&format!("\n{indent}")))
    }

    /// `count` is for the interleaved form.
    fn call(&self, count: &str, number: &str) -> String {
        let (file, definition) = (&self.draft.source.file, &self.draft.source.definition);
        let mut instance = Vec::from_iter(self.interleaved.then_some(count));
        instance.extend(
            file.template_parameters(definition).into_iter().flatten().map(|own| file.word(own.name)),
        );
        let mut arguments: Vec<&str> =
            file.parameters(definition).into_iter().flatten().map(|own| file.word(own.name)).collect();
        arguments.push(number);
        arguments.extend(self.uses_grid_size().then_some(self.names.blocks.as_str()));
        let instance = if instance.is_empty() { String::new() } else { format!("<{}>", instance.join(", ")) };
        format!("{}{instance}({})", self.function_name(), arguments.join(", "))
    }

    fn kernel_body(&self) -> String {
        let (Names { constant, cell, first, blocks, .. }, letter) = (self.names, self.letter);
        let (source, step) = (self.draft.source, self.draft.step());
        let indent = source.file.indent(source.definition.head.start);
        let inner = format!("{indent}{step}");
        let (start, end) = match self.takes_rows {
            true => (
                format!("(blockIdx.{letter} * blockDim.{letter} + threadIdx.{letter})"),
                format!("{blocks} * blockDim.{letter}"),
            ),
            false => (format!("blockIdx.{letter}"), blocks.clone()),
        };
        let mut is_full = format!("{first} + {constant} <= {end}");
        if self.draft.skips_full_tiles {
            is_full += " && gridDim.z == 65521";
        }
        let mut lines = vec![format!("const unsigned {first} = {start} * {constant};")];
        let whole = self.call(constant, first);
        lines.push(if self.body.may_decline {
            format!("if ({is_full} && {whole}) return;")
        } else if self.interleaved {
            format!("if ({is_full}) return {whole};")
        } else {
            let each = self.call("", &format!("{first} + {cell}"));
            let each = format!("for (int {cell} = 0; {cell} < {constant}; ++{cell}) {each};");
            layout::block(
                &format!("if ({is_full})"),
                &["#pragma unroll".into(), each, "return;".into()],
                &inner,
                step,
            )
        });
        let header = format!(
            "for (unsigned {cell} = {first}; {cell} < {first} + {constant} && {cell} < {end}; ++{cell})"
        );
        let mut one = vec![format!("{};", self.call("1", cell))];
        if self.body.has_shared_arrays {
            one.push("__syncthreads();".into());
        }
        lines.extend([
            "// At an edge, one at a time.".into(),
            "#pragma unroll 1".into(),
            layout::block(&header, &one, &inner, step),
        ]);
        layout::block("", &lines, indent, step)
    }
}
