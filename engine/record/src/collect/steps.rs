//! The steps of one thread, on their way into the recording.

use std::cell::RefCell;

use rocsys_abi::fact::Fact;
use rocsys_abi::runtimes::TeamLink;
use rocsys_format::recording::{
    Calls, Counted, MAX_STEPS, Note, OVERHEAD_UNIT_NS, Step, StepCompressor, StepEncoder,
};

use super::Sink;
use super::budget::Budget;
use crate::openmp::TeamFollower;
use crate::python::Follower;

/// Enough to compress well, and little enough to stay in the processor's cache.
const STEPS_PER_RECORD: usize = MAX_STEPS / 4;
const STAGED_STEPS: usize = 1024;

thread_local! {
    static COMPRESSOR: RefCell<Option<StepCompressor>> = const { RefCell::new(None) };
}

/// The place of a thread in the recording.
#[derive(Clone, Copy)]
pub struct ThreadSlot {
    pub number: u32,
    pub program: u32,
    pub own_number: u32,
    pub pid: u32,
    pub tid: u32,
    /// The span of a program's first thread begins then. Any other's begins with its first step.
    pub start_ns: u64,
    /// Whether it came with open calls, through a `fork` or an attach.
    pub has_unseen_calls: bool,
}

/// The steps that have not been written yet.
pub struct Pending {
    pub thread_slot: ThreadSlot,
    encoder: StepEncoder,
    entered: u64,
    counted: Vec<Counted>,
    /// The time of taking readings that no step has yet.
    reading_ns: u64,
    /// Whether it has ever had a step or a count.
    pub has_calls: bool,
    pub budget: Option<Budget>,
    python: Follower,
    teams: TeamFollower,
    /// For the samples, each after the index of its step on the stage.
    links: Vec<(usize, TeamLink)>,
}

impl Pending {
    pub fn new(thread_slot: ThreadSlot, has_budget: bool) -> Self {
        let (encoder, budget) =
            (StepEncoder::new(thread_slot.start_ns), has_budget.then(Budget::default));
        Self {
            thread_slot,
            encoder,
            entered: 0,
            counted: Vec::new(),
            reading_ns: 0,
            has_calls: false,
            budget,
            python: Follower::default(),
            teams: TeamFollower::default(),
            links: Vec::new(),
        }
    }

    /// Whether the recording has this thread, or will.
    fn is_known(&self) -> bool {
        self.has_calls || self.thread_slot.number == 0
    }

    pub fn add_counted(&mut self, counted: Vec<Counted>) {
        self.has_calls |= !counted.is_empty();
        self.counted.extend(counted);
    }

    pub fn last_ns(&self) -> u64 {
        self.encoder.last_ns()
    }

    pub fn flush(&mut self, sink: &Sink) {
        if self.encoder.count() > 0 || !self.counted.is_empty() {
            self.write(None, sink);
        }
    }

    /// Also tells the recording that the thread has had no other step up to this time.
    pub fn flush_until(&mut self, time_ns: u64, sink: &Sink) {
        if self.has_calls {
            self.encoder.extend(&[Step::Overhead(0)], &[time_ns]);
        }
        self.flush(sink);
    }

    /// With `is_closing`, the thread's last readings are from its end.
    pub fn finish(mut self, end_ns: u64, is_closing: bool, is_needed: bool, sink: &Sink) {
        if is_closing {
            self.encoder.extend(&[Step::Closing], &[self.last_ns()]);
        }
        if self.is_known() || is_needed {
            self.write(Some(end_ns), sink);
        }
    }

    #[cold]
    fn write(&mut self, end_ns: Option<u64>, sink: &Sink) {
        let calls = COMPRESSOR.with_borrow_mut(|compressor| match compressor {
            Some(compressor) => self.encoder.take(compressor),
            None => self.encoder.take(compressor.insert(StepCompressor::new()?)),
        });
        let (ThreadSlot { number, program, own_number, tid, .. }, counted) =
            (self.thread_slot, std::mem::take(&mut self.counted));
        let calls = calls.map(|calls| Calls {
            thread: number,
            tid,
            end_ns,
            program,
            own_number: Some(own_number),
            counted,
            call_costs: sink.costs.revised(),
            ..calls
        });
        sink.write_calls(calls, std::mem::take(&mut self.entered));
    }
}

/// Steps on their way to the encoder. Several short loops, each with its state in registers, take
/// half the time of one that does it all.
pub struct Stage<'a> {
    steps: [Step; STAGED_STEPS],
    times_ns: [u64; STAGED_STEPS],
    count: usize,
    pending: &'a mut Pending,
    sink: &'a Sink,
}

impl<'a> Stage<'a> {
    pub fn new(pending: &'a mut Pending, sink: &'a Sink) -> Self {
        Self {
            steps: [Step::Return; STAGED_STEPS],
            times_ns: [0; STAGED_STEPS],
            count: 0,
            pending,
            sink,
        }
    }

    pub fn is_blank(&self) -> bool {
        !self.pending.is_known() && self.count == 0
    }

    /// Room for at least one step. [`Stage::advance`] says how much of it was used.
    #[inline]
    pub fn room(&mut self) -> (&mut [Step], &mut [u64]) {
        if self.count == STAGED_STEPS {
            self.pass_on();
        }
        (&mut self.steps[self.count..], &mut self.times_ns[self.count..])
    }

    #[inline]
    pub fn advance(&mut self, steps: usize) {
        self.count += steps;
    }

    #[inline]
    pub fn put(&mut self, step: Step, time_ns: u64) {
        let (steps, times_ns) = self.room();
        (steps[0], times_ns[0]) = (step, time_ns);
        self.count += 1;
    }

    /// Of the time since the last step, rocsys took `spent_ns`.
    pub fn put_overhead(&mut self, spent_ns: u64, time_ns: u64) {
        if !self.is_blank() {
            let time = (spent_ns / OVERHEAD_UNIT_NS).try_into().unwrap_or(u32::MAX);
            self.put(Step::Overhead(time), time_ns);
        }
    }

    pub fn put_linked(&mut self, step: Step, link: TeamLink, time_ns: u64) {
        self.put(step, time_ns);
        self.pending.links.push((self.count - 1, link));
    }

    #[inline]
    fn put_detailed(&mut self, step: Step, time_ns: u64) -> &mut StepEncoder {
        if self.pending.encoder.is_full_of_details() {
            self.pass_on();
        }
        self.put(step, time_ns);
        &mut self.pending.encoder
    }

    #[inline]
    pub fn add_reading_time(&mut self, ns: u64) {
        self.pending.reading_ns = self.pending.reading_ns.saturating_add(ns);
    }

    pub fn put_readings(&mut self, words: &[u64], time_ns: u64) {
        if self.pending.reading_ns >= OVERHEAD_UNIT_NS {
            self.put_overhead(self.pending.reading_ns, time_ns);
            self.pending.reading_ns %= OVERHEAD_UNIT_NS;
        }
        self.put_detailed(Step::Readings, time_ns).add_readings(words);
    }

    pub fn put_note(&mut self, note: &Note, time_ns: u64) {
        self.put_detailed(Step::Note, time_ns).add_note(note);
    }

    #[inline]
    pub fn put_fact(&mut self, fact: &Fact, is_shown: bool, time_ns: u64) {
        self.put_detailed(Step::Fact, time_ns).add_fact(fact, is_shown);
    }

    /// Both facts go into one record, and count as a call if that is lost.
    pub fn put_work(&mut self, span: &Fact, work: &Fact, time_ns: u64) {
        if self.count + 2 > STAGED_STEPS || self.pending.encoder.is_full_of_details() {
            self.pass_on();
        }
        for fact in [span, work] {
            self.put(Step::Fact, time_ns);
            self.pending.encoder.add_fact(fact, false);
        }
        self.pending.entered += 1;
    }

    #[inline(never)]
    pub fn pass_on(&mut self) {
        let (count, pending) = (std::mem::take(&mut self.count), &mut *self.pending);
        let steps = &self.steps[..count];
        pending.encoder.extend(steps, &self.times_ns[..count]);
        pending.entered +=
            steps.iter().filter(|step| matches!(step, Step::Enter(_))).count() as u64;
        pending.has_calls |= count > 0;
        if let Some(stacks) = &self.sink.python {
            stacks.follow(
                &mut pending.python,
                pending.thread_slot.tid,
                steps,
                &self.times_ns[..count],
            );
        }
        if let Some(teams) = &self.sink.teams {
            let (ids, times_ns) =
                ((pending.thread_slot.pid, pending.thread_slot.tid), &self.times_ns[..count]);
            teams.follow(&mut pending.teams, ids, (steps, times_ns), &pending.links);
        }
        pending.links.clear();
        if let Some(budget) = &mut pending.budget {
            budget.add(steps, &self.times_ns[..count]);
        }
        if pending.encoder.count() >= STEPS_PER_RECORD || pending.encoder.is_full_of_details() {
            pending.write(None, self.sink);
        }
    }
}
