//! How the guest calls the meter, which is preloaded beside it to read components.

use core::ffi::{CStr, c_void};
use core::sync::atomic::AtomicUsize;

/// The name under which the meter exports its [`Functions`].
pub const SYMBOL: &CStr = c"rocsys_meter";
/// The most words of readings, with the one that says which are valid.
pub const MAX_WORDS: usize = 256;

/// The meter's functions. They keep `errno`.
#[repr(C)]
pub struct Functions {
    /// Opens the components of the collector's request for the calling thread. Null on failure.
    pub open: unsafe extern "C" fn(request: *const u8, length: usize) -> *mut c_void,
    /// Writes `count` words: a bit for each component that could be read, then the readings.
    pub read:
        unsafe extern "C" fn(readers: *mut c_void, words: *mut u64, count: usize, is_start: bool),
    /// Closes what `open` returned.
    pub close: unsafe extern "C" fn(readers: *mut c_void),
    /// The address of a function of the guest. The meter's constructor calls it, since the guest's
    /// own runs before the C library is ready.
    pub on_start: AtomicUsize,
}
