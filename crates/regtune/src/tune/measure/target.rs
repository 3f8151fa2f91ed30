//! What is tuned as one: a kernel, or the recorded instances of a template, which share their source.

use super::isolation;
use super::tallies::Tallies;
use crate::compile::project::CompiledSource;
use crate::compile::variants::{Subject, Variant};
use crate::device::gpu_turn::WorkClock;
use crate::tune::instance::Instance;
use crate::tune::tuner::{Proof, Tuner};
use anyhow::Result;
use indicatif::ProgressBar;
use rayon::prelude::*;
use regtune_core::code::ptx::Bounds;
use regtune_core::code::source::EditSet;
use regtune_core::hardware::shape::Dim3;
use regtune_core::tuning::levers::{Registers, SecondKernel, Sums};
use regtune_core::tuning::rules::Rules;
use regtune_core::tuning::{Choice, Edit, Fidelity, Kernel, Lever, Offer, Plan, Settings, Stage, kernel};
use regtune_gpu::DeviceInfo;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

pub struct Target<'a> {
    pub tuner: &'a Tuner<'a>,
    pub device: &'a DeviceInfo,
    pub progress: &'a ProgressBar,
    /// The hottest first.
    pub instances: Vec<AsIs<'a>>,
    /// The hottest, which the edits are made for.
    pub kernel: Kernel<'a>,
    pub levers: Vec<&'static dyn Lever>,
    /// For the search.
    pub budget: Duration,
    clock: Mutex<WorkClock>,
    bans: Mutex<Vec<Ban>>,
    /// The only new block that may be tried, since another kernel shares its definition.
    agreed_block: Mutex<Option<Dim3>>,
    prices: Mutex<HashMap<Settings, f64>>,
}

/// Edits that passed the search, and failed a later proof.
#[derive(Clone)]
pub struct Ban {
    pub lever: &'static dyn Lever,
    /// None bans all that the lever offers.
    pub choice: Option<Choice>,
    pub reason: String,
}

/// An instance, compiled here without any edit.
pub struct AsIs<'a> {
    pub instance: &'a Instance<'a>,
    pub subject: Subject<'a>,
    pub variant: Variant,
    /// Added to each variant's edits, so that it compiles sooner.
    pub isolation: EditSet,
    pub tallies: Tallies,
}

impl<'a> Target<'a> {
    /// The inner error is why it is skipped.
    pub fn new(
        tuner: &'a Tuner,
        device: &'a DeviceInfo,
        progress: &'a ProgressBar,
        instances: &'a [Instance],
        budget: Duration,
    ) -> Result<Result<Self, String>> {
        let (clock, limits) = (WorkClock::start().into(), device.arch.limits()?);
        let compile = |instance: &'a Instance| {
            let subject = instance.subject(tuner.ptxas, limits);
            let variant = match instance.module()? {
                Ok(module) => subject.compile_as_is(&module)?,
                Err(complaint) => Err(format!("a copy of its source does not compile: {complaint}")),
            };
            let variant = match variant {
                Ok(variant) => variant,
                Err(reason) => return Ok(Err(reason)),
            };
            let isolation = isolation::edits(instance, &subject, &variant)?;
            Ok(Ok(AsIs { instance, subject, variant, isolation, tallies: Tallies::default() }))
        };
        let compiled: Result<Vec<AsIs>, String> = instances.par_iter().map(compile).collect::<Result<_>>()?;
        Ok(compiled.map(|instances| {
            let kernel = for_levers(tuner, device, &instances);
            let mut levers = tuner.levers_in(kernel.language);
            levers.retain(|lever| kernel.admits(lever.info()));
            Self {
                tuner,
                device,
                progress,
                instances,
                levers,
                kernel,
                budget,
                clock,
                bans: Mutex::default(),
                agreed_block: Mutex::default(),
                prices: Mutex::default(),
            }
        }))
    }

    /// Of all levers that a replay can time, but for the register limits, which the search asks for again with each block.
    pub fn offers(&self) -> Vec<(&'static dyn Lever, Offer)> {
        let levers = self.levers.iter().filter(|lever| !lever.info().is_observed);
        // The search restructures a kernel with its sums in registers.
        let prepared = self.offer(&Sums, &Settings::default()).choices.pop().unwrap_or_default();
        let both = |&lever: &&'static dyn Lever| {
            let base = prepared.only(|_| lever.info().stage == Stage::Structure);
            let offer =
                if lever == &Registers as &dyn Lever { Offer::default() } else { self.offer(lever, &base) };
            [(lever, offer), (lever, lever.advice(&self.kernel))]
        };
        levers.flat_map(both).collect()
    }

    /// What only runs of the program can time. At most one lever has any.
    pub fn observed_offer(&self) -> Offer {
        let levers = self.levers.iter().filter(|lever| lever.info().is_observed);
        let mut offers = levers.map(|&lever| self.offer(lever, &Settings::default()));
        offers.find(|own| !own.choices.is_empty() || own.hindrance.is_some()).unwrap_or_default()
    }

    pub fn restructurings(&self, base: &Settings) -> Vec<Settings> {
        let levers = self.levers.iter().filter(|lever| lever.info().stage == Stage::Structure);
        levers.flat_map(|&lever| self.offer(lever, base).choices).collect()
    }

    pub fn offer(&self, lever: &'static dyn Lever, base: &Settings) -> Offer {
        if !self.may_use(lever) {
            return Offer::default();
        }
        let (offer, bans) = (lever.offer(&self.kernel, base), self.bans());
        let is_banned = |edit: &Edit| {
            bans.iter().any(|ban| ban.lever == edit.lever && ban.choice.as_ref() == Some(&edit.choice))
        };
        let needs_banned =
            |choice: &&Settings| bans.iter().any(|ban| ban.choice.is_none() && choice.uses(ban.lever));
        let agreed = *self.agreed_block.lock().expect("no holder panics");
        let is_available =
            |choice: &&Settings| choice.block().zip(agreed).is_none_or(|(own, agreed)| own == agreed);
        let allowed = offer.choices.iter().filter(|choice| !needs_banned(choice)).filter(is_available);
        Offer::new(allowed.map(|choice| choice.only(|edit| !is_banned(edit)))).hindered(offer.hindrance)
    }

    pub fn may_use(&self, lever: &'static dyn Lever) -> bool {
        self.levers.contains(&lever)
    }

    pub fn bans(&self) -> Vec<Ban> {
        self.bans.lock().expect("no holder panics").clone()
    }

    /// The search that follows gets the whole budget again.
    pub fn ban(&self, ban: Ban) {
        self.bans.lock().expect("no holder panics").push(ban);
        *self.clock.lock().expect("no holder panics") = WorkClock::start();
    }

    /// The same.
    pub fn agree_on(&self, block: Option<Dim3>) {
        *self.agreed_block.lock().expect("no holder panics") = block;
        *self.clock.lock().expect("no holder panics") = WorkClock::start();
    }

    /// What the settings must gain, for their levers and for the lines of their patch.
    pub fn price(&self, settings: &Settings) -> f64 {
        let price = || match Plan::of(&self.kernel, settings, Fidelity::Exact) {
            Ok(plan) => settings.price() * plan.price_of_lines() * plan.least_guarded_gain.unwrap_or(1.0),
            Err(_) => settings.price(),
        };
        *self.prices.lock().expect("no holder panics").entry(settings.clone()).or_insert_with(price)
    }

    pub fn has_time(&self) -> bool {
        self.clock.lock().expect("no holder panics").elapsed() < self.budget
    }
}

impl AsIs<'_> {
    /// Its PTX with these edits. Other kernels may be empty in it.
    pub fn module_with(&self, edits: EditSet) -> Result<CompiledSource> {
        if edits == EditSet::default() {
            return self.instance.module();
        }
        let isolated = EditSet::merged([edits.clone(), self.isolation.clone()]);
        self.instance.module_with(&isolated.unwrap_or(edits))
    }

    /// Whether it is the very code that the program has.
    pub fn is_reproduced(&self) -> bool {
        self.instance.unit.is_reproduced_by(&self.variant.cubin, &self.instance.kernel.name)
    }
}

fn for_levers<'a>(tuner: &Tuner, device: &DeviceInfo, all: &[AsIs<'a>]) -> Kernel<'a> {
    let AsIs { instance, subject, variant, .. } = &all[0];
    let Instance { origin, unit, kernel: recorded, .. } = instance;
    let module = origin.as_ref().map_or(&*unit.ptx, |origin| &origin.lined);
    let entry = module.function(&recorded.name).expect("its source was found through this entry");
    let mut usage = subject.usage(variant);
    // A patch can take bounds away, but not a flag.
    usage.is_limited &= origin.is_err() || entry.bounds != Bounds::default();
    let instances = kernel::instances(module, entry, origin.as_ref().ok().map(|origin| &origin.source));
    let measured: Vec<&str> = all.iter().map(|own| own.instance.kernel.name.as_str()).collect();
    let source = origin.as_ref().map(|origin| &origin.source).map_err(String::as_str);
    let is_cooperative =
        all.iter().flat_map(|own| &own.instance.kernel.recordings).any(|own| own.cooperative);
    let rules = match source {
        Ok(source) if !tuner.options.makes(Proof::Rules) && source.closure.is_none() => {
            Rules::unapplied(source)
        }
        Ok(source) => {
            let here = instances.iter().filter(|own| measured.contains(&own.entry.name.as_str())).count();
            Rules::of(source, &instances, here, is_cooperative)
        }
        Err(_) => Rules::without_source(&instances, is_cooperative),
    };
    if rules.has_unmeasured_instances {
        // Their launches keep their own code.
        usage.largest_threads =
            measured.iter().filter_map(|name| instance.largest_threads_of(name)).max().unwrap_or(1);
    }
    Kernel {
        most_threads: all
            .iter()
            .map(|own| own.variant.footprint.most_threads(subject.limits))
            .max()
            .unwrap_or(0),
        may_add_kernel: tuner.levers_in(recorded.language()).contains(&(&SecondKernel as &dyn Lever)),
        may_reorder_sums: tuner.options.tolerance.is_some(),
        may_build_in_values: tuner.options.builds_in_values,
        instances,
        measured,
        rules,
        language: recorded.language(),
        limits: subject.limits,
        gpu: device.arch,
        usage,
        recording: &recorded.recordings[0],
        arguments: instance.arguments(),
        source,
    }
}
