//! Whether the calling process is traced, which a forked child finds out at its first event.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use rocsys_abi::runtimes::trouble;

use crate::process::{Process, latest};
use crate::switches::{HAS_COLLECTOR, TRACING};
use crate::sys::{Errno, SignalsBlocked};
use crate::{counters, process, switches, sys, thread};

/// The process, while it is being traced.
#[inline]
pub fn traced() -> Option<&'static Process> {
    match TRACING.tracing.load(Acquire) {
        0 if HAS_COLLECTOR.load(Relaxed) == 0 => None,
        0 => adopt(),
        _ => latest(),
    }
}

/// For a child that still has its parent's state.
#[cold]
fn adopt() -> Option<&'static Process> {
    let (_blocked, parent) = (SignalsBlocked::new(), process::latest()?);
    if parent.identity.pid == sys::process_id() && sys::parent_id() != 0 {
        // A signal handler was faster, or another thread is ending the recording.
        return Some(parent).filter(|_| switches::HAS_COLLECTOR.load(Relaxed) != 0);
    }
    let thread = thread::current();
    thread.close_fast_paths();
    counters::use_spare();
    let Some(child) = parent.follows_child().then(|| parent.child().start_tracing()).flatten()
    else {
        parent.stop_tracing();
        return None;
    };
    thread.claim_ring(child);
    Some(child)
}

impl Process {
    /// Ends the recording of this process for good, because of a [`trouble`].
    pub fn abandon(&self, cause: u32) {
        if let Some(ring) = thread::current().claim_ring(self) {
            ring.abandoned_ns.store(self.monotonic_ns(), Relaxed);
        }
        self.stop_tracing();
        process::report_abandoned(self.control, cause);
    }

    /// For the result of a handshake with the collector.
    pub fn abandon_if_held_up<T>(&self, result: Result<T, Errno>) -> Result<T, Errno> {
        if matches!(result, Err(sys::ETIMEDOUT)) {
            self.abandon(trouble::COLLECTOR_STOPPED);
        }
        result
    }
}
