//! One side's build of a kernel: its code, and what tells it from the other side's.

use super::report::Resources;
use crate::compile::code::Unit;
use crate::tools::ptxas::Ptxas;
use anyhow::{Context, Result};
use regtune_core::code::cubin::{self, Cubin};
use regtune_core::code::names::stable_across_folders;
use regtune_core::code::ptx::{Facts, Module};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub struct Build {
    pub cubin: Arc<[u8]>,
    pub resources: Resources,
    /// The PTX types, such as `u64`.
    pub parameter_types: Vec<String>,
    parameter_bytes: u32,
    machine_code: Vec<u8>,
    /// Some of these go to a bank of constants, and leave the machine code as it is.
    float_literals: BTreeSet<String>,
    /// What the variables that it uses start as, by their names.
    tables: BTreeMap<String, String>,
}

impl Build {
    /// The very code that the program runs, if it has any. The inner error is ptxas's.
    pub fn as_shipped(unit: &Unit, symbol: &str, ptxas: &Ptxas) -> Result<Result<Self, String>> {
        match &unit.shipped {
            Some(cubin) => Self::of(cubin.clone(), &unit.ptx, symbol).map(Ok),
            None => Self::assemble(unit, &unit.ptx, symbol, ptxas),
        }
    }

    /// From `module`, with the options that `unit` was built with.
    pub fn assemble(
        unit: &Unit,
        module: &Module,
        symbol: &str,
        ptxas: &Ptxas,
    ) -> Result<Result<Self, String>> {
        match unit.build(ptxas, module.text(), symbol, &unit.options, &|_| None)? {
            Ok(output) => Self::of(output.cubin.into(), module, symbol).map(Ok),
            Err(complaint) => Ok(Err(complaint)),
        }
    }

    fn of(cubin: Arc<[u8]>, module: &Module, symbol: &str) -> Result<Self> {
        let kernels = Cubin::parse(&cubin)?.kernels;
        let kernel = kernels.iter().find(|own| own.name == symbol).context("its machine code is missing")?;
        let entry = module.function(symbol).context("its PTX is missing")?;
        let instructions =
            module.reachable(entry).into_iter().flat_map(|function| module.instructions(function));
        let operands =
            instructions.flat_map(|own| Vec::from_iter(own.operands().iter().map(|text| text.to_string())));
        // A failed `assert` names the folder that the file was compiled in.
        let is_message = |name: &str| name.starts_with("$str") || name.starts_with("__unnamed_");
        let facts = Facts::of(module, entry);
        let tables = facts.variables().filter(|own| !is_message(&own.name));
        Ok(Self {
            tables: tables.map(|own| (stable_across_folders(&own.name), own.initial_value.clone())).collect(),
            resources: Resources {
                registers: kernel.registers,
                shared_bytes: kernel.shared_bytes,
                stack_bytes: kernel.stack_bytes,
            },
            parameter_types: entry.parameters.iter().map(|own| own.type_name.clone()).collect(),
            parameter_bytes: kernel.parameter_bank_bytes,
            machine_code: cubin::machine_code(&cubin, symbol)?.into(),
            float_literals: operands.filter(|own| own.starts_with("0f") || own.starts_with("0d")).collect(),
            cubin,
        })
    }

    pub fn has_code_of(&self, other: &Self) -> bool {
        self.machine_code == other.machine_code
            && self.float_literals == other.float_literals
            && self.tables.values().eq(other.tables.values())
            && self.resources == other.resources
    }

    /// A variable that starts with other values. A replay would give it the recorded ones.
    pub fn changed_table(&self, other: &Self) -> Option<&str> {
        let differs =
            |(name, value): &(&String, &String)| other.tables.get(*name).is_some_and(|own| own != *value);
        self.tables.iter().find(differs).map(|(name, _)| name.as_str())
    }

    pub fn has_parameters_of(&self, other: &Self) -> bool {
        self.parameter_types == other.parameter_types && self.parameter_bytes == other.parameter_bytes
    }
}
