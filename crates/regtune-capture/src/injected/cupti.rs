//! The CUPTI calls that capturing makes, as declared in `cupti_callbacks.h` and `cupti_activity.h`.

use super::Result;
use super::system::{Library, function_table, text};
use std::ffi::{CString, c_char, c_void};
use std::ptr;

pub type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const CallbackData);
pub type BufferRequest = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub type BufferReturn = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

function_table!(Cupti {
    fn cuptiGetResultString(u32, *mut *const c_char);
    fn cuptiGetCallbackName(u32, u32, *mut *const c_char);
    fn cuptiSubscribe(*mut usize, Callback, *mut c_void);
    fn cuptiEnableCallback(u32, usize, u32, u32);
    fn cuptiActivityRegisterCallbacks(BufferRequest, BufferReturn);
    fn cuptiActivityEnable(u32);
    fn cuptiActivityGetNextRecord(*mut u8, usize, *mut *const u32);
    fn cuptiActivityFlushAll(u32);
    fn cuptiGetTimestamp(*mut u64);
});

pub const DOMAIN_DRIVER_API: u32 = 1;
pub const SITE_ENTER: u32 = 0;
const ERROR_MULTIPLE_SUBSCRIBERS: u32 = 39;

/// `CUpti_CallbackData`.
#[repr(C)]
pub struct CallbackData {
    pub site: u32,
    _function_name: *const c_char,
    pub parameters: *const c_void,
    pub status: *const u32,
    _symbol_name: *const c_char,
    _context: *mut c_void,
    _context_id: u32,
    _correlation_data: *mut u64,
    pub correlation: u32,
}

impl Cupti {
    pub fn load(path: &[u8]) -> Result<Self> {
        // A program such as PyTorch brings its own CUPTI, and two copies do not get along.
        let own = [c"libcupti.so.13", c"libcupti.so.12"].into_iter().find_map(Library::already_loaded);
        let open = || Library::open(&CString::new(path).map_err(|error| error.to_string())?);
        own.map_or_else(open, Ok).and_then(|library| Self::bind(&library)).map_err(|cause| {
            let path = String::from_utf8_lossy(path);
            format!("cannot use CUPTI at {path}: {cause}. Point --toolkit at a complete CUDA toolkit")
        })
    }

    pub fn check(&self, call: &str, status: u32) -> Result<()> {
        match status {
            0 => Ok(()),
            ERROR_MULTIPLE_SUBSCRIBERS => {
                Err("another tool in the program already uses CUPTI, which serves one \
                                               at a time. Run the program without its profiler"
                    .into())
            }
            _ => {
                let mut name = ptr::null();
                // SAFETY: CUPTI leaves null or a static string in `name`.
                let name = unsafe {
                    (self.cuptiGetResultString)(status, &mut name);
                    text(name)
                };
                Err(format!(
                    "{call} failed with {name}. Use a toolkit that is no newer than the driver (--toolkit)"
                ))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::injected::headers::{assert_all, offsets, values};

    #[test]
    fn agrees_with_the_headers() {
        assert_all(&[
            Cupti::signatures(),
            offsets!(CallbackData = "CUpti_CallbackData": site = "callbackSite", parameters = "functionParams",
                status = "functionReturnValue", correlation = "correlationId"),
            values!(
                "CUPTI_CB_DOMAIN_DRIVER_API" = DOMAIN_DRIVER_API,
                "CUPTI_API_ENTER" = SITE_ENTER,
                "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED" = ERROR_MULTIPLE_SUBSCRIBERS
            ),
        ]);
    }
}
