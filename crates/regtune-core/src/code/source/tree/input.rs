//! The text that tree-sitter gets for a body: its tokens, less directives and what else would mislead it.

use crate::code::source::{Kind, SourceFile};
use std::collections::HashSet;
use std::ops::Range;

pub struct Input {
    pub text: String,
    /// For each token that was kept: where it starts in `text`, and its number in the file.
    kept: Vec<(usize, usize)>,
    /// Code that is not in `text`. Directives and attributes do not count.
    pub left_out: Vec<Range<usize>>,
}

impl Input {
    pub fn new(file: &SourceFile, body: Range<usize>) -> Self {
        let mut left_out = rival_branches(file, body.clone());
        let macros = body.clone().filter_map(|token| macro_before_loop(file, token));
        left_out.extend(macros.filter(|tokens| tokens.start > body.start));
        let mut is_kept: Vec<bool> =
            body.clone().map(|token| file.tokens[token].kind != Kind::Directive).collect();
        let mut attributes: Vec<_> =
            body.clone().filter_map(|token| attribute_at(file, token, body.end)).collect();
        // Macros such as `KOKKOS_LAMBDA` stand for the captures, and those like `RAJA_DEVICE` follow them.
        let mut capture_macros = HashSet::new();
        for lambda in file.lambdas_in(body.clone()) {
            match file.partner(lambda.head.start) {
                Some(captures_end) => attributes.push(captures_end + 1..lambda.head.end),
                None => _ = capture_macros.insert(lambda.head.start),
            }
        }
        for part in left_out.iter().chain(&attributes) {
            is_kept[part.start - body.start..part.end - body.start].fill(false);
        }

        let (mut text, mut kept, mut previous_end) = (String::from("void f()"), Vec::new(), 0);
        for number in body.clone().filter(|token| is_kept[token - body.start]) {
            let token = &file.tokens[number];
            // An operator such as `<<=` is several tokens, which must stay together.
            if token.span.start != previous_end {
                text.push(' ');
            }
            previous_end = token.span.end;
            kept.push((text.len(), number));
            match token.kind {
                _ if capture_macros.contains(&number) => text += "[]",
                Kind::Text => text += "\"\"",
                // The grammar does not know every suffix.
                Kind::Number => text += "1",
                _ => text.extend(file.word(number).chars().map(|c| if c.is_ascii() { c } else { '_' })),
            }
        }
        Self { text, kept, left_out }
    }

    /// The file's tokens that start within these bytes of the text, if any do.
    pub fn tokens_in(&self, bytes: Range<usize>) -> Option<Range<usize>> {
        let within = &self.kept[self.kept_before(bytes.start)..self.kept_before(bytes.end)];
        Some(within.first()?.1..within.last()?.1 + 1)
    }

    /// The last token that starts before this byte of the text.
    pub fn token_before(&self, byte: usize) -> Option<usize> {
        Some(self.kept[..self.kept_before(byte)].last()?.1)
    }

    fn kept_before(&self, byte: usize) -> usize {
        self.kept.partition_point(|&(start, _)| start < byte)
    }
}

/// Which branch of an `#if` is active is not known, so all are read, one after the other. That fails
/// where each opens the same brace. Then only the first is read, and this returns the others.
fn rival_branches(file: &SourceFile, body: Range<usize>) -> Vec<Range<usize>> {
    let mut rivals = Vec::new();
    // For each open conditional, the directives that start its branches.
    let mut open: Vec<Vec<usize>> = Vec::new();
    for token in body.clone() {
        let directive = file.directive_name(token);
        if directive.starts_with("if") {
            open.push(vec![token]);
        } else if directive.starts_with("el") {
            match open.last_mut() {
                Some(starts) => starts.push(token),
                // The body's own brace is in the first branch.
                None => open.push(vec![body.start, token]),
            }
        } else if directive == "endif"
            && let Some(mut borders) = open.pop().filter(|starts| starts.len() > 1)
        {
            borders.push(token);
            if !borders.windows(2).all(|branch| is_balanced(file, branch[0]..branch[1])) {
                rivals.push(borders[1]..token);
            }
        }
    }
    rivals
}

fn is_balanced(file: &SourceFile, tokens: Range<usize>) -> bool {
    let mut brackets =
        tokens.clone().filter(|&token| matches!(file.word(token), "(" | ")" | "[" | "]" | "{" | "}"));
    brackets.all(|bracket| file.partner(bracket).is_some_and(|partner| tokens.contains(&partner)))
}

/// The grammar does not know these in the head of a lambda, where regtune's own patches have one too.
fn attribute_at(file: &SourceFile, token: usize, body_end: usize) -> Option<Range<usize>> {
    let last = match file.word(token) {
        "__device__" | "__host__" => token,
        "__attribute__" if file.word(token + 1) == "(" => file.partner(token + 1)?,
        _ => return None,
    };
    (last < body_end).then_some(token..last + 1)
}

/// `UNROLL` or `_Pragma("unroll")` just before the loop at `keyword`. Only a macro can stand there.
fn macro_before_loop(file: &SourceFile, keyword: usize) -> Option<Range<usize>> {
    if !matches!(file.word(keyword), "for" | "while" | "do") {
        return None;
    }
    let last = keyword - 1;
    let name = if file.word(last) == ")" { file.partner(last)?.checked_sub(1)? } else { last };
    let takes_statement =
        matches!(file.word(name), "if" | "constexpr" | "else" | "for" | "while" | "do" | "switch");
    let is_macro = file.tokens[name].kind == Kind::Word && !takes_statement;
    is_macro.then_some(name..keyword)
}
