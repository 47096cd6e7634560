//! Samples the call stacks of a program, and of all its threads and descendants.
//!
//! ```text
//! source ── events ──▶ tracker ── findings ──▶ namer ── records ──▶ recording
//! ```
//!
//! The source and the tracker share a thread, which must be prompt: it empties the rings, opens
//! mapped files while they exist, and reads stacks while they last.

mod interpreter;
pub mod mailbox;
mod mappings;
mod migration;
mod modules;
mod namer;
mod pacing;
pub mod perf;
mod plan;
mod remote;
mod source;
mod space;
mod thread_event;
mod ticks;
mod timer;
pub mod timer_library;
mod tracing;
mod tracker;
mod unwind;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rocsys_abi::ring::Control;
use rocsys_config::{Backend, Settings};
use rocsys_core::component::Unavailable;
use rocsys_format::recording::{SampledProcess, Sampling, TriggerKind, stand_in};
use rocsys_hw::PerfEvent;

pub use self::interpreter::is_python;
pub use self::mailbox::{Preload, SharedMailbox};
pub use self::modules::{Module, Modules, Owner};
pub use self::namer::Locations;
use self::namer::{Finding, Namer};
use self::pacing::Grid;
use self::perf::{Pace, Rings, Target, Wanted};
use self::plan::Plan;
pub use self::remote::word_in;
use self::source::Perf;
pub use self::space::{Region, Space};
use self::thread_event::{Source, ThreadEvent, ThreadEventKind};
pub use self::timer::signals_after_system_calls;
use self::timer::{Supplement, Timer};
use self::tracker::Tracker;
pub use self::unwind::Frame;
use crate::instrument::Stubs;
use crate::job::Rank;
use crate::openmp::Teams;
use crate::output::{FLUSH_NS, Output};
use crate::{Error, procfs, python, sys, wake};

/// The bounds of the time between two rounds, whatever the frequency.
const ROUND_NS: std::ops::RangeInclusive<u64> = 1_000_000..=10_000_000;
/// Findings are gathered for this long before they wake the namer.
const BATCH_NS: u64 = 20_000_000;
/// If the namer falls this many batches behind, the rings overflow, which is counted.
const MAX_BATCHES: usize = 3000;
/// After this long with nothing that had to be seen at once, rounds are as rare as they may be.
const CALM_NS: u64 = 200_000_000;
const LONG_WAIT_NS: u64 = 1_000_000_000;
/// How often the kernel is asked for how long the events have had counters, in case the end never comes.
const SHARES_NS: u64 = 1_000_000_000;

const TIMER: &str = "timer";
const UNSEEN_KERNEL: &str = "part of [kernel] lacks its innermost callers: the time in which processes \
                             start and end, and that of processes without rocsys's timer";
const UNSAMPLED: &str = "[unsampled] is the time of threads that lived for less than a period, of \
                         lost samples, or what a hypervisor took; a higher -f shows more of the first";
const UNSAMPLED_BY_TIMER: &str = "[unsampled] is the time of very short threads and processes, and of \
                                  those without a timer: static, under another user or PID namespace, \
                                  with a cleared environment, or past ulimit -i or -v";

/// The ids of the sampled processes that have not ended.
pub type Living = Arc<Mutex<BTreeSet<u32>>>;

struct Release {
    start_ns: u64,
    stubs: Stubs,
    output: Output,
}

struct Shared {
    plan: Plan,
    /// The ticks at which waiting threads are sampled, and the rounds begin.
    grid: Grid,
    /// If the timer adds to perf's samples, the stack that those have.
    perf_stack_bytes: Option<u64>,
    /// Whether the timer takes those in the kernel in perf's place.
    timer_samples_kernel: bool,
    living: Living,
    python: Arc<python::Stacks>,
    /// Unless the stacks stay as they are in OpenMP and MPI.
    teams: Option<Arc<Teams>>,
    /// When the program began to wait for rocsys.
    held_ns: AtomicU64,
    release: OnceLock<Release>,
    /// Where the program tells of its pauses.
    control: OnceLock<Arc<sys::Shared<Control>>>,
    /// As of the last round.
    runnable_threads: AtomicU64,
    /// When samples were to become rarer.
    slowed_ns: OnceLock<u64>,
    end_ns: OnceLock<u64>,
    /// Set once every sample has been passed on: the processes that outlive the program.
    survivors: OnceLock<usize>,
}

#[derive(PartialEq, Eq)]
enum Purpose {
    Samples,
    Estimates,
    Hidden,
}

enum Opened {
    Perf(Box<Rings>, Option<Supplement>),
    Timer(Box<Timer>),
}

/// A sampler for a program that has not been launched yet, or for one that has joined.
pub struct Prepared {
    plan: Plan,
    opened: Opened,
    running: Vec<u32>,
    pub warnings: Vec<String>,
}

/// Whether perf can sample here. The timer always can.
pub fn perf_availability() -> Result<(), Unavailable> {
    Rings::open(
        Target::Children,
        &[Wanted::alone(PerfEvent::CPU_CLOCK, Pace::Period(u32::MAX.into()))],
        1,
        false,
    )
    .map(drop)
}

impl Prepared {
    /// For the children that this thread starts from now on, or for processes that are `running`.
    pub fn new(settings: &Settings, running: &[u32]) -> Result<Self, Error> {
        Self::open(settings, running, Purpose::Samples)
    }

    /// For a sampler of running processes that [`Sampler::slow_down`] can act on.
    pub fn for_estimates(settings: &Settings, running: &[u32]) -> Result<Self, Error> {
        Self::open(settings, running, Purpose::Estimates)
    }

    /// For samples that only serve a trace, and of which the program must notice nothing.
    pub fn hidden(settings: &Settings) -> Result<Self, Error> {
        Self::open(settings, &[], Purpose::Hidden)
    }

    fn open(settings: &Settings, running: &[u32], purpose: Purpose) -> Result<Self, Error> {
        let (backend, mut warnings) = (settings.sampling.backend, Vec::new());
        let (mut plan, has_begun) =
            (Plan::new(settings, backend != Backend::Timer)?, !running.is_empty());
        let threads = Vec::from_iter(running.iter().flat_map(|&pid| procfs::threads(pid)));
        let target = if has_begun { Target::Threads(&threads) } else { Target::Children };
        let ranks = Rank::find(settings).map_or(1, |rank| rank.neighbours());
        let opened = match (backend != Backend::Timer)
            .then(|| Rings::open(target, &plan.events(), ranks, purpose == Purpose::Estimates))
        {
            Some(Ok(rings)) => {
                warnings.extend(rings.is_cramped().then(|| {
                    format!(
                        "the limit on locked memory (ulimit -l) is low, so samples copy only {} KiB \
                         of stack and are more easily lost",
                        rings.stack_bytes() >> 10
                    )
                }));
                // Without the timer, samples only lack some callers, and the summary says so.
                let signal = settings.sampling.signal.0;
                let supplement = (backend == Backend::Auto && !has_begun).then(|| {
                    Supplement::new(&plan, &rings, signal)
                        .inspect_err(|error| log::info!("no timer runs beside perf: {error}"))
                        .ok()
                });
                Opened::Perf(rings.into(), supplement.flatten())
            }
            Some(Err(reason)) if backend == Backend::Perf || has_begun => {
                return Err(Error::CannotSample(reason.to_string()));
            }
            None if has_begun => {
                return Err(Error::CannotSample("the timer needs a launch by `rocsys run`".into()));
            }
            refusal => {
                let reason = refusal.and_then(Result::err);
                if let Some(reason) = &reason {
                    log::info!("perf cannot sample: {reason}");
                }
                warnings.extend(
                    reason.map(|reason| format!("sampling with a timer signal, since {reason}")),
                );
                plan = Plan::new(settings, false)?;
                let timer =
                    Timer::new(&plan, settings.sampling.signal.0, purpose == Purpose::Hidden);
                Opened::Timer(Box::new(timer.map_err(crate::limited("prepare the timer"))?))
            }
        };
        warnings.append(&mut plan.warnings);
        Ok(Self { plan, opened, running: running.into(), warnings })
    }

    /// For a run of Python without samples, to tell the time of its lines. The timer is the default,
    /// since opening perf would slow the launch.
    pub fn for_lines(given: &Settings) -> Result<Self, Error> {
        let mut settings = Settings::default();
        (settings.python.enabled, settings.sampling.cpu_time) = (true, true);
        settings.sampling.frequency = given.sampling.frequency;
        settings.sampling.signal = given.sampling.signal;
        settings.sampling.backend = match given.sampling.backend {
            Backend::Auto => Backend::Timer,
            chosen => chosen,
        };
        let mut prepared = Self::hidden(&settings)?;
        prepared.plan.is_for_lines = true;
        Ok(prepared)
    }

    fn mailbox(&self) -> Option<&SharedMailbox> {
        match &self.opened {
            Opened::Perf(_, supplement) => supplement.as_ref().map(Supplement::mailbox),
            Opened::Timer(timer) => Some(timer.mailbox()),
        }
    }

    /// What the timer needs in the program's environment, if anything.
    pub fn preload(&self) -> io::Result<Option<Preload>> {
        self.mailbox().map_or(Ok(None), SharedMailbox::preload)
    }

    /// The library that the guest takes along, if the timer is hidden.
    pub fn library(&self) -> io::Result<Option<File>> {
        self.mailbox().map_or(Ok(None), SharedMailbox::hidden_library)
    }

    /// For a program into which nothing can be loaded.
    pub fn do_without_library(&mut self) {
        match &mut self.opened {
            Opened::Perf(_, supplement) => *supplement = None,
            Opened::Timer(_) => self.warnings.push(
                "the timer cannot be loaded into this program, so only its waits have stacks"
                    .into(),
            ),
        }
    }

    pub fn begin(self, main: SampledProcess) -> io::Result<Sampler> {
        let (mut perf_stack_bytes, mut timer_samples_kernel) = (None, false);
        let (backend, source): (_, Box<dyn Source>) = match self.opened {
            Opened::Perf(rings, None) => ("perf", Box::new(Perf::new(*rings, None, &self.plan))),
            Opened::Perf(rings, Some(supplement)) => {
                supplement.listen()?;
                perf_stack_bytes = Some(rings.stack_bytes() as u64);
                timer_samples_kernel = supplement.sees_kernel() && !rings.sees_kernel();
                ("perf+timer", Box::new(Perf::new(*rings, Some(supplement), &self.plan)))
            }
            Opened::Timer(mut timer) => {
                timer.follow(main.pid);
                (TIMER, timer)
            }
        };
        log::info!("sampling pid {} with {backend}", main.pid);
        let timed = self.plan.find(TriggerKind::Waiting).or(self.plan.find(TriggerKind::Running));
        let period_ns = timed.map_or(*ROUND_NS.start() * 4, |(_, period_ns)| period_ns);
        let shared = Arc::new(Shared {
            teams: self.plan.follows_runtimes().then(Arc::default),
            plan: self.plan,
            grid: Grid::new(period_ns, &mut fastrand::Rng::new()),
            perf_stack_bytes,
            timer_samples_kernel,
            living: Living::default(),
            python: Arc::default(),
            held_ns: u64::MAX.into(),
            release: OnceLock::new(),
            control: OnceLock::new(),
            runnable_threads: 0.into(),
            slowed_ns: OnceLock::new(),
            end_ns: OnceLock::new(),
            survivors: OnceLock::new(),
        });
        let ((sender, batches), begin_ns) = (mpsc::sync_channel(MAX_BATCHES), sys::monotonic_ns());
        let (trackers, namers) = (shared.clone(), shared.clone());
        let namer =
            thread::Builder::new().name("namer".into()).spawn(move || name(&batches, &namers))?;
        thread::Builder::new()
            .name("sampler".into())
            .spawn(move || follow(source, trackers, main, &self.running, sender))?;
        Ok(Sampler { shared, namer: Some(namer), backend, begin_ns })
    }
}

/// It stops when it is dropped.
pub struct Sampler {
    shared: Arc<Shared>,
    namer: Option<JoinHandle<Namer>>,
    backend: &'static str,
    begin_ns: u64,
}

impl Sampler {
    /// From now on the program only waits for rocsys. Returns how it is sampled.
    pub fn hold(&self) -> Sampling {
        let now_ns = sys::monotonic_ns();
        self.shared.held_ns.store(now_ns, SeqCst);
        self.shared.plan.record(self.backend, now_ns - self.begin_ns)
    }

    /// For just before the program goes on.
    pub fn release(&self, start_ns: u64, stubs: Stubs, output: Output) {
        self.shared.release.get_or_init(|| Release { start_ns, stubs, output });
    }

    /// Leaves out the time for which the program pauses its recording.
    pub fn heed_pauses(&self, control: Arc<sys::Shared<Control>>) {
        self.shared.control.get_or_init(|| control);
    }

    pub fn living(&self) -> Living {
        self.shared.living.clone()
    }

    /// It must be told of the threads' events.
    pub fn python(&self) -> Arc<python::Stacks> {
        self.shared.python.clone()
    }

    /// These must be told of the threads' events too.
    pub fn teams(&self) -> Option<Arc<Teams>> {
        self.shared.teams.clone()
    }

    /// The first call counts. All events must have been followed by then.
    pub fn stop(&self, end_ns: u64) {
        self.shared.python.complete_until(u64::MAX);
        if let Some(teams) = &self.shared.teams {
            teams.complete_until(u64::MAX);
        }
        self.shared.end_ns.get_or_init(|| end_ns);
    }

    /// Writes the last samples. Returns what a reader of them must know.
    pub fn finish(mut self, output: &Output, expects_survivors: bool) -> Vec<String> {
        self.stop(sys::monotonic_ns());
        let namer = self.namer.take().and_then(|namer| namer.join().ok());
        let Some((namer, &survivors)) = namer.zip(self.shared.survivors.get()) else {
            output.lose("sampler-failed", 1);
            return Vec::new();
        };
        if self.shared.plan.is_for_lines {
            return Vec::new();
        }
        if self.shared.plan.wants_sources {
            namer.write_hot_code(output, &self.shared.plan);
        }
        let left = (survivors > 0 && !expects_survivors).then(|| {
            format!(
                "the samples end with the program, which left {survivors} of its processes running"
            )
        });
        let running = self.shared.plan.find(TriggerKind::Running);
        let is_frequent =
            |it: &(_, _)| running.is_some_and(|(place, _)| namer.often_missed(place, it.0));
        let unsampled = if self.backend == TIMER { UNSAMPLED_BY_TIMER } else { UNSAMPLED };
        let notes = [(stand_in::KERNEL, UNSEEN_KERNEL), (stand_in::UNSAMPLED, unsampled)];
        notes.into_iter().filter(is_frequent).map(|(_, note)| note.into()).chain(left).collect()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stop(sys::monotonic_ns());
    }
}

fn follow(
    mut source: Box<dyn Source>,
    shared: Arc<Shared>,
    main: SampledProcess,
    running: &[u32],
    sender: SyncSender<Vec<Finding>>,
) {
    sys::ask_for_short_turns();
    // Each microsecond that a round comes late lets a short wait end before its stack is read.
    let _ = nix::sys::prctl::set_timerslack(1);
    let (pid, grid) = (main.pid, shared.grid);
    let mut tracker = Tracker::new(shared.clone(), main, running, source.follows_mappings());
    let (mut thread_events, mut sent_ns, mut passed_on_ns) = (Vec::new(), 0, 0);
    let mut shares_due_ns = 0;
    loop {
        let (end_ns, now_ns) = (shared.end_ns.get(), sys::monotonic_ns());
        source.take(now_ns, end_ns.is_some(), &mut thread_events);
        if let Some(Control { pauses, .. }) = shared.control.get().map(|it| &***it) {
            let paused = |(pid, time_ns, is)| ThreadEvent {
                time_ns,
                pid,
                tid: pid,
                what: ThreadEventKind::Paused(is),
            };
            thread_events.extend(pauses.take().map(paused));
            if let count @ 1.. = pauses.lost.swap(0, SeqCst) {
                let what = ThreadEventKind::Lost("pauses-not-heeded", count.into());
                thread_events.push(ThreadEvent { time_ns: now_ns, pid, tid: pid, what });
            }
        }
        thread_events.sort_by_key(|thread_event| thread_event.time_ns);
        thread_events.drain(..).for_each(|thread_event| tracker.take_in(thread_event));
        if end_ns.is_some() || now_ns >= shares_due_ns {
            shares_due_ns = now_ns + SHARES_NS;
            if let Some((shares, release)) = source.counted_shares().zip(shared.release.get()) {
                release.output.set_counted_shares(shares);
            }
        }
        if let Some(&end_ns) = end_ns {
            shared.survivors.get_or_init(|| tracker.finish(pid, end_ns));
            let _ = sender.send(tracker.findings());
            // Closing the events is slow, and nobody has to wait for it.
            return drop(sender);
        }
        shared.runnable_threads.store(tracker.runnable_threads(), SeqCst);
        if shared.slowed_ns.get().is_some() {
            source.slow_down();
        }
        if let outgrown @ 1.. = std::mem::take(&mut tracker.outgrown_copies) {
            source.expect_large_stacks(outgrown);
        }
        if now_ns >= passed_on_ns + LONG_WAIT_NS {
            tracker.pass_on_long_waits(now_ns);
            passed_on_ns = now_ns;
        }
        let round_ns = grid.period_ns.clamp(*ROUND_NS.start(), *ROUND_NS.end());
        tracker.catch_waits(now_ns, sys::monotonic_ns() + round_ns / 4, &mut thread_events);
        if now_ns >= wake::next_ns(sent_ns, BATCH_NS) {
            let _ = sender.send(tracker.findings());
            sent_ns = now_ns;
        }
        let next_ns = if now_ns > tracker.hurried_ns + CALM_NS && round_ns < *ROUND_NS.end() {
            wake::next_ns(now_ns, *ROUND_NS.end())
        } else {
            // Just after a tick, a wait that has it is most likely to be caught.
            let rest_ns = (ROUND_NS.start() / 2).saturating_sub(grid.period_ns / 2);
            grid.next_ns(now_ns + rest_ns).min(now_ns + ROUND_NS.end())
        };
        source.wait(Duration::from_nanos(next_ns.saturating_sub(sys::monotonic_ns())));
    }
}

fn name(batches: &Receiver<Vec<Finding>>, shared: &Shared) -> Namer {
    let (mut namer, mut written_ns) =
        (Namer::new(shared.python.clone(), shared.teams.clone(), &shared.plan), 0);
    let write =
        |namer: &mut Namer| shared.release.get().map(|release| namer.write(&release.output));
    for batch in batches {
        batch.into_iter().for_each(|finding| namer.take_in(finding));
        let now_ns = sys::monotonic_ns();
        if now_ns >= written_ns + FLUSH_NS || namer.has_a_chunk() {
            written_ns = write(&mut namer).map_or(written_ns, |()| now_ns);
        }
    }
    write(&mut namer);
    namer
}
