//! The shares of calls and regions.

use std::collections::BTreeMap;

use rocsys_abi::fact::FactKind;
use rocsys_format::recording::ThreadUsage;
use rocsys_profile::table::{Cell, OVERHEAD_LABEL, Row, Table};
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;

use super::Basis;
use super::idle::{Awaits, Thread, Verdict, judge};
use crate::components::Source;
use crate::names::runtime_of;
use crate::programs::ThreadId;
use crate::replay::Profile;
use crate::run::Run;
use crate::window::Cut;

/// One thread of a process, through all the programs that the process ran.
#[derive(Default)]
struct Times {
    thread: Thread,
    program: u32,
    /// Without the cost of recording.
    span_ns: u64,
    overhead_ns: u64,
    /// The part of the span that is in no call.
    outside_ns: u64,
    is_openmp_worker: bool,
}

/// The whole of a recording's calls, and the time that is left out of it.
pub struct CallShares {
    pub basis: Basis,
    /// The part of each call path's time that is left out, for each process that has some.
    pub left_out: BTreeMap<u32, Table>,
}

/// What is known of the threads beside their calls.
struct Evidence<'a> {
    profile: &'a Profile,
    cut: Option<&'a Cut>,
    usages: FxHashMap<ThreadId, &'a ThreadUsage>,
    joins_ns: FxHashMap<ThreadId, u64>,
    /// Waits at barriers that have no region, and so lie outside their thread's calls.
    barriers_ns: FxHashMap<ThreadId, u64>,
    /// By label.
    categories: Vec<&'a str>,
    /// By label: whether such calls do not say that a thread's waits matter.
    is_incidental: Vec<bool>,
}

impl<'a> Evidence<'a> {
    fn of(run: &'a Run) -> Self {
        let profile = run.profile();
        let id = |program, tid| {
            Some(ThreadId { program, number: *profile.facts.threads.get(&(program, tid))? })
        };
        let (mut joins_ns, mut barriers_ns) = (FxHashMap::default(), FxHashMap::default());
        for (key, times) in profile.facts.sums() {
            let (sums, waiter) = match key.kind {
                FactKind::Join => (&mut joins_ns, Some(key.thread)),
                FactKind::BarrierOfOther => {
                    (&mut barriers_ns, id(key.thread.program, key.tag as u32))
                }
                _ => continue,
            };
            if let Some(waiter) = waiter {
                let sum: &mut u64 = sums.entry(waiter).or_default();
                *sum = sum.saturating_add(times.sum() as u64);
            }
        }
        let categories = profile.categories();
        let usages = run.tally.threads.iter().filter_map(|it| Some((id(it.program, it.tid)?, it)));
        let cut = run.sampled.cut.as_ref();
        let is_incidental = |it: &&str| {
            matches!(*it, "" | "python") || runtime_of(it).is_some_and(|it| it.is_incidental)
        };
        let is_incidental = categories.iter().map(is_incidental).collect();
        Self {
            profile,
            cut,
            usages: usages.collect(),
            joins_ns,
            barriers_ns,
            categories,
            is_incidental,
        }
    }

    fn times(&self, id: ThreadId) -> Times {
        let (profile, root) = (self.profile, &self.profile.threads[&id]);
        let end_ns = root.end_ns.max(profile.span_ns(id));
        let begin_ns = end_ns - profile.span_ns(id);
        let life = self.cut.map_or(begin_ns..end_ns, |cut| {
            begin_ns.max(cut.from_ns).min(end_ns)..end_ns.min(cut.to_ns)
        });
        let (pid, is_first) = (profile.programs[id.program].record.pid, id.number == 0);
        let mut thread = Thread { pid, is_first, life, ..Thread::default() };
        // The last poll says little about a thread that lived for much longer.
        let usage = self.usages.get(&id).filter(|it| it.read_ns > begin_ns.midpoint(end_ns));
        let [active_ns, runnable_ns] = usage.map_or([u64::MAX, 0], |it| {
            let stretch = (end_ns - begin_ns) as f64 / (it.read_ns - begin_ns) as f64;
            [it.active_ns, it.runnable_ns].map(|ns| (ns as f64 * stretch.max(1.0)) as u64)
        });
        thread.active_ns = active_ns.min(thread.span_ns());
        thread.runnable_ns = thread.active_ns.saturating_sub(active_ns.saturating_sub(runnable_ns));
        if self.joins_ns.get(&id).is_some_and(|&ns| ns > thread.blocked_ns() / 2) {
            thread.awaits = Awaits::Threads;
        } else if usage.is_some_and(|it| it.child_wait_ns > thread.blocked_ns() / 2) {
            thread.awaits = Awaits::Children;
        }
        let (mut inside_ns, mut outermost) = (0.0, None);
        for (node, _) in profile.tree.walk(root.node).skip(1) {
            let (category, cell) =
                (self.categories[profile.tree.label(node) as usize], &profile.tree[node]);
            inside_ns += cell.exclusive.sum();
            if cell.inclusive.count() > 0 {
                thread.is_essential |= !self.is_incidental[profile.tree.label(node) as usize];
                outermost = outermost.or(Some(category).filter(|it| !["pthread", ""].contains(it)));
            }
        }
        let span_ns = thread.span_ns().saturating_sub(root.overhead_ns);
        let inside_ns =
            (inside_ns as u64).saturating_add(self.barriers_ns.get(&id).copied().unwrap_or(0));
        Times {
            program: id.program,
            span_ns,
            overhead_ns: root.overhead_ns,
            outside_ns: span_ns.saturating_sub(inside_ns),
            is_openmp_worker: !is_first && outermost == Some("ompt") && !self.opens_regions(id),
            thread,
        }
    }

    /// Whether the thread's first call of OpenMP opens a parallel region, which no worker's does.
    fn opens_regions(&self, id: ThreadId) -> bool {
        let Profile { tree, threads, labels, .. } = self.profile;
        let called =
            tree.walk(threads[&id].node).skip(1).filter(|it| tree[it.0].inclusive.count() > 0);
        let mut called = called.map(|(node, _)| tree.label(node) as usize);
        let first = called.find(|&label| self.categories[label] == "ompt");
        first.is_some_and(|label| labels[label].starts_with("ompt_parallel"))
    }

    /// By process id and thread number. A launcher that makes no call would only dilute shares.
    fn threads(&self) -> BTreeMap<(u32, u32), Times> {
        let (profile, mut threads) = (self.profile, BTreeMap::<_, Times>::new());
        let has_any = profile.programs.all.iter().any(|program| program.has_calls);
        for (&id, root) in &profile.threads {
            let is_wanted = self.cut.is_none_or(|cut| cut.threads.contains(id.number))
                && (profile.programs[id.program].has_calls || !has_any);
            if is_wanted && profile.is_shown(id, root) {
                let times = self.times(id);
                let key = (times.thread.pid, id.number);
                let earlier = threads.remove(&key);
                threads.insert(key, earlier.into_iter().fold(times, Times::after));
            }
        }
        threads
    }
}

impl Times {
    /// Adds the thread that had the same number before an `exec`.
    fn after(mut self, earlier: Self) -> Self {
        if earlier.thread.span_ns() > self.thread.span_ns() {
            self.thread.awaits = earlier.thread.awaits;
        }
        self.thread.life.start = self.thread.life.start.saturating_sub(earlier.thread.span_ns());
        self.thread.active_ns = self.thread.active_ns.saturating_add(earlier.thread.active_ns);
        self.thread.runnable_ns =
            self.thread.runnable_ns.saturating_add(earlier.thread.runnable_ns);
        self.thread.is_essential |= earlier.thread.is_essential;
        self.span_ns = self.span_ns.saturating_add(earlier.span_ns);
        self.overhead_ns = self.overhead_ns.saturating_add(earlier.overhead_ns);
        self.outside_ns = self.outside_ns.saturating_add(earlier.outside_ns);
        self
    }
}

/// The part that is waiting, of each own time of a thread that mostly waits. Only a time that is
/// longer than all the thread's work must hold a wait, and the longest most likely does.
fn waits_in(own_ns: &[u64], thread: &Thread) -> Vec<u64> {
    let (active_ns, mut blocked_ns) = (thread.active_ns, thread.blocked_ns());
    let mut long = Vec::from_iter((0..own_ns.len()).filter(|&it| own_ns[it] > active_ns));
    long.dyn_sort_by_key(|&it| std::cmp::Reverse(own_ns[it]));
    let mut waits_ns = vec![0; own_ns.len()];
    for place in long {
        waits_ns[place] = match own_ns[place].saturating_sub(blocked_ns) {
            // The polls are too coarse to tell so little work from none.
            work_ns if work_ns < active_ns / 4 => own_ns[place],
            _ => blocked_ns,
        };
        blocked_ns = blocked_ns.saturating_sub(waits_ns[place]);
    }
    waits_ns
}

fn row_with(thread: u32, depth: usize, label: std::sync::Arc<str>, [own, total]: [u64; 2]) -> Row {
    let mut cell = Cell::default();
    if total > 0 {
        cell.exclusive.add(own as f64);
        cell.inclusive.add(total as f64);
    }
    Row::new(thread, depth, label, &[cell])
}

fn own_times(rows: &[Row]) -> Vec<u64> {
    let own_ns =
        |row: &Row| if row.is_overhead() { 0 } else { row.cells[0].exclusive.sum() as u64 };
    rows.iter().map(own_ns).collect()
}

/// The rows of one thread, with only these parts of their own times.
fn parts_of(rows: &[Row], own_ns: &[u64]) -> Vec<Row> {
    // For each depth, what has been taken from the rows there that have yet to meet their caller.
    let (mut below, mut parts) = (Vec::<u64>::new(), Vec::new());
    for (row, &own) in rows.iter().zip(own_ns).rev().filter(|it| !it.0.is_overhead()) {
        below.resize(below.len().max(row.depth + 2), 0);
        let total = own.saturating_add(std::mem::take(&mut below[row.depth + 1]));
        below[row.depth] = below[row.depth].saturating_add(total);
        let amounts = if row.has_values() { [own, total] } else { [0, 0] };
        parts.push(row_with(row.thread, row.depth, row.label.clone(), amounts));
    }
    parts.reverse();
    parts
}

impl CallShares {
    pub fn of(run: &Run) -> Self {
        let (profile, threads) = (run.profile(), Evidence::of(run).threads());
        let all = Vec::from_iter(threads.values().map(|it| it.thread.clone()));
        let verdicts = judge(&all, run.process.pid);
        let judged = Vec::from_iter(threads.iter().zip(verdicts));
        let (mut basis, mut left_out) = (Basis::default(), BTreeMap::new());
        for of_process in judged.chunk_by(|a, b| a.0.0.0 == b.0.0.0) {
            let pid = of_process[0].0.0.0;
            let has_idle = of_process.iter().any(|it| it.1 != Verdict::Works);
            let table = profile.programs.process(pid).filter(|_| has_idle);
            let table = table.map(|process| profile.calls_of(Source::Clock, process));
            let (all_rows, mut rows) = (table.as_ref().map_or(&[][..], Table::rows), Vec::new());
            for &((&(_, number), times), verdict) in of_process {
                let own = &all_rows[all_rows.partition_point(|it| it.thread < number)..];
                let own = &own[..own.partition_point(|it| it.thread == number)];
                let program = &profile.programs[times.program].record.name;
                rows.extend(basis.add_thread(times, verdict, own, program));
                rows.push(row_with(number, 0, OVERHEAD_LABEL.into(), [times.overhead_ns; 2]));
            }
            let table = Table::new(profile.components.description(Source::Clock), rows);
            left_out.extend((!table.rows().is_empty()).then_some((pid, table)));
        }
        Self { basis, left_out }
    }
}

impl Basis {
    /// Returns the parts of the thread's rows that are left out.
    fn add_thread(
        &mut self,
        times: &Times,
        verdict: Verdict,
        rows: &[Row],
        program: &str,
    ) -> Vec<Row> {
        let (parts, idle_ns) = match verdict {
            Verdict::Works => (Vec::new(), 0),
            Verdict::Idles => (parts_of(rows, &own_times(rows)), times.span_ns),
            Verdict::Waits => {
                let own_ns = [own_times(rows), vec![times.outside_ns]].concat();
                let waits_ns = waits_in(&own_ns, &times.thread);
                let (outside_ns, parts) = (waits_ns[rows.len()], parts_of(rows, &waits_ns));
                let inside_ns: f64 = parts.iter().map(|it| it.cells[0].exclusive.sum()).sum();
                (parts, outside_ns.saturating_add(inside_ns as u64).min(times.span_ns))
            }
        };
        let between_regions = if times.is_openmp_worker { times.outside_ns } else { 0 };
        let whole = times.span_ns.saturating_sub(idle_ns).saturating_sub(between_regions);
        let idle_threads = (idle_ns > 0).then(|| (program.to_owned(), 1)).into_iter().collect();
        let (threads, overhead) = (u64::from(whole > 0), times.overhead_ns);
        self.add(Self { whole, threads, idle: idle_ns, idle_threads, between_regions, overhead });
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_blocks_briefly_is_not_taken_for_the_wait() {
        let thread = Thread { life: 0..1000, active_ns: 200, ..Thread::default() };
        assert_eq!(waits_in(&[210, 785, 5], &thread), [15, 785, 0]);
        assert_eq!(waits_in(&[300, 190, 510], &thread), [300, 0, 510]);
    }
}
