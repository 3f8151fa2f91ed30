//! The few things needed from the C library.

use super::Result;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

const RTLD_NOW: c_int = 2;
const RTLD_NOLOAD: c_int = 4;

/// A launch's caller is about a dozen frames from its callback.
const MOST_FRAMES: usize = 64;

unsafe extern "C" {
    fn backtrace(frames: *mut *mut c_void, most: c_int) -> c_int;
    /// `Dl_info` is four pointers, of which the first is the file's name.
    fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn dlerror() -> *const c_char;
    fn fflush(stream: *mut c_void) -> c_int;
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

/// A shared library, which is never closed.
pub struct Library(usize);

impl Library {
    pub fn open(path: &CStr) -> Result<Self> {
        // SAFETY: `path` ends in NUL, and dlerror returns a string after a failed dlopen.
        Self::with_flags(path, RTLD_NOW).ok_or_else(|| unsafe { text(dlerror()) })
    }

    pub fn already_loaded(name: &CStr) -> Option<Self> {
        Self::with_flags(name, RTLD_NOW | RTLD_NOLOAD)
    }

    fn with_flags(path: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: `path` ends in NUL.
        let handle = unsafe { dlopen(path.as_ptr(), flags) };
        (!handle.is_null()).then_some(Self(handle as usize))
    }

    pub fn symbol(&self, name: &str) -> Result<*mut c_void> {
        // SAFETY: the handle came from dlopen, and the name ends in NUL.
        let address = unsafe { dlsym(self.0 as *mut c_void, format!("{name}\0").as_ptr().cast()) };
        if address.is_null() { Err(format!("it has no {name}")) } else { Ok(address) }
    }
}

/// Declares a table of C functions that return a status, and `bind` to fill it from a library.
macro_rules! function_table {
    ($table:ident { $(fn $name:ident($($argument:ty),*);)* }) => {
        #[allow(non_snake_case)]
        pub struct $table { $(pub $name: unsafe extern "C" fn($($argument),*) -> u32,)* }

        impl $table {
            fn bind(library: &Library) -> Result<Self> {
                Ok(Self { $($name: {
                    let address = library.symbol(stringify!($name))?;
                    // SAFETY: the declaration gives the signature that the header has for this name.
                    unsafe { std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($argument),*) -> u32>(address) }
                },)* })
            }

            /// The declarations, as claims for `headers::assert_all`.
            #[cfg(test)]
            fn signatures() -> Vec<String> {
                use super::headers::Argument;
                let claim = |name, arguments: &[String]| format!("takes<{}>({name})", arguments.join(", "));
                vec![$(claim(stringify!($name), &[$(<$argument>::declared()),*])),*]
            }
        }
    };
}
pub(super) use function_table;

/// # Safety
/// `string` is null or ends in NUL.
pub unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// Whether the path of any library in this process contains each of the words.
pub fn has_libraries<const N: usize>(words: [&str; N]) -> [bool; N] {
    let mappings = std::fs::read("/proc/self/maps").unwrap_or_default();
    let mappings = String::from_utf8_lossy(&mappings);
    words.map(|word| mappings.contains(word))
}

/// The file that holds the code of each of this thread's frames, the innermost first.
pub fn files_on_stack() -> Vec<String> {
    let mut frames = [ptr::null_mut(); MOST_FRAMES];
    // SAFETY: there is room for that many.
    let count = unsafe { backtrace(frames.as_mut_ptr(), MOST_FRAMES as c_int) };
    let file_of = |&address: &*mut c_void| {
        let mut info = [ptr::null(); 4];
        // SAFETY: dladdr takes any address. The name lasts while its code is on the stack.
        unsafe { (dladdr(address, &mut info) != 0).then(|| text(info[0])) }
    };
    frames.iter().take(count as usize).filter_map(file_of).collect()
}

pub fn at_exit(handler: extern "C" fn()) {
    atexit(handler);
}

/// Ends the program, keeping what it has printed. Its exit handlers are not safe to run from
/// inside a driver call.
pub fn exit_now() -> ! {
    // SAFETY: a null stream means all streams.
    unsafe { fflush(ptr::null_mut()) };
    _exit(0)
}
