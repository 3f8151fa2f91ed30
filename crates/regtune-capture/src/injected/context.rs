//! The context and the stream that a launch runs in, which need not be the calling thread's.

use super::Result;
use super::driver::{Driver, Handle, query};
use super::launch::{ATTRIBUTE_ACCESS_WINDOW, note_attribute};
use super::system::{Library, function_table};
use crate::records::Attributes;
use std::ffi::{c_int, c_void};

function_table!(Functions {
    fn cuCtxGetCurrent(*mut Handle);
    fn cuCtxPushCurrent_v2(Handle);
    fn cuCtxPopCurrent_v2(*mut Handle);
    fn cuCtxGetDevResource(Handle, *mut Resource, c_int);
    fn cuDevicePrimaryCtxGetState(c_int, *mut u32, *mut c_int);
    fn cuStreamGetCtx(Handle, *mut Handle);
    fn cuStreamGetAttribute(Handle, u32, *mut [u32; 16]);
    fn cuStreamIsCapturing(Handle, *mut u32);
});

/// This and the lower handles stand for a default stream of the current context.
const STREAM_PER_THREAD: Handle = 2;
const CAPTURE_STATUS_NONE: u32 = 0;
const RESOURCE_SM: c_int = 1;
const LIMIT_PERSISTING_L2: c_int = 6;

/// `CUdevResource`.
#[derive(Default)]
#[repr(C)]
pub struct Resource {
    _kind_and_padding: [u64; 12],
    multiprocessors: u32,
    _rest: [u32; 11],
}

pub struct Contexts(Functions);

/// Gives the thread its own context back when it is dropped.
pub struct Entered<'a>(&'a Functions);

impl Contexts {
    pub fn load(library: &Library) -> Result<Self> {
        Functions::bind(library).map(Self)
    }
}

impl Driver {
    /// Makes the stream's context current, if it is another one.
    pub fn enter_context_of(&self, stream: Handle) -> Option<Entered<'_>> {
        if stream <= STREAM_PER_THREAD {
            return None;
        }
        let (api, mut own) = (&self.contexts.0, 0);
        // SAFETY: the result points to a local, and the driver is about to use the same stream.
        let status = unsafe { (api.cuStreamGetCtx)(stream, &mut own) };
        if status != 0 || query!(self, api, cuCtxGetCurrent()) == Ok(own) {
            return None;
        }
        // SAFETY: the driver has just given this context.
        let status = unsafe { (api.cuCtxPushCurrent_v2)(own) };
        (status == 0).then(|| Entered(api))
    }

    /// Whether work for this stream goes into a graph.
    pub fn is_capturing(&self, stream: Handle) -> bool {
        // The only default stream that can be captured is the thread's own.
        let stream = if stream == 0 { STREAM_PER_THREAD } else { stream };
        let mut capture = CAPTURE_STATUS_NONE;
        // SAFETY: the result points to a local, and the stream is one that the program passes.
        unsafe { (self.contexts.0.cuStreamIsCapturing)(stream, &mut capture) };
        capture != CAPTURE_STATUS_NONE
    }

    pub fn has_primary_context(&self, device: c_int) -> bool {
        let (mut flags, mut is_active) = (0, 0);
        // SAFETY: the results point to locals.
        unsafe { (self.contexts.0.cuDevicePrimaryCtxGetState)(device, &mut flags, &mut is_active) };
        is_active != 0
    }

    /// A launch's own window wins over its stream's.
    pub fn note_window_of(&self, stream: Handle, attributes: &mut Attributes) {
        let mut value = [0; 16];
        // SAFETY: the result points to a local, and the driver is about to use the same stream.
        let status =
            unsafe { (self.contexts.0.cuStreamGetAttribute)(stream, ATTRIBUTE_ACCESS_WINDOW, &mut value) };
        if status == 0 && attributes.window.is_none() {
            note_attribute(attributes, ATTRIBUTE_ACCESS_WINDOW, &value);
        }
    }

    /// Notes what the current context has of the GPU.
    pub fn note_context(&self, attributes: &mut Attributes) -> Result<()> {
        if let Some(window) = &mut attributes.window {
            window.persisting_bytes = self.limit(LIMIT_PERSISTING_L2)? as u64;
        }
        let (api, mut resource) = (&self.contexts.0, Resource::default());
        let context = query!(self, api, cuCtxGetCurrent())?;
        // SAFETY: the result points to a local. A GPU that has no green contexts gives an error.
        let status = unsafe { (api.cuCtxGetDevResource)(context, &mut resource, RESOURCE_SM) };
        if status == 0 && resource.multiprocessors < self.multiprocessors()? {
            attributes.multiprocessors = Some(resource.multiprocessors);
        }
        Ok(())
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        let mut popped = 0;
        // SAFETY: the result points to a local, and this value stands for one push.
        unsafe { (self.0.cuCtxPopCurrent_v2)(&mut popped) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::{assert_all, offsets, values};

    #[test]
    fn agrees_with_the_headers() {
        assert_all(&[
            Functions::signatures(),
            offsets!(Resource = "CUdevResource": multiprocessors = "sm.smCount"),
            values!(
                "CU_STREAM_CAPTURE_STATUS_NONE" = CAPTURE_STATUS_NONE,
                "CU_DEV_RESOURCE_TYPE_SM" = RESOURCE_SM,
                "CU_LIMIT_PERSISTING_L2_CACHE_SIZE" = LIMIT_PERSISTING_L2,
            ),
        ]);
    }
}
