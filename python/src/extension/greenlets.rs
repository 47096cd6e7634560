//! Follows the switches between greenlets, each of which has open calls of its own.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple};
use rocsys_recorder::{FrontEnd, Recorder};

use super::calls;

/// Whether the program may have imported `greenlet`.
pub static ARE_LOADED: AtomicBool = AtomicBool::new(false);

/// For a hook that comes later than the import.
#[pyfunction]
pub fn follow_greenlets() {
    ARE_LOADED.store(true, Relaxed);
}

/// Has `greenlet` report the calling thread's switches, to the program's own tracer too.
#[cold]
pub fn follow_thread(py: Python<'_>) -> PyResult<()> {
    // SAFETY: the lock is held, and the dictionary lasts.
    let modules = unsafe { Bound::from_borrowed_ptr(py, pyo3::ffi::PyImport_GetModuleDict()) };
    let module = modules.get_item("greenlet")?;
    let earlier = module.call_method0("gettrace")?.unbind();
    let tracer = move |arguments: &Bound<'_, PyTuple>, _: Option<&Bound<'_, PyDict>>| {
        let (py, pair) = (arguments.py(), arguments.get_item(1)?);
        let (origin, target) = (pair.get_item(0)?.as_ptr(), pair.get_item(1)?.as_ptr());
        if let Some(recorder) = Recorder::known() {
            calls::with(|thread| {
                thread.switch_greenlet(origin as usize, target as usize, recorder)
            });
        }
        if earlier.is_none(py) { Ok(()) } else { earlier.call1(py, arguments).map(drop) }
    };
    let tracer = PyCFunction::new_closure(py, Some(c"rocsys"), None, tracer)?;
    module.call_method1("settrace", (tracer,)).map(drop)
}
