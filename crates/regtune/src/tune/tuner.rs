//! What a run of `tune` was asked for, and what it works with.

use crate::compile::project::Project;
use crate::device::numbered;
use crate::device::replay::Gpu;
use crate::device::selection::Selection;
use crate::tools::ptxas::Ptxas;
use crate::tools::toolkit::Toolkit;
use anyhow::Result;
use regtune_core::measure::capture::{Device, Language, Manifest};
use regtune_core::tuning::Lever;
use regtune_gpu::{Cache, DeviceInfo};
use std::time::Duration;

#[derive(Default)]
pub struct Options {
    /// None picks the state that is closest to the program's own time.
    pub cache: Option<Cache>,
    pub device: Option<usize>,
    pub levers: Vec<&'static dyn Lever>,
    /// The error that levers which change rounding may cause.
    pub tolerance: Option<f64>,
    /// Fast paths may hold for the very arguments of this run alone.
    pub builds_in_values: bool,
    pub budget: Duration,
    /// Instead of tuning, race each kernel this many times against copies of itself.
    pub against_itself: Option<u32>,
    /// The project's own tests, which the patched build must pass.
    pub check: Option<String>,
    /// For regtune's own tests, as is the next. No result is then confirmed.
    pub skipped_proofs: Vec<Proof>,
    /// Patches each kernel with every lever that verifies, whether it gains or not.
    pub forces_edits: bool,
    /// For the benchmark of what the limits cost.
    pub skips_limits: bool,
}

/// The three that stand behind a confirmed patch.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Proof {
    Rules,
    Perturbed,
    Program,
}

impl Options {
    pub fn finds_limits(&self) -> bool {
        !self.skips_limits && !self.forces_edits && self.against_itself.is_none()
    }

    pub fn makes(&self, proof: Proof) -> bool {
        !self.skipped_proofs.contains(&proof)
    }
}

#[derive(Clone, Copy)]
pub struct Tuner<'a> {
    pub selection: &'a Selection,
    pub options: &'a Options,
    pub toolkit: &'a Toolkit,
    pub ptxas: &'a Ptxas,
    pub devices: &'a [DeviceInfo],
    pub gpu: &'a dyn Gpu,
    pub project: Option<&'a Project>,
}

pub fn recorded_on(manifest: &Manifest) -> Option<&Device> {
    let mut hot = manifest.kernels.iter().filter(|kernel| kernel.hot);
    hot.find_map(|kernel| kernel.loaded.as_ref()).map(|loaded| &loaded.device)
}

impl<'a> Tuner<'a> {
    /// The GPU to replay on, and its number.
    pub fn device(&self, manifest: &Manifest) -> Result<(usize, &'a DeviceInfo)> {
        let same_model = || {
            self.devices
                .iter()
                .position(|device| recorded_on(manifest).is_some_and(|own| own.name == device.name))
        };
        let ordinal = self.options.device.or_else(same_model).unwrap_or(0);
        Ok((ordinal, numbered(self.devices, ordinal)?))
    }

    /// Those that the user allows, and that the language can express.
    pub fn levers_in(&self, language: Language) -> Vec<&'static dyn Lever> {
        self.options
            .levers
            .iter()
            .copied()
            .filter(|lever| lever.info().languages.contains(&language))
            .collect()
    }
}
