//! `rocsys._rocsys`

mod calls;
mod code;
mod coroutines;
mod cost;
mod evaluator;
mod events;
mod frames;
mod greenlets;
mod hook;
mod identity;
mod private;
mod sites;
mod subscripts;
mod ties;
mod verdict;

use pyo3::prelude::*;

/// The native part of rocsys. Its functions are for the package alone.
#[pymodule(gil_used = true)]
mod _rocsys {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::exceptions::PyRuntimeError;
    use pyo3::prelude::*;
    use pyo3::types::PyString;
    use rocsys_abi::Category;
    use rocsys_recorder::{FrontEnd, Recorder, Switch};

    #[pymodule_export]
    use super::calls::{begin_block, end_block, forget_calls, needs_hook, pause, trace_everything};
    #[pymodule_export]
    use super::code::set_rules;
    #[pymodule_export]
    use super::cost::{measure_again_with, set_call_cost, timed_call_ns, use_for_calibration};
    #[pymodule_export]
    use super::evaluator::{ran_out_of_stack, set_evaluator};
    #[pymodule_export]
    use super::greenlets::follow_greenlets;
    #[pymodule_export]
    use super::hook::{callback, hook_thread, unhook_thread};
    #[pymodule_export]
    use super::subscripts::keep_from_inlining;
    #[pymodule_export]
    use super::ties::{tie, untie};

    #[pyfunction]
    fn is_launched() -> bool {
        Recorder::find().is_some()
    }

    #[pyfunction]
    fn start(command: PathBuf, defaults: Vec<(OsString, OsString)>) -> PyResult<()> {
        Recorder::start(&command, &defaults)
            .map(drop)
            .map_err(|error| PyRuntimeError::new_err(error.to_string()))
    }

    #[pyfunction]
    fn leave(py: Python<'_>) {
        py.detach(|| Recorder::find().map(Recorder::leave));
    }

    #[pyfunction]
    fn switch_process(is_on: bool) {
        Recorder::find().inspect(|recorder| recorder.switch(Switch::Process, is_on));
    }

    /// The functions of Python and the native ones, in this thread and perhaps in those that are new.
    #[pyfunction]
    fn switch_functions(is_on: bool, with_new_threads: bool) {
        super::calls::switch(is_on, with_new_threads);
        let switches = [Switch::ThreadFunctions, Switch::NewThreadFunctions];
        for &switch in &switches[..=with_new_threads.into()] {
            Recorder::find().inspect(|recorder| recorder.switch(switch, is_on));
        }
    }

    #[pyfunction]
    fn push_region(name: &Bound<'_, PyString>) {
        Recorder::find()
            .inspect(|it| it.push_text(name.to_string_lossy().as_bytes(), Category::USER));
    }

    #[pyfunction]
    fn pop_region(name: &Bound<'_, PyString>) {
        Recorder::find()
            .inspect(|it| it.pop_text(name.to_string_lossy().as_bytes(), Category::USER));
    }

    #[pyfunction]
    fn progress(name: &Bound<'_, PyString>) {
        Recorder::find()
            .inspect(|it| it.mark(it.name(name.to_string_lossy().as_bytes(), Category::CAUSAL)));
    }
}
