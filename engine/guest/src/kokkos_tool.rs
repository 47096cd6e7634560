//! The library that Kokkos loads as its tool, which only leads to the guest's functions.
//!
//! If the guest exported them itself, they would take the place of those of any other tool.

#![cfg_attr(guest_image, no_std)]

use core::ffi::{c_char, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::runtimes::KOKKOS_SYMBOL;

static TABLE: AtomicUsize = AtomicUsize::new(0);

#[cfg(guest_image)]
rocsys_abi::export_kokkos_functions!(TABLE);

#[cfg_attr(guest_image, unsafe(no_mangle))]
extern "C" fn kokkosp_init_library() {
    unsafe extern "C" {
        fn dlsym(handle: *mut c_void, name: *const c_char) -> usize;
    }
    // SAFETY: the name is a C string, and null is `RTLD_DEFAULT`.
    TABLE.store(unsafe { dlsym(core::ptr::null_mut(), KOKKOS_SYMBOL.as_ptr()) }, Relaxed);
}

#[cfg(guest_image)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
