//! Where a recording stands in its job, and which rows of the chart that gives its threads.

use std::ops::Range;

use rocsys_sort::DynSort;

use super::chart::{MAX_ROWS, RowId};
use crate::analysis::history::History;
use crate::analysis::spread::RankOrThread;

/// A run that is no job is its only member.
pub struct Place<'a> {
    pub member: u32,
    /// Those of all members, if they are ranks.
    pub ranks: &'a [u32],
    pub times_ns: Range<u64>,
    pub has_chart: bool,
}

impl Place<'_> {
    /// The row of each thread: its own while there is room, and else one with others.
    pub fn rows(&self, history: &History) -> Vec<(RowId, String)> {
        let (threads, &Place { member, ranks, .. }) = (&history.threads, self);
        let (group, room) = (ranks.len().div_ceil(MAX_ROWS).max(1), MAX_ROWS / ranks.len().max(1));
        let first = member as usize / group * group;
        let shared = match ranks.get(first..(first + group).min(ranks.len())).unwrap_or_default() {
            [] => "other threads".into(),
            [rank] if room > 1 => format!("rank {rank} others"),
            [rank] => RankOrThread::rank(*rank).to_string(),
            [low, .., high] => format!("ranks {low}-{high}"),
        };
        let mut running_ns = vec![0; threads.len()];
        history
            .samples
            .iter()
            .filter(|it| it.is_blocked == 0)
            .for_each(|it| running_ns[it.thread as usize] += it.ns);
        let mut order = Vec::from_iter(0..threads.len());
        order.dyn_sort_by_key(|&it| std::cmp::Reverse(running_ns[it]));
        order.truncate(room.saturating_sub(1));
        order.dyn_sort_by_key(|&it| (threads[it].device, threads[it].who));
        let mut rows = vec![((first as u32, u32::MAX), shared); threads.len()];
        for (place, number) in (0..).zip(order) {
            rows[number] = ((member, place), threads[number].title());
        }
        rows
    }
}
