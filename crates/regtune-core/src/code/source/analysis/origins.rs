//! What the value of a variable may be made from, whichever statements run.

use super::{Analysis, Storage, VariableId};
use crate::code::source::{NodeKind, Role};
use std::collections::BTreeSet;
use std::ops::Range;

impl Analysis<'_> {
    /// Its initializer, and all that is assigned to it.
    fn values_of(&self, variable: VariableId) -> Vec<Range<usize>> {
        let assignments = self.root.subtree().filter(|node| node.kind() == NodeKind::Assignment);
        let assigned = assignments.filter_map(|node| {
            let target = node.child(Role::Left)?.tokens();
            let is_set = self.mentioned_in(target).contains(&variable)
                && self.conduct(node).changed.contains(&variable);
            Some(node.child(Role::Right)?.tokens()).filter(|_| is_set)
        });
        assigned.chain([self[variable].initializer.clone()]).collect()
    }

    /// These variables, and those that `feeds` finds in their values, however indirectly.
    fn with_feeders(
        &self,
        mut found: BTreeSet<VariableId>,
        feeds: impl Fn(Range<usize>) -> BTreeSet<VariableId>,
    ) -> BTreeSet<VariableId> {
        let mut unread = Vec::from_iter(found.iter().copied());
        while let Some(variable) = unread.pop() {
            let feeders = self.values_of(variable).into_iter().flat_map(&feeds);
            unread.extend(feeders.filter(|&own| found.insert(own)));
        }
        found
    }

    /// The pointer parameters and arrays that may be reached through these variables. None if a
    /// variable on the way can be changed without being named.
    pub fn buffers_behind(&self, variables: BTreeSet<VariableId>) -> Option<BTreeSet<VariableId>> {
        // A number that is read is no way into its buffer.
        let addresses_in = |tokens: Range<usize>| {
            let is_element = |token: usize, own: VariableId| {
                self.after_subscripts(token).1 == self[own].rank + self[own].pointer_depth
                    && self.file.word(token + 1) == "["
                    && !self.is_addressed(token)
                    && self.is_plain(own)
            };
            let named = tokens
                .clone()
                .filter_map(|token| self.variable_at(token).filter(|&own| !is_element(token, own)));
            named.chain(tokens.flat_map(|token| self.variables_in_macro(token))).collect()
        };
        let mut all = self.with_feeders(variables, addresses_in);
        let references = all.iter().filter(|&&own| self[own].is_reference);
        let referred: Vec<_> =
            references.flat_map(|&own| self.mentioned_in(self[own].initializer.clone())).collect();
        all = self.with_feeders(all.into_iter().chain(referred).collect(), addresses_in);
        let is_lost = |&own: &VariableId| {
            let may_hold_address = self[own].pointer_depth > 0 || !self.is_plain(own);
            let is_shared = matches!(self[own].storage, Storage::Shared | Storage::DynamicShared);
            self[own].escapes && self[own].rank == 0 || may_hold_address && (self[own].escapes || is_shared)
        };
        if all.iter().any(is_lost) {
            return None;
        }
        all.retain(|&own| {
            self[own].rank > 0 || self[own].storage == Storage::Parameter && self[own].pointer_depth > 0
        });
        Some(all)
    }

    /// Whether `threadIdx.x` goes into an expression's value. It is a guess.
    pub fn follows_thread_index(&self, tokens: Range<usize>) -> bool {
        let has_index = |tokens: Range<usize>| {
            tokens.clone().any(|at| self.file.word(at) == "threadIdx" && self.file.word(at + 2) == "x")
                || self.sources.macros_hide(self.file, tokens, &["threadIdx"])
        };
        let variables = self.with_feeders(self.mentioned_in(tokens.clone()), |own| self.mentioned_in(own));
        has_index(tokens) || variables.into_iter().flat_map(|own| self.values_of(own)).any(has_index)
    }

    /// Whether all threads of a block surely get the same value for an expression.
    pub fn is_same_in_block(&self, tokens: Range<usize>) -> bool {
        let (file, changed) = (self.file, self.conduct(self.root).changed);
        let may_differ = |tokens: Range<usize>| {
            let words = self.sources.words_behind(file.words(tokens.clone()));
            words.iter().any(|word| *word == "threadIdx" || !self.sources.functions_named(word).is_empty())
                || self.first_effectful_call(tokens).is_some()
        };
        if self.sources.implicit_words(file, self.definition).contains("threadIdx") {
            return false;
        }
        let variables = self.with_feeders(self.mentioned_in(tokens.clone()), |own| self.mentioned_in(own));
        let is_steady = |own: VariableId| {
            matches!(self[own].storage, Storage::Parameter | Storage::Local)
                && !self[own].escapes
                && !changed.contains(&own)
                && !may_differ(self[own].initializer.clone())
        };
        !may_differ(tokens) && variables.into_iter().all(is_steady)
    }

    /// Whether an expression's variables keep their values all through a statement.
    pub fn is_steady_in(&self, expression: Range<usize>, statement: Range<usize>) -> bool {
        let changed = self.conduct_of(statement.clone()).changed;
        self.mentioned_in(expression).into_iter().all(|own| {
            let variable = &self[own];
            !changed.contains(&own)
                && !statement.contains(&variable.name)
                && !variable.escapes
                && !variable.is_reference
        })
    }
}
