//! The replay process. It talks over the socket that is its standard input, because kernels may
//! print to its standard output.

use super::protocol::{Channel, Launch, Perturbed, Reply, Request, Version};
use crate::device::capture::Capture;
use anyhow::Result;
use regtune_gpu::{Checks, Code, Comparison, Error, Gpu, LaunchChange, Oracle, Perturbation, Replay};
use rustix::process::{Signal, set_parent_process_death_signal};
use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

struct Prepared<'a> {
    versions: HashMap<Version, Code>,
    replay: Replay<'a>,
    checks: Checks,
}

/// Answers requests until the parent ends this process.
pub fn serve(folder: &Path, device: usize) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let mut channel = Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into());
    // Loading the driver takes a while, and the capture may not be complete yet.
    let _loaded = regtune_gpu::devices();
    channel.receive::<Request>()?;
    let capture = Capture::open(folder)?;
    let buffers = capture.manifest.recordings().flat_map(|recording| &recording.buffers);
    let addresses = buffers
        .filter(|buffer| buffer.is_allocation())
        .map(|buffer| buffer.address..buffer.address + buffer.bytes);
    let gpu = match Gpu::open(device, addresses) {
        Ok(gpu) => gpu,
        Err(error) => return channel.send(&Reply::Failed(error), &[]),
    };
    channel.send(&Reply::Ready, &[])?;
    let mut prepared = None;
    loop {
        let (request, code) = channel.receive()?;
        let reply = answer(&gpu, &capture, &mut prepared, request, &code);
        channel.send(&reply.unwrap_or_else(Reply::Failed), &[])?;
    }
}

fn answer<'a>(
    gpu: &'a Gpu,
    capture: &Capture,
    prepared: &mut Option<Prepared<'a>>,
    request: Request,
    code: &[u8],
) -> Result<Reply, Error> {
    match request {
        Request::Open => unreachable!("it comes first, and once"),
        Request::Prepare { launch, known, perturbed } => {
            // The last recording holds the addresses that this one needs.
            *prepared = None;
            let ready = prepared.insert(prepare(gpu, capture, launch, known, perturbed, code)?);
            Ok(Reply::Checked(ready.checks.clone()))
        }
        Request::Verify { version, launch, rounding } => {
            let Prepared { versions, replay, checks } = prepared.as_mut().expect("Prepare comes first");
            let code = replay.load(code, &launch)?;
            let comparison = match checks {
                Checks::Passed(oracle) => replay.verify(&code, oracle, rounding)?,
                _ => replay.run(&code).map(|()| Comparison::Matches { largest_error: 0.0 })?,
            };
            versions.insert(version, code);
            Ok(Reply::Verified(comparison))
        }
        Request::VerifyOnNewData { version, perturbed, rounding } => {
            let Prepared { versions, replay, checks } = prepared.as_ref().expect("Prepare comes first");
            let Checks::Passed(oracle) = checks else {
                unreachable!("only a launch that passed is verified")
            };
            replay.perturb(&Perturbation {
                image: &code[..perturbed.image_bytes],
                constants: &perturbed.constants,
            })?;
            replay.adopt_result(&versions[&Version::ORIGINAL])?;
            replay.verify(&versions[&version], oracle, rounding).map(Reply::Verified)
        }
        Request::Sample { version, cache } => {
            let Prepared { versions, replay, checks } = prepared.as_ref().expect("Prepare comes first");
            replay
                .sample(&versions[&version], cache, matches!(checks, Checks::Passed(_)))
                .map(Reply::Microseconds)
        }
        Request::Count { launch, slots } => {
            let Prepared { replay, .. } = prepared.as_ref().expect("Prepare comes first");
            replay.count(code, &launch, slots).map(Reply::Counted)
        }
        Request::Peaks => gpu.peaks().map(Reply::Peaks),
    }
}

fn prepare<'a>(
    gpu: &'a Gpu,
    capture: &Capture,
    Launch { kernel, recording, stores_doubles, .. }: Launch,
    known: Option<Checks>,
    perturbed: Option<Perturbed>,
    code: &[u8],
) -> Result<Prepared<'a>, Error> {
    let (image, traced) = code.split_at(perturbed.as_ref().map_or(0, |own| own.image_bytes));
    let unreadable = |error: anyhow::Error| Error::Capture(format!("{error:#}"));
    let kernel = &capture.manifest.kernels[kernel];
    let recording = &kernel.recordings[recording];
    let memory = capture.memory(recording).map_err(unreadable)?;
    let mut recording = recording.clone();
    for (index, bytes) in perturbed.iter().flat_map(|own| &own.arguments) {
        recording.arguments[*index] = bytes.clone();
    }
    let mut replay = Replay::new(
        gpu,
        &kernel.name,
        recording,
        &memory,
        Some(traced).filter(|code| !code.is_empty()),
        perturbed.as_ref().map(|own| Perturbation { image, constants: &own.constants }),
    )?;
    let image =
        capture.module(kernel.module().expect("a recorded kernel has a module")).map_err(unreadable)?;
    let original = replay.load(&image, &LaunchChange::default())?;
    match perturbed {
        Some(_) => replay.adopt_result(&original)?,
        None => replay.poison_untraced(&original)?,
    }
    if let Some(Checks::Passed(Oracle { outputs_reset: true, .. })) = known {
        replay.reset_outputs(&original)?;
    }
    let checks = match known {
        Some(checks) => replay.run(&original).map(|()| checks)?,
        None => replay.check(&original, stores_doubles)?,
    };
    Ok(Prepared { versions: HashMap::from([(Version::ORIGINAL, original)]), replay, checks })
}
