//! A module cut down to one kernel. ptxas reads all that it is given, even to compile one entry.

use super::instruction::names_in;
use super::{Edits, Function, Module};
use std::collections::HashSet;
use std::sync::Arc;

impl Module {
    /// The module without the functions that `entry` cannot reach. All variables stay, because their
    /// order decides their addresses. None if nothing can safely go.
    pub fn excerpt(&self, entry: &Function) -> Option<Arc<Self>> {
        entry.excerpt.get_or_init(|| self.cut_to(entry).map(Arc::new)).clone()
    }

    fn cut_to(&self, entry: &Function) -> Option<Self> {
        // Debug sections refer to the labels of every function.
        if self.functions.len() == 1 || self.code.contains(".debug_info") {
            return None;
        }
        let kept = self.named_from(entry);
        let calls_by_pointer = |name: &&str| {
            let mut calls = self.function(name).into_iter().flat_map(|function| self.instructions(function));
            calls.any(|call| call.callee().is_some_and(|callee| callee.starts_with('%')))
        };
        // Any function whose address is taken anywhere counts towards such a call's registers.
        if kept.iter().any(calls_by_pointer) {
            return None;
        }
        let mut edits = Edits::of(self);
        for function in self.functions.iter().filter(|function| !kept.contains(function.name.as_str())) {
            edits.replace(function.span.clone(), String::new());
        }
        for (name, span) in &self.prototypes {
            if self.function(name).is_some() && !kept.contains(name.as_str()) {
                edits.replace(span.clone(), String::new());
            }
        }
        Self::parse(&edits.apply()).ok()
    }

    /// `entry`, and the functions that are named by it, by a variable or an alias, or by one of those.
    fn named_from<'a>(&'a self, entry: &'a Function) -> HashSet<&'a str> {
        let functions = self.functions.iter().map(|function| &function.span);
        let mut spans: Vec<_> = functions.chain(self.prototypes.iter().map(|(_, span)| span)).collect();
        spans.sort_by_key(|span| span.start);
        let (mut unread, mut start) = (vec![entry.body.clone()], 0);
        for span in spans {
            unread.push(start..span.start);
            start = span.end;
        }
        unread.push(start..self.code.len());

        let mut kept = HashSet::from([entry.name.as_str()]);
        while let Some(span) = unread.pop() {
            for function in names_in(&self.code[span]).filter_map(|name| self.function(name)) {
                if kept.insert(&function.name) {
                    unread.push(function.body.clone());
                }
            }
        }
        kept
    }
}
