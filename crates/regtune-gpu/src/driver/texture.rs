//! CUDA arrays, and texture and surface objects.
//!
//! A capture holds their descriptors as plain words. Those are laid out here as `cuda.h` has them,
//! because the bindings' own structures have enums, which must not hold a number from a file.

use super::{call, release};
use crate::Result;
use cudarc::driver::sys::{self, CUmemorytype};
use regtune_core::measure::capture::{Array, Texture};
use std::ptr;

#[repr(C)]
struct ArrayDescriptor([u64; 3], [u32; 3]);

#[repr(C)]
struct Resource {
    kind: u32,
    words: [u64; 16],
    flags: u32,
}

#[repr(C)]
struct Sampling([u32; 14], [u32; 12]);

#[repr(C)]
struct View([u64; 6], [u64; 8]);

const _: () = assert!(
    size_of::<ArrayDescriptor>() == size_of::<sys::CUDA_ARRAY3D_DESCRIPTOR>()
        && size_of::<Resource>() == size_of::<sys::CUDA_RESOURCE_DESC>()
        && size_of::<Sampling>() == size_of::<sys::CUDA_TEXTURE_DESC>()
        && size_of::<View>() == size_of::<sys::CUDA_RESOURCE_VIEW_DESC>()
);

pub struct CudaArray {
    handle: sys::CUarray,
    /// Bytes in a row, rows and slices.
    extent: [usize; 3],
}

impl CudaArray {
    pub fn new(Array { width, height, depth, format, channels, flags }: Array, bytes: u64) -> Result<Self> {
        let (descriptor, mut handle) =
            (ArrayDescriptor([width, height, depth], [format, channels, flags]), ptr::null_mut());
        // SAFETY: the result points to a local, and the descriptor has the layout that the driver checks.
        unsafe { call!(cuArray3DCreate_v2(&mut handle, (&raw const descriptor).cast()))? };
        let (rows, slices) = (height.max(1), depth.max(1));
        Ok(Self { handle, extent: [bytes / rows / slices, rows, slices].map(|side| side as usize) })
    }

    pub fn fill_from(&self, linear: u64) -> Result<()> {
        self.copy(linear, [CUmemorytype::CU_MEMORYTYPE_DEVICE, CUmemorytype::CU_MEMORYTYPE_ARRAY])
    }

    pub fn read_into(&self, linear: u64) -> Result<()> {
        self.copy(linear, [CUmemorytype::CU_MEMORYTYPE_ARRAY, CUmemorytype::CU_MEMORYTYPE_DEVICE])
    }

    /// Both sides name both places. Their memory types say which one counts.
    fn copy(&self, linear: u64, [from, to]: [CUmemorytype; 2]) -> Result<()> {
        let [row, rows, slices] = self.extent;
        let copy = sys::CUDA_MEMCPY3D {
            srcXInBytes: 0,
            srcY: 0,
            srcZ: 0,
            srcLOD: 0,
            srcMemoryType: from,
            srcHost: ptr::null(),
            srcDevice: linear,
            srcArray: self.handle,
            reserved0: ptr::null_mut(),
            srcPitch: row,
            srcHeight: rows,
            dstXInBytes: 0,
            dstY: 0,
            dstZ: 0,
            dstLOD: 0,
            dstMemoryType: to,
            dstHost: ptr::null_mut(),
            dstDevice: linear,
            dstArray: self.handle,
            reserved1: ptr::null_mut(),
            dstPitch: row,
            dstHeight: rows,
            WidthInBytes: row,
            Height: rows,
            Depth: slices,
        };
        // SAFETY: both sides are on the device, and the driver checks them.
        unsafe { call!(cuMemcpy3DAsync_v2(&copy, ptr::null_mut())) }
    }
}

impl Drop for CudaArray {
    fn drop(&mut self) {
        // SAFETY: this value owns the array.
        release(|| unsafe { call!(cuArrayDestroy(self.handle)) });
    }
}

pub struct TextureObject {
    pub handle: u64,
    is_surface: bool,
}

impl TextureObject {
    /// `array` takes the place of the one that the texture had in the program.
    pub fn new(texture: &Texture, array: Option<&CudaArray>) -> Result<Self> {
        let mut resource = Resource { kind: texture.resource_type, words: [0; 16], flags: 0 };
        resource.words[..texture.resource.len()].copy_from_slice(&texture.resource);
        resource.words[0] = array.map_or(resource.words[0], |array| array.handle as u64);
        let (resource, view) = ((&raw const resource).cast(), texture.view.map(|words| View(words, [0; 8])));
        let (view, mut handle) = (view.as_ref().map_or(ptr::null(), ptr::from_ref).cast(), 0);
        // SAFETY: the result points to a local, and each descriptor has the layout that the driver
        // checks. A manifest is valid only if every resource that is a handle has its array.
        unsafe {
            match texture.sampling.map(|words| Sampling(words, [0; 12])) {
                Some(sampling) => {
                    call!(cuTexObjectCreate(&mut handle, resource, (&raw const sampling).cast(), view))
                }
                None => call!(cuSurfObjectCreate(&mut handle, resource)),
            }?
        };
        Ok(Self { handle, is_surface: texture.sampling.is_none() })
    }
}

impl Drop for TextureObject {
    fn drop(&mut self) {
        // SAFETY: this value owns the object.
        release(|| unsafe {
            if self.is_surface {
                call!(cuSurfObjectDestroy(self.handle))
            } else {
                call!(cuTexObjectDestroy(self.handle))
            }
        });
    }
}
