//! Values on the timeline: annotations, counters and marks.

use std::ffi::c_char;

use rocsys_abi::Category;
use rocsys_recorder::{Recorder, Target, Value};

use crate::text;

unsafe fn annotate(key: *const c_char, value: Value<'_>) {
    if let Some(recorder) = Recorder::find() {
        // SAFETY: the caller passes null or a C string.
        recorder.annotate(Target::Innermost, unsafe { text::bytes(key) }, value);
    }
}

/// Puts a whole number on the calling thread's innermost open region, as `debug.<key>`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_annotate_int(key: *const c_char, value: i64) {
    // SAFETY: the caller passes null or a C string.
    unsafe { annotate(key, value.into()) }
}

/// Puts any number on the calling thread's innermost open region, as `debug.<key>`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_annotate_double(key: *const c_char, value: f64) {
    // SAFETY: the caller passes null or a C string.
    unsafe { annotate(key, value.into()) }
}

/// Puts a text on the calling thread's innermost open region, as `debug.<key>`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_annotate_string(key: *const c_char, value: *const c_char) {
    // SAFETY: the caller passes null or C strings.
    unsafe { annotate(key, Value::Text(text::bytes(value))) }
}

/// Adds a point to the counter track of this name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_counter(name: *const c_char, value: f64) {
    // SAFETY: the caller passes null or a C string.
    unsafe { text::recorded(name, Category::USER) }
        .inspect(|&(recorder, name)| recorder.counter(name, value));
}

/// Marks this instant on the calling thread's track.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_mark(name: *const c_char) {
    // SAFETY: the caller passes null or a C string.
    unsafe { text::recorded(name, Category::USER) }
        .inspect(|&(recorder, name)| recorder.mark(name));
}

/// Marks that a unit of work is done, as a progress point for `rocsys causal`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocsys_progress(name: *const c_char) {
    // SAFETY: the caller passes null or a C string.
    unsafe { text::recorded(name, Category::CAUSAL) }
        .inspect(|&(recorder, name)| recorder.mark(name));
}
