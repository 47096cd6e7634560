//! What the threads of a causal run share with each other and with the collector.
//!
//! A sample in the selected code delays all other threads. Each thread's **virtual clock** is the
//! real one less the delays that it has settled, so it shows the time as if that code were faster.

mod delays;
mod map;
mod points;

use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicU64};

pub use delays::{Account, Delays, Exchange};
pub use map::{Map, Verdict};
pub use points::{Point, Points, Reading};

/// The function through which the guest reports an event. It takes the event's tag.
pub const VISIT_SYMBOL: &CStr = c"rocsys_causal_visit";
/// How many functions or lines a run can tell apart.
pub const MAX_CANDIDATES: usize = 1 << 20;

/// The part of the timer's mailbox that only a causal run uses.
#[repr(C)]
pub struct ExperimentState {
    /// The selected candidate in the high half, and the speedup in percent in the low one.
    pub experiment: AtomicU64,
    /// No delay is added after this time, so a program recovers when its collector is killed.
    pub lease_ns: AtomicU64,
    /// 1 if threads are to try perf before the timer.
    pub prefers_perf: AtomicU32,
    /// 1 if the timer runs beside perf, for the time in the kernel.
    pub samples_kernel: AtomicU32,
    /// Why a thread had to take the timer after all, or 0.
    pub perf_errno: AtomicU32,
    /// Threads that got neither.
    pub unsampled_threads: AtomicU32,
    /// The last number that was given to a layout of code in a process.
    pub spaces: AtomicU32,
    /// All samples.
    pub samples: AtomicU64,
    /// Those that met code which the map did not have yet.
    pub misses: AtomicU64,
    /// The delays.
    pub delays: Delays,
    /// The progress points.
    pub points: Points,
    /// Which code belongs to which candidate.
    pub map: Map,
    /// The periods that were sampled in each candidate.
    pub hits: [AtomicU64; MAX_CANDIDATES],
}

/// An index below `places`, which is a power of two.
fn place_of(key: u64, places: usize) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - places.ilog2())) as usize
}
