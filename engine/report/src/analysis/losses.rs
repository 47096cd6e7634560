//! The functions and regions that the losses of each cause concern.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocsys_format::recording::stand_in;
use rocsys_sort::DynSort;
use rocsys_text::{printable, shortened};
use serde::{Deserialize, Serialize};

use crate::analysis::Analysis;
use crate::analysis::totals::Totals;
use crate::components::Source;
use crate::run::Run;
use crate::units::{NAME_WIDTH, grouped};

/// So many labels of each cause are kept, and so many shown in words.
const MAX_KEPT: usize = 32;
const MAX_SHOWN: usize = 3;

/// The losses of each label, by cause.
#[derive(Default, Serialize, Deserialize)]
pub struct LossesIn(BTreeMap<String, BTreeMap<String, u64>>);

fn most_frequent(counts: &BTreeMap<String, u64>) -> Vec<(&String, u64)> {
    let mut counts = Vec::from_iter(counts.iter().map(|(label, &count)| (label, count)));
    counts.dyn_sort_by_key(|&(_, count)| Reverse(count));
    counts
}

impl LossesIn {
    fn add(&mut self, cause: &str, label: &str, count: u64) {
        if count > 0 {
            let sum = self.0.entry(cause.into()).or_default().entry(label.into()).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    /// The calls of each label that the least complete component lacks.
    fn add_unmeasured(&mut self, run: &Run) {
        let profile = run.profile();
        if profile.tallies.unmeasured == 0 {
            return;
        }
        let calls_in = |source| {
            let table = profile.calls_of_all(source).by_label();
            BTreeMap::from_iter(table.rows().iter().map(|row| (row.label.clone(), row.calls())))
        };
        let measured = Vec::from_iter(
            profile
                .components
                .shown
                .iter()
                .filter(|it| !matches!(it, Source::Declared(_)))
                .map(|&it| calls_in(it)),
        );
        for (label, timed) in calls_in(Source::Clock) {
            let fewest = measured.iter().map(|calls| calls.get(&label).copied().unwrap_or(0)).min();
            self.add("calls-not-measured", &label, timed.saturating_sub(fewest.unwrap_or(timed)));
        }
    }

    /// A cut stack concerns its outermost known function.
    fn add_cut_stacks(&mut self, Run { sampled, tally, .. }: &Run) {
        if !tally.losses.contains_key("stacks-cut") {
            return;
        }
        for (key, tally) in sampled.tallies() {
            let path = sampled.path(key.stack);
            let mut labels =
                path.iter().map(|&frame| &**sampled.text(sampled.frame(frame).function));
            if let (Some(stand_in::CUT), Some(label)) = (labels.next(), labels.next()) {
                self.add("stacks-cut", label, tally.count);
            }
        }
    }

    fn trim(&mut self) {
        for counts in self.0.values_mut() {
            let kept = most_frequent(counts).into_iter().take(MAX_KEPT);
            *counts = kept.map(|(label, count)| (label.clone(), count)).collect();
        }
    }

    /// Each cause with its count and its most frequent labels. The most frequent cause comes first.
    pub fn describe(&self, losses: &BTreeMap<String, u64>) -> String {
        let describe = |(cause, count): (&String, u64)| {
            let counts = self.0.get(cause).map_or(Vec::new(), most_frequent);
            let labels = counts.iter().take(MAX_SHOWN);
            let labels = labels.map(|it| shortened(&printable(it.0), NAME_WIDTH).into_owned());
            let more = (counts.len() > MAX_SHOWN).then(|| "...".into());
            let labels = Vec::from_iter(labels.chain(more)).join(", ");
            let place = if counts.is_empty() { labels } else { format!(" (in {labels})") };
            format!("{} {}{place}", grouped(count), printable(cause))
        };
        Vec::from_iter(most_frequent(losses).into_iter().map(describe)).join(", ")
    }
}

impl Analysis for LossesIn {
    fn finish(&mut self, run: &Run, _: &[Totals]) {
        for (cause, concerned) in &run.tally.concerned {
            concerned.counts.iter().for_each(|(label, &count)| self.add(cause, label, count));
        }
        self.add_unmeasured(run);
        self.add_cut_stacks(run);
        self.trim();
    }

    fn merge(&mut self, other: Self, _: &[u32]) {
        for (cause, counts) in other.0 {
            counts.into_iter().for_each(|(label, count)| self.add(&cause, &label, count));
        }
        self.trim();
    }
}
