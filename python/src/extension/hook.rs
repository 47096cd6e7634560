//! What the interpreter calls: a profile function up to 3.11, and the callbacks of `sys.monitoring` from
//! 3.12. Both hold the interpreter's lock, with no exception pending.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::ffi;
use pyo3::prelude::*;
use rocsys_recorder::{FrontEnd, Name, Recorder};

use super::events::{C_CALL, C_EXCEPTION, C_RETURN, CALL, RETURN};
use super::frames::Frame;
use super::private::{Object, PRIVATE};
use super::verdict::Verdict;
use super::{calls, code, coroutines, cost, greenlets, sites, ties};

static TRACES_BUILTINS: AtomicBool = AtomicBool::new(false);

/// Which run of a generator or coroutine begins or ends. Any other function has only one.
#[derive(Clone, Copy)]
pub enum Run {
    /// Its first begins, or its last ends.
    Outermost,
    /// It resumes, or it yields.
    Inner,
    /// The frame must be asked.
    Unknown,
}

/// A call that begins or ends.
#[derive(Clone, Copy)]
pub struct Event {
    pub code: Object,
    pub frame: Option<Frame>,
    pub run: Run,
}

/// With `names_site`, the frame is linked to its caller's already.
///
/// # Safety
/// The event must have a code object, and if the verdict is detailed that of the running frame.
#[inline(always)]
pub unsafe fn enter(
    event: Event,
    verdict: Verdict,
    names_site: bool,
    recorder: Recorder,
) -> PyResult<()> {
    if verdict.name() != Name::default() && cost::count_call() {
        // SAFETY: every hook has the lock.
        cost::measure_again(unsafe { Python::assume_attached() })?;
    }
    let entered = calls::with(|thread| {
        let (records, is_new) = (thread.records(), !thread.follows_greenlets);
        let site = (event.frame.filter(|_| names_site && records).zip(thread.innermost()))
            .and_then(|(frame, (caller, _))| frame.call_site(caller));
        let is_detailed = records && verdict.has(Verdict::DETAILED);
        if !is_detailed {
            let name = match site {
                _ if !records => Name::default(),
                Some(site) => sites::name_at(verdict.name(), site, recorder),
                None => verdict.name(),
            };
            thread.enter(event.code as usize, verdict.named(name));
            recorder.push(name);
        }
        (is_detailed, site, is_new && greenlets::ARE_LOADED.load(Relaxed))
    });
    let Some((is_detailed, site, lacks_greenlets)) = entered else { return Ok(()) };
    if is_detailed {
        // SAFETY: as above.
        unsafe { enter_with_details(event.code, verdict, site, recorder) }?;
    }
    if verdict.has(Verdict::COROUTINE | Verdict::TIMED)
        || verdict.has(Verdict::SUSPENDS) && calls::has_ties()
    {
        after_entry(event, verdict, recorder);
    }
    if lacks_greenlets {
        calls::with(|thread| thread.follows_greenlets = true);
        // SAFETY: every hook has the lock. A failure must not keep the call from ending.
        let _ = greenlets::follow_thread(unsafe { Python::assume_attached() });
    }
    Ok(())
}

#[inline(never)]
fn after_entry(Event { frame, run, .. }: Event, verdict: Verdict, recorder: Recorder) {
    if verdict.has(Verdict::TIMED) {
        return cost::begin_timed_call();
    }
    let Some(frame) = frame else { return };
    let starts = match run {
        Run::Unknown => frame.is_starting(),
        known => matches!(known, Run::Outermost),
    };
    match starts {
        true if verdict.has(Verdict::COROUTINE) => coroutines::start(frame),
        false if calls::has_ties() => ties::set_running(frame, true, recorder),
        _ => {}
    }
}

#[cold]
unsafe fn enter_with_details(
    code: Object,
    verdict: Verdict,
    site: Option<u32>,
    recorder: Recorder,
) -> PyResult<()> {
    // SAFETY: as for `enter`.
    let name = unsafe {
        let py = Python::assume_attached();
        let frame = Bound::from_borrowed_ptr_or_err(py, ffi::PyEval_GetFrame().cast())?;
        let code = Bound::from_borrowed_ptr(py, code);
        code::push_detailed(&code, &frame, (verdict.name(), site), recorder)?
    };
    calls::with(|thread| thread.enter(code as usize, verdict.named(name)));
    Ok(())
}

/// `frame` is called only for the few calls that need it.
#[inline(always)]
pub fn leave(code: Object, frame: impl FnOnce() -> Option<Frame>, run: Run, recorder: Recorder) {
    const WATCHED: u64 = Verdict::COROUTINE | Verdict::TIMED | Verdict::LOADS_GREENLETS;
    let is_plain = calls::with(|thread| {
        let is_plain = thread.innermost().is_some_and(|(_, verdict)| {
            !(verdict.has(WATCHED) || verdict.has(Verdict::SUSPENDS) && calls::has_ties())
        });
        is_plain && thread.leave_if_innermost(code as usize, recorder)
    });
    if is_plain == Some(false) {
        leave_slowly(Event { code, frame: frame(), run }, recorder);
    }
}

#[inline(never)]
fn leave_slowly(Event { code, frame, run }: Event, recorder: Recorder) {
    // A call that began before the hook has no verdict, but may have a block tied to it.
    let open = calls::with(|thread| thread.innermost()).flatten();
    let verdict = open.filter(|it| it.0 == code as usize).map_or(Verdict::default(), |it| it.1);
    if verdict.has(Verdict::TIMED) {
        cost::end_timed_call();
    }
    if verdict.has(Verdict::LOADS_GREENLETS) {
        greenlets::follow_greenlets();
    }
    if let Some(frame) = frame.filter(|_| verdict.has(Verdict::COROUTINE) || calls::has_ties()) {
        let has_finished = match run {
            Run::Unknown => frame.has_returned(),
            known => matches!(known, Run::Outermost),
        };
        match calls::has_ties() {
            true if has_finished => ties::release(frame),
            true => ties::set_running(frame, false, recorder),
            false => {}
        }
        if has_finished && verdict.has(Verdict::COROUTINE) {
            coroutines::finish(frame, verdict.name(), recorder);
        }
    }
    calls::with(|thread| thread.leave_outer(code as usize, recorder));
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
/// Only that has a traceback, since no other bytecode fails.
#[cold]
pub fn is_passed_on(error: PyErr) -> bool {
    Python::attach(|py| {
        let is_interrupt = !error.is_instance_of::<pyo3::exceptions::PyException>(py)
            || error.traceback(py).is_some();
        is_interrupt.then(|| error.restore(py)).is_some()
    })
}

/// Returns whether an exception is set.
///
/// # Safety
/// The subject must be the code of the running frame, or for the events of built-in functions any
/// object.
#[inline(always)]
unsafe fn handle(
    event: c_int,
    subject: Object,
    frame: impl FnOnce() -> Option<Frame>,
    run: Run,
) -> bool {
    let Some(recorder) = Recorder::known() else { return false };
    // SAFETY: passed on to the caller.
    let result = unsafe {
        match event {
            CALL => {
                let event = Event { code: subject, frame: frame(), run };
                Verdict::of(subject, event.frame, recorder)
                    .and_then(|verdict| enter(event, verdict, true, recorder))
            }
            C_CALL => enter_builtin(subject, recorder),
            RETURN => {
                leave(subject, frame, run, recorder);
                return false;
            }
            _ => {
                leave_builtin(subject, recorder);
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
    // SAFETY: the frame is running, and those events come with their function.
    let has_failed = unsafe {
        match (event, Frame::of_object(frame)) {
            (CALL, Some(frame)) => handle(CALL, frame.code(), || Some(frame), Run::Unknown),
            (RETURN, Some(frame)) => {
                let run = if argument.is_null() { Run::Outermost } else { Run::Unknown };
                handle(RETURN, frame.code(), || Some(frame), run)
            }
            (C_CALL | C_EXCEPTION | C_RETURN, _) if TRACES_BUILTINS.load(Relaxed) => {
                handle(event, argument, || None, Run::Outermost)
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
unsafe extern "C" fn monitor<const EVENT: c_int, const INDEX: isize, const IS_INNER: bool>(
    _: Object,
    arguments: *mut Object,
    count: isize,
) -> Object {
    // SAFETY: only `sys.monitoring` has these functions, and passes each event's arguments.
    unsafe {
        let run = if IS_INNER { Run::Inner } else { Run::Outermost };
        if count > INDEX && handle(EVENT, *arguments.offset(INDEX), || Frame::innermost(), run) {
            return ptr::null_mut();
        }
        // It is immortal in these versions.
        ffi::Py_None()
    }
}

/// For `sys.monitoring`: 0 begins a call and 1 ends it, 2 resumes it and 3 suspends it, and 4 and 5
/// begin and end that of a built-in function.
/// PyO3's own functions take as long to call as all the rest.
#[pyfunction]
pub fn callback(py: Python<'_>, kind: usize) -> PyResult<Bound<'_, PyAny>> {
    const FAST_CALL: c_int = 0x80;
    type Fast = unsafe extern "C" fn(Object, *mut Object, isize) -> Object;
    let functions: [Fast; 6] = [
        monitor::<CALL, 0, false>,
        monitor::<RETURN, 0, false>,
        monitor::<CALL, 0, true>,
        monitor::<RETURN, 0, true>,
        monitor::<C_CALL, 2, false>,
        monitor::<C_RETURN, 2, false>,
    ];
    // SAFETY: the flag says which type the function has, and its definition lasts.
    unsafe {
        let function =
            std::mem::transmute::<Fast, ffi::PyCFunction>(functions[kind % functions.len()]);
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
