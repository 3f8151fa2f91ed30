//! From a capture to a verdict on each of its hot kernels.

mod build;
mod measure;
mod render;
mod report;

pub use render::render;
pub use report::Report;

use crate::capture::Capture;
use crate::output;
use crate::ptxas::Ptxas;
use crate::replay::Replayer;
use crate::selection::Selection;
use anyhow::{Context, Result};
use regtune_core::names;
use regtune_gpu::{Cache, DeviceInfo};
use report::{FORMAT_VERSION, KernelReport};
use std::thread;

pub struct Options {
    /// None picks the state that is closest to the program's own time.
    pub cache: Option<Cache>,
    pub device: Option<usize>,
    /// Instead of tuning, race each kernel this many times against copies of itself.
    pub against_itself: Option<u32>,
}

pub fn tune(
    capture: &Capture,
    selection: &Selection,
    options: &Options,
    ptxas: &Ptxas,
    devices: &[DeviceInfo],
) -> Result<Report> {
    let manifest = &capture.manifest;
    let hot = selection.hot_kernels(manifest)?;
    let recorded_on =
        hot.iter().find_map(|&index| manifest.kernels[index].loaded.as_ref()).map(|loaded| &loaded.device);
    let same_model =
        || devices.iter().position(|device| recorded_on.is_some_and(|own| own.name == device.name));
    let ordinal = options.device.or_else(same_model).unwrap_or(0);
    let device = devices.get(ordinal).with_context(|| {
        format!("there is no GPU {ordinal}; this machine shows {}", output::count(devices.len(), "GPU"))
    })?;
    let limits = device.arch.limits()?;

    let progress =
        output::progress(format!("compiling variants of {}", output::count(hot.len(), "kernel")), 0);
    let mut replayer = Replayer::new(capture.folder.clone(), ordinal);
    // Later kernels compile while earlier ones are timed. The host's load does not enter the times.
    let kernels = thread::scope(|scope| {
        let progress = &progress;
        let builds: Vec<_> = hot
            .iter()
            .map(|&index| {
                scope.spawn(move || build::build(capture, index, device.arch, limits, ptxas, progress))
            })
            .collect();
        if manifest.recordings().next().is_some() {
            replayer.start()?;
        }
        let report = |(&index, build): (&usize, thread::ScopedJoinHandle<_>)| {
            let kernel = &manifest.kernels[index];
            let mut report = KernelReport::new(manifest, kernel);
            let built: Result<std::result::Result<build::Built, String>> =
                build.join().expect("compiling does not panic");
            match built? {
                Ok(built) => {
                    output::step(progress, format!("timing {}", names::short(&kernel.name)));
                    measure::measure(&mut replayer, &built, options, ptxas, progress, &mut report)?;
                }
                Err(reason) => report.reason = reason,
            }
            Ok(report)
        };
        hot.iter().zip(builds).map(report).collect::<Result<Vec<_>>>()
    });
    progress.finish_and_clear();

    let mut notes = Vec::new();
    if manifest.stopped_early {
        notes.push(
            "The program was stopped early, so the suggestions fit the launches seen until then.".into(),
        );
    }
    if let Some(other) = recorded_on.filter(|own| own.name != device.name) {
        notes
            .push(format!("The capture was made on {}; these results hold for {}.", other.name, device.name));
    }
    Ok(Report {
        format_version: FORMAT_VERSION,
        command: manifest.command.clone(),
        device: device.clone(),
        ptxas_version: ptxas.version.clone(),
        stopped_early: manifest.stopped_early,
        other_kernels: manifest.kernels.len() - hot.len(),
        kernels: kernels?,
        notes,
    })
}
