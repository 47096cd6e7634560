//! What tells of the sampled threads: perf, or the timer's library and `/proc`.

use std::time::Duration;

use rocsys_format::recording::{TriggerKind, stand_in};
use rustc_hash::FxHashMap;

use super::migration::Migration;
use super::perf::{Body, Record, Rings, SLOWING};
use super::plan::Plan;
use super::thread_event::{Source, ThreadEvent, ThreadEventKind};
use super::ticks::Ticks;
use super::timer::Supplement;
use crate::sys;

pub struct Perf {
    rings: Rings,
    supplement: Option<Supplement>,
    migration: Option<Migration>,
    /// The place of the trigger for CPU time, and its accounts.
    running: Option<(usize, Ticks)>,
    /// Those that came too late for the last round, since earlier ones might not have.
    records: Vec<Record>,
    /// The CPUs whose ring is full, each with the ticks that were missed since.
    full: FxHashMap<u32, u64>,
    /// perf knows nothing of time namespaces.
    clock_offset_ns: i64,
    /// How many of the plan's ticks one of perf's stands for.
    weight: u64,
}

impl Perf {
    pub fn new(rings: Rings, supplement: Option<Supplement>, plan: &Plan) -> Self {
        let running =
            plan.find(TriggerKind::Running).map(|(place, period)| (place, Ticks::new(period)));
        let clock_offset_ns = crate::procfs::clock_offset_ns();
        Self {
            migration: Migration::new(&rings),
            rings,
            supplement,
            running,
            records: Vec::new(),
            full: FxHashMap::default(),
            clock_offset_ns,
            weight: 1,
        }
    }

    /// The ticks that this record shows to have been missed, and then those that it leaves over.
    fn account(&mut self, &Record { time_ns, cpu, tid, ref body, .. }: &Record) -> [u64; 2] {
        let Some((place, ticks)) = &mut self.running else { return [0; 2] };
        match body {
            Body::Sample(snapshot) if snapshot.trigger == *place => {
                return [ticks.sample(cpu, tid, time_ns), 0];
            }
            Body::Left { .. } => return [ticks.leave(cpu, tid, time_ns), 0],
            Body::Ended => return [ticks.leave(cpu, tid, time_ns), ticks.forget(tid)],
            Body::Arrived => ticks.arrive(cpu, tid, time_ns),
            Body::RecordsLost(_) => ticks.lose_track(cpu),
            _ => {}
        }
        [0; 2]
    }
}

impl Source for Perf {
    fn wait(&mut self, timeout: Duration) {
        let supplement = self.supplement.as_ref();
        let has_rung = self.rings.wait(timeout, supplement.map(Supplement::doorbell));
        if let Some(supplement) = supplement.filter(|_| has_rung) {
            supplement.clear_doorbell();
        }
    }

    fn take(&mut self, _: u64, is_last: bool, thread_events: &mut Vec<ThreadEvent>) {
        // The round ends after the timer's last sample, whose stack may be in a library that is new.
        let timed = self.supplement.as_ref().map_or(Vec::new(), |it| it.take(is_last));
        let (now_ns, mut records) = (sys::monotonic_ns(), std::mem::take(&mut self.records));
        self.rings.drain(|record| {
            let time_ns = record.time_ns.saturating_add_signed(self.clock_offset_ns);
            records.push(Record { time_ns, ..record });
        });
        records.sort_by_key(|record| record.time_ns);
        let ready = records.partition_point(|record| record.time_ns <= now_ns);
        for record in records.drain(..ready) {
            self.migration.iter_mut().for_each(|it| it.observe(&record));
            let [missed, leftover] = self.account(&record).map(|ticks| ticks * self.weight);
            let Record { time_ns, cpu, pid, tid, body } = record;
            let overflowed = self.full.get_mut(&cpu).map(|count| *count += missed).is_some();
            let is_kernels = !overflowed && !self.rings.sees_kernel();
            let cause = if is_kernels { stand_in::KERNEL } else { stand_in::UNSAMPLED };
            let missed = (missed > 0).then_some(ThreadEventKind::Missed(missed, cause));
            let unseen = missed
                .into_iter()
                .chain((leftover > 0).then_some(ThreadEventKind::Leftover(leftover)));
            match body {
                Body::Full => _ = self.full.entry(cpu).or_default(),
                Body::Sample(_) => _ = self.full.remove(&cpu),
                _ => {}
            }
            let all = unseen.chain([ThreadEventKind::Seen(body)]);
            thread_events.extend(all.map(|what| ThreadEvent { time_ns, pid, tid, what }));
        }
        self.records = records;
        if let Some(migration) = self.migration.as_mut().filter(|_| !is_last) {
            migration.check(&mut self.rings, now_ns, thread_events);
        }
        thread_events.extend(
            timed.into_iter().map(|it| ThreadEvent { time_ns: it.time_ns.min(now_ns), ..it }),
        );
        if is_last {
            let what = ThreadEventKind::Seen(Body::SamplesLost(self.full.values().sum()));
            thread_events.push(ThreadEvent { time_ns: now_ns, pid: 0, tid: 0, what });
        }
    }

    fn slow_down(&mut self) {
        if self.rings.slow_down() {
            log::info!("no CPU is idle, so samples are now {SLOWING} times rarer");
            self.running.iter_mut().for_each(|(_, ticks)| ticks.lengthen(SLOWING));
            self.weight = SLOWING;
        }
    }

    fn counted_shares(&mut self) -> Option<Vec<f64>> {
        self.rings.counted_shares()
    }

    fn follows_mappings(&self) -> bool {
        true
    }

    fn expect_large_stacks(&self, outgrown: u32) {
        if let Some(supplement) = &self.supplement {
            supplement.expect_large_stacks(outgrown);
        }
    }
}
