//! Drains the ring of one thread.

use rocsys_abi::event::Event;
use rocsys_abi::ring::{BATCH, Overwritten, Owner, Ring};
use rustc_hash::FxHashMap;

use super::events::Interpreter;
use super::steps::{Pending, Stage, ThreadSlot};
use super::unmatched::{function_label, region_label};
use super::{DrainContext, Sink};
use crate::sys;

const SLOTS_PER_LINE: u64 = 4;
/// Events that are taken one by one before the lines that held them are given up.
const EVENTS_PER_TURN: usize = 256;
/// Starting the faster way costs more than it saves if it takes fewer events than this, as among
/// those of loops and coverage points. Then it rests for a burst of events.
const SHORT_RUN: usize = 4;
const SLOW_BURST: usize = 32;
/// A smaller drain says little of what a call costs.
const TIMED_SLOTS: u64 = BATCH / 4;

/// The committed slots that have yet to be consumed.
struct Cursor<'a> {
    ring: &'a Ring,
    tail: u64,
    end: u64,
}

impl Cursor<'_> {
    #[inline]
    fn peek(&self) -> Option<Event> {
        (self.tail != self.end).then(|| self.ring.slot(self.tail).event())
    }

    fn release(&self) {
        if self.ring.release(self.tail) {
            sys::futex_wake(self.ring.producer_waiting());
        }
    }
}

impl Iterator for Cursor<'_> {
    type Item = Event;

    #[inline]
    fn next(&mut self) -> Option<Event> {
        sys::prefetch_after(self.ring.slot(self.tail));
        self.peek().inspect(|_| self.tail = self.tail.wrapping_add(1))
    }
}

pub struct Thread {
    pub owner: Owner,
    /// Slots consumed so far. The copy in the ring is only for the guest.
    tail: u64,
    /// Those that the next drain takes.
    ready: u64,
    /// Its counters of basic blocks at the last look.
    counters: FxHashMap<usize, u64>,
    pub interpreter: Interpreter,
    pub pending: Pending,
}

impl Thread {
    pub fn new(owner: Owner, thread_slot: ThreadSlot, words: usize, has_budget: bool) -> Self {
        let (interpreter, pending) = (
            Interpreter::new(&owner, words, thread_slot.start_ns),
            Pending::new(thread_slot, has_budget),
        );
        Self { owner, tail: 0, ready: 0, counters: FxHashMap::default(), interpreter, pending }
    }

    /// Notes what is committed. Returns whether that is a whole batch.
    pub fn look(&mut self, ring: &Ring, sink: &Sink) -> bool {
        self.ready = ring.pending(&mut self.tail).unwrap_or_else(|Overwritten| {
            sink.lose("rings-overwritten", 1);
            0
        });
        self.ready >= BATCH
    }

    /// Consumes all that the last look found.
    pub fn drain(&mut self, ring: &Ring, drain_context: &DrainContext) {
        let (DrainContext { sink, clock, .. }, pending) =
            (drain_context, std::mem::take(&mut self.ready));
        let mut cursor = Cursor { ring, tail: self.tail, end: self.tail.wrapping_add(pending) };
        if pending == 0 {
            return cursor.release();
        }
        let began_ns =
            (self.pending.budget.is_some() && pending >= TIMED_SLOTS).then(sys::thread_cpu_ns);
        let (clock, horizon_ns) = (*clock, clock.horizon_ns());
        let time_of = move |event| clock.time_of(event).min(horizon_ns);
        let (interpreter, mut stage) = (&mut self.interpreter, Stage::new(&mut self.pending, sink));
        let (mut released, mut unreadable) = (cursor.tail, 0);
        let mut committed = ring.committed();
        while cursor.tail != cursor.end {
            let (first, mut slow_events) = (cursor.tail, 1);
            if interpreter.is_plain(drain_context) {
                let (steps, times_ns) = stage.room();
                let slots =
                    ring.slots(first, cursor.end.wrapping_sub(first).min(steps.len() as u64));
                let taken = interpreter.follow_plain(slots, steps, drain_context);
                for (time_ns, slot) in times_ns.iter_mut().zip(&slots[..taken]) {
                    *time_ns = time_of(slot.event());
                }
                stage.advance(taken);
                cursor.tail = first.wrapping_add(taken as u64);
                slow_events = if taken < SHORT_RUN { SLOW_BURST } else { 1 };
            }
            // A few events, or more while the faster way is closed.
            for turn in 0..EVENTS_PER_TURN {
                if cursor.tail == cursor.end
                    || turn >= slow_events && interpreter.is_plain(drain_context)
                {
                    break;
                }
                unreadable += u64::from(
                    interpreter.consume(&mut cursor, time_of, &mut stage, drain_context).is_none(),
                );
            }
            // Taking a line back from another processor's cache can double the cost of a probe,
            // where the two do not share one. From memory, the probe's prefetch hides it.
            // A thread that has stood still meanwhile may share this processor, and its caches.
            if std::mem::replace(&mut committed, ring.committed()) != committed {
                let lines = first / SLOTS_PER_LINE..cursor.tail / SLOTS_PER_LINE;
                sys::evict(lines.map(|line| ring.slot(line * SLOTS_PER_LINE)));
            }
            if cursor.tail.wrapping_sub(released) >= BATCH {
                cursor.release();
                released = cursor.tail;
            }
        }
        cursor.release();
        self.tail = cursor.tail;
        stage.pass_on();
        if let Some((budget, began_ns)) = self.pending.budget.as_mut().zip(began_ns) {
            budget.add_drain(sys::thread_cpu_ns() - began_ns, pending);
        }
        sink.lose("events-overwritten", unreadable);
        if !self.pending.thread_slot.has_unseen_calls {
            let (function, region) =
                (|id| function_label(id, sink), |id| region_label(id, drain_context));
            interpreter.stacks.unmatched_exits.lose("exits-without-entry", function, sink);
            interpreter.unmatched_pops.lose("pops-without-push", region, sink);
            interpreter.stray_annotations.lose("annotations-without-region", region, sink);
        }
    }

    /// Whether it is the first of its process.
    pub fn is_first(&self) -> bool {
        self.pending.thread_slot.own_number == 0
    }

    pub fn has_calls(&self) -> bool {
        self.pending.has_calls
    }

    /// Whether it has begun to run its destructors.
    pub fn is_ending(&self) -> bool {
        self.interpreter.ending_ns.is_some()
    }

    /// When it called `exec`, if it has done nothing since.
    pub fn exec_ns(&self) -> Option<u64> {
        self.interpreter.exec_ns
    }

    pub fn last_ns(&self) -> u64 {
        self.pending.last_ns()
    }

    /// Takes in the calls that were only counted.
    pub fn take_counts(&mut self, ring: &Ring, sink: &Sink, now_ns: u64) {
        self.pending.add_counted(self.interpreter.counts.take(&ring.counts, sink, now_ns));
    }

    /// Takes in the counters of basic blocks behind the ring with this index.
    pub fn take_counters(
        &mut self,
        index: usize,
        DrainContext { memory, sink, .. }: &DrainContext,
    ) {
        let Ok(mut counters) = memory.counters(index as u64) else {
            return sink.lose("threads-not-counted", 1);
        };
        for (number, count) in &mut counters {
            *count = count.saturating_sub(self.counters.insert(*number, *count).unwrap_or(0));
        }
        if !counters.is_empty() {
            let ThreadSlot { pid, own_number, .. } = self.pending.thread_slot;
            sink.add_counters((pid, own_number), &counters);
        }
    }

    pub fn flush(&mut self, ring: &Ring, sink: &Sink, now_ns: u64) {
        self.take_counts(ring, sink, now_ns);
        self.pending.flush(sink);
    }

    /// Writes its last steps. It ended at `end_ns`, unless it said otherwise. With `is_needed`, the
    /// recording gets it even if it has made no call.
    pub fn finish(
        mut self,
        ring: &Ring,
        end_ns: u64,
        is_needed: bool,
        drain_context: &DrainContext,
    ) {
        self.take_counts(ring, &drain_context.sink, sys::monotonic_ns());
        let end_ns = self.interpreter.ending_ns.unwrap_or(end_ns).max(self.last_ns());
        self.interpreter.leave_selection(end_ns, drain_context);
        let is_closing =
            drain_context.words > 0 && (self.interpreter.is_closing || self.exec_ns().is_some());
        self.pending.finish(end_ns, is_closing, is_needed, &drain_context.sink);
    }
}
