//! Finds loops by the lines that the compiler gives for them.

use super::{Line, NodeKind, SourceFile, Unreadable};

impl SourceFile {
    /// The `for`, `while` or `do` of the last loop whose condition is on this line.
    pub fn loop_tested_at(&self, line: Line) -> Result<Option<usize>, Unreadable> {
        let has_condition_here = |&token: &usize| {
            matches!(self.word(token), "for" | "while")
                && self.partner(token + 1).is_some_and(|closing| self.lines(token, closing).contains(&line))
        };
        match (0..self.tokens.len()).rfind(has_condition_here) {
            Some(keyword) => self.start_of_loop(keyword),
            None => Ok(None),
        }
    }

    /// The `for`, `while` or `do` of the last loop that starts on this line.
    pub fn loop_starting_at(&self, line: Line) -> Option<usize> {
        (0..self.tokens.len()).rfind(|&token| {
            matches!(self.word(token), "for" | "while" | "do")
                && self.line(token) == line
                && self.start_of_loop(token) == Ok(Some(token))
        })
    }

    /// For the `while` that ends a `do` loop, this is the `do`.
    fn start_of_loop(&self, keyword: usize) -> Result<Option<usize>, Unreadable> {
        let node = self.node_at(keyword)?;
        let is_loop = matches!(node.kind(), NodeKind::For | NodeKind::While | NodeKind::Do);
        Ok(is_loop.then_some(node.tokens().start))
    }
}
