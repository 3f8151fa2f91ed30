//! Cuts a function into stretches without a branch, and allows for what ptxas does to short ones.

use super::{accesses, costs};
use crate::code::ptx::instruction::names_in;
use crate::code::ptx::lines::Place;
use crate::code::ptx::{Effects, Function, Instruction, Module, Statement};
use crate::hardware::limit::Counts;
use std::collections::HashSet;

/// A loop's counter, its comparison and its branch.
const LOOP_INSTRUCTIONS: f64 = 3.0;

/// ptxas runs four rounds of a shorter loop at a time.
const LONGEST_UNROLLED: f64 = 32.0;
const SAVED_BY_UNROLLING: f64 = 0.75;

const LONGEST_PREDICATED: f64 = 7.0;

/// Instructions that run equally often. The vectors have an element for each, and are not empty.
#[derive(Default)]
pub struct Stretch<'a> {
    pub instructions: Vec<Instruction<'a>>,
    pub frames: Vec<Vec<Place>>,
    label: Option<&'a str>,
    forbids_unrolling: bool,
}

impl Stretch<'_> {
    /// Of one warp, without what the counters of its accesses give.
    pub fn counts(&self, module: &Module) -> Counts {
        let mut counts = Counts::default();
        for instruction in &self.instructions {
            counts.add(&costs::of(module, instruction), 1.0, 1.0);
        }
        for access in accesses::of(&self.instructions) {
            counts.instructions -= f64::from(access.merged_loads - 1);
        }
        let is_short = (LOOP_INSTRUCTIONS..LONGEST_UNROLLED).contains(&counts.instructions);
        if self.branches_to(self) && is_short && !self.forbids_unrolling {
            counts.instructions -= SAVED_BY_UNROLLING * LOOP_INSTRUCTIONS;
            counts.integer -= SAVED_BY_UNROLLING.min(counts.integer);
        }
        counts
    }

    /// Whether it ends in a branch with a condition that leads there.
    pub fn branches_to(&self, other: &Self) -> bool {
        let last = self.instructions.last().filter(|own| own.name() == "bra" && !own.guard.is_empty());
        last.is_some_and(|own| own.operands().first().copied() == other.label)
    }

    /// For a stretch that the one before it may branch over. If it is short, ptxas guards each of its
    /// instructions instead, and then they take their turns in the warps that skip them too.
    pub fn predicate(&self, own: &mut Counts, before: &mut Counts) {
        let is_plain = |own: &Instruction| !own.effects().intersects(Effects::CONTROL | Effects::BARRIER);
        if self.label.is_some()
            || own.instructions > LONGEST_PREDICATED
            || !self.instructions.iter().all(is_plain)
        {
            return;
        }
        before.instructions += std::mem::take(&mut own.instructions) - 1.0;
        let passes =
            self.instructions.iter().filter(|own| own.has("shared") && own.name() != "cvta").count() as f64;
        before.shared_passes += passes;
        own.shared_passes -= passes;
    }
}

pub fn stretches<'a>(module: &'a Module, function: &Function) -> Vec<Stretch<'a>> {
    let (targets, mut all_frames) =
        (branch_targets(module, function), module.inlined_frames(function).into_iter());
    let (mut all, mut frames) = (vec![Stretch::default()], Vec::new());
    for statement in module.statements(function) {
        match statement {
            Statement::Label(label) if targets.contains(label) => {
                all.push(Stretch { label: Some(label), ..Stretch::default() })
            }
            Statement::Directive(span) if module.text[span.clone()].contains("\"nounroll\"") => {
                all.last_mut().expect("it starts with one").forbids_unrolling = true;
            }
            Statement::Location(_, line) => {
                // Line 0 is code that the compiler moved.
                frames = all_frames.next().filter(|_| line > 0).unwrap_or_default();
            }
            Statement::Instruction(instruction) => {
                let leaves = matches!(instruction.name(), "bra" | "brx" | "ret" | "exit");
                let last = all.last_mut().expect("it starts with one");
                last.instructions.push(instruction);
                last.frames.push(frames.clone());
                if leaves {
                    all.push(Stretch::default());
                }
            }
            _ => {}
        }
    }
    all.retain(|stretch| !stretch.instructions.is_empty());
    all
}

/// Other labels are for debuggers, or name a prototype in the middle of a call.
fn branch_targets<'a>(module: &'a Module, function: &Function) -> HashSet<&'a str> {
    let mut targets = HashSet::new();
    for statement in module.statements(function) {
        match statement {
            Statement::Instruction(own) if own.name() == "bra" => targets.extend(own.operands()),
            Statement::Directive(span) if module.code[span.clone()].starts_with(".branchtargets") => {
                targets.extend(names_in(&module.code[span]))
            }
            _ => {}
        }
    }
    targets
}
