//! The instructions of one PTX function, with their control flow and their data flow.

use super::values::Values;
use crate::code::flow::{Dominators, Flow, Loop};
use crate::code::ptx::lines::Location;
use crate::code::ptx::{Effects, Function, Instruction, Module, Statement};
use std::collections::{BTreeSet, HashMap};

/// The vectors have an element for each instruction.
pub struct Body<'a> {
    pub function: &'a Function,
    pub instructions: Vec<Instruction<'a>>,
    pub effects: Vec<Effects>,
    pub locations: Vec<Location>,
    pub loop_depths: Vec<u32>,
    /// The size of the function's local variables together.
    pub local_bytes: Option<u32>,
    pub(super) flow: Flow,
    pub(super) loops: Vec<Loop>,
    pub(super) values: Values,
    dominators: Dominators,
    writers: HashMap<&'a str, Vec<usize>>,
    readers: HashMap<&'a str, Vec<usize>>,
}

/// What an analysis knows about each register.
pub type Known<'a, Fact> = HashMap<&'a str, Fact>;

/// Where a function's branches lead.
#[derive(Default)]
struct Labels<'a> {
    /// Inline assembly can repeat a label in scopes of its own.
    places: HashMap<&'a str, Vec<usize>>,
    /// The labels that a `brx` chooses among, by the label of their list.
    tables: HashMap<&'a str, &'a str>,
}

impl Labels<'_> {
    fn successors(&self, at: usize, instruction: &Instruction) -> Vec<usize> {
        if !matches!(instruction.name(), "bra" | "brx" | "ret" | "exit" | "trap") {
            return vec![at + 1];
        }
        let target = instruction.operands().last().copied().unwrap_or_default();
        let mut successors = Vec::new();
        for label in self.tables.get(target).unwrap_or(&target).split([',', ';']) {
            let places = self.places.get(label.trim()).into_iter().flatten();
            successors.extend(places.min_by_key(|place| place.abs_diff(at)));
        }
        if !instruction.guard.is_empty() {
            successors.push(at + 1);
        }
        successors
    }
}

impl<'a> Body<'a> {
    pub fn of(module: &'a Module, function: &'a Function) -> Self {
        let (mut instructions, mut locations, mut local_bytes) = (Vec::new(), Vec::new(), None);
        let (mut labels, mut last_label, mut here) = (Labels::default(), "", (0, 0));
        for statement in module.statements(function) {
            match statement {
                Statement::Label(label) => {
                    labels.places.entry(label).or_default().push(instructions.len());
                    last_label = label;
                }
                Statement::Instruction(instruction) => {
                    instructions.push(instruction);
                    locations.push(here);
                }
                Statement::Directive(span) => {
                    let text = &module.code[span];
                    if let Some(targets) = text.strip_prefix(".branchtargets") {
                        labels.tables.insert(last_label, targets);
                    } else if text.starts_with(".local") {
                        local_bytes = text.split(['[', ']']).nth(1).and_then(|bytes| bytes.parse().ok());
                    }
                }
                Statement::Location(_, 0) => {}
                Statement::Location(file, line) => here = (file, line),
            }
        }
        let (mut writers, mut readers) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (at, instruction) in instructions.iter().enumerate() {
            instruction.results().into_iter().for_each(|name| writers.entry(name).or_default().push(at));
            instruction.sources().into_iter().for_each(|name| readers.entry(name).or_default().push(at));
        }
        let flow =
            Flow::new(instructions.iter().enumerate().map(|(at, own)| labels.successors(at, own)).collect());
        let loops = flow.loops([0]);
        let mut body = Self {
            function,
            effects: instructions.iter().map(Instruction::effects).collect(),
            instructions,
            locations,
            loop_depths: flow.depths(&loops),
            local_bytes,
            dominators: flow.dominators(),
            flow,
            loops,
            values: Values::default(),
            writers,
            readers,
        };
        body.values = Values::of(&body);
        body
    }

    /// The one instruction that writes a register, if it has always run before `reader`.
    pub(super) fn definition(&self, register: &str, reader: usize) -> Option<usize> {
        let &[writer] = self.writers(register) else { return None };
        let has_run =
            self.instructions[writer].guard.is_empty() && self.dominators.always_precedes(writer, reader);
        has_run.then_some(writer)
    }

    pub fn writers(&self, register: &str) -> &[usize] {
        self.writers.get(register).map_or(&[], Vec::as_slice)
    }

    pub fn readers(&self, register: &str) -> &[usize] {
        self.readers.get(register).map_or(&[], Vec::as_slice)
    }

    /// Derives facts until nothing changes. `derive` gives None while it has nothing to say.
    /// `merge` is for a register with several writers, and must only ever lose precision.
    pub fn solve<Fact: Clone + PartialEq>(
        &self,
        derive: impl Fn(&Known<'a, Fact>, &Instruction<'a>) -> Option<Fact>,
        merge: impl Fn(&Fact, &Fact) -> Fact,
    ) -> Known<'a, Fact> {
        let mut facts = Known::new();
        let mut pending: BTreeSet<usize> = (0..self.instructions.len()).collect();
        while let Some(at) = pending.pop_first() {
            let results = self.instructions[at].results();
            let derived = (!results.is_empty()).then(|| derive(&facts, &self.instructions[at]));
            let Some(derived) = derived.flatten() else { continue };
            for register in results {
                let fact = match facts.get(register) {
                    Some(old) if self.writers(register).len() > 1 => merge(old, &derived),
                    _ => derived.clone(),
                };
                if facts.get(register) != Some(&fact) {
                    facts.insert(register, fact);
                    pending.extend(self.readers(register));
                }
            }
        }
        facts
    }
}
