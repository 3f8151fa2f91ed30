//! What the user says about launches, budgets and exceptions, and what of it holds for one kernel.

use super::build::Entry;
use super::report::Located;
use regex::Regex;
use regtune_core::code::names;
use regtune_core::hardware::arch::Arch;
use regtune_core::review::gate::{BlockSize, Budget, Finding, Launch, Rule, Severity};
use std::collections::HashSet;

#[derive(Default)]
pub struct Policy {
    /// The configuration that this was read from.
    pub file: Option<String>,
    pub device: Option<Arch>,
    pub threads: Option<u32>,
    pub dynamic_shared_bytes: Option<u32>,
    pub budget: Budget,
    /// A kernel of the baseline that the build lacks is an error.
    pub requires_all: bool,
    /// Later ones win.
    pub clauses: Vec<Clause>,
}

/// What holds for the kernels that match a pattern.
pub struct Clause {
    pub pattern: Regex,
    pub line: usize,
    pub threads: Option<u32>,
    pub dynamic_shared_bytes: Option<u32>,
    pub budget: Budget,
    pub allowed: Vec<Rule>,
    pub reason: String,
}

/// What holds for one kernel.
pub struct Terms<'a> {
    pub launch: Launch,
    pub budget: Budget,
    /// Each with its reason.
    pub exceptions: Vec<(Rule, &'a str)>,
    /// Indices into the policy's clauses.
    pub matched: Vec<usize>,
}

/// The names that a pattern may be written for: the full one, the one without parameters, the short
/// ones, and the symbol.
pub fn spellings(kernel: &str, symbol: Option<&str>) -> Vec<String> {
    [kernel.into(), names::lineage(kernel), names::short(kernel), names::abbreviated(kernel)]
        .into_iter()
        .chain(symbol.map(String::from))
        .collect()
}

impl Policy {
    pub fn has_budget(&self) -> bool {
        !self.budget.is_empty() || self.clauses.iter().any(|clause| !clause.budget.is_empty())
    }

    /// `sides` holds the kernel in the old build and in the new. The newer name counts.
    pub fn terms(&self, sides: [Option<&Entry>; 2]) -> Terms<'_> {
        let (device, dynamic_shared_bytes) = (self.device, self.dynamic_shared_bytes);
        let launch = Launch { device, block_size: self.threads.map(BlockSize::Usual), dynamic_shared_bytes };
        let mut terms = Terms { launch, budget: self.budget, exceptions: Vec::new(), matched: Vec::new() };
        let Some(entry) = sides[1].or(sides[0]).filter(|_| !self.clauses.is_empty()) else { return terms };
        let names = spellings(&entry.record.kernel, entry.symbol.as_deref());
        for (index, clause) in self.clauses.iter().enumerate() {
            if names.iter().any(|name| clause.pattern.is_match(name)) {
                let launch = &mut terms.launch;
                launch.block_size = clause.threads.map(BlockSize::Own).or(launch.block_size);
                launch.dynamic_shared_bytes = clause.dynamic_shared_bytes.or(launch.dynamic_shared_bytes);
                terms.budget = terms.budget.overlaid(clause.budget);
                terms.exceptions.extend(clause.allowed.iter().map(|&rule| (rule, clause.reason.as_str())));
                terms.matched.push(index);
            }
        }
        terms
    }

    pub fn unused_patterns(&self, matched: &HashSet<usize>) -> Vec<Located> {
        let unused = self.clauses.iter().enumerate().filter(|(index, _)| !matched.contains(index));
        let warning = |(_, clause): (usize, &Clause)| {
            let message = format!("the pattern '{}' matches no kernel", clause.pattern);
            let finding = Finding::new(Rule::UnusedPattern, Severity::Warning, message);
            Located { finding, kernel: None, file: self.file.clone(), line: Some(clause.line) }
        };
        unused.map(warning).collect()
    }
}
