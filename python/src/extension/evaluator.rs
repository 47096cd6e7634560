//! The hook up to CPython 3.11, in the place of its function that runs a frame (PEP 523). Its cost is
//! the same for every call, and so can be taken out. A profile function would also slow each call of a
//! built-in function, and from 3.10 all bytecode.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::ffi;
use pyo3::prelude::*;
use rocsys_recorder::{FrontEnd, Recorder};

use super::frames::{Frame, MINOR};
use super::hook::{self, Event, Run};
use super::private::{Object, find};
use super::subscripts;
use super::verdict::Verdict;

/// Native code that is called from deep within Python may count on much of a stack.
const RESERVE_BYTES: usize = 4 << 20;

type Evaluator = unsafe extern "C" fn(usize, NonNull<usize>, c_int) -> Object;
type Interpreter = *mut ffi::PyInterpreterState;

struct Functions {
    usual: Evaluator,
    get: unsafe extern "C" fn(Interpreter) -> usize,
    set: unsafe extern "C" fn(Interpreter, Evaluator),
}

// SAFETY: those are their types.
static FUNCTIONS: LazyLock<Option<Functions>> = LazyLock::new(|| unsafe {
    Some(Functions {
        usual: find(&[c"_PyEval_EvalFrameDefault"])?,
        get: find(&[c"_PyInterpreterState_GetEvalFrameFunc"])?,
        set: find(&[c"_PyInterpreterState_SetEvalFrameFunc"])?,
    })
});

thread_local! {
    /// The stack has room above this address.
    static FLOOR: Cell<usize> = const { Cell::new(usize::MAX) };
}

static RAN_OUT_OF_STACK: AtomicBool = AtomicBool::new(false);
static IS_WANTED: AtomicBool = AtomicBool::new(false);

/// Greenlets copy parts of the thread's stack, which must therefore be in one piece.
fn has_greenlets() -> bool {
    // SAFETY: the lock is held, and this look-up leaves a pending exception alone.
    unsafe {
        !ffi::PyDict_GetItemString(ffi::PyImport_GetModuleDict(), c"greenlet".as_ptr()).is_null()
    }
}

/// Alone, 3.11 makes its calls without the thread's stack, so programs may recurse deeper than that is.
#[cold]
#[inline(never)]
fn with_room(here: usize, run: &dyn Fn() -> Object) -> Object {
    let floor = |here: usize| {
        stacker::remaining_stack()
            .map_or(0, |left| here.saturating_sub(left - RESERVE_BYTES.min(left / 2)))
    };
    let before = FLOOR.get();
    if before == usize::MAX {
        FLOOR.set(floor(here));
        return run();
    }
    if has_greenlets() {
        RAN_OUT_OF_STACK.store(true, Relaxed);
        install(false);
        let result = run();
        install(IS_WANTED.load(Relaxed));
        return result;
    }
    let result = stacker::grow(4 * RESERVE_BYTES, || {
        FLOOR.set(floor(std::ptr::from_ref(&std::hint::black_box(0_u8)) as usize));
        run()
    });
    FLOOR.set(before);
    result
}

unsafe extern "C" fn evaluate(thread: usize, raw: NonNull<usize>, throws: c_int) -> Object {
    let Some(functions) = FUNCTIONS.as_ref() else { return std::ptr::null_mut() };
    // SAFETY: these are the interpreter's own arguments, and its lock is held. An exception that is
    // thrown in is set already, and must outlast the calls into Python. The caller keeps the frame.
    unsafe {
        let frame = Frame::of_evaluator(raw);
        let (code, mut pending, mut throws) = (frame.code(), [std::ptr::null_mut(); 3], throws);
        if throws != 0 {
            ffi::PyErr_Fetch(&raw mut pending[0], &raw mut pending[1], &raw mut pending[2]);
        }
        let enter = |recorder| match Verdict::of(code, Some(frame), recorder)? {
            verdict if verdict.has(Verdict::SUSPENDS) && frame.only_makes_generator() => Ok(None),
            verdict => {
                // A coroutine that is closed before its start has not begun.
                let run = if throws == 0 { Run::Unknown } else { Run::Inner };
                let event = Event { code, frame: Some(frame), run };
                hook::enter(event, verdict.without(Verdict::DETAILED), false, recorder)
                    .map(|()| Some((recorder, verdict)))
            }
        };
        let entered = Recorder::known().map_or(Ok(None), enter);
        if throws != 0 {
            ffi::PyErr_Restore(pending[0], pending[1], pending[2]);
        }
        let entered = entered.map_err(|error| throws |= c_int::from(hook::is_passed_on(error)));
        let (here, run) = (&raw const pending as usize, || (functions.usual)(thread, raw, throws));
        let result = if here > FLOOR.get() { run() } else { with_room(here, &run) };
        if let Ok(Some((recorder, verdict))) = entered {
            let may_wait = verdict.has(Verdict::SUSPENDS) && !result.is_null();
            let run = if may_wait { Run::Unknown } else { Run::Outermost };
            hook::leave(code, || Some(frame), run, recorder);
            if verdict.has(Verdict::SUBSCRIPTS) {
                subscripts::keep_frame_from_inlining(frame);
            }
        }
        result
    }
}

/// The interpreter must be 3.11 or earlier, and its lock must be held.
fn install(is_on: bool) -> bool {
    let Some(Functions { usual, get, set }) = FUNCTIONS.as_ref() else { return false };
    // SAFETY: both callers have the lock and such an interpreter.
    unsafe {
        let interpreter = ffi::PyInterpreterState_Get();
        let is_free = [*usual, evaluate].map(|it| it as usize).contains(&get(interpreter));
        is_free.then(|| set(interpreter, if is_on { evaluate } else { *usual })).is_some()
    }
}

/// Returns whether that could be done, which it cannot while another tool has the place.
#[pyfunction]
pub fn set_evaluator(is_on: bool) -> bool {
    IS_WANTED.store(is_on, Relaxed);
    *MINOR <= 11 && install(is_on)
}

#[pyfunction]
pub fn ran_out_of_stack() -> bool {
    RAN_OUT_OF_STACK.load(Relaxed)
}
