//! What was done with one file.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;
use rocsys_format::recording::{FileUse, REQUEST_BINS, is_storage};
use rocsys_sort::DynSort;
use serde::{Deserialize, Serialize};

use crate::resources::{CallSite, sum, time_of};

/// A file keeps the places that have spent most time on it.
const MAX_CALLERS: usize = 8;
const BINS: usize = REQUEST_BINS.len() + 1;
/// The bins of the requests under 1 MiB.
const SMALL_BINS: usize = 5;

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident: $value:expr,)*) => {
        #[derive(Clone, Copy, Default, Serialize, Deserialize)]
        pub struct Counts {
            $($(#[$doc])* pub $name: u64,)*
            /// The requests in each bin of sizes.
            pub read_sizes: [u64; BINS],
            pub write_sizes: [u64; BINS],
        }

        impl Counts {
            pub fn of(it: &FileUse) -> Self {
                let bins = |sizes: &[u64]| std::array::from_fn(|bin| sizes.get(bin).copied().unwrap_or(0));
                let value = |of: fn(&FileUse) -> u64| of(it);
                Self { $($name: value($value),)* read_sizes: bins(&it.reads.sizes), write_sizes: bins(&it.writes.sizes) }
            }

            pub fn add(&mut self, other: &Self) {
                $(self.$name = self.$name.saturating_add(other.$name);)*
                let sizes = self.read_sizes.iter_mut().chain(&mut self.write_sizes);
                sizes.zip(other.read_sizes.iter().chain(&other.write_sizes)).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
            }
        }
    };
}

counts! {
    reads: |it| sum(it.reads.sizes.iter().copied()),
    writes: |it| sum(it.writes.sizes.iter().copied()),
    read_bytes: |it| it.reads.bytes,
    written_bytes: |it| it.writes.bytes,
    ns: time_of,
    opens: |it| it.opens,
    closes: |it| it.closes,
    seeks: |it| it.seeks,
    syncs: |it| it.syncs,
    stats: |it| it.stats,
    alterations: |it| it.alterations,
    misses: |it| it.misses,
    locks: |it| it.locks,
    mapped_bytes: |it| it.mapped_bytes,
    /// The reads and writes that do not start where the one before has ended.
    random_requests: |it| sum([it.reads.random, it.writes.random]),
    /// Parts of the time.
    small_request_ns: |it| sum([it.reads.small_ns, it.writes.small_ns]),
    metadata_ns: |it| it.metadata_ns,
    sync_ns: |it| it.sync_ns,
}

impl Counts {
    pub fn requests(&self) -> u64 {
        sum([self.reads, self.writes])
    }

    pub fn small_requests(&self) -> u64 {
        sum([self.read_sizes, self.write_sizes].iter().flat_map(|it| &it[..SMALL_BINS]).copied())
    }

    pub fn bytes(&self) -> u64 {
        sum([self.read_bytes, self.written_bytes])
    }

    pub fn metadata_calls(&self) -> u64 {
        sum([self.opens, self.closes, self.stats, self.alterations, self.misses, self.locks])
    }

    /// `None` without requests.
    pub fn mean_request_bytes(&self) -> Option<u64> {
        self.bytes().checked_div(self.requests())
    }
}

/// In JSON, they are a text such as `0-3,8`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct Ranks(pub BTreeSet<u32>);

impl From<Ranks> for String {
    fn from(Ranks(ranks): Ranks) -> Self {
        let runs = ranks
            .into_iter()
            .map(|it| (it, it))
            .coalesce(|a, b| if a.1 + 1 == b.0 { Ok((a.0, b.1)) } else { Err((a, b)) });
        runs.map(
            |(first, last)| {
                if first == last { first.to_string() } else { format!("{first}-{last}") }
            },
        )
        .join(",")
    }
}

impl From<String> for Ranks {
    fn from(text: String) -> Self {
        let run = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        Self(text.split(',').filter_map(run).flatten().collect())
    }
}

/// What one place in the program has done with a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    #[serde(flatten)]
    pub site: CallSite,
    pub calls: u64,
    pub bytes: u64,
    pub ns: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct File {
    /// If it ends with `/`, it stands for files in and below that directory.
    pub path: String,
    #[serde(flatten)]
    pub counts: Counts,
    pub ranks: Ranks,
    /// The one with most time comes first.
    pub call_paths: Vec<Caller>,
}

impl File {
    pub fn add(&mut self, other: Self) {
        self.counts.add(&other.counts);
        self.ranks.0.extend(other.ranks.0);
        for new in other.call_paths {
            match self.call_paths.iter_mut().find(|it| it.site == new.site) {
                Some(it) => {
                    (it.calls, it.bytes, it.ns) = (
                        sum([it.calls, new.calls]),
                        sum([it.bytes, new.bytes]),
                        sum([it.ns, new.ns]),
                    )
                }
                None => self.call_paths.push(new),
            }
        }
        if self.call_paths.len() > 8 * MAX_CALLERS {
            self.keep_callers(4 * MAX_CALLERS);
        }
    }

    fn keep_callers(&mut self, count: usize) {
        self.call_paths.dyn_sort_by_key(|it| Reverse(it.ns));
        self.call_paths.truncate(count);
    }

    pub fn settle(&mut self) {
        self.keep_callers(MAX_CALLERS);
    }

    pub fn is_stored(&self) -> bool {
        is_storage(&self.path)
    }
}
