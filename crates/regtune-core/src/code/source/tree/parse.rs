//! Runs tree-sitter on a body, and turns its tree into one of tokens.

use super::input::Input;
use super::{Entry, NodeKind, Role, Tree};
use crate::code::source::SourceFile;
use std::ops::{ControlFlow, Range};
use tree_sitter::{ParseOptions, ParseState, Parser, TreeCursor};

/// tree-sitter reports its progress every hundred steps, and real code takes a few steps a byte.
/// Counting them, unlike a timeout, gives the same tree on every machine.
const BYTES_FOR_EACH_REPORT: usize = 2;

/// `body` includes its braces.
pub fn parse(file: &SourceFile, body: Range<usize>) -> Tree {
    let input = Input::new(file, body.clone());
    let root = Entry { kind: NodeKind::Block, role: Role::Body, tokens: body.clone(), parent: None, next: 1 };
    let mut tree = Tree { entries: vec![root], unreadable: input.left_out.clone() };
    match run_parser(&input.text) {
        Some(parsed) => tree.copy_nodes(parsed.walk(), &input),
        None => tree.unreadable.push(body),
    }
    tree.unreadable.sort_by_key(|part| part.start);
    tree
}

/// None if it takes too many steps.
fn run_parser(text: &str) -> Option<tree_sitter::Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_cuda::LANGUAGE.into()).expect("a grammar for this tree-sitter");
    let mut reports = 0;
    let mut count_report = |_: &ParseState| {
        reports += 1;
        if reports * BYTES_FOR_EACH_REPORT > text.len() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let mut read = |byte: usize, _| text.as_bytes().get(byte..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut count_report)))
}

impl Tree {
    fn copy_nodes(&mut self, mut cursor: TreeCursor, input: &Input) {
        // For each of the cursor's ancestors, the entry that takes its children.
        let mut parents = vec![0];
        while let Some(&parent) = parents.last() {
            if let Some(entry) = self.copy_node(&cursor, input, parent)
                && cursor.goto_first_child()
            {
                parents.push(entry);
                continue;
            }
            while !cursor.goto_next_sibling() {
                let Some(finished) = parents.pop() else { return };
                self.entries[finished].next = self.entries.len();
                cursor.goto_parent();
            }
        }
    }

    /// Returns the entry that takes the node's children, if they are wanted.
    fn copy_node(&mut self, cursor: &TreeCursor, input: &Input, parent: usize) -> Option<usize> {
        let node = cursor.node();
        if node.is_missing() {
            let token = input.token_before(node.start_byte())?;
            self.mark_unreadable(token..token + 1, parent);
            return None;
        }
        let tokens = input.tokens_in(node.byte_range())?;
        let kind = kind_of(node.kind());
        let is_leaf = matches!(kind, NodeKind::Name | NodeKind::Type | NodeKind::Literal);
        if node.is_error() || is_leaf && node.has_error() {
            self.mark_unreadable(tokens, parent);
            return None;
        }
        // Keywords and punctuation get no entry, and the body has one already.
        if !node.is_named() || tokens == self.entries[0].tokens {
            return Some(parent);
        }
        let (index, role) = (self.entries.len(), role_of(cursor.field_name()));
        self.entries.push(Entry { kind, role, tokens, parent: Some(parent), next: index + 1 });
        if is_leaf { None } else { Some(index) }
    }

    /// The parser's guesses around an error cannot be trusted either, up to the end of its statement.
    fn mark_unreadable(&mut self, mut tokens: Range<usize>, parent: usize) {
        let mut around = Some(parent);
        while let Some(entry) = around.map(|index| &self.entries[index]) {
            if matches!(
                entry.kind,
                NodeKind::Block | NodeKind::If | NodeKind::For | NodeKind::While | NodeKind::Do
            ) {
                break;
            }
            tokens = entry.tokens.clone();
            if matches!(entry.kind, NodeKind::ExpressionStatement | NodeKind::Declaration | NodeKind::Return)
            {
                break;
            }
            around = entry.parent;
        }
        self.unreadable.push(tokens);
    }
}

fn kind_of(grammar_name: &str) -> NodeKind {
    match grammar_name {
        "compound_statement" => NodeKind::Block,
        "if_statement" => NodeKind::If,
        "for_statement" | "for_range_loop" => NodeKind::For,
        "while_statement" => NodeKind::While,
        "do_statement" => NodeKind::Do,
        "return_statement" => NodeKind::Return,
        "declaration" => NodeKind::Declaration,
        "expression_statement" => NodeKind::ExpressionStatement,
        "identifier" | "field_identifier" | "qualified_identifier" | "template_function" | "this" => {
            NodeKind::Name
        }
        "type_descriptor"
        | "type_identifier"
        | "primitive_type"
        | "sized_type_specifier"
        | "template_type" => NodeKind::Type,
        "number_literal" | "string_literal" | "concatenated_string" | "true" | "false" | "null" => {
            NodeKind::Literal
        }
        "parenthesized_expression" => NodeKind::Parenthesized,
        "unary_expression" | "pointer_expression" => NodeKind::Unary,
        "binary_expression" => NodeKind::Binary,
        "conditional_expression" => NodeKind::Conditional,
        "assignment_expression" => NodeKind::Assignment,
        "update_expression" => NodeKind::Increment,
        "call_expression" => NodeKind::Call,
        "subscript_expression" => NodeKind::Subscript,
        "argument_list" | "subscript_argument_list" => NodeKind::Arguments,
        "field_expression" => NodeKind::Member,
        "cast_expression" => NodeKind::Cast,
        "lambda_expression" => NodeKind::Lambda,
        name if name.ends_with("_declarator") => NodeKind::Declarator,
        _ => NodeKind::Other,
    }
}

fn role_of(field: Option<&str>) -> Role {
    match field.unwrap_or_default() {
        "left" => Role::Left,
        "right" => Role::Right,
        "argument" => Role::Operand,
        "initializer" => Role::Initializer,
        "condition" => Role::Condition,
        "update" => Role::Update,
        "body" => Role::Body,
        "declarator" => Role::Declared,
        "value" => Role::Value,
        "field" => Role::Member,
        _ => Role::Other,
    }
}
