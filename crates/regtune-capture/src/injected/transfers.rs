//! Notes the data that copies bring to the host, so that two runs of a program can be compared.

use super::driver::{Handle, Home, MEMORY_TYPE_HOST};
use super::{Capture, Result, with_capture};
use crate::digest::digest;
use crate::records::{Event, Transfer};
use std::ffi::c_void;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering};

/// Small copies are noted only up to the first number, and all others up to the second.
const MOST_SMALL: u64 = 20_000;
const MOST: u64 = 100_000;
const SMALL_BYTES: usize = 4096;
const SAMPLE_WORDS: usize = 32;

const STREAM_PER_THREAD: Handle = 2;
const MEMORY_TYPE_UNIFIED: u32 = 4;

static NOTED: AtomicU64 = AtomicU64::new(0);

/// How a call's parameters describe a copy.
#[derive(Clone, Copy, PartialEq)]
pub struct Form {
    dimensions: u8,
    /// Its last parameter is a stream.
    is_async: bool,
    has_stream_per_thread: bool,
}

/// The 8-byte words of `CUDA_MEMCPY2D` and `CUDA_MEMCPY3D` that say where data goes.
struct Layout {
    source_type: usize,
    x: usize,
    memory_type: usize,
    pitch: usize,
    width: usize,
}

const PLANE: Layout = Layout { source_type: 2, x: 7, memory_type: 9, pitch: 13, width: 14 };
const VOLUME: Layout = Layout { source_type: 4, x: 11, memory_type: 15, pitch: 20, width: 22 };

/// Rows of host memory.
struct Destination {
    number: u64,
    start: usize,
    /// In bytes, rows and layers.
    size: [usize; 3],
    row_pitch: usize,
    layer_pitch: usize,
}

impl Form {
    pub fn of_call(name: &str) -> Option<Self> {
        let plain = name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let dimensions = match plain {
            "cuMemcpy" | "cuMemcpyAsync" | "cuMemcpyDtoH_v2" | "cuMemcpyDtoHAsync_v2" => 1,
            "cuMemcpy2D_v2" | "cuMemcpy2DUnaligned_v2" | "cuMemcpy2DAsync_v2" => 2,
            "cuMemcpy3D_v2" | "cuMemcpy3DAsync_v2" => 3,
            _ => return None,
        };
        Some(Self { dimensions, is_async: plain.contains("Async"), has_stream_per_thread: plain != name })
    }
}

/// # Safety
/// `parameters` are those of a call of this form, which has succeeded.
pub unsafe fn after_copy(capture: &Capture, form: Form, parameters: *const usize) -> Result<()> {
    // SAFETY: the caller's promise. The tests check the positions against the headers.
    let Some(mut destination) = (unsafe { destination(capture, form, parameters) }) else { return Ok(()) };
    let noted = NOTED.load(Ordering::Relaxed);
    let is_small = destination.size.iter().product::<usize>() < SMALL_BYTES;
    let mut is_in_graph = false;
    capture.watcher.with(|state| is_in_graph = form.is_async && state.open_graphs > 0)?;
    if is_in_graph || noted >= if is_small { MOST_SMALL } else { MOST } || destination.size.contains(&0) {
        return Ok(());
    }
    destination.number = NOTED.fetch_add(1, Ordering::Relaxed);
    // A copy to pageable memory is complete when its call returns.
    if !form.is_async || capture.driver.home_of(destination.start as u64).is_none() {
        // SAFETY: the driver has just written these rows.
        return capture.journal.write(&Event::Transfer(unsafe { destination.read() }));
    }
    // SAFETY: an asynchronous call ends with its stream.
    let stream = match unsafe { *parameters.add(if form.dimensions == 1 { 3 } else { 1 }) } {
        0 if form.has_stream_per_thread => STREAM_PER_THREAD,
        stream => stream,
    };
    capture.driver.call_in_stream(stream, on_arrival, Box::into_raw(Box::new(destination)).cast())
}

/// The stream waits for this, so the program cannot know yet that its copy is done.
unsafe extern "C" fn on_arrival(destination: *mut c_void) {
    // SAFETY: it is the box of `after_copy`, and the driver has just written its rows.
    let transfer = unsafe { Box::from_raw(destination.cast::<Destination>()).read() };
    with_capture(|capture| capture.journal.write(&Event::Transfer(transfer)));
}

/// None unless the copy goes from a GPU to the host.
///
/// # Safety
/// As for [`after_copy`].
unsafe fn destination(capture: &Capture, form: Form, parameters: *const usize) -> Option<Destination> {
    let is_on_host =
        |address: usize| matches!(capture.driver.home_of(address as u64), None | Some(Home::Host));
    if form.dimensions == 1 {
        // SAFETY: these calls start with a destination, a source and a size.
        let [start, source, bytes] = unsafe { *parameters.cast() };
        let destination = Destination { number: 0, start, size: [bytes, 1, 1], row_pitch: 0, layer_pitch: 0 };
        return (is_on_host(start) && !is_on_host(source)).then_some(destination);
    }
    let (layout, is_volume) = if form.dimensions == 3 { (VOLUME, true) } else { (PLANE, false) };
    // SAFETY: these calls start with a pointer to their structure, which has every word of its layout.
    let word = |index: usize| unsafe { *(*parameters as *const usize).add(index) };
    // A memory type is followed by the address for the host, and then by that for the others.
    let host_address = |memory_type: usize| match word(memory_type) as u32 {
        MEMORY_TYPE_HOST => Some(word(memory_type + 1)),
        MEMORY_TYPE_UNIFIED => Some(word(memory_type + 2)).filter(|&address| is_on_host(address)),
        _ => None,
    };
    let base = host_address(layout.memory_type).filter(|_| host_address(layout.source_type).is_none())?;
    let row_pitch = word(layout.pitch);
    let (layer_pitch, first_layer, layers) = if is_volume {
        (row_pitch * word(layout.pitch + 1), word(layout.x + 2), word(layout.width + 2))
    } else {
        (0, 0, 1)
    };
    let start = base + word(layout.x) + word(layout.x + 1) * row_pitch + first_layer * layer_pitch;
    Some(Destination {
        number: 0,
        start,
        size: [word(layout.width), word(layout.width + 1), layers],
        row_pitch,
        layer_pitch,
    })
}

impl Destination {
    /// # Safety
    /// Its rows can be read.
    unsafe fn read(&self) -> Transfer {
        let [width, rows, layers] = self.size;
        let row = |index: usize| {
            let start = self.start + index / rows * self.layer_pitch + index % rows * self.row_pitch;
            // SAFETY: the caller's promise.
            unsafe { slice::from_raw_parts(start as *const u8, width) }
        };
        let digests: Vec<u8> =
            (0..rows * layers).flat_map(|index| digest(row(index)).to_le_bytes()).collect();
        let sample = sample_of(row(rows * layers / 2));
        Transfer {
            number: self.number,
            bytes: (width * rows * layers) as u64,
            digest: digest(&digests),
            sample,
        }
    }
}

/// One word from each stretch. An even stride would meet the same column of a matrix each time.
fn sample_of(bytes: &[u8]) -> Vec<u8> {
    const SCATTER: usize = 2_654_435_761;
    let stretch = bytes.len().div_ceil(8).div_ceil(SAMPLE_WORDS);
    let words = bytes.chunks(8 * stretch).enumerate().map(|(index, part)| {
        let mut words = part.chunks(8);
        words.nth(index * SCATTER % words.len()).unwrap_or_default()
    });
    words.flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::assert_all;

    #[test]
    fn a_sample_meets_many_columns() {
        let matrix: Vec<u8> = (0..256 * 256).flat_map(|index| [index as u8; 8]).collect();
        let columns = std::collections::BTreeSet::from_iter(sample_of(&matrix));
        assert_eq!(columns.len(), SAMPLE_WORDS);
        assert_eq!(sample_of(&[1, 2, 3]), [1, 2, 3]);
    }

    #[test]
    fn agrees_with_the_headers() {
        let mut claims = vec![format!("CU_MEMORYTYPE_UNIFIED == {MEMORY_TYPE_UNIFIED}")];
        let mut follow = |structure: &str, first: usize, fields: &str| {
            for (index, field) in fields.split(' ').enumerate() {
                claims.push(format!("offsetof({structure}, {field}) == {}", 8 * (first + index)));
            }
        };
        for (structure, layout) in [("CUDA_MEMCPY2D", PLANE), ("CUDA_MEMCPY3D", VOLUME)] {
            follow(structure, layout.source_type, "srcMemoryType srcHost srcDevice");
            follow(structure, layout.memory_type, "dstMemoryType dstHost dstDevice");
            follow(structure, layout.x, "dstXInBytes dstY");
            follow(structure, layout.pitch, "dstPitch");
            follow(structure, layout.width, "WidthInBytes Height");
        }
        follow("CUDA_MEMCPY3D", VOLUME.x + 2, "dstZ");
        follow("CUDA_MEMCPY3D", VOLUME.pitch + 1, "dstHeight");
        follow("CUDA_MEMCPY3D", VOLUME.width + 2, "Depth");
        follow("cuMemcpyAsync_params", 0, "dst src ByteCount hStream");
        follow("cuMemcpyDtoHAsync_v2_params", 0, "dstHost srcDevice ByteCount hStream");
        follow("cuMemcpy2DAsync_v2_params", 0, "pCopy hStream");
        follow("cuMemcpy3DAsync_v2_params", 0, "pCopy hStream");
        assert_all(&[claims]);
    }
}
