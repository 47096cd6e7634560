//! The slow path: everything that the assembly probe cannot do by itself.
//!
//! It runs between any two instructions of the program, with only the general registers, the flags
//! and the low halves of the vector registers saved. So it calls nothing that might use AVX or set
//! `errno`, except through `measure`, and it takes no lock.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use rocsys_abi::event::{Event, Kind, Note, Tag};
use rocsys_abi::ring::{BATCH, CAPACITY, Ring};
use rocsys_abi::runtimes::trouble;

use crate::process::Process;
use crate::sys::watchdog::{RECHECK_NS, Watchdog};
use crate::sys::{self, SignalsBlocked};
use crate::thread::Thread;
use crate::{orders, thread, tracing, x86_64};

/// The calling thread, with its ring.
#[derive(Clone, Copy)]
pub struct Writer {
    pub process: &'static Process,
    pub thread: &'static Thread,
    pub ring: &'static Ring,
}

impl Writer {
    pub fn own_stack(self) -> core::ops::Range<u64> {
        self.ring.owner().map_or(0..0, |owner| owner.stack_low..owner.stack_high)
    }

    /// `None` if the event cannot be recorded, or is not the program's own.
    #[inline]
    pub fn for_event(tag: Tag) -> Option<Self> {
        let (process, thread) = (tracing::traced()?, thread::current());
        if thread.meter.is_opening() {
            return None;
        }
        if thread.is_borrowed(process) {
            return thread.lend_ring(process).map(|ring| Self { process, thread, ring });
        }
        let ring = thread.ring_in(process).or_else(|| thread.claim_ring(process));
        if ring.is_none() && matches!(tag.kind(), Some(Kind::Enter | Kind::Push | Kind::Note)) {
            process.control.calls_without_ring.fetch_add(1, Relaxed);
        }
        let writer = Self { process, thread, ring: ring? };
        if thread.announced_mute.get() != thread.mute() {
            writer.announce_mute();
        }
        Some(writer)
    }

    /// The collector must hear of it before the events to which it applies.
    #[cold]
    fn announce_mute(self) {
        let mute = self.thread.mute();
        self.plain(Tag::new(Kind::Mute, mute), 0, 0);
        self.thread.announced_mute.set(mute);
        self.thread.update_fast_paths(self.process);
    }

    /// Writes an event alone.
    #[inline]
    pub fn plain(self, tag: Tag, address: u64, tsc: u64) {
        if let Some(visit) = self.process.visit {
            match tag.kind() {
                Some(Kind::Enter | Kind::Push | Kind::Pop) => return visit(tag),
                Some(Kind::ThreadEnd | Kind::Exec) => {}
                _ => return,
            }
        }
        // Without the TSC every event comes here, and blocking signals would cost two system calls.
        let (head, event) =
            (self.ring.head(), |tsc| Event::new(self.process.event_time(tsc), address, tag));
        if !(self.is_ready(1)
            && x86_64::try_commit(&thread::current().ring, self.ring, head, event(tsc)))
        {
            self.with_room(1, &|| self.ring.push([event(0)]));
        }
    }

    /// Writes some slots and then a text, all at once.
    pub fn many(self, slots: &[Event], text: &[u8]) {
        if self.process.visit.is_some() {
            return;
        }
        let pieces = || text.chunks(size_of::<Event>());
        let (head, count) = (self.ring.head(), (slots.len() + pieces().len()) as u64);
        if self.is_ready(count)
            && x86_64::try_commit_many(&thread::current().ring, self.ring, head, slots, text)
        {
            return;
        }
        let slot = |piece: &[u8]| {
            let bits = piece.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
            Event([bits as u64, (bits >> 64) as u64])
        };
        self.with_room(count, &|| self.ring.push(slots.iter().copied().chain(pieces().map(slot))));
    }

    /// The note that the thread has worked or waited for rocsys since `start_ns`.
    fn overhead_since(self, start_ns: u64) -> [Event; 2] {
        let value = self.process.monotonic_ns().saturating_sub(start_ns);
        let header = Event::new(self.process.event_time(0), 0, Tag::new(Kind::Note, 0));
        [header, Note { kind: Note::OVERHEAD, target: 0, value }.to_slot()]
    }

    /// Keeps the time since `start_ns` out of the calling thread's open calls, if it can have any.
    pub fn report_overhead(process: &'static Process, start_ns: u64) {
        let thread = thread::current();
        if let Some(ring) = thread.ring_in(process) {
            let writer = Self { process, thread, ring };
            writer.many(&writer.overhead_since(start_ns), &[]);
        }
    }

    #[inline]
    fn is_ready(self, slots: u64) -> bool {
        self.thread.is_restartable() && self.ring.has_room(slots)
    }

    /// Runs `push` with signals blocked, once the ring has the room.
    #[inline(never)]
    fn with_room(self, slots: u64, push: &dyn Fn()) {
        // A new batch takes system calls, and may have to wait for the collector.
        let is_new_batch = !self.ring.has_room(slots) && self.ring.head() > 0;
        let start_ns = is_new_batch.then(|| self.process.monotonic_ns());
        loop {
            if !self.ring.has_room(slots) && !wait_for_room(self.process, self.ring) {
                return self.process.stop_tracing();
            }
            let _blocked = SignalsBlocked::new();
            // A signal handler may have forked meanwhile, or used up the room.
            if tracing::traced().is_none() || !self.thread.holds(self.ring) {
                return;
            }
            if !self.ring.has_room(slots) {
                orders::obey(self.process, self.ring);
            }
            if self.ring.make_room(slots) {
                if let Some(start_ns) = start_ns.filter(|_| self.ring.has_room(slots + 2)) {
                    self.ring.push(self.overhead_since(start_ns));
                }
                return push();
            }
        }
    }
}

/// Wakes the collector, and waits until a batch fits. False if it never will.
/// Signals stay open, so that the program can be interrupted here.
fn wait_for_room(process: &Process, ring: &Ring) -> bool {
    let is_full = || ring.backlog() > CAPACITY - BATCH;
    if ring.backlog() >= BATCH / 2 {
        process.wake_collector();
    }
    if !is_full() {
        return true;
    }
    let (start, mut watchdog) = (process.monotonic_ns(), Watchdog::default());
    loop {
        ring.producer_waiting().store(1, SeqCst);
        if !is_full() {
            break;
        }
        if process.collector_is_gone() {
            return false;
        }
        if watchdog.has_expired(process.collector_pid) {
            process.abandon(trouble::COLLECTOR_STOPPED);
            return false;
        }
        sys::futex_wait(ring.producer_waiting(), 1, RECHECK_NS);
    }
    process.control.stalled_ns.fetch_add(process.monotonic_ns().wrapping_sub(start), Relaxed);
    true
}
