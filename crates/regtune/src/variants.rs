//! Compiles a kernel's candidates on all cores, and merges those that come out the same.

use crate::code::Unit;
use crate::ptxas::{Job, Ptxas};
use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rayon::prelude::*;
use regtune_core::arch::Limits;
use regtune_core::candidates::{Usage, register_settings};
use regtune_core::cubin::{self, Cubin};
use regtune_core::occupancy::{Block, occupancy};
use regtune_core::ptx::{Bounds, Function};
use regtune_core::settings::{MAX_REGISTERS, Settings};
use serde::Serialize;

/// A kernel, and the launches that it is tuned for.
pub struct Subject<'a> {
    pub unit: &'a Unit,
    pub entry: &'a Function,
    pub limits: &'static Limits,
    pub threads: u32,
    /// Of any launch, of this kernel or another instance of its template.
    pub largest_threads: u32,
    pub dynamic_shared_bytes: u32,
    pub carveout_percent: Option<u32>,
}

pub struct Variant {
    pub settings: Settings,
    pub cubin: Vec<u8>,
    pub resources: Resources,
    /// Other settings that give the same machine code.
    pub same_code: Vec<Settings>,
}

/// What the compiler and the occupancy model say; nothing here is measured.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Resources {
    pub registers: u32,
    pub blocks_per_sm: u32,
    pub occupancy: f64,
    /// Static, with the area for spills.
    pub shared_bytes: u32,
    pub stack_bytes: Option<u32>,
    pub spill_store_bytes: Option<u32>,
    pub spill_load_bytes: Option<u32>,
    /// Whether the largest block still launches.
    #[serde(skip)]
    pub fits_every_launch: bool,
}

#[derive(Clone, Serialize)]
pub struct Refusal {
    pub settings: Settings,
    pub message: String,
}

pub struct Variants {
    /// The kernel as it is comes first.
    pub distinct: Vec<Variant>,
    pub refused: Vec<Refusal>,
}

type Compiled = std::result::Result<Variant, Refusal>;

impl Subject<'_> {
    /// The inner error is what ptxas has against the kernel as it is.
    pub fn compile_variants(
        &self,
        ptxas: &Ptxas,
        progress: &ProgressBar,
    ) -> Result<std::result::Result<Variants, String>> {
        // Its shared memory decides which steps exist, so the kernel as it is goes first.
        progress.inc_length(1);
        let as_is = match self.compile(ptxas, Settings::default())? {
            Ok(variant) => variant,
            Err(refusal) => return Ok(Err(explain_refusal(ptxas, &refusal.message))),
        };
        progress.inc(1);
        let own_spills = self.unit.ptx.spills_to_shared(self.entry);
        let usage = Usage {
            block: self.block(if own_spills { 0 } else { as_is.resources.shared_bytes }, 0),
            largest_threads: self.largest_threads,
            is_limited: self.entry.bounds != Bounds::default() || MAX_REGISTERS.is_in(&self.unit.options),
        };
        let candidates = register_settings(self.limits, &usage);
        progress.inc_length(candidates.len() as u64);
        let with_twin = |&settings: &Settings| {
            let plain = self.compile(ptxas, settings)?;
            let twin = self
                .is_worth_spilling_to_shared(&plain)
                .then(|| self.compile(ptxas, Settings { shared_spilling: true, ..settings }));
            progress.inc(1);
            Ok((plain, twin.transpose()?))
        };
        // One job to a task, because compile times differ a hundredfold.
        let (plain, twins): (Vec<Compiled>, Vec<Option<Compiled>>) =
            candidates.par_iter().with_max_len(1).map(with_twin).collect::<Result<_>>()?;
        let mut variants = Variants { distinct: vec![as_is], refused: Vec::new() };
        for compiled in plain.into_iter().chain(twins.into_iter().flatten()) {
            match compiled {
                Ok(variant) => variants.add(variant, &self.entry.name),
                Err(refusal) => variants.refused.push(refusal),
            }
        }
        Ok(Ok(variants))
    }

    /// ptxas cannot place spills beside dynamic shared memory. Before 12.6 it does not say whether
    /// a stack holds spills.
    fn is_worth_spilling_to_shared(&self, compiled: &Compiled) -> bool {
        compiled.as_ref().is_ok_and(|Variant { settings, resources, .. }| {
            settings.limit.is_some()
                && self.dynamic_shared_bytes == 0
                && resources.spill_store_bytes.or(resources.stack_bytes) != Some(0)
        })
    }

    fn compile(&self, ptxas: &Ptxas, settings: Settings) -> Result<Compiled> {
        let (ptx, options) =
            (settings.edit_ptx(&self.unit.ptx, self.entry), settings.ptxas_options(&self.unit.options));
        let cubin = match ptxas.assemble(&Job {
            ptx: &ptx,
            arch: self.unit.arch,
            entry: Some(&self.entry.name),
            options: &options,
        })? {
            Ok(cubin) => cubin,
            Err(message) => return Ok(Err(Refusal { settings, message })),
        };
        Ok(Ok(Variant { settings, resources: self.resources(&cubin)?, cubin, same_code: Vec::new() }))
    }

    fn resources(&self, cubin: &[u8]) -> Result<Resources> {
        let kernels = Cubin::parse(cubin)?.kernels;
        let kernel = kernels
            .iter()
            .find(|kernel| kernel.name == self.entry.name)
            .context("ptxas left the kernel out")?;
        let block = Block { registers: kernel.registers, ..self.block(kernel.shared_bytes, kernel.barriers) };
        let resident = occupancy(self.limits, &block);
        Ok(Resources {
            registers: kernel.registers,
            blocks_per_sm: resident.blocks_per_sm,
            occupancy: resident.occupancy,
            shared_bytes: kernel.shared_bytes,
            stack_bytes: kernel.stack_bytes,
            spill_store_bytes: kernel.spill_store_bytes,
            spill_load_bytes: kernel.spill_load_bytes,
            fits_every_launch: occupancy(self.limits, &Block { threads: self.largest_threads, ..block })
                .blocks_per_sm
                > 0,
        })
    }

    fn block(&self, static_shared_bytes: u32, barriers: u32) -> Block {
        let shared_bytes = static_shared_bytes.saturating_add(self.dynamic_shared_bytes);
        Block {
            threads: self.threads,
            registers: 0,
            shared_bytes,
            barriers,
            carveout_percent: self.carveout_percent,
        }
    }
}

impl Variants {
    fn add(&mut self, variant: Variant, kernel: &str) {
        let code = cubin::machine_code(&variant.cubin, kernel).ok();
        let is_twin = |other: &&mut Variant| {
            other.resources == variant.resources && cubin::machine_code(&other.cubin, kernel).ok() == code
        };
        match self.distinct.iter_mut().find(is_twin) {
            Some(twin) => twin.same_code.push(variant.settings),
            None => self.distinct.push(variant),
        }
    }
}

fn explain_refusal(ptxas: &Ptxas, message: &str) -> String {
    let remedy = if message.contains(".version") || message.contains("gpu-name") {
        ". Point --toolkit at the toolkit that built the program"
    } else {
        ""
    };
    format!("ptxas {} cannot compile it: {message}{remedy}", ptxas.version)
}
