//! The memory into which the timer's signal handlers copy samples.
//!
//! All processes of a launch share one mailbox. A thread claims free slots, fills them and marks the
//! first as full; the collector empties them. A thread that is killed in between costs those slots.
//!
//! A stack that is too large to copy is unwound in place, while its thread waits in a [`Request`].

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

/// Holds the path of the mailbox, unless the library does.
pub const MAILBOX_VARIABLE: &core::ffi::CStr = c"_ROCSYS_TIMER_BOARD";
/// The bytes of the library that the collector may replace with the path of the mailbox.
pub const MAILBOX_PLACEHOLDER: [u8; 48] = *b"\0the path of the board of rocsys's timer is here";
/// The name of the mailbox's anonymous file.
pub const MAILBOX_NAME: &core::ffi::CStr = c"rocsys-timer";
/// The library's function that gives the id of its caller's call path, or 0.
pub const CALL_PATH_SYMBOL: &str = "rocsys_timer_call_path";
/// The stack that one slot holds.
pub const SLOT_WORDS: usize = 4096;
/// The most stack in one message. A longer copy would cost about as much as a [`Request`].
pub const MAX_STACK_WORDS: usize = 8 * SLOT_WORDS;
/// The most return addresses by which a call path is recognised.
pub const MAX_RETURNS: usize = 256;
const SLOTS: usize = 512;
const REQUESTS: usize = 64;

const FREE: u32 = 0;
const CLAIMED: u32 = 1;
const FULL: u32 = 2;
const READING: u32 = 3;
const ANSWERED: u32 = 4;

/// What a slot tells of.
pub mod kind {
    /// The thread's timer expired while it was in user mode.
    pub const SAMPLE: u32 = 0;
    /// The process has begun to run a program.
    pub const PROGRAM: u32 = 1;
    /// The thread is new, and so is its process if they have the same id.
    pub const BIRTH: u32 = 2;
    /// The causal map lacks the address in the first register, of the space in `detail`.
    pub const QUESTION: u32 = 3;
    /// A process of the space in `detail` has closed a library.
    pub const UNLOAD: u32 = 4;
    /// The thread's timer expired in a system call or a page fault.
    pub const KERNEL_SAMPLE: u32 = 5;
    /// The thread wants an id for its call path. Only a [`Request`](super::Request) has this.
    pub const CALL_PATH: u32 = 6;
    /// It is about to close a library, in which samples may lie. Only a request has this too.
    pub const CLOSING: u32 = 7;
}

/// The clocks of the calling thread, as the kernel numbers them.
pub mod clock {
    /// Its exact CPU time.
    pub const EXACT: i32 = -2;
    /// The kernel's ticks that found it in user mode.
    pub const USER_TICKS: i32 = -3;
    /// The kernel's ticks that found it running.
    pub const ALL_TICKS: i32 = -4;
}

/// Whose copy a stack has gone on beyond.
pub mod outgrown {
    /// The timer must copy such stacks too.
    pub const PERF: u32 = 1;
    /// They need a [`Request`](super::Request).
    pub const TIMER: u32 = 2;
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
    /// How many words of stack come with it, from the stack pointer upwards.
    stack_words: AtomicU32,
    /// In nanoseconds of `CLOCK_MONOTONIC`.
    pub time_ns: AtomicU64,
    /// In the order of their DWARF numbers.
    pub registers: [AtomicU64; 17],
}

/// A thread that waits while the collector reads its stack.
///
/// ```text
/// FREE ─▶ CLAIMED ─▶ FULL ─▶ READING ─▶ ANSWERED      the collector takes the last two steps;
///   ▲                 └────────┴───────────┘          the thread may leave at any time
/// ```
#[repr(C)]
pub struct Request {
    /// The thread sleeps on it.
    pub state: AtomicU32,
    /// What it would have posted.
    pub message: Slot,
    /// The answer to [`kind::CALL_PATH`]: the id.
    pub path: AtomicU32,
    /// How many of `returns` are filled.
    pub return_count: AtomicU32,
    /// The places of the path's return addresses, each with its address, from the innermost.
    pub returns: [[AtomicU64; 2]; MAX_RETURNS],
}

/// The whole of the shared memory.
#[repr(C)]
pub struct Mailbox {
    /// The CPU time between two samples of a thread.
    pub period_ns: AtomicU64,
    /// Samples for which no slot was free.
    pub lost: AtomicU64,
    /// The inode of the collector's PID namespace. Ids from any other would mean nothing to it.
    pub pid_namespace: AtomicU64,
    /// The signal of the timers.
    pub signal: AtomicU32,
    /// One of [`clock`].
    pub clock: AtomicI32,
    /// If perf samples too, the stack that it copies; otherwise 0. The timer then posts only the
    /// samples that perf cannot take.
    pub perf_stack_bytes: AtomicU32,
    /// 1 if perf takes those in the kernel.
    pub perf_sees_kernel: AtomicU32,
    /// 1 if the user has not asked for the timer, which then stops in a program that it could harm.
    pub may_withdraw: AtomicU32,
    /// The bits of [`outgrown`] so far. They tell what to do with a stack of unknown size.
    pub outgrown_copies: AtomicU32,
    /// 1 once nothing more is wanted.
    pub closed: AtomicU32,
    /// Grows with each request. The collector sleeps on it.
    pub doorbell: AtomicU32,
    requests: [Request; REQUESTS],
    states: [AtomicU32; SLOTS],
    slots: [Slot; SLOTS],
    stacks: [[AtomicU64; SLOT_WORDS]; SLOTS],
    /// It takes no memory unless the run is causal.
    pub experiments: crate::causal::ExperimentState,
}

fn change(state: &AtomicU32, from: u32, to: u32) -> bool {
    state.load(Relaxed) == from && state.compare_exchange(from, to, AcqRel, Relaxed).is_ok()
}

fn slots_for(stack_words: usize) -> usize {
    stack_words.div_ceil(SLOT_WORDS).max(1)
}

impl Mailbox {
    /// The first of `count` free slots in a row.
    fn claim(&self, count: usize) -> Option<usize> {
        self.states.windows(count).position(|states| {
            let claimed = states.iter().take_while(|state| change(state, FREE, CLAIMED)).count();
            if claimed < count {
                states[..claimed].iter().for_each(|state| state.store(FREE, Release));
            }
            claimed == count
        })
    }

    /// Has `fill` write a message, with this much stack. False if there is no room.
    pub fn post(&self, stack_words: usize, fill: impl FnOnce(&Slot, &[AtomicU64])) -> bool {
        let Some(first) = self.claim(slots_for(stack_words)) else { return false };
        self.slots[first].stack_words.store(stack_words as u32, Relaxed);
        fill(&self.slots[first], &self.stacks[first..].as_flattened()[..stack_words]);
        self.states[first].store(FULL, Release);
        true
    }

    /// Takes every message with its stack, in no particular order.
    pub fn drain(&self, mut visit: impl FnMut(&Slot, &[AtomicU64])) {
        for (first, slot) in self.slots.iter().enumerate() {
            if self.states[first].load(Acquire) == FULL {
                let room = self.stacks[first..].as_flattened();
                let words = slot.stack_words.load(Relaxed) as usize;
                let stack = &room[..words.min(MAX_STACK_WORDS).min(room.len())];
                visit(slot, stack);
                for state in &self.states[first..first + slots_for(stack.len())] {
                    state.store(FREE, Release);
                }
            }
        }
    }

    /// Has `fill` write a request, which its thread must [`Request::release`].
    pub fn request(&self, fill: impl FnOnce(&Slot)) -> Option<&Request> {
        let request = self.requests.iter().find(|it| change(&it.state, FREE, CLAIMED))?;
        fill(&request.message);
        request.state.store(FULL, Release);
        self.doorbell.fetch_add(1, Release);
        Some(request)
    }

    /// The places of the new requests, each of which is to be answered before the next call.
    pub fn take_requests(&self) -> impl Iterator<Item = usize> {
        (0..REQUESTS).filter(|&place| change(&self.requests[place].state, FULL, READING))
    }

    /// The request at one of those places.
    pub fn request_at(&self, place: usize) -> &Request {
        &self.requests[place]
    }
}

impl Request {
    /// For the thread: the state on which to sleep, or `None` once it has its answer.
    pub fn pending_state(&self) -> Option<u32> {
        Some(self.state.load(Acquire)).filter(|&state| state != ANSWERED)
    }

    /// For the thread, which then goes on.
    pub fn release(&self) {
        self.state.swap(FREE, AcqRel);
    }

    /// For the collector. False if the thread has gone on already, so that its stack has changed.
    pub fn answer(&self) -> bool {
        change(&self.state, READING, ANSWERED)
    }
}
