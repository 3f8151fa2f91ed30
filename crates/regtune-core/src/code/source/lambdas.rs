//! Finds lambdas by their tokens, since the parser does not know `__device__` or `KOKKOS_LAMBDA` in their heads.

use super::{Definition, Kind, SourceFile, looks_like_macro};
use std::ops::Range;

/// An expression may start after these.
const BEFORE_EXPRESSION: [&str; 7] = ["(", ",", "=", "{", "return", "?", ":"];

impl SourceFile {
    /// Those with a parameter list, the outer before the inner. The head is all that precedes the list,
    /// and its last token stands for the name.
    pub fn lambdas(&self) -> Vec<Definition> {
        self.lambdas_in(0..self.tokens.len())
    }

    pub(super) fn lambdas_in(&self, tokens: Range<usize>) -> Vec<Definition> {
        let openings = tokens.filter(|&at| self.word(at) == "(");
        openings.filter_map(|opening| self.lambda_with_parameters_at(opening)).collect()
    }

    fn lambda_with_parameters_at(&self, opening: usize) -> Option<Definition> {
        let is_specifier = |at: usize| self.tokens[at].kind == Kind::Word && self.word(at) != "return";
        let last_other = (0..opening).rfind(|&at| !is_specifier(at))?;
        let start = match self.word(last_other) {
            "]" => self.partner(last_other)?,
            // A macro may hold the captures.
            _ if last_other + 2 == opening && looks_like_macro(self.word(opening - 1)) => opening - 1,
            _ => return None,
        };
        let before = self.word_before(start);
        let is_captured = self.word(start) == "[";
        // `{ FOR_ALL(i) {` is a loop, and `: BASE(x) {` ends a constructor's head.
        if !BEFORE_EXPRESSION.contains(&before) || !is_captured && matches!(before, "{" | ":") {
            return None;
        }
        let closing = self.partner(opening)?;
        let body = self.body_after(closing).filter(|_| self.word(closing + 1) != ":")?;
        Some(Definition {
            head: start..opening,
            name: opening - 1,
            parameter_list: opening + 1..closing,
            body,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lambdas_are_told_from_subscripts_loops_and_constructors() {
        let text = "struct A : BASE { A() : BASE(1) { table[0](2); FOR_ALL(i) { x(); } } };\n\
                    void f() { run(n, [=] __host__ __device__ (int i) mutable { g([&](int j) -> int { return j; }); });\n\
                    auto h = KOKKOS_LAMBDA(const int k) { y(); }; if (a[0]) { z(); } }";
        let file = SourceFile::new("a.cu".into(), text.as_bytes());
        let heads = Vec::from_iter(file.lambdas().into_iter().map(|own| file.text(own.head)));
        assert_eq!(heads, ["[=] __host__ __device__", "[&]", "KOKKOS_LAMBDA"]);
    }
}
