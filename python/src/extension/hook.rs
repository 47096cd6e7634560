//! What the interpreter calls: a profile function up to 3.11, and the callbacks of `sys.monitoring` from
//! 3.12. Both hold the interpreter's lock, with no exception pending.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::ffi;
use pyo3::prelude::*;
use rocsys_core::recorder::Recorder;

use super::calls;
use super::code::{self, Verdict};
use super::private::{Object, PRIVATE};

static TRACES_BUILTINS: AtomicBool = AtomicBool::new(false);

/// # Safety
/// It must be a code object, and if the verdict is detailed that of the running frame.
#[inline(always)]
pub unsafe fn enter(code: Object, verdict: Verdict, recorder: Recorder) -> PyResult<()> {
    let is_detailed = calls::with(|thread| match thread.records() {
        true if verdict.has(Verdict::DETAILED) => true,
        records => {
            let verdict = if records { verdict } else { verdict.named(Default::default()) };
            thread.enter(code as usize, verdict);
            recorder.push(verdict.name());
            false
        }
    });
    match is_detailed {
        // SAFETY: as above.
        Some(true) => unsafe { enter_with_details(code, verdict, recorder) },
        _ => Ok(()),
    }
}

#[cold]
unsafe fn enter_with_details(code: Object, verdict: Verdict, recorder: Recorder) -> PyResult<()> {
    // SAFETY: as for `enter`.
    let name = unsafe {
        let py = Python::assume_attached();
        let frame = Bound::from_borrowed_ptr_or_err(py, ffi::PyEval_GetFrame().cast())?;
        code::push_detailed(&Bound::from_borrowed_ptr(py, code), &frame, verdict.name(), recorder)?
    };
    calls::with(|thread| thread.enter(code as usize, verdict.named(name)));
    Ok(())
}

#[inline(always)]
pub fn leave(code: Object, recorder: Recorder) {
    calls::with(|thread| {
        if !thread.leave_if_innermost(code as usize, recorder) {
            thread.leave_outer(code as usize, recorder);
        }
    });
}

/// # Safety
/// It must be an object.
unsafe fn enter_builtin(function: Object, recorder: Recorder) -> PyResult<()> {
    // SAFETY: passed on to the caller.
    unsafe {
        let is_builtin = ffi::PyCFunction_Check(function) != 0
            || ffi::Py_TYPE(function) == &raw mut ffi::PyMethodDescr_Type;
        if is_builtin
            && calls::with(|thread| thread.records() && !thread.is_in_rocsys()) == Some(true)
        {
            let verdict = code::verdict_of_builtin(
                &Bound::from_borrowed_ptr(Python::assume_attached(), function),
                recorder,
            )?;
            calls::with(|thread| thread.enter(function as usize, verdict));
            recorder.push(verdict.name());
        }
    }
    Ok(())
}

fn leave_builtin(function: Object, recorder: Recorder) {
    calls::with(|thread| thread.leave_if_innermost(function as usize, recorder));
}

/// A failure of rocsys must not become the program's, but what a signal's handler raises meanwhile is.
/// Only that has a traceback, since no other bytecode runs.
#[cold]
pub fn is_passed_on(error: PyErr) -> bool {
    Python::attach(|py| {
        let is_interrupt = !error.is_instance_of::<pyo3::exceptions::PyException>(py)
            || error.traceback(py).is_some();
        is_interrupt.then(|| error.restore(py)).is_some()
    })
}

/// The kinds of event, by the numbers of the profile function.
const CALL: c_int = 0;
const RETURN: c_int = 3;
const C_CALL: c_int = 4;
const C_EXCEPTION: c_int = 5;
const C_RETURN: c_int = 6;

/// Returns whether an exception is set.
///
/// # Safety
/// The subject must be the running code, or for the events of built-in functions any object.
#[inline(always)]
unsafe fn handle(event: c_int, subject: Object) -> bool {
    let Some(recorder) = Recorder::known() else { return false };
    // SAFETY: passed on to the caller.
    let result = unsafe {
        match event {
            CALL => {
                Verdict::of(subject, recorder).and_then(|verdict| enter(subject, verdict, recorder))
            }
            C_CALL => enter_builtin(subject, recorder),
            _ => {
                (if event == RETURN { leave } else { leave_builtin })(subject, recorder);
                return false;
            }
        }
    };
    result.is_err_and(is_passed_on)
}

unsafe extern "C" fn profile_function(
    _: Object,
    frame: Object,
    event: c_int,
    argument: Object,
) -> c_int {
    // SAFETY: the frame keeps its code alive, and those events come with their function.
    let has_failed = unsafe {
        match (event, PRIVATE.as_ref()) {
            (CALL | RETURN, Some(private)) => {
                let code = (private.code_of_frame)(frame);
                ffi::Py_DECREF(code);
                if event == CALL { handle(CALL, code) } else { handle(RETURN, code) }
            }
            (C_CALL | C_EXCEPTION | C_RETURN, _) if TRACES_BUILTINS.load(Relaxed) => {
                handle(event, argument)
            }
            _ => false,
        }
    };
    -c_int::from(has_failed)
}

/// Takes the place of the calling thread's profile function, and `sys.getprofile` then gives `token`.
/// Without one, the thread needs none.
#[pyfunction]
pub fn hook_thread(token: Option<&Bound<'_, PyAny>>, is_heir: bool, traces_builtins: bool) {
    TRACES_BUILTINS.store(traces_builtins, Relaxed);
    calls::with(|thread| thread.is_heir |= is_heir);
    let function = token.map(|_| profile_function as _);
    // SAFETY: the lock is held, and it takes a reference of its own.
    PRIVATE.as_ref().inspect(|it| unsafe {
        (it.set_profile)(function, token.map_or(ptr::null_mut(), Bound::as_ptr))
    });
}

#[pyfunction]
pub fn unhook_thread() {
    hook_thread(None, false, TRACES_BUILTINS.load(Relaxed));
}

/// The subject is the argument with this index.
unsafe extern "C" fn monitor<const EVENT: c_int, const INDEX: isize>(
    _: Object,
    arguments: *mut Object,
    count: isize,
) -> Object {
    // SAFETY: only `sys.monitoring` has these functions, and passes each event's arguments.
    unsafe {
        if count > INDEX && handle(EVENT, *arguments.offset(INDEX)) {
            return ptr::null_mut();
        }
        // It is immortal in these versions.
        ffi::Py_None()
    }
}

/// For `sys.monitoring`: 0 begins a call and 1 ends it, and 2 and 3 do so for built-in functions.
/// PyO3's own functions take as long to call as all the rest.
#[pyfunction]
pub fn callback(py: Python<'_>, kind: usize) -> PyResult<Bound<'_, PyAny>> {
    const FAST_CALL: c_int = 0x80;
    type Fast = unsafe extern "C" fn(Object, *mut Object, isize) -> Object;
    let functions: [Fast; 4] =
        [monitor::<CALL, 0>, monitor::<RETURN, 0>, monitor::<C_CALL, 2>, monitor::<C_RETURN, 2>];
    // SAFETY: the flag says which type the function has, and its definition lasts.
    unsafe {
        let function = std::mem::transmute::<Fast, ffi::PyCFunction>(functions[kind % 4]);
        let definition = Box::leak(Box::new(ffi::PyMethodDef {
            ml_name: c"rocsys".as_ptr(),
            ml_meth: ffi::PyMethodDefPointer { PyCFunction: function },
            ml_flags: FAST_CALL,
            ml_doc: ptr::null(),
        }));
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCFunction_NewEx(definition, ptr::null_mut(), ptr::null_mut()),
        )
    }
}
