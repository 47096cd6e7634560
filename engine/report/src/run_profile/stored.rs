//! The run profile of one rank, on its way into that of its job.

use std::collections::BTreeSet;

use rocsys_profile::description::Unit;
use serde::{Deserialize, Serialize};

use super::listings::Listings;
use super::{Amount, Identity, Latency, Measure, Mode, RunProfile, TimeSeries};
use crate::analysis::efficiency::Times;
use crate::analysis::files::Files;
use crate::sampled::lines::{Line, LineAmounts};
use crate::shares::Basis;

/// A job of many ranks keeps the time series of the first.
const MAX_ALL_SERIES: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Rows {
    identity: Identity,
    unit: String,
    is_sampled: bool,
    adds_up: bool,
    basis: Option<Basis>,
    rows: Vec<(usize, u32, Amount)>,
}

#[derive(Serialize, Deserialize)]
pub struct Stored {
    labels: Vec<String>,
    measures: Vec<Rows>,
    latencies: Vec<(u32, Latency)>,
    lines: Vec<(Line, LineAmounts)>,
    other_lines: Vec<(String, Vec<(Line, LineAmounts)>)>,
    files: Files,
    event_of_lines: Option<String>,
    basis_of_lines: Basis,
    /// Those of calls, and those of samples.
    modules: [Vec<(u32, String)>; 2],
    listings: Listings,
    elapsed_ns: u64,
    command: Vec<String>,
    mode: Mode,
    ranks: u64,
    times: Option<Times>,
    all_series: Vec<TimeSeries>,
    start_unix_ns: Option<u64>,
    notes: BTreeSet<String>,
}

impl From<RunProfile> for Stored {
    fn from(run_profile: RunProfile) -> Self {
        let RunProfile { labels, measures, latencies, lines, modules, all_series, notes, .. } =
            run_profile;
        let rows = |measure: Measure| Rows {
            rows: measure
                .paths()
                .map(|(node, depth)| (depth, measure.tree.label(node), measure.tree[node]))
                .collect(),
            identity: measure.identity,
            adds_up: measure.adds_up,
            basis: measure.basis,
            unit: measure.unit.name().into(),
            is_sampled: measure.is_sampled,
        };
        Self {
            labels: labels.all().iter().map(ToString::to_string).collect(),
            measures: measures.into_iter().map(rows).collect(),
            latencies: latencies.into_iter().collect(),
            lines: lines.amounts.into_iter().collect(),
            other_lines: (run_profile.other_lines.into_iter())
                .map(|(name, it)| (name, it.into_iter().collect()))
                .collect(),
            files: run_profile.files,
            event_of_lines: lines.event,
            basis_of_lines: lines.basis,
            modules: [modules.of_calls, modules.of_samples]
                .map(|all| all.into_iter().map(|(label, it)| (label, it.to_string())).collect()),
            listings: run_profile.listings,
            elapsed_ns: run_profile.elapsed_ns,
            command: run_profile.command,
            mode: run_profile.mode,
            ranks: run_profile.ranks,
            times: run_profile.times,
            all_series,
            start_unix_ns: run_profile.start_unix_ns,
            notes,
        }
    }
}

impl RunProfile {
    pub(crate) fn measure_mut(
        &mut self,
        identity: Identity,
        unit: Unit,
        is_sampled: bool,
    ) -> &mut Measure {
        let place =
            self.measures.iter().position(|it| it.name() == identity.name).unwrap_or_else(|| {
                self.measures.push(Measure::new(identity, unit, is_sampled));
                self.measures.len() - 1
            });
        &mut self.measures[place]
    }

    pub(crate) fn add(&mut self, other: Stored) {
        let numbers =
            Vec::from_iter(other.labels.into_iter().map(|text| self.labels.number(&text.into())));
        let own = |label: u32| numbers.get(label as usize).copied();
        for Rows { identity, unit, is_sampled, adds_up, basis, rows } in other.measures {
            let rows = rows
                .into_iter()
                .filter_map(|(depth, label, amount)| Some((depth, own(label)?, amount)));
            let unit = Unit::from_name(&unit).unwrap_or(Unit::Count);
            let measure = self.measure_mut(identity, unit, is_sampled);
            measure.adds_up = adds_up;
            measure.add_rows(rows);
            if let Some(basis) = basis {
                measure.basis.get_or_insert_default().add(basis);
            }
        }
        for (label, latency) in
            other.latencies.into_iter().filter_map(|(label, it)| Some((own(label)?, it)))
        {
            let sum = self.latencies.entry(label).or_default();
            sum.histogram.merge(&latency.histogram);
            if latency.max_ns >= sum.max_ns {
                (sum.max_ns, sum.slowest) = (latency.max_ns, latency.slowest);
            }
        }
        for (line, amounts) in other.lines {
            self.lines.amounts.entry(line).or_default().add(amounts);
        }
        for (name, lines) in other.other_lines {
            let sums = self.other_lines.entry(name).or_default();
            lines
                .into_iter()
                .for_each(|(line, amounts)| sums.entry(line).or_default().add(amounts));
        }
        self.files.add(other.files);
        self.lines.event = self.lines.event.take().or(other.event_of_lines);
        self.lines.basis.add(other.basis_of_lines);
        let known = [&mut self.modules.of_calls, &mut self.modules.of_samples];
        for (known, modules) in known.into_iter().zip(other.modules) {
            for (label, module) in
                modules.into_iter().filter_map(|(it, name)| Some((own(it)?, name)))
            {
                known.entry(label).or_insert_with(|| module.into());
            }
        }
        self.elapsed_ns = self.elapsed_ns.max(other.elapsed_ns);
        self.ranks += other.ranks;
        self.listings.add(other.listings);
        self.times = self.times.into_iter().chain(other.times).reduce(Times::with);
        if self.command.is_empty() {
            (self.command, self.mode) = (other.command, other.mode);
        }
        self.all_series.extend(
            other.all_series.into_iter().take(MAX_ALL_SERIES.saturating_sub(self.all_series.len())),
        );
        self.start_unix_ns = self.start_unix_ns.into_iter().chain(other.start_unix_ns).min();
        self.notes.extend(other.notes);
    }
}
