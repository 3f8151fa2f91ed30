//! Memory on the device, and copies to and from it.

use super::{call, current_device, release};
use crate::Result;
use cudarc::driver::sys;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{mem, ptr};

pub struct DeviceMemory {
    pub address: u64,
}

impl DeviceMemory {
    pub fn new(bytes: u64) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the result points to a local.
        unsafe { call!(cuMemAlloc_v2(&mut address, bytes.max(1) as usize)) }.map(|()| Self { address })
    }

    pub fn zeroed(bytes: u64) -> Result<Self> {
        let memory = Self::new(bytes)?;
        zero(memory.address, bytes).map(|()| memory)
    }

    pub fn holding(words: &[u64]) -> Result<Self> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let memory = Self::new(bytes.len() as u64)?;
        upload(memory.address, &bytes).map(|()| memory)
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: this value owns the allocation.
        release(|| unsafe { call!(cuMemFree_v2(self.address)) });
    }
}

pub fn upload(to: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: the driver reads `bytes` before it returns, and checks the device range.
    unsafe { call!(cuMemcpyHtoD_v2(to, bytes.as_ptr().cast(), bytes.len())) }
}

pub fn download(from: u64, bytes: u64) -> Result<Vec<u8>> {
    let mut host = vec![0_u8; bytes as usize];
    // SAFETY: the driver fills `host` before it returns, and checks the device range.
    unsafe { call!(cuMemcpyDtoH_v2(host.as_mut_ptr().cast(), from, host.len())) }.map(|()| host)
}

pub fn copy(to: u64, from: u64, bytes: u64) -> Result<()> {
    // SAFETY: both ranges are on the device, and the driver checks them.
    unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, bytes as usize, ptr::null_mut())) }
}

pub fn zero(address: u64, bytes: u64) -> Result<()> {
    // SAFETY: the range is on the device, and the driver checks it.
    unsafe { call!(cuMemsetD8Async(address, 0, bytes as usize, ptr::null_mut())) }
}

/// Page-locked host memory, which the driver copies several times as fast as other memory.
pub struct Pinned {
    start: *mut u8,
    length: usize,
}

impl Pinned {
    pub fn new(length: usize) -> Result<Self> {
        let mut start = ptr::null_mut();
        // SAFETY: the result points to a local, and then to `length` bytes.
        unsafe {
            call!(cuMemHostAlloc(&mut start, length, 0))?;
            start.cast::<u8>().write_bytes(0, length);
        }
        Ok(Self { start: start.cast(), length })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: this value owns the memory, which was initialised.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: this value owns the memory.
        release(|| unsafe { call!(cuMemFreeHost(self.start.cast())) });
    }
}

/// A word of host memory that a running kernel can watch. It lasts as long as the process.
pub struct HostFlag {
    word: &'static AtomicU32,
    pub device_address: u64,
}

impl HostFlag {
    pub fn new() -> Result<Self> {
        let (mut host, mut device_address) = (ptr::null_mut(), 0);
        // SAFETY: the results point to locals. The memory is page-aligned, is written before it is
        // borrowed, and is never freed.
        unsafe {
            call!(cuMemHostAlloc(&mut host, size_of::<u32>(), sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            call!(cuMemHostGetDevicePointer_v2(&mut device_address, host, 0))?;
            host.cast::<u32>().write(0);
            Ok(Self { word: AtomicU32::from_ptr(host.cast()), device_address })
        }
    }

    pub fn get(&self) -> u32 {
        self.word.load(Ordering::SeqCst)
    }

    pub fn set(&self, value: u32) {
        self.word.store(value, Ordering::SeqCst);
    }
}

/// A range of device addresses, held until the process ends.
pub struct Reservation;

impl Reservation {
    /// The driver honours the address only for whole units of this size.
    pub const UNIT: u64 = 32 << 20;

    /// Says whether the range was free. Its address is only a hint to the driver.
    pub fn claim(range: &Range<u64>) -> Result<bool> {
        let (mut address, bytes) = (0, (range.end - range.start) as usize);
        // SAFETY: the result points to a local. A range that is given elsewhere is not used.
        unsafe {
            call!(cuMemAddressReserve(&mut address, bytes, 0, range.start, 0))?;
            if address != range.start {
                call!(cuMemAddressFree(address, bytes))?;
            }
        }
        Ok(address == range.start)
    }
}

/// Memory at reserved addresses, on the device or in the host.
pub struct Mapping(Range<u64>);

impl Mapping {
    /// The allocation granularity of every GPU that supports mapping.
    pub const UNIT: u64 = 2 << 20;

    pub fn new(range: Range<u64>, in_host: bool) -> Result<Self> {
        let (bytes, mut handle, device) = ((range.end - range.start) as usize, 0, current_device()?);
        // SAFETY: zero is a valid value for every field of both structs, and the results point to
        // locals. The mapping keeps the memory alive after its handle is released.
        unsafe {
            let mut properties: sys::CUmemAllocationProp = mem::zeroed();
            properties.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            let location =
                sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: device };
            properties.location = location;
            if in_host {
                // The node is -1 on a machine that has only one.
                let mut node = 0;
                call!(cuDeviceGetAttribute(
                    &mut node,
                    sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID,
                    device
                ))?;
                properties.location = sys::CUmemLocation {
                    type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_HOST_NUMA,
                    id: node.max(0),
                };
            }
            call!(cuMemCreate(&mut handle, bytes, &properties, 0))?;
            let mapped = call!(cuMemMap(range.start, bytes, 0, handle, 0));
            call!(cuMemRelease(handle)).and(mapped)?;
            let mapping = Self(range);
            let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
            call!(cuMemSetAccess(mapping.0.start, bytes, &sys::CUmemAccessDesc { location, flags }, 1))?;
            zero(mapping.0.start, bytes as u64).map(|()| mapping)
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping, and no work that uses it is left after the wait.
        release(|| unsafe {
            call!(cuCtxSynchronize())
                .and_then(|()| call!(cuMemUnmap(self.0.start, (self.0.end - self.0.start) as usize)))
        });
    }
}
