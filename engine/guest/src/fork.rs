//! Makes a forked child a traced process of its own.

use core::sync::atomic::Ordering::Relaxed;

use crate::process::{self, Process};
use crate::sys::{self, SignalsBlocked};
use crate::x86_64;

/// Without these handlers, as after a bare system call, a child is found at its first event.
pub fn watch() {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        fn __register_atfork(before: Handler, parent: Handler, child: Handler, owner: usize)
        -> i32;
    }
    // SAFETY: this is `pthread_atfork`, for a library that is never unloaded.
    unsafe { __register_atfork(Some(announce), None, Some(arrive), 0) };
}

/// The parent may end before the child has run, and the collector must not end with it.
extern "C" fn announce() {
    if let Some(process) = process::traced().filter(|process| process.follows_children) {
        process.control.forks_under_way.fetch_add(1, Relaxed);
    }
}

extern "C" fn arrive() {
    let parent = process::latest().filter(|_| process::HAS_COLLECTOR.load(Relaxed) != 0);
    process::traced();
    if let Some(parent) = parent.filter(|parent| parent.follows_children) {
        parent.control.forks_under_way.fetch_sub(1, Relaxed);
        parent.wake_collector();
    }
}

/// Whether the caller, a child of this process, is to be traced. It is counted if it is not.
pub fn is_wanted(parent: &Process) -> bool {
    // The collector would not know the ids of another namespace, whose first process has no parent.
    let is_wanted = parent.follows_children && sys::parent_id() != 0;
    parent.control.untraced_children.fetch_add((!is_wanted).into(), Relaxed);
    is_wanted && parent.control.closed.load(Relaxed) == 0
}

/// For a child that still has its parent's state.
#[cold]
pub fn adopt() -> Option<&'static Process> {
    let (_blocked, parent) = (SignalsBlocked::new(), process::latest()?);
    if parent.identity.pid == sys::process_id() && sys::parent_id() != 0 {
        // A signal handler was faster, or another thread is ending the recording.
        return Some(parent).filter(|_| process::HAS_COLLECTOR.load(Relaxed) != 0);
    }
    let thread = x86_64::current_thread();
    thread.close_fast_paths();
    let Some(child) = is_wanted(parent).then(|| parent.child().start_tracing()).flatten() else {
        parent.stop_tracing();
        return None;
    };
    thread.claim_ring(child);
    Some(child)
}
