//! Asks the dynamic linker for definitions, and defines functions that stand in front of others.

use core::ffi::{CStr, c_char, c_void};
use core::mem::transmute_copy;
use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::sys::ClockFunction;

const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

/// The definition that a wrapper hides.
pub struct Real {
    name: &'static str,
    address: AtomicUsize,
}

impl Real {
    /// The name ends with a null byte.
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    /// The next call looks it up again.
    pub fn forget(&self) {
        self.address.store(0, Relaxed);
    }

    /// Normally looked up by the constructor, since `dlsym` is not safe in a signal handler.
    pub fn address(&self) -> usize {
        extern "C" fn missing() -> i32 {
            -1
        }
        if self.address.load(Relaxed) == 0 {
            // SAFETY: the name ends with a null byte.
            let found = unsafe { dlsym(RTLD_NEXT, self.name.as_ptr().cast()) };
            let missing = missing as *const () as usize;
            self.address.store(if found == 0 { missing } else { found }, Relaxed);
        }
        self.address.load(Relaxed)
    }
}

pub type Arguments = [usize; 4];

/// Each note gets the wrapped function's first four arguments, and may name another function to run.
macro_rules! wrappers {
    ($($name:ident => $note:ident,)*) => {
        $(
            mod $name {
                use super::*;

                pub static REAL: $crate::linker::Real = $crate::linker::Real::new(concat!(stringify!($name), "\0"));

                extern "C" fn hook(a: usize, b: usize, c: usize, d: usize) -> usize {
                    // SAFETY: each note is paired with functions whose arguments it expects.
                    unsafe { $note([a, b, c, d]) }.unwrap_or_else(|| REAL.address())
                }

                crate::x86_64::wrapper!($name, hook);
            }
        )*

        pub fn resolve_all() {
            $($name::REAL.address();)*
        }
    };
}

/// The C library's own definition of a function. Asking for its version passes over replacements,
/// which might be traced themselves, tell a false time, or belong to a sanitizer not yet set up.
///
/// # Safety
/// `F` must be the type of a pointer to that function.
pub unsafe fn libc_function<F>(name: &CStr, version: &CStr) -> Option<F> {
    // SAFETY: both are C strings.
    let address = unsafe { dlvsym(RTLD_NEXT, name.as_ptr(), version.as_ptr()) };
    // SAFETY: passed on to the caller.
    (address != 0).then(|| unsafe { transmute_copy(&address) })
}

/// The address of the definition that the program itself would get, or 0.
pub fn first_definition(name: &CStr) -> usize {
    // SAFETY: the name is a C string, and null is `RTLD_DEFAULT`.
    unsafe { dlsym(ptr::null_mut(), name.as_ptr()) }
}

/// The address of the definition that the guest's own hides, or 0.
pub fn next_definition(name: &CStr) -> usize {
    // SAFETY: the name is a C string.
    unsafe { dlsym(RTLD_NEXT, name.as_ptr()) }
}

pub fn libc_clock() -> Option<ClockFunction> {
    // SAFETY: that is its type.
    unsafe { libc_function(c"clock_gettime", c"GLIBC_2.17") }
}

pub(crate) use wrappers;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> usize;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> usize;
}
