//! Follows the chain of causes back from the end of a run: along a thread until it has waited, and
//! on along the thread that it has waited for.

use std::collections::hash_map::Entry;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use crate::analysis::history::Outline;
use crate::analysis::history::waits::{ANY_THREAD, OWN_MEMBER, WaitTable, kind};
use crate::external::{Sorter, TableWriter};
use crate::facts::log::MAX_GAP_NS;

/// The tables of so many members are open at once.
const MAX_OPEN: usize = 64;

/// A stretch of one thread that lies on the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Segment {
    pub member: u32,
    pub thread: u32,
    pub from_ns: u64,
    pub to_ns: u64,
    /// From these times on, a later part of the path waited for a message, and for a lock.
    pub late_from_ns: u64,
    pub locked_from_ns: u64,
}

/// All times are on one clock.
pub struct Search<'a> {
    pub members: &'a [Outline],
    /// The one member to which the path keeps, if what the members wait for is mostly unknown.
    pub only_member: Option<u32>,
    pub open: &'a dyn Fn(u32) -> io::Result<WaitTable>,
}

/// From the earliest start to the latest end.
pub fn extent(members: &[Outline]) -> Range<u64> {
    let all = || members.iter().map(|it| &it.times_ns);
    all().map(|it| it.start).min().unwrap_or(0)..all().map(|it| it.end).max().unwrap_or(0)
}

/// The member that has lost the least time, in MPI or by ending before the others.
pub fn busiest(members: &[Outline]) -> u32 {
    let end_ns = extent(members).end;
    let lost_ns = |it: &Outline| it.mpi_ns.saturating_add(end_ns - it.times_ns.end);
    (0..).zip(members).min_by_key(|it| lost_ns(it.1)).map_or(0, |it| it.0)
}

impl Search<'_> {
    /// The segments come from the last to the first.
    fn walk(&self, mut visit: impl FnMut(Segment)) -> io::Result<()> {
        let last = (0..).zip(self.members).max_by_key(|it| it.1.times_ns.end).map_or(0, |it| it.0);
        let member = self.only_member.unwrap_or(last);
        let Outline { first_thread: thread, ref times_ns, .. } = self.members[member as usize];
        let (late_from_ns, locked_from_ns) = (u64::MAX, u64::MAX);
        let mut at = Segment {
            member,
            thread,
            from_ns: 0,
            to_ns: times_ns.end,
            late_from_ns,
            locked_from_ns,
        };
        // The threads that the path has passed at this very moment, to which it must not come back.
        let (mut passed, mut tables, mut before_ns) = (Vec::new(), FxHashMap::default(), at.to_ns);
        // When the wait for this thread began, if that was in an exchange.
        let mut exchange_ns = None;
        loop {
            if tables.len() > MAX_OPEN {
                tables.clear();
            }
            let table = match tables.entry(at.member) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(vacant) => vacant.insert((self.open)(at.member)?),
            };
            let start_ns = self.members[at.member as usize].times_ns.start;
            let wait = table.last_before(at.thread, before_ns)?.filter(|it| it.end_ns > start_ns);
            let Some(wait) = wait else {
                visit(Segment { from_ns: start_ns.min(at.to_ns), ..at });
                return Ok(());
            };
            let member = if wait.cause[0] == OWN_MEMBER { at.member } else { wait.cause[0] };
            let Some(outline) = self.members.get(member as usize) else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            let thread =
                if wait.cause[1] == ANY_THREAD { outline.mpi_thread } else { wait.cause[1] };
            if wait.end_ns < at.to_ns {
                passed.clear();
            }
            passed.push((at.member, at.thread));
            if passed.contains(&(member, thread)) || self.only_member.is_some_and(|it| it != member)
            {
                before_ns = wait.begin_ns;
                continue;
            }
            before_ns = wait.end_ns.min(at.to_ns);
            // If this rank could only start when the other had sent, they take turns. Otherwise
            // both have worked, and the exchange is like a barrier.
            if let Some(ns) = exchange_ns.filter(|&ns| before_ns.saturating_add(MAX_GAP_NS) >= ns) {
                at.late_from_ns = at.late_from_ns.min(ns);
            }
            exchange_ns = (wait.kind == kind::EXCHANGE).then_some(wait.begin_ns);
            visit(Segment { from_ns: before_ns, ..at });
            match wait.kind {
                kind::LATE_SENDER | kind::LATE_RECEIVER => {
                    at.late_from_ns = at.late_from_ns.min(wait.begin_ns)
                }
                kind::LOCK => at.locked_from_ns = at.locked_from_ns.min(wait.begin_ns),
                _ => {}
            }
            // A wait that began after this moment tells nothing of earlier ones.
            for from_ns in [&mut at.late_from_ns, &mut at.locked_from_ns]
                .into_iter()
                .filter(|it| **it >= before_ns)
            {
                *from_ns = u64::MAX;
            }
            at = Segment { member, thread, to_ns: before_ns, ..at };
        }
    }

    /// Writes a section for each member, with its segments by thread and time.
    pub fn write(&self, directory: PathBuf, table: &mut TableWriter<impl Write>) -> io::Result<()> {
        let mut segments = Sorter::new(directory);
        self.walk(|it| {
            if it.from_ns < it.to_ns {
                segments.push(it)
            }
        })?;
        segments.finish()?.try_for_each(|it| it.and_then(|it| table.push(it.member.into(), &it)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The thread, the start and the end of each segment, in milliseconds.
    fn path(waits: &[(u32, [u64; 2], u32, u32)]) -> Vec<(u32, u64, u64)> {
        const MS: u64 = 1_000_000;
        let members = &[Outline { times_ns: 0..100 * MS, ..Outline::default() }];
        let open = |_| {
            Ok(WaitTable::of(waits.iter().map(|it| (it.0, it.1.map(|ms| ms * MS), it.2, it.3))))
        };
        let mut path = Vec::new();
        let search = Search { members, only_member: None, open: &open };
        search.walk(|it| path.insert(0, (it.thread, it.from_ns / MS, it.to_ns / MS))).unwrap();
        path.retain(|it| it.1 < it.2);
        path
    }

    #[test]
    fn the_path_goes_to_whoever_was_late() {
        let waits = [
            (1, [0, 10], kind::BIRTH, 0),
            (0, [20, 40], kind::BARRIER, 1),
            (1, [50, 70], kind::BARRIER, 0),
            (0, [75, 90], kind::JOIN, 1),
        ];
        assert_eq!(path(&waits), [(0, 0, 10), (1, 10, 40), (0, 40, 70), (1, 70, 90), (0, 90, 100)]);
    }

    #[test]
    fn a_rank_that_ends_early_is_not_the_busiest() {
        let rank = |end_ns, mpi_ns| Outline { times_ns: 0..end_ns, mpi_ns, ..Outline::default() };
        assert_eq!(busiest(&[rank(15, 0), rank(560, 80)]), 1);
        assert_eq!(busiest(&[rank(555, 0), rank(560, 80)]), 0);
    }

    #[test]
    fn threads_that_seem_to_wait_for_each_other_do_not_hold_it_up() {
        let waits = [(0, [20, 60], kind::SAMPLED, 1), (1, [30, 80], kind::SAMPLED, 0)];
        assert_eq!(path(&waits), [(1, 0, 60), (0, 60, 100)]);
    }
}
