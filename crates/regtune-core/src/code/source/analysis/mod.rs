//! What the statements of one function do to its variables and to memory.
//!
//! A rewrite of a kernel asks this before it moves anything. Types are not known, so whatever may
//! be a call, a store or an alias counts as one. Code that hides statements is refused as a whole.

mod calls;
mod conduct;
mod loops;
mod origins;
mod variables;

pub use calls::is_builtin_function;
pub use conduct::{Access, Conduct};
pub use loops::ForLoop;
pub use variables::{Storage, Variable, VariableId};

use super::{Definition, Kind, Node, NodeKind, SourceFile, Sources};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

/// A longer body is generated code, and the questions here take quadratic time.
const MOST_TOKENS: usize = 5000;

/// They jump, or declare what this analysis does not follow.
const UNFOLLOWED_WORDS: [&str; 9] =
    ["goto", "asm", "__asm__", "struct", "union", "class", "enum", "new", "delete"];

pub struct Analysis<'a> {
    pub file: &'a SourceFile,
    pub definition: &'a Definition,
    pub sources: &'a Sources<'a>,
    /// The body, with its braces.
    pub root: Node<'a>,
    variables: Vec<Variable<'a>>,
    /// How many calls lead here from the kernel.
    depth: usize,
    pure_functions: RefCell<HashMap<String, bool>>,
    /// Whether a function or a macro reads memory by itself.
    readers: RefCell<HashMap<String, bool>>,
}

impl<'a> Analysis<'a> {
    /// The error names the line that cannot be followed.
    pub fn of(
        file: &'a SourceFile,
        definition: &'a Definition,
        sources: &'a Sources,
    ) -> Result<Self, String> {
        if sources.may_act_implicitly(file, definition) {
            let place = file.place(definition.name);
            return Err(format!(
                "an operator or a constructor may act on memory unseen in the kernel at {place}"
            ));
        }
        Self::at_depth(file, definition, sources, 0)
    }

    fn at_depth(
        file: &'a SourceFile,
        definition: &'a Definition,
        sources: &'a Sources,
        depth: usize,
    ) -> Result<Self, String> {
        let body = &definition.body;
        if body.len() > MOST_TOKENS {
            return Err(format!("its body at {} has more than {MOST_TOKENS} tokens", file.place(body.start)));
        }
        let root = file.node_around(body.start - 1..body.end + 1).map_err(|error| error.to_string())?;
        let (variables, pure_functions, readers) = Default::default();
        let mut analysis =
            Self { file, definition, sources, root, variables, depth, pure_functions, readers };
        if let Some(token) = analysis.hidden_statement() {
            return Err(format!("{} is not followed", analysis.quote(token)));
        }
        analysis.find_variables()?;
        Ok(analysis)
    }

    /// For messages: "the `goto` at solver.cu:12".
    pub fn quote(&self, token: usize) -> String {
        let word = match self.file.directive_name(token) {
            "" => self.file.word(token).into(),
            name => format!("#{name}"),
        };
        format!("the `{word}` at {}", self.file.place(token))
    }

    fn hidden_statement(&self) -> Option<usize> {
        let file = self.file;
        let is_lambda_or_range = |node: &Node| {
            node.kind() == NodeKind::Lambda
                || node.kind() == NodeKind::For && self.header_parts(*node).is_none()
        };
        let is_hiding = |&token: &usize| match file.tokens[token].kind {
            Kind::Directive => !self.only_chooses_pragmas(token),
            Kind::Word => UNFOLLOWED_WORDS.contains(&file.word(token)) || self.macro_has_statements(token),
            Kind::Text => file.word(token).contains('\n'),
            _ => false,
        };
        let by_node = || self.root.subtree().find(is_lambda_or_range).map(|node| node.tokens().start);
        self.definition.body.clone().find(is_hiding).or_else(by_node)
    }

    /// Whether the directives next to each other here are pragmas, and whole conditionals around those.
    fn only_chooses_pragmas(&self, token: usize) -> bool {
        let names = (self.lead(token)..).map(|at| self.file.directive_name(at));
        let mut open = 0;
        for name in names.take_while(|name| !name.is_empty()) {
            match name {
                "if" | "ifdef" | "ifndef" => open += 1,
                "endif" if open > 0 => open -= 1,
                "else" | "elif" if open > 0 => {}
                "pragma" => {}
                _ => return false,
            }
        }
        open == 0
    }

    /// The first of the directives just before a token, or else the token.
    fn lead(&self, token: usize) -> usize {
        let directives = (0..token).rev().take_while(|&at| self.file.tokens[at].kind == Kind::Directive);
        directives.last().unwrap_or(token)
    }

    /// A statement's tokens, and the pragmas before it.
    pub fn with_pragmas(&self, statement: Node) -> Range<usize> {
        self.lead(statement.tokens().start)..statement.tokens().end
    }

    pub fn first_word(&self, node: Node) -> &'a str {
        self.file.word(node.tokens().start)
    }
}
