//! What a program can give a launch of the GPU: only some of its SMs, or a part of its L2 cache.

use super::{call, current_device, release};
use crate::{Error, Result};
use cudarc::driver::sys::{self, CUaccessProperty, CUdevResource, CUlimit};
use regtune_core::measure::capture::AccessWindow;
use std::{mem, ptr};

/// A green context.
pub struct Partition {
    green: sys::CUgreenCtx,
    context: sys::CUcontext,
}

/// Lets a split give groups that are smaller than a cluster needs.
const SPLIT_IGNORE_COSCHEDULING: u32 = 1;

impl Partition {
    pub fn new(multiprocessors: u32) -> Result<Self> {
        let device = current_device()?;
        let mut resource = set_apart(device, multiprocessors)?.ok_or(Error::NoPartition(multiprocessors))?;
        let (mut description, mut green, mut context) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        let flags = sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32;
        // SAFETY: the results point to locals, and each call takes what the one before it gave.
        unsafe {
            call!(cuDevResourceGenerateDesc(&mut description, &mut resource, 1))?;
            call!(cuGreenCtxCreate(&mut green, description, device, flags))?;
            call!(cuCtxFromGreenCtx(&mut context, green))?;
        }
        Ok(Self { green, context })
    }

    /// During `work`, the default stream is the partition's.
    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: this value owns the context.
        unsafe { call!(cuCtxPushCurrent_v2(self.context))? };
        let (outcome, mut popped) = (work(), ptr::null_mut());
        // SAFETY: the result points to a local.
        let status = unsafe { call!(cuCtxPopCurrent_v2(&mut popped)) };
        outcome.and_then(|value| status.map(|()| value))
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        // SAFETY: this value owns the context, which is not current.
        release(|| unsafe { call!(cuGreenCtxDestroy(self.green)) });
    }
}

/// The driver rounds a group up, so an odd number of SMs can only be what a split leaves.
fn set_apart(device: sys::CUdevice, wanted: u32) -> Result<Option<CUdevResource>> {
    // SAFETY: zero is a valid resource, and the results point to locals. A resource of this type
    // holds a count of SMs.
    unsafe {
        let count = |resource: &CUdevResource| resource.__bindgen_anon_1.sm.smCount;
        let [mut all, mut group, mut rest]: [CUdevResource; 3] = mem::zeroed();
        call!(cuDeviceGetDevResource(device, &mut all, sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM))?;
        for flags in [0, SPLIT_IGNORE_COSCHEDULING] {
            for least in [wanted, count(&all).saturating_sub(wanted)] {
                let mut groups = 1;
                let split = call!(cuDevSmResourceSplitByCount(
                    &mut group,
                    &mut groups,
                    &all,
                    &mut rest,
                    flags,
                    least
                ));
                if let Some(part) =
                    [group, rest].into_iter().find(|part| split.is_ok() && count(part) == wanted)
                {
                    return Ok(Some(part));
                }
            }
        }
    }
    Ok(None)
}

/// A part of the L2 cache, set aside as long as this value lives.
pub struct PersistingCache {
    bytes_before: usize,
}

const PERSISTING: CUlimit = CUlimit::CU_LIMIT_PERSISTING_L2_CACHE_SIZE;

impl PersistingCache {
    pub fn for_window(window: &AccessWindow) -> Result<Self> {
        let mut bytes_before = 0;
        // SAFETY: the result points to a local.
        unsafe {
            call!(cuCtxGetLimit(&mut bytes_before, PERSISTING))?;
            call!(cuCtxSetLimit(PERSISTING, window.persisting_bytes as usize))?;
        }
        Ok(Self { bytes_before })
    }
}

impl Drop for PersistingCache {
    fn drop(&mut self) {
        // SAFETY: these take only numbers.
        release(|| unsafe {
            call!(cuCtxResetPersistingL2Cache()).and(call!(cuCtxSetLimit(PERSISTING, self.bytes_before)))
        });
    }
}

pub(super) fn access_policy(window: &AccessWindow) -> sys::CUaccessPolicyWindow {
    use CUaccessProperty::*;
    let property = |number: u32| {
        let special = [CU_ACCESS_PROPERTY_STREAMING, CU_ACCESS_PROPERTY_PERSISTING];
        special.into_iter().find(|&own| own as u32 == number).unwrap_or(CU_ACCESS_PROPERTY_NORMAL)
    };
    sys::CUaccessPolicyWindow {
        base_ptr: window.address as *mut _,
        num_bytes: window.bytes as usize,
        hitRatio: window.hit_ratio,
        hitProp: property(window.hit_property),
        missProp: property(window.miss_property),
    }
}
