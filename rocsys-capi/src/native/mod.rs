//! The functions of `rocsys.h`. Their comments go into the header.
//!
//! Each `unsafe` one needs only what any C function does: a pointer is null or valid.

#![allow(clippy::missing_safety_doc)]

mod components;
mod notes;
mod recording;
mod regions;
mod stopwatch;

use std::ffi::{c_char, c_int};

/// The result of a call that did what it could, with or without a recording.
pub const ROCSYS_OK: c_int = 0;
/// The result of any other call.
pub const ROCSYS_ERROR: c_int = -1;

#[inline]
fn status(is_fine: bool) -> c_int {
    if is_fine { ROCSYS_OK } else { ROCSYS_ERROR }
}

/// Why rocsys_init, rocsys_register_component or a stopwatch function last failed on this thread,
/// and what to do. The text lasts until the next failure.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_last_error() -> *const c_char {
    crate::error::latest()
}
