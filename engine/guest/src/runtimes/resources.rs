//! What the wrappers of the allocator and of files share.

use core::sync::atomic::Ordering::Relaxed;

use rocsys_abi::event::{Kind, Tag};
use rocsys_abi::runtimes::wanted;

use super::bind::Binder;
use crate::call_path::{self, Unwinder};
use crate::meter::Phase;
use crate::record::Writer;
use crate::thread;

/// It starts as all zeros.
pub struct Workspace {
    pub unwinder: Unwinder,
    /// For the path of a directory, and a path within that.
    pub name: [u8; 2 * 4096],
}

pub fn add_module(binder: &mut Binder<'_>) {
    if binder.wants(wanted::CALL_PATHS) {
        call_path::add_module(binder.tables.module, binder.process);
    }
    if binder.wants(wanted::CALL_PATHS) && binder.wants(wanted::PYTHON) {
        let exports = binder.tables.exports(b"_PyEval_EvalFrameDefault");
        exports.for_each(|it| call_path::set_main_loop(it.address..it.address + it.size));
    }
}

/// The calling thread, if the events with this bit are wanted and it acts for the program itself.
/// The child of a `vfork` has other descriptors, and the meter reads files of its own.
#[inline]
pub fn writer(bit: u32) -> Option<Writer> {
    let (process, thread) = (super::recording(bit)?, thread::current());
    let is_own = thread.meter.phase.get() != Phase::Busy && !thread.is_borrowed(process);
    is_own.then(|| Writer::for_event(Tag::new(Kind::Note, 0)))?
}

/// Counts an event that there is no memory for.
#[cold]
pub fn lose(writer: Writer) {
    writer.process.control.resources_unrecorded.fetch_add(1, Relaxed);
}

/// An event is lost if this gives `None`.
#[inline(always)]
pub fn with_workspace<R>(writer: Writer, action: impl FnOnce(&mut Workspace) -> R) -> Option<R> {
    // Nothing would free it after the thread's destructors.
    let keeps = writer.thread.endings.get() == 0;
    // SAFETY: this is the only use, and zeros are a workspace.
    let result = unsafe { writer.thread.runtimes.workspace.with(keeps, action) };
    if result.is_none() {
        lose(writer);
    }
    result
}
