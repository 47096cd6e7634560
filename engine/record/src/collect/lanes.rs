//! The rings, as threads come and go.

use std::sync::atomic::Ordering::{Relaxed, Release};

use rayon::prelude::*;
use rocsys_abi::ring::{Owner, PAGE, RING_BYTES, Ring};
use rustc_hash::{FxHashMap, FxHashSet};

use super::DrainContext;
use super::processes::Processes;
use super::thread::Thread;
use crate::memory::Memory;
use crate::sys::{self, Shared};

/// More rings than this that never get a thread mean that the guest's count was overwritten.
const MAX_UNUSED_RINGS: u64 = 4096;

struct Lane {
    ring: Shared<Ring>,
    thread: Option<Box<Thread>>,
    /// The ticket of the process that has it, and will give it to its next thread.
    process: Option<u64>,
}

#[derive(Default)]
pub struct Lanes {
    lanes: Vec<Lane>,
    /// The places in which no thread is to be looked for, as those that hold logs of orders.
    reserved: FxHashSet<usize>,
    /// Rings of ended processes that have yet to be offered to others.
    blank: Vec<u64>,
    threads_seen: u64,
    /// How many those were at the last drain.
    threads_drained: u64,
}

impl Lanes {
    pub fn threads(&mut self) -> impl Iterator<Item = (&mut Thread, &Ring)> {
        self.lanes.iter_mut().filter_map(|lane| Some((&mut **lane.thread.as_mut()?, &*lane.ring)))
    }

    /// Takes in the counters of the threads that still run.
    pub fn take_counters(&mut self, drain_context: &DrainContext) {
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            lane.thread.iter_mut().for_each(|thread| thread.take_counters(index, drain_context));
        }
    }

    /// Takes the place of a ring for a log.
    pub fn take_place(&mut self, memory: &Memory) -> Option<u64> {
        let index =
            self.blank.pop().unwrap_or_else(|| memory.control().rings_made.fetch_add(1, Relaxed));
        (index < memory.ring_limit && self.reserved.insert(index as usize)).then_some(index)
    }

    /// The rings that have an owner but no thread here.
    fn arrivals(
        &mut self,
        DrainContext { memory, sink, .. }: &DrainContext,
    ) -> Vec<(Owner, usize)> {
        let control = memory.control();
        let believable = self.threads_seen + self.reserved.len() as u64 + MAX_UNUSED_RINGS;
        let wanted = control.rings_made.load(Relaxed).min(memory.ring_limit).min(believable);
        while (self.lanes.len() as u64) < wanted {
            let Ok(ring) = memory.map(self.lanes.len() as u64) else {
                // That thread would wait for ever.
                if control.closed.swap(1, Relaxed) == 0 {
                    sink.lose("collector-out-of-memory", 1);
                }
                break;
            };
            self.lanes.push(Lane { ring, thread: None, process: None });
        }
        let vacant = self
            .lanes
            .iter()
            .enumerate()
            .filter(|(index, it)| it.thread.is_none() && !self.reserved.contains(index));
        vacant.filter_map(|(index, lane)| Some((lane.ring.owner()?, index))).collect()
    }

    /// With `has_budget`, the calls of each function are added up for overhead control.
    pub fn adopt(
        &mut self,
        processes: &mut Processes,
        drain_context: &DrainContext,
        has_budget: bool,
    ) {
        // A scan may see a thread and miss an earlier one, but the next scan sees that too.
        let Some(last) = self.arrivals(drain_context).iter().map(|(owner, _)| owner.ticket).max()
        else {
            return;
        };
        let mut arrivals = self.arrivals(drain_context);
        arrivals.retain(|(owner, _)| owner.ticket <= last);
        arrivals.sort_unstable_by_key(|(owner, _)| owner.ticket);
        for (owner, index) in arrivals {
            let (lane, thread_slot) =
                (&mut self.lanes[index], processes.thread_slot(&owner, &drain_context.sink));
            lane.thread =
                Some(Thread::new(owner, thread_slot, drain_context.words, has_budget).into());
            lane.process = Some(owner.process.ticket);
            self.threads_seen += 1;
        }
    }

    /// The id and image of each process that has come since the last drain.
    pub fn unseen(&mut self, drain_context: &DrainContext) -> Vec<(u32, u32)> {
        let arrivals = self
            .arrivals(drain_context)
            .into_iter()
            .filter(|(owner, _)| owner.tid == owner.process.pid);
        arrivals.map(|(owner, _)| (owner.process.pid, owner.process.image)).collect()
    }

    pub fn drain(&mut self, drain_context: &mut DrainContext) {
        // Any thread may have just become a master then.
        let has_new_threads =
            std::mem::replace(&mut self.threads_drained, self.threads_seen) != self.threads_seen;
        let (mut threads, mut busy) = (Vec::from_iter(self.threads()), 0);
        // A worker of OpenMP is younger than its master, whose region must be known before its task.
        threads.sort_by_key(|(thread, _)| thread.owner.ticket);
        for (thread, ring) in threads.iter_mut().rev() {
            busy += usize::from(thread.look(ring, &drain_context.sink));
        }
        // A library is known before its first event, so none of those just seen has an unknown id.
        drain_context.sink.catch_up();
        let drain = |(thread, ring): &mut (&mut Thread, &Ring)| thread.drain(ring, drain_context);
        // One thread keeps up with a few of the program's, and waking others takes time.
        // Selected regions are mostly the first thread's, so that must come first.
        if busy > 2 && drain_context.policy.selection.is_none() && !has_new_threads {
            threads.iter_mut().filter(|it| it.0.interpreter.member.is_master).for_each(drain);
            threads.par_iter_mut().for_each(drain);
        } else {
            threads.iter_mut().for_each(drain);
        }
    }

    /// Recycles the rings of ended threads and processes. Most threads announce their end;
    /// `asks_all` finds the others.
    pub fn retire(
        &mut self,
        processes: &mut Processes,
        drain_context: &mut DrainContext,
        asks_all: bool,
        now_ns: u64,
    ) {
        let (mut gone, mut execs) = (Vec::new(), FxHashMap::default());
        for (index, thread) in self
            .lanes
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((index, it.thread.as_ref()?)))
        {
            let Owner { process, tid, .. } = thread.owner;
            execs.extend(thread.exec_ns().map(|exec_ns| (process.ticket, exec_ns)));
            let Some(known) = processes.get(process.ticket) else { continue };
            known.has_calls |= thread.has_calls();
            let may_be_gone =
                known.ended_ns.is_none() && !thread.is_first() && (asks_all || thread.is_ending());
            gone.extend((may_be_gone && sys::thread_is_gone(process.pid, tid)).then_some(index));
        }
        if !gone.is_empty() {
            self.drain(drain_context);
        }
        let abandoned = if gone.is_empty() { Vec::new() } else { self.abandoned_processes() };
        for index in gone {
            let Lane { ring, thread, .. } = &mut self.lanes[index];
            let Some(mut thread) = thread.take() else { continue };
            thread.take_counters(index, drain_context);
            drain_context.sink.resources.iter().for_each(|it| it.end_thread(&thread.owner));
            let ticket = thread.owner.process.ticket;
            let exec_ns = processes.get(ticket).and_then(|process| {
                process.has_calls |= thread.has_calls();
                process.note_end_in(ring);
                process.exec_ns = process.exec_ns.or(thread.exec_ns());
                process.exec_ns.or(execs.get(&ticket).copied())
            });
            let abandoned_ns =
                abandoned.iter().find(|it| it.0 == ticket).map(|it| it.1.min(now_ns));
            thread.finish(ring, abandoned_ns.or(exec_ns).unwrap_or(now_ns), false, drain_context);
            // The next thread must not find this one's counters.
            if drain_context.memory.blank(index as u64, RING_BYTES) {
                ring.recycle(drain_context.sink.counted().len());
                drain_context.memory.control().rings_free.fetch_add(1, Relaxed);
            } else {
                self.reserved.insert(index);
            }
        }
        for index in self.finish_ended(processes, drain_context) {
            let control = drain_context.memory.control();
            control.rings_free.fetch_sub(self.lanes[index].ring.try_reuse().into(), Relaxed);
            if drain_context.memory.blank(index as u64, 0) {
                self.blank.push(index as u64);
            } else {
                // Its old owner must not arrive again.
                self.reserved.insert(index);
            }
        }
        for place in drain_context
            .memory
            .control()
            .blank_rings
            .iter()
            .filter(|place| place.load(Relaxed) == 0)
        {
            let Some(index) = self.blank.pop() else { break };
            place.store(index + 1, Release);
        }
    }

    /// The ticket of each process whose guest has stopped recording, with the time.
    fn abandoned_processes(&mut self) -> Vec<(u64, u64)> {
        let of_threads = self
            .threads()
            .map(|(it, ring)| (it.owner.process.ticket, ring.abandoned_ns.load(Relaxed)));
        of_threads.filter(|&(_, time_ns)| time_ns > 0).collect()
    }

    /// Writes the last steps of the processes that have ended. Returns the places of their rings.
    fn finish_ended(
        &mut self,
        processes: &mut Processes,
        drain_context: &DrainContext,
    ) -> Vec<usize> {
        let mut ended =
            FxHashMap::from_iter(processes.ended().into_iter().map(|ticket| (ticket, Vec::new())));
        for (index, lane) in
            self.lanes.iter_mut().enumerate().take(if ended.is_empty() { 0 } else { usize::MAX })
        {
            if let Some(places) = lane.process.and_then(|ticket| ended.get_mut(&ticket)) {
                lane.process = None;
                places.push(index);
            }
        }
        for (&ticket, places) in &ended {
            let Some(process) = processes.get(ticket) else { continue };
            let (mut threads, mut last_ns) = (Vec::new(), 0);
            for &index in places {
                let Lane { ring, thread, .. } = &mut self.lanes[index];
                let Some(mut thread) = thread.take() else { continue };
                thread.take_counts(ring, &drain_context.sink, sys::monotonic_ns());
                thread.take_counters(index, drain_context);
                process.has_calls |= thread.has_calls();
                process.note_end_in(ring);
                process.exec_ns = process.exec_ns.max(thread.exec_ns());
                last_ns = last_ns.max(thread.last_ns());
                threads.push((thread, index));
            }
            drain_context.sink.resources.iter().for_each(|it| it.end_process(ticket));
            let has_calls = process.has_calls;
            let end_ns = processes.remove(ticket, last_ns);
            for (thread, index) in threads {
                let is_needed = has_calls && thread.is_first();
                thread.finish(&self.lanes[index].ring, end_ns, is_needed, drain_context);
            }
        }
        ended.into_values().flatten().collect()
    }

    /// For the end of the recording. The rings stay as they are, since their threads may run on.
    pub fn close(&mut self, processes: &mut Processes, drain_context: &DrainContext) {
        let places = self.finish_ended(processes, drain_context);
        self.reserved.extend(places);
    }

    /// A process that runs on keeps its rings mapped, but need not keep their memory.
    pub fn free_slots(&self, memory: &Memory) {
        (0..self.lanes.len() as u64).for_each(|index| _ = memory.blank(index, PAGE));
    }
}
