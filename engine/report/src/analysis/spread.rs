//! How the time of a function differs between threads, and between ranks.

use std::fmt::{self, Display, Formatter};

use rocsys_format::recording::Process;
use serde::{Deserialize, Serialize};

/// A rank, or a thread. It has only the parts that are needed to tell it from the others.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(default)]
pub struct RankOrThread {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// Its number in the profile.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<u32>,
    /// For a thread that has no such number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tid: Option<u32>,
}

impl RankOrThread {
    pub fn rank(rank: u32) -> Self {
        Self { rank: Some(rank), ..Self::default() }
    }

    /// A thread of any process of the launch whose first is `main`.
    pub fn thread(main: &Process, pid: u32, number: u32) -> Self {
        let (rank, pid) =
            (main.job.as_ref().map(|_| main.rank), Some(pid).filter(|&pid| pid != main.pid));
        Self { rank, pid, thread: Some(number), tid: None }
    }
}

impl Display for RankOrThread {
    fn fmt(&self, output: &mut Formatter<'_>) -> fmt::Result {
        let parts =
            [("rank", self.rank), ("pid", self.pid), ("thread", self.thread), ("tid", self.tid)];
        let known = Vec::from_iter(
            parts.iter().filter_map(|(name, number)| Some(format!("{name} {}", (*number)?))),
        );
        output.pad(&if known.is_empty() { "others".into() } else { known.join(" ") })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub count: u64,
    pub min: u64,
    pub mean: f64,
    pub max: u64,
    pub min_at: RankOrThread,
    pub max_at: RankOrThread,
}

impl Spread {
    pub fn of(value: u64, who: RankOrThread) -> Self {
        Self { count: 1, min: value, mean: value as f64, max: value, min_at: who, max_at: who }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.mean += (other.mean - self.mean) * other.count as f64 / self.count.max(1) as f64;
        if other.min < self.min {
            (self.min, self.min_at) = (other.min, other.min_at);
        }
        if other.max > self.max {
            (self.max, self.max_at) = (other.max, other.max_at);
        }
    }
}

/// Without the function's callees, and with them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Both {
    #[serde(rename = "self")]
    pub own: Spread,
    pub total: Spread,
}

impl Both {
    fn of(amounts: [u64; 2], who: RankOrThread) -> Self {
        let [own, total] = amounts.map(|amount| Spread::of(amount, who));
        Self { own, total }
    }

    fn merge_into(self, sum: &mut Option<Box<Self>>) {
        match sum {
            Some(sum) => {
                sum.own.merge(&self.own);
                sum.total.merge(&self.total);
            }
            None => *sum = Some(self.into()),
        }
    }
}

/// The amounts that its methods take are those of [`Both`].
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Spreads {
    /// Over the threads in which it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<Box<Both>>,
    /// Over all recorded ranks, with 0 for one in which it did not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<Box<Both>>,
}

impl Spreads {
    pub fn is_empty(&self) -> bool {
        self.threads.is_none() && self.ranks.is_none()
    }

    pub fn add_thread(&mut self, amounts: [u64; 2], who: RankOrThread) {
        Both::of(amounts, who).merge_into(&mut self.threads);
    }

    /// `of_rank` has no threads if the rank has only one. The ranks come in order, and this is the
    /// last of `ranks`.
    pub fn add_rank(&mut self, amounts: [u64; 2], of_rank: Self, ranks: &[u32]) {
        let Some((&rank, earlier)) = ranks.split_last() else { return };
        let alone =
            || Both::of(amounts, RankOrThread { thread: Some(0), ..RankOrThread::rank(rank) });
        of_rank.threads.map_or_else(alone, |threads| *threads).merge_into(&mut self.threads);
        self.fill_up(earlier);
        Both::of(amounts, RankOrThread::rank(rank)).merge_into(&mut self.ranks);
    }

    /// For once all ranks have come. They have so many threads together.
    pub fn complete(&mut self, ranks: &[u32], threads: usize) {
        self.fill_up(ranks);
        self.threads.take_if(|_| threads <= ranks.len());
    }

    /// Adds those of these ranks that have not been added.
    fn fill_up(&mut self, ranks: &[u32]) {
        let added = self.ranks.as_ref().map_or(0, |it| it.own.count as usize);
        if let Some(&first) = ranks.get(added) {
            let idle = Spread {
                count: (ranks.len() - added) as u64,
                ..Spread::of(0, RankOrThread::rank(first))
            };
            Both { own: idle, total: idle }.merge_into(&mut self.ranks);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_in_which_a_function_did_not_run_counts_as_zero() {
        let (ranks, mut spreads) = ([0, 2, 5, 6], Spreads::default());
        spreads.add_rank([30, 50], Spreads::default(), &ranks[..1]);
        spreads.add_rank([90, 90], Spreads::default(), &ranks[..3]);
        spreads.fill_up(&ranks);
        let expected = Spread {
            count: 4,
            min: 0,
            mean: 30.0,
            max: 90,
            min_at: RankOrThread::rank(2),
            max_at: RankOrThread::rank(5),
        };
        assert_eq!(spreads.ranks.unwrap().own, expected);
        assert_eq!(spreads.threads.map(|it| (it.total.count, it.total.mean)), Some((2, 70.0)));
    }
}
