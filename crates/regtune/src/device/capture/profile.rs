//! Turns the first run's events into kernels ranked by GPU time.

use super::trials::Trials;
use super::{StopAfter, events};
use anyhow::{Context, Result, ensure};
use regtune_capture::records::{self, End, Event, KernelName, Launch, ProcessName, Timing};
use regtune_core::hardware::arch::Arch;
use regtune_core::measure::capture::{Device, Digest, Kernel, Language, Loaded, Provider, Shape};
use regtune_core::measure::ranking::{LaunchTimes, Representative, Series, Timed};
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// What one run of the program launched.
pub struct Run {
    /// Those that launched kernels; never none.
    pub processes: Vec<Process>,
    pub stopped_early: bool,
    /// Launch calls made by the process that made the most.
    pub most_launches: u64,
}

#[derive(Default)]
pub struct Process {
    pub name: ProcessName,
    /// None if it was killed.
    pub end: Option<End>,
    tallies: HashMap<KernelName, Tally>,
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
    /// The program or library that launched it. Empty if that is not known.
    launcher: PathBuf,
    times: LaunchTimes,
    cache_preference: u8,
    /// These two hold for all processes, whichever are counted.
    has_run: bool,
    has_graph_launches: bool,
}

/// The numbering that one process's events use.
#[derive(Default)]
struct Reader {
    /// Its index in [`Run::processes`].
    index: usize,
    process: Process,
    kernels: Vec<KernelName>,
    timed_names: Vec<String>,
    /// How often each kernel was launched with each shape, from graphs and otherwise.
    counts: HashMap<(KernelName, records::Shape, bool), u64>,
    /// Each launch call that has no time yet, and how many like it came before.
    untimed: HashMap<u32, (Launch, u64)>,
    /// A time from a graph has only a name and a shape to tell its kernel.
    in_graphs: HashMap<(String, records::Shape), u32>,
}

impl Run {
    /// The launches in `trials` do not count.
    pub fn read(run: &Path, program: &str, trials: &Trials) -> Result<Self> {
        let (mut processes, mut started) = (Vec::new(), false);
        for (number, events) in events::of_each_process(run) {
            started = true;
            let events = events.filter(|event| match event {
                Ok(Event::Launch(Launch { correlation, .. }) | Event::Timing(Timing { correlation, .. })) => {
                    !trials.contains(&(number, *correlation))
                }
                _ => true,
            });
            let process = Reader { index: processes.len(), ..Reader::default() }.read(events)?;
            processes.extend((!process.tallies.is_empty()).then_some(process));
        }
        let ends = || processes.iter().filter_map(|process| process.end.as_ref());
        let (stopped_early, most_launches) =
            (ends().any(|end| end.stopped_early), ends().map(|end| end.launches).max());
        // Launches that are missing could be the very ones that a suggestion does not fit. Once one
        // process is stopped, though, its launcher may kill the others.
        ensure!(
            stopped_early || ends().count() == processes.len(),
            "{program} ended without running its exit handlers, so its last launches were lost. Let it return from main, or use --stop-after"
        );
        ensure!(
            started,
            "{program} never started CUDA. Check that these arguments make it use the GPU, and that it passes its environment on to any program that it starts"
        );
        ensure!(
            !processes.is_empty(),
            "{program} launched no kernel. Check that these arguments make it do its work on the GPU"
        );
        let has_run = |process: &Process| process.tallies.values().any(|tally| tally.has_run);
        ensure!(
            processes.iter().any(has_run),
            "none of the kernels that {program} launched ran to its end. Check that it works on this GPU, and that it waits for them before it exits"
        );
        Ok(Self { processes, stopped_early, most_launches: most_launches.unwrap_or_default() })
    }

    /// Where later runs stop, to get as far as this one.
    pub fn stop(&self) -> Option<StopAfter> {
        self.stopped_early.then_some(StopAfter::Launches(self.most_launches))
    }

    /// The kernels of one process or of all, the hottest first. The kernels and shapes of
    /// the others are there too, with no launches, because all share the source.
    pub fn ranked(&self, only: Option<usize>) -> Vec<Ranked> {
        let mut merged: HashMap<&KernelName, Tally> = HashMap::new();
        for (index, process) in self.processes.iter().enumerate() {
            for (id, tally) in &process.tallies {
                let (all, counts) = (merged.entry(id).or_default(), only.is_none_or(|only| only == index));
                all.times.merge(&tally.times, counts);
                all.has_run |= tally.has_run;
                all.has_graph_launches |= tally.has_graph_launches;
                if tally.loaded.is_some() && (all.loaded.is_none() || only == Some(index)) {
                    (all.loaded, all.cache_preference) = (tally.loaded.clone(), tally.cache_preference);
                }
            }
        }
        let mut kernels: Vec<Ranked> =
            merged.into_iter().filter_map(|(id, tally)| tally.rank(id.clone())).collect();
        kernels.sort_by_cached_key(|Ranked { kernel, .. }| {
            (Reverse(kernel.total_nanoseconds()), kernel.name.clone(), kernel.module())
        });
        kernels
    }
}

impl Process {
    /// Each with its name and its launcher.
    pub fn loaded_kernels(&mut self) -> impl Iterator<Item = (&KernelName, &mut Loaded, &Path)> {
        self.tallies.iter_mut().filter_map(|(id, tally)| Some((id, tally.loaded.as_mut()?, &*tally.launcher)))
    }

    /// Whether its launches may include the candidates that a framework tried. Triton's share one name.
    pub fn may_have_autotuned(&self) -> bool {
        let (mut names, mut has_namesakes) = (HashSet::new(), false);
        for (id, tally) in &self.tallies {
            match tally.loaded.as_ref().and_then(|loaded| loaded.provider.as_ref()) {
                Some(Provider::Inductor | Provider::Xla) => return true,
                Some(Provider::Library(_)) => {}
                None => has_namesakes |= !names.insert(&id.name),
            }
        }
        has_namesakes && self.end.as_ref().is_some_and(|end| end.has_triton)
    }
}

impl Reader {
    fn read(mut self, events: impl Iterator<Item = Result<Event>>) -> Result<Process> {
        for event in events {
            match event? {
                Event::Process(name) => self.process.name = name,
                Event::Kernel(kernel) => {
                    self.kernels.push(kernel.id.clone());
                    let tally = self.process.tallies.entry(kernel.id.clone()).or_default();
                    tally.launcher = kernel.launcher.clone().unwrap_or_default().into();
                    tally.loaded.get_or_insert(loaded(kernel));
                }
                Event::Launch(launch) => {
                    let before = self.count(self.kernel(launch.kernel)?, launch.shape, false);
                    self.untimed.insert(launch.correlation, (launch, before));
                }
                Event::GraphNode(node) => {
                    self.in_graphs.insert((self.kernel(node.kernel)?.name, node.shape), node.kernel);
                }
                Event::TimedName(name) => self.timed_names.push(name),
                Event::Timing(timing) => self.tally(&timing)?,
                Event::End(end) => self.process.end = Some(end),
                Event::Recording(_)
                | Event::Miss(_)
                | Event::Arguments(_)
                | Event::Transfer(_)
                | Event::Wait(_) => {}
            }
        }
        for (launch, _) in self.untimed.values() {
            self.process
                .tallies
                .entry(self.kernel(launch.kernel)?)
                .or_default()
                .times
                .add_untimed(shape(launch.shape));
        }
        Ok(self.process)
    }

    fn kernel(&self, number: u32) -> Result<KernelName> {
        self.kernels.get(number as usize).cloned().context("a launch has no kernel")
    }

    fn count(&mut self, id: KernelName, shape: records::Shape, in_graph: bool) -> u64 {
        let count = self.counts.entry((id, shape, in_graph)).or_default();
        std::mem::replace(count, *count + 1)
    }

    fn tally(&mut self, timing: &Timing) -> Result<()> {
        let name = self.timed_names.get(timing.name as usize).context("a time has no kernel name")?.clone();
        let call = self
            .untimed
            .remove(&timing.correlation)
            .map(|(launch, before)| Ok::<_, anyhow::Error>((self.kernel(launch.kernel)?, before)));
        let (id, launches_before, in_graph) = match call.transpose()?.filter(|(id, _)| id.name == name) {
            Some((id, before)) => (id, before, false),
            None => {
                // An update may have given the node another shape.
                let node = self
                    .in_graphs
                    .get(&(name.clone(), timing.shape))
                    .map(|&number| self.kernel(number))
                    .transpose()?;
                let id = node.or_else(|| self.kernels.iter().find(|id| id.name == name).cloned());
                let id = id.unwrap_or(KernelName { name, module: None });
                (id.clone(), self.count(id, timing.shape, true), true)
            }
        };
        let (tally, series) =
            (self.process.tallies.entry(id).or_default(), Series { process: self.index, in_graph });
        tally
            .times
            .add(shape(timing.shape), Timed { series, launches_before, nanoseconds: timing.nanoseconds });
        (tally.cache_preference, tally.has_run) = (timing.cache_preference, true);
        tally.has_graph_launches |= in_graph;
        Ok(())
    }
}

impl Tally {
    /// None for a kernel that never ran.
    fn rank(self, id: KernelName) -> Option<Ranked> {
        let shapes = self.has_run.then(|| self.times.shapes())?;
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
            has_graph_launches: self.has_graph_launches,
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
        language: Language::default(),
        provider: None,
    }
}
