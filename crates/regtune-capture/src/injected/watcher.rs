//! Follows the program's launches: names them, counts them, and records those in the plan.

use super::driver::{FunctionAttribute, Handle};
use super::launch::LaunchCall;
use super::memory::Allocations;
use super::modules::Modules;
use super::recorder::Recorder;
use super::{Capture, FAILED, Result, activity, arguments, system};
use crate::records::{Arguments, End, Event, Kernel, KernelName, Launch, Recording};
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

#[derive(Default)]
pub struct Watcher {
    state: Mutex<State>,
    launches: AtomicU64,
}

#[derive(Default)]
pub struct State {
    pub modules: Modules,
    pub allocations: Allocations,
    /// Streams that are being captured into a graph. Synchronising would invalidate them.
    pub open_graphs: u32,
    functions: HashMap<Handle, Function>,
    /// The number of each kernel in this process's events.
    kernels: HashMap<KernelName, u32>,
    /// By that number.
    arguments: Vec<Arguments>,
    /// How often each target's kernel and shape were launched.
    seen: HashMap<usize, u64>,
    recorder: Recorder,
    first_launch: Option<Instant>,
}

/// What is known about a launched handle.
struct Function {
    kernel: u32,
    /// The offset and size of each.
    parameters: Vec<(usize, usize)>,
    /// Indices into the plan, of targets that are still to be recorded.
    targets: Vec<usize>,
}

thread_local! {
    /// A recording between the start and the end of its launch call. It keeps the lock, so that
    /// other threads cannot change memory between the two snapshots.
    static UNDER_WAY: RefCell<Option<(MutexGuard<'static, State>, Recording)>> = const { RefCell::new(None) };
}

impl Watcher {
    /// None for a driver call that is nested in the launch being recorded.
    fn lock(&self) -> Result<Option<MutexGuard<'_, State>>> {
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
    pub fn forget_functions(&mut self) {
        self.functions.clear();
    }

    /// None for a handle that is no function; the driver will refuse its launch.
    fn identify(&mut self, capture: &Capture, handle: Handle) -> Result<Option<Function>> {
        let driver = &capture.driver;
        let function = driver.function_of(handle);
        let Ok(name) = driver.function_name(function) else { return Ok(None) };
        let id = KernelName {
            name,
            module: self.modules.digest_of(driver, handle, function, capture.is_timing())?,
        };
        let targets = capture.plan.targets.iter().enumerate().filter(|(_, target)| target.kernel == id);
        let targets = targets.map(|(index, _)| index).collect();
        let parameters = driver.parameters(function);
        if let Some(&kernel) = self.kernels.get(&id) {
            return Ok(Some(Function { kernel, parameters, targets }));
        }
        let attribute = |attribute| driver.function_attribute(function, attribute).map(|value| value as u32);
        capture.journal.write(&Event::Kernel(Kernel {
            id: id.clone(),
            registers: attribute(FunctionAttribute::Registers)?,
            static_shared_bytes: attribute(FunctionAttribute::SharedBytes)?,
            local_bytes: attribute(FunctionAttribute::LocalBytes)?,
            device: driver.describe_current_device()?,
        }))?;
        let kernel = self.kernels.len() as u32;
        self.arguments.push(Arguments { kernel: id.clone(), ..Arguments::default() });
        self.kernels.insert(id, kernel);
        Ok(Some(Function { kernel, parameters, targets }))
    }

    /// Counts the launch, and says which target is due with it.
    fn due_target(&mut self, capture: &Capture, launch: &LaunchCall) -> Option<usize> {
        let (plan, pending) = (&capture.plan.targets, &mut self.functions.get_mut(&launch.handle)?.targets);
        let position = pending.iter().position(|&target| plan[target].shape == launch.shape)?;
        let seen = self.seen.entry(pending[position]).or_default();
        *seen += 1;
        (*seen > plan[pending[position]].skip && self.open_graphs == 0).then(|| pending.remove(position))
    }

    fn is_time_to_stop(&self, capture: &Capture, launches: u64) -> bool {
        let running = self.first_launch.map_or(0, |start| start.elapsed().as_millis() as u64);
        let plan = &capture.plan;
        let due = plan.stop_after_launches.is_some_and(|most| launches >= most)
            || plan.stop_after_milliseconds.is_some_and(|most| running >= most);
        due && self.open_graphs == 0
    }
}

pub fn before_launch(capture: &'static Capture, launch: &LaunchCall, correlation: u32) -> Result<()> {
    let Some(mut guard) = capture.watcher.lock()? else { return Ok(()) };
    let state = &mut *guard;
    state.first_launch.get_or_insert_with(Instant::now);
    capture.watcher.launches.fetch_add(1, Ordering::Relaxed);
    if FAILED.load(Ordering::Relaxed) {
        return Ok(());
    }
    if !state.functions.contains_key(&launch.handle) {
        let Some(function) = state.identify(capture, launch.handle)? else { return Ok(()) };
        state.functions.insert(launch.handle, function);
    }
    if capture.is_timing() {
        let kernel = state.functions[&launch.handle].kernel;
        return capture.journal.write(&Event::Launch(Launch { kernel, correlation, shape: launch.shape }));
    }
    let function = &state.functions[&launch.handle];
    if let Ok(passed) = launch.arguments(&function.parameters) {
        let known = &mut state.arguments[function.kernel as usize];
        if arguments::note(known, passed, &state.allocations) {
            capture.journal.write(&Event::Arguments(known.clone()))?;
        }
    }
    if let Some(target) = state.due_target(capture, launch) {
        let function = capture.driver.function_of(launch.handle);
        if let Some(recording) =
            state.recorder.begin(capture, target, function, launch, &state.allocations)?
        {
            UNDER_WAY.set(Some((guard, recording)));
        }
    }
    Ok(())
}

pub fn after_launch(capture: &Capture, launched: bool) -> Result<()> {
    if let Ok(Some((mut state, recording))) = UNDER_WAY.try_with(RefCell::take) {
        super::contain(|| state.recorder.end(capture, recording, launched));
    }
    let launches = capture.watcher.launches.load(Ordering::Relaxed);
    if let Some(_no_more_launches) =
        capture.watcher.lock()?.filter(|state| state.is_time_to_stop(capture, launches))
    {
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
    }
    let launches = capture.watcher.launches.load(Ordering::Relaxed);
    capture.journal.write(&Event::End(End { launches, stopped_early }))
}
