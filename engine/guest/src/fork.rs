//! Makes a forked child a traced process of its own.

use core::sync::atomic::Ordering::Relaxed;

use crate::process::{self};
use crate::{switches, tracing};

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
    if let Some(process) = tracing::traced().filter(|process| process.follows_children) {
        process.control.forks_under_way.fetch_add(1, Relaxed);
    }
}

extern "C" fn arrive() {
    let parent = process::latest().filter(|_| switches::HAS_COLLECTOR.load(Relaxed) != 0);
    tracing::traced();
    if let Some(parent) = parent.filter(|parent| parent.follows_children) {
        parent.control.forks_under_way.fetch_sub(1, Relaxed);
        parent.wake_collector();
    }
}
