//! How long Python's coroutines took from start to finish, with the time that they waited.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use rocsys_abi::fact::FactKind;
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};
use serde::{Deserialize, Serialize};

use crate::analysis::totals::Totals;
use crate::analysis::{Analysis, Context};
use crate::run::Run;
use crate::units::{NAME_WIDTH, ROWS, duration, grouped};

/// Of those that have finished.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Latency {
    count: u64,
    total_ns: u64,
    max_ns: u64,
}

/// By their labels.
#[derive(Default, Serialize, Deserialize)]
pub struct Coroutines(BTreeMap<String, Latency>);

impl Coroutines {
    fn add(&mut self, label: String, more: Latency) {
        let sum = self.0.entry(label).or_default();
        sum.count = sum.count.saturating_add(more.count);
        sum.total_ns = sum.total_ns.saturating_add(more.total_ns);
        sum.max_ns = sum.max_ns.max(more.max_ns);
    }
}

impl Analysis for Coroutines {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        let profile = run.profile();
        for (key, times) in profile.facts.sums().filter(|it| it.0.kind == FactKind::CoroutineEnd) {
            let (total_ns, max_ns) = (times.sum() as u64, times.max() as u64);
            if let Some(label) = profile.label_of(key.subject) {
                self.add(label.into(), Latency { count: times.count(), total_ns, max_ns });
            }
        }
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        other.0.into_iter().for_each(|(label, latency)| self.add(label, latency));
    }

    fn write_tables(&self, output: &mut Formatter<'_>, _: &Context) -> fmt::Result {
        let mut rows = Vec::from_iter(&self.0);
        rows.dyn_sort_by_key(|(_, latency)| Reverse(latency.total_ns));
        if !rows.is_empty() {
            let title = "Coroutines from start to finish, waits included";
            writeln!(output, "\n{:>17} {:>10} {:>13}  {title}", "Mean", "Longest", "Finished")?;
        }
        for (label, &Latency { count, total_ns, max_ns }) in rows.into_iter().take(ROWS) {
            let [mean, longest] = [total_ns / count.max(1), max_ns].map(duration);
            let (count, label) = (grouped(count), printable(label));
            let label = shortened(&label, NAME_WIDTH);
            writeln!(output, "{mean:>17} {longest:>10} {count:>13}  {label}")?;
        }
        Ok(())
    }
}
