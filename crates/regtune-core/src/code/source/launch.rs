//! Launches that are written `name<<<grid, block>>>(arguments);`. All positions are token numbers.

use super::{Kind, SourceFile};
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct LaunchSite {
    /// With its semicolon.
    pub statement: Range<usize>,
    /// The name, with its namespaces and template arguments.
    pub kernel: Range<usize>,
    pub grid: Range<usize>,
    pub block: Range<usize>,
    pub arguments: Vec<Range<usize>>,
}

impl SourceFile {
    /// The launches of `name` that are statements of their own, outside macros.
    pub fn launch_sites(&self, name: &str) -> Vec<LaunchSite> {
        (0..self.tokens.len())
            .filter(|&token| self.is_triple(token, "<"))
            .filter_map(|token| self.launch_site(token, name))
            .collect()
    }

    fn is_triple(&self, token: usize, angle: &str) -> bool {
        (token..token + 3).all(|token| self.word(token) == angle)
    }

    fn launch_site(&self, opening: usize, name: &str) -> Option<LaunchSite> {
        let mut start = self.name_before(opening).filter(|&token| self.word(token) == name)?;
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
        // `>>` and `<` may be arithmetic here, so a comma inside template arguments is misread, and fails to compile.
        let [grid, block, ..] = &self.split_at_commas(opening + 3..closing, false)[..] else { return None };
        let arguments = self.split_at_commas(closing + 4..end, false);
        (is_statement && is_plain && !grid.is_empty() && !block.is_empty()).then(|| LaunchSite {
            statement: start..end + 2,
            kernel: start..opening,
            grid: grid.clone(),
            block: block.clone(),
            arguments,
        })
    }

    /// Whether evaluating the tokens a second time can change nothing: no call and no assignment.
    pub fn is_pure(&self, tokens: Range<usize>) -> bool {
        let has_effect = |token: usize| {
            let word = self.word(token);
            let is_call = word == "("
                && token > tokens.start
                && (self.tokens[token - 1].kind == Kind::Word
                    || matches!(self.word(token - 1), ">" | ")" | "]"));
            is_call || matches!(word, "++" | "--") || word.ends_with('=') && !matches!(word, "==" | "!=")
        };
        !tokens.is_empty() && !tokens.clone().any(has_effect)
    }
}
