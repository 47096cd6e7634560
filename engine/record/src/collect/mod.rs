//! Drains the rings while the programs run.

pub mod budget;
mod call;
mod clock;
pub mod costs;
pub mod counts;
mod endings;
mod events;
mod finish;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod gate;
mod lanes;
mod load;
mod overhead;
mod places;
mod policy;
mod processes;
mod selection;
mod sink;
mod stacks;
mod steps;
mod team_paths;
mod teams;
mod thread;
mod unmatched;
mod usage;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub use clock::Clock;
pub use finish::Collected;
pub use overhead::{
    AuxiliarySampler, COUNTED_CALL_PS, Governor, Limit, counter_ps, measure_sample, prepare_standby,
};
pub use policy::Policy;
use rocsys_abi::ring::Control;
use rocsys_format::recording::{Code, Count, Record, Tally};
pub use sink::Sink;

pub use self::costs::Costs;
use self::lanes::Lanes;
use self::load::{Load, Reading};
use self::processes::Processes;
use self::usage::Usages;
use crate::instrument::Installer;
use crate::memory::Memory;
use crate::monitor::Monitor;
use crate::out_of_memory::KillCounter;
use crate::output::FLUSH_NS;
use crate::preloads::Preloads;
use crate::resources::Tracker;
use crate::sample::Sampler;
use crate::serve::Server;
use crate::subject::Subject;
use crate::supervise::requests::Requests;
use crate::sys::{self, Shared};
use crate::totals::Totals;
use crate::wake;

/// The longest sleep between two looks at the rings.
const IDLE_NS: u64 = 20_000_000;
/// How long children that have nothing to record may take to run a program that has.
const GRACE_NS: u64 = 200_000_000;

/// What the draining of every ring shares.
pub struct DrainContext {
    pub memory: Memory,
    pub clock: Clock,
    pub policy: Policy,
    pub sink: Sink,
    /// The words of readings that come with an event, or 0.
    pub words: usize,
}

/// What attends to the programs on threads of its own, and what that needs.
pub struct Observers {
    pub sampler: Option<Sampler>,
    pub monitor: Option<Monitor>,
    pub server: Option<Server>,
    pub installer: Arc<Installer>,
    pub requests: Arc<Requests>,
    pub totals: Totals,
    pub kill_counter: Option<KillCounter>,
    /// What a reader of the recording must know of them.
    pub notes: Vec<String>,
    pub _preloads: Preloads,
}

/// Running programs and their recording.
pub struct Collector {
    subject: Subject,
    control: Arc<Shared<Control>>,
    drain_context: DrainContext,
    observers: Observers,
    lanes: Lanes,
    processes: Processes,
    usages: Usages,
    load: Load,
    governor: Option<Governor>,
    child_timeout_ns: u64,
    written_tally: Tally,
    /// As of the last snapshot, or of the end.
    counts: Vec<Count>,
}

/// For the thread that drains the rings.
fn load_reading(usages: &Usages, control: &Control) -> Reading {
    Reading {
        time_ns: sys::monotonic_ns(),
        active_ns: usages.active_ns(),
        stalled_ns: control.stalled_ns.load(Relaxed),
        draining_ns: sys::thread_cpu_ns(),
        collector_ns: sys::process_cpu_ns(),
    }
}

impl Collector {
    pub(crate) fn new(
        subject: Subject,
        drain_context: DrainContext,
        observers: Observers,
        governor: Option<Governor>,
        start_ns: u64,
        child_timeout_ns: u64,
    ) -> Self {
        let (control, cpus) = (drain_context.memory.control(), crate::workers::cpus());
        let usages = Usages::new(matches!(subject, Subject::Attached(_)), cpus == 1, start_ns);
        Self {
            processes: Processes::new(
                &subject,
                observers.installer.clone(),
                control.clone(),
                observers.sampler.as_ref().map(Sampler::thread_numbers),
                start_ns,
            ),
            load: Load::new(cpus, load_reading(&usages, &control)),
            usages,
            governor,
            subject,
            control,
            drain_context,
            observers,
            lanes: Lanes::default(),
            child_timeout_ns,
            written_tally: Tally::default(),
            counts: Vec::new(),
        }
    }

    /// Adds the work that was counted in another run, and what that lacks by cause.
    pub fn add_counts(&self, counts: Vec<Code>, losses: BTreeMap<String, u64>) {
        let output = &self.drain_context.sink.output;
        counts.into_iter().for_each(|code| _ = output.write(Record::Code(code)));
        losses.into_iter().for_each(|(cause, count)| output.lose(&cause, count));
    }

    /// Records until the program and its children have ended. `tell` hears of each snapshot that a
    /// flight recorder was asked for.
    pub fn run(mut self, tell: impl Fn(io::Result<()>) + Clone + Send + 'static) -> Collected {
        let (mut flushed_ns, mut ended_ns) = (self.processes.start_ns, None);
        loop {
            // These are read first: all that happened before them is then in this drain.
            let rings = self.control.doorbell.load(SeqCst);
            ended_ns = ended_ns.or_else(|| self.subject.ended_ns());
            let (is_expecting, wants_snapshot) =
                (self.is_expecting(), self.observers.requests.wants_snapshot());
            let (requested_flushes, now_ns) =
                (self.control.flushes_wanted.load(SeqCst), sys::monotonic_ns());
            let is_awaited = requested_flushes != self.control.flushes_done.load(SeqCst);
            let flush_is_due = wants_snapshot || is_awaited || now_ns >= flushed_ns + FLUSH_NS;
            self.drain_rings(ended_ns, flush_is_due, now_ns);
            // Threads that have ended would seem to have been idle.
            if self.usages.poll_if_due(&mut self.lanes)
                && ended_ns.is_none()
                && self.load.is_due(now_ns)
            {
                let runnable = self.observers.sampler.as_ref().map_or(0, Sampler::runnable_threads);
                self.load.update(load_reading(&self.usages, &self.control), runnable);
            }
            if ended_ns.is_some() && self.observers.totals.counts_running_processes() {
                self.processes.gone_ns = now_ns;
            }
            if let Some(ended_ns) = ended_ns
                .filter(|&it| !self.awaits_children(now_ns.saturating_sub(it), is_expecting))
            {
                return self.finish(ended_ns, now_ns);
            }
            if let Some(governor) = &mut self.governor {
                governor.set_contention(self.load.contention());
                governor.review(&mut self.lanes, &self.processes, &mut self.drain_context, now_ns);
            }
            if flush_is_due {
                self.flush(wants_snapshot, now_ns);
                flushed_ns = now_ns;
            }
            if is_awaited {
                self.control.flushes_done.store(requested_flushes, SeqCst);
                sys::futex_wake(&self.control.flushes_done);
            }
            if wants_snapshot {
                let (output, tell) = (self.drain_context.sink.output.clone(), tell.clone());
                let write = move || tell(output.snapshot());
                std::thread::Builder::new().spawn(write.clone()).map_or_else(|_| write(), drop);
            }
            self.control.collector_asleep.store(1, SeqCst);
            sys::futex_wait(&self.control.doorbell, rings, wake::rest(IDLE_NS));
            self.control.collector_asleep.store(0, SeqCst);
        }
    }

    /// Whether an `exec`, and whether a `fork`, may bring a program that has no ring yet.
    fn is_expecting(&self) -> [bool; 2] {
        [
            self.observers.server.as_ref().is_some_and(Server::is_busy),
            self.control.forks_under_way.load(SeqCst) != 0,
        ]
    }

    /// How many of those that live have something to record. Any has a heap and files.
    fn recorded_processes(&self) -> usize {
        let has_resources = self.drain_context.sink.resources.is_some();
        self.processes.living().filter(|it| has_resources || it.has_something_to_record()).count()
    }

    /// For `waited_ns` after the first process has ended.
    fn awaits_children(&self, waited_ns: u64, [is_execing, is_forking]: [bool; 2]) -> bool {
        let is_worth_it = is_execing
            || self.recorded_processes() > 0
            || self.observers.totals.counts_running_processes();
        let is_graced =
            waited_ns < GRACE_NS && (is_forking || self.processes.living().next().is_some());
        !matches!(self.subject, Subject::Joined { .. })
            && !self.observers.requests.wants_stop()
            && waited_ns < self.child_timeout_ns
            && (is_worth_it || is_graced)
    }

    /// `ended_ns` is when the first process ended. `asks_all` looks for threads that ended unannounced.
    fn drain_rings(&mut self, ended_ns: Option<u64>, asks_all: bool, now_ns: u64) {
        let Self { lanes, processes, drain_context, observers, subject, governor, .. } = self;
        drain_context.clock.update(now_ns);
        drain_context.policy.update(now_ns);
        let untraced = observers.server.as_ref().map_or(Vec::new(), Server::take_untraced);
        let mut ends = processes.take_ends(now_ns);
        ends.extend(
            ended_ns
                .filter(|_| matches!(subject, Subject::Child(_)))
                .map(|time| (subject.pid(), u64::MAX, time)),
        );
        lanes.adopt(processes, drain_context, governor.is_some());
        untraced
            .into_iter()
            .for_each(|program| processes.add_program(program, &drain_context.sink));
        ends.into_iter()
            .for_each(|(pid, ticket, time_ns)| processes.note_end(pid, ticket, time_ns));
        lanes.drain(drain_context);
        drain_context.sink.resources.iter().for_each(Tracker::end_round);
        drain_context.sink.python.iter().for_each(|stacks| stacks.complete_until(now_ns));
        if let Some(teams) = &drain_context.sink.teams {
            teams.complete_until(now_ns);
        }
        lanes.retire(processes, drain_context, asks_all, now_ns);
    }

    fn tally(&self, has_threads: bool) -> Tally {
        let Control { calls_without_ring, names_refused, texts_cut, .. } = &**self.control;
        let counts = [
            ("calls-without-ring", calls_without_ring),
            ("names-without-room", names_refused),
            ("texts-cut", texts_cut),
            ("blocks-and-file-calls-not-recorded", &self.control.resources_unrecorded),
            ("call-paths-without-room", &self.control.call_paths_refused),
            ("threads-not-counted", &self.control.threads_without_counters),
            ("gpu-records-dropped", &self.control.gpu_records_lost),
            ("processes-abandoned", &self.control.processes_abandoned),
            ("probes-not-installed", &self.observers.installer.unplaced),
        ];
        counts
            .into_iter()
            .for_each(|(cause, count)| self.drain_context.sink.lose(cause, count.swap(0, Relaxed)));
        Tally {
            losses: self.drain_context.sink.output.losses(),
            stalled_ns: self.control.stalled_ns.load(Relaxed),
            threads: if has_threads { self.usages.all() } else { Vec::new() },
            concerned: self.drain_context.sink.output.concerned(),
            competing_ns: match has_threads {
                true => self.load.competing_ns(load_reading(&self.usages, &self.control)),
                false => 0,
            },
            sample_ns: self.drain_context.sink.output.sample_ns(),
            counted_shares: self.drain_context.sink.output.counted_shares(),
            counts: self.counts.clone(),
        }
    }

    fn flush(&mut self, is_thorough: bool, now_ns: u64) {
        self.lanes
            .threads()
            .for_each(|(thread, ring)| thread.flush(ring, &self.drain_context.sink, now_ns));
        if self.drain_context.sink.wants_visits(is_thorough, now_ns) {
            self.lanes.take_counters(&self.drain_context);
        }
        self.drain_context.sink.write_visits(is_thorough, now_ns);
        self.drain_context.sink.resources.iter_mut().for_each(|it| it.flush(is_thorough, now_ns));
        for image in self.processes.forget_idle_images(now_ns) {
            self.governor
                .iter_mut()
                .for_each(|governor| governor.forget(image, &self.drain_context.memory));
        }
        if is_thorough {
            self.counts = self.observers.totals.counts();
        }
        let tally = self.tally(is_thorough);
        if tally != self.written_tally {
            self.drain_context.sink.output.write(Record::Tally(tally.clone()));
            self.written_tally = tally;
        }
    }
}
