//! Assembles a kernel's PTX with one set of settings, and says what the result needs.

use crate::compile::code::Unit;
use crate::tools::ptxas::{Output, Ptxas};
use anyhow::{Context, Result};
use regtune_core::code::cubin::{self, Cubin};
use regtune_core::code::ptx::{Bounds, Function, Module};
use regtune_core::code::ptxas_options::MAX_REGISTERS;
use regtune_core::hardware::arch::Limits;
use regtune_core::hardware::occupancy::{Block, occupancy};
use regtune_core::review::listing::Finding;
use regtune_core::review::log;
use regtune_core::tuning::kernel::Usage;
use regtune_core::tuning::launch::LaunchMap;
use regtune_core::tuning::levers::SharedSpilling;
use regtune_core::tuning::rules::compiled::Footprint;
use regtune_core::tuning::{Edit, Plan, Settings};
use serde::{Deserialize, Serialize};
use std::sync::{Arc, OnceLock};

/// A kernel, and the launches that it is tuned for.
pub struct Subject<'a> {
    pub unit: &'a Unit,
    pub entry: &'a Function,
    pub ptxas: &'a Ptxas,
    pub limits: &'static Limits,
    pub threads: u32,
    /// Of any of its launches.
    pub largest_threads: u32,
    /// The same over all instances of its template, which a register limit must allow for.
    pub family_threads: u32,
    pub dynamic_shared_bytes: u32,
    pub carveout_percent: Option<u32>,
    /// Set once the kernel is seen to compile differently without its neighbours.
    pub needs_whole_module: OnceLock<()>,
}

#[derive(Clone)]
pub struct Variant {
    pub settings: Settings,
    pub launch: LaunchMap,
    pub cubin: Arc<[u8]>,
    pub resources: Resources,
    pub footprint: Footprint,
    /// What ptxas says that it had to make slow.
    pub slowdowns: Vec<Finding>,
    /// Its machine code.
    code: blake3::Hash,
}

/// What the compiler and the occupancy model say; nothing here is measured.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub settings: Settings,
    pub message: String,
}

pub type Compiled = std::result::Result<Variant, Refusal>;

impl Subject<'_> {
    /// The kernel as it is, or why the local ptxas cannot make it.
    pub fn compile_as_is(&self, module: &Module) -> Result<std::result::Result<Variant, String>> {
        let plan = Plan::default();
        let mut compiled = self.compile(module, &plan)?;
        let is_doubted = match &compiled {
            Ok(own) => {
                self.unit.shipped.is_some() && !self.unit.is_reproduced_by(&own.cubin, &self.entry.name)
            }
            Err(_) => true,
        };
        if is_doubted
            && let Ok(whole) = self.compile_entry(module, &self.entry.name, self.largest_threads, &plan)?
        {
            if !compiled.is_ok_and(|own| own.code == whole.code) {
                let _ = self.needs_whole_module.set(());
            }
            compiled = Ok(whole);
        }
        Ok(compiled.map_err(|Refusal { message, .. }| {
            let is_too_old = message.contains(".version") || message.contains("gpu-name");
            let remedy =
                if is_too_old { ". Point --toolkit at the toolkit that built the program" } else { "" };
            format!(
                "ptxas {} cannot compile it: {message}{remedy}",
                self.ptxas.for_ptx(self.unit.ptx.text()).version
            )
        }))
    }

    /// `module` has the plan's edits to the source.
    pub fn compile(&self, module: &Module, plan: &Plan) -> Result<Compiled> {
        self.compile_instance(module, &self.entry.name, self.largest_threads, plan)
    }

    /// The same, for any instance of its template, with the largest block of that one.
    pub fn compile_instance(
        &self,
        module: &Module,
        name: &str,
        largest_threads: u32,
        plan: &Plan,
    ) -> Result<Compiled> {
        // The units that it is linked with may call any function.
        let may_cut = self.needs_whole_module.get().is_none() && !self.unit.is_relocatable();
        let excerpt = module.function(name).filter(|_| may_cut).and_then(|entry| module.excerpt(entry));
        self.compile_entry(excerpt.as_deref().unwrap_or(module), name, largest_threads, plan)
    }

    fn compile_entry(
        &self,
        module: &Module,
        name: &str,
        largest_threads: u32,
        plan: &Plan,
    ) -> Result<Compiled> {
        let Plan { settings, launch, .. } = plan;
        let refusal = |message| Ok(Err(Refusal { settings: settings.clone(), message }));
        let Some(entry) = module.function(name) else {
            return refusal("the edited source no longer has the kernel".into());
        };
        let (ptx, options) = plan.assembly(module, entry, &self.unit.options);
        let Output { cubin, remarks } = match self.unit.build(self.ptxas, &ptx, name, &options, &|_| None)? {
            Ok(output) => output,
            Err(message) => return refusal(message),
        };
        let kernels = Cubin::parse(&cubin)?.kernels;
        let kernel =
            kernels.iter().find(|kernel| kernel.name == name).context("ptxas left the kernel out")?;
        let regrouped = launch.regrouping.map(|regrouping| regrouping.to.volume() as u32);
        let threads = regrouped.unwrap_or(self.threads);
        let carveout_percent = launch.carveout_percent.or(self.carveout_percent);
        let block = Block {
            threads,
            registers: kernel.registers,
            barriers: kernel.barriers,
            carveout_percent,
            ..self.block(kernel.shared_bytes)
        };
        let largest = largest_threads.max(regrouped.unwrap_or(1));
        // New bounds are made to fit. Those that the kernel keeps may not.
        let bound = entry.bounds.max_threads.filter(|_| !plan.estimates_limit()).unwrap_or(u32::MAX);
        let resident =
            |threads| Some(occupancy(self.limits, &Block { threads, ..block })).filter(|_| threads <= bound);
        let resources = Resources {
            registers: kernel.registers,
            blocks_per_sm: resident(threads).map_or(0, |resident| resident.blocks_per_sm),
            occupancy: resident(threads).map_or(0.0, |resident| resident.occupancy),
            shared_bytes: kernel.shared_bytes,
            stack_bytes: kernel.stack_bytes,
            spill_store_bytes: kernel.spill_store_bytes,
            spill_load_bytes: kernel.spill_load_bytes,
            fits_every_launch: resident(largest).is_some_and(|resident| resident.blocks_per_sm > 0),
        };
        Ok(Ok(Variant {
            settings: settings.clone(),
            launch: launch.clone(),
            code: blake3::hash(cubin::machine_code(&cubin, name)?),
            cubin: cubin.into(),
            resources,
            footprint: Footprint::of(kernel),
            slowdowns: log::slowdowns(&remarks, name),
        }))
    }

    /// What the register limits are chosen from.
    pub fn usage(&self, as_is: &Variant) -> Usage {
        let has_spill_area = self.unit.ptx.spills_to_shared(self.entry);
        Usage {
            block: Block {
                registers: as_is.resources.registers,
                ..self.block(if has_spill_area { 0 } else { as_is.resources.shared_bytes })
            },
            largest_threads: self.family_threads,
            is_limited: self.entry.bounds != Bounds::default() || MAX_REGISTERS.is_in(&self.unit.options),
        }
    }

    /// The same settings with spilling to shared memory, if that could change anything. ptxas
    /// cannot place spills beside dynamic shared memory or in relocatable code, and before 12.6
    /// does not say whether a stack holds spills.
    pub fn spilling_twin(&self, settings: &Settings, resources: &Resources) -> Option<Settings> {
        let spills = resources.spill_store_bytes.or(resources.stack_bytes) != Some(0);
        let is_possible = settings.limit().is_some()
            && !settings.uses(&SharedSpilling)
            && self.dynamic_shared_bytes == 0
            && !self.unit.is_relocatable();
        (spills && is_possible).then(|| settings.overlaid(&Edit::on(&SharedSpilling).into()))
    }

    fn block(&self, static_shared_bytes: u32) -> Block {
        let shared_bytes = static_shared_bytes.saturating_add(self.dynamic_shared_bytes);
        Block {
            threads: self.threads,
            shared_bytes,
            carveout_percent: self.carveout_percent,
            ..Block::default()
        }
    }
}

impl Variant {
    /// Whether the two have the same machine code, and are launched and judged alike.
    pub fn runs_like(&self, other: &Self) -> bool {
        let key = |own: &Self| (own.code, own.resources, own.settings.changes_rounding());
        key(self) == key(other)
            && self.launch.replays_like(&other.launch)
            && self.launch.second_kernel == other.launch.second_kernel
    }
}
