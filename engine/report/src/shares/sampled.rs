//! The shares of samples.

use std::collections::BTreeSet;

use rocsys_format::recording::{SampledThread, TriggerKind, stand_in};
use rustc_hash::FxHashSet;

use super::Basis;
use super::idle::{Awaits, Thread, Verdict, judge};
use crate::sampled::{Key, Sampled, Tally};

/// Why samples have no share.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Idle,
    BetweenRegions,
    Overhead,
}

/// Which samples have a share.
pub struct SampleShares<'a> {
    sampled: &'a Sampled,
    threads: Vec<Thread>,
    verdicts: Vec<Verdict>,
    /// The functions in which threads that mostly wait spin before they block, by thread.
    spin_loops: FxHashSet<(u32, u32)>,
}

/// The names of the C library's frames at the top of a stack.
fn library_calls(sampled: &Sampled, stack: u32) -> impl Iterator<Item = &str> {
    let top = sampled.locations_of(stack).take_while(|&it| sampled.is_of_system(it));
    top.map(|location| &**sampled.text(sampled.function_at(location)))
}

/// The innermost function that is not the C library's or a stand-in.
fn caller_of_library(sampled: &Sampled, stack: u32) -> Option<u32> {
    let location = sampled.locations_of(stack).find(|&it| !sampled.is_of_system(it))?;
    Some(sampled.function_at(location))
}

/// How a thread has spent its life.
#[derive(Clone, Copy, Default)]
struct Times {
    running_ns: u64,
    runnable_ns: u64,
    in_joins_ns: u64,
    for_children_ns: u64,
    otherwise_blocked_ns: u64,
}

impl Times {
    fn of_wait(&mut self, sampled: &Sampled, stack: u32) -> &mut u64 {
        let is_in = |names: &[&str]| {
            library_calls(sampled, stack).any(|call| names.iter().any(|name| call.contains(name)))
        };
        if is_in(&[stand_in::RUNNABLE]) {
            &mut self.runnable_ns
        } else if is_in(&["pthread_join", "pthread_clockjoin"]) {
            &mut self.in_joins_ns
        } else if is_in(&["wait4", "waitid", "waitpid"]) {
            &mut self.for_children_ns
        } else {
            &mut self.otherwise_blocked_ns
        }
    }
}

fn threads(sampled: &Sampled, tallies: &[(Key, Tally)]) -> Vec<Thread> {
    let mut times = vec![Times::default(); sampled.threads.len()];
    for &(key, tally) in tallies {
        let times = &mut times[key.thread as usize];
        let sum = match sampled.kind(key) {
            TriggerKind::Running => &mut times.running_ns,
            TriggerKind::Waiting => times.of_wait(sampled, key.stack),
            _ => continue,
        };
        *sum = sum.saturating_add(tally.ns);
    }
    // Samples of events do not tell how long a thread ran.
    let trigger = |kind| sampled.sampling.triggers.iter().find(|it| it.kind() == kind);
    let is_timed = trigger(TriggerKind::Running).is_some();
    let period_ns = trigger(TriggerKind::Waiting).map_or(0, |it| it.period);
    let thread = |(index, (thread, times)): (usize, (&SampledThread, Times))| {
        let awaits =
            [(times.in_joins_ns, Awaits::Threads), (times.for_children_ns, Awaits::Children)];
        let blocked_ns =
            awaits.iter().map(|it| it.0).fold(times.otherwise_blocked_ns, u64::saturating_add);
        let active_ns = times.running_ns.saturating_add(times.runnable_ns);
        let span_ns = active_ns.saturating_add(blocked_ns);
        let awaits =
            awaits.iter().find(|it| it.0 > blocked_ns / 2).map_or(Awaits::Other, |it| it.1);
        // Its last joins may be too brief for a sample, and yet it outlives the threads that it joins.
        let unseen_ns = if awaits == Awaits::Threads { period_ns.saturating_mul(2) } else { 0 };
        let end_ns = sampled.end_ns(index).saturating_add(unseen_ns).max(span_ns);
        Thread {
            pid: thread.pid,
            is_first: thread.tid == thread.pid,
            life: end_ns - span_ns..end_ns,
            active_ns,
            runnable_ns: times.runnable_ns,
            is_essential: !is_timed,
            awaits,
        }
    };
    sampled.threads.iter().zip(times).enumerate().map(thread).collect()
}

impl<'a> SampleShares<'a> {
    pub fn of(sampled: &'a Sampled, main_pid: u32) -> Self {
        let tallies = sampled.tallies();
        let threads = threads(sampled, &tallies);
        let verdicts = judge(&threads, main_pid);
        let yields = |key: &Key| {
            verdicts[key.thread as usize] == Verdict::Waits
                && library_calls(sampled, key.stack).any(|name| name.ends_with("sched_yield"))
        };
        let spin_loops = tallies.iter().map(|it| it.0).filter(yields);
        let spin_loops = spin_loops
            .filter_map(|key| Some((key.thread, caller_of_library(sampled, key.stack)?)))
            .collect();
        Self { sampled, threads, verdicts, spin_loops }
    }

    fn reason(&self, key: Key) -> Option<Reason> {
        let (sampled, verdict) = (self.sampled, self.verdicts[key.thread as usize]);
        let is_spinning = || {
            let function = caller_of_library(sampled, key.stack);
            function.is_some_and(|it| self.spin_loops.contains(&(key.thread, it)))
        };
        let is_waiting = || sampled.kind(key) == TriggerKind::Waiting || is_spinning();
        if sampled.is_in(key.stack, stand_in::IDLE) {
            Some(Reason::BetweenRegions)
        } else if verdict == Verdict::Idles || verdict == Verdict::Waits && is_waiting() {
            Some(Reason::Idle)
        } else {
            sampled.is_in(key.stack, stand_in::INTERNAL).then_some(Reason::Overhead)
        }
    }

    pub fn leaves_out(&self, key: Key) -> bool {
        self.reason(key).is_some()
    }

    /// Whether these waits say nothing about the run. Those of a thread that also does a fair amount
    /// of work may tell what holds it up.
    pub fn is_idle_wait(&self, key: Key) -> bool {
        let thread = &self.threads[key.thread as usize];
        match self.reason(key) {
            Some(Reason::BetweenRegions) => true,
            Some(Reason::Idle) => thread.active_ns < thread.span_ns() / 5,
            Some(Reason::Overhead) | None => false,
        }
    }

    /// For the samples to which `amount` gives one.
    pub fn basis(&self, amount: impl Fn(Key, Tally) -> Option<u64>) -> Basis {
        let (mut basis, sampled) = (Basis::default(), self.sampled);
        let (mut counted, mut idle) = (BTreeSet::new(), BTreeSet::new());
        for (key, tally) in sampled.tallies() {
            let reason = self.reason(key);
            idle.extend((reason == Some(Reason::Idle)).then_some(key.thread));
            let Some(amount) = amount(key, tally) else { continue };
            counted.extend(reason.is_none().then_some(key.thread));
            let sum = match reason {
                None => &mut basis.whole,
                Some(Reason::Idle) => &mut basis.idle,
                Some(Reason::BetweenRegions) => &mut basis.between_regions,
                Some(Reason::Overhead) => &mut basis.overhead,
            };
            *sum = sum.saturating_add(amount);
        }
        for thread in idle.into_iter().map(|index| &sampled.threads[index as usize]) {
            let program = sampled.processes.get(&thread.pid).map_or(&thread.name, |it| &it.name);
            *basis.idle_threads.entry(program.clone()).or_default() += 1;
        }
        Basis { threads: counted.len() as u64, ..basis }
    }

    /// The basis of the samples of running threads.
    pub fn of_running(&self) -> Basis {
        self.basis(|key, tally| self.sampled.tells_of_running(key).then_some(tally.value))
    }
}
