//! Owning handles over the raw driver API. All of this crate's `unsafe` is under here.

mod allocation;
mod conditions;
mod module;
mod stream;
mod texture;

pub use allocation::{DeviceMemory, HostFlag, Mapping, Pinned, Reservation, copy, download, upload, zero};
pub use conditions::{Partition, PersistingCache};
pub use module::{Function, LaunchShape, Module};
pub use stream::{Event, wait};
pub use texture::{CudaArray, TextureObject};

use crate::{Error, Result};
use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use regtune_core::hardware::arch::{Arch, WARP_SIZE};
use serde::{Deserialize, Serialize};
use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

/// Calls the driver, and turns its status into an error that names the call.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
use call;

/// Freeing waits for the running kernel, so after a hang nothing is freed.
static HUNG: AtomicBool = AtomicBool::new(false);

fn release(free: impl FnOnce() -> Result<()>) {
    if !HUNG.load(Ordering::Relaxed) {
        // It fails only after a fault, when the process is about to end anyway.
        let _ = free();
    }
}

fn check(call: &str, status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory),
        _ => Err(Error::Driver { call: call.into(), code: format!("{status:?}") }),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub name: String,
    pub arch: Arch,
    pub multiprocessors: u32,
    pub l2_bytes: u64,
    /// Tells this GPU, or this MIG instance, from every other on any machine.
    #[serde(skip)]
    pub uuid: String,
}

/// The GPUs that the driver shows, or why there are none.
pub fn devices() -> Result<Vec<DeviceInfo>> {
    // SAFETY: this only tries to load libcuda. cudarc panics on any call without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::NoGpu("no NVIDIA driver was found (libcuda.so.1 does not load)".into()));
    }
    let (mut count, mut version) = (0, 0);
    // SAFETY: the results point to locals.
    let found = unsafe {
        call!(cuInit(0))
            .and_then(|()| call!(cuDeviceGetCount(&mut count)))
            .and_then(|()| call!(cuDriverGetVersion(&mut version)))
    };
    match found {
        Err(error) => Err(Error::NoGpu(format!("the NVIDIA driver shows no usable GPU ({error})"))),
        Ok(()) if count == 0 => Err(Error::NoGpu("the NVIDIA driver shows no GPU".into())),
        Ok(()) if version < 12040 => {
            Err(Error::NoGpu("the NVIDIA driver is older than 550 (CUDA 12.4)".into()))
        }
        Ok(()) => (0..count).map(describe).collect(),
    }
}

/// The newest CUDA that the driver supports, as major and minor version. None without a driver.
pub fn driver_cuda_version() -> Option<(u32, u32)> {
    let mut version = 0;
    // SAFETY: the driver is called only if it loads, and the result points to a local.
    unsafe { sys::is_culib_present() && call!(cuDriverGetVersion(&mut version)).is_ok() }
        .then_some((version as u32 / 1000, version as u32 % 1000 / 10))
}

fn describe(ordinal: i32) -> Result<DeviceInfo> {
    let (mut device, mut name, mut uuid) = (0, [0_u8; 256], sys::CUuuid { bytes: [0; 16] });
    // SAFETY: the results point to locals, and the name's last byte stays NUL.
    unsafe {
        call!(cuDeviceGet(&mut device, ordinal))?;
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        call!(cuDeviceGetUuid_v2(&mut uuid, device))?;
    }
    let attribute = |name| attribute(device, name);
    Ok(DeviceInfo {
        uuid: uuid.bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        arch: Arch::new(
            attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        multiprocessors: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        l2_bytes: attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
    })
}

/// Makes the device's primary context current on this thread, for the rest of the process.
/// Everything else in this module needs it, and works on the default stream.
pub fn enter_context(ordinal: usize) -> Result<DeviceInfo> {
    let info = devices()?
        .into_iter()
        .nth(ordinal)
        .ok_or_else(|| Error::NoGpu(format!("there is no GPU {ordinal}")))?;
    let (mut device, mut context) = (0, ptr::null_mut());
    // SAFETY: the results point to locals, and the context is never released.
    unsafe {
        call!(cuDeviceGet(&mut device, ordinal as i32))?;
        call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        call!(cuCtxSetCurrent(context))?;
    }
    Ok(info)
}

pub fn set_stack_limit(bytes: u64) -> Result<()> {
    // SAFETY: takes only numbers.
    unsafe { call!(cuCtxSetLimit(sys::CUlimit::CU_LIMIT_STACK_SIZE, bytes as usize)) }
}

/// What one SM holds.
pub struct Capacity {
    pub warps: u32,
    pub registers: u32,
    pub shared_bytes: u32,
}

/// Of the current context's GPU.
pub fn capacity() -> Result<Capacity> {
    let device = current_device()?;
    Ok(Capacity {
        warps: attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?
            / WARP_SIZE,
        registers: attribute(
            device,
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR,
        )?,
        shared_bytes: attribute(
            device,
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
        )?,
    })
}

fn current_device() -> Result<sys::CUdevice> {
    let mut device = 0;
    // SAFETY: the result points to a local.
    unsafe { call!(cuCtxGetDevice(&mut device)) }.map(|()| device)
}

fn attribute(device: sys::CUdevice, attribute: CUdevice_attribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: the result points to a local.
    unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value as u32)
}
