//! Drains the rings while the program runs.

mod clock;
mod events;
mod gate;
mod output;
mod policy;
mod sink;
mod stacks;
mod steps;
mod thread;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use nix::sys::signal::Signal;
use rayon::prelude::*;
use rocsys_format::recording::{End, Record, Tally};
use rocsys_format::ring::{Control, Ring};

pub use clock::Clock;
pub use output::{Output, Retention};
pub use policy::Policy;
pub use sink::Sink;

use self::thread::Thread;
use crate::instrument::Arrival;
use crate::launch::{Farewell, Images, Memory, Subject};
use crate::monitor::Monitor;
use crate::sample::Sampler;
use crate::sys::{self, Shared};

/// The longest sleep between two looks at the rings.
const IDLE_WAIT: Duration = Duration::from_millis(20);
/// At most this much is missing from the recording if the collector is killed.
pub const FLUSH_NS: u64 = 200_000_000;
/// More rings than this that never get a thread mean that the guest's count was overwritten.
const MAX_UNUSED_RINGS: u64 = 4096;

struct Lane {
    ring: Shared<Ring>,
    thread: Option<Thread>,
}

/// What the draining of every ring shares.
pub struct Sweep<'a> {
    pub memory: Memory,
    pub clock: Clock,
    pub policy: Policy,
    pub sink: Sink<'a>,
    /// The words of readings that come with an event, or 0.
    pub words: usize,
}

/// What attends to the program on threads of its own.
pub struct Observers {
    pub sampler: Option<Sampler>,
    pub monitor: Option<Monitor>,
    /// The libraries that it opens.
    pub arrivals: Option<Receiver<Arrival>>,
}

/// A running program and its recording.
pub struct Collector<'a> {
    subject: Subject,
    control: Arc<Shared<Control>>,
    sweep: Sweep<'a>,
    observers: Observers,
    lanes: Vec<Lane>,
    threads_seen: u32,
    start_ns: u64,
    /// When a thread that has vanished since called `exec`.
    replaced_ns: Option<u64>,
    written_tally: Tally,
    _images: Images,
}

/// How a run ended.
pub struct Outcome {
    /// What to do once the outputs are written.
    pub farewell: Farewell,
    /// The last records, which are in the recording too unless writing it failed.
    pub last_records: [Record; 2],
    /// Why the recording stops early.
    pub write_error: Option<io::Error>,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(
        subject: Subject,
        sweep: Sweep<'a>,
        observers: Observers,
        start_ns: u64,
        images: Images,
    ) -> Self {
        Self {
            subject,
            control: sweep.memory.control(),
            sweep,
            observers,
            lanes: Vec::new(),
            threads_seen: 0,
            start_ns,
            replaced_ns: None,
            written_tally: Tally::default(),
            _images: images,
        }
    }

    /// Records until the program has ended.
    pub fn run(mut self) -> Outcome {
        let mut flushed_ns = self.start_ns;
        loop {
            // Both are read first: all that happened before them is then in this sweep.
            let (rings, ended_ns) = (self.control.doorbell.load(SeqCst), self.subject.ended_ns());
            let now_ns = sys::monotonic_ns();
            self.sweep.clock.update(now_ns);
            self.sweep.policy.update(now_ns);
            for arrival in self.observers.arrivals.iter().flat_map(Receiver::try_iter) {
                self.sweep.sink.add(arrival.library);
            }
            self.adopt_threads();
            self.drain();
            if let Some(ended_ns) = ended_ns {
                return self.finish(ended_ns);
            }
            let flush_is_due = now_ns >= flushed_ns + FLUSH_NS;
            self.retire_threads(flush_is_due, now_ns);
            if flush_is_due {
                self.flush();
                flushed_ns = now_ns;
            }
            self.control.collector_asleep.store(1, SeqCst);
            sys::futex_wait(&self.control.doorbell, rings, IDLE_WAIT);
            self.control.collector_asleep.store(0, SeqCst);
        }
    }

    fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.lanes.iter().filter_map(|lane| lane.thread.as_ref())
    }

    fn adopt_threads(&mut self) {
        let believable = u64::from(self.threads_seen) + MAX_UNUSED_RINGS;
        let wanted =
            self.control.rings_made.load(Relaxed).min(self.sweep.memory.ring_limit).min(believable);
        while (self.lanes.len() as u64) < wanted {
            let Ok(ring) = self.sweep.memory.map_ring(self.lanes.len() as u64) else {
                // That thread would wait for ever.
                if self.control.closed.swap(1, Relaxed) == 0 {
                    self.sweep.sink.lose("collector-out-of-memory", 1);
                }
                break;
            };
            self.lanes.push(Lane { ring, thread: None });
        }
        let vacant = self.lanes.iter_mut().filter(|lane| lane.thread.is_none());
        let mut arrivals: Vec<_> =
            vacant.filter_map(|lane| Some((lane.ring.owner()?, lane))).collect();
        arrivals.sort_unstable_by_key(|(owner, _)| owner.ticket);
        for (owner, lane) in arrivals {
            lane.thread =
                Some(Thread::new(self.threads_seen, owner, self.start_ns, self.sweep.words));
            self.threads_seen += 1;
        }
    }

    fn drain(&mut self) {
        let sweep = &self.sweep;
        let drain = |lane: &mut Lane| {
            lane.thread.iter_mut().for_each(|thread| thread.drain(&lane.ring, sweep))
        };
        let is_busy = |lane: &&Lane| {
            lane.thread.as_ref().is_some_and(|thread| thread.has_a_batch(&lane.ring))
        };
        // One thread keeps up with a few of the program's, and waking others takes time.
        if self.lanes.iter().filter(is_busy).count() > 2 {
            self.lanes.par_iter_mut().for_each(drain);
        } else {
            self.lanes.iter_mut().for_each(drain);
        }
    }

    /// Recycles the rings of ended threads. Most announce their end; `ask_all` finds the others.
    fn retire_threads(&mut self, ask_all: bool, now_ns: u64) {
        let pid = self.subject.pid();
        let exec_ns = self.exec_ns();
        for lane in &mut self.lanes {
            let is_gone = |thread: &mut Thread| {
                (ask_all || thread.is_ending()) && sys::thread_is_gone(pid, thread.tid)
            };
            if let Some(mut thread) = lane.thread.take_if(is_gone) {
                thread.drain(&lane.ring, &self.sweep);
                self.replaced_ns = self.replaced_ns.or(thread.exec_ns());
                thread.finish(self.replaced_ns.or(exec_ns).unwrap_or(now_ns), &self.sweep);
                lane.ring.recycle();
                self.control.rings_free.fetch_add(1, Relaxed);
            }
        }
    }

    /// When the program replaced itself, if the last that it did was to try.
    fn exec_ns(&self) -> Option<u64> {
        self.threads().filter_map(Thread::exec_ns).chain(self.replaced_ns).max()
    }

    fn tally(&self) -> Tally {
        let Control { calls_without_ring, names_refused, texts_cut, .. } = &**self.control;
        let counts = [
            ("calls-without-ring", calls_without_ring),
            ("names-without-room", names_refused),
            ("texts-cut", texts_cut),
        ];
        counts
            .into_iter()
            .for_each(|(cause, count)| self.sweep.sink.lose(cause, count.swap(0, Relaxed)));
        Tally {
            losses: self.sweep.sink.output.losses(),
            stalled_ns: self.control.stalled_ns.load(Relaxed),
        }
    }

    fn flush(&mut self) {
        self.lanes
            .iter_mut()
            .flat_map(|lane| &mut lane.thread)
            .for_each(|thread| thread.flush(&self.sweep.sink));
        let tally = self.tally();
        if tally != self.written_tally {
            self.sweep.sink.output.write(Record::Tally(tally.clone()));
            self.written_tally = tally;
        }
    }

    fn finish(mut self, ended_ns: u64) -> Outcome {
        self.control.closed.store(1, Relaxed);
        // The kernel may take long to tear a process down, so the guest's own time is better.
        let exit_ns = Some(self.control.exit_ns.load(Relaxed))
            .filter(|time| (self.start_ns..=ended_ns).contains(time));
        let exec_ns = self.exec_ns().filter(|_| exit_ns.is_none());
        let end_ns = self
            .threads()
            .map(Thread::last_ns)
            .fold(exit_ns.or(exec_ns).unwrap_or(ended_ns), u64::max);
        self.lanes
            .iter_mut()
            .filter_map(|lane| lane.thread.take())
            .for_each(|thread| thread.finish(end_ns, &self.sweep));

        self.observers.sampler.iter().for_each(|sampler| sampler.stop(ended_ns));
        // The last poll needs the program to be a zombie still.
        let polling = self.observers.monitor.take().map_or(Vec::new(), Monitor::finish);
        let sampler = self.observers.sampler.take();
        let sampling =
            sampler.map_or(Vec::new(), |sampler| sampler.finish(&self.sweep.sink.output));

        let had_children = self.control.forks.load(Relaxed) > 0 || self.subject.had_children();
        let farewell = self.subject.wait();
        let status = farewell.status();
        let name = |signal| {
            Signal::try_from(signal)
                .map_or_else(|_| format!("signal {signal}"), |known| known.to_string())
        };
        let end = End {
            end_ns,
            exit_status: status.and_then(|status| status.code()).map(|code| code as u32),
            signal: status.and_then(|status| status.signal()).map(name),
            had_children,
            replaced: exec_ns.is_some(),
            late_libraries: self.control.late_libraries.load(Relaxed),
            gone_ns: ended_ns,
            notes: sampling.into_iter().chain(polling).collect(),
        };
        let last_records = [Record::Tally(self.tally()), Record::End(end)];
        last_records.iter().for_each(|record| _ = self.sweep.sink.output.write(record.clone()));
        Outcome { farewell, last_records, write_error: self.sweep.sink.output.close() }
    }
}
