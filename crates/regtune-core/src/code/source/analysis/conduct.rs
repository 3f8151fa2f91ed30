//! What a statement or an expression reads, changes and calls.

use super::{Analysis, Storage, VariableId};
use crate::code::source::{Node, NodeKind, Role};
use std::collections::BTreeSet;
use std::ops::Range;

#[derive(Default)]
pub struct Conduct {
    /// Read, changed or declared.
    pub mentioned: BTreeSet<VariableId>,
    /// By name. One that [escapes](super::Variable::escapes) may change in any call or store besides.
    pub changed: BTreeSet<VariableId>,
    pub loads: Vec<Access>,
    pub stores: Vec<Access>,
    /// The first call that may do anything.
    pub call: Option<usize>,
}

/// To anything but the function's own variables. Shared memory counts.
pub struct Access {
    pub tokens: Range<usize>,
    /// The pointer or shared array that it goes through, if that is known.
    pub through: Option<VariableId>,
}

impl Conduct {
    pub fn has_effects(&self) -> bool {
        self.first_effect().is_some()
    }

    pub fn first_effect(&self) -> Option<usize> {
        self.call.or(self.stores.first().map(|store| store.tokens.start))
    }
}

/// What an expression such as `a[i].x` stands for.
enum Place {
    Own(VariableId),
    Memory(Option<VariableId>),
    /// Memory, or any variable that it names.
    Unknown,
}

impl Analysis<'_> {
    pub fn conduct(&self, node: Node) -> Conduct {
        self.conduct_within(node, node.tokens())
    }

    /// Of the expressions that lie wholly within these tokens.
    pub fn conduct_of(&self, tokens: Range<usize>) -> Conduct {
        self.conduct_within(self.root, tokens)
    }

    fn conduct_within(&self, around: Node, tokens: Range<usize>) -> Conduct {
        let (file, mentioned) = (self.file, self.mentioned_in(tokens.clone()));
        let mut conduct =
            Conduct { mentioned, call: self.first_effectful_call(tokens.clone()), ..Conduct::default() };
        let is_within = |node: &Node| tokens.start <= node.tokens().start && node.tokens().end <= tokens.end;
        for node in around.subtree().filter(is_within) {
            let target = match node.kind() {
                NodeKind::Assignment => node.child(Role::Left),
                NodeKind::Increment => node.child(Role::Operand),
                _ => None,
            };
            if let Some(target) = target {
                let store = |through| Access { tokens: target.tokens(), through };
                match self.place(target) {
                    Place::Own(variable) => _ = conduct.changed.insert(variable),
                    Place::Memory(through) => conduct.stores.push(store(through)),
                    Place::Unknown => {
                        conduct.changed.extend(self.mentioned_in(target.tokens()));
                        conduct.stores.push(store(None));
                    }
                }
            }
            let is_overwritten = node.role() == Role::Left
                && file.word(node.tokens().end) == "="
                && node.parent().is_some_and(|own| own.kind() == NodeKind::Assignment);
            if self.may_load(node) && !is_overwritten {
                match self.place(node) {
                    Place::Own(_) => {}
                    Place::Memory(through) => conduct.loads.push(Access { tokens: node.tokens(), through }),
                    Place::Unknown => conduct.loads.push(Access { tokens: node.tokens(), through: None }),
                }
            }
        }
        conduct
    }

    pub fn mentioned_in(&self, tokens: Range<usize>) -> BTreeSet<VariableId> {
        tokens
            .flat_map(|token| self.variable_at(token).into_iter().chain(self.variables_in_macro(token)))
            .collect()
    }

    fn may_load(&self, node: Node) -> bool {
        let is_whole = || {
            node.role() != Role::Operand || node.parent().is_none_or(|own| own.kind() != NodeKind::Subscript)
        };
        let start = node.tokens().start;
        match node.kind() {
            NodeKind::Subscript => is_whole(),
            NodeKind::Unary => self.file.word(start) == "*",
            NodeKind::Member => self.file.word(node.tokens().end - 2) == "->",
            NodeKind::Name => match self.variable_at(start) {
                Some(own) => {
                    self[own].name != start
                        && (self[own].is_reference
                            || self[own].storage == Storage::Shared && self[own].rank == 0)
                }
                None => self.may_read_by_itself(node),
            },
            NodeKind::Call => self.names_address(node),
            _ => false,
        }
    }

    /// Whether the function or macro that it names may read memory that it is not given a pointer to.
    fn may_read_by_itself(&self, name: Node) -> bool {
        let word = self.first_word(name);
        let reads = || {
            let words = self.sources.words_behind([word]);
            let is_way = |word: &&str| matches!(*word, "[" | "->") || self.sources.is_pointer_member(word);
            words.len() > 1 && words.iter().any(is_way)
        };
        let is_reader = *self.readers.borrow_mut().entry(word.into()).or_insert_with(reads);
        is_reader || self.names_address(name)
    }

    fn names_address(&self, node: Node) -> bool {
        let is_address = |&own: &VariableId| {
            self[own].pointer_depth > 0
                || self[own].storage != Storage::Local && self[own].rank > 0
                || self.sources.type_has(self.file, self[own].specifiers.clone(), &["*", "auto"])
        };
        self.mentioned_in(node.tokens()).iter().any(is_address)
    }

    fn place(&self, expression: Node) -> Place {
        let (mut node, mut subscripts, mut is_indirect, mut is_doubtful) = (expression, 0, false, false);
        while node.kind() != NodeKind::Name {
            let sign = self.file.word(node.tokens().end.wrapping_sub(2));
            match node.kind() {
                NodeKind::Parenthesized => {}
                NodeKind::Subscript => subscripts += 1,
                NodeKind::Unary if self.first_word(node) == "*" => is_indirect = true,
                NodeKind::Member if sign == "->" => is_indirect = true,
                NodeKind::Member if subscripts == 0 => {}
                // Its subscripts are into memory if it is a pointer, and into the variable if it is an array.
                NodeKind::Member => {
                    let is_pointer = self.sources.is_pointer_member(self.file.word(node.tokens().end - 1));
                    (is_indirect, is_doubtful, subscripts) =
                        (is_indirect || is_pointer, is_doubtful || !is_pointer, 0);
                }
                // Whatever gives the address, a variable there has escaped.
                _ if is_indirect => return Place::Memory(None),
                NodeKind::Call => return self.place_in_macro(node),
                _ => return Place::Unknown,
            }
            let Some(inner) = node.child(Role::Operand).or_else(|| node.children().next()) else {
                return Place::Unknown;
            };
            node = inner;
        }
        let Some(variable) = self.variable_at(node.tokens().start) else {
            let is_macro = !self.sources.macros_named(self.first_word(node)).is_empty();
            return if is_macro { self.place_in_macro(node) } else { Place::Memory(None) };
        };
        let own = &self[variable];
        let is_beyond = subscripts > own.rank;
        if own.is_reference {
            Place::Memory(None)
        } else if matches!(own.storage, Storage::Shared | Storage::DynamicShared)
            || is_beyond && own.pointer_depth > 0
        {
            Place::Memory(Some(variable))
        } else if is_indirect {
            Place::Memory(Some(variable).filter(|_| own.pointer_depth > 0))
        } else if is_beyond || is_doubtful {
            Place::Unknown
        } else {
            Place::Own(variable)
        }
    }

    /// `A(i, j)` is memory where each definition is a subscript of a pointer, as in `a[(i) * n + (j)]`.
    fn place_in_macro(&self, node: Node) -> Place {
        let start = node.tokens().start;
        let macros = self.sources.macros_named(self.file.word(start));
        let is_element = macros.iter().all(|own| {
            let tokens = own.text.unbracketed(own.body());
            let pointer = self
                .variable_named(own.text.word(tokens.start), start)
                .filter(|own| self.variables_in_macro(start).contains(own));
            pointer.is_some_and(|own| self[own].pointer_depth > 0 && self[own].rank == 0)
                && own.text.word(tokens.start + 1) == "["
                && own.text.partner(tokens.start + 1) == Some(tokens.end - 1)
        });
        if is_element && !macros.is_empty() { Place::Memory(None) } else { Place::Unknown }
    }
}
