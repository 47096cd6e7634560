//! Before 3.11.4, Python 3.11 specializes a subscript into a call of `__getitem__` that passes an
//! evaluator by. It does so only for a function whose version number fits in 16 bits. That number
//! only has to be unique, so these functions get a larger one.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::ffi;
use pyo3::prelude::*;

use super::frames::{self, Frame};
use super::private::{Object, find};

/// That of `func_version` in 3.11's `PyFunctionObject`.
const VERSION_OFFSET: usize = 128;

/// The interpreter counts up from 1.
static NEXT_VERSION: AtomicU32 = AtomicU32::new(u32::MAX);

/// The address of the type of functions, if the interpreter has the fault.
static FUNCTION_TYPE: LazyLock<Option<usize>> = LazyLock::new(|| {
    let has_fault = matches!(frames::version(), (11, ..4));
    // SAFETY: only the address is used.
    unsafe { find(&[c"PyFunction_Type"]) }.filter(|_| has_fault)
});

pub fn are_inlined() -> bool {
    FUNCTION_TYPE.is_some()
}

/// # Safety
/// It must be an object or null, and the interpreter's lock must be held.
#[inline]
unsafe fn renumber(object: Object) {
    // SAFETY: passed on to the caller. A function of these versions has the field.
    unsafe {
        if !object.is_null() && Some(ffi::Py_TYPE(object) as usize) == *FUNCTION_TYPE {
            let version = object.byte_add(VERSION_OFFSET).cast::<u32>();
            if *version <= u16::MAX.into() {
                *version = NEXT_VERSION.fetch_sub(1, Relaxed);
            }
        }
    }
}

/// For the frame of a class's body, or of a function that may be made a `__getitem__` later.
#[inline]
pub fn keep_frame_from_inlining(frame: Frame) {
    let namespace = frame.namespace();
    // SAFETY: the frame keeps both alive, and this look-up leaves a pending exception alone.
    unsafe {
        renumber(match !namespace.is_null() && ffi::PyDict_Check(namespace) != 0 {
            true => ffi::PyDict_GetItemString(namespace, c"__getitem__".as_ptr()),
            false => frame.function(),
        });
    }
}

/// For the namespace of a class that was made before the hook was set.
#[pyfunction]
pub fn keep_from_inlining(namespace: &Bound<'_, PyAny>) -> PyResult<()> {
    let key = pyo3::intern!(namespace.py(), "__getitem__");
    if namespace.contains(key)? {
        // SAFETY: it is an object, and the lock is held.
        unsafe { renumber(namespace.get_item(key)?.as_ptr()) };
    }
    Ok(())
}
