//! The words that the assembly reads to learn whether events are wanted.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// It has a page to itself, which the kernel wipes in the child of any kind of fork, so that a
/// child never writes into its parent's rings.
#[repr(C, align(4096))]
pub struct Switches {
    /// 1 while events are wanted. The assembly expects it first.
    pub tracing: AtomicU32,
    /// All ones while, moreover, the program has not stopped the recording. The fast paths need this.
    pub running: AtomicU64,
    /// Whether a thread is obeying orders. A child must not wait for one of its parent's.
    pub is_obeying: AtomicBool,
}

pub static TRACING: Switches = Switches {
    tracing: AtomicU32::new(0),
    running: AtomicU64::new(0),
    is_obeying: AtomicBool::new(false),
};

/// Not 0 while there is a collector. If `TRACING` is off all the same, this is a new child.
pub static HAS_COLLECTOR: AtomicU32 = AtomicU32::new(0);
