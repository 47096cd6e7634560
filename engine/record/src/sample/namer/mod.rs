//! Names the frames of samples, and writes them. Reading debug information can take long, so this
//! has a thread apart from the one that empties the rings.

mod callers;
mod hot_code;
mod leftovers;
mod locations;
mod pending;
mod python_frames;
mod runtimes;
mod tick_account;

use std::sync::Arc;

use rocsys_format::recording::{
    self, Code, Record, Sample, SampledProcess, SampledThread, Samples, TriggerKind, stand_in,
};
use rustc_hash::FxHashMap;

use self::callers::Callers;
use self::hot_code::HotCode;
use self::leftovers::{Leftovers, ShortThread};
pub use self::locations::Locations;
use self::pending::{Pending, Resolved, Role};
use self::runtimes::Runtimes;
use self::tick_account::TickAccount;
use super::interpreter::Roles;
use super::modules::Module;
use super::plan::Plan;
use super::unwind::{Frame, Stack};
use crate::code::machine;
use crate::openmp::Teams;
use crate::output::Output;
use crate::python;

/// Ticks of one trigger for one thread.
#[derive(Clone, Copy, Default)]
pub struct Ticked {
    pub tid: u32,
    pub trigger: usize,
    pub time_ns: u64,
    pub count: u64,
    pub value: u64,
    /// Whether the thread was in the kernel without having made a system call.
    pub is_fault: bool,
    /// For a wait, how long it has really lasted.
    pub wait_ns: u64,
}

impl Ticked {
    /// More or fewer ticks of a fixed period.
    fn with_count(self, count: u64) -> Self {
        let [value, wait_ns] =
            [self.value, self.wait_ns].map(|it| (it / self.count.max(1)).saturating_mul(count));
        Self { count, value, wait_ns, ..self }
    }
}

/// Where perf cannot see, and the timer's samples stand in for its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BlindSpot {
    Kernel,
    LargeStack,
}

pub enum Finding {
    Module(Arc<Module>),
    Process(SampledProcess),
    Thread(SampledThread),
    Renamed(u32, String),
    /// With the CPUs on which the thread may run.
    Bound(u32, String),
    Ended(u32),
    /// With a stand-in to put on top of the stack.
    Sample(Ticked, Stack, Option<&'static str>),
    /// Ticks without a stack. They get a stand-in, on as much of the next one as can be trusted.
    Missed(Ticked, &'static str),
    /// Ticks of perf, whose stack counts only if no sample of the timer stands in for them.
    Unseen(BlindSpot, Ticked, Option<Stack>, Option<&'static str>),
    /// A sample of the timer.
    StandsIn(BlindSpot, Ticked, Stack, Option<&'static str>),
    /// A sample of the timer where perf can see too.
    Spare(Ticked, Stack, Option<&'static str>),
    /// What threads ran after their last ticks, at the end of one that has the timer.
    Leftover(Ticked),
    /// The call path with the next id, from 1 on.
    CallPath(Stack),
    Lost(&'static str, u64),
}

struct Thread {
    record: SampledThread,
    is_recorded: bool,
    /// The locations of its last sample, from the outermost.
    path: Vec<u32>,
    /// What has come since.
    pending: Vec<Pending>,
    /// By [`BlindSpot`].
    ledgers: [TickAccount; 2],
    short_thread: ShortThread,
}

#[derive(Default)]
pub struct Namer {
    python: Arc<python::Stacks>,
    roles: Roles,
    is_for_lines: bool,
    locations: Locations,
    callers: Callers,
    hot_code: HotCode,
    /// By [`BlindSpot`], the ticks that ended threads had from the timer beyond those of perf.
    leads: [u64; 2],
    leftovers: Leftovers,
    /// The place of the trigger for CPU time.
    running: Option<usize>,
    runtimes: Runtimes,
    stacks: FxHashMap<recording::Stack, u32>,
    threads: FxHashMap<u32, Thread>,
    threads_recorded: u32,
    unwritten: Samples,
    last_ns: u64,
    losses: FxHashMap<&'static str, u64>,
    /// The ticks of each trigger, and those without a stack by their stand-ins.
    ticks: FxHashMap<(usize, Option<&'static str>), u64>,
}

impl Namer {
    pub fn new(python: Arc<python::Stacks>, teams: Option<Arc<Teams>>, plan: &Plan) -> Self {
        let locations = Locations::new(plan.merges_namesakes, plan.wants_sources);
        Self {
            python,
            locations,
            runtimes: Runtimes::new(teams),
            is_for_lines: plan.is_for_lines,
            running: plan.find(TriggerKind::Running).map(|(place, _)| place),
            ..Self::default()
        }
    }

    pub fn take_in(&mut self, finding: Finding) {
        match finding {
            Finding::Module(module) => {
                self.runtimes.add_module(&module);
                self.locations.add_module(module);
            }
            Finding::Process(process) => {
                self.locations.forget_generated(process.pid);
                self.unwritten.processes.push(process);
            }
            Finding::Thread(record) => {
                let (path, pending, ledgers, short_thread) = Default::default();
                self.threads.insert(
                    record.tid,
                    Thread { record, is_recorded: false, path, pending, ledgers, short_thread },
                );
            }
            Finding::Renamed(tid, name) => self.amend(tid, |record| record.name = name),
            Finding::Bound(tid, cpus) => self.amend(tid, |record| record.cpus = cpus),
            Finding::Ended(tid) => {
                self.with_thread(tid, Self::settle_all);
                self.threads.remove(&tid);
                self.python.forget(tid);
                self.runtimes.forget(tid);
            }
            Finding::Sample(ticked, stack, top) => self
                .with_thread(ticked.tid, |namer, thread| namer.sample(thread, ticked, &stack, top)),
            Finding::Missed(..) if self.is_for_lines => {}
            Finding::Missed(ticked, cause) => self.hold(ticked, None, Some(cause), Role::Plain),
            Finding::Unseen(blind, ticked, stack, top) => {
                self.hold(ticked, stack, top, Role::Unseen(blind))
            }
            Finding::StandsIn(blind, ticked, stack, top) => {
                self.hold(ticked, Some(stack), top, Role::StandsIn(blind))
            }
            Finding::Spare(ticked, stack, top) => self.with_thread(ticked.tid, |namer, thread| {
                if thread.short_thread.lacks_sample() {
                    thread.short_thread.sample =
                        Some(namer.resolve(thread.record.pid, ticked, &stack, top));
                }
            }),
            Finding::Leftover(ticked) => self
                .with_thread(ticked.tid, |_, thread| thread.short_thread.leftover = Some(ticked)),
            Finding::CallPath(stack) => self.runtimes.add_call_path(stack),
            Finding::Lost(cause, count) => *self.losses.entry(cause).or_default() += count,
        }
    }

    fn with_thread(&mut self, tid: u32, act: impl FnOnce(&mut Self, &mut Thread)) {
        if let Some(mut thread) = self.threads.remove(&tid) {
            act(self, &mut thread);
            self.threads.insert(tid, thread);
        }
    }

    fn amend(&mut self, tid: u32, change: impl FnOnce(&mut SampledThread)) {
        self.with_thread(tid, |namer, thread| {
            change(&mut thread.record);
            namer.unwritten.threads.extend(thread.is_recorded.then(|| thread.record.clone()));
        });
    }

    /// From the outermost.
    fn locations_of(&mut self, pid: u32, stack: &Stack) -> Vec<u32> {
        let cut = stack.is_cut.then_some(Frame::StandIn(stand_in::CUT));
        let frames = cut.into_iter().chain(stack.frames.iter().rev().copied());
        frames.map(|frame| self.locations.number(pid, frame, &mut self.unwritten)).collect()
    }

    /// The frames of a stack with the calls of Python, as the thread of `ticked` had them open.
    fn frames_of(&mut self, pid: u32, ticked: Ticked, stack: &Stack) -> Vec<u32> {
        match self.python_path(pid, ticked, stack) {
            None if !self.is_for_lines => self.locations_of(pid, stack),
            path => path.unwrap_or_default(),
        }
    }

    /// Gives a sample all that is known of its stack.
    fn resolve(
        &mut self,
        pid: u32,
        ticked: Ticked,
        stack: &Stack,
        top: Option<&'static str>,
    ) -> Resolved {
        let mut sample = Resolved { ticked, path: self.frames_of(pid, ticked, stack), top };
        self.place_in_runtimes(pid, stack, &mut sample);
        if let Some(&Frame::InFile { module, address }) = stack.frames.first()
            && (sample.top, Some(ticked.trigger)) == (None, self.running)
        {
            self.hot_code.add(ticked, (module, address), stack.registers);
        }
        if stack.is_at_system_call {
            self.callers.sight(self.locations.functions(&sample.path));
        }
        sample
    }

    fn sample(
        &mut self,
        thread: &mut Thread,
        ticked: Ticked,
        stack: &Stack,
        top: Option<&'static str>,
    ) {
        let pid = thread.record.pid;
        self.count_ticks_of_perf(thread, ticked);
        let first = self.runtimes.before_end_of_team(pid, ticked, stack);
        let rest = first.map_or(ticked, |first| ticked.with_count(ticked.count - first.count));
        for ticked in first.into_iter().chain([rest]).filter(|it| it.count > 0) {
            let Resolved { path, top, .. } = self.resolve(pid, ticked, stack, top);
            *self.ticks.entry((ticked.trigger, None)).or_default() += ticked.count;
            self.settle(thread, &path);
            self.add(thread, ticked, &path, top);
            thread.path = path;
        }
    }

    fn count_ticks_of_perf(&self, thread: &mut Thread, ticked: Ticked) {
        if Some(ticked.trigger) == self.running {
            thread.short_thread.ticks = thread.short_thread.ticks.saturating_add(ticked.count);
        }
    }

    /// Whether this stand-in has over a tenth of a trigger's ticks, and not just a few.
    pub fn often_missed(&self, trigger: usize, cause: &'static str) -> bool {
        let all: u64 = self.ticks.iter().filter(|it| it.0.0 == trigger).map(|it| it.1).sum();
        self.ticks.get(&(trigger, Some(cause))).is_some_and(|&count| count > (all / 10).max(10))
    }

    fn add(
        &mut self,
        thread: &mut Thread,
        ticked: Ticked,
        path: &[u32],
        top: Option<&'static str>,
    ) {
        if path.first().is_some_and(|&root| self.locations.stands_for(root, stand_in::CUT)) {
            *self.losses.entry("stacks-cut").or_default() += ticked.count;
        }
        let top = top.filter(|_| !self.is_for_lines);
        let top =
            top.map(|label| self.locations.number(0, Frame::StandIn(label), &mut self.unwritten));
        let stack = path.iter().copied().chain(top).fold(None, |caller, location| {
            let fresh = self.stacks.len() as u32;
            Some(*self.stacks.entry(recording::Stack { caller, location }).or_insert_with_key(
                |&stack| {
                    self.unwritten.stacks.push(stack);
                    fresh
                },
            ))
        });
        let Some(stack) = stack else { return };
        if !std::mem::replace(&mut thread.is_recorded, true) {
            thread.record.index = self.threads_recorded;
            self.threads_recorded += 1;
            self.unwritten.threads.push(thread.record.clone());
        }
        let Ticked { trigger, time_ns, count, value, is_fault, wait_ns, .. } = ticked;
        self.unwritten.samples.push(Sample {
            thread: thread.record.index,
            trigger: trigger as u32,
            delay_ns: time_ns.wrapping_sub(std::mem::replace(&mut self.last_ns, time_ns)) as i64,
            count,
            value,
            stack,
            is_fault,
            wait_ns,
        });
    }

    /// For when all samples have come.
    pub fn write_hot_code(&self, output: &Output, plan: &Plan) {
        let procedures = self.hot_code.describe(&self.locations, plan);
        if !procedures.is_empty() {
            output.write(Record::Code(Code {
                procedures,
                machine: Some(machine()),
                ..Code::default()
            }));
        }
    }

    /// Whether so much is unwritten that it should not wait.
    pub fn has_a_chunk(&self) -> bool {
        self.unwritten.samples.len() + self.unwritten.stacks.len() > 100_000
    }

    pub fn write(&mut self, output: &Output) {
        self.losses.drain().for_each(|(cause, count)| output.lose(cause, count));
        self.last_ns = 0;
        let samples = std::mem::take(&mut self.unwritten);
        let count = samples.samples.iter().map(|sample| sample.count).sum();
        if samples != Samples::default() && !output.write(Record::Samples(samples)) {
            output.lose("samples-not-written", count);
        }
    }
}
