//! `rocprofsys_annotation_t`

use std::ffi::{c_char, c_void};

use rocsys_recorder::{Recorder, Target, Value};

use crate::text;

#[repr(C)]
pub struct Annotation {
    name: *const c_char,
    kind: usize,
    /// Points at the datum. For a text or an address it is the datum.
    value: *const c_void,
}

impl Annotation {
    unsafe fn value(&self) -> Option<Value<'_>> {
        let datum = Some(self.value).filter(|datum| !datum.is_null())?;
        // SAFETY: the caller vouches that the datum is of its kind.
        Some(unsafe {
            match self.kind {
                1 => Value::Text(text::bytes(datum.cast())),
                2 | 4 => datum.cast::<u64>().read_unaligned().into(),
                3 => datum.cast::<i64>().read_unaligned().into(),
                5 => datum.cast::<f64>().read_unaligned().into(),
                6 => Value::Pointer(datum as usize),
                7 => datum.cast::<i32>().read_unaligned().into(),
                8 => datum.cast::<u32>().read_unaligned().into(),
                9 => datum.cast::<f32>().read_unaligned().into(),
                10 => datum.cast::<i16>().read_unaligned().into(),
                11 => datum.cast::<u16>().read_unaligned().into(),
                _ => return None,
            }
        })
    }
}

/// # Safety
/// `first` must be null, or the start of `count` valid annotations.
pub unsafe fn record(recorder: Recorder, target: Target, first: *const Annotation, count: usize) {
    for index in 0..if first.is_null() { 0 } else { count } {
        // SAFETY: passed on to the caller.
        unsafe {
            let annotation = &*first.add(index);
            annotation
                .value()
                .inspect(|&value| recorder.annotate(target, text::bytes(annotation.name), value));
        }
    }
}
