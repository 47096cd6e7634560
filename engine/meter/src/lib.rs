//! The library that reads components inside a profiled program, when the guest asks it to.
//!
//! It is `rocsys-core` and `rocsys-hw` behind three C functions, and is preloaded only when a run
//! measures more than the time. It has an allocator of its own, since it may be called from within
//! the program's.

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{ptr, slice};

use rocsys_abi::meter::Functions;
use rocsys_core::component::{Readers, Selection};
use rocsys_hw::meter_request;
use rocsys_profile::Readings;

#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// What the guest looks up.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static rocsys_meter: Functions = Functions { open, read, close, on_start: AtomicUsize::new(0) };

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn start() {
        // SAFETY: it is 0, or the guest has stored the address of such a function.
        let function: Option<extern "C" fn()> =
            unsafe { std::mem::transmute(rocsys_meter.on_start.load(SeqCst)) };
        function.inspect(|function| function());
    }
    start
};

struct Open {
    readers: Readers,
    readings: Readings,
}

/// Keeps `errno`, and keeps a panic from the program.
#[inline]
fn unnoticed<T>(action: impl FnOnce() -> T) -> Option<T> {
    // SAFETY: the C library gives the address of the calling thread's variable.
    let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result = panic::catch_unwind(AssertUnwindSafe(action)).ok();
    // SAFETY: as above.
    unsafe { *errno = before };
    result
}

/// Opening calls functions that would act on a pending `pthread_cancel`.
fn without_cancellation<T>(action: impl FnOnce() -> T) -> Option<T> {
    unnoticed(|| rocsys_core::component::without_cancellation(action))
}

unsafe extern "C" fn open(request: *const u8, length: usize) -> *mut c_void {
    static SELECTION: OnceLock<Option<Selection>> = OnceLock::new();
    // SAFETY: the guest passes a text with its length.
    let request = unsafe { slice::from_raw_parts(request, length) };
    let opened = without_cancellation(|| {
        let selection = SELECTION
            .get_or_init(|| meter_request::read(str::from_utf8(request).ok()?))
            .as_ref()?;
        let mut open =
            Open { readers: selection.open(), readings: selection.layout().blank_readings() };
        // The first reading takes the page faults of the code that reads.
        open.readers.read(&mut open.readings);
        Some(Box::into_raw(Box::new(open)).cast())
    });
    opened.flatten().unwrap_or(ptr::null_mut())
}

unsafe extern "C" fn read(open: *mut c_void, words: *mut u64, count: usize, is_start: bool) {
    // SAFETY: the guest passes what `open` gave this thread, and room for `count` words.
    let (Open { readers, readings }, words) =
        unsafe { (&mut *open.cast::<Open>(), slice::from_raw_parts_mut(words, count)) };
    let Some((valid, values)) = words.split_first_mut() else { return };
    *valid = unnoticed(|| readers.read_at(is_start, readings)).map_or(0, |()| readings.valid);
    values.iter_mut().zip(&readings.values).for_each(|(word, &value)| *word = value);
}

unsafe extern "C" fn close(open: *mut c_void) {
    if !open.is_null() {
        // SAFETY: the guest passes what `open` gave this thread, and does not use it again.
        without_cancellation(|| drop(unsafe { Box::from_raw(open.cast::<Open>()) }));
    }
}
