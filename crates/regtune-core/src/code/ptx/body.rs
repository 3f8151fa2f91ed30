//! The instructions of one PTX function, with their control flow and their data flow.

use super::{Function, Instruction, Module, Statement};
use crate::code::flow::Flow;
use std::collections::{BTreeSet, HashMap};

pub struct Body<'a> {
    pub function: &'a Function,
    pub instructions: Vec<Instruction<'a>>,
    pub loop_depths: Vec<u32>,
    /// The size of the function's local variables together.
    pub local_bytes: Option<u32>,
    pub(crate) flow: Flow,
    writers: HashMap<&'a str, Vec<usize>>,
    readers: HashMap<&'a str, Vec<usize>>,
}

/// What an analysis knows about each register.
pub type Facts<'a, Fact> = HashMap<&'a str, Fact>;

impl<'a> Body<'a> {
    pub fn of(module: &'a Module, function: &'a Function) -> Self {
        let (mut instructions, mut labels, mut local_bytes) = (Vec::new(), HashMap::new(), None);
        // A table of targets for `brx` is a directive after a label.
        let (mut tables, mut last_label) = (HashMap::new(), "");
        for statement in module.statements(function) {
            match statement {
                Statement::Label(label) => {
                    labels.insert(label, instructions.len());
                    last_label = label;
                }
                Statement::Instruction(instruction) => instructions.push(instruction),
                Statement::Directive(span) => {
                    let text = &module.code[span];
                    if let Some(targets) = text.strip_prefix(".branchtargets") {
                        tables.insert(last_label, targets);
                    } else if text.starts_with(".local") {
                        local_bytes = text.split(['[', ']']).nth(1).and_then(|bytes| bytes.parse().ok());
                    }
                }
                Statement::Location(..) => {}
            }
        }
        let (mut writers, mut readers) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        let mut successors = Vec::new();
        for (at, instruction) in instructions.iter().enumerate() {
            instruction.results().into_iter().for_each(|name| writers.entry(name).or_default().push(at));
            instruction.sources().into_iter().for_each(|name| readers.entry(name).or_default().push(at));
            let leaves = matches!(instruction.name(), "bra" | "brx" | "ret" | "exit" | "trap");
            let target = instruction.operands().last().copied().filter(|_| leaves).unwrap_or_default();
            let targets = tables.get(target).unwrap_or(&target).split([',', ';']);
            let next = (!leaves || !instruction.guard.is_empty()).then_some(at + 1);
            successors
                .push(targets.filter_map(|label| labels.get(label.trim()).copied()).chain(next).collect());
        }
        let flow = Flow::new(successors);
        Self {
            function,
            instructions,
            loop_depths: flow.loop_depths([0]),
            local_bytes,
            flow,
            writers,
            readers,
        }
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
        derive: impl Fn(&Facts<'a, Fact>, &Instruction<'a>) -> Option<Fact>,
        merge: impl Fn(&Fact, &Fact) -> Fact,
    ) -> Facts<'a, Fact> {
        let mut facts = Facts::new();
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
