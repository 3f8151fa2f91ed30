//! Turns the first run's events into kernels ranked by GPU time.

use super::events;
use anyhow::{Context, Result, ensure};
use regtune_capture::records::{self, Event, KernelName, Timing};
use regtune_core::arch::Arch;
use regtune_core::capture::{Device, Digest, Kernel, Loaded, Shape};
use regtune_core::ranking::{LaunchTimes, Representative, Timed};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

#[derive(Default)]
pub struct Profile {
    /// The hottest first.
    pub kernels: Vec<Ranked>,
    pub stopped_early: bool,
    /// Launch calls made by the process that made the most.
    pub most_launches: u64,
}

pub struct Ranked {
    pub kernel: Kernel,
    pub representatives: Vec<Representative>,
    /// A graph's arguments can change unseen.
    pub has_graph_launches: bool,
    /// What the program's `cudaFuncSetCacheConfig` amounts to.
    pub carveout_percent: Option<u32>,
}

#[derive(Default)]
struct Tally {
    loaded: Option<Loaded>,
    times: LaunchTimes,
    cache_preference: u8,
}

/// The numbering that one process's events use.
#[derive(Default)]
struct Process {
    kernels: Vec<KernelName>,
    timed_names: Vec<String>,
    calls: HashMap<(u32, records::Shape), u64>,
    /// Each launch call that has no time yet, and how many like it came before.
    untimed: HashMap<u32, (records::Launch, u64)>,
    has_ended: bool,
}

impl Profile {
    pub fn read(run: &Path, program: &str) -> Result<Self> {
        let mut profile = Self::default();
        let mut tallies: HashMap<KernelName, Tally> = HashMap::new();
        let mut processes = 0;
        for (_, events) in events::of_each_process(run) {
            let mut process = Process::default();
            processes += 1;
            for event in events {
                match event? {
                    Event::Kernel(kernel) => {
                        process.kernels.push(kernel.id.clone());
                        tallies.entry(kernel.id.clone()).or_default().loaded.get_or_insert(loaded(kernel));
                    }
                    Event::Launch(launch) => {
                        let calls = process.calls.entry((launch.kernel, launch.shape)).or_default();
                        process.untimed.insert(launch.correlation, (launch, *calls));
                        *calls += 1;
                    }
                    Event::TimedName(name) => process.timed_names.push(name),
                    Event::Timing(timing) => process.tally(&timing, &mut tallies)?,
                    Event::End(end) => {
                        process.has_ended = true;
                        profile.stopped_early |= end.stopped_early;
                        profile.most_launches = profile.most_launches.max(end.launches);
                    }
                    Event::Recording(_) | Event::Miss(_) | Event::Arguments(_) => {}
                }
            }
            // Launches that are missing could be the very ones that a suggestion does not fit.
            ensure!(
                process.has_ended || process.kernels.is_empty(),
                "{program} ended without running its exit handlers, so its last launches were lost. Let it return from main, or use --stop-after"
            );
            for (launch, _) in process.untimed.into_values() {
                let tally = process.kernels.get(launch.kernel as usize).and_then(|id| tallies.get_mut(id));
                tally.into_iter().for_each(|tally| tally.times.add_untimed(shape(launch.shape)));
            }
        }
        ensure!(
            processes > 0,
            "{program} never started CUDA. Check that these arguments make it use the GPU, and that it passes its environment on to any program that it starts"
        );
        let was_launched = !tallies.is_empty();
        profile.kernels = tallies.into_iter().filter_map(|(id, tally)| tally.rank(id)).collect();
        profile.kernels.sort_by_cached_key(|Ranked { kernel, .. }| {
            (Reverse(kernel.total_nanoseconds()), kernel.name.clone())
        });
        if profile.kernels.is_empty() {
            ensure!(
                was_launched,
                "{program} launched no kernel. Check that these arguments make it do its work on the GPU"
            );
            anyhow::bail!(
                "none of the kernels that {program} launched ran to its end. Check that it works on this GPU, and that it waits for them before it exits"
            );
        }
        Ok(profile)
    }
}

impl Process {
    fn tally(&mut self, timing: &Timing, tallies: &mut HashMap<KernelName, Tally>) -> Result<()> {
        let name = self.timed_names.get(timing.name as usize).context("a time has no kernel name")?;
        let call = self
            .untimed
            .remove(&timing.correlation)
            .and_then(|(launch, before)| Some((self.kernels.get(launch.kernel as usize)?, before)));
        let (id, launches_before) = match call.filter(|(id, _)| id.name == *name) {
            Some((id, before)) => (id.clone(), Some(before)),
            // From a graph, where only the name tells which kernel it is.
            None => (
                self.kernels
                    .iter()
                    .find(|id| id.name == *name)
                    .cloned()
                    .unwrap_or(KernelName { name: name.clone(), module: None }),
                None,
            ),
        };
        let tally = tallies.entry(id).or_default();
        tally.times.add(shape(timing.shape), Timed { launches_before, nanoseconds: timing.nanoseconds });
        tally.cache_preference = timing.cache_preference;
        Ok(())
    }
}

impl Tally {
    /// None for a kernel that never ran.
    fn rank(self, id: KernelName) -> Option<Ranked> {
        let shapes =
            Some(self.times.shapes()).filter(|shapes| shapes.iter().any(|used| used.launches > 0))?;
        let kernel = Kernel {
            name: id.name,
            loaded: self.loaded,
            shapes,
            arguments: None,
            hot: false,
            unrecorded: None,
            recordings: Vec::new(),
        };
        // CUfunc_cache: no preference, shared, L1, equal.
        let carveout_percent =
            *[None, Some(100), Some(0), Some(50)].get(usize::from(self.cache_preference)).unwrap_or(&None);
        Some(Ranked {
            kernel,
            has_graph_launches: self.times.has_graph_launches(),
            representatives: self.times.representatives(),
            carveout_percent,
        })
    }
}

fn shape(records::Shape { grid, block, dynamic_shared_bytes }: records::Shape) -> Shape {
    Shape { grid: grid.into(), block: block.into(), dynamic_shared_bytes }
}

fn loaded(kernel: records::Kernel) -> Loaded {
    Loaded {
        module: kernel.id.module.map(Digest),
        device: Device {
            name: kernel.device.name,
            arch: Arch::new(kernel.device.major, kernel.device.minor),
        },
        registers: kernel.registers,
        static_shared_bytes: kernel.static_shared_bytes,
        local_bytes: kernel.local_bytes,
    }
}
