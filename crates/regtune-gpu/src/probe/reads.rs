//! Three patterns of reads from a large image, through each of four paths.

use super::bench::{Bench, ensure_right};
use super::scramble;
use crate::Result;
use crate::driver::{self, CudaArray, DeviceMemory, LaunchShape, TextureObject};
use crate::gpu::Cache;
use rayon::prelude::*;
use regtune_core::hardware::probe::{Path, Pattern, Reads};
use regtune_core::measure::capture::{Array, Texture};

/// As in `kernels.cu`.
const SIDE: u32 = 8192;
const READS_PER_THREAD: u32 = 32;

const BYTES: u64 = 4 * SIDE as u64 * SIDE as u64;

/// From `cuda.h`.
const FORMAT_UNSIGNED_32: u32 = 3;
const ADDRESS_CLAMP: u32 = 1;
const READ_AS_INTEGER: u32 = 1;

/// The sum of all that the threads read.
fn expected(pattern: Pattern) -> u32 {
    let read = |own: u32| {
        let noise = scramble(own);
        scramble(match pattern {
            Pattern::Linear => own,
            Pattern::Local2d => {
                (own / SIDE + (noise >> 24 & 15)) % SIDE * SIDE + (own + (noise >> 28)) % SIDE
            }
            Pattern::Random => noise >> 6,
        })
    };
    (0..SIDE * SIDE).into_par_iter().map(read).reduce(|| 0, u32::wrapping_add)
}

fn texture(resource_type: u32, resource: [u64; 5], array: Option<&CudaArray>) -> Result<TextureObject> {
    let mut sampling = [0; 14];
    sampling[..5].copy_from_slice(&[ADDRESS_CLAMP, ADDRESS_CLAMP, ADDRESS_CLAMP, 0, READ_AS_INTEGER]);
    TextureObject::new(
        &Texture { handle: 0, resource_type, resource, sampling: Some(sampling), view: None },
        array,
    )
}

pub fn measure(bench: &Bench) -> Result<Vec<Reads>> {
    let (image, sums) = (DeviceMemory::new(BYTES)?, DeviceMemory::new(BYTES / u64::from(READS_PER_THREAD))?);
    bench
        .kernel("fill")?
        .launch(&LaunchShape::plain([SIDE * SIDE / 256, 1, 1], 256), &[image.address.to_le_bytes()])?;
    let array = Array {
        width: SIDE.into(),
        height: SIDE.into(),
        depth: 0,
        format: FORMAT_UNSIGNED_32,
        channels: 1,
        flags: 0,
    };
    let array = CudaArray::new(array, BYTES)?;
    array.fill_from(image.address)?;
    // The format and the one channel share a word.
    let on_linear = texture(
        Texture::ON_LINEAR,
        [image.address, u64::from(FORMAT_UNSIGNED_32) | 1 << 32, BYTES, 0, 0],
        None,
    )?;
    let on_array = texture(Texture::ON_ARRAY, [0; 5], Some(&array))?;

    let (shape, sum_bytes) =
        (LaunchShape::plain([SIDE / 32, SIDE / 256, 1], 256), BYTES / u64::from(READS_PER_THREAD));
    let mut reads = Vec::new();
    for pattern in Pattern::ALL {
        let total = expected(pattern);
        for (path, source) in
            Path::ALL.into_iter().zip([image.address, image.address, on_linear.handle, on_array.handle])
        {
            let name = format!("read_{}_{}", pattern as u8, path as u8);
            let kernel = bench.kernel(&name)?;
            driver::zero(sums.address, sum_bytes)?;
            let microseconds = bench
                .time(Cache::Cold, || kernel.launch(&shape, &[source, sums.address].map(u64::to_le_bytes)))?;
            let found = driver::download(sums.address, sum_bytes)?;
            ensure_right(
                &name,
                found.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).fold(0, u32::wrapping_add)
                    == total,
            )?;
            reads.push(Reads { pattern, path, gb_per_second: BYTES as f64 / microseconds / 1e3 });
        }
    }
    Ok(reads)
}
