//! Names the frames of samples, and writes them. Reading debug information can take long, so this
//! has a thread apart from the one that empties the rings.

mod callers;
mod locations;
mod python_frames;

use std::sync::Arc;

use rocsys_format::recording::{
    self, Record, Sample, SampledProcess, SampledThread, Samples, stand_in,
};
use rustc_hash::FxHashMap;

use self::callers::Callers;
use self::locations::Locations;
use super::modules::Module;
use super::unwind::{Frame, Stack};
use crate::collect::Output;
use crate::python;

/// More ticks without a stack than this in a row do not wait for the next sample.
const MAX_MISSED: usize = 256;

/// Ticks of one trigger for one thread.
#[derive(Clone, Copy)]
pub struct Ticked {
    pub tid: u32,
    pub trigger: usize,
    pub time_ns: u64,
    pub count: u64,
    pub value: u64,
}

pub enum Finding {
    Module(Arc<Module>),
    Process(SampledProcess),
    Thread(SampledThread),
    Renamed(u32, String),
    Ended(u32),
    /// With a stand-in to put on top of the stack.
    Sample(Ticked, Stack, Option<&'static str>),
    /// Ticks without a stack. They get a stand-in, on as much of the next one as can be trusted.
    Missed(Ticked, &'static str),
    Lost(&'static str, u64),
}

struct Thread {
    record: SampledThread,
    is_recorded: bool,
    /// The locations of its last sample, from the outermost.
    path: Vec<u32>,
    missed: Vec<(Ticked, &'static str)>,
}

#[derive(Default)]
pub struct Namer {
    python: Arc<python::Stacks>,
    locations: Locations,
    callers: Callers,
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
    pub fn new(python: Arc<python::Stacks>) -> Self {
        Self { python, ..Self::default() }
    }

    pub fn take_in(&mut self, finding: Finding) {
        match finding {
            Finding::Module(module) => self.locations.add_module(module),
            Finding::Process(process) => {
                self.locations.forget_generated(process.pid);
                self.unwritten.processes.push(process);
            }
            Finding::Thread(record) => {
                let (path, missed) = Default::default();
                self.threads
                    .insert(record.tid, Thread { record, is_recorded: false, path, missed });
            }
            Finding::Renamed(tid, name) => self.with_thread(tid, |namer, thread| {
                thread.record.name = name;
                namer.unwritten.threads.extend(thread.is_recorded.then(|| thread.record.clone()));
            }),
            Finding::Ended(tid) => {
                self.with_thread(tid, |namer, thread| namer.settle(thread, &[]));
                self.threads.remove(&tid);
                self.python.forget(tid);
            }
            Finding::Sample(ticked, stack, top) => self
                .with_thread(ticked.tid, |namer, thread| namer.sample(thread, ticked, &stack, top)),
            Finding::Missed(ticked, cause) => self.with_thread(ticked.tid, |namer, thread| {
                thread.missed.push((ticked, cause));
                if thread.missed.len() > MAX_MISSED {
                    namer.settle(thread, &[]);
                }
            }),
            Finding::Lost(cause, count) => *self.losses.entry(cause).or_default() += count,
        }
    }

    fn with_thread(&mut self, tid: u32, act: impl FnOnce(&mut Self, &mut Thread)) {
        if let Some(mut thread) = self.threads.remove(&tid) {
            act(self, &mut thread);
            self.threads.insert(tid, thread);
        }
    }

    fn sample(
        &mut self,
        thread: &mut Thread,
        ticked: Ticked,
        stack: &Stack,
        top: Option<&'static str>,
    ) {
        let cut = stack.is_cut.then_some(Frame::StandIn(stand_in::CUT));
        let frames = cut.into_iter().chain(stack.frames.iter().rev().copied());
        let number = |frame| self.locations.number(thread.record.pid, frame, &mut self.unwritten);
        let mut path: Vec<_> = frames.map(number).collect();
        self.add_python_frames(ticked, &mut path);
        if stack.is_at_system_call {
            self.callers.sight(self.locations.functions(&path));
        }
        *self.ticks.entry((ticked.trigger, None)).or_default() += ticked.count;
        self.settle(thread, &path);
        self.add(thread, ticked, &path, top);
        thread.path = path;
    }

    fn settle(&mut self, thread: &mut Thread, next_path: &[u32]) {
        let pairs = self.locations.functions(&thread.path).zip(self.locations.functions(next_path));
        let shared = pairs.take_while(|(last, next)| last == next).count();
        let is_kernels = |cause| [stand_in::KERNEL, stand_in::WAITING].contains(&cause);
        let was_in_kernel = thread.missed.iter().any(|&(_, cause)| is_kernels(cause));
        for (ticked, cause) in std::mem::take(&mut thread.missed) {
            let charged = if is_kernels(cause) { ticked.count } else { 1 };
            let depth = match was_in_kernel {
                true => self.callers.charge(self.locations.functions(next_path), charged),
                // A thread can lose its processor anywhere.
                false => shared,
            };
            *self.ticks.entry((ticked.trigger, Some(cause))).or_default() += ticked.count;
            self.add(thread, ticked, &next_path[..depth], Some(cause));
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
        let Ticked { trigger, time_ns, count, value, .. } = ticked;
        self.unwritten.samples.push(Sample {
            thread: thread.record.index,
            trigger: trigger as u32,
            delay_ns: time_ns.wrapping_sub(std::mem::replace(&mut self.last_ns, time_ns)) as i64,
            count,
            value,
            stack,
        });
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
