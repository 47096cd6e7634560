//! Which delays each thread still owes.
//!
//! A thread pays its debt before it can wake another. The woken thread has then waited through those
//! delays already, so it takes over the waker's account. A thread that waits for the outside world
//! gets no such credit, since a faster program would wait just as long.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const PLACES: usize = 4096;

/// The delays of a run, in nanoseconds.
#[repr(C)]
pub struct Delays {
    /// What every thread must have settled.
    pub total: AtomicU64,
    /// The part of that from experiments that are over, which is of no use to pay any more.
    pub lapsed: AtomicU64,
    /// What the last giver of an object had settled. Objects that share a place may give too much
    /// credit, but only for what was added between a release and the wake-up.
    given: [AtomicU64; PLACES],
}

impl Default for Delays {
    fn default() -> Self {
        Self {
            total: AtomicU64::new(0),
            lapsed: AtomicU64::new(0),
            given: [const { AtomicU64::new(0) }; PLACES],
        }
    }
}

impl Delays {
    fn of(&self, object: usize) -> &AtomicU64 {
        &self.given[super::place_of(object as u64, PLACES)]
    }
}

/// The objects through which a call may wake other threads, and be woken by them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exchange {
    gives: Option<usize>,
    takes: [Option<usize>; 2],
}

impl Exchange {
    /// Takes a lock, waits for a semaphore or a futex, or joins a thread.
    pub fn take(object: usize) -> Self {
        Self { gives: None, takes: [Some(object), None] }
    }

    /// Unlocks, posts, signals or wakes; or ends a thread.
    pub fn give(object: usize) -> Self {
        Self { gives: Some(object), takes: [None; 2] }
    }

    /// Waits at a barrier.
    pub fn barrier(barrier: usize) -> Self {
        Self { gives: Some(barrier), takes: [Some(barrier), None] }
    }

    /// Waits for a condition.
    pub fn condition(condition: usize, mutex: usize) -> Self {
        Self { gives: Some(mutex), takes: [Some(condition), Some(mutex)] }
    }
}

/// The delays that one thread has settled. A new thread gets a copy of its creator's.
#[derive(Clone, Debug, Default)]
pub struct Account(Cell<u64>);

impl Account {
    /// What it must still pause for.
    #[inline]
    pub fn debt(&self, delays: &Delays) -> u64 {
        delays.total.load(Relaxed).saturating_sub(self.0.get())
    }

    /// Its virtual clock.
    pub fn virtual_ns(&self, real_ns: u64) -> u64 {
        real_ns.wrapping_sub(self.0.get())
    }

    /// It has run selected code, of which the speedup saves this much. If it had a debt, another thread
    /// ran that code at the same time, and neither needs to pause for the other.
    pub fn save(&self, delays: &Delays, saved_ns: u64) {
        self.pause(saved_ns);
        delays.total.fetch_max(self.0.get(), Relaxed);
    }

    /// It has paused for this long.
    pub fn pause(&self, paused_ns: u64) {
        self.0.set(self.0.get().wrapping_add(paused_ns));
    }

    /// It has been off its CPU for this long, presumably because of the other threads.
    pub fn excuse(&self, delays: &Delays, absent_ns: u64) {
        self.pause(absent_ns.min(self.debt(delays)));
    }

    /// A thread that has slept through many experiments owes only for the present one.
    pub fn drop_lapsed(&self, delays: &Delays) {
        self.excuse(delays, delays.lapsed.load(Relaxed).saturating_sub(self.0.get()));
    }

    /// For just before the call, once the debt is paid.
    #[inline]
    pub fn enter(&self, delays: &Delays, exchange: Exchange) {
        // Most calls find nothing new, and leave the cache line shared.
        let given = exchange.gives.map(|object| delays.of(object));
        if let Some(given) = given.filter(|given| given.load(Relaxed) < self.0.get()) {
            given.fetch_max(self.0.get(), Relaxed);
        }
    }

    /// For after the call, unless that has timed out.
    #[inline]
    pub fn leave(&self, delays: &Delays, exchange: Exchange) {
        for object in exchange.takes.into_iter().flatten() {
            self.excuse(delays, delays.of(object).load(Relaxed).saturating_sub(self.0.get()));
        }
    }
}
