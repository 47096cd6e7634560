//! The library that GPU runtimes load as their tool. It is an image of its own, with the standard
//! library, so a program that uses no GPU never gets it. Each vendor's route turns its records into
//! the guest's calls and [`Work`](rocsys_abi::gpu::Work).
//!
//! The layouts are declared by hand, since only a few fields are needed, and they are read only in
//! versions that are known to have them.

#![cfg_attr(not(guest_image), allow(dead_code))]

/// A function of a vendor's library that returns a status, by the first of its names that is there.
/// Without one, this returns the trouble.
macro_rules! function {
    ($library:expr, $($name:literal)|+: $($argument:ty),*) => {
        [$($name),+]
            .into_iter()
            // SAFETY: the vendor's header gives it this type.
            .find_map(|name| unsafe { $library.find::<extern "C" fn($($argument),*) -> i32>(name) })
            .ok_or(rocsys_abi::runtimes::trouble::UNKNOWN_GPU_VERSION)?
    };
}

mod amd;
mod arguments;
mod callers;
mod calls;
mod cupti;
mod flusher;
mod hip_hook;
mod hsa;
mod libraries;
mod nvtx;
mod rocprofiler;
mod system;

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use rocsys_abi::gpu::{Functions, SYMBOL};

use self::system::Library;

fn guest() -> Option<&'static Functions> {
    static GUEST: OnceLock<Option<&Functions>> = OnceLock::new();
    // SAFETY: the symbol has this type, and the guest is never unloaded.
    *GUEST.get_or_init(|| unsafe { Library::GLOBAL.find(SYMBOL) })
}

/// The id of a label, or 0.
fn label(text: &[u8], category: u32) -> u32 {
    guest().map_or(0, |guest| (guest.name)(text, category))
}

/// The id of a vendor's text.
///
/// # Safety
/// It must be a C string or null.
unsafe fn name_of(text: *const c_char, category: u32) -> u32 {
    // SAFETY: passed on to the caller.
    if text.is_null() { 0 } else { label(unsafe { CStr::from_ptr(text) }.to_bytes(), category) }
}

/// The id of a kernel's name, if it has one.
fn kernel_or_unnamed(name: u32, category: u32) -> u32 {
    if name == 0 { label(b"Kernel", category) } else { name }
}

/// A vendor's record, whose fields are read by their offsets.
#[derive(Clone, Copy)]
struct Record(*const u8);

impl Record {
    /// # Safety
    /// It must have such a field there.
    #[inline]
    unsafe fn at<T>(self, offset: usize) -> T {
        // SAFETY: passed on to the caller.
        unsafe { self.0.add(offset).cast::<T>().read_unaligned() }
    }
}

fn product(sizes: [u32; 3]) -> u32 {
    sizes.into_iter().fold(1, u32::saturating_mul)
}

/// Or work would have no name to fall back on, once ranges have filled the table of names.
fn reserve_labels(category: u32) {
    let copies = [[false, false], [false, true], [true, false], [true, true]]
        .map(|[from, to]| copy_label(from, to));
    copies
        .into_iter()
        .chain([&b"Kernel"[..], b"Copy", b"Fill"])
        .for_each(|text| _ = label(text, category));
}

/// The label of a copy between these sides.
fn copy_label(from_device: bool, to_device: bool) -> &'static [u8] {
    match (from_device, to_device) {
        (false, false) => b"Copy host to host",
        (false, true) => b"Copy host to device",
        (true, false) => b"Copy device to host",
        (true, true) => b"Copy device to device",
    }
}
