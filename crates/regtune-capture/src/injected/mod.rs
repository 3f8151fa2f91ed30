//! The part that runs inside the user's program: its start, its end and its failures.

mod activity;
mod arguments;
mod build;
mod calls;
mod chunks;
mod context;
mod cupti;
mod driver;
mod graph_memory;
mod graphs;
#[cfg(test)]
mod headers;
mod journal;
mod launch;
mod launcher;
mod memory;
mod modules;
mod pause;
mod reach;
mod recorder;
mod system;
mod textures;
mod transfers;
mod watcher;

use crate::records::{FAILURE_BYTES, FAILURE_FILE, FOLDER_VARIABLE, PLAN_FILE, Plan};
use crate::wire::Wire;
use std::cell::Cell;
use std::ffi::c_int;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// The error is a message for the user, with its remedy.
type Result<T> = std::result::Result<T, String>;

/// Everything that lives as long as the process.
struct Capture {
    plan: Plan,
    driver: driver::Driver,
    cupti: cupti::Cupti,
    calls: calls::Subscriptions,
    journal: journal::Journal,
    watcher: watcher::Watcher,
}

static FOLDER: OnceLock<PathBuf> = OnceLock::new();
static CAPTURE: OnceLock<Capture> = OnceLock::new();
static FAILED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Our own driver calls raise callbacks too.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// The entry point that the driver calls during `cuInit`.
#[allow(non_snake_case)]
#[cfg_attr(injected, unsafe(no_mangle))]
pub extern "C" fn InitializeInjection() -> c_int {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE)
        && FOLDER.set(folder.into()).is_ok()
    {
        contain(start);
    }
    1
}

fn folder() -> &'static PathBuf {
    FOLDER.get().expect("set before anything else runs")
}

fn start() -> Result<()> {
    let plan = fs::read(folder().join(PLAN_FILE)).and_then(|bytes| Plan::decode(&mut &bytes[..]));
    let plan = plan.map_err(|error| format!("cannot read the capture plan: {error}"))?;
    let cupti = cupti::Cupti::load(&plan.cupti)?;
    let capture = Capture {
        driver: driver::Driver::load()?,
        calls: calls::Subscriptions::choose(&cupti, &plan),
        journal: journal::Journal::create()?,
        watcher: watcher::Watcher::default(),
        cupti,
        plan,
    };
    let capture = CAPTURE.get_or_init(|| capture);
    capture.calls.subscribe(&capture.cupti)?;
    if capture.is_timing() {
        activity::enable(&capture.cupti)?;
    }
    // Registered last, so that it runs before CUPTI's own exit handlers.
    system::at_exit(finish);
    Ok(())
}

extern "C" fn finish() {
    outside_our_own_calls(
        |capture| if capture.journal.is_ours() { watcher::finish(capture, false) } else { Ok(()) },
    );
}

impl Capture {
    fn is_timing(&self) -> bool {
        !self.plan.is_recording
    }
}

fn with_capture(work: impl FnOnce(&'static Capture) -> Result<()>) {
    if let Some(capture) = CAPTURE.get() {
        contain(|| work(capture));
    }
}

fn outside_our_own_calls(work: impl FnOnce(&'static Capture) -> Result<()>) {
    if !INSIDE.replace(true) {
        with_capture(work);
        INSIDE.set(false);
    }
}

/// Runs `work` so that neither its error nor its panic reaches the program.
fn contain(work: impl FnOnce() -> Result<()>) {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    if let Err(message) =
        outcome.unwrap_or_else(|_| Err("the capture library panicked; please report it".into()))
        && !FAILED.swap(true, Ordering::SeqCst)
    {
        // The file is overwritten in place. If even that fails, regtune finds the events cut short.
        let file = OpenOptions::new().write(true).open(folder().join(FAILURE_FILE));
        let _ =
            file.and_then(|mut file| file.write_all(&message.as_bytes()[..message.len().min(FAILURE_BYTES)]));
    }
}
