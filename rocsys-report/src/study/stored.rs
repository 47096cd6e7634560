//! The study of one rank, on its way into that of its job.

use std::collections::BTreeSet;

use rocsys_core::CallTree;
use rocsys_core::component::Unit;
use serde::{Deserialize, Serialize};

use super::{Amount, Course, Latency, Line, Measure, Study};

/// A job of many ranks keeps the courses of the first.
const MAX_COURSES: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Rows {
    name: String,
    unit: String,
    is_sampled: bool,
    rows: Vec<(usize, u32, Amount)>,
}

#[derive(Serialize, Deserialize)]
pub struct Stored {
    labels: Vec<String>,
    measures: Vec<Rows>,
    latencies: Vec<(u32, Latency)>,
    lines: Vec<(Line, (u64, u64))>,
    courses: Vec<Course>,
    start_unix_ns: Option<u64>,
    notes: BTreeSet<String>,
}

impl From<Study> for Stored {
    fn from(
        Study { labels, measures, latencies, lines, courses, start_unix_ns, notes, .. }: Study,
    ) -> Self {
        let rows = |measure: Measure| Rows {
            rows: measure
                .paths()
                .map(|(node, depth)| (depth, measure.tree.label(node), measure.tree[node]))
                .collect(),
            name: measure.name,
            unit: measure.unit.name().into(),
            is_sampled: measure.is_sampled,
        };
        Self {
            labels: labels.all().iter().map(ToString::to_string).collect(),
            measures: measures.into_iter().map(rows).collect(),
            latencies: latencies.into_iter().collect(),
            lines: lines.into_iter().collect(),
            courses,
            start_unix_ns,
            notes,
        }
    }
}

impl Study {
    pub(crate) fn measure_mut(&mut self, name: &str, unit: Unit, is_sampled: bool) -> &mut Measure {
        let place = self.measures.iter().position(|it| it.name == name).unwrap_or_else(|| {
            self.measures.push(Measure {
                name: name.into(),
                unit,
                is_sampled,
                tree: CallTree::new(),
            });
            self.measures.len() - 1
        });
        &mut self.measures[place]
    }

    pub(crate) fn add(&mut self, other: Stored) {
        let numbers =
            Vec::from_iter(other.labels.into_iter().map(|text| self.labels.number(&text.into())));
        let own = |label: u32| numbers.get(label as usize).copied();
        for Rows { name, unit, is_sampled, rows } in other.measures {
            let rows = rows
                .into_iter()
                .filter_map(|(depth, label, amount)| Some((depth, own(label)?, amount)));
            self.measure_mut(&name, Unit::from_name(&unit).unwrap_or(Unit::Count), is_sampled)
                .add_rows(rows);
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
        other.lines.into_iter().for_each(|(line, (samples, ns))| self.add_line(line, samples, ns));
        self.courses
            .extend(other.courses.into_iter().take(MAX_COURSES.saturating_sub(self.courses.len())));
        self.start_unix_ns = self.start_unix_ns.into_iter().chain(other.start_unix_ns).min();
        self.notes.extend(other.notes);
    }

    pub(super) fn add_line(&mut self, line: Line, samples: u64, ns: u64) {
        let sum = self.lines.entry(line).or_default();
        *sum = (sum.0.saturating_add(samples), sum.1.saturating_add(ns));
    }
}
