//! Macros, and which text another build may leave out. Nothing is expanded or evaluated.

use super::SourceFile;

pub struct Macro {
    pub name: String,
    pub takes_arguments: bool,
    /// All that follows its name.
    pub text: SourceFile,
    /// It is defined under an `#if`, so another build may give it another meaning.
    pub is_conditional: bool,
    pub token: usize,
}

pub(super) struct Directives {
    macros: Vec<Macro>,
    /// For each token, how many `#if`s are open. An include guard does not count.
    depths: Vec<u32>,
}

impl SourceFile {
    pub fn macros(&self) -> &[Macro] {
        &self.directives().macros
    }

    pub fn condition_depth(&self, token: usize) -> u32 {
        self.directives().depths[token]
    }

    fn directives(&self) -> &Directives {
        self.directives.get_or_init(|| {
            let (mut macros, mut depths, mut depth) = (Vec::new(), Vec::new(), 0_u32);
            let guard = self.include_guard();
            for token in 0..self.tokens.len() {
                match self.directive_name(token) {
                    "if" | "ifdef" | "ifndef" if Some(token) != guard => depth += 1,
                    "endif" => depth = depth.saturating_sub(1),
                    "define" => macros.push(self.macro_at(token, depth > 0)),
                    _ => {}
                }
                depths.push(depth);
            }
            Directives { macros, depths }
        })
    }

    /// The `#ifndef X` that opens the file, is followed by a bare `#define X`, and is closed at its end.
    fn include_guard(&self) -> Option<usize> {
        let first = (0..self.tokens.len()).find(|&token| self.directive_name(token) != "pragma")?;
        let is_pair =
            self.directive_name(first).starts_with("if") && self.directive_name(first + 1) == "define";
        if !is_pair || self.directive_name(self.tokens.len() - 1) != "endif" {
            return None;
        }
        let defined = self.macro_at(first + 1, false);
        let is_bare = matches!(defined.text.word(0), "" | "1");
        (is_bare && self.word(first).contains(&defined.name)).then_some(first)
    }

    fn macro_at(&self, token: usize, is_conditional: bool) -> Macro {
        let rest = self.word(token).split_once("define").map_or("", |(_, rest)| rest.trim_start());
        let (name, text) =
            rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
        // A `#` would start a directive of its own.
        let text = text.replace("\\\r\n", " ").replace("\\\n", " ").replace("##", " @ ").replace('#', " ");
        Macro {
            name: name.into(),
            takes_arguments: text.starts_with('('),
            text: SourceFile::new(self.path.clone(), text.as_bytes()),
            is_conditional,
            token,
        }
    }
}

impl Macro {
    /// Whether it names `word`, or may paste it together with `##`.
    pub fn may_name(&self, word: &str) -> bool {
        let is_piece = |token: usize| {
            let is_pasted = self.text.word(token + 1) == "@" || self.text.word_before(token) == "@";
            is_pasted && (word.starts_with(self.text.word(token)) || word.ends_with(self.text.word(token)))
        };
        self.text.has_word(word) || (0..self.text.tokens.len()).any(is_piece)
    }
}
