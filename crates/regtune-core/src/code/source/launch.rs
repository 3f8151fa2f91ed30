//! Launches that are written `name<<<grid, block>>>(arguments);`. All positions are token numbers.

use super::{Kind, NodeKind, SourceFile};
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct LaunchSite {
    /// With its semicolon. None where the launch is part of something else, such as a macro's argument.
    pub statement: Option<Range<usize>>,
    pub name: usize,
    /// The name, with its namespaces and template arguments.
    pub kernel: Range<usize>,
    pub grid: Range<usize>,
    pub block: Range<usize>,
    /// The shared memory and the stream, where they are given.
    pub options: Vec<Range<usize>>,
    pub arguments: Vec<Range<usize>>,
}

impl SourceFile {
    /// The launches of `name` outside the definitions of macros. Tokens find them, so that one is not
    /// overlooked where the code around it cannot be parsed.
    pub fn launch_sites(&self, name: &str) -> Vec<LaunchSite> {
        (0..self.tokens.len())
            .filter(|&token| self.is_triple(token, "<"))
            .filter_map(|token| self.launch_site(token, name))
            .collect()
    }

    /// Those that the launch spells out.
    pub fn template_arguments(&self, site: &LaunchSite) -> Vec<Range<usize>> {
        self.split_at_commas(site.name + 2..site.kernel.end - 1, true)
    }

    fn is_triple(&self, token: usize, angle: &str) -> bool {
        (token..token + 3).all(|token| self.word(token) == angle)
    }

    fn launch_site(&self, opening: usize, name: &str) -> Option<LaunchSite> {
        let name = self.name_before(opening).filter(|&token| self.word(token) == name)?;
        let mut start = name;
        while self.word(start.checked_sub(1)?) == "::" {
            start =
                self.name_before(start - 1).filter(|&token| self.word(token) != "else").unwrap_or(start - 1);
        }
        let before = (0..start).rev().find(|&token| self.tokens[token].kind != Kind::Directive)?;
        let closing = (opening..self.tokens.len())
            .take_while(|&token| self.word(token) != ";")
            .find(|&token| self.is_triple(token, ">") && self.word(token + 3) == "(")?;
        let end = self.partner(closing + 3)?;
        let is_statement = matches!(self.word(before), ";" | "{" | "}" | ")" | ":" | "else" | "do")
            && self.word(end + 1) == ";";
        let is_plain = (start..end).all(|token| self.tokens[token].kind != Kind::Directive);
        let [grid, block, options @ ..] = &self.split_expressions(opening + 3..closing)[..] else {
            return None;
        };
        let arguments = self.split_expressions(closing + 4..end);
        (is_plain && !grid.is_empty() && !block.is_empty()).then(|| LaunchSite {
            statement: is_statement.then_some(start..end + 2),
            name,
            options: options.to_vec(),
            kernel: start..opening,
            grid: grid.clone(),
            block: block.clone(),
            arguments,
        })
    }

    /// `<` may be a comparison here, so only the tree tells which commas are between template arguments.
    fn split_expressions(&self, tokens: Range<usize>) -> Vec<Range<usize>> {
        let is_within_name = |comma| {
            self.node_at(comma).is_ok_and(|node| matches!(node.kind(), NodeKind::Name | NodeKind::Type))
        };
        let mut expressions: Vec<Range<usize>> = Vec::new();
        for part in self.split_at_commas(tokens, false) {
            match expressions.last_mut() {
                Some(last) if is_within_name(last.end) => last.end = part.end,
                _ => expressions.push(part),
            }
        }
        expressions
    }
}
