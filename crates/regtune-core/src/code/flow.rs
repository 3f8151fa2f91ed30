//! Control flow between the instructions of a function, in PTX or machine code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

pub struct Flow {
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
}

pub struct Loop {
    /// Where it is entered. It is one of the members.
    pub header: usize,
    pub members: BTreeSet<usize>,
}

/// An instruction dominates another if every path to that one passes it first.
pub struct Dominators {
    /// Each instruction's own number, then those of all that it dominates. Empty for dead code.
    ranges: Vec<Range<usize>>,
}

impl Dominators {
    fn of_tree(order: &[usize], parents: &[Option<usize>]) -> Self {
        let parent = |at: usize| parents[at].filter(|&parent| parent != at);
        let mut sizes = vec![1; parents.len()];
        for &at in order.iter().rev() {
            if let Some(parent) = parent(at) {
                sizes[parent] += sizes[at];
            }
        }
        let (mut ranges, mut next_free) = (vec![0..0; parents.len()], vec![0; parents.len()]);
        for &at in order {
            let start = parent(at).map_or(0, |parent| next_free[parent]);
            if let Some(parent) = parent(at) {
                next_free[parent] += sizes[at];
            }
            (ranges[at], next_free[at]) = (start..start + sizes[at], start + 1);
        }
        Self { ranges }
    }

    pub fn always_precedes(&self, first: usize, second: usize) -> bool {
        let second_runs = !self.ranges[second].is_empty();
        first != second && second_runs && self.ranges[first].contains(&self.ranges[second].start)
    }
}

impl Flow {
    pub fn new(mut successors: Vec<Vec<usize>>) -> Self {
        let count = successors.len();
        let mut predecessors = vec![Vec::new(); count];
        for (from, targets) in successors.iter_mut().enumerate() {
            targets.retain(|&to| to < count);
            targets.iter().for_each(|&to| predecessors[to].push(from));
        }
        Self { successors, predecessors }
    }

    /// A jump backwards is not always a loop, because compilers move rare paths to the end.
    pub fn loops(&self, entries: impl IntoIterator<Item = usize>) -> Vec<Loop> {
        let finished = self.finishing_order(entries);
        let mut latches: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (from, targets) in self.successors.iter().enumerate().filter(|&(at, _)| finished[at] > 0) {
            for &header in targets.iter().filter(|&&to| finished[to] >= finished[from]) {
                latches.entry(header).or_default().push(from);
            }
        }
        let mut loops = Vec::new();
        for (header, mut pending) in latches {
            let mut members = BTreeSet::from([header]);
            while let Some(at) = pending.pop() {
                if (1..finished[header]).contains(&finished[at]) && members.insert(at) {
                    pending.extend(&self.predecessors[at]);
                }
            }
            loops.push(Loop { header, members });
        }
        loops
    }

    /// How many of the loops hold each instruction.
    pub fn depths(&self, loops: &[Loop]) -> Vec<u32> {
        let mut depths = vec![0; self.successors.len()];
        for &at in loops.iter().flat_map(|own| &own.members) {
            depths[at] += 1;
        }
        depths
    }

    /// The instructions that can run, each after all that dominate it.
    pub fn forward_order(&self) -> Vec<usize> {
        let finished = self.finishing_order([0]);
        let mut order: Vec<usize> = (0..finished.len()).filter(|&at| finished[at] > 0).collect();
        order.sort_by_key(|&at| Reverse(finished[at]));
        order
    }

    /// By the method of Cooper, Harvey and Kennedy.
    pub fn dominators(&self) -> Dominators {
        let (finished, order) = (self.finishing_order([0]), self.forward_order());
        let mut nearest: Vec<Option<usize>> = vec![None; finished.len()];
        let mut has_changed = !order.is_empty();
        while std::mem::take(&mut has_changed) {
            nearest[0] = Some(0);
            for &at in &order[1..] {
                let meet = |mut first: usize, mut second: usize| {
                    while first != second {
                        let lower = if finished[first] < finished[second] { &mut first } else { &mut second };
                        *lower = nearest[*lower].expect("it was visited");
                    }
                    first
                };
                let visited = self.predecessors[at].iter().copied().filter(|&from| nearest[from].is_some());
                let found = visited.reduce(meet);
                has_changed |= std::mem::replace(&mut nearest[at], found) != found;
            }
        }
        Dominators::of_tree(&order, &nearest)
    }

    /// When a depth-first walk leaves each instruction, from 1; 0 if it never gets there.
    fn finishing_order(&self, entries: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut finished = vec![0; self.successors.len()];
        let mut entered = vec![false; finished.len()];
        let mut pending: Vec<_> =
            entries.into_iter().filter(|&at| at < finished.len()).map(|at| (at, false)).collect();
        let mut clock = 0;
        while let Some((at, is_leaving)) = pending.pop() {
            if is_leaving {
                clock += 1;
                finished[at] = clock;
            } else if !std::mem::replace(&mut entered[at], true) {
                pending.push((at, true));
                pending.extend(self.successors[at].iter().map(|&next| (next, false)));
            }
        }
        finished
    }

    /// The closest wanted instruction that can run before `start`.
    pub fn nearest_before(&self, start: usize, wanted: impl Fn(usize) -> bool) -> Option<usize> {
        nearest(&self.predecessors, start, wanted, |_| true)
    }

    /// The closest wanted instruction that can run after `start`, on a path of passable ones.
    pub fn nearest_after(
        &self,
        start: usize,
        wanted: impl Fn(usize) -> bool,
        passable: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        nearest(&self.successors, start, wanted, passable)
    }
}

fn nearest(
    edges: &[Vec<usize>],
    start: usize,
    wanted: impl Fn(usize) -> bool,
    passable: impl Fn(usize) -> bool,
) -> Option<usize> {
    let mut seen = vec![false; edges.len()];
    let mut pending = VecDeque::from_iter(&edges[start]);
    while let Some(&at) = pending.pop_front() {
        if wanted(at) {
            return Some(at);
        }
        if !std::mem::replace(&mut seen[at], true) && passable(at) {
            pending.extend(&edges[at]);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depths(successors: &[&[usize]]) -> Vec<u32> {
        let flow = Flow::new(successors.iter().map(|targets| targets.to_vec()).collect());
        flow.depths(&flow.loops([0]))
    }

    #[test]
    fn an_instruction_dominates_what_cannot_be_reached_without_it() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let edges = |_| (0..random.usize(..3)).map(|_| random.usize(..9)).collect();
            let flow = Flow::new((0..9).map(edges).collect());
            let reaches = |goal, avoided| {
                let is_open = |at| at != avoided;
                is_open(0) && (goal == 0 || flow.nearest_after(0, |at| at == goal, is_open).is_some())
            };
            let dominators = flow.dominators();
            for (first, second) in (0..81).map(|pair| (pair / 9, pair % 9)) {
                let expected = first != second && reaches(second, usize::MAX) && !reaches(second, first);
                assert_eq!(dominators.always_precedes(first, second), expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn loops_nest() {
        assert_eq!(depths(&[&[1], &[2], &[3], &[2, 4], &[1, 5], &[]]), [0, 1, 2, 2, 1, 0]);
    }

    #[test]
    fn two_jumps_to_one_header_are_one_loop() {
        assert_eq!(depths(&[&[1], &[0, 2], &[0, 3], &[]]), [1, 1, 1, 0]);
    }

    #[test]
    fn a_rare_path_at_the_end_and_dead_code_are_no_loops() {
        assert_eq!(depths(&[&[1, 3], &[2], &[], &[1], &[4]]), [0; 5]);
    }
}
