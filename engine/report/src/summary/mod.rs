//! What a run comes to: for the terminal, and as `summary.json`.

mod figures;
mod notes;
mod overview;
mod processes;
mod ranks;
mod sum;
mod terminal;
mod traffic;
mod verdict;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use rocsys_format::recording::{End, Module, Process, Selection};
use rocsys_profile::description::Column;
use rocsys_profile::table::Table;
use rocsys_sort::DynSort;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::figures::Figures;
pub(crate) use self::overview::{Losses, Overview};
use self::ranks::Job;
pub(crate) use self::ranks::{Messages, listed};
pub(crate) use self::sum::{Sum, Whole};
use crate::analysis::Analyses;
use crate::analysis::metrics::Metrics;
use crate::analysis::totals::Totals;
use crate::components::Source;
use crate::diagnosis::{Assessed, Diagnosis};
use crate::error::Error;
use crate::replay::{Profile, Tail, Tallies};
use crate::run::Run;
use crate::shares::{Basis, CallShares};
use crate::units::duration;

/// What became of the functions of some modules.
#[derive(Default)]
pub struct Counts {
    patched: u64,
    /// The modules with a patched function.
    modules: u64,
    skipped: BTreeMap<String, u64>,
    excluded: BTreeMap<String, u64>,
}

impl Counts {
    /// Adds the modules up.
    pub fn of(modules: &[Module]) -> Self {
        let mut counts = Self::default();
        for Selection { patched, skipped, excluded, .. } in
            modules.iter().flat_map(|module| &module.selection)
        {
            counts.patched = counts.patched.saturating_add(*patched);
            counts.modules += u64::from(*patched > 0);
            for (sums, own) in [(&mut counts.skipped, skipped), (&mut counts.excluded, excluded)] {
                for (reason, &count) in own {
                    let sum = sums.entry(reason.clone()).or_default();
                    *sum = sum.saturating_add(count);
                }
            }
        }
        counts
    }

    /// The functions that are traced.
    pub fn patched(&self) -> u64 {
        self.patched
    }

    /// The functions that were wanted, whether or not they could be patched.
    pub fn selected(&self) -> u64 {
        self.patched.saturating_add(total(&self.skipped))
    }
}

fn total(counts: &BTreeMap<String, u64>) -> u64 {
    counts.values().fold(0, |sum, &count| sum.saturating_add(count))
}

/// How many slices a timeline has.
#[derive(Clone, Copy, Default, Serialize, serde::Deserialize)]
pub(crate) struct Slices {
    pub all: u64,
    /// Without those that stand for whole programs.
    pub of_calls: u64,
}

const UNESTIMATED_VALUES: &str = "only elapsed times are estimated: the other values of functions \
    marked * cover their timed calls, and the rest is in their callers' own";

/// The figures of a run that add up over the ranks of a job.
#[derive(Default, Serialize, serde::Deserialize)]
pub(crate) struct Sums {
    tallies: Tallies,
    threads: usize,
    /// The spans of all threads together.
    thread_ns: u64,
    /// What the shares of the functions are of.
    shares: Basis,
    stalled_ns: u64,
    /// For how long the program has paused the recording. Nothing is known of that time.
    paused_ns: u64,
    calls_for_timeline: u64,
    losses: BTreeMap<String, u64>,
}

impl Sums {
    fn add(&mut self, other: Self) {
        let add = |sum: &mut u64, more| *sum = sum.saturating_add(more);
        self.tallies.add(other.tallies);
        self.threads += other.threads;
        self.shares.add(other.shares);
        add(&mut self.thread_ns, other.thread_ns);
        add(&mut self.stalled_ns, other.stalled_ns);
        add(&mut self.paused_ns, other.paused_ns);
        add(&mut self.calls_for_timeline, other.calls_for_timeline);
        other
            .losses
            .into_iter()
            .for_each(|(cause, count)| add(self.losses.entry(cause).or_default(), count));
    }
}

/// The result of a report.
#[derive(Default)]
pub struct Summary {
    /// The files that were written.
    pub files: Vec<PathBuf>,
    /// The files that could not be.
    pub errors: Vec<Error>,
    pub(crate) process: Process,
    /// The slices in the timeline, if there is one of the whole run.
    pub(crate) slices: Option<Slices>,
    /// What a reader of the profile or the timeline must know.
    pub(crate) further_notes: Vec<String>,
    pub(crate) analyses: Analyses,
    /// Why the work of a GPU is missing. These are notes too, but come first.
    gpu_alerts: Vec<String>,
    /// The lines that tell of coverage.
    coverage: Vec<String>,
    /// Those that have a value for some label.
    columns: Vec<Column>,
    /// By their own share, the largest first.
    functions: Vec<Totals>,
    sums: Sums,
    end: Option<End>,
    damage: Option<String>,
    duration_ns: u64,
    tail: Option<Tail>,
    processes: Vec<processes::Entry>,
    /// For a merge, whose `process` is that of the first rank.
    job: Option<Job>,
    /// `None` for a part of a run, and for `rocsys stat`, which does not see what threads do.
    diagnosis: Option<Diagnosis>,
}

impl Summary {
    pub(crate) fn of(run: &Run, mut analyses: Analyses) -> Self {
        let (Run { process, end, .. }, profile, shares) = (run, run.profile(), CallShares::of(run));
        let processes = processes::traced(profile, process.rank);
        let threads = processes.iter().filter_map(|entry| entry.threads).sum();
        let functions = Totals::of(profile, process, &shares, threads > 1);
        analyses.finish(run, &functions);
        analyses.metrics = Metrics::of(run, &functions, &analyses.energy);
        // Upstream's scripts look for the rank in front.
        let is_upstreams = process.settings.get("defaults").is_some_and(|it| it != "rocsys");
        let prefix = if is_upstreams { format!("[{}] ", process.rank) } else { String::new() };
        let mut summary = Self {
            errors: run.wrong_formula.iter().map(|it| it.clone().into()).collect(),
            process: process.clone(),
            analyses,
            gpu_alerts: end.iter().flat_map(|end| end.gpu_alerts.clone()).collect(),
            coverage: run
                .covered
                .summary_lines()
                .iter()
                .map(|line| format!("{prefix}{line}"))
                .collect(),
            functions,
            sums: Sums {
                tallies: profile.tallies,
                threads,
                thread_ns: profile.thread_ns(),
                shares: shares.basis,
                stalled_ns: run.tally.stalled_ns,
                paused_ns: end.as_ref().map_or(0, |end| end.paused_ns),
                calls_for_timeline: profile.calls_for_timeline(),
                losses: run.losses(),
            },
            end: end.clone(),
            damage: run.damage.clone(),
            duration_ns: run.elapsed_ns(),
            tail: profile.tail,
            processes,
            ..Self::default()
        };
        if process.sampling.is_some() && !summary.has_only_lines() {
            summary.processes.extend(processes::only_sampled(
                &run.sampled,
                &profile.programs,
                process.rank,
            ));
        }
        summary.note_gaps(profile);
        summary.add_components(run);
        summary.further_notes.extend(end.iter().flat_map(|end| end.notes.clone()));
        summary.further_notes.extend(summary.analyses.notes(run));
        summary.settle();
        summary
    }

    pub(crate) fn diagnose(&mut self, assessed: Assessed) {
        let diagnosis = (!self.analyses.metrics.is_stat)
            .then(|| Diagnosis::of(assessed, &self.functions, &self.analyses));
        if let Some((efficiency, ns)) = self
            .analyses
            .efficiency
            .as_mut()
            .zip(diagnosis.as_ref().and_then(Diagnosis::transfer_ns))
        {
            efficiency.split_communication(ns);
        }
        self.diagnosis = diagnosis;
    }

    /// The start, the end and the thread of the longer segments of the critical path.
    pub(crate) fn critical_track(&self) -> &[(u64, u64, String)] {
        self.diagnosis.as_ref().map_or(&[], |it| &it.costs.track)
    }

    fn note_gaps(&mut self, profile: &Profile) {
        let pause = (self.sums.paused_ns > 0).then(|| format!(
            "the program paused the recording for {}; calls that were open meanwhile include that time, and waits and imbalances leave it out",
            duration(self.sums.paused_ns)
        ));
        let (programs, threads) =
            (processes::left_out(&profile.programs), processes::merged_threads(profile));
        self.further_notes.extend(
            programs.into_iter().chain(threads).chain(profile.counting_notes()).chain(pause),
        );
    }

    /// Gives the functions their values of the components beside the clock.
    fn add_components(&mut self, run: &Run) {
        let (profile, mut shared) = (run.profile(), Vec::new());
        for &source in profile.components.shown.iter().filter(|&&source| source != Source::Clock) {
            let table = profile.calls_of_all(source).by_label();
            let description = table.description();
            self.add_values(&table);
            self.columns.extend(description.columns.iter().filter(|_| table.has_values()).cloned());
            self.further_notes.extend(table.caveats().map(str::to_owned));
            shared.extend(description.is_shared.then(|| description.name.clone()));
        }
        if self.sums.threads > 1 && !shared.is_empty() {
            self.further_notes.push(format!(
                "these are not kept by thread, so they include the work of others: {}",
                shared.join(", ")
            ));
        }
        if !self.columns.is_empty()
            && profile.threads.values().any(|root| !root.estimated.is_empty())
        {
            self.further_notes.push(UNESTIMATED_VALUES.into());
        }
        if let Some(table) = self.analyses.energy.of_calls(run) {
            self.add_values(&table.by_label());
            self.columns.extend(table.description().columns.first().cloned());
        }
    }

    /// Gives the functions their shares and their order, once all are there.
    fn settle(&mut self) {
        for function in &mut self.functions {
            function.share.settle([function.self_ns, function.total_ns], &self.sums.shares);
        }
        self.analyses.metrics.add_values(&mut self.functions);
        self.functions.dyn_sort_by_key(|totals| std::cmp::Reverse(totals.kept()[0]));
        let Analyses { samples, overhead, .. } = &mut self.analyses;
        let running_ns =
            samples.as_ref().filter(|it| it.event.is_none()).map_or(0, |it| it.running);
        overhead.settle(
            &self.functions,
            self.sums.tallies.counted,
            self.sums.shares.whole,
            running_ns,
        );
    }

    /// `table` has one row for each label.
    fn add_values(&mut self, table: &Table) {
        let rows: FxHashMap<_, _> = table.rows().iter().map(|row| (&*row.label, row)).collect();
        for function in &mut self.functions {
            let row = rows.get(function.name.as_str()).filter(|row| row.calls() > 0);
            let cells =
                table.description().columns.iter().zip(row.iter().flat_map(|row| &row.cells));
            let values = cells.map(|(column, cell)| (column.name.clone(), cell.total(column)));
            function.values.extend(values.filter(|it| !it.1.is_nan()));
        }
    }

    /// Whether the samples only tell the time of Python's lines.
    fn has_only_lines(&self) -> bool {
        self.process.sampling.as_ref().is_some_and(|it| it.is_for_lines)
    }

    pub(crate) fn add_output(&mut self, result: Result<PathBuf, Error>) {
        match result {
            Ok(path) => self.files.push(path),
            Err(error) => self.errors.push(error),
        }
    }

    /// The files that the ranks of a job have written.
    pub fn files_of_ranks(&self) -> &[String] {
        self.job.as_ref().map_or(&[], |job| &job.files)
    }

    fn processes_json(&self) -> Vec<Value> {
        let mut processes = Vec::from_iter(self.processes.iter().map(|entry| json!(entry)));
        if let Some(first) = processes.first_mut() {
            first["duration_ns"] = json!(self.duration_ns);
            first["exit_status"] = json!(self.end.as_ref().and_then(|end| end.exit_status));
            first["signal"] = json!(self.end.as_ref().and_then(|end| end.signal.as_ref()));
        }
        self.job.as_ref().map_or(processes, |job| job.processes.clone())
    }

    pub(crate) fn write_json(&self, output: &mut impl Write) -> io::Result<()> {
        /// The large parts are not copied into a value first.
        #[derive(Serialize)]
        struct Parts<'a> {
            #[serde(flatten)]
            small: Value,
            #[serde(flatten)]
            diagnosis: &'a Option<Diagnosis>,
            #[serde(flatten)]
            analyses: &'a Analyses,
            #[serde(skip_serializing_if = "Option::is_none")]
            job: &'a Option<Job>,
            totals: &'a [Totals],
        }

        let Self { process, sums: Sums { tallies, .. }, analyses, job, functions: totals, .. } =
            self;
        let counts = Counts::of(&process.modules);
        let left_out = process
            .modules
            .iter()
            .filter_map(|module| Some((&module.path, module.left_out.as_ref()?)));
        let small = json!({
            "processes": self.processes_json(),
            "functions": {"selected": counts.selected(), "patched": counts.patched},
            "skipped": counts.skipped,
            "excluded": counts.excluded,
            "skipped_modules": left_out.collect::<BTreeMap<_, _>>(),
            "calls": {
                "recorded": tallies.calls, "regions": tallies.regions,
                "unwound": tallies.unwound, "unfinished": tallies.unfinished,
            },
            "shares": self.sums.shares,
            "slices": self.slices.map(|slices| slices.all),
            "timeline_from_ns": self.tail.map(|tail| tail.from_ns.saturating_sub(process.start_ns)),
            "stalled_ns": self.sums.stalled_ns,
            "losses": self.sums.losses,
            "notes": self.notes(),
        });
        serde_json::to_writer_pretty(
            &mut *output,
            &Parts { small, diagnosis: &self.diagnosis, analyses, job, totals },
        )?;
        writeln!(output)
    }
}
