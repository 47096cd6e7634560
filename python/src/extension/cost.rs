//! The native part of the measurement of what the hook costs.

use std::cell::Cell;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rocsys_core::recorder::{CallCost, Category, Recorder};

use super::code::Verdict;
use crate::protocol::CALIBRATION;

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
