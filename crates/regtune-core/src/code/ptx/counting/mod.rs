//! Rewrites a kernel so that it counts its own work, with no hardware counters.
//!
//! Each stretch of code without a branch, and each access, has a slot of four counters. The bytes that
//! are read and written are noted in cells, as in a [trace](super::trace).

mod accesses;
mod costs;
#[cfg(test)]
mod tests;

use super::instruction::names_in;
use super::lines::Place;
use super::{Edits, Function, Instruction, Module, Statement, trace};
use crate::code::cubin::lines::Place as SourceLine;
use crate::hardware::arch::WARP_SIZE;
use crate::hardware::limit::{Counts, Touched};
use accesses::Access;
pub use accesses::Space;
use std::collections::HashSet;

/// The variable that receives two u64: the address of the counters, and the bytes of one copy of them.
pub const COUNTERS_VARIABLE: &str = "regtune_counters";

/// As in `count.ptx`, which also says what each counter of a slot holds.
pub const COPIES: usize = 128;
pub type Slot = [u64; 4];

const FUNCTIONS: &str = include_str!("count.ptx");

/// The first that has `match`.
const LEAST_TARGET: u32 = 70;

/// What the slots of a kernel stand for. Linked modules add to one of these.
#[derive(Default)]
pub struct Counting {
    slots: Vec<Meaning>,
}

enum Meaning {
    /// What one warp does in it.
    Stretch(Counts),
    Access {
        space: Space,
        reads: bool,
        writes: bool,
        frames: Vec<SourceLine>,
    },
}

/// What one instruction asked of global memory in sectors, or of shared memory in passes over its banks.
pub struct CountedAccess<'a> {
    /// The calls that it was inlined through, and then its own line. Empty without line information.
    pub frames: &'a [SourceLine],
    pub space: Space,
    pub requests: u64,
    pub transfers: u64,
    /// The transfers beyond those that its bytes would fill.
    pub wasted: u64,
}

impl Counting {
    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// The module in which `functions` count. `registers` keeps a kernel among them launchable.
    pub fn rewrite(&mut self, module: &Module, functions: &[&Function], registers: u32) -> String {
        let mut edits = trace::prepared(module, functions, registers, trace::Reads::All);
        edits.declare(FUNCTIONS);
        let files = module.files();
        let source_line = |own: &Place| {
            Some(SourceLine { file: files.get(&own.file)?.as_str().into(), line: own.line as u32 })
        };
        for stretch in functions.iter().flat_map(|function| stretches(module, function)) {
            let mut counts = Counts::default();
            let call = format!("call regtune_count_stretch, ({});\n", self.slots.len());
            edits.insert(stretch.instructions[0].span.start, call);
            let slot = self.slots.len();
            self.slots.push(Meaning::Stretch(Counts::default()));
            for access in accesses::of(&stretch.instructions) {
                let frames = stretch.frames[access.at].iter().filter_map(source_line).collect();
                self.add_access(&mut edits, &stretch.instructions[access.at], &access, frames);
                // ptxas makes one instruction of them.
                counts.instructions -= f64::from(access.merged_loads - 1);
            }
            for instruction in &stretch.instructions {
                counts.add(&costs::of(module, instruction), 1.0, 1.0);
                if let Some(marks) = trace::marks(instruction) {
                    edits.insert(instruction.span.start, marks);
                }
            }
            self.slots[slot] = Meaning::Stretch(counts);
        }
        let text = edits.apply();
        if module.target.number() >= LEAST_TARGET {
            return text;
        }
        text.replacen(&format!(".target {}", module.target), &format!(".target sm_{LEAST_TARGET}"), 1)
    }

    fn add_access(
        &mut self,
        edits: &mut Edits,
        instruction: &Instruction,
        access: &Access,
        frames: Vec<SourceLine>,
    ) {
        edits.insert(instruction.span.start, access.call(instruction.guard, self.slots.len()));
        self.slots.push(Meaning::Access {
            space: access.space,
            reads: access.reads,
            writes: access.writes,
            frames,
        });
    }

    /// The whole launch, from its counters.
    pub fn total(&self, slots: &[Slot], touched: Touched) -> Counts {
        let mut total = Counts { touched, ..Counts::default() };
        for (meaning, slot) in self.slots.iter().zip(slots).filter(|(_, slot)| slot[0] > 0) {
            let [requests, second, third, fourth] = slot.map(|count| count as f64);
            match *meaning {
                Meaning::Stretch(ref own) => {
                    total.add(own, requests, requests * f64::from(WARP_SIZE) - second)
                }
                Meaning::Access { space: Space::Shared, .. } => {
                    total.shared_passes += second;
                    total.conflict_passes += third;
                }
                Meaning::Access { space: Space::Global, reads, writes, .. } => {
                    total.sectors += second;
                    total.wasted_sectors += third;
                    total.cache_lines += requests + fourth;
                    if writes {
                        total.stored_sectors += second;
                    }
                    if reads && writes {
                        total.atomic_sectors += second;
                    }
                }
            }
        }
        total
    }

    /// Those that ran.
    pub fn accesses(&self, slots: &[Slot]) -> Vec<CountedAccess<'_>> {
        let mut all = Vec::new();
        for (meaning, &[requests, transfers, wasted, _]) in self.slots.iter().zip(slots) {
            if let Meaning::Access { space, frames, .. } = meaning
                && requests > 0
            {
                all.push(CountedAccess { frames, space: *space, requests, transfers, wasted });
            }
        }
        all
    }
}

/// Instructions that run equally often. The vectors have an element for each, and are not empty.
#[derive(Default)]
struct Stretch<'a> {
    instructions: Vec<Instruction<'a>>,
    frames: Vec<Vec<Place>>,
}

fn stretches<'a>(module: &'a Module, function: &Function) -> Vec<Stretch<'a>> {
    let (targets, mut all_frames) =
        (branch_targets(module, function), module.inlined_frames(function).into_iter());
    let (mut all, mut frames) = (vec![Stretch::default()], Vec::new());
    for statement in module.statements(function) {
        match statement {
            Statement::Label(label) if targets.contains(label) => all.push(Stretch::default()),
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
