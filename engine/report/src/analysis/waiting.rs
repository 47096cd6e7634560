//! How long threads and ranks waited, and for whom.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use rocsys_abi::fact::{ANY, FactKind};
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::spread::RankOrThread;
use super::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::names::{Role, starts_or_ends, waits_for_ranks};
use crate::run::Run;
use crate::shares::percent;
use crate::units::duration;

/// Of those who waited for one rank or thread, so many are named.
const MAX_WAITERS: usize = 8;
const ROWS: usize = 5;

/// Where time was spent waiting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Mpi,
    /// In another runtime by which ranks communicate.
    Communication,
    Barriers,
    Locks,
    Joins,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    LateSender,
    LateReceiver,
    Collective,
    Barrier,
    Lock,
    Join,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Waiter {
    who: RankOrThread,
    ns: u64,
}

/// The waits that one rank or thread caused in one way.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blame {
    pub cause: Cause,
    pub who: RankOrThread,
    pub ns: u64,
    /// The longest first.
    waiters: Vec<Waiter>,
}

/// The time of waits, by their cause and who was waited for.
#[derive(Default)]
pub struct Waits(BTreeMap<(Cause, RankOrThread), Blame>);

impl Waits {
    /// For all the time that one waited for another in one way.
    pub fn add(&mut self, cause: Cause, who: RankOrThread, waiter: RankOrThread, ns: u64) {
        let blame =
            self.0.entry((cause, who)).or_insert(Blame { cause, who, ns: 0, waiters: Vec::new() });
        blame.ns = blame.ns.saturating_add(ns);
        let place =
            blame.waiters.partition_point(|it| (Reverse(it.ns), it.who) < (Reverse(ns), waiter));
        blame.waiters.insert(place, Waiter { who: waiter, ns });
        blame.waiters.truncate(MAX_WAITERS);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Waiting {
    /// All the time in such calls.
    #[serde(rename = "in")]
    pub places: BTreeMap<Place, u64>,
    /// The part of it for which the cause is known, the longest first.
    #[serde(rename = "for")]
    pub blames: Vec<Blame>,
    /// The time that starting and ending MPI took, which is not among the time in it.
    pub mpi_start_and_end_ns: u64,
    /// The part of `places` in which threads idled while others worked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    left_out: BTreeMap<Place, u64>,
}

fn place_of(Totals { name, category, .. }: &Totals) -> Option<Place> {
    match Role::of(category, name) {
        _ if starts_or_ends(category, name) => None,
        _ if category == "mpi" => Some(Place::Mpi),
        _ if waits_for_ranks(category) => Some(Place::Communication),
        Some(Role::Join) => Some(Place::Joins),
        Some(Role::Barrier) => Some(Place::Barriers),
        Some(Role::Lock) => Some(Place::Locks),
        _ => None,
    }
}

fn with_share(ns: u64, thread_ns: u64) -> String {
    format!("{} ({:.1}%)", duration(ns), percent(ns as f64, thread_ns as f64))
}

impl Waiting {
    fn spend(&mut self, place: Place, ns: u64) {
        let sum = self.places.entry(place).or_default();
        *sum = sum.saturating_add(ns);
    }

    fn leave_out(&mut self, place: Place, ns: u64) {
        if ns > 0 {
            let sum = self.left_out.entry(place).or_default();
            *sum = sum.saturating_add(ns);
        }
    }

    fn start_or_end_mpi(&mut self, ns: u64) {
        self.mpi_start_and_end_ns = self.mpi_start_and_end_ns.saturating_add(ns);
    }

    pub fn blame(&mut self, waits: Waits) {
        self.blames.extend(waits.0.into_values());
        self.blames.dyn_sort_by_key(|blame| Reverse(blame.ns));
    }

    /// Those that matter among threads that ran for so long.
    fn notable(&self, thread_ns: u64) -> impl Iterator<Item = &Blame> {
        self.blames.iter().filter(move |blame| blame.ns > thread_ns / 200)
    }

    /// The time in MPI between its start and its end, with its share of `thread_ns`.
    pub fn in_mpi(&self, thread_ns: u64) -> Option<String> {
        self.places.get(&Place::Mpi).map(|&ns| with_share(ns, thread_ns))
    }

    /// The time of starting and ending MPI, with its share of `thread_ns`.
    pub fn mpi_start_and_end(&self, thread_ns: u64) -> Option<String> {
        (self.mpi_start_and_end_ns > 0).then(|| with_share(self.mpi_start_and_end_ns, thread_ns))
    }

    /// The waits that have a share of `thread_ns`.
    fn line(&self, thread_ns: u64) -> Option<String> {
        let part = |(place, &ns): (&Place, &u64)| {
            let ns = ns.saturating_sub(self.left_out.get(place).copied().unwrap_or(0));
            let place = match place {
                Place::Mpi => "in MPI",
                Place::Communication => "in communication",
                Place::Barriers => "at barriers",
                Place::Locks => "for locks",
                Place::Joins => "in joins",
            };
            let share = percent(ns as f64, thread_ns as f64);
            (ns > thread_ns / 2000).then(|| format!("{} {place} ({share:.1}%)", duration(ns)))
        };
        let parts = Vec::from_iter(self.places.iter().filter_map(part));
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// Names the thread for which the others waited most at barriers, if that matters.
    fn imbalance(&self, thread_ns: u64) -> Option<String> {
        let first = self.notable(thread_ns).find(|blame| blame.cause == Cause::Barrier)?;
        let of_barriers = self
            .blames
            .iter()
            .filter(|it| it.cause == Cause::Barrier && it.who.rank == first.who.rank);
        let all_ns = of_barriers.map(|it| it.ns).fold(0, u64::saturating_add);
        let share = 100.0 * first.ns as f64 / all_ns as f64;
        let is_one_sided = share >= 60.0 && first.ns > thread_ns / 50;
        is_one_sided.then(|| {
            format!(
                "{} kept the others waiting at barriers for {} ({share:.0}% of their waits)",
                first.who,
                duration(first.ns)
            )
        })
    }
}

impl Analysis for Waiting {
    /// The waits of ranks are known only to a merge, which adds them with [`Waiting::blame`].
    fn finish(&mut self, run: &Run, functions: &[Totals]) {
        let (profile, main, mut sums) =
            (run.profile(), &run.process, FxHashMap::<_, u64>::default());
        for function in functions {
            match place_of(function) {
                // The functions of the MPI library itself may be traced too.
                Some(Place::Mpi) => self.spend(Place::Mpi, function.total_ns),
                Some(place) => {
                    self.spend(place, function.self_ns);
                    self.leave_out(place, function.share.left_out_self);
                }
                None if function.category == "mpi" => self.start_or_end_mpi(function.total_ns),
                None => {}
            }
        }
        for (key, times) in profile.facts.sums() {
            let (program, ns) = (key.thread.program, times.sum() as u64);
            let teller =
                RankOrThread::thread(main, profile.programs[program].record.pid, key.thread.number);
            let by_tid = |tid: i32| match profile.facts.threads.get(&(program, tid as u32)) {
                Some(&number) => RankOrThread { thread: Some(number), ..teller },
                None => RankOrThread {
                    thread: None,
                    tid: Some(tid as u32).filter(|_| tid != ANY),
                    ..teller
                },
            };
            let (cause, waiter) = match key.kind {
                FactKind::Barrier => (Cause::Barrier, teller),
                FactKind::BarrierOfOther => (Cause::Barrier, by_tid(key.tag)),
                FactKind::Lock => (Cause::Lock, teller),
                FactKind::Join => (Cause::Join, teller),
                _ => continue,
            };
            // That thread has no region for its wait.
            if waiter != teller {
                self.spend(Place::Barriers, ns);
            }
            let sum = sums.entry((cause, by_tid(key.peer), waiter)).or_default();
            *sum = sum.saturating_add(ns);
        }
        let mut waits = Waits::default();
        sums.into_iter().for_each(|((cause, who, waiter), ns)| waits.add(cause, who, waiter, ns));
        self.blame(waits);
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        other.places.into_iter().for_each(|(place, ns)| self.spend(place, ns));
        other.left_out.into_iter().for_each(|(place, ns)| self.leave_out(place, ns));
        self.start_or_end_mpi(other.mpi_start_and_end_ns);
        self.blames.extend(other.blames);
    }

    fn write_tables(&self, output: &mut Formatter<'_>, context: &Context) -> fmt::Result {
        let rows =
            Vec::from_iter(self.notable(context.whole_ns).take(ROWS).filter(|_| context.has_calls));
        let width = rows.iter().map(|row| row.who.to_string().len()).max().unwrap_or(0).max(10);
        if !rows.is_empty() {
            writeln!(
                output,
                "\n{:>10}  {:<width$}  {:<22}  Waited longest",
                "Time", "Waited for", "As"
            )?;
        }
        for Blame { cause, who, ns, waiters } in rows {
            let role = match cause {
                Cause::LateSender => "a late sender",
                Cause::LateReceiver => "a late receiver",
                Cause::Collective => "late for a collective",
                Cause::Barrier => "late for a barrier",
                Cause::Lock => "the holder of a lock",
                Cause::Join => "a thread to be joined",
            };
            let longest = waiters.first().map(|it| format!("{} ({})", it.who, duration(it.ns)));
            writeln!(
                output,
                "{:>10}  {who:<width$}  {role:<22}  {}",
                duration(*ns),
                longest.unwrap_or_default()
            )?;
        }
        Ok(())
    }

    fn lines(&self, context: &Context) -> Vec<(&'static str, String)> {
        let thread_ns = context.recorded_ns;
        let start_up =
            |time| format!("{time} to start and end MPI, which is not counted as time in MPI");
        let lines = [
            ("Waited", self.line(thread_ns).filter(|_| context.has_calls)),
            ("Start-up", self.mpi_start_and_end(thread_ns).map(start_up)),
            ("Imbalance", context.rank_imbalance.clone()),
            ("Imbalance", self.imbalance(thread_ns)),
        ];
        lines.into_iter().filter_map(|(heading, line)| Some((heading, line?))).collect()
    }
}
