//! The time of each coroutine from its first run to its end.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use rocsys_recorder::{FrontEnd, Name, Recorder};

use super::frames::Frame;
use crate::protocol::note;

/// The code and the start of each, by the address of its frame. It may end in another thread.
static STARTED: Mutex<BTreeMap<usize, (usize, Instant)>> = Mutex::new(BTreeMap::new());

pub fn start(frame: Frame) {
    let started = (frame.code() as usize, Instant::now());
    STARTED.lock().unwrap_or_else(PoisonError::into_inner).insert(frame.address(), started);
}

/// One that began before the hook has no latency.
pub fn finish(frame: Frame, name: Name, recorder: Recorder) {
    let started = STARTED.lock().unwrap_or_else(PoisonError::into_inner).remove(&frame.address());
    if let Some((_, start)) = started.filter(|&(code, _)| code == frame.code() as usize) {
        recorder.note_for_collector(note::COROUTINE_END, name, start.elapsed().as_nanos() as u64);
    }
}
