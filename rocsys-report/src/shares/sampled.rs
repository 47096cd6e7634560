//! The shares of samples.

use std::collections::BTreeSet;

use rocsys_format::recording::{TriggerKind, stand_in};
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

fn threads(sampled: &Sampled, tallies: &[(Key, Tally)]) -> Vec<Thread> {
    let (mut threads, triggers) = (Vec::new(), &sampled.sampling.triggers);
    // For each thread: its active and its blocked time, and that in joins and in waits for children.
    let mut times = vec![[0_u64; 4]; sampled.threads.len()];
    for &(key, tally) in tallies {
        let [active, blocked, joins, children] = &mut times[key.thread as usize];
        let calls = || library_calls(sampled, key.stack);
        let add = |sum: &mut u64| *sum = sum.saturating_add(tally.ns);
        if sampled.tells_of_running(key) || calls().next() == Some(stand_in::RUNNABLE) {
            add(active);
        } else if sampled.kind(key) == TriggerKind::Waiting {
            add(blocked);
            if calls().any(|name| name.contains("pthread_join") || name.contains("clockjoin")) {
                add(joins);
            } else if calls().any(|name| name.ends_with("wait4") || name.ends_with("waitid")) {
                add(children);
            }
        }
    }
    // Samples of events do not tell how long a thread ran.
    let is_timed = triggers.iter().any(|it| it.kind() == TriggerKind::Running);
    for (index, (thread, times)) in sampled.threads.iter().zip(times).enumerate() {
        let [active_ns, blocked_ns, joins_ns, children_ns] = times;
        let span_ns = active_ns.saturating_add(blocked_ns);
        let end_ns = sampled.end_ns(index).max(span_ns);
        let awaits = [(joins_ns, Awaits::Threads), (children_ns, Awaits::Children)];
        threads.push(Thread {
            pid: thread.pid,
            is_first: thread.tid == thread.pid,
            life: end_ns - span_ns..end_ns,
            active_ns,
            is_essential: !is_timed,
            awaits: awaits.iter().find(|it| it.0 > blocked_ns / 2).map_or(Awaits::Other, |it| it.1),
        });
    }
    threads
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
        self.reason(key).is_some_and(|reason| {
            reason == Reason::BetweenRegions || thread.active_ns < thread.span_ns() / 5
        })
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
                Some(Reason::Overhead) => continue,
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
