//! The driver calls that capturing makes, as declared in `cuda.h`.

use super::Result;
use super::context::Contexts;
use super::system::{Library, function_table, text};
use crate::records::Device;
use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;

/// A `CUfunction`, `CUkernel`, `CUmodule`, `CUlibrary` or `CUstream`. Only the driver looks inside.
pub type Handle = usize;

pub type HostFunction = unsafe extern "C" fn(*mut c_void);

function_table!(Functions {
    fn cuGetErrorName(u32, *mut *const c_char);
    fn cuCtxSynchronize();
    fn cuCtxGetDevice(*mut c_int);
    fn cuCtxGetLimit(*mut usize, c_int);
    fn cuDeviceGetName(*mut c_char, c_int, c_int);
    fn cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    fn cuKernelGetFunction(*mut Handle, Handle);
    fn cuFuncGetName(*mut *const c_char, Handle);
    fn cuFuncGetAttribute(*mut c_int, c_int, Handle);
    fn cuFuncGetParamInfo(Handle, usize, *mut usize, *mut usize);
    fn cuFuncGetModule(*mut Handle, Handle);
    fn cuLibraryGetModule(*mut Handle, Handle);
    fn cuModuleGetGlobal_v2(*mut u64, *mut usize, Handle, *const c_char);
    fn cuPointerGetAttribute(*mut c_void, c_int, u64);
    fn cuMemcpyDtoH_v2(*mut c_void, u64, usize);
    fn cuMemHostAlloc(*mut *mut u8, usize, u32);
    fn cuMemHostGetDevicePointer_v2(*mut u64, u64, u32);
    fn cuMemFreeHost(*mut u8);
    fn cuLaunchHostFunc(Handle, HostFunction, *mut c_void);
});

function_table!(Since12_5 {
    fn cuKernelGetLibrary(*mut Handle, Handle);
});

/// `CUfunction_attribute`.
#[derive(Clone, Copy)]
pub enum FunctionAttribute {
    SharedBytes = 1,
    LocalBytes = 3,
    Registers = 4,
    PreferredCarveout = 9,
    ClusterWidth = 11,
    ClusterHeight = 12,
    ClusterDepth = 13,
}

pub const LIMIT_STACK_SIZE: c_int = 0;
const DEVICE_MULTIPROCESSORS: c_int = 16;
const DEVICE_CAPABILITY_MAJOR: c_int = 75;
const DEVICE_CAPABILITY_MINOR: c_int = 76;
const POINTER_MEMORY_TYPE: c_int = 2;
const POINTER_IS_MANAGED: c_int = 8;
const POINTER_DEVICE_ORDINAL: c_int = 9;
pub const MEMORY_TYPE_HOST: u32 = 1;
const HOST_ALLOC_PORTABLE_AND_MAPPED: u32 = 3;

/// Where an allocation lives.
#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Host,
    Managed,
    Device(c_int),
}

/// Page-locked host memory, which every GPU sees at the same address.
pub struct Pinned {
    driver: &'static Driver,
    address: usize,
    length: usize,
}

pub struct Driver {
    pub library: Library,
    pub contexts: Contexts,
    api: Functions,
    recent: Option<Since12_5>,
}

/// Calls a driver function whose first parameter receives its result.
macro_rules! query {
    ($driver:ident, $table:expr, $function:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        // SAFETY: `result` has the type that the table declares; the driver checks the handles.
        let status = unsafe { ($table.$function)(&raw mut result, $($argument),*) };
        $driver.check(stringify!($function), status).map(|()| result)
    }};
}
pub(super) use query;

impl Driver {
    pub fn load() -> Result<Self> {
        let library = Library::open(c"libcuda.so.1")?;
        let too_old = |missing| {
            format!("the NVIDIA driver is too old ({missing}). Install driver 550 (CUDA 12.4) or later")
        };
        let (api, contexts) =
            (Functions::bind(&library).map_err(too_old)?, Contexts::load(&library).map_err(too_old)?);
        Ok(Self { api, contexts, recent: Since12_5::bind(&library).ok(), library })
    }

    pub fn check(&self, call: &str, status: u32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: the driver leaves null or a static string in `name`.
        let name = unsafe {
            (self.api.cuGetErrorName)(status, &mut name);
            text(name)
        };
        Err(format!("{call} failed with {name} ({status})"))
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: takes no arguments.
        self.check("cuCtxSynchronize", unsafe { (self.api.cuCtxSynchronize)() })
    }

    /// Has `function` called with `argument` once all that is in the stream now is done.
    pub fn call_in_stream(
        &self,
        stream: Handle,
        function: HostFunction,
        argument: *mut c_void,
    ) -> Result<()> {
        // SAFETY: the driver only passes `argument` on, and the function lives for ever.
        self.check("cuLaunchHostFunc", unsafe { (self.api.cuLaunchHostFunc)(stream, function, argument) })
    }

    pub fn limit(&self, limit: c_int) -> Result<usize> {
        query!(self, self.api, cuCtxGetLimit(limit))
    }

    pub fn multiprocessors(&self) -> Result<u32> {
        let device = self.current_device()?;
        query!(self, self.api, cuDeviceGetAttribute(DEVICE_MULTIPROCESSORS, device)).map(|count| count as u32)
    }

    pub fn current_device(&self) -> Result<c_int> {
        query!(self, self.api, cuCtxGetDevice())
    }

    pub fn describe_current_device(&self) -> Result<Device> {
        let device = self.current_device()?;
        let mut name: [c_char; 256] = [0; 256];
        // SAFETY: the driver writes at most 255 bytes, so the last stays NUL.
        let name = unsafe {
            self.check("cuDeviceGetName", (self.api.cuDeviceGetName)(name.as_mut_ptr(), 255, device))?;
            text(name.as_ptr())
        };
        let major: c_int = query!(self, self.api, cuDeviceGetAttribute(DEVICE_CAPABILITY_MAJOR, device))?;
        let minor: c_int = query!(self, self.api, cuDeviceGetAttribute(DEVICE_CAPABILITY_MINOR, device))?;
        Ok(Device { name, major: major as u32, minor: minor as u32 })
    }

    /// Launch calls take either a `CUkernel` or a `CUfunction`.
    pub fn function_of(&self, launched: Handle) -> Handle {
        query!(self, self.api, cuKernelGetFunction(launched)).unwrap_or(launched)
    }

    pub fn library_of_kernel(&self, kernel: Handle) -> Option<Handle> {
        let recent = self.recent.as_ref()?;
        query!(self, recent, cuKernelGetLibrary(kernel)).ok()
    }

    pub fn module_of_function(&self, function: Handle) -> Result<Handle> {
        query!(self, self.api, cuFuncGetModule(function))
    }

    pub fn module_of_library(&self, library: Handle) -> Result<Handle> {
        query!(self, self.api, cuLibraryGetModule(library))
    }

    pub fn function_name(&self, function: Handle) -> Result<String> {
        let name: *const c_char = query!(self, self.api, cuFuncGetName(function))?;
        // SAFETY: the string lives as long as the module, which is being launched.
        Ok(unsafe { text(name) })
    }

    pub fn function_attribute(&self, function: Handle, attribute: FunctionAttribute) -> Result<c_int> {
        query!(self, self.api, cuFuncGetAttribute(attribute as c_int, function))
    }

    /// The cluster that the function's source, or `cuFuncSetAttribute`, requires.
    pub fn required_cluster(&self, function: Handle) -> Option<[u32; 3]> {
        use FunctionAttribute::{ClusterDepth, ClusterHeight, ClusterWidth};
        let side = |attribute| self.function_attribute(function, attribute).unwrap_or(0) as u32;
        Some([ClusterWidth, ClusterHeight, ClusterDepth].map(side)).filter(|sides| !sides.contains(&0))
    }

    /// The offset and size of each parameter. The driver marks the end of the list with an error.
    pub fn parameters(&self, function: Handle) -> Vec<(usize, usize)> {
        let parameter = |index| {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: both results point to locals.
            let status = unsafe { (self.api.cuFuncGetParamInfo)(function, index, &mut offset, &mut size) };
            (status == 0).then_some((offset, size))
        };
        (0..).map_while(parameter).collect()
    }

    /// The address and size of a variable, unless the compiler dropped it.
    pub fn variable(&self, module: Handle, name: &str) -> Option<(u64, u64)> {
        let (name, mut address, mut bytes) = (CString::new(name).ok()?, 0, 0);
        // SAFETY: both results point to locals, and the name ends in NUL.
        let status =
            unsafe { (self.api.cuModuleGetGlobal_v2)(&mut address, &mut bytes, module, name.as_ptr()) };
        (status == 0).then_some((address, bytes as u64))
    }

    /// None unless `address` is allocated.
    pub fn home_of(&self, address: u64) -> Option<Home> {
        let attribute = |attribute| {
            let mut value: c_int = 0;
            // SAFETY: none of these attributes is larger than an int.
            let status =
                unsafe { (self.api.cuPointerGetAttribute)((&raw mut value).cast(), attribute, address) };
            (status == 0).then_some(value)
        };
        Some(match attribute(POINTER_MEMORY_TYPE)? as u32 {
            _ if attribute(POINTER_IS_MANAGED)? != 0 => Home::Managed,
            MEMORY_TYPE_HOST => Home::Host,
            _ => Home::Device(attribute(POINTER_DEVICE_ORDINAL)?),
        })
    }

    pub fn device_address_of(&self, host: u64) -> Result<u64> {
        query!(self, self.api, cuMemHostGetDevicePointer_v2(host, 0))
    }

    pub fn pinned(&'static self, length: usize) -> Result<Pinned> {
        let start: *mut u8 = query!(self, self.api, cuMemHostAlloc(length, HOST_ALLOC_PORTABLE_AND_MAPPED))?;
        // SAFETY: the driver has just allocated these bytes.
        unsafe { start.write_bytes(0, length) };
        Ok(Pinned { driver: self, address: start as usize, length })
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        // SAFETY: the driver writes `into.len()` bytes, and checks the device address.
        let status = unsafe { (self.api.cuMemcpyDtoH_v2)(into.as_mut_ptr().cast(), address, into.len()) };
        self.check("cuMemcpyDtoH", status)
    }
}

impl Pinned {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: this value owns the memory, which was initialised.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.length) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: this value owns the memory.
        unsafe { (self.driver.api.cuMemFreeHost)(self.address as *mut u8) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::{assert_all, since, values};

    #[test]
    fn agrees_with_the_headers() {
        use FunctionAttribute::*;
        assert_all(&[
            Functions::signatures(),
            since(12_050, Since12_5::signatures()),
            values!(
                "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES" = SharedBytes as u32,
                "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES" = LocalBytes as u32,
                "CU_FUNC_ATTRIBUTE_NUM_REGS" = Registers as u32,
                "CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT" = PreferredCarveout as u32,
                "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH" = ClusterWidth as u32,
                "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT" = ClusterHeight as u32,
                "CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH" = ClusterDepth as u32,
                "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT" = DEVICE_MULTIPROCESSORS,
                "CU_LIMIT_STACK_SIZE" = LIMIT_STACK_SIZE,
                "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR" = DEVICE_CAPABILITY_MAJOR,
                "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR" = DEVICE_CAPABILITY_MINOR,
                "CU_POINTER_ATTRIBUTE_MEMORY_TYPE" = POINTER_MEMORY_TYPE,
                "CU_POINTER_ATTRIBUTE_IS_MANAGED" = POINTER_IS_MANAGED,
                "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL" = POINTER_DEVICE_ORDINAL,
                "CU_MEMORYTYPE_HOST" = MEMORY_TYPE_HOST,
                "(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)" = HOST_ALLOC_PORTABLE_AND_MAPPED,
            ),
        ]);
    }
}
