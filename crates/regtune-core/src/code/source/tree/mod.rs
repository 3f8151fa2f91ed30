//! The statements and expressions of a function's body.
//!
//! tree-sitter reads nearly all bodies, but fails on the heads of many CUDA functions. So it gets
//! one body at a time, when that is first asked about. Macros stay unexpanded.

mod input;
mod parse;

use super::SourceFile;
use super::position::{self, Line};
use std::iter;
use std::ops::Range;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Block,
    If,
    /// Over a range too.
    For,
    While,
    Do,
    Return,
    Declaration,
    ExpressionStatement,
    /// The part of a declaration that is about one name: `*p = 0`, `&r`, `a[4]`.
    Declarator,
    /// With its scopes and template arguments. It has no children.
    Name,
    /// It has no children.
    Type,
    Literal,
    Parenthesized,
    /// Not `++` or `--`.
    Unary,
    Binary,
    Conditional,
    /// `=`, `+=` and the like.
    Assignment,
    /// `++` or `--`, before or after.
    Increment,
    /// A launch and `float(x)` too.
    Call,
    Subscript,
    /// What stands in the brackets of a call or a subscript.
    Arguments,
    /// `a.b` or `a->b`.
    Member,
    /// `(float)x`
    Cast,
    Lambda,
    Other,
}

/// What a node is to its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Left,
    Right,
    /// Of a unary operator or an increment, and what a subscript or a member is taken from.
    Operand,
    Initializer,
    Condition,
    Update,
    Body,
    /// What a declaration or declarator declares.
    Declared,
    /// What a variable starts as, or what is cast.
    Value,
    /// The `b` of `a.b`.
    Member,
    Other,
}

/// Code that has no tree, or none to rely on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the code at {} cannot be parsed", position::describe(path, line))]
pub struct Unreadable {
    pub path: PathBuf,
    pub line: Line,
}

/// A flat list, so that no depth of nesting can overflow the stack.
pub(super) struct Tree {
    /// Each before its descendants. The first is the body with its braces.
    entries: Vec<Entry>,
    /// Runs of tokens that the parser was not given, or could not make sense of.
    unreadable: Vec<Range<usize>>,
}

struct Entry {
    kind: NodeKind,
    role: Role,
    tokens: Range<usize>,
    parent: Option<usize>,
    /// The first entry that is no descendant of this one.
    next: usize,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree,
    index: usize,
}

impl SourceFile {
    /// The smallest node that holds `tokens`, which is not empty. It fails if any of them cannot be
    /// read, or if they lie in no body. Other parts of the node may still be unreadable.
    pub fn node_around(&self, tokens: Range<usize>) -> Result<Node<'_>, Unreadable> {
        let unreadable = |token| Unreadable { path: self.path.clone(), line: self.line(token) };
        let body = self.body_around(&tokens).ok_or_else(|| unreadable(tokens.start))?;
        let tree = body.tree.get_or_init(|| parse::parse(self, body.with_braces.clone()));
        if let Some(part) =
            tree.unreadable.iter().find(|part| part.start < tokens.end && tokens.start < part.end)
        {
            return Err(unreadable(part.start));
        }
        let holds_tokens =
            |node: &Node| node.tokens().start <= tokens.start && tokens.end <= node.tokens().end;
        let mut node = Node { tree, index: 0 };
        while let Some(child) = node.children().find(holds_tokens) {
            node = child;
        }
        Ok(node)
    }

    /// The smallest node that holds a token. For a keyword or an operator, that is the construct which it makes.
    pub fn node_at(&self, token: usize) -> Result<Node<'_>, Unreadable> {
        self.node_around(token..token + 1)
    }
}

impl<'a> Node<'a> {
    pub fn kind(self) -> NodeKind {
        self.entry().kind
    }

    pub fn role(self) -> Role {
        self.entry().role
    }

    /// Never empty.
    pub fn tokens(self) -> Range<usize> {
        self.entry().tokens.clone()
    }

    /// None for the body itself.
    pub fn parent(self) -> Option<Self> {
        Some(Self { index: self.entry().parent?, ..self })
    }

    pub fn children(self) -> impl Iterator<Item = Self> + use<'a> {
        let within = move |index| (index < self.entry().next).then_some(Self { index, ..self });
        iter::successors(within(self.index + 1), move |child| within(child.entry().next))
    }

    pub fn child(self, role: Role) -> Option<Self> {
        self.children().find(|child| child.role() == role)
    }

    /// This node and all below it, in the order of the source.
    pub fn subtree(self) -> impl Iterator<Item = Self> + use<'a> {
        (self.index..self.entry().next).map(move |index| Self { index, ..self })
    }

    fn entry(self) -> &'a Entry {
        &self.tree.entries[self.index]
    }
}
