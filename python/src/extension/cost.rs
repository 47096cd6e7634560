//! The native part of the measurement of what the hook costs.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyMemoryError, PyRecursionError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rocsys_abi::Category;
use rocsys_recorder::{CallCost, FrontEnd, Recorder};

use super::calls;
use super::verdict::Verdict;
use crate::protocol::CALIBRATION;

/// The measurement then adds about 0.5% to the cost.
const CALLS_BETWEEN_MEASUREMENTS: u32 = 1 << 16;
/// `sys.monitoring` has room for so many.
const TOOLS: u32 = 6;

/// Those of all threads since the last measurement. The interpreter's lock orders its changes.
static CALLS: AtomicU32 = AtomicU32::new(0);
/// The module `sys`, and the function that measures.
static MEASURE: OnceLock<[Py<PyAny>; 2]> = OnceLock::new();

thread_local! {
    /// When the timed call began, and how long the last one took.
    static TIMED: Cell<(Option<Instant>, Duration)> = const { Cell::new((None, Duration::ZERO)) };
}

/// Reading the clock here takes as long as it does for the timestamps of the call.
pub fn begin_timed_call() {
    TIMED.set((Some(Instant::now()), Duration::ZERO));
}

pub fn end_timed_call() {
    TIMED.set((None, TIMED.get().0.map_or(Duration::ZERO, |start| start.elapsed())));
}

/// The nanoseconds between the two timestamps of the last timed call.
#[pyfunction]
pub fn timed_call_ns() -> u64 {
    TIMED.get().1.as_nanos() as u64
}

/// Has the calls of this code take the usual way to the collector, which drops them.
#[pyfunction]
pub fn use_for_calibration(code: &Bound<'_, PyAny>, is_timed: bool) -> PyResult<()> {
    let Some(recorder) = Recorder::known() else { return Ok(()) };
    let name = recorder.name(CALIBRATION.as_bytes(), Category::PYTHON);
    let flags = if is_timed { Verdict::TIMED } else { 0 };
    // SAFETY: the package passes a code object.
    unsafe { Verdict::default().named(name).with(flags).store(code).map(drop) }
}

/// The measurement itself has taken `spent_ns`.
#[pyfunction]
pub fn set_call_cost(inside_ns: f64, outside_ns: f64, spent_ns: u64) {
    if let Some(recorder) = Recorder::known() {
        recorder.set_call_cost(Category::PYTHON, CallCost { inside_ns, outside_ns });
        recorder.add_overhead(Duration::from_nanos(spent_ns));
    }
}

#[pyfunction]
pub fn measure_again_with(function: Bound<'_, PyAny>) -> PyResult<()> {
    let _ = MEASURE.set([function.py().import("sys")?.into_any().unbind(), function.unbind()]);
    Ok(())
}

/// Counts a call, and tells whether [`measure_again`] is due.
#[inline]
pub fn count_call() -> bool {
    let calls = CALLS.load(Relaxed).wrapping_add(1);
    CALLS.store(calls, Relaxed);
    calls.is_multiple_of(CALLS_BETWEEN_MEASUREMENTS)
}

/// A debugger or another profiler would see the measurement.
fn has_other_tools(sys: &Bound<'_, PyAny>) -> PyResult<bool> {
    let mut tools = 0;
    if let Ok(monitoring) = sys.getattr("monitoring") {
        for tool in 0..TOOLS {
            tools += u32::from(!monitoring.call_method1("get_tool", (tool,))?.is_none());
        }
    }
    let is_set = |getter| sys.call_method0(getter).map(|function| !function.is_none());
    Ok(tools > 1 || is_set("gettrace")? || is_set("getprofile")?)
}

/// It fails only with what the handler of a signal raises meanwhile.
#[cold]
pub fn measure_again(py: Python<'_>) -> PyResult<()> {
    let Some([sys, measure]) = MEASURE.get() else { return Ok(()) };
    let (sys, records) = (sys.bind(py), calls::with(|thread| thread.records()) == Some(true));
    if !records || has_other_tools(sys).unwrap_or(true) {
        return Ok(());
    }
    // A callback of `sys.monitoring` runs with all events off.
    match sys.call_method1("call_tracing", (measure, PyTuple::empty(py))) {
        Err(error)
            if !error.is_instance_of::<PyRecursionError>(py)
                && !error.is_instance_of::<PyMemoryError>(py) =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}
