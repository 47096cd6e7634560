//! Stands in front of `mmap` and its relatives, and leaves the C library's symbols as they are.
//!
//! UCX and Open MPI look those up and overwrite their code, to learn when registered memory goes
//! away. If they were given a wrapper, they would miss what `free` unmaps, and send stale data.

use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::linker::{Arguments, Real, libc_function, wrappers};
use crate::runtimes::mapping_wrappers;

wrappers! {
    mmap => to_map,
    mmap64 => to_map_64,
    munmap => to_unmap,
    mremap => to_remap,
    dlsym => to_look_up,
}

const RTLD_DEFAULT: usize = 0;
const RTLD_NEXT: usize = usize::MAX;

static WRAPPERS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

pub fn prepare() {
    resolve_all();
    let functions =
        [&mmap::REAL, &mmap64::REAL, &munmap::REAL, &mremap::REAL].map(|it| it.address());
    for (place, wrapper) in WRAPPERS.iter().zip(mapping_wrappers(functions)) {
        place.store(wrapper.unwrap_or(0), Relaxed);
    }
}

fn wrapper(place: usize) -> Option<usize> {
    Some(WRAPPERS[place].load(Relaxed)).filter(|&it| it != 0)
}

unsafe fn to_map(_: Arguments) -> Option<usize> {
    wrapper(0)
}

unsafe fn to_map_64(_: Arguments) -> Option<usize> {
    wrapper(1)
}

unsafe fn to_unmap(_: Arguments) -> Option<usize> {
    wrapper(2)
}

unsafe fn to_remap(_: Arguments) -> Option<usize> {
    wrapper(3)
}

fn hidden(name: &CStr) -> Option<&'static Real> {
    match name.to_bytes() {
        b"mmap" => Some(&mmap::REAL),
        b"mmap64" => Some(&mmap64::REAL),
        b"munmap" => Some(&munmap::REAL),
        b"mremap" => Some(&mremap::REAL),
        _ => None,
    }
}

/// A search of the whole program passes over the exports above.
unsafe fn to_look_up([handle, name, ..]: Arguments) -> Option<usize> {
    // SAFETY: the second argument of `dlsym` is a C string.
    let text = unsafe { CStr::from_ptr(name as *const _) };
    match handle {
        RTLD_DEFAULT => hidden(text).map(|_| address_of_hidden as *const () as usize),
        // This is how the real one is found, so it cannot be left to that.
        // SAFETY: the result is only an address.
        RTLD_NEXT if text == c"dlsym" => unsafe { libc_function(text, c"GLIBC_2.2.5") },
        _ => None,
    }
}

unsafe extern "C" fn address_of_hidden(_: usize, name: *const core::ffi::c_char) -> usize {
    // SAFETY: these are the arguments of `dlsym`.
    hidden(unsafe { CStr::from_ptr(name) }).map_or(0, Real::address)
}
