//! Follows the program's launches: names them, counts them, and records those in the plan.

use super::driver::{FunctionAttribute, Handle};
use super::graphs::{self, Graphs};
use super::launch::LaunchCall;
use super::memory::Allocations;
use super::modules::Modules;
use super::pause::Pause;
use super::recorder::{self, Draft, Recorder, Subject};
use super::textures::Textures;
use super::{Capture, FAILED, Result, activity, arguments, launcher, system};
use crate::records::{Arguments, End, Event, Kernel, KernelName, Launch, ProcessName};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Watcher {
    state: Mutex<State>,
    /// Of kernels and of graphs.
    launches: AtomicU64,
    /// Kernels that the driver accepted to run, rather than to put into a graph.
    queued: AtomicU64,
}

#[derive(Default)]
pub struct State {
    pub modules: Modules,
    pub allocations: Allocations,
    pub textures: Textures,
    pub graphs: Graphs,
    pub recorder: Recorder,
    /// Streams that are being captured into a graph. Synchronising would invalidate them.
    pub open_graphs: u32,
    functions: HashMap<Handle, Function>,
    /// The number of each kernel in this process's events.
    kernels: HashMap<KernelName, u32>,
    /// By that number.
    arguments: Vec<Arguments>,
    /// How often each target's kernel and shape were launched.
    seen: HashMap<usize, u64>,
    /// Targets whose turn has come.
    reached: HashSet<usize>,
    /// The blocks that each kernel was launched with.
    blocks: HashSet<(u32, [u32; 3])>,
    name: Option<ProcessName>,
    first_launch: Option<Instant>,
}

/// What is known about a launched handle.
pub struct Function {
    pub kernel: u32,
    /// The offset and size of each.
    pub parameters: Vec<(usize, usize)>,
    /// Indices into the plan.
    pub targets: Vec<usize>,
    /// It belongs to a library whose kernels wait for other processes.
    pub communicates: bool,
    delay: Duration,
}

/// Recordings between the start and the end of their launch call.
enum UnderWay {
    Kernel(Box<Draft>),
    Graph(Vec<(Pause, Draft)>),
}

thread_local! {
    /// It keeps the lock, so that other threads cannot change memory between the two snapshots.
    static UNDER_WAY: RefCell<Option<(MutexGuard<'static, State>, UnderWay)>> = const { RefCell::new(None) };
}

impl Watcher {
    /// None for a driver call that is nested in the launch being recorded.
    pub fn lock(&self) -> Result<Option<MutexGuard<'_, State>>> {
        if UNDER_WAY.try_with(|recording| recording.borrow().is_some()).unwrap_or(false) {
            return Ok(None);
        }
        self.state.lock().map(Some).map_err(|error| error.to_string())
    }

    pub fn with(&self, update: impl FnOnce(&mut State)) -> Result<()> {
        if let Some(mut state) = self.lock()? {
            update(&mut state);
        }
        Ok(())
    }
}

impl State {
    pub fn unload(&mut self, module_or_library: Handle) {
        self.modules.remove(module_or_library);
        self.forget_functions();
    }

    /// The driver reuses the handles of code that is gone.
    fn forget_functions(&mut self) {
        self.functions.clear();
    }

    /// A context has gone, and its code and graphs with it.
    pub fn forget_context(&mut self) {
        self.forget_functions();
        self.graphs = Graphs::default();
    }

    /// None for a handle that is no function; the driver will refuse its launch.
    pub fn function(&mut self, capture: &Capture, handle: Handle) -> Result<Option<&Function>> {
        if !self.functions.contains_key(&handle)
            && let Some(function) = self.identify(capture, handle)?
        {
            self.functions.insert(handle, function);
        }
        Ok(self.functions.get(&handle))
    }

    fn identify(&mut self, capture: &Capture, handle: Handle) -> Result<Option<Function>> {
        if self.name.is_none() {
            self.name = Some(capture.journal.introduce()?);
        }
        let driver = &capture.driver;
        let function = driver.function_of(handle);
        let Ok(name) = driver.function_name(function) else { return Ok(None) };
        let id = KernelName {
            name,
            module: self.modules.digest_of(driver, handle, function, capture.is_timing())?,
        };
        let targets = capture.plan.targets.iter().enumerate().filter(|(_, target)| {
            target.kernel == id && (target.process.is_none() || target.process == self.name)
        });
        let targets = targets.map(|(index, _)| index).collect();
        let (parameters, communicates) =
            (driver.parameters(function), id.name.contains("nccl") || id.name.contains("nvshmem"));
        let delay = delay_of(capture, &id.name);
        if let Some(&kernel) = self.kernels.get(&id) {
            return Ok(Some(Function { kernel, parameters, targets, communicates, delay }));
        }
        let attribute = |attribute| driver.function_attribute(function, attribute).map(|value| value as u32);
        capture.journal.write(&Event::Kernel(Kernel {
            id: id.clone(),
            registers: attribute(FunctionAttribute::Registers)?,
            static_shared_bytes: attribute(FunctionAttribute::SharedBytes)?,
            local_bytes: attribute(FunctionAttribute::LocalBytes)?,
            device: driver.describe_current_device()?,
            launcher: launcher::on_stack(),
        }))?;
        let kernel = self.kernels.len() as u32;
        self.arguments.push(Arguments { kernel: id.clone(), ..Arguments::default() });
        self.kernels.insert(id, kernel);
        Ok(Some(Function { kernel, parameters, targets, communicates, delay }))
    }

    /// Counts launches like the target's, and says whether its turn comes with them.
    pub fn is_due(&mut self, capture: &Capture, target: usize, launches: u64) -> bool {
        let seen = self.seen.entry(target).or_default();
        *seen += launches;
        *seen > capture.plan.targets[target].skip && self.open_graphs == 0 && self.reached.insert(target)
    }

    pub fn has_reached(&self, target: usize) -> bool {
        self.reached.contains(&target)
    }

    fn is_time_to_stop(&self, capture: &Capture, launches: u64) -> bool {
        let running = self.first_launch.map_or(0, |start| start.elapsed().as_millis() as u64);
        let plan = &capture.plan;
        let due = plan.stop_after_launches.is_some_and(|most| launches >= most)
            || plan.stop_after_milliseconds.is_some_and(|most| running >= most);
        due && self.open_graphs == 0
    }
}

fn delay_of(capture: &Capture, kernel: &str) -> Duration {
    let own = capture.plan.delays.iter().find(|delay| delay.kernel == kernel);
    Duration::from_nanos(own.map_or(0, |delay| delay.nanoseconds))
}

/// Counts a launch call. None if nothing more is to be done about it.
fn enter_launch(capture: &'static Capture) -> Result<Option<MutexGuard<'static, State>>> {
    let Some(mut state) = capture.watcher.lock()? else { return Ok(None) };
    state.first_launch.get_or_insert_with(Instant::now);
    capture.watcher.launches.fetch_add(1, Ordering::Relaxed);
    Ok((!FAILED.load(Ordering::Relaxed)).then_some(state))
}

pub fn before_launch(capture: &'static Capture, launch: &LaunchCall, correlation: u32) -> Result<()> {
    let Some(mut guard) = enter_launch(capture)? else { return Ok(()) };
    let state = &mut *guard;
    let Some(function) = state.function(capture, launch.handle)? else { return Ok(()) };
    let kernel = function.kernel;
    thread::sleep(function.delay);
    if capture.is_timing() {
        capture.journal.write(&Event::Launch(Launch { kernel, correlation, shape: launch.shape }))?;
        // Every suggestion must fit this block, even if the process is killed.
        return if state.blocks.insert((kernel, launch.shape.block)) {
            capture.journal.flush()
        } else {
            Ok(())
        };
    }
    let (plan, arguments) = (&capture.plan.targets, launch.arguments(&function.parameters));
    let target =
        function.targets.iter().copied().find(|&own| plan[own].shape == launch.shape && !plan[own].in_graph);
    if let Ok(passed) = &arguments {
        let known = &mut state.arguments[kernel as usize];
        if arguments::note(known, passed.clone(), &state.allocations) {
            capture.journal.write(&Event::Arguments(known.clone()))?;
        }
    }
    if let Some(target) = target.filter(|&target| state.is_due(capture, target, 1)) {
        let mut attributes = launch.attributes.clone();
        capture.driver.note_window_of(launch.stream, &mut attributes);
        let subject = Subject { target, handle: launch.handle, arguments, attributes };
        if let Some(mut draft) = recorder::draft(capture, subject, state)? {
            state.recorder.take_before(capture, &mut draft, &recorder::direct(capture))?;
            UNDER_WAY.set(Some((guard, UnderWay::Kernel(Box::new(draft)))));
        }
    }
    Ok(())
}

pub fn before_graph_launch(capture: &'static Capture, executable: Handle) -> Result<()> {
    let Some(mut state) = enter_launch(capture)? else { return Ok(()) };
    thread::sleep(delay_of(capture, ""));
    let drafts = graphs::arm(capture, &mut state, executable)?;
    if !drafts.is_empty() {
        UNDER_WAY.set(Some((state, UnderWay::Graph(drafts))));
    }
    Ok(())
}

pub fn after_launch(capture: &Capture, launched: bool, is_kernel: bool) -> Result<()> {
    if let Ok(Some((mut state, under_way))) = UNDER_WAY.try_with(RefCell::take) {
        super::contain(|| match under_way {
            UnderWay::Kernel(mut draft) => {
                draft.check(if launched {
                    capture.driver.synchronize()
                } else {
                    Err(recorder::REFUSED.into())
                });
                state.recorder.finish(capture, &mut draft, &recorder::direct(capture))
            }
            UnderWay::Graph(drafts) => graphs::record(capture, &mut state, drafts, launched),
        });
    }
    let launches = capture.watcher.launches.load(Ordering::Relaxed);
    // Holding the lock keeps other threads from launching more.
    let Some(state) = capture.watcher.lock()? else { return Ok(()) };
    capture
        .watcher
        .queued
        .fetch_add(u64::from(launched && is_kernel && state.open_graphs == 0), Ordering::Relaxed);
    if state.is_time_to_stop(capture, launches) {
        // A kernel that fails here is the program's own affair; its time is simply missing.
        let _ = capture.driver.synchronize();
        super::contain(|| finish(capture, true));
        system::exit_now();
    }
    Ok(())
}

pub fn finish(capture: &Capture, stopped_early: bool) -> Result<()> {
    if capture.is_timing() {
        activity::flush(&capture.cupti)?;
        activity::check_delivery(capture.watcher.queued.load(Ordering::Relaxed))?;
    }
    let launches = capture.watcher.launches.load(Ordering::Relaxed);
    let [has_triton, has_cupy] = system::has_libraries(["libtriton", "/cupy/"]);
    capture.journal.write(&Event::End(End { launches, stopped_early, has_triton, has_cupy }))
}
