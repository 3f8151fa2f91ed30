//! Predicts whether relocatable cubins will link, from the registers of callers and callees.

use super::Finding;
use crate::code::cubin::Cubin;
use crate::hardware::arch::Arch;
use std::collections::HashMap;

/// Calls between cubins that are not linked yet.
#[derive(Default)]
pub struct Calls {
    /// The fewest registers that any definition of a function uses.
    definitions: HashMap<(Arch, String), u32>,
    /// For each function in another file: the caller with the tightest cap.
    callers: HashMap<(Arch, String), (u32, String)>,
}

impl Calls {
    pub fn of(cubin: &Cubin) -> Self {
        let mut tightest: Vec<Option<(u32, &str)>> = vec![None; cubin.functions.len()];
        for kernel in &cubin.kernels {
            let Some(cap) = kernel.register_cap else { continue };
            for &callee in &kernel.callees {
                tightest[callee] =
                    tightest[callee].filter(|&(other, _)| other <= cap).or(Some((cap, &kernel.name)));
            }
        }
        let mut calls = Self::default();
        for (function, caller) in cubin.functions.iter().zip(tightest) {
            let key = (cubin.arch, function.name.clone());
            if let Some(registers) = function.registers {
                calls.definitions.insert(key, registers);
            } else if let Some((cap, kernel)) = caller {
                calls.callers.insert(key, (cap, kernel.to_owned()));
            }
        }
        calls
    }

    pub fn defines_functions(&self) -> bool {
        !self.definitions.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        keep_least(&mut self.definitions, other.definitions);
        keep_least(&mut self.callers, other.callers);
    }

    /// The calls that nvlink will refuse.
    pub fn findings(&self) -> Vec<Finding> {
        let refused = self.callers.iter().filter_map(|(key, (cap, kernel))| {
            let &registers = self.definitions.get(key).filter(|&registers| registers > cap)?;
            Some(Finding::callee_exceeds_cap(kernel, *cap, &key.1, registers))
        });
        let mut findings: Vec<Finding> = refused.collect();
        findings.sort_by(|a, b| a.message.cmp(&b.message));
        findings.dedup();
        findings
    }
}

fn keep_least<V: Ord>(into: &mut HashMap<(Arch, String), V>, from: HashMap<(Arch, String), V>) {
    for (key, value) in from {
        if into.get(&key).is_none_or(|present| value < *present) {
            into.insert(key, value);
        }
    }
}
