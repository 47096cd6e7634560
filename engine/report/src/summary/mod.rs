//! What a run comes to: for the terminal, and as `summary.json`.

mod coroutines;
mod devices;
mod figures;
mod gpu;
mod hot_spots;
mod hot_spots_text;
mod losses;
mod memory;
mod notes;
mod overhead;
mod overview;
mod processes;
mod ranks;
mod spread;
mod spread_text;
mod sum;
mod terminal;
mod totals;
mod traffic;
pub(crate) mod untraced;
mod waiting;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use rocsys_format::recording::{End, Module, Process, Selection};
use rocsys_profile::description::Column;
use rocsys_profile::table::Table;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use self::coroutines::Coroutines;
use self::devices::Devices;
pub(crate) use self::figures::Figures;
use self::gpu::Gpu;
use self::hot_spots::HotSpots;
pub(crate) use self::losses::LossesIn;
use self::memory::Spaces;
use self::overhead::Overhead;
pub(crate) use self::overview::Overview;
use self::ranks::Job;
pub(crate) use self::ranks::{Messages, listed};
pub(crate) use self::spread::Who;
pub(crate) use self::sum::{Sum, Whole};
pub(crate) use self::terminal::{amount, by_cause, counted, grouped};
pub(crate) use self::totals::OF_RUNTIMES;
use self::totals::Totals;
use self::waiting::Waiting;
pub(crate) use self::waiting::{Cause, Waits};
use crate::Error;
use crate::components::Source;
use crate::energy::Energy;
use crate::polled::Polled;
use crate::replay::{Profile, Programs, Tail, Tallies};
use crate::sampled::Sampled;
use crate::shares::{Basis, CallShares};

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

/// The time from the start of a recording's program to the end of the last.
pub(crate) fn elapsed_ns(process: &Process, profile: &Profile, end: Option<&End>) -> u64 {
    let (programs, sampling) =
        (&profile.programs, process.sampling.as_ref().filter(|it| !it.is_for_lines));
    // No thread tells the end of a program that was not traced. Samples cover the loading of the
    // program, and whatever it becomes by `exec`.
    let is_unseen =
        sampling.is_some() || programs.last_of(&programs.processes[0]).left_out.is_some();
    let end_ns = profile.last_ns.max(end.filter(|_| is_unseen).map_or(0, |end| end.gone_ns));
    (end_ns - process.start_ns).saturating_add(sampling.map_or(0, |it| it.loading_ns))
}

/// How many slices a timeline has.
#[derive(Clone, Copy, Default, Serialize, serde::Deserialize)]
pub(crate) struct Slices {
    pub all: u64,
    /// Without those that stand for whole programs.
    pub of_calls: u64,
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
    /// Why the work of a GPU is missing. These are notes too, but come first.
    gpu_alerts: Vec<String>,
    /// The lines that tell of coverage.
    pub(crate) coverage: Vec<String>,
    /// Those that have a value for some label.
    columns: Vec<Column>,
    /// By their own share, the largest first.
    functions: Vec<Totals>,
    end: Option<End>,
    losses: BTreeMap<String, u64>,
    pub(crate) losses_in: LossesIn,
    damage: Option<String>,
    duration_ns: u64,
    /// The spans of all threads together.
    thread_ns: u64,
    /// What the shares of `functions` are of.
    shares: Basis,
    stalled_ns: u64,
    /// For how long the program has paused the recording. Nothing is known of that time.
    paused_ns: u64,
    threads: usize,
    tallies: Tallies,
    tail: Option<Tail>,
    calls_for_timeline: u64,
    hot_spots: Option<HotSpots>,
    processes: Vec<processes::Entry>,
    overhead: Overhead,
    devices: Devices,
    waiting: Waiting,
    spaces: Spaces,
    coroutines: Coroutines,
    pub(crate) gpu: Gpu,
    /// For a merge, whose `process` is that of the first rank.
    job: Option<Job>,
}

impl Summary {
    fn blank(process: Process) -> Self {
        Self { process, ..Self::default() }
    }

    pub(crate) fn new(
        process: Process,
        profile: &Profile,
        shares: CallShares,
        end: Option<End>,
        losses: BTreeMap<String, u64>,
        stalled_ns: u64,
        damage: Option<String>,
    ) -> Self {
        let processes = processes::traced(profile, process.rank);
        let mut summary = Self {
            further_notes: processes::left_out(&profile.programs),
            duration_ns: elapsed_ns(&process, profile, end.as_ref()),
            thread_ns: profile.thread_ns(),
            threads: processes.iter().filter_map(|entry| entry.threads).sum(),
            tallies: profile.tallies,
            tail: profile.tail,
            calls_for_timeline: profile.calls_for_timeline(),
            spaces: Spaces::of(profile),
            coroutines: Coroutines::of(profile),
            gpu: Gpu::of(profile, &process),
            gpu_alerts: end.iter().flat_map(|end| end.gpu_alerts.clone()).collect(),
            paused_ns: end.as_ref().map_or(0, |end| end.paused_ns),
            processes,
            end,
            losses,
            damage,
            stalled_ns,
            ..Self::blank(process)
        };
        summary
            .further_notes
            .extend(processes::merged_threads(profile).into_iter().chain(Gpu::notes(profile)));
        summary.further_notes.extend(profile.counting_notes());
        summary.further_notes.extend((summary.paused_ns > 0).then(|| format!(
            "the program paused the recording for {}; calls that were open meanwhile include that time, and waits and imbalances leave it out",
            terminal::duration(summary.paused_ns)
        )));
        summary.add_totals(profile, shares);
        summary
    }

    fn add_totals(&mut self, profile: &Profile, shares: CallShares) {
        self.functions = Totals::of(profile, &self.process, &shares, self.threads > 1);
        self.shares = shares.basis;
        self.waiting = Waiting::of(profile, &self.process, &self.functions);
        let mut shared = Vec::new();
        for &source in profile.components.shown.iter().filter(|&&source| source != Source::Clock) {
            let table = profile.calls_of_all(source).by_label();
            let description = table.description();
            self.add_values(&table);
            self.columns.extend(description.columns.iter().filter(|_| table.has_values()).cloned());
            self.further_notes.extend(table.caveats().map(str::to_owned));
            shared.extend(description.is_shared.then(|| description.name.clone()));
        }
        if self.threads > 1 && !shared.is_empty() {
            self.further_notes.push(format!(
                "these are not kept by thread, so they include the work of others: {}",
                shared.join(", ")
            ));
        }
        self.settle();
    }

    /// Gives the functions their shares and their order, once all are there.
    fn settle(&mut self) {
        for function in &mut self.functions {
            function.share.settle([function.self_ns, function.total_ns], &self.shares);
        }
        self.functions.sort_by_key(|totals| std::cmp::Reverse(totals.kept()[0]));
    }

    /// `table` has one row for each label.
    fn add_values(&mut self, table: &Table) {
        let rows: FxHashMap<_, _> = table.rows().iter().map(|row| (&*row.label, row)).collect();
        for function in &mut self.functions {
            let row = rows.get(function.name.as_str()).filter(|row| row.calls() > 0);
            let cells =
                table.description().columns.iter().zip(row.iter().flat_map(|row| &row.cells));
            function
                .values
                .extend(cells.map(|(column, cell)| (column.name.clone(), cell.total(column))));
        }
    }

    pub(crate) fn add_observed(&mut self, sampled: &Sampled, polled: &Polled, programs: &Programs) {
        self.devices = Devices::of(polled);
        self.further_notes.extend(self.devices.note(self.duration_ns));
        self.further_notes.extend(self.end.iter().flat_map(|end| end.notes.clone()));
        if self.process.sampling.is_none() {
            return;
        }
        self.hot_spots = Some(HotSpots::of(sampled, &self.process));
        if !self.has_only_lines() {
            self.processes.extend(processes::only_sampled(sampled, programs, self.process.rank));
        }
    }

    /// Whether the samples only tell the time of Python's lines.
    fn has_only_lines(&self) -> bool {
        self.process.sampling.as_ref().is_some_and(|it| it.is_for_lines)
    }

    pub(crate) fn add_energy(&mut self, energy: &Energy) {
        self.add_values(&energy.calls.by_label());
        let sum = energy.calls.description().columns.first();
        self.columns.extend(sum.filter(|_| !energy.calls.rows().is_empty()).cloned());
        let caveats = energy.tables.iter().flat_map(|(_, table)| table.caveats()).next();
        self.further_notes.extend(energy.note.into_iter().chain(caveats).map(str::to_owned));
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
            waiting: &'a Waiting,
            #[serde(skip_serializing_if = "Option::is_none")]
            job: &'a Option<Job>,
            totals: &'a [Totals],
            samples: &'a Option<HotSpots>,
        }

        let Self { process, tallies, waiting, job, functions: totals, hot_spots: samples, .. } =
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
            "shares": self.shares,
            "overhead": self.overhead,
            "slices": self.slices.map(|slices| slices.all),
            "timeline_from_ns": self.tail.map(|tail| tail.from_ns.saturating_sub(process.start_ns)),
            "stalled_ns": self.stalled_ns,
            "losses": self.losses,
            "losses_in": self.losses_in,
            "notes": self.notes(),
            "memory_spaces": self.spaces,
            "coroutines": self.coroutines,
            "gpu": self.gpu,
            "devices": self.devices,
        });
        serde_json::to_writer_pretty(
            &mut *output,
            &Parts { small, waiting, job, totals, samples },
        )?;
        writeln!(output)
    }
}
