//! The kinds of value that a lever can be set to. Several levers may use one kind.

use crate::code::ptx::lines::Location;
use crate::hardware::shape::Dim3;
use crate::tuning::restructure::{Coarsening, Tiling};
use serde::{Deserialize, Serialize};

/// Shards store these, so a kind's fields must never change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Choice {
    On,
    Number(u32),
    /// It replaces whatever limit, and spilling to shared memory, the kernel has today.
    Limit(Limit),
    Block(Dim3),
    /// `value` is the argument's bytes, and `literal` the same in C++.
    Argument {
        parameter: usize,
        name: String,
        value: u64,
        literal: String,
    },
    /// `place` is for people: "solver.cu:12".
    Loop {
        at: Location,
        place: String,
        factor: u32,
    },
    Function {
        at: Location,
        function: String,
        forced: bool,
    },
    /// An expression as the kernel writes it, and what the edit takes it for: `p.n`, "a multiple of 256".
    Term {
        term: String,
        taken_as: String,
    },
    Cells(Coarsening),
    Rows(Tiling),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// No bounds and no `-maxrregcount`.
    Removed,
    MaxRegisters(u32),
    /// With 0 blocks, the compiler chooses as it does without bounds.
    LaunchBounds {
        threads: u32,
        min_blocks: u32,
    },
}

impl Choice {
    pub fn number(&self) -> Option<u32> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn limit(&self) -> Option<Limit> {
        if let Self::Limit(limit) = self { Some(*limit) } else { None }
    }

    pub fn block(&self) -> Option<Dim3> {
        if let Self::Block(block) = self { Some(*block) } else { None }
    }
}
