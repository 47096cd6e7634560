//! The few functions of the C library that the standard library does not offer.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dladdr(address: usize, place: &mut [*const c_char; 4]) -> i32;
    safe fn dlerror() -> *const c_char;
    safe fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32;
    safe fn pthread_sigmask(how: i32, set: &[u64; 16], old: &mut [u64; 16]) -> i32;
    safe fn __cxa_atexit(function: extern "C" fn(usize), argument: usize, library: usize) -> i32;
}

const LAZY: i32 = 1;
const NOT_LOADING: i32 = 4;

/// It is never closed.
#[derive(Clone, Copy)]
pub struct Library(*mut c_void);

impl Library {
    pub const GLOBAL: Self = Self(ptr::null_mut());

    /// The first of these that the program has already, or else the first that can be loaded.
    pub fn open(names: &[String]) -> Option<Self> {
        let open = |flags, name: &String| {
            let name = CString::new(name.as_bytes()).ok()?;
            // SAFETY: the name is a C string, and these are the vendors' own libraries.
            Some(unsafe { dlopen(name.as_ptr(), flags) }).filter(|handle| !handle.is_null())
        };
        let found = [LAZY | NOT_LOADING, LAZY]
            .into_iter()
            .find_map(|flags| names.iter().find_map(|name| open(flags, name)));
        // The program must not find this error.
        dlerror();
        found.map(Self)
    }

    /// The one that holds an address.
    pub fn around(address: usize) -> Option<Self> {
        let mut place = [ptr::null(); 4];
        // SAFETY: `Dl_info` is four pointers, of which the first is the library's path.
        let handle = unsafe {
            (dladdr(address, &mut place) != 0).then(|| dlopen(place[0], LAZY | NOT_LOADING))?
        };
        (!handle.is_null()).then_some(Self(handle))
    }

    pub fn has(self, name: &CStr) -> bool {
        // SAFETY: any address is such a pointer.
        unsafe { self.find::<*const ()>(name) }.is_some()
    }

    /// # Safety
    /// `T` must be a pointer of the symbol's type.
    pub unsafe fn find<T>(self, name: &CStr) -> Option<T> {
        // SAFETY: passed on to the caller.
        unsafe {
            let address = dlsym(self.0, name.as_ptr());
            dlerror();
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }
}

fn clock_ns(clock: i32) -> u64 {
    let mut time = [0; 2];
    clock_gettime(clock, &mut time);
    (time[0] * 1_000_000_000 + time[1]) as u64
}

pub extern "C" fn monotonic_ns() -> u64 {
    clock_ns(1)
}

/// How far `CLOCK_BOOTTIME` is ahead of `CLOCK_MONOTONIC`.
pub fn suspended_ns() -> u64 {
    // An interruption between the readings only makes the difference larger.
    let attempt = |_| {
        let earlier_ns = monotonic_ns();
        clock_ns(7).saturating_sub(earlier_ns)
    };
    (0..3).map(attempt).min().unwrap_or(0)
}

/// A thread that is made meanwhile takes none of the program's signals.
pub fn without_signals<T>(action: impl FnOnce() -> T) -> T {
    const SET_MASK: i32 = 2;
    let (mut before, mut during) = ([0; 16], [0; 16]);
    pthread_sigmask(SET_MASK, &[u64::MAX; 16], &mut before);
    let result = action();
    pthread_sigmask(SET_MASK, &before, &mut during);
    result
}

pub fn at_exit(function: extern "C" fn(usize)) {
    __cxa_atexit(function, 0, 0);
}
