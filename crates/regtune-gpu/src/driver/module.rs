//! Loaded code, and launches of it.

use super::{call, conditions, release};
use crate::{Error, Result};
use cudarc::driver::sys::{self, CUfunction_attribute as Attribute, CUlaunchAttributeID as LaunchAttribute};
use regtune_core::hardware::shape::Dim3;
use regtune_core::measure::capture::AccessWindow;
use std::ffi::{CString, c_void};
use std::rc::Rc;
use std::{mem, ptr};

pub struct Module(sys::CUmodule);

pub struct Function {
    handle: sys::CUfunction,
    parameter_sizes: Vec<usize>,
    _keeps_loaded: Rc<Module>,
}

#[derive(Clone, Copy)]
pub struct LaunchShape {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_bytes: u32,
    pub cooperative: bool,
    pub cluster: Option<Dim3>,
    pub window: Option<AccessWindow>,
}

impl LaunchShape {
    pub fn plain(grid: [u32; 3], threads: u32) -> Self {
        Self {
            grid: grid.into(),
            block: [threads, 1, 1].into(),
            dynamic_shared_bytes: 0,
            cooperative: false,
            cluster: None,
            window: None,
        }
    }
}

fn c_name(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| Error::Capture(format!("{name:?} is not a symbol")))
}

impl Module {
    /// Loads a fatbin, a cubin or PTX.
    pub fn load(image: &[u8]) -> Result<Rc<Self>> {
        let terminated = [image, &[0]].concat();
        let mut module = ptr::null_mut();
        // SAFETY: PTX ends in NUL. Binary images give their own length, and come whole from ptxas
        // or from a capture whose digests were checked.
        unsafe { call!(cuModuleLoadData(&mut module, terminated.as_ptr().cast())) }
            .map(|()| Rc::new(Self(module)))
    }

    pub fn function(self: &Rc<Self>, name: &str) -> Result<Function> {
        let mut handle = ptr::null_mut();
        // SAFETY: the result points to a local, and the name ends in NUL.
        unsafe { call!(cuModuleGetFunction(&mut handle, self.0, c_name(name)?.as_ptr()))? };
        let parameter_size = |index| {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the results point to locals. An error marks the end of the list.
            unsafe { call!(cuFuncGetParamInfo(handle, index, &mut offset, &mut size)) }.ok().map(|()| size)
        };
        Ok(Function {
            handle,
            parameter_sizes: (0..).map_while(parameter_size).collect(),
            _keeps_loaded: self.clone(),
        })
    }

    /// The address of a variable, if this module has it with this size.
    pub fn variable(&self, name: &str, bytes: u64) -> Option<u64> {
        let (mut address, mut size) = (0, 0);
        // SAFETY: the results point to locals, and the name ends in NUL.
        unsafe {
            call!(cuModuleGetGlobal_v2(&mut address, &mut size, self.0, c_name(name).ok()?.as_ptr())).ok()?
        };
        (size as u64 == bytes).then_some(address)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every function of the module holds it alive, so none is left.
        release(|| unsafe { call!(cuModuleUnload(self.0)) });
    }
}

impl Function {
    fn set(&self, attribute: Attribute, value: u32) -> Result<()> {
        // SAFETY: the module is loaded.
        unsafe { call!(cuFuncSetAttribute(self.handle, attribute, value as i32)) }
    }

    /// Opts in to whatever `shape` needs beyond the defaults.
    pub fn allow(&self, shape: &LaunchShape) -> Result<()> {
        const PORTABLE_CLUSTER_BLOCKS: u64 = 8;
        if shape.dynamic_shared_bytes > 0 {
            self.set(Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shape.dynamic_shared_bytes)?;
        }
        if shape.cluster.is_some_and(|cluster| cluster.volume() > PORTABLE_CLUSTER_BLOCKS) {
            self.set(Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
        }
        Ok(())
    }

    /// How many blocks of this shape an SM can hold.
    pub fn resident_blocks(&self, shape: &LaunchShape) -> Result<u32> {
        let (mut blocks, threads) = (0, shape.block.volume() as i32);
        let shared = shape.dynamic_shared_bytes as usize;
        // SAFETY: the result points to a local, and the module is loaded.
        unsafe {
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, self.handle, threads, shared))
        }
        .map(|()| blocks as u32)
    }

    pub fn prefer_carveout(&self, percent: u32) -> Result<()> {
        self.set(Attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, percent)
    }

    /// Queues the kernel. What it does to device memory is the caller's affair; it cannot reach ours.
    pub fn launch(&self, shape: &LaunchShape, arguments: &[impl AsRef<[u8]>]) -> Result<()> {
        if !arguments.iter().map(|argument| argument.as_ref().len()).eq(self.parameter_sizes.iter().copied())
        {
            return Err(Error::Capture("the recorded arguments do not match the kernel's parameters".into()));
        }
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|argument| argument.as_ref().as_ptr().cast_mut().cast()).collect();
        let attribute = |id, set: &dyn Fn(&mut sys::CUlaunchAttributeValue)| {
            // SAFETY: zero is a valid value for every field.
            let mut attribute = sys::CUlaunchAttribute { id, ..unsafe { mem::zeroed() } };
            set(&mut attribute.value);
            attribute
        };
        let mut attributes = Vec::new();
        if shape.cooperative {
            attributes.push(attribute(LaunchAttribute::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &|value| {
                value.cooperative = 1
            }));
        }
        if let Some(Dim3 { x, y, z }) = shape.cluster {
            attributes.push(attribute(LaunchAttribute::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &|value| {
                (value.clusterDim.x, value.clusterDim.y, value.clusterDim.z) = (x, y, z);
            }));
        }
        if let Some(window) = &shape.window {
            attributes.push(attribute(LaunchAttribute::CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, &|value| {
                value.accessPolicyWindow = conditions::access_policy(window)
            }));
        }
        let config = sys::CUlaunchConfig {
            gridDimX: shape.grid.x,
            gridDimY: shape.grid.y,
            gridDimZ: shape.grid.z,
            blockDimX: shape.block.x,
            blockDimY: shape.block.y,
            blockDimZ: shape.block.z,
            sharedMemBytes: shape.dynamic_shared_bytes,
            hStream: ptr::null_mut(),
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };
        // SAFETY: there is one pointer for each parameter, to as many bytes as it takes. The driver
        // only reads them, and has done so when it returns.
        unsafe { call!(cuLaunchKernelEx(&config, self.handle, pointers.as_mut_ptr(), ptr::null_mut())) }
    }
}
