//! Beginning, pausing and ending the recording.

use std::ffi::c_int;

use rocsys_recorder::{FrontEnd, Recorder, Switch};

use super::status;
use crate::{error, session};

fn switch_thread(is_on: bool) {
    Recorder::find().inspect(|recorder| recorder.switch(Switch::Thread, is_on));
}

/// Regions and functions that begin from now on, on any thread, are not recorded. Open ones still end.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_stop() {
    session::switch_process(false);
}

/// Undoes rocsys_stop.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_start() {
    session::switch_process(true);
}

/// As rocsys_stop, for the calling thread alone.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_stop_thread() {
    switch_thread(false);
}

/// Undoes rocsys_stop_thread.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_start_thread() {
    switch_thread(true);
}

/// Whether there is a recording, and neither the process nor the calling thread is stopped.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_is_recording() -> bool {
    Recorder::find().is_some_and(Recorder::is_recording)
}

/// Begins a recording with the settings of the environment, unless there is one. This runs the
/// `rocsys` command. Regions that are open already are not recorded.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_init() -> c_int {
    status(error::guarded(session::begin).is_some())
}

/// Ends a recording that rocsys_init began, and waits for its outputs, as exit would. Under a
/// launcher it is rocsys_stop.
#[unsafe(no_mangle)]
pub extern "C" fn rocsys_finalize() {
    session::end();
}
