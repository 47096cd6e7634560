//! The memory into which signal handlers copy samples, where perf is refused.
//!
//! All processes of a launch share one board. A thread claims any free slot, fills it and marks it
//! full; the collector empties it. A thread that is killed in between costs that one slot.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Holds the path of the board.
pub const BOARD_VARIABLE: &core::ffi::CStr = c"_ROCSYS_TIMER_BOARD";
/// The name of the board's anonymous file.
pub const BOARD_NAME: &core::ffi::CStr = c"rocsys-timer";
/// The most stack that a slot holds.
pub const STACK_WORDS: usize = 4096;
const SLOTS: usize = 512;

const FREE: u32 = 0;
const CLAIMED: u32 = 1;
const FULL: u32 = 2;

/// What a slot tells of.
pub mod kind {
    /// The thread's timer expired.
    pub const SAMPLE: u32 = 0;
    /// The process has begun to run a program.
    pub const PROGRAM: u32 = 1;
    /// The thread is new, and so is its process if they have the same id.
    pub const BIRTH: u32 = 2;
    /// The causal map lacks the address in the first register, of the space in `detail`.
    pub const QUESTION: u32 = 3;
    /// A process of the space in `detail` has closed a library.
    pub const UNLOAD: u32 = 4;
}

/// One message.
#[repr(C)]
pub struct Slot {
    /// One of [`kind`].
    pub kind: AtomicU32,
    /// The process.
    pub pid: AtomicU32,
    /// The thread.
    pub tid: AtomicU32,
    /// For a birth, the process in which it happened. For a sample, the periods that it stands for.
    pub detail: AtomicU32,
    /// Changes whenever the process has closed a library.
    pub unloads: AtomicU32,
    /// How much of `stack` is filled.
    pub stack_bytes: AtomicU32,
    /// In nanoseconds of `CLOCK_MONOTONIC`.
    pub time_ns: AtomicU64,
    /// In the order of their DWARF numbers.
    pub registers: [AtomicU64; 17],
    /// From the stack pointer upwards.
    pub stack: [AtomicU64; STACK_WORDS],
}

/// The whole of the shared memory.
#[repr(C)]
pub struct Board {
    /// The CPU time between two samples of a thread.
    pub period_ns: AtomicU64,
    /// Samples for which no slot was free.
    pub lost: AtomicU64,
    /// The inode of the collector's PID namespace. Ids from any other would mean nothing to it.
    pub pid_namespace: AtomicU64,
    /// The signal of the timers.
    pub signal: AtomicU32,
    /// 1 once nothing more is wanted.
    pub closed: AtomicU32,
    states: [AtomicU32; SLOTS],
    slots: [Slot; SLOTS],
    /// It takes no memory unless the run is causal.
    pub lab: crate::causal::Lab,
}

impl Board {
    /// Has `fill` write a message. False if there is no room.
    pub fn post(&self, fill: impl FnOnce(&Slot)) -> bool {
        let claims = |state: &AtomicU32| {
            state.load(Relaxed) == FREE
                && state.compare_exchange(FREE, CLAIMED, Acquire, Relaxed).is_ok()
        };
        let Some((state, slot)) = self.states.iter().zip(&self.slots).find(|it| claims(it.0))
        else {
            return false;
        };
        fill(slot);
        state.store(FULL, Release);
        true
    }

    /// Takes every message, in no particular order.
    pub fn drain(&self, mut visit: impl FnMut(&Slot)) {
        for (state, slot) in self.states.iter().zip(&self.slots) {
            if state.load(Acquire) == FULL {
                visit(slot);
                state.store(FREE, Release);
            }
        }
    }
}
