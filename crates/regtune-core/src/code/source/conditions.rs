//! Finds the statements that a constant can switch off. It reads tokens, so it works in macros too.

use super::{Kind, SourceFile};
use std::ops::Range;

const JUMPS: [&str; 4] = ["return", "break", "continue", "goto"];

impl SourceFile {
    /// Whether the name at `token` helps to decide something at compile time, as in `if (DEBUG && i < n)`
    /// or `LEVEL > 2 ? a : b`. `is_fixed` tells which names are known by then.
    pub fn decides_alone(&self, token: usize, is_fixed: impl Fn(usize) -> bool) -> bool {
        let mut operand = token..token + 1;
        loop {
            operand = self.operand_around(operand);
            if !operand.clone().all(|at| self.tokens[at].kind != Kind::Word || is_fixed(at)) {
                return false;
            }
            let before = operand.start.wrapping_sub(1);
            if self.word(operand.end) == "?" || self.is_logical(operand.end) || self.is_logical(before) {
                return true;
            }
            if self.word(before) != "(" || self.word(operand.end) != ")" {
                return false;
            }
            if matches!(self.word_before(before), "if" | "constexpr" | "while" | "switch") {
                return true;
            }
            operand = before..operand.end + 1;
        }
    }

    /// As far as comparisons and arithmetic reach from these tokens.
    fn operand_around(&self, mut tokens: Range<usize>) -> Range<usize> {
        while !self.ends_operand(tokens.start.wrapping_sub(1), ["(", "["]) {
            tokens.start -= 1;
            tokens.start = self.partner(tokens.start).unwrap_or(tokens.start).min(tokens.start);
        }
        while !self.ends_operand(tokens.end, [")", "]"]) {
            tokens.end = self.partner(tokens.end).unwrap_or(tokens.end).max(tokens.end) + 1;
        }
        tokens
    }

    fn ends_operand(&self, token: usize, brackets: [&str; 2]) -> bool {
        match self.word(token) {
            "" | ";" | "," | "{" | "}" | "?" | ":" | "return" | "else" | "+=" | "-=" | "*=" | "/=" | "|=" => {
                true
            }
            // `<=` is two tokens.
            "=" => !matches!(self.word_before(token), "<" | ">"),
            word => brackets.contains(&word) || self.is_logical(token) || word.starts_with('#'),
        }
    }

    /// Whether it is one half of `&&` or `||`.
    fn is_logical(&self, token: usize) -> bool {
        let word = self.word(token);
        matches!(word, "&" | "|") && (self.word_before(token) == word || self.word(token + 1) == word)
    }

    /// What does or does not run with the statement around `token`: all its branches, and after a
    /// jump the rest of `within`.
    pub fn depends_on_statement(&self, token: usize, within: &Range<usize>) -> Range<usize> {
        let mut inside = token;
        while let Some(opening) = self.bracket_around(inside).filter(|&own| self.word(own) != "{") {
            inside = opening;
        }
        let start = self.head_before(inside).start.max(within.start);
        let mut end = start;
        while end < within.end && self.word(end) != "}" {
            let is_last = matches!(self.word(end), ";" | "{") && end >= inside;
            end = self.partner(end).unwrap_or(end).max(end) + 1;
            if is_last && self.word(end) != "else" {
                break;
            }
        }
        let jumps = self.words(start..end).any(|word| JUMPS.contains(&word));
        start..if jumps { within.end } else { end }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn switched(text: &str) -> Option<String> {
        let file = SourceFile::new("k.cu".into(), text.as_bytes());
        let all = 0..file.tokens.len();
        let token = all.clone().find(|&at| file.word(at) == "C").unwrap();
        let decides = file.decides_alone(token, |at| file.word(at) == "C");
        decides.then(|| file.text(file.depends_on_statement(token, &all)).into())
    }

    #[test]
    fn a_constant_condition_switches_its_whole_statement() {
        for statement in [
            "if (C) a(); else { b(); }",
            "if constexpr (!(C >= 2)) { a; } else if (x) b;",
            "if (i < n || !C) a;",
            "if (x && (C) != 0) a;",
            "y += C <= 1 ? a : b;",
            "for (i = 0; C && i < n; ++i) { a; }",
        ] {
            assert_eq!(switched(&format!("x; {statement} z;")).as_deref(), Some(statement));
        }
        assert_eq!(switched("x; if (C) return; z;").as_deref(), Some("if (C) return; z;"));
    }

    #[test]
    fn a_constant_beside_a_variable_decides_nothing() {
        for text in [
            "if (i < C) a;",
            "if (i < (C) && j) a;",
            "y = x[C] ? a : b;",
            "y = C;",
            "if (x & C) a;",
            "f(C) ? a : b",
        ] {
            assert_eq!(switched(text), None, "{text}");
        }
    }
}
