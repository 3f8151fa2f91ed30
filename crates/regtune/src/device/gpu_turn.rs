//! Lets several regtunes of one user share a GPU: each waits for its turn to time anything.

use crate::system::{output, process};
use crate::tools::ptxas;
use anyhow::Result;
use regtune_gpu::DeviceInfo;
use std::fs::{self, File, TryLockError};
use std::sync::{Mutex, Once};
use std::thread;
use std::time::{Duration, Instant};

static ANNOUNCEMENT: Once = Once::new();
static WAITED: Mutex<Duration> = Mutex::new(Duration::ZERO);

/// The GPU is ours until this is dropped. Turns do not nest.
pub struct Turn {
    _lock: Option<File>,
}

pub fn take(device: &DeviceInfo) -> Result<Turn> {
    // Without a cache folder there is nowhere to meet, and nobody to wait for.
    let folder = ptxas::cache_root().filter(|folder| fs::create_dir_all(folder).is_ok());
    let lock = folder.and_then(|folder| File::create(folder.join(format!("gpu-{}.lock", device.uuid))).ok());
    let start = Instant::now();
    // Polling, because a blocking lock would not notice an interrupt.
    while lock.as_ref().is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock))) {
        process::stop_if_interrupted()?;
        if start.elapsed() > Duration::from_secs(2) {
            ANNOUNCEMENT
                .call_once(|| output::note("another regtune is using this GPU; taking turns with it"));
        }
        thread::sleep(Duration::from_millis(3));
    }
    *WAITED.lock().expect("no holder panics") += start.elapsed();
    Ok(Turn { _lock: lock })
}

/// A clock that stands still while this process waits for its turn.
#[derive(Clone, Copy)]
pub struct WorkClock(Instant, Duration);

impl WorkClock {
    pub fn start() -> Self {
        Self(Instant::now(), *WAITED.lock().expect("no holder panics"))
    }

    pub fn elapsed(&self) -> Duration {
        self.0.elapsed().saturating_sub(Self::start().1 - self.1)
    }
}
