//! One view of the driver's ways to launch a kernel: three calls, and a node of a graph.

use super::Result;
use super::driver::Handle;
use crate::records::{Attributes, Shape, Window};
use std::ffi::c_void;
use std::{ptr, slice};

/// The parameters of `cuLaunchCooperativeKernel`. Those of `cuLaunchKernel` add one pointer.
#[repr(C)]
struct Parameters {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    stream: Handle,
    arguments: *const *const u8,
}

#[repr(C)]
struct PlainParameters {
    common: Parameters,
    extra: *const usize,
}

#[repr(C)]
struct ExtendedParameters {
    config: *const Config,
    function: Handle,
    arguments: *const *const u8,
    extra: *const usize,
}

/// `CUDA_KERNEL_NODE_PARAMS`, in its second and third versions.
#[derive(Default)]
#[repr(C)]
pub struct NodeParameters {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    arguments: *const *const u8,
    extra: *const usize,
    /// Stands in for a function of 0.
    kernel: Handle,
    _context: Handle,
}

impl NodeParameters {
    pub fn one_block(function: Handle, threads: u32, arguments: &[*const u8]) -> Self {
        let (grid, block) = ([1, 1, 1], [threads, 1, 1]);
        Self { function, grid, block, arguments: arguments.as_ptr(), ..Self::default() }
    }
}

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    grid: [u32; 3],
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: u32,
    _padding: u32,
    value: [u32; 16],
}

pub const ATTRIBUTE_ACCESS_WINDOW: u32 = 1;
const ATTRIBUTE_COOPERATIVE: u32 = 2;
const ATTRIBUTE_CLUSTER_DIMENSION: u32 = 4;
const ATTRIBUTE_PREFERRED_CARVEOUT: u32 = 14;
/// Those that a graph's node has only where they were set.
pub const NODE_ATTRIBUTES: [u32; 3] =
    [ATTRIBUTE_ACCESS_WINDOW, ATTRIBUTE_COOPERATIVE, ATTRIBUTE_CLUSTER_DIMENSION];

pub fn note_attribute(attributes: &mut Attributes, id: u32, value: &[u32; 16]) {
    match id {
        ATTRIBUTE_ACCESS_WINDOW => {
            let wide = |at: usize| u64::from(value[at]) | u64::from(value[at + 1]) << 32;
            let window = Window {
                address: wide(0),
                bytes: wide(2),
                hit_ratio_bits: value[4],
                hit_property: value[5],
                miss_property: value[6],
                persisting_bytes: 0,
            };
            attributes.window = Some(window).filter(|own| own.bytes > 0)
        }
        ATTRIBUTE_COOPERATIVE => attributes.cooperative = value[0] != 0,
        ATTRIBUTE_CLUSTER_DIMENSION => {
            attributes.cluster = Some([value[0], value[1], value[2]]).filter(|sides| !sides.contains(&0))
        }
        ATTRIBUTE_PREFERRED_CARVEOUT => {
            attributes.carveout_percent = Some(value[0]).filter(|&percent| percent <= 100)
        }
        _ => {}
    }
}

const EXTRA_END: usize = 0;
const EXTRA_BUFFER_POINTER: usize = 1;
const EXTRA_BUFFER_SIZE: usize = 2;

/// A launch that the program is making. Its pointers are valid during the callback only.
pub struct LaunchCall {
    pub handle: Handle,
    pub stream: Handle,
    pub shape: Shape,
    pub attributes: Attributes,
    arguments: *const *const u8,
    extra: *const usize,
}

impl LaunchCall {
    /// # Safety
    /// `parameters` are those of `cuLaunchCooperativeKernel`, or start like them.
    pub unsafe fn cooperative(parameters: *const c_void) -> Option<Self> {
        // SAFETY: the caller's promise.
        let &Parameters { function, grid, block, dynamic_shared_bytes, stream, arguments } =
            unsafe { parameters.cast::<Parameters>().as_ref()? };
        let attributes = Attributes { cooperative: true, ..Attributes::default() };
        Some(Self {
            handle: function,
            stream,
            shape: Shape { grid, block, dynamic_shared_bytes },
            attributes,
            arguments,
            extra: ptr::null(),
        })
    }

    /// # Safety
    /// `parameters` are those of `cuLaunchKernel`.
    pub unsafe fn plain(parameters: *const c_void) -> Option<Self> {
        // SAFETY: the caller's promise.
        let (common, extra) =
            unsafe { (Self::cooperative(parameters)?, (*parameters.cast::<PlainParameters>()).extra) };
        Some(Self { attributes: Attributes::default(), extra, ..common })
    }

    /// # Safety
    /// `parameters` are those of `cuLaunchKernelEx`.
    pub unsafe fn extended(parameters: *const c_void) -> Option<Self> {
        // SAFETY: the caller's promise.
        let call = unsafe { parameters.cast::<ExtendedParameters>().as_ref()? };
        // SAFETY: the driver is about to read the same configuration.
        let config = unsafe { call.config.as_ref()? };
        let mut attributes = Attributes::default();
        for index in 0..config.attribute_count as usize {
            // SAFETY: the configuration gives the length of its list.
            let Attribute { id, value, .. } =
                unsafe { config.attributes.as_ref().map(|_| &*config.attributes.add(index))? };
            note_attribute(&mut attributes, *id, value);
        }
        let shape = Shape {
            grid: config.grid,
            block: config.block,
            dynamic_shared_bytes: config.dynamic_shared_bytes,
        };
        Some(Self {
            handle: call.function,
            stream: config.stream,
            shape,
            attributes,
            arguments: call.arguments,
            extra: call.extra,
        })
    }

    /// # Safety
    /// The driver gave `node`, or has just accepted it.
    pub unsafe fn of_node(node: &NodeParameters) -> Self {
        let &NodeParameters { function, grid, block, dynamic_shared_bytes, arguments, extra, kernel, .. } =
            node;
        Self {
            handle: if function == 0 { kernel } else { function },
            stream: 0,
            shape: Shape { grid, block, dynamic_shared_bytes },
            attributes: Attributes::default(),
            arguments,
            extra,
        }
    }

    /// The bytes of each argument, given the offset and size of each of the kernel's parameters.
    pub fn arguments(&self, parameters: &[(usize, usize)]) -> Result<Vec<Vec<u8>>> {
        let argument = |(index, &(offset, size)): (usize, &(usize, usize))| {
            if self.arguments.is_null() {
                return self.packed_arguments()?.get(offset..offset + size).map(<[u8]>::to_vec);
            }
            // SAFETY: the driver is about to read one pointer for each parameter, and `size` bytes there.
            Some(unsafe { slice::from_raw_parts(*self.arguments.add(index), size) }.to_vec())
        };
        let arguments = parameters.iter().enumerate().map(argument).collect::<Option<_>>();
        arguments.ok_or_else(|| "the launch passes fewer arguments than the kernel takes".into())
    }

    fn packed_arguments(&self) -> Option<&[u8]> {
        let (mut entry, mut buffer, mut bytes) = (self.extra, None, None);
        // SAFETY: `extra` is null or a list of (name, value) pairs that ends with EXTRA_END, and
        // the size is that of the buffer.
        unsafe {
            while *entry.as_ref()? != EXTRA_END {
                match *entry {
                    EXTRA_BUFFER_POINTER => buffer = Some(*entry.add(1) as *const u8),
                    EXTRA_BUFFER_SIZE => bytes = (*entry.add(1) as *const usize).as_ref().copied(),
                    _ => {}
                }
                entry = entry.add(2);
            }
            Some(slice::from_raw_parts(buffer.filter(|buffer| !buffer.is_null())?, bytes?))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::{assert_all, offsets, since, values};

    #[test]
    fn agrees_with_the_headers() {
        assert_all(&[
            offsets!(Parameters = "cuLaunchCooperativeKernel_params": function = "f", grid = "gridDimX",
                block = "blockDimX", dynamic_shared_bytes = "sharedMemBytes", stream = "hStream",
                arguments = "kernelParams"),
            offsets!(PlainParameters = "cuLaunchKernel_params": common.function = "f", common.grid = "gridDimX",
                common.block = "blockDimX", common.dynamic_shared_bytes = "sharedMemBytes",
                common.stream = "hStream", common.arguments = "kernelParams", extra = "extra"),
            offsets!(ExtendedParameters = "cuLaunchKernelEx_params": config = "config", function = "f",
                arguments = "kernelParams", extra = "extra"),
            offsets!(NodeParameters = "CUDA_KERNEL_NODE_PARAMS_v2": function = "func", grid = "gridDimX",
                block = "blockDimX", dynamic_shared_bytes = "sharedMemBytes", arguments = "kernelParams",
                extra = "extra", kernel = "kern"),
            offsets!(NodeParameters = "CUDA_KERNEL_NODE_PARAMS_v3": function = "func", grid = "gridDimX",
                block = "blockDimX", dynamic_shared_bytes = "sharedMemBytes", arguments = "kernelParams",
                extra = "extra", kernel = "kern"),
            offsets!(Config = "CUlaunchConfig": grid = "gridDimX", block = "blockDimX",
                dynamic_shared_bytes = "sharedMemBytes", stream = "hStream", attributes = "attrs",
                attribute_count = "numAttrs"),
            offsets!(Attribute = "CUlaunchAttribute": id = "id", value = "value"),
            values!(
                "sizeof(CUlaunchAttribute)" = size_of::<Attribute>(),
                "CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW" = ATTRIBUTE_ACCESS_WINDOW,
                "offsetof(CUaccessPolicyWindow, num_bytes)" = 8,
                "offsetof(CUaccessPolicyWindow, hitRatio)" = 16,
                "offsetof(CUaccessPolicyWindow, hitProp)" = 20,
                "offsetof(CUaccessPolicyWindow, missProp)" = 24,
                "CU_LAUNCH_ATTRIBUTE_COOPERATIVE" = ATTRIBUTE_COOPERATIVE,
                "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION" = ATTRIBUTE_CLUSTER_DIMENSION,
                "CU_LAUNCH_PARAM_END_AS_INT" = EXTRA_END,
                "CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT" = EXTRA_BUFFER_POINTER,
                "CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT" = EXTRA_BUFFER_SIZE,
            ),
            since(
                12_050,
                values!(
                    "CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT" = ATTRIBUTE_PREFERRED_CARVEOUT
                ),
            ),
        ]);
    }
}
