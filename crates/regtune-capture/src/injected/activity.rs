//! Kernel times, from CUPTI's activity records. Only the first run asks for them.

use super::cupti::Cupti;
use super::system::text;
use super::{Capture, Result, with_capture};
use crate::records::{Event, Shape, Timing, Wait};
use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

const KIND_CONCURRENT_KERNEL: u32 = 10;
const FLUSH_FORCED: u32 = 1;

/// Words rather than bytes, because records must be aligned to 8.
type Buffer = [u64; 1 << 17];

/// The start of `CUpti_ActivityKernel`, which is the same from revision 9 (CUDA 12) to 13.
#[repr(C)]
struct KernelRecord {
    _kind: u32,
    /// The requested `CUfunc_cache` in the low four bits.
    cache_config: u8,
    _resources: [u8; 11],
    start: u64,
    end: u64,
    _completed: u64,
    _device_context_stream: [u32; 3],
    grid: [u32; 3],
    block: [u32; 3],
    _static_shared_bytes: u32,
    dynamic_shared_bytes: u32,
    _local_memory: [u32; 2],
    correlation: u32,
    _grid_id: u64,
    name: *const c_char,
}

/// The number of each name that was written, so that a record need not repeat it.
static NAMES: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());

static DELIVERED: AtomicU64 = AtomicU64::new(0);

pub fn enable(cupti: &Cupti) -> Result<()> {
    // SAFETY: both callbacks have the declared signatures and live for ever.
    unsafe {
        cupti.check(
            "cuptiActivityRegisterCallbacks",
            (cupti.cuptiActivityRegisterCallbacks)(lend_buffer, take_buffer),
        )?;
        cupti.check("cuptiActivityEnable", (cupti.cuptiActivityEnable)(KIND_CONCURRENT_KERNEL))
    }
}

/// Kernels that are still running lose their times.
pub fn flush(cupti: &Cupti) -> Result<()> {
    flush_with(cupti, FLUSH_FORCED)
}

pub fn flush_finished(cupti: &Cupti) -> Result<()> {
    flush_with(cupti, 0)
}

fn flush_with(cupti: &Cupti, flags: u32) -> Result<()> {
    // SAFETY: takes only flags.
    cupti.check("cuptiActivityFlushAll", unsafe { (cupti.cuptiActivityFlushAll)(flags) })
}

/// Notes that the call with this correlation has finished waiting.
pub fn note_wait(capture: &Capture, correlation: u32) -> Result<()> {
    let mut returned = 0;
    // SAFETY: it writes one number.
    capture.cupti.check("cuptiGetTimestamp", unsafe { (capture.cupti.cuptiGetTimestamp)(&mut returned) })?;
    capture.journal.write(&Event::Wait(Wait { correlation, returned }))
}

/// A tool that starts after us cannot subscribe, but it can take the records over or switch them off.
pub fn check_delivery(queued: u64) -> Result<()> {
    let missing = queued.saturating_sub(DELIVERED.load(Ordering::Relaxed));
    if missing <= queued / 10 {
        return Ok(());
    }
    Err(format!(
        "CUPTI gave no time for {missing} of {queued} launches. Either a kernel faulted, or another tool in the \
         program uses CUPTI, which serves one at a time. Run the program without its profiler"
    ))
}

unsafe extern "C" fn lend_buffer(buffer: *mut *mut u8, bytes: *mut usize, most_records: *mut usize) {
    let words = vec![0_u64; size_of::<Buffer>() / 8].into_boxed_slice();
    // SAFETY: CUPTI passes three places for the answers.
    unsafe {
        *buffer = Box::into_raw(words).cast();
        *bytes = size_of::<Buffer>();
        *most_records = 0;
    }
}

unsafe extern "C" fn take_buffer(
    _context: *mut c_void,
    _stream: u32,
    buffer: *mut u8,
    _: usize,
    filled: usize,
) {
    with_capture(|capture| {
        let mut record = ptr::null();
        // SAFETY: the buffer is ours again and holds `filled` bytes of records. Each starts with
        // its kind, and those of this kind start like `KernelRecord`.
        unsafe {
            while (capture.cupti.cuptiActivityGetNextRecord)(buffer, filled, &mut record) == 0 {
                if *record == KIND_CONCURRENT_KERNEL {
                    let kernel = &*record.cast::<KernelRecord>();
                    write_timing(capture, kernel, text(kernel.name))?;
                }
            }
        }
        Ok(())
    });
    if !buffer.is_null() {
        // SAFETY: `lend_buffer` made it, with this layout.
        drop(unsafe { Box::from_raw(buffer.cast::<Buffer>()) });
    }
}

fn write_timing(capture: &Capture, record: &KernelRecord, name: String) -> Result<()> {
    DELIVERED.fetch_add(1, Ordering::Relaxed);
    // A forced flush also delivers kernels that have not finished, without their times.
    if record.start == 0 || record.end < record.start {
        return Ok(());
    }
    let mut names = NAMES.lock().map_err(|error| error.to_string())?;
    let next = names.len() as u32;
    if !names.contains_key(&name) {
        capture.journal.write(&Event::TimedName(name.clone()))?;
    }
    capture.journal.write(&Event::Timing(Timing {
        name: *names.entry(name).or_insert(next),
        correlation: record.correlation,
        shape: Shape {
            grid: record.grid,
            block: record.block,
            dynamic_shared_bytes: record.dynamic_shared_bytes,
        },
        nanoseconds: record.end - record.start,
        end: record.end,
        cache_preference: record.cache_config & 0xf,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::{assert_all, offsets, values};

    #[test]
    fn agrees_with_the_headers() {
        assert_all(&[
            offsets!(KernelRecord = "KernelRecord": cache_config = "cacheConfig", start = "start", end = "end",
                grid = "gridX", block = "blockX", dynamic_shared_bytes = "dynamicSharedMemory",
                correlation = "correlationId", name = "name"),
            values!(
                "CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL" = KIND_CONCURRENT_KERNEL,
                "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED" = FLUSH_FORCED
            ),
        ]);
    }
}
