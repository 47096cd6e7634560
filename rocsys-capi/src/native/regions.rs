//! Regions, by name and by handle.

use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::Category;
use rocsys_recorder::{FrontEnd, Name, Recorder};

use super::status;
use crate::{components, text};

/// Begins a region on the calling thread. Only a null name is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_push_region(name: *const c_char) -> c_int {
    if let Some(recorder) = Recorder::find() {
        // SAFETY: the caller passes null or a C string.
        components::push_text(recorder, unsafe { text::bytes(name) });
    }
    status(!name.is_null())
}

/// Ends the calling thread's innermost open region of this name. Only a null name is an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_pop_region(name: *const c_char) -> c_int {
    if let Some(recorder) = Recorder::find() {
        // SAFETY: the caller passes null or a C string.
        components::pop_text(recorder, unsafe { text::bytes(name) });
    }
    status(!name.is_null())
}

/// As rocsys_push_region, for a name of this many bytes, which needs no null byte at its end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_push_region_n(name: *const c_char, length: usize) {
    // SAFETY: the caller passes null or that many bytes.
    let name = unsafe { text::sized(name, length) };
    if let Some(recorder) = Recorder::find() {
        components::push_text(recorder, name);
    }
}

/// As rocsys_pop_region, for a name of this many bytes, which needs no null byte at its end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_pop_region_n(name: *const c_char, length: usize) {
    // SAFETY: the caller passes null or that many bytes.
    let name = unsafe { text::sized(name, length) };
    if let Some(recorder) = Recorder::find() {
        components::pop_text(recorder, name);
    }
}

/// The name of a hot region, which need not be read again at each use. Threads may share it.
pub struct Region {
    /// 0 until there is a recording.
    name: AtomicU32,
    text: Box<[u8]>,
}

impl Region {
    #[inline(always)]
    fn pass_to(region: Option<&Self>, action: impl Fn(Recorder, Name) + Copy) {
        let Some(region) = region else { return };
        match (region.name.load(Relaxed), Recorder::known()) {
            (bits @ 1.., Some(recorder)) => action(recorder, Name::from_bits(bits)),
            _ => region.look_up(action),
        }
    }

    #[inline(never)]
    fn look_up(&self, action: impl Fn(Recorder, Name)) {
        let Some(recorder) = Recorder::find() else { return };
        let name = recorder.name(&self.text, Category::USER);
        self.name.store(name.to_bits(), Relaxed);
        action(recorder, name);
    }
}

/// Makes a handle, before or during a recording. It is never null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_region_create(name: *const c_char) -> *mut Region {
    // SAFETY: the caller passes null or a C string.
    let text = unsafe { text::bytes(name) }.into();
    Box::into_raw(Box::new(Region { name: AtomicU32::new(0), text }))
}

/// As rocsys_push_region. A null handle is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_region_begin(region: Option<&Region>) {
    Region::pass_to(region, components::push);
}

/// As rocsys_pop_region. A null handle is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_region_end(region: Option<&Region>) {
    Region::pass_to(region, components::pop);
}

/// Frees a handle. What it recorded stays.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_region_destroy(region: Option<Box<Region>>) {
    drop(region);
}
