//! Texts that come from C.

use std::ffi::{CStr, c_char};
use std::slice;

use rocsys_abi::Category;
use rocsys_recorder::{Name, Recorder};

/// Null gives an empty text.
///
/// # Safety
/// `text` must be null or a C string, for as long as the result is used.
#[inline]
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: passed on to the caller.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// # Safety
/// `text` must be null or valid for `length` bytes, for as long as the result is used.
#[inline]
pub unsafe fn sized<'a>(text: *const c_char, length: usize) -> &'a [u8] {
    // SAFETY: passed on to the caller.
    if text.is_null() { &[] } else { unsafe { slice::from_raw_parts(text.cast(), length) } }
}

/// The recording if there is one, and the name in it. The text is read only then.
///
/// # Safety
/// `text` must be null or a C string.
#[inline(always)]
pub unsafe fn recorded(text: *const c_char, category: Category) -> Option<(Recorder, Name)> {
    // SAFETY: passed on to the caller.
    Recorder::find().map(|recorder| (recorder, recorder.name(unsafe { bytes(text) }, category)))
}
