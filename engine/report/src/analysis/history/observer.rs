//! Gathers the samples and the waits of a history, as the events come.

use std::ops::Range;

use rocsys_abi::fact::{ANY, Fact, FactKind, work};
use rocsys_abi::gpu::Work;
use rocsys_format::recording::TriggerKind;
use rocsys_profile::NodeId;
use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::frames::{Stacks, State};
use super::reservoir::{Reservoir, Sample};
use super::thread::Thread;
use super::waits::{ANY_THREAD, MIN_WAIT_NS, OWN_MEMBER, Wait, kind};
use crate::analysis::Analysis;
use crate::analysis::gpu::busy::Busy;
use crate::analysis::spread::RankOrThread;
use crate::event::{Event, TICK_BITS};
use crate::external::Sorter;
use crate::names::Role;
use crate::output::spill_directory;
use crate::programs::ThreadId;
use crate::run::Run;
use crate::sampled::Span;

/// What a thread's next calls mean depends on these.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The ends of its last parallel region or implicit task, and of its last explicit task.
    pub region_end_ns: u64,
    task_end_ns: u64,
    /// When it last opened a region, and last reached a barrier.
    opening_ns: u64,
    arrival_ns: u64,
}

#[derive(Default)]
pub struct Observer {
    pub(super) threads: Vec<Thread>,
    pub(super) progress: Vec<Progress>,
    /// By the ids of the process and the thread.
    pub(super) numbers: FxHashMap<(u32, u32), u32>,
    /// Of the sampler, of the ticks of traced calls, and of devices.
    pub(super) samples: Reservoir,
    pub(super) ticks: Reservoir,
    pub(super) works: Reservoir,
    /// The call paths of the ticks.
    pub(super) nodes: Vec<NodeId>,
    node_numbers: FxHashMap<NodeId, u32>,
    pub(super) stacks: Stacks,
    blocking_stacks: FxHashMap<u32, Option<Activity>>,
    /// By their ends, and with the arrivals that tell when they could have ended.
    pub(super) waits: Option<Sorter<Wait>>,
    /// The id of the thread for which each has waited in the call that is about to end.
    peers: FxHashMap<ThreadId, u32>,
    /// By process and device: its thread, its work, and the end of the last.
    devices: FxHashMap<(u32, u32), (u32, Busy, u64)>,
    /// The thread of each process that has last launched work.
    pub(super) launchers: FxHashMap<u32, ThreadId>,
    has_tasks: bool,
    /// The waits of libgomp's workers at the ends of regions, of which only the lengths are known.
    pub(super) untimed_waits_ns: u64,
    pub(super) finalize_ns: Option<u64>,
}

/// Whether the samples tell where the time goes. Otherwise the traced calls do.
pub fn is_sampled(run: &Run) -> bool {
    let sampling = &run.sampled.sampling;
    !sampling.is_for_lines && sampling.triggers.iter().any(|it| it.kind() == TriggerKind::Running)
}

fn wait(thread: u32, kind: u32, times_ns: Range<u64>, cause: u32) -> Wait {
    let (begin_ns, end_ns) = (times_ns.start, times_ns.end);
    Wait { order: end_ns, begin_ns, end_ns, thread, kind, cause: [OWN_MEMBER, cause] }
}

impl Observer {
    fn add_thread(&mut self, thread: Thread) -> u32 {
        self.threads.push(Thread { life: Range { start: u64::MAX, end: 0 }, ..thread });
        self.progress.push(Progress::default());
        self.threads.len() as u32 - 1
    }

    pub(super) fn thread(&mut self, pid: u32, tid: u32) -> u32 {
        self.numbers.get(&(pid, tid)).copied().unwrap_or_else(|| {
            let who = RankOrThread { tid: Some(tid), ..RankOrThread::default() };
            let number = self.add_thread(Thread { pid, who, ..Thread::default() });
            *self.numbers.entry((pid, tid)).or_insert(number)
        })
    }

    fn traced_thread(&mut self, id: ThreadId, tid: u32, run: &Run) -> u32 {
        let pid = run.profile().programs[id.program].record.pid;
        self.thread(pid, if id.number == 0 { pid } else { tid })
    }

    fn note_life(&mut self, thread: u32, from_ns: u64, to_ns: u64) {
        let life = &mut self.threads[thread as usize].life;
        *life = life.start.min(from_ns)..life.end.max(to_ns);
    }

    fn add_wait(&mut self, wait: Wait, run: &Run) {
        if wait.ns() >= MIN_WAIT_NS || wait.kind >= kind::SERIAL {
            self.waits.get_or_insert_with(|| Sorter::new(spill_directory(&run.path))).push(wait);
        }
    }

    fn add_span(&mut self, &Span { key, tally, end_ns, is_fault, wait_ns }: &Span, run: &Run) {
        let (sampled, period_ns) = (&run.sampled, tally.ns / tally.count.max(1));
        let state = match sampled.kind(key) {
            TriggerKind::Running if is_fault => State::InFault,
            TriggerKind::Running => State::Running,
            TriggerKind::Waiting => State::Blocked,
            TriggerKind::Overflow | TriggerKind::Counter => return,
        };
        let record = &sampled.threads[key.thread as usize];
        let (thread, to_ns) = (self.thread(record.pid, record.tid), end_ns.saturating_sub(1));
        let from_ns = match state {
            State::Blocked => end_ns.saturating_sub(wait_ns.unwrap_or(tally.ns)).min(to_ns),
            _ => to_ns.saturating_sub(tally.ns - period_ns),
        };
        self.note_life(thread, end_ns.saturating_sub(wait_ns.unwrap_or(tally.ns)), end_ns);
        let (site, activity, is_blocked) =
            (key.stack, state as u32, u32::from(state == State::Blocked));
        let sample = Sample { from_ns, to_ns, ns: tally.ns, thread, site, activity, is_blocked };
        self.samples.add(sample);
        if state == State::Blocked {
            let activity = *self
                .blocking_stacks
                .entry(site)
                .or_insert_with(|| self.stacks.activity(sampled, site));
            let kind = match activity {
                Some(Activity::Waiting) => kind::SAMPLED,
                Some(Activity::Lock) => kind::LOCK,
                _ => return,
            };
            self.add_wait(wait(thread, kind, from_ns..end_ns, ANY_THREAD), run);
        }
    }

    fn add_tick(&mut self, thread: u32, node: NodeId, times_ns: &Range<u64>) {
        let (start, end, tick_ns) = (times_ns.start, times_ns.end, 1 << TICK_BITS);
        let site = *self.node_numbers.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() as u32 - 1
        });
        // A brief stretch stands for all those of its tick.
        let (from_ns, to_ns, ns) = match end - start < tick_ns {
            true => (start.midpoint(end), start.midpoint(end), tick_ns),
            false => (start, end, end - start),
        };
        self.ticks.add(Sample { from_ns, to_ns, ns, thread, site, activity: 0, is_blocked: 0 });
    }

    fn add_fact(&mut self, id: ThreadId, fact: &Fact, run: &Run) {
        let profile = run.profile();
        let is_own =
            || profile.facts.threads.get(&(id.program, fact.tag as u32)) == Some(&id.number);
        match fact.kind {
            FactKind::BarrierOfOther if !is_own() => {
                let ns = Some(fact.amount).filter(|&ns| ns >= MIN_WAIT_NS).unwrap_or(0);
                self.untimed_waits_ns = self.untimed_waits_ns.saturating_add(ns);
            }
            FactKind::Barrier | FactKind::BarrierOfOther | FactKind::Lock | FactKind::Join
                if fact.peer != ANY =>
            {
                self.peers.insert(id, fact.peer as u32);
            }
            FactKind::Launch => {
                _ = self.launchers.insert(profile.programs[id.program].record.pid, id)
            }
            _ => {}
        }
    }

    fn add_call(
        &mut self,
        thread: u32,
        role: Role,
        times_ns: Range<u64>,
        peer: Option<u32>,
        run: &Run,
    ) {
        let (Range { start, end }, pid) = (times_ns.clone(), self.threads[thread as usize].pid);
        let (peer, mut progress) =
            (peer.map(|tid| self.thread(pid, tid)), self.progress[thread as usize]);
        self.threads[thread as usize].is_of_openmp |=
            matches!(role, Role::Parallel | Role::ImplicitTask);
        // What follows its last like event closely can have kept nobody waiting.
        let is_apart = |last_ns: &mut u64, time_ns: u64| {
            time_ns.saturating_sub(std::mem::replace(last_ns, time_ns)) >= MIN_WAIT_NS
        };
        let add = |kind, times_ns, cause: Option<u32>, this: &mut Self| {
            this.add_wait(wait(thread, kind, times_ns, cause.unwrap_or(ANY_THREAD)), run)
        };
        match role {
            Role::Parallel => {
                if is_apart(&mut progress.opening_ns, start) {
                    add(kind::SERIAL, progress.region_end_ns..start, None, self);
                }
                (progress.region_end_ns, self.threads[thread as usize].opens_regions) = (end, true);
            }
            Role::ImplicitTask => {
                add(
                    kind::FORK,
                    std::mem::replace(&mut progress.region_end_ns, end)..start,
                    None,
                    self,
                );
                if is_apart(&mut progress.arrival_ns, end) {
                    add(kind::ARRIVAL, end..end, None, self);
                }
            }
            Role::Task => (progress.task_end_ns, self.has_tasks) = (end, true),
            // With tasks, the last to arrive need not be the last to work.
            Role::TaskWait | Role::Barrier if self.has_tasks => {
                add(kind::BARRIER, start.max(progress.task_end_ns)..end, None, self)
            }
            Role::TaskWait | Role::Barrier => {
                if is_apart(&mut progress.arrival_ns, start) && peer.is_none() {
                    add(kind::ARRIVAL, start..start, None, self);
                } else if peer.is_some() {
                    add(kind::BARRIER, times_ns, peer, self);
                }
            }
            Role::Lock if peer.is_some() => add(kind::LOCK, times_ns, peer, self),
            Role::Lock => {}
            Role::Join => add(kind::JOIN, times_ns, peer, self),
            Role::Synchronise => add(kind::DEVICE, times_ns, None, self),
            Role::Finalize => _ = self.finalize_ns.get_or_insert(start),
        }
        self.progress[thread as usize] = progress;
    }

    fn add_gaps(&mut self, thread: u32, gaps: Vec<Range<u64>>, run: &Run) {
        for gap in gaps.into_iter().filter(|it| it.end - it.start >= MIN_WAIT_NS) {
            self.add_wait(wait(thread, kind::ARRIVAL, gap.start..gap.start, ANY_THREAD), run);
            self.add_wait(wait(thread, kind::LAUNCH, gap, ANY_THREAD), run);
        }
    }

    fn add_work(&mut self, pid: u32, work: &Work, run: &Run) {
        if !self.devices.contains_key(&(pid, work.device)) {
            let thread =
                self.add_thread(Thread { pid, device: Some(work.device), ..Thread::default() });
            self.devices.insert((pid, work.device), (thread, Busy::default(), 0));
        }
        let ((thread, busy, last_end_ns), mut gaps) =
            (self.devices.entry((pid, work.device)).or_default(), Vec::new());
        busy.add(work.begin_ns, work.end_ns, |from_ns, to_ns| gaps.push(from_ns..to_ns));
        // Work that overlaps the last has only the rest of its time.
        let from_ns = Some(*last_end_ns)
            .filter(|it| (work.begin_ns..=work.end_ns).contains(it))
            .unwrap_or(work.begin_ns);
        let (thread, to_ns) = (*thread, work.end_ns);
        *last_end_ns = to_ns;
        let activity =
            if work.kind == work::COPY { Activity::GpuCopy } else { Activity::Gpu } as u32;
        let sample = Sample {
            from_ns,
            to_ns,
            ns: to_ns - from_ns,
            thread,
            site: work.name,
            activity,
            is_blocked: 0,
        };
        self.works.add(sample);
        self.note_life(thread, work.begin_ns, to_ns);
        self.add_gaps(thread, gaps, run);
    }

    fn end_devices(&mut self, run: &Run) {
        for (thread, mut busy, _) in std::mem::take(&mut self.devices).into_values() {
            let life = self.threads[thread as usize].life.clone();
            let mut gaps = vec![0..life.start, life.end..u64::MAX];
            busy.settle(0, |from_ns, to_ns| gaps.push(from_ns..to_ns));
            self.threads[thread as usize].usage_ns = Some([busy.busy_ns, 0]);
            self.add_gaps(thread, gaps, run);
        }
    }
}

impl Analysis for Observer {
    #[inline]
    fn observe(&mut self, event: &Event, run: &Run) {
        match *event {
            Event::Fact { thread, ref fact, .. } => self.add_fact(thread, fact, run),
            Event::RuntimeCall { thread: id, tid, role, ref times_ns } => {
                let (thread, peer) = (self.traced_thread(id, tid, run), self.peers.remove(&id));
                self.add_call(thread, role, times_ns.clone(), peer, run);
            }
            Event::Ticks { thread, tid, ref ticks } if !is_sampled(run) => {
                let thread = self.traced_thread(thread, tid, run);
                ticks.iter().for_each(|(node, times_ns)| self.add_tick(thread, *node, times_ns));
            }
            Event::Samples(ref spans) if is_sampled(run) => {
                spans.iter().for_each(|it| self.add_span(it, run))
            }
            Event::Work { program, ref work } if work.occupies_device() => {
                self.add_work(run.profile().programs[program].record.pid, work, run)
            }
            Event::End => self.end_devices(run),
            _ => {}
        }
    }
}
