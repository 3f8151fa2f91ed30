//! A recorded kernel with its code and its source. The instances of a template are tuned as one.

use crate::compile::code::Unit;
use crate::compile::project::{CompiledSource, Origin, Project};
use crate::compile::variants::Subject;
use crate::device::capture::{Capture, unit_of};
use crate::device::replay::Launch;
use crate::tools::ptxas::Ptxas;
use anyhow::Result;
use regtune_core::code::names;
use regtune_core::code::ptx::counting::Counting;
use regtune_core::code::ptx::trace::{self, Noting};
use regtune_core::code::ptx::{Facts, Function, Module};
use regtune_core::code::ptxas_options::OPTIMISATION;
use regtune_core::code::source::EditSet;
use regtune_core::hardware::arch::{Arch, Limits};
use regtune_core::measure::capture::{Arguments, Kernel, Language};
use regtune_core::tuning::{Limit, Plan};
use std::cell::RefCell;

/// Any block can launch with this many.
const LEAST_TRACE_REGISTERS: u32 = 32;

/// So can any block with this many, but fewer blocks are then resident.
const LEAST_COUNTING_REGISTERS: u32 = 64;

const NO_PROJECT: &str = "it needs the source: pass --build";

pub struct Instance<'a> {
    /// Its index in the manifest.
    pub index: usize,
    pub kernel: &'a Kernel,
    pub unit: Unit,
    /// The error says why the source is not known.
    pub origin: Result<Origin, String>,
    /// The launched kernels that an edit to it reaches, itself included.
    pub family: Vec<&'a Kernel>,
}

/// A build that counts its own work, and what its counters mean.
pub struct CountingBuild {
    pub cubin: Vec<u8>,
    pub counting: Counting,
}

impl<'a> Instance<'a> {
    /// The inner error is why this kernel is skipped.
    pub fn find(
        capture: &'a Capture,
        index: usize,
        gpu: Arch,
        project: Option<&Project>,
    ) -> Result<Result<Self, String>> {
        let kernel = &capture.manifest.kernels[index];
        let Some(module) = kernel.module().filter(|_| kernel.hot && kernel.unrecorded.is_none()) else {
            let not_chosen = "it was not recorded. Capture again with a --kernel that matches it";
            return Ok(Err(kernel.unrecorded.clone().unwrap_or(not_chosen.into())));
        };
        let unit = match unit_of(&capture.module(module)?, &kernel.name, gpu) {
            Ok(unit) => unit,
            Err(reason) => return Ok(Err(reason)),
        };
        let origin = match project {
            Some(project) if kernel.language() == Language::Cuda => {
                project.origin_of(&kernel.name, &unit.ptx, unit.source_target())?
            }
            _ => Err(NO_PROJECT.into()),
        };
        let is_relative = relatives(&kernel.name, origin.as_ref().ok());
        let family = capture.manifest.kernels.iter().filter(|other| is_relative(&other.name)).collect();
        Ok(Ok(Self { index, kernel, unit, origin, family }))
    }

    pub fn entry(&self) -> &Function {
        self.unit.ptx.function(&self.kernel.name).expect("the unit was chosen for this kernel")
    }

    /// One of its recordings, as the replay asks for it.
    pub fn launch(&self, recording: usize) -> Launch {
        Launch {
            kernel: self.index,
            recording,
            stores_doubles: Facts::of(&self.unit.ptx, self.entry()).stores_64_bits(),
            has_textures: !self.kernel.recordings[recording].textures.is_empty(),
        }
    }

    /// What its variants are compiled for: its main launch, which need not be recorded yet.
    pub fn subject(&'a self, ptxas: &'a Ptxas, limits: &'static Limits) -> Subject<'a> {
        let recording = self.kernel.recordings.first();
        let shape = recording.map_or(self.kernel.shapes[0].shape, |recording| recording.shape);
        Subject {
            unit: &self.unit,
            entry: self.entry(),
            ptxas,
            limits,
            threads: shape.block.volume() as u32,
            largest_threads: self.largest_threads_of(&self.kernel.name).unwrap_or_default(),
            family_threads: self.family_threads(),
            dynamic_shared_bytes: shape.dynamic_shared_bytes,
            carveout_percent: recording.and_then(|recording| recording.carveout_percent),
            needs_whole_module: Default::default(),
        }
    }

    /// The PTX of the kernel as it is: from its source, where that is known.
    pub fn module(&self) -> Result<CompiledSource> {
        self.module_with(&EditSet::default())
    }

    pub fn module_with(&self, edits: &EditSet) -> Result<CompiledSource> {
        match &self.origin {
            Ok(origin) => origin.unit.ptx(edits, &self.unit.ptx),
            Err(_) => Ok(Ok(self.unit.ptx.clone())),
        }
    }

    /// The build that notes its memory accesses; empty if it does not compile.
    pub fn traced(&self, ptxas: &Ptxas, noting: Noting) -> Result<Vec<u8>> {
        let registers =
            self.kernel.loaded.as_ref().map_or(0, |loaded| loaded.registers).max(LEAST_TRACE_REGISTERS);
        let excerpt = self.unit.ptx.excerpt(self.entry()).filter(|_| !self.unit.is_relocatable());
        let reached = self.unit.reached_from(self.entry());
        let traced = |module: &Module| {
            let (_, functions) = reached.iter().find(|(own, _)| std::ptr::eq(*own, module))?;
            Some(trace::traced(module, functions, registers, noting))
        };
        let options = self.options_for_trace(registers);
        let ptx = match excerpt {
            Some(excerpt) => trace::traced(&excerpt, &Vec::from_iter(&excerpt.functions), registers, noting),
            None => traced(&self.unit.ptx).unwrap_or_default(),
        };
        Ok(self.unit.build(ptxas, &ptx, &self.kernel.name, &options, &traced)?.unwrap_or_default().cubin)
    }

    /// A trace runs once or twice, so the time to compile it matters more than its speed.
    fn options_for_trace(&self, registers: u32) -> Vec<String> {
        let (_, mut options) =
            Plan::in_ptx(&Limit::Removed.into()).assembly(&self.unit.ptx, self.entry(), &self.unit.options);
        OPTIMISATION.take_from(&mut options);
        options.extend(["-O1".into(), format!("--maxrregcount={registers}")]);
        options
    }

    /// With line information, where the source or the program has it.
    pub fn counting_as_is(&self, ptxas: &Ptxas) -> Result<Result<CountingBuild, String>> {
        self.counting(ptxas, self.origin.as_ref().map_or(&*self.unit.ptx, |origin| &origin.lined))
    }

    /// `module` has the kernel under its recorded name. The inner error says why there is no such build.
    pub fn counting(&self, ptxas: &Ptxas, module: &Module) -> Result<Result<CountingBuild, String>> {
        let name = &self.kernel.name;
        let Some(entry) = module.function(name) else { return Ok(Err("its source lacks the kernel".into())) };
        let own_registers = self.kernel.loaded.as_ref().map_or(0, |loaded| loaded.registers);
        // A cooperative launch needs all its blocks to be resident at once.
        let is_cooperative = self.kernel.recordings.iter().any(|own| own.cooperative);
        let registers =
            own_registers.max(if is_cooperative { LEAST_TRACE_REGISTERS } else { LEAST_COUNTING_REGISTERS });
        let excerpt = module.excerpt(entry).filter(|_| !self.unit.is_relocatable());
        let module = excerpt.as_deref().unwrap_or(module);
        let counting = RefCell::new(Counting::default());
        // Linked units may call any function.
        let rewrite = |module: &Module| {
            let functions = module.functions.iter().filter(|own| !own.is_entry || own.name == *name);
            counting.borrow_mut().rewrite(module, &Vec::from_iter(functions), registers)
        };
        let reached = self.unit.reached_from(self.entry());
        let rewrite_linked =
            |other: &Module| reached.iter().any(|(own, _)| std::ptr::eq(*own, other)).then(|| rewrite(other));
        Ok(
            match self.unit.build(
                ptxas,
                &rewrite(module),
                name,
                &self.options_for_trace(registers),
                &rewrite_linked,
            )? {
                Ok(output) => Ok(CountingBuild { cubin: output.cubin, counting: counting.take() }),
                Err(complaint) => Err(format!("it does not compile with counters: {complaint}")),
            },
        )
    }

    /// The largest block of its launches, or of another instance's.
    pub fn largest_threads_of(&self, symbol: &str) -> Option<u32> {
        let launched = self.family.iter().filter(|instance| instance.name == symbol);
        launched.flat_map(|instance| &instance.shapes).map(|used| used.shape.block.volume() as u32).max()
    }

    /// The largest block that an attribute on its definition must allow. Bounds that depend on the
    /// template's arguments tell of launches that this run did not make.
    pub fn family_threads(&self) -> u32 {
        let is_relative = relatives(&self.kernel.name, self.origin.as_ref().ok());
        let instances = self.unit.ptx.entries().filter(|other| {
            other.bounds.max_threads != self.entry().bounds.max_threads && is_relative(&other.name)
        });
        let launched = self.family.iter().filter_map(|instance| self.largest_threads_of(&instance.name));
        launched.chain(instances.filter_map(|instance| instance.bounds.max_threads)).max().unwrap_or_default()
    }

    /// Its own constant values, and the pointer facts of its whole family.
    pub fn arguments(&self) -> Option<Arguments> {
        let mut all = self.kernel.arguments.clone()?;
        for instance in &self.family {
            all.merge(Arguments { constant: Vec::new(), ..instance.arguments.clone()? });
        }
        Some(all)
    }

    /// What its author calls it in Kokkos.
    pub fn label(&self) -> Option<&str> {
        self.origin.as_ref().ok()?.source.closure.as_ref()?.label(&self.kernel.name)
    }

    pub fn shares_source_with(&self, other: &Self) -> bool {
        matches!((&self.origin, &other.origin), (Ok(a), Ok(b)) if a.source.file.path == b.source.file.path && a.source.definition == b.source.definition)
    }

    /// Why its source is not used, if the user expects it to be.
    pub fn source_trouble(&self) -> Option<&str> {
        self.origin.as_ref().err().map(String::as_str).filter(|reason| *reason != NO_PROJECT)
    }
}

/// Tells the kernels that an edit to this one reaches: the instances of its template, or of its closure.
fn relatives(symbol: &str, origin: Option<&Origin>) -> impl Fn(&str) -> bool + use<> {
    let of_closure =
        origin.and_then(|own| own.source.closure.as_ref()).map(|closure| closure.instances.clone());
    // A library's launcher takes its settings from each call.
    let key = if names::library(symbol).is_some() { names::group } else { names::family };
    let own = key(symbol);
    move |other| {
        of_closure.as_ref().map_or_else(|| key(other) == own, |all| all.iter().any(|name| name == other))
    }
}

/// Puts the instances that share a definition together, keeping their order.
pub fn group(instances: Vec<Instance>) -> Vec<Vec<Instance>> {
    let mut groups: Vec<Vec<Instance>> = Vec::new();
    for instance in instances {
        match groups.iter_mut().find(|group| group[0].shares_source_with(&instance)) {
            Some(group) => group.push(instance),
            None => groups.push(vec![instance]),
        }
    }
    groups
}
