//! The few functions of the C library that the standard library does not offer.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dladdr(address: usize, place: &mut [*const c_char; 4]) -> i32;
    #[allow(improper_ctypes, reason = "the C library only passes the pointer on")]
    safe fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(&[*const c_char; 2], usize, &mut Vec<PathBuf>) -> i32,
        paths: &mut Vec<PathBuf>,
    ) -> i32;
    safe fn dlerror() -> *const c_char;
    safe fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32;
    safe fn pthread_sigmask(how: i32, set: &[u64; 16], old: &mut [u64; 16]) -> i32;
    safe fn __cxa_atexit(function: extern "C" fn(usize), argument: usize, library: usize) -> i32;
}

const LAZY: i32 = 1;
const NOT_LOADING: i32 = 4;

/// # Safety
/// It must be a C string.
unsafe fn path_of(text: *const c_char) -> PathBuf {
    // SAFETY: passed on to the caller.
    OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into()
}

/// The paths of the program's libraries.
pub fn loaded() -> Vec<PathBuf> {
    unsafe extern "C" fn visit(
        module: &[*const c_char; 2],
        _: usize,
        paths: &mut Vec<PathBuf>,
    ) -> i32 {
        // SAFETY: the second word of `dl_phdr_info` is its name.
        paths.push(unsafe { path_of(module[1]) });
        0
    }
    let mut paths = Vec::new();
    dl_iterate_phdr(visit, &mut paths);
    paths
}

/// The path of the library that holds an address.
pub fn path_around(address: usize) -> Option<PathBuf> {
    let mut place = [ptr::null(); 4];
    // SAFETY: `Dl_info` is four pointers, of which the first is the library's path.
    unsafe { (dladdr(address, &mut place) != 0).then(|| path_of(place[0])) }
}

/// It is never closed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Library(*mut c_void);

impl Library {
    pub const GLOBAL: Self = Self(ptr::null_mut());

    fn with_flags(path: &Path, flags: i32) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the path is a C string, and these are the vendors' own libraries.
        let handle = unsafe { dlopen(path.as_ptr(), flags) };
        // The program must not find this error.
        dlerror();
        (!handle.is_null()).then_some(Self(handle))
    }

    pub fn open(path: &Path) -> Option<Self> {
        Self::with_flags(path, LAZY)
    }

    /// Only if the program has it already.
    pub fn loaded(path: impl AsRef<Path>) -> Option<Self> {
        Self::with_flags(path.as_ref(), LAZY | NOT_LOADING)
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
