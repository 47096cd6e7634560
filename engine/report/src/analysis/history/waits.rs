//! Each time that a thread waited for another. They are too many for memory, so they are kept in
//! a table that finds them by their times.

use std::io::{self, Write};

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use crate::external::{Sorter, Table, TableWriter};

/// A shorter wait is the runtime's own cost, and no other thread's fault.
pub const MIN_WAIT_NS: u64 = 10_000;
/// In place of a thread: one that is not known yet, or in another member the one that calls MPI.
pub const ANY_THREAD: u32 = u32::MAX;
/// In place of a member of a job: the one that has the wait.
pub const OWN_MEMBER: u32 = u32::MAX;
/// Later threads of a recording have no waits.
const MAX_THREADS: u32 = 1 << 17;
/// The waits in one section of a table, whose key has their track and the high bits of their start.
const BLOCK: usize = 256;
const TIME_BITS: u32 = 46;
const DROPPED_BITS: u32 = 14;

/// The values of [`Wait::kind`].
pub mod kind {
    pub const BARRIER: u32 = 0;
    pub const LOCK: u32 = 1;
    pub const JOIN: u32 = 2;
    /// A worker of OpenMP waited for its next region.
    pub const FORK: u32 = 3;
    /// The thread did not exist yet.
    pub const BIRTH: u32 = 4;
    /// Only samples tell of it, as of one for a condition or a child process.
    pub const SAMPLED: u32 = 5;
    pub const DEVICE: u32 = 6;
    /// A device waited for work.
    pub const LAUNCH: u32 = 7;
    pub const LATE_SENDER: u32 = 8;
    pub const LATE_RECEIVER: u32 = 9;
    pub const COLLECTIVE: u32 = 10;
    /// For a late sender, after the rank had sent a message itself.
    pub const EXCHANGE: u32 = 11;
    /// No wait: the thread was outside the parallel regions that it opens.
    pub const SERIAL: u32 = 12;
    /// No wait: the thread reached a barrier, or the device ran out of work.
    pub const ARRIVAL: u32 = 13;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Wait {
    /// What they are sorted by first.
    pub order: u64,
    pub begin_ns: u64,
    /// When the cause let it go on.
    pub end_ns: u64,
    pub thread: u32,
    pub kind: u32,
    /// The member of the job, and its thread.
    pub cause: [u32; 2],
}

fn track(thread: u32, is_serial: bool) -> u64 {
    u64::from(thread) << 1 | u64::from(is_serial)
}

fn key(track: u64, time_ns: u64) -> u64 {
    track << TIME_BITS | (time_ns >> DROPPED_BITS).min((1 << TIME_BITS) - 2)
}

impl Wait {
    pub fn ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.begin_ns)
    }

    /// Keeps it for [`write`], if it is long enough.
    pub fn file(self, sorter: &mut Sorter<Self>) {
        if self.ns() >= MIN_WAIT_NS && self.thread < MAX_THREADS {
            sorter.push(Self { order: track(self.thread, self.kind == kind::SERIAL), ..self });
        }
    }
}

/// Of waits that overlap, the first stays, or of those that begin together the longest.
pub fn write(sorter: Sorter<Wait>, table: &mut TableWriter<impl Write>) -> io::Result<()> {
    let (mut held, mut section, mut count) = (None::<Wait>, 0, 0);
    let mut put = |wait: Wait| {
        if count % BLOCK == 0 || section >> TIME_BITS != wait.order {
            (section, count) = (key(wait.order, wait.begin_ns), 0);
        }
        count += 1;
        table.push(section, &wait)
    };
    for wait in sorter.finish()? {
        let wait = wait?;
        match held.filter(|it| it.order == wait.order) {
            Some(last) if last.begin_ns == wait.begin_ns => held = Some(wait),
            Some(last) if wait.begin_ns < last.end_ns => {}
            _ => held.replace(wait).map_or(Ok(()), &mut put)?,
        }
    }
    held.map_or(Ok(()), put)
}

/// What [`write`] has written.
pub struct WaitTable {
    table: Table,
    /// The section that was last read of each track.
    blocks: FxHashMap<u64, Vec<Wait>>,
}

impl WaitTable {
    pub fn new(table: Table) -> Self {
        Self { table, blocks: FxHashMap::default() }
    }

    fn read(&self, track: u64) -> io::Result<impl Iterator<Item = io::Result<Wait>> + use<>> {
        self.table.read(track << TIME_BITS..key(track, u64::MAX) + 1)
    }

    /// In the order of their times.
    pub fn of_thread(
        &self,
        thread: u32,
    ) -> io::Result<impl Iterator<Item = io::Result<Wait>> + use<>> {
        self.read(track(thread.min(MAX_THREADS - 1), false))
    }

    /// Likewise, the times for which it was outside its parallel regions.
    pub fn serial_times(
        &self,
        thread: u32,
    ) -> io::Result<impl Iterator<Item = io::Result<Wait>> + use<>> {
        self.read(track(thread.min(MAX_THREADS - 1), true))
    }

    /// The thread's last that began before this time. For each thread, the times must not rise.
    pub fn last_before(&mut self, thread: u32, time_ns: u64) -> io::Result<Option<Wait>> {
        let track = track(thread.min(MAX_THREADS - 1), false);
        let (block, mut above) = (self.blocks.entry(track).or_default(), key(track, time_ns) + 1);
        loop {
            block.truncate(block.partition_point(|it| it.begin_ns < time_ns));
            if let Some(&wait) = block.last() {
                return Ok(Some(wait).filter(|it| it.thread == thread));
            }
            let Some(found) = self.table.key_below(above)?.filter(|it| it >> TIME_BITS == track)
            else {
                return Ok(None);
            };
            (*block, above) = (self.table.section(found)?.collect::<io::Result<_>>()?, found);
        }
    }
}

#[cfg(test)]
impl WaitTable {
    /// Each has its thread, its start and end, its kind and the thread of its cause.
    pub fn of(waits: impl IntoIterator<Item = (u32, [u64; 2], u32, u32)>) -> Self {
        let mut sorter = Sorter::new(std::env::temp_dir());
        for (thread, [begin_ns, end_ns], kind, cause) in waits {
            Wait { order: 0, begin_ns, end_ns, thread, kind, cause: [OWN_MEMBER, cause] }
                .file(&mut sorter);
        }
        let mut table = TableWriter::new(tempfile::tempfile().unwrap());
        write(sorter, &mut table).unwrap();
        Self::new(Table::of(table.finish().unwrap()).unwrap())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_wait_before_a_time_is_found_across_sections_and_threads() {
        const STEP: u64 = 50_000;
        let wait = |it: u64| (it as u32 % 2, [it * STEP, it * STEP + MIN_WAIT_NS], kind::LOCK, 9);
        let mut table = WaitTable::of((2..4000).map(wait));
        for step in (4..4000).rev().step_by(7) {
            let found = table.last_before(step as u32 % 2, step * STEP).unwrap();
            assert_eq!(found.map(|it| it.begin_ns), Some((step - 2) * STEP));
        }
        assert_eq!(table.last_before(1, 3 * STEP).unwrap(), None);
        assert_eq!(table.of_thread(1).unwrap().count(), 1999);
    }
}
