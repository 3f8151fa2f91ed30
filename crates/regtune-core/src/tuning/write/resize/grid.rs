//! Makes a launch's grid follow its new block.
//!
//! Either the grid has exactly the threads that it had, or both the old and the new one reach the
//! kernel's bounds check, beyond which threads do nothing.

use super::Change;
use super::trace::{AXES, Dims, INTEGER_TYPES, Tracer};
use crate::code::ptx::facts::{Dimension, Extent};
use crate::code::source::{Kind, Mention, SourceFile};
use std::ops::Range;

/// Along y and z.
const MOST_BLOCKS: i64 = 65_535;

/// The usual ways to write a function that divides `a` by `b` and rounds up, without their brackets.
const ROUNDING_UP: [&str; 6] =
    ["a+b-1/b", "a%b!=0?a/b+1:a/b", "a%b?a/b+1:a/b", "a%b==0?a/b:a/b+1", "a/b+a%b!=0", "a/b+a%b?1:0"];

/// `(size + added) / divisor + extra`, where the divisor and a part of what is added are the block's size.
#[derive(Default)]
struct Formula {
    size: Range<usize>,
    /// Each with what it is less than the block's size. The divisor comes first.
    block_terms: Vec<(Range<usize>, u32)>,
    /// What is added: so many blocks' worth of threads, and a number.
    added_blocks: i64,
    added_threads: i64,
    extra: i64,
}

impl Formula {
    /// How many threads beyond `size` are launched at least.
    fn spare_threads(&self, block: u32) -> i64 {
        (self.added_blocks + self.extra - 1) * i64::from(block) + self.added_threads + 1
    }

    fn blocks(&self, size: i64, block: u32) -> i64 {
        (size + self.added_blocks * i64::from(block) + self.added_threads) / i64::from(block) + self.extra
    }
}

impl Tracer<'_> {
    /// `block` is the change to the launch's block.
    pub(super) fn grid(&self, dimensions: &[Dimension; 3], block: &Change) -> Option<Change> {
        let Dims { variable, axes, .. } = self.dims(self.site.grid.clone());
        let (mut texts, mut parts) = (Vec::new(), Vec::new());
        for axis in 0..3 {
            let is_kept = self.from[axis] == self.to[axis];
            let Some(tokens) = axes.get(axis).cloned() else {
                if is_kept {
                    continue;
                }
                return None;
            };
            let at_launch = match &variable {
                Some(local) => format!("{}.{}", self.file.word(local.name), AXES[axis]),
                None => self.file.text(tokens.clone()).into(),
            };
            if is_kept {
                texts.push(at_launch);
                continue;
            }
            let along = Along { tracer: self, axis, extent: dimensions[axis].extent, block };
            if let Some(change) = along.by_formula(tokens.clone()) {
                texts.push(change.text.clone());
                parts.push(change);
            } else {
                let factor = along
                    .factor(tokens.clone())
                    .filter(|_| axes.len() > 1 || self.is_number(tokens.clone()))?;
                texts.push(format!("{at_launch} {factor}"));
                parts.push(along.scaled(tokens, &factor));
            }
        }
        let text = if let [only] = &texts[..] { only.clone() } else { format!("dim3({})", texts.join(", ")) };
        Some(self.through(self.site.grid.clone(), text, variable, parts))
    }

    /// It could also be a `dim3`.
    fn is_number(&self, tokens: Range<usize>) -> bool {
        let tokens = self.file.unbracketed(tokens);
        let is_arithmetic =
            |at: usize| at > tokens.start && matches!(self.file.word(at), "+" | "-" | "*" | "/");
        self.is_integer(tokens.clone()) || self.file.outside_brackets(tokens.clone()).any(is_arithmetic)
    }

    /// Whether it is made of integers alone.
    fn is_integer(&self, tokens: Range<usize>) -> bool {
        let file = self.file;
        let is_declared_so = |name: usize| {
            let earlier = file.definition_around(name).map_or(0..0, |own| own.parameter_list.start..name);
            let declaration = earlier
                .rev()
                .find(|&at| file.word(at) == file.word(name) && file.mention(at) == Mention::Declared);
            declaration
                .is_some_and(|at| INTEGER_TYPES.contains(&file.word(file.type_of(at).unwrap_or(at - 1))))
        };
        tokens.clone().all(|at| match file.tokens[at].kind {
            Kind::Word => is_declared_so(at) || tokens.len() > 1 && self.value(at..at + 1).is_some(),
            Kind::Number => self.value(at..at + 1).is_some(),
            _ => at > tokens.start && "+-*/)".contains(file.word(at)) || file.word(at) == "(",
        })
    }
}

/// The work on one axis whose size changes.
struct Along<'a> {
    tracer: &'a Tracer<'a>,
    axis: usize,
    extent: Option<Extent>,
    block: &'a Change,
}

impl Along<'_> {
    fn sizes(&self) -> (u32, u32) {
        (self.tracer.from[self.axis], self.tracer.to[self.axis])
    }

    /// `* 4` or `/ 2`, where that leaves exactly the old threads.
    fn factor(&self, tokens: Range<usize>) -> Option<String> {
        let ((old, new), blocks) = (self.sizes(), self.tracer.value(tokens));
        if old.is_multiple_of(new) {
            let fits = self.axis == 0 || blocks.is_some_and(|own| own * i64::from(old / new) <= MOST_BLOCKS);
            return fits.then(|| format!("* {}", old / new));
        }
        let divides = new.is_multiple_of(old) && blocks? % i64::from(new / old) == 0;
        divides.then(|| format!("/ {}", new / old))
    }

    fn scaled(&self, tokens: Range<usize>, factor: &str) -> Change {
        let (file, (old, new)) = (self.tracer.file, self.sizes());
        let text = file.text(tokens.clone());
        let binds_tightly =
            |at: usize| file.tokens[at].kind != Kind::Punctuation || "(*/.".contains(file.word(at));
        let scaled = match text.parse::<u64>() {
            Ok(blocks) if !text.starts_with('0') => (blocks * u64::from(old) / u64::from(new)).to_string(),
            // The launch cuts off a fraction, and that must come first.
            _ if !self.tracer.is_integer(tokens.clone()) && self.tracer.value(tokens.clone()).is_none() => {
                format!("unsigned({}) {factor}", file.text(file.unbracketed(tokens.clone())))
            }
            _ if file.outside_brackets(tokens.clone()).all(binds_tightly) => format!("{text} {factor}"),
            _ => format!("({text}) {factor}"),
        };
        self.tracer.replacement(file, tokens, &scaled)
    }

    fn by_formula(&self, tokens: Range<usize>) -> Option<Change> {
        let Tracer { file, .. } = self.tracer;
        if let Some(local) = self.tracer.steady_local(file, tokens.clone()) {
            let inner = self.by_formula(local.initializer.clone())?;
            return Some(self.tracer.through(tokens, inner.text.clone(), Some(local), vec![inner]));
        }
        let formula = self.rounding_call(tokens.clone()).or_else(|| self.formula(tokens.clone()))?;
        if !self.keeps_all_work(&formula) || !self.means_the_same_at_launch(formula.size.clone()) {
            return None;
        }
        let parts: Vec<Change> =
            formula.block_terms.iter().map(|(term, less)| self.block_term(term.clone(), *less)).collect();
        let new_text = |at: usize| {
            let part = parts.iter().find(|part| part.tokens.contains(&at))?;
            Some(if part.tokens.start == at { part.text.clone() } else { String::new() })
        };
        Some(self.tracer.through(tokens.clone(), file.text_with(tokens, new_text), None, parts))
    }

    fn block_term(&self, tokens: Range<usize>, less: u32) -> Change {
        let (file, new) = (self.tracer.file, self.sizes().1 - less);
        match self.is_axis_of_block(tokens.clone()) {
            true => Change { tokens, text: new.to_string(), ..self.block.clone() },
            false => self.tracer.number(file, tokens, new),
        }
    }

    /// `block.x`, of the variable that the launch is given.
    fn is_axis_of_block(&self, tokens: Range<usize>) -> bool {
        let (file, Some(name)) = (self.tracer.file, &self.block.name) else { return false };
        let local = self.tracer.steady_local(file, tokens.start..tokens.start + 1);
        file.words(tokens).skip(1).eq([".", AXES[self.axis]])
            && local.is_some_and(|own| own.name == name.defined_at.1)
    }

    fn is_block_size(&self, tokens: Range<usize>) -> bool {
        self.is_axis_of_block(tokens.clone()) || self.tracer.value(tokens) == Some(self.sizes().0.into())
    }

    fn formula(&self, tokens: Range<usize>) -> Option<Formula> {
        let file = self.tracer.file;
        let mut summands = summands(file, file.unbracketed(tokens));
        let one = summands.iter().position(|(sign, own)| *sign == 1 && file.text(own.clone()) == "1");
        let extra = one.map(|index| summands.remove(index)).map_or(0, |_| 1);
        let [(1, quotient)] = &summands[..] else { return None };
        let quotient = file.unbracketed(quotient.clone());
        let operators = file.outside_brackets(quotient.clone());
        let operators: Vec<usize> = operators
            .filter(|&at| file.tokens[at].kind == Kind::Punctuation && !"(.".contains(file.word(at)))
            .collect();
        let slash = *operators.last().filter(|&&at| file.word(at) == "/")?;
        let divisor = slash + 1..quotient.end;
        if operators.iter().any(|&at| !"*/".contains(file.word(at))) || !self.is_block_size(divisor.clone()) {
            return None;
        }
        let mut formula = Formula { block_terms: vec![(divisor.clone(), 0)], extra, ..Formula::default() };
        let mut added = self::summands(file, file.unbracketed(quotient.start..slash));
        let is_size = |(_, term): &(i64, Range<usize>)| {
            self.tracer.value(term.clone()).is_none() && !self.is_block_size(term.clone())
        };
        let index = added.iter().position(is_size).unwrap_or(0);
        formula.size = added.get(index).filter(|(sign, _)| *sign == 1)?.1.clone();
        added.remove(index);
        while let Some((sign, term)) = added.pop() {
            let (old, literal) = (i64::from(self.sizes().0), file.text(term.clone()).parse::<i64>().ok());
            if file.unbracketed(term.clone()) != term {
                let inner = self::summands(file, file.unbracketed(term));
                added.extend(inner.into_iter().map(|(own, tokens)| (own * sign, tokens)));
            } else if sign == 1 && formula.added_blocks == 0 && self.is_block_size(term.clone()) {
                formula.added_blocks = 1;
                formula.block_terms.push((term, 0));
            } else if sign == 1 && formula.added_blocks == 0 && literal == Some(old - 1) {
                formula.added_blocks = 1;
                formula.added_threads -= 1;
                formula.block_terms.push((term, 1));
            } else {
                formula.added_threads += sign * literal.and(self.tracer.value(term))?;
            }
        }
        Some(formula)
    }

    /// `ceil_div(size, block)`, where the project defines that in a usual way.
    fn rounding_call(&self, tokens: Range<usize>) -> Option<Formula> {
        let Tracer { file, sources, .. } = self.tracer;
        let name = file.word(tokens.start);
        let closing =
            file.partner(tokens.start + 1).filter(|&end| end + 1 == tokens.end && file.word(end) == ")")?;
        let [size, divisor] =
            <[_; 2]>::try_from(file.split_at_commas(tokens.start + 2..closing, false)).ok()?;
        let mut verdicts = Vec::new();
        for own in sources.macros_named(name) {
            let parameters = own.text.split_at_commas(1..own.body().start.saturating_sub(1), false);
            verdicts.push(rounds_up(&own.text, &parameters, own.body()));
        }
        for home in sources.files {
            for own in home.definitions().iter().filter(|own| home.word(own.name) == name) {
                // A number in place of a name may have another type, from which no instance is deduced.
                let is_template = !home.template_clause(&own.head).is_empty();
                verdicts.push(!is_template || file.tokens[divisor.start].kind == Kind::Number);
                verdicts.push(rounds_up(
                    home,
                    &home.split_at_commas(own.parameter_list.clone(), true),
                    own.body.clone(),
                ));
            }
        }
        let is_known =
            !verdicts.is_empty() && !verdicts.contains(&false) && self.is_block_size(divisor.clone());
        is_known.then(|| Formula {
            size,
            block_terms: vec![(divisor, 0)],
            added_blocks: 1,
            added_threads: -1,
            extra: 0,
        })
    }

    fn keeps_all_work(&self, formula: &Formula) -> bool {
        let (Tracer { file, site, .. }, (old, new)) = (self.tracer, self.sizes());
        let argument = self.extent.and_then(|own| site.arguments.get(own.parameter?).cloned());
        if let Some(size) = self.tracer.value(formula.size.clone()) {
            let [before, after] = [old, new].map(|block| formula.blocks(size, block) * i64::from(block));
            let start = argument.clone().map_or(Some(0), |own| self.tracer.value(own));
            let end =
                self.extent.zip(start).map(|(extent, start)| start + extent.offset).filter(|&end| end > 0);
            let fits = after > 0 && (self.axis == 0 || formula.blocks(size, new) <= MOST_BLOCKS);
            return fits && (before == after || end.is_some_and(|end| before.min(after) >= end));
        }
        let (Some(extent), Some(argument)) = (self.extent, argument) else { return false };
        // Lower blocks would meet the limit of the grid's height sooner.
        (self.axis == 0 || new > old)
            && file.is_same_text(without_integer_cast(file, argument), file.unbracketed(formula.size.clone()))
            && [old, new].into_iter().all(|block| formula.spare_threads(block) >= extent.offset)
            && formula.added_blocks + formula.extra == 1
    }

    /// Whether the tokens, where they stand, have the value that the same words have at the launch.
    fn means_the_same_at_launch(&self, tokens: Range<usize>) -> bool {
        let Tracer { file, site, sources, .. } = self.tracer;
        let Some(function) = file.definition_around(site.name) else { return false };
        let is_steady = |at: usize| match file.tokens[at].kind {
            Kind::Word if file.word_before(at) == "." => file.word(at + 1) != "(",
            Kind::Word if file.locals(at).is_some_and(|own| own.is_empty()) => {
                self.tracer.value(at..at + 1).is_some()
            }
            Kind::Word => sources.stays_unchanged(file, function, at, tokens.start),
            Kind::Number => true,
            _ => "()+-*/.".contains(file.word(at)) && !(file.word(at) == "*" && file.word_before(at) == "("),
        };
        site.grid.contains(&tokens.start) && file.is_pure(tokens.clone())
            || tokens.clone().all(is_steady) && file.word(tokens.start) != "*"
    }
}

/// The `n` of `(int)n`, which is no less.
fn without_integer_cast(file: &SourceFile, tokens: Range<usize>) -> Range<usize> {
    let is_cast = tokens.len() == 4 && file.words(tokens.start..tokens.end - 1).eq(["(", "int", ")"]);
    if is_cast { tokens.end - 1..tokens.end } else { file.unbracketed(tokens) }
}

/// The terms of a sum, each with its sign. Empty if an operator that binds less stands outside brackets.
fn summands(file: &SourceFile, tokens: Range<usize>) -> Vec<(i64, Range<usize>)> {
    let (mut terms, mut sign, mut start) = (Vec::new(), 1, tokens.start);
    for at in file.outside_brackets(tokens.clone()).filter(|&at| file.tokens[at].kind == Kind::Punctuation) {
        match file.word(at) {
            "+" | "-" if at > start => {
                terms.push((sign, start..at));
                (sign, start) = (if file.word(at) == "+" { 1 } else { -1 }, at + 1);
            }
            "*" | "/" | "." | "->" | "(" | "[" | "::" => {}
            _ => return Vec::new(),
        }
    }
    terms.extend((start < tokens.end).then_some((sign, start..tokens.end)));
    terms
}

fn rounds_up(file: &SourceFile, parameters: &[Range<usize>], body: Range<usize>) -> bool {
    let [first, second] = parameters else { return false };
    let neutral = |word| match word {
        "(" | ")" | "return" | ";" => "",
        _ if word == file.word(first.end - 1) => "a",
        _ if word == file.word(second.end - 1) => "b",
        _ => word,
    };
    ROUNDING_UP.contains(&file.words(body).map(neutral).collect::<String>().as_str())
}
