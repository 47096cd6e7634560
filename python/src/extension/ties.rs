//! Ties a `with` block to the generator or coroutine that has entered it. The block is left whenever
//! that waits, so that it does not cover what the thread runs meanwhile.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyString;
use rocsys_abi::Category;
use rocsys_recorder::{FrontEnd, Name, Recorder};

use super::calls;
use super::calls::HAS_TIES;
use super::events::RETURN;
use super::frames::Frame;
use super::private::{Object, PRIVATE};

#[derive(Clone, Copy)]
enum Block {
    Region(Name),
    Profile,
    NoProfile,
}

#[derive(Default)]
struct Tied {
    /// From the outermost.
    blocks: Vec<Block>,
    is_waiting: bool,
}

/// By the addresses of their frames.
static TIED: Mutex<BTreeMap<usize, Tied>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The address of the frame for which the thread has [`watch`] as its profile function, or 0.
    static WATCHED: Cell<usize> = const { Cell::new(0) };
}

fn with<T>(action: impl FnOnce(&mut BTreeMap<usize, Tied>) -> T) -> T {
    let mut tied = TIED.lock().unwrap_or_else(PoisonError::into_inner);
    let result = action(&mut tied);
    HAS_TIES.store(!tied.is_empty(), Relaxed);
    result
}

impl Block {
    fn switch(self, is_inside: bool, recorder: Recorder) {
        match self {
            Self::Region(name) if is_inside => recorder.push(name),
            Self::Region(name) => recorder.pop(name),
            Self::Profile => _ = calls::with(|thread| thread.count_block(is_inside)),
            Self::NoProfile => calls::pause(is_inside),
        }
    }
}

/// Enters the frame's blocks again, or leaves them.
pub fn set_running(frame: Frame, is_running: bool, recorder: Recorder) {
    with(|all| {
        let Some(tied) = all.get_mut(&frame.address()).filter(|it| it.is_waiting == is_running)
        else {
            return;
        };
        tied.is_waiting = !is_running;
        let switch = |block: &Block| block.switch(is_running, recorder);
        match is_running {
            true => tied.blocks.iter().for_each(switch),
            false => tied.blocks.iter().rev().for_each(switch),
        }
    });
}

/// For a frame that has finished. Any block that it has not left belongs to the thread from now on.
pub fn release(frame: Frame) {
    with(|all| all.remove(&frame.address()));
}

/// An evaluator is not told when a frame waits that was running before it was set.
unsafe extern "C" fn watch(_: Object, frame: Object, event: c_int, value: Object) -> c_int {
    // SAFETY: a profile function is given the running frame.
    let frame = unsafe { Frame::of_object(frame) }.filter(|it| it.address() == WATCHED.get());
    if let Some((frame, recorder)) = frame.zip(Recorder::known()).filter(|_| event == RETURN) {
        match value.is_null() || frame.has_returned() {
            true => release(frame),
            false => set_running(frame, false, recorder),
        }
        set_watched(0);
    }
    0
}

fn set_watched(address: usize) {
    WATCHED.set(address);
    if let Some(private) = PRIVATE.as_ref() {
        // SAFETY: all callers hold the interpreter's lock.
        unsafe { (private.set_profile)((address != 0).then_some(watch), std::ptr::null_mut()) };
    }
}

/// Ties the block that was just entered to a running frame. It is a region with a label, and
/// otherwise says whether it traces. With `may_watch`, the hook is an evaluator and the thread has no
/// profile function.
#[pyfunction]
pub fn tie(frame: &Bound<'_, PyAny>, block: &Bound<'_, PyAny>, may_watch: bool) -> PyResult<()> {
    // SAFETY: the package passes the frame of a caller.
    let Some((frame, recorder)) =
        unsafe { Frame::of_object(frame.as_ptr()) }.zip(Recorder::known())
    else {
        return Ok(());
    };
    let block = match block.cast::<PyString>() {
        Ok(label) => {
            Block::Region(recorder.name(label.to_string_lossy().as_bytes(), Category::USER))
        }
        Err(_) if block.is_truthy()? => Block::Profile,
        Err(_) => Block::NoProfile,
    };
    with(|all| all.entry(frame.address()).or_default().blocks.push(block));
    if may_watch && calls::with(|thread| thread.has_open(frame.code() as usize)) == Some(false) {
        set_watched(frame.address());
    }
    Ok(())
}

/// Unties the innermost block of a running frame, which is about to be left. Returns whether it had
/// one.
#[pyfunction]
pub fn untie(frame: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the package passes the frame of a caller.
    let Some(frame) = (unsafe { Frame::of_object(frame.as_ptr()) }) else { return false };
    // The interpreter may close a generator without telling the hook.
    if let Some(recorder) = Recorder::known() {
        set_running(frame, true, recorder);
    }
    let rest = with(|all| {
        let blocks = &mut all.get_mut(&frame.address())?.blocks;
        blocks.pop().map(|_| blocks.len())
    });
    if rest == Some(0) {
        release(frame);
        if WATCHED.get() == frame.address() {
            set_watched(0);
        }
    }
    rest.is_some()
}
