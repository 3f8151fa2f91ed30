//! Follows the value in a register back to where it was made, and on to its next use.

use super::Code;

impl Code {
    /// What made the value that `register` holds at an instruction.
    pub fn maker(&self, at: usize, register: usize) -> Option<usize> {
        if self.instructions[at].mark(register) == b'^' && self.writes(at, register) {
            return Some(at);
        }
        let is_call = |at: usize| self.instructions[at].name() == "CALL";
        self.call_path(at).find_map(|start| {
            let writer = self.flow.nearest_before(start, |at| self.writes(at, register))?;
            // A helper borrows registers on a rare path. What the common path put there counts.
            let is_bypassed = is_call(writer) && self.calls_helper(writer);
            let plain = || self.flow.nearest_before(start, |at| !is_call(at) && self.writes(at, register));
            Some(is_bypassed.then(plain).flatten().unwrap_or(writer))
        })
    }

    /// What next reads the value that `register` holds at an instruction, which may be that one.
    pub fn next_user(&self, at: usize, register: usize) -> Option<usize> {
        if self.reads(at, register) {
            return Some(at);
        }
        let keeps = |at: usize| self.instructions[at].is_guarded || !self.writes(at, register);
        self.call_path(at)
            .find_map(|start| self.flow.nearest_after(start, |at| self.reads(at, register), keeps))
    }

    /// Whether nvdisasm counts a register at a call only because the callee may overwrite it.
    pub fn is_call_scratch(&self, at: usize, register: usize) -> bool {
        self.instructions[at].name() == "CALL" && self.instructions[at].mark(register) == b'^'
    }

    fn calls_helper(&self, at: usize) -> bool {
        self.instructions[at].callee.as_ref().is_some_and(|(name, _)| super::is_helper(name))
    }

    fn reads(&self, at: usize, register: usize) -> bool {
        matches!(self.instructions[at].mark(register), b'v' | b'x') && self.is_real(at, register)
    }

    fn writes(&self, at: usize, register: usize) -> bool {
        matches!(self.instructions[at].mark(register), b'^' | b'x') && self.is_real(at, register)
    }

    /// nvdisasm marks a call by the calling convention, but ptxas keeps values in any register
    /// that a callee in the same section leaves alone.
    fn is_real(&self, at: usize, register: usize) -> bool {
        match self.instructions[at].callee {
            Some((_, Some(routine))) => self.routines[routine].touches.get(register) == Some(&true),
            _ => true,
        }
    }
}
