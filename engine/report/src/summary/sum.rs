//! Adds the summaries of ranks up to that of their job.

use std::collections::BTreeMap;

use super::Summary;
use super::figures::Figures;
use super::ranks::{Imbalance, Job, Messages, listed};
use crate::Recording;
use crate::analysis::rows::Rows;
use crate::analysis::spread::{RankOrThread, Spread};
use crate::analysis::totals::Totals;
use crate::analysis::waiting::Waits;
use crate::components::Components;
use crate::names::waits_for_ranks;

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// Works out the ratios and the scaled counts from the totals of all ranks.
fn add_ratios(summary: &mut Summary, components: &Components) {
    for description in components.descriptions() {
        for column in &description.columns {
            let Some(formula) = description.formula_of(column) else { continue };
            for Totals { values, .. } in &mut summary.functions {
                let value = formula.evaluate_named(|name| values.get(name).copied());
                values.extend(value.map(|it| (column.name.clone(), it)));
            }
            summary.columns.push(column.clone());
        }
    }
}

/// The ranks must come in order.
pub struct Sum {
    summary: Summary,
    job: Job,
    /// All that will come, and how many have.
    ranks: Vec<u32>,
    functions: Rows<String, Totals>,
    components: Components,
    /// By their words without the numbers: the first such note, whether all are the same, and the ranks.
    notes: Rows<String, (String, bool, Vec<u32>)>,
    gpu_alerts: BTreeMap<String, Vec<u32>>,
}

impl Sum {
    /// `first` tells what ran.
    pub fn new(first: &Recording, ranks: Vec<u32>) -> Self {
        Self {
            summary: Summary { process: first.process.clone(), ..Summary::default() },
            components: first.components.clone(),
            job: Job::default(),
            ranks,
            functions: Rows::default(),
            notes: Rows::default(),
            gpu_alerts: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, figures: Figures) {
        let (summary, rank) = (&mut self.summary, figures.rank.rank);
        summary.duration_ns = summary.duration_ns.max(figures.rank.duration_ns);
        summary.sums.add(figures.sums);
        summary.analyses.merge(figures.analyses, &self.ranks[..=self.job.ranks.len()]);
        figures.declarations.iter().for_each(|text| _ = self.components.declare(text));
        // Levels of different processes add up to nothing, and ratios follow from the totals.
        summary.columns =
            self.components.columns().filter(|it| it.is_additive()).cloned().collect();
        if summary.coverage.is_empty() {
            summary
                .coverage
                .extend(figures.coverage.iter().map(|line| format!("rank {rank}: {line}")));
        }
        self.job.bytes.add_rank(figures.traffic, |rank| self.ranks.binary_search(&rank).is_ok());
        self.job.processes.extend(figures.processes);
        self.job.files.extend(figures.files);
        self.job.ranks.push(figures.rank);
        figures.functions.into_iter().for_each(|function| self.add_function(function));
        figures
            .gpu_alerts
            .into_iter()
            .for_each(|it| self.gpu_alerts.entry(it).or_default().push(rank));
        figures.notes.into_iter().for_each(|note| self.add_note(note, rank));
    }

    /// A note that every rank has, or nearly, is told once.
    pub fn add_note(&mut self, note: String, rank: u32) {
        let words = note.replace(|it: char| it.is_ascii_digit() || it == ',', "");
        let (first, is_same, ranks) = self.notes.row(words, || (note.clone(), true, Vec::new()));
        *is_same &= *first == note;
        ranks.extend(Some(rank).filter(|rank| ranks.last() != Some(rank)));
    }

    fn add_function(&mut self, function: Totals) {
        let (kept, is_estimate, share) = (function.kept(), function.is_estimate, function.share);
        let Totals {
            name, category, calls, counted_calls, self_ns, total_ns, values, across, ..
        } = function;
        let sum =
            self.functions.row(name.clone(), || Totals { name, category, ..Totals::default() });
        add(&mut sum.calls, calls);
        counted_calls.inspect(|&calls| add(sum.counted_calls.get_or_insert(0), calls));
        add(&mut sum.self_ns, self_ns);
        add(&mut sum.total_ns, total_ns);
        sum.is_estimate |= is_estimate;
        sum.share.leave_out(share.left_out());
        for (name, value) in values
            .into_iter()
            .filter(|(name, _)| self.summary.columns.iter().any(|it| it.name == *name))
        {
            *sum.values.entry(name).or_default() += value;
        }
        sum.across.add_rank(kept, across, &self.ranks[..self.job.ranks.len()]);
    }

    /// The rank that was busy for longest, unless that is not known of all.
    pub fn busiest(&self) -> Option<(u32, Spread)> {
        let spreads = self
            .job
            .ranks
            .iter()
            .map(|it| Some(Spread::of(it.busy_ns?, RankOrThread::rank(it.rank))));
        let merged = |sum: Option<Spread>, next: Option<Spread>| {
            let mut sum = sum?;
            sum.merge(&next?);
            Some(sum)
        };
        let is_comparable =
            self.job.ranks.windows(2).all(|it| it[0].mpi_ns.is_some() == it[1].mpi_ns.is_some());
        let spread =
            spreads.reduce(merged)?.filter(|it| it.count > 1 && it.mean > 0.0 && is_comparable)?;
        Some((spread.max_at.rank?, spread))
    }

    /// The function in which the rank with these figures is furthest above the mean, if that
    /// explains a fair part of `excess_ns`.
    fn culprit(&self, figures: &Figures, excess_ns: f64) -> Option<String> {
        let ranks = self.ranks.len() as f64;
        let timed =
            figures.functions.iter().filter(|it| !waits_for_ranks(&it.category)).filter_map(|it| {
                Some((
                    it.kept()[0] as f64 - self.functions.get(&it.name)?.kept()[0] as f64 / ranks,
                    &it.name,
                ))
            });
        let of_time = figures.analyses.samples.iter().filter(|spots| spots.event.is_none());
        let sampled = of_time.flat_map(|spots| &spots.functions).filter_map(|it| {
            Some((
                it.kept()[0] as f64
                    - self.summary.analyses.samples.as_ref()?.merged_function(it)?.kept()[0] as f64
                        / ranks,
                &it.name,
            ))
        });
        let (ns, name) = timed.chain(sampled).max_by(|a, b| a.0.total_cmp(&b.0))?;
        (ns > excess_ns / 4.0).then(|| name.clone())
    }

    /// `busiest` are the figures of [`Sum::busiest`] again.
    pub fn finish(self, whole: Whole, busiest: Option<Figures>) -> Summary {
        let imbalance = self.busiest().map(|(rank, busy_ns)| {
            let excess_ns = busy_ns.max as f64 - busy_ns.mean;
            let function = busiest.and_then(|figures| self.culprit(&figures, excess_ns));
            Imbalance { rank, percent: 100.0 * excess_ns / busy_ns.mean, busy_ns, function }
        });
        let Self { mut summary, mut job, ranks, .. } = self;
        summary.functions = self.functions.rows;
        add_ratios(&mut summary, &self.components);
        summary.analyses.finish_job(&ranks);
        summary.settle();
        summary
            .functions
            .iter_mut()
            .for_each(|it| it.across.complete(&ranks, summary.sums.threads));
        summary.columns.retain(|column| {
            summary.functions.iter().any(|it| it.values.contains_key(&column.name))
        });
        summary.further_notes.extend(self.notes.rows.into_iter().map(|(note, is_same, with)| {
            match is_same {
                true if with.len() == ranks.len() => note,
                true => format!("{}: {note}", listed(&with)),
                false => {
                    format!("rank {}: {note} (and the like in {})", with[0], listed(&with[1..]))
                }
            }
        }));
        summary.gpu_alerts.extend(self.gpu_alerts.into_iter().map(|(alert, with)| {
            if with.len() == ranks.len() { alert } else { format!("{}: {alert}", listed(&with)) }
        }));
        summary.analyses.waiting.blame(whole.waits);
        if !whole.missing.is_empty() {
            summary.sums.losses.insert("ranks-missing".into(), whole.missing.len() as u64);
        }
        job.ranks.iter_mut().for_each(|it| {
            it.clock_offset_ns = whole.clock_offsets_ns.get(&it.rank).copied().unwrap_or(0)
        });
        job.bytes.finish();
        summary.job = Some(Job {
            size: whole.size,
            missing: whole.missing,
            messages: whole.messages,
            imbalance,
            ..job
        });
        summary
    }
}

/// What no single rank knows.
pub struct Whole {
    pub size: u32,
    pub missing: Vec<u32>,
    pub messages: Messages,
    pub waits: Waits,
    pub clock_offsets_ns: BTreeMap<u32, i64>,
}
