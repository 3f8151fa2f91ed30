//! Waiting for the default stream, and timing within it.

use super::{HUNG, call, release};
use crate::{Error, Result};
use cudarc::driver::sys::{self, CUresult};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{ptr, thread};

/// Waits for everything that is queued. Polling is what makes a hang survivable.
pub fn wait(patience: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        // SAFETY: null is the default stream.
        match unsafe { sys::cuStreamQuery(ptr::null_mut()) } {
            CUresult::CUDA_SUCCESS => return Ok(()),
            CUresult::CUDA_ERROR_NOT_READY if start.elapsed() > patience => {
                HUNG.store(true, Ordering::Relaxed);
                return Err(Error::Hang(patience.as_secs_f64()));
            }
            CUresult::CUDA_ERROR_NOT_READY if start.elapsed() < Duration::from_millis(1) => {
                thread::yield_now()
            }
            CUresult::CUDA_ERROR_NOT_READY => thread::sleep(Duration::from_micros(50)),
            fault => return Err(Error::Fault(format!("{fault:?}"))),
        }
    }
}

pub struct Event(sys::CUevent);

impl Event {
    pub fn new() -> Result<Self> {
        let mut event = ptr::null_mut();
        // SAFETY: the result points to a local.
        unsafe { call!(cuEventCreate(&mut event, 0)) }.map(|()| Self(event))
    }

    pub fn record(&self) -> Result<()> {
        // SAFETY: this value owns the event.
        unsafe { call!(cuEventRecord(self.0, ptr::null_mut())) }
    }

    pub fn microseconds_since(&self, start: &Self) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the result points to a local.
        unsafe { call!(cuEventElapsedTime(&mut milliseconds, start.0, self.0)) }
            .map(|()| f64::from(milliseconds) * 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this value owns the event.
        release(|| unsafe { call!(cuEventDestroy_v2(self.0)) });
    }
}
