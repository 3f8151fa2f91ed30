//! Questions about the expressions in a body.

use super::{Definition, Node, NodeKind, Role, SourceFile, Unreadable};
use std::ops::Range;

impl SourceFile {
    /// Whether the tokens are one expression that can be evaluated a second time without changing
    /// anything. What cannot be parsed is not.
    pub fn is_pure(&self, tokens: Range<usize>) -> bool {
        if tokens.is_empty() {
            return false;
        }
        let Ok(node) = self.node_around(tokens.clone()) else { return false };
        node.tokens() == tokens && node.subtree().all(|part| self.has_no_effect(part))
    }

    fn has_no_effect(&self, node: Node) -> bool {
        use NodeKind::*;
        match node.kind() {
            Name | Type | Literal | Unary | Binary | Conditional | Subscript | Arguments | Member | Cast => {
                true
            }
            // Without knowing the names, `(f)(x)` may pass for a cast and `f<N>(x)` for two comparisons.
            Parenthesized => !matches!(self.word(node.tokens().start - 1), ")" | ">"),
            _ => false,
        }
    }

    /// Whether the body assigns to a variable, or declares another with its name.
    pub fn rebinds(&self, definition: &Definition, name: &str) -> Result<bool, Unreadable> {
        for token in definition.body.clone().filter(|&token| self.word(token) == name) {
            let node = self.node_at(token)?;
            if node.tokens().len() == 1 && is_assigned_or_declared(node) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The tokens that a `/` divides by.
    pub fn divisor(&self, slash: usize) -> Result<Option<Range<usize>>, Unreadable> {
        let Some(right) = self.node_at(slash)?.child(Role::Right) else { return Ok(None) };
        let tokens = right.tokens();
        // `/ (dx) * 2` may pass for a cast to a type `dx`, but only a number can be multiplied.
        if right.kind() == NodeKind::Cast
            && let Some(value) = right.child(Role::Value)
            && matches!(self.word(value.tokens().start), "*" | "+" | "-")
        {
            return Ok(Some(tokens.start..value.tokens().start));
        }
        Ok(Some(tokens))
    }
}

fn is_assigned_or_declared(name: Node) -> bool {
    match (name.parent().map(Node::kind), name.role()) {
        (Some(NodeKind::Assignment), Role::Left) | (Some(NodeKind::Increment), _) | (_, Role::Declared) => {
            true
        }
        // The grammar gives no role to the name in `&r` or `[a, b]`.
        (Some(NodeKind::Declarator), Role::Other) => true,
        _ => false,
    }
}
