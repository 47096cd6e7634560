//! The totals of each function and region.

use std::collections::BTreeMap;

use rocsys_format::recording::Process;
use rocsys_profile::table::{Row, Table};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::spread::{RankOrThread, Spreads};
use crate::components::Source;
use crate::names::runtime_of;
use crate::replay::Profile;
use crate::shares::{CallShares, Share};

/// The category of the row that has the cost of recording.
const OVERHEAD: &str = "overhead";

/// The totals of one label, over all threads.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub name: String,
    /// Empty for a function.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub category: String,
    /// Timed or not.
    pub calls: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted_calls: Option<u64>,
    pub self_ns: u64,
    /// A recursive call is not counted again.
    pub total_ns: u64,
    #[serde(rename = "estimated", skip_serializing_if = "std::ops::Not::not")]
    pub is_estimate: bool,
    #[serde(flatten)]
    pub share: Share,
    /// The total of each column of the other components, in nanoseconds, bytes or the like.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Spreads::is_empty")]
    pub across: Spreads,
}

/// Its own time, and that with its callees.
fn times(table: &Table, row: &Row) -> [u64; 2] {
    [row.cells[0].exclusive.sum(), row.cells[0].total(&table.description().columns[0])]
        .map(|ns| ns as u64)
}

impl Totals {
    /// For every label that has calls.
    pub fn of(
        profile: &Profile,
        main: &Process,
        shares: &CallShares,
        has_threads: bool,
    ) -> Vec<Self> {
        let (mut left_out, mut of_threads) =
            (FxHashMap::<_, Share>::default(), FxHashMap::default());
        for (&pid, table) in &shares.left_out {
            let table = table.by_label_and_thread();
            for row in table.rows() {
                left_out.entry(row.label.clone()).or_default().leave_out(times(&table, row));
                of_threads.insert((pid, row.thread, row.label.clone()), times(&table, row));
            }
        }
        let mut spreads = FxHashMap::<_, Spreads>::default();
        for process in profile.programs.processes.iter().filter(|_| has_threads) {
            let table = profile.calls_of(Source::Clock, process).by_label_and_thread();
            // A flight recorder may have merged many threads into one.
            let threads = process.programs.iter().flat_map(|&program| profile.threads_of(program));
            let merged = Vec::from_iter(
                threads.filter(|(_, root)| root.threads > 1).map(|(id, _)| id.number),
            );
            for row in
                table.rows().iter().filter(|row| row.has_values() && !merged.contains(&row.thread))
            {
                let who = RankOrThread::thread(main, process.pid, row.thread);
                let mut share = Share::default();
                if let Some(&amounts) =
                    of_threads.get(&(process.pid, row.thread, row.label.clone()))
                {
                    share.leave_out(amounts);
                }
                let kept = share.kept(times(&table, row));
                if kept[1] > 0 {
                    spreads.entry(row.label.clone()).or_default().add_thread(kept, who);
                }
            }
        }
        let regions = (0..).zip(&profile.names).filter(|(_, name)| !name.category.is_empty());
        let categories = FxHashMap::from_iter(
            regions.filter_map(|(number, name)| Some((profile.label_of(number)?, &name.category))),
        );
        let table = profile.calls_of_all(Source::Clock).by_label();
        let totals = |row: &Row| {
            let [self_ns, total_ns] = times(&table, row);
            Self {
                name: row.label.to_string(),
                category: match categories.get(&*row.label) {
                    _ if row.is_overhead() => OVERHEAD.into(),
                    category => category.map_or(String::new(), |it| it.to_string()),
                },
                calls: row.all_calls(),
                counted_calls: Some(row.counted).filter(|&calls| calls > 0),
                self_ns,
                total_ns,
                is_estimate: row.is_estimate,
                share: left_out.remove(&row.label).unwrap_or_default(),
                values: BTreeMap::new(),
                across: spreads.remove(&row.label).unwrap_or_default(),
            }
        };
        table.rows().iter().filter(|row| row.has_values() || row.counted > 0).map(totals).collect()
    }

    /// Its own and its total time, without what is left out of the shares.
    pub fn kept(&self) -> [u64; 2] {
        self.share.kept([self.self_ns, self.total_ns])
    }

    /// Whether all its time is left out of the shares.
    pub fn is_left_out(&self) -> bool {
        self.share.left_out_total > 0 && self.kept()[1] <= self.total_ns / 1_000_000
    }

    pub fn is_overhead(&self) -> bool {
        self.category == OVERHEAD
    }

    pub fn is_of_runtime(&self) -> bool {
        runtime_of(&self.category).is_some()
    }
}
