//! Adds the summaries of ranks up to that of their job.

use std::collections::BTreeMap;
use std::hash::Hash;

use rocsys_profile::description::Column;
use rustc_hash::FxHashMap;

use super::Summary;
use super::figures::Figures;
use super::hot_spots::{Function, HotSpots, Line, Wait};
use super::ranks::{Imbalance, Job, Messages, listed};
use super::spread::{Spread, Spreads, Who};
use super::totals::Totals;
use super::waiting::Waits;
use crate::Recording;

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// The rows of all ranks, in the order in which they first came.
struct Rows<K, T> {
    places: FxHashMap<K, usize>,
    rows: Vec<T>,
}

impl<K: Hash + Eq, T> Rows<K, T> {
    fn new() -> Self {
        Self { places: FxHashMap::default(), rows: Vec::new() }
    }

    fn row(&mut self, key: K, blank: impl FnOnce() -> T) -> &mut T {
        let place = *self.places.entry(key).or_insert(self.rows.len());
        self.rows.extend((place == self.rows.len()).then(blank));
        &mut self.rows[place]
    }

    fn get(&self, key: &K) -> Option<&T> {
        self.places.get(key).map(|&place| &self.rows[place])
    }
}

/// The ranks must come in order.
pub struct Sum {
    summary: Summary,
    job: Job,
    /// All that will come, and how many have.
    ranks: Vec<u32>,
    functions: Rows<String, Totals>,
    sampled: Rows<(String, Option<String>), Function>,
    lines: Rows<(String, u32, String), Line>,
    waits: Rows<(Vec<String>, String, bool, bool), Wait>,
    /// By their words without the numbers: the first such note, whether all are the same, and the ranks.
    notes: Rows<String, (String, bool, Vec<u32>)>,
    gpu_alerts: BTreeMap<String, Vec<u32>>,
}

impl Sum {
    /// `first` tells what ran.
    pub fn new(first: &Recording, ranks: Vec<u32>) -> Self {
        // Levels and ratios of different processes add up to nothing.
        let columns = first
            .components
            .layout
            .columns()
            .filter(|it| Column::is_additive(it))
            .cloned()
            .collect();
        Self {
            summary: Summary { columns, ..Summary::blank(first.process.clone()) },
            job: Job::default(),
            ranks,
            functions: Rows::new(),
            sampled: Rows::new(),
            lines: Rows::new(),
            waits: Rows::new(),
            notes: Rows::new(),
            gpu_alerts: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, figures: Figures) {
        let (summary, rank) = (&mut self.summary, figures.rank.rank);
        summary.tallies.add(figures.tallies);
        summary.threads += figures.threads;
        summary.duration_ns = summary.duration_ns.max(figures.rank.duration_ns);
        add(&mut summary.thread_ns, figures.thread_ns);
        add(&mut summary.stalled_ns, figures.stalled_ns);
        add(&mut summary.paused_ns, figures.paused_ns);
        add(&mut summary.calls_for_timeline, figures.calls_for_timeline);
        figures
            .losses
            .into_iter()
            .for_each(|(cause, count)| add(summary.losses.entry(cause).or_default(), count));
        summary.losses_in.add_rank(figures.losses_in);
        summary.overhead.add_rank(figures.overhead);
        summary.shares.add(figures.shares);
        summary.waiting.add_rank(figures.waiting);
        summary.spaces.add_rank(figures.spaces);
        summary.coroutines.add_rank(figures.coroutines);
        summary.gpu.add_rank(figures.gpu);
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
        figures.hot_spots.into_iter().for_each(|spots| self.add_samples(spots));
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

    fn add_samples(&mut self, spots: HotSpots) {
        let blank =
            || HotSpots { backend: spots.backend, event: spots.event, ..HotSpots::default() };
        let sum = self.summary.hot_spots.get_or_insert_with(blank);
        add(&mut sum.count, spots.count);
        sum.shares.add(spots.shares);
        add(&mut sum.running, spots.running);
        add(&mut sum.waiting_ns, spots.waiting_ns);
        (sum.threads, sum.processes) =
            (sum.threads + spots.threads, sum.processes + spots.processes);
        for Function { name, module, own, total, share, depth, across } in spots.functions {
            let blank = || Function {
                name: name.clone(),
                module: module.clone(),
                depth,
                ..Function::default()
            };
            let sum = self.sampled.row((name.clone(), module.clone()), blank);
            add(&mut sum.own, own);
            add(&mut sum.total, total);
            sum.share.leave_out(share.left_out());
            sum.across.add_rank(
                share.kept([own, total]),
                across,
                &self.ranks[..self.job.ranks.len()],
            );
        }
        for line in spots.lines {
            let (key, amounts) =
                ((line.file.clone(), line.line, line.function.clone()), line.amounts);
            self.lines
                .row(key, || Line { amounts: Default::default(), ..line })
                .amounts
                .add(amounts);
        }
        for wait in spots.waits {
            let (key, ns) = (
                (wait.frames.clone(), wait.thread.clone(), wait.is_main_thread, wait.is_idle),
                wait.ns,
            );
            add(&mut self.waits.row(key, || Wait { ns: 0, ..wait }).ns, ns);
        }
    }

    /// The rank that was busy for longest, unless that is not known of all.
    pub fn busiest(&self) -> Option<(u32, Spread)> {
        let spreads =
            self.job.ranks.iter().map(|it| Some(Spread::of(it.busy_ns?, Who::rank(it.rank))));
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
        let timed = figures.functions.iter().filter(|it| it.category != "mpi").filter_map(|it| {
            Some((
                it.kept()[0] as f64 - self.functions.get(&it.name)?.kept()[0] as f64 / ranks,
                &it.name,
            ))
        });
        let of_time = figures.hot_spots.iter().filter(|spots| spots.event.is_none());
        let sampled = of_time.flat_map(|spots| &spots.functions).filter_map(|it| {
            Some((
                it.kept()[0] as f64
                    - self.sampled.get(&(it.name.clone(), it.module.clone()))?.kept()[0] as f64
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
        let complete = |across: &mut Spreads, threads: usize| {
            across.fill_up(&ranks);
            across.threads.take_if(|_| threads <= ranks.len());
        };
        summary.functions = self.functions.rows;
        summary.settle();
        summary.functions.iter_mut().for_each(|it| complete(&mut it.across, summary.threads));
        summary.columns.retain(|column| {
            summary.functions.iter().any(|it| it.values.contains_key(&column.name))
        });
        if let Some(spots) = &mut summary.hot_spots {
            (spots.functions, spots.lines) = (self.sampled.rows, self.lines.rows);
            spots.functions.iter_mut().for_each(|it| complete(&mut it.across, spots.threads));
            spots.waits = self.waits.rows;
            spots.settle();
        }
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
        summary.waiting.blame(whole.waits);
        summary.settle_overhead();
        if !whole.missing.is_empty() {
            summary.losses.insert("ranks-missing".into(), whole.missing.len() as u64);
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
