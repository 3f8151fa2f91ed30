//! What is tuned as one: a kernel, or the recorded instances of a template, which share their source.

use crate::compile::variants::{Subject, Variant};
use crate::device::gpu_turn::WorkClock;
use crate::tune::instance::Instance;
use crate::tune::tuner::Tuner;
use anyhow::Result;
use indicatif::ProgressBar;
use rayon::prelude::*;
use regtune_core::code::ptx::Bounds;
use regtune_core::tuning::{Kernel, Lever, Offer, Settings, Stage, kernel};
use regtune_gpu::DeviceInfo;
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
    clock: WorkClock,
}

/// An instance, compiled here without any edit.
pub struct AsIs<'a> {
    pub instance: &'a Instance<'a>,
    pub subject: Subject<'a>,
    pub variant: Variant,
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
        let (clock, limits) = (WorkClock::start(), device.arch.limits()?);
        let compile = |instance: &'a Instance| {
            let subject = instance.subject(tuner.ptxas, limits);
            let variant = match instance.module()? {
                Ok(module) => subject.compile_as_is(&module)?,
                Err(complaint) => Err(format!("a copy of its source does not compile: {complaint}")),
            };
            Ok(variant.map(|variant| AsIs { instance, subject, variant }))
        };
        let compiled: Result<Vec<AsIs>, String> = instances.par_iter().map(compile).collect::<Result<_>>()?;
        Ok(compiled.map(|instances| {
            let kernel = instances[0].for_levers(device);
            Self {
                tuner,
                device,
                progress,
                instances,
                levers: tuner.levers_in(kernel.language),
                kernel,
                budget,
                clock,
            }
        }))
    }

    /// Of all levers but the register limits, which the search asks for again with each block.
    pub fn offers(&self) -> Vec<(&'static dyn Lever, Offer)> {
        let levers = self.levers.iter().filter(|lever| lever.info().stage != Stage::Limit);
        levers.map(|&lever| (lever, lever.offer(&self.kernel, &Settings::default()))).collect()
    }

    pub fn may_use(&self, lever: &'static dyn Lever) -> bool {
        self.levers.contains(&lever)
    }

    pub fn has_time(&self) -> bool {
        self.clock.elapsed() < self.budget
    }
}

impl<'a> AsIs<'a> {
    /// Whether it is the very code that the program has.
    pub fn is_reproduced(&self) -> bool {
        self.instance.unit.is_reproduced_by(&self.variant.cubin, &self.instance.kernel.name)
    }

    fn for_levers(&self, device: &DeviceInfo) -> Kernel<'a> {
        let Instance { origin, unit, kernel: recorded, .. } = self.instance;
        let module = origin.as_ref().map_or(&*unit.ptx, |origin| &origin.lined);
        let entry = module.function(&recorded.name).expect("its source was found through this entry");
        let mut usage = self.subject.usage(&self.variant);
        // A patch can take bounds away, but not a flag.
        usage.is_limited &= origin.is_err() || entry.bounds != Bounds::default();
        Kernel {
            instances: kernel::instances(module, entry, origin.is_ok()),
            language: recorded.language(),
            limits: self.subject.limits,
            gpu: device.arch,
            usage,
            recording: &recorded.recordings[0],
            arguments: self.instance.arguments(),
            source: origin.as_ref().map(|origin| &origin.source).map_err(String::as_str),
        }
    }
}
