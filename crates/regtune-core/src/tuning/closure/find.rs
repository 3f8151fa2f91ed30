//! Finds the lambda or the functor that a kernel runs, by the lines of its PTX.

use crate::code::names;
use crate::code::ptx::lines::Place;
use crate::code::ptx::{Function, Module};
use crate::code::source::{Definition, Line, SourceFile, looks_like_macro};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// The closures in the user's files of one translation unit.
pub struct Finder<'a> {
    module: &'a Module,
    candidates: Vec<Candidate>,
}

#[derive(Clone)]
pub struct Candidate {
    number: u32,
    pub file: Arc<SourceFile>,
    pub definition: Definition,
    pub is_lambda: bool,
}

impl Candidate {
    pub fn tokens(&self) -> Range<usize> {
        self.definition.head.start..self.definition.body.end + 1
    }

    pub fn holder(&self) -> Option<&Definition> {
        self.file.definition_around(self.definition.head.start).filter(|_| self.is_lambda)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.number == other.number && self.definition == other.definition
    }

    /// No directive may stand there, and a new comma may split the macro's argument.
    pub fn enclosing_macro(&self) -> Option<&str> {
        let file = &self.file;
        let brackets =
            std::iter::successors(file.bracket_around(self.tokens().start), |&at| file.bracket_around(at));
        let callees = brackets.filter(|&at| file.word(at) == "(").map(|at| file.word_before(at));
        callees.into_iter().find(|name| looks_like_macro(name))
    }

    /// A lambda's type is named after its function, and so is the kernel that runs it.
    fn is_named_in(&self, kernel: &str) -> bool {
        let Some(holder) = self.holder() else { return false };
        let name = self.file.word(holder.name);
        names::has_lambda(kernel) && kernel.split(|c| !names::is_in_word(c)).any(|word| word == name)
    }
}

impl<'a> Finder<'a> {
    /// `numbered` are the user's files, by their `.file` numbers in the module.
    pub fn new(module: &'a Module, numbered: &HashMap<u32, Arc<SourceFile>>) -> Self {
        let mut candidates = Vec::new();
        for (&number, file) in numbered {
            let is_call_operator =
                |own: &&Definition| file.function_name(own).replace(' ', "") == "operator()";
            let functors = file.definitions().iter().filter(is_call_operator).map(|own| (own.clone(), false));
            // The host can launch a lambda only if `__device__`, or a macro for it, follows its captures.
            let lambdas = file.lambdas().into_iter().filter(|own| file.word(own.name) != "]");
            for (definition, is_lambda) in functors.chain(lambdas.map(|own| (own, true))) {
                candidates.push(Candidate { number, file: file.clone(), definition, is_lambda });
            }
        }
        candidates.sort_by_key(|own| (own.number, own.tokens().start));
        Self { module, candidates }
    }

    /// Of several, the one that has most of the code.
    pub fn closure_of(&self, entry: &Function) -> Option<&Candidate> {
        let (name, mut counts) = (names::demangle(&entry.name), vec![0_usize; self.candidates.len()]);
        let mut known: HashMap<Place, Option<usize>> = HashMap::new();
        // A closure that is not inlined is a function of its own.
        for function in self.module.reachable(entry) {
            for frames in self.module.inlined_frames(function) {
                let around = frames.iter().filter_map(|&place| {
                    *known.entry(place).or_insert_with(|| self.closure_at(place, &name))
                });
                if let Some(index) = around.reduce(|outer, inner| self.launched_of(outer, inner)) {
                    counts[index] += 1;
                }
            }
            if let Some((index, _)) =
                counts.iter().enumerate().filter(|(_, count)| **count > 0).max_by_key(|(_, count)| **count)
            {
                return Some(&self.candidates[index]);
            }
        }
        None
    }

    /// Columns count the expansions of macros, so two closures side by side on one line cannot be told apart.
    fn closure_at(&self, Place { file, line, .. }: Place, kernel: &str) -> Option<usize> {
        let holds = |own: &Candidate| {
            own.number == file
                && own.file.lines(own.tokens().start, own.tokens().end - 1).contains(&Line(line))
        };
        let around = self.candidates.iter().enumerate().filter(|(_, own)| holds(own));
        let mut lambdas = around.clone().filter(|(_, own)| own.is_named_in(kernel));
        let Some((index, outermost)) = lambdas.next() else {
            return around.clone().find(|(_, own)| !own.is_lambda).map(|(index, _)| index);
        };
        lambdas.all(|(_, inner)| outermost.tokens().contains(&inner.tokens().start)).then_some(index)
    }

    /// A project's launcher may wrap the lambda that it is given. Any other inner closure is a helper.
    fn launched_of(&self, outer: usize, inner: usize) -> usize {
        let [wrapper, wrapped] = [outer, inner].map(|index| &self.candidates[index]);
        let has_same_holder = wrapper.number == wrapped.number && wrapper.holder() == wrapped.holder();
        if wrapped.is_lambda && !has_same_holder { inner } else { outer }
    }
}
