//! The regions of LIKWID's marker API. They become the program's own, and LIKWID gets every call too.

use core::ffi::CStr;

use rocsys_abi::Category;

use super::bind::Binder;
use super::region::{self, Region};
use super::wrapper::{Call, WrapperSpec};

pub fn wrap(binder: &mut Binder<'_>) {
    if binder.records(Category::USER) && binder.defines("likwid_markerStartRegion") {
        binder.wrap_each("likwid_markerStartRegion", WrapperSpec::new(start, "", Category::USER));
        binder.wrap_each("likwid_markerStopRegion", WrapperSpec::new(stop, "", Category::USER));
    }
}

/// Without the blanks that Fortran pads it with.
///
/// # Safety
/// The first argument must be a C string or null.
unsafe fn name(call: &Call) -> u32 {
    // SAFETY: passed on to the caller.
    unsafe {
        match call.argument(0) {
            0 => 0,
            tag => {
                region::intern(CStr::from_ptr(tag as _).to_bytes().trim_ascii_end(), Category::USER)
            }
        }
    }
}

/// LIKWID's own work lies outside the region.
unsafe fn start(call: &Call) -> usize {
    // SAFETY: the argument is the tag.
    let (name, result) = (unsafe { name(call) }, call.run());
    Region::begin(name);
    result
}

unsafe fn stop(call: &Call) -> usize {
    // SAFETY: the argument is the tag.
    Region(unsafe { name(call) }).end();
    call.run()
}
