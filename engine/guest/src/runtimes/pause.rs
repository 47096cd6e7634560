//! The calls by which a program pauses a profiler, whichever that is.

use crate::{process, tracing};

/// It concerns the whole process, and its samples too.
pub fn set(is_paused: bool) {
    let Some(process) = tracing::traced().filter(|_| process::is_running() == is_paused) else {
        return;
    };
    process.set_running(!is_paused);
    process.control.pauses.tell(process.identity.pid, process.monotonic_ns(), is_paused);
}
