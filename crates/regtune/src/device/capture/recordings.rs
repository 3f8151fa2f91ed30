//! Enters what the second run recorded into the manifests.

use super::targets::Wanted;
use super::{Planned, events, reasons};
use anyhow::{Context, Result, ensure};
use regtune_capture::records::{self, Event, KernelName};
use regtune_core::measure::capture::{
    AccessWindow, Arguments, Array, Buffer, Chunk, Digest, Recording, Texture,
};
use regtune_core::measure::ranking::Representative;
use std::collections::HashMap;
use std::path::Path;

pub fn collect(run: &Path, planned: &mut [Planned]) -> Result<()> {
    let mut outcomes = HashMap::new();
    // Over all processes, because they share the source.
    let mut seen: HashMap<KernelName, Arguments> = HashMap::new();
    for (process, events) in events::of_each_process(run) {
        for event in events {
            match event? {
                Event::Recording(raw) => drop(outcomes.insert(raw.target, Ok((raw, process)))),
                // Another graph or process may have served the target.
                Event::Miss(miss) => {
                    outcomes
                        .entry(miss.target)
                        .or_insert(Err(format!("recording its launch failed: {}", miss.reason)));
                }
                Event::Arguments(raw) => {
                    let (kernel, arguments) = arguments(raw);
                    seen.entry(kernel).or_insert(arguments.clone()).merge(arguments);
                }
                _ => {}
            }
        }
    }
    let mut numbers = 0..;
    for Planned { capture, ranked, wanted } in planned {
        let kernels = &mut capture.manifest.kernels;
        for (kernel, _) in kernels.iter_mut().zip(&*ranked).filter(|(_, ranked)| !ranked.has_graph_launches) {
            let id = KernelName { name: kernel.name.clone(), module: kernel.module().map(|module| module.0) };
            kernel.arguments = seen.get(&id).cloned();
        }
        for (Wanted { kernel: index, chosen, target }, number) in wanted.iter().zip(&mut numbers) {
            let kernel = &mut kernels[*index];
            let missed = || Err(reasons::never_reached(kernel.language(), target.in_graph));
            match outcomes.remove(&number).unwrap_or_else(missed) {
                Ok((raw, process)) => {
                    kernel.recordings.push(recording(raw, chosen, process, ranked[*index].carveout_percent)?)
                }
                Err(reason) => kernel.unrecorded = Some(reason),
            }
            kernel.unrecorded.take_if(|_| !kernel.recordings.is_empty());
        }
        ensure!(
            capture.manifest.validate().is_ok(),
            "the program's records contradict each other; please report it"
        );
    }
    Ok(())
}

pub fn arguments(raw: records::Arguments) -> (KernelName, Arguments) {
    let arguments = Arguments {
        constant: raw.constant,
        overlapping: raw.overlapping.iter().map(|pair| (pair.first as usize, pair.second as usize)).collect(),
        stray: raw.stray.iter().map(|&parameter| parameter as usize).collect(),
    };
    (raw.kernel, arguments)
}

fn recording(
    raw: records::Recording,
    chosen: &Representative,
    process: u32,
    cache_preference: Option<u32>,
) -> Result<Recording> {
    Ok(Recording {
        shape: chosen.shape,
        launches_before: chosen.launch.launches_before,
        nanoseconds: chosen.launch.nanoseconds,
        arguments: raw.arguments,
        cooperative: raw.attributes.cooperative,
        cluster: raw.attributes.cluster.map(Into::into),
        carveout_percent: raw.attributes.carveout_percent.or(cache_preference),
        stack_limit_bytes: raw.attributes.stack_limit_bytes,
        memory_file: process,
        buffers: raw.buffers.into_iter().map(buffer).collect(),
        textures: raw
            .textures
            .into_iter()
            .map(texture)
            .collect::<Option<_>>()
            .context("a texture's record is cut short")?,
        omitted_bytes: raw.omitted_bytes,
        multiprocessors: raw.attributes.multiprocessors,
        window: raw.attributes.window.map(window),
    })
}

fn window(raw: records::Window) -> AccessWindow {
    let records::Window { address, bytes, hit_ratio_bits, hit_property, miss_property, persisting_bytes } =
        raw;
    let hit_ratio = f32::from_bits(hit_ratio_bits);
    AccessWindow { address, bytes, hit_ratio, hit_property, miss_property, persisting_bytes }
}

fn buffer(raw: records::Buffer) -> Buffer {
    let chunk = |chunk: &records::Chunk| Chunk { offset: chunk.offset, digest: Digest(chunk.digest) };
    let changed = raw.after.iter().enumerate().filter(|&(index, after)| *after != raw.before[index]);
    let array = |records::Array { width, height, depth, format, channels, flags }| Array {
        width,
        height,
        depth,
        format,
        channels,
        flags,
    };
    Buffer {
        before: raw.before.iter().map(chunk).collect(),
        changed: changed.map(|(index, after)| (index, chunk(after))).collect(),
        variable: raw.variable,
        in_host: raw.in_host,
        array: raw.array.map(array),
        address: raw.address,
        bytes: raw.bytes,
    }
}

fn texture(raw: records::Texture) -> Option<Texture> {
    Some(Texture {
        handle: raw.handle,
        resource_type: raw.resource_type,
        resource: raw.resource.try_into().ok()?,
        sampling: raw.sampling.map(TryInto::try_into).transpose().ok()?,
        view: raw.view.map(TryInto::try_into).transpose().ok()?,
    })
}
