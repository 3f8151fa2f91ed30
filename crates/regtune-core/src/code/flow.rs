//! Control flow between the instructions of a function, in PTX or machine code.

use std::collections::{BTreeMap, HashSet, VecDeque};

pub struct Flow {
    pub successors: Vec<Vec<usize>>,
    pub predecessors: Vec<Vec<usize>>,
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

    /// How many loops hold each instruction. A jump backwards is not always a loop, because
    /// compilers move rare paths to the end.
    pub fn loop_depths(&self, entries: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let finished = self.finishing_order(entries);
        let mut latches: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (from, targets) in self.successors.iter().enumerate().filter(|&(at, _)| finished[at] > 0) {
            for &header in targets.iter().filter(|&&to| finished[to] >= finished[from]) {
                latches.entry(header).or_default().push(from);
            }
        }
        let mut depths = vec![0; finished.len()];
        for (header, mut pending) in latches {
            let mut body = HashSet::from([header]);
            while let Some(at) = pending.pop() {
                if (1..finished[header]).contains(&finished[at]) && body.insert(at) {
                    pending.extend(&self.predecessors[at]);
                }
            }
            body.into_iter().for_each(|at| depths[at] += 1);
        }
        depths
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
        Flow::new(successors.iter().map(|targets| targets.to_vec()).collect()).loop_depths([0])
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
