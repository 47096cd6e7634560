//! The heaps of all processes, whose events come through the rings of their threads in any order.

use rocsys_abi::resources::{Change, HeapEvent};
use rocsys_format::recording::{self, Metric, Series};
use rustc_hash::{FxHashMap, FxHashSet};

use super::heap::{Allocation, Heap};
use crate::monitor::Log;

/// A script may start thousands of small programs, whose tracks would hide the others.
const MIN_TRACKED_BYTES: u64 = 1 << 20;

/// An event, whose call path is a number of the recording.
pub struct Received {
    pub event: HeapEvent,
    pub time_ns: u64,
    pub tid: u32,
}

struct Process {
    pid: u32,
    is_first: bool,
    /// That of the host, and that of GPUs.
    heaps: [Heap; 2],
    waiting: Vec<Received>,
    /// One more than the highest sequence number that the rounds before this one have brought.
    horizon: u64,
    /// By thread, the sequence number of its last event, if that has removed anonymous memory.
    removals: FxHashMap<u32, u32>,
    ended_threads: FxHashSet<u32>,
}

impl Process {
    fn apply(&mut self, Received { event, time_ns, tid }: Received) {
        let HeapEvent { change, address, bytes, weight, call_path, sequence } = event;
        let is_on_device = matches!(change, Change::AllocateOnDevice | Change::FreeOnDevice);
        let heap = &mut self.heaps[usize::from(is_on_device)];
        heap.set_time(time_ns);
        match change {
            Change::Allocate | Change::AllocateOnDevice => {
                heap.allocate(tid, Allocation { address, bytes, weight, sequence, call_path })
            }
            Change::Free | Change::FreeOnDevice => heap.free(address, sequence),
            Change::Unmap if heap.unmap(address, bytes) => {
                _ = self.removals.insert(tid, sequence as u32)
            }
            Change::Unmap => {}
            Change::Remap if self.removals.remove(&tid) != Some(weight) => {
                _ = heap.unmap(address, bytes)
            }
            Change::Map | Change::Remap => heap.map(address, bytes, call_path),
            Change::Refuse => heap.refuse(bytes, call_path),
        }
    }

    /// An event that another depends on was in its ring before that one got its number. So it has come
    /// by the round after the one that has brought this or any higher number.
    fn end_round(&mut self, is_last: bool) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|it| it.event.sequence);
        let next =
            waiting.last().map_or(0, |it| it.event.sequence.saturating_add(1)).max(self.horizon);
        let horizon = std::mem::replace(&mut self.horizon, next);
        let count = waiting.partition_point(|it| is_last || it.event.sequence < horizon);
        waiting.drain(..count).for_each(|it| self.apply(it));
        for tid in std::mem::take(&mut self.ended_threads) {
            self.heaps[0].end_thread(tid);
            self.removals.remove(&tid);
        }
        self.waiting = waiting;
    }

    fn write_tracks(&mut self, log: &Log) {
        for (heap, metric) in self.heaps.iter_mut().zip([Metric::HeapBytes, Metric::GpuHeapBytes]) {
            let is_shown = self.is_first || heap.peak_bytes() >= MIN_TRACKED_BYTES;
            for (time_ns, bytes) in heap.take_track().into_iter().filter(|_| is_shown) {
                log.add((metric, self.pid), time_ns, bytes as f64, Series::default);
            }
        }
    }
}

#[derive(Default)]
pub struct Heaps {
    /// By their tickets.
    processes: FxHashMap<u64, Process>,
    count: u32,
    /// Those of the processes that have ended.
    unwritten: Vec<recording::Heap>,
}

impl Heaps {
    pub fn add(&mut self, (ticket, pid): (u64, u32), received: Received) {
        let process = self.processes.entry(ticket).or_insert_with(|| {
            self.count += 2;
            let heaps = [false, true].map(|it| Heap::new(self.count - 2 + u32::from(it), pid, it));
            let (waiting, removals, ended_threads) = Default::default();
            Process {
                pid,
                is_first: ticket == 0,
                heaps,
                waiting,
                horizon: 0,
                removals,
                ended_threads,
            }
        });
        process.waiting.push(received);
    }

    pub fn end_thread(&mut self, ticket: u64, tid: u32) {
        self.processes.get_mut(&ticket).into_iter().for_each(|it| _ = it.ended_threads.insert(tid));
    }

    /// For after every ring has been drained once.
    pub fn end_round(&mut self) {
        self.processes.values_mut().for_each(|it| it.end_round(false));
    }

    pub fn end_process(&mut self, ticket: u64, log: &Log) {
        let Some(mut process) = self.processes.remove(&ticket) else { return };
        process.end_round(true);
        process.heaps.iter_mut().for_each(Heap::end);
        process.write_tracks(log);
        self.unwritten.extend(process.heaps.iter_mut().filter_map(Heap::take_record));
    }

    pub fn write_tracks(&mut self, log: &Log) {
        self.processes.values_mut().for_each(|it| it.write_tracks(log));
    }

    /// Whether the recording would mislead, should the collector be killed now.
    pub fn are_urgent(&self) -> bool {
        !self.unwritten.is_empty()
            || self.processes.values().flat_map(|it| &it.heaps).any(Heap::has_grown)
    }

    pub fn take_records(&mut self) -> Vec<recording::Heap> {
        let running =
            self.processes.values_mut().flat_map(|it| &mut it.heaps).filter_map(Heap::take_record);
        self.unwritten.drain(..).chain(running).collect()
    }
}
