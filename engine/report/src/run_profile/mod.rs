//! The profile of a whole run: all threads and ranks together, in every component that adds up.
//! The views, the page, the exports and comparisons are all made from it.

mod critical_path;
mod gather;
mod identity;
mod levels;
pub(crate) mod listings;
mod measure;
mod modules;
mod stored;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rocsys_config::{Ids, Settings};
use rocsys_profile::description::Unit;
use rocsys_text::nearest;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

pub(crate) use self::critical_path::CRITICAL_PATH;
pub(crate) use self::identity::Identity;
use self::levels::Levels;
use self::listings::Listings;
pub(crate) use self::measure::{Amount, Labels, Measure};
use self::modules::Modules;
pub(crate) use self::stored::Stored;
use crate::Recording;
use crate::analysis::efficiency::Times;
use crate::analysis::files::Files;
use crate::analysis::loops::work_of_threads;
use crate::analysis::metrics::{Inputs, Origin, Whole};
use crate::analysis::spread::RankOrThread;
use crate::attribution::Attribution;
use crate::components::Source;
use crate::error::Error;
use crate::index::Shortcuts;
use crate::namesakes::{FunctionList, Namesakes};
use crate::pass::{NoExporter, Pass};
use crate::playback::Playback;
use crate::replay::Histogram;
use crate::sampled::lines::{Line, LineAmounts};
use crate::shares::Basis;
use crate::window::{Cut, Window};

/// What the notes on losses have in them.
pub(crate) const INCOMPLETE: &str = "is incomplete: ";
/// So many recordings are in memory at once.
const BATCH: usize = 16;

/// The single calls of one label.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Latency {
    pub histogram: Histogram,
    pub max_ns: u64,
    /// When that call began, in nanoseconds since 1970, and where.
    pub slowest: (u64, RankOrThread),
}

/// The time series of one value. Its times are nanoseconds since 1970.
#[derive(Serialize, Deserialize)]
pub(crate) struct TimeSeries {
    /// What it is, with its unit.
    pub title: String,
    pub owner: String,
    pub points: Vec<(u64, f64)>,
}

/// The samples of running threads, by the lines of the source.
#[derive(Default)]
pub(crate) struct Lines {
    /// What was sampled, unless that was the CPU time.
    pub event: Option<String>,
    pub basis: Basis,
    pub amounts: BTreeMap<Line, LineAmounts>,
}

/// The part of a run that is wanted.
#[derive(Clone, Debug)]
pub struct Part {
    /// By their numbers in the profile.
    pub threads: Ids,
    /// A run that is no job is rank 0.
    pub ranks: Ids,
    /// Calls are cut at its ends.
    pub window: Option<Window>,
}

impl Part {
    /// All of it.
    pub const WHOLE: Self = Self { threads: Ids::All, ranks: Ids::All, window: None };
}

/// How a run was measured. Runs that differ in this cannot be averaged.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mode {
    pub is_sampled: bool,
    pub is_traced: bool,
    pub is_stat: bool,
}

/// What a run has spent, and where.
#[derive(Default)]
pub struct RunProfile {
    pub(crate) labels: Labels,
    /// The first is the one that says most about where the time goes.
    pub(crate) measures: Vec<Measure>,
    pub(crate) latencies: BTreeMap<u32, Latency>,
    pub(crate) lines: Lines,
    /// Those of the heap and of files, by the names of their measures.
    pub(crate) other_lines: BTreeMap<String, BTreeMap<Line, LineAmounts>>,
    pub(crate) files: Files,
    modules: Modules,
    pub(crate) listings: Listings,
    /// From the start to the end of the longest rank.
    pub(crate) elapsed_ns: u64,
    /// The words of the first rank's command, and the directory of its recording.
    pub(crate) command: Vec<String>,
    pub(crate) directory: PathBuf,
    pub(crate) mode: Mode,
    /// How many recordings it has, and the times of those that have efficiencies.
    pub(crate) ranks: u64,
    pub(crate) times: Option<Times>,
    pub(crate) all_series: Vec<TimeSeries>,
    /// When the first rank began, in nanoseconds since 1970.
    pub(crate) start_unix_ns: Option<u64>,
    /// How many ranks of its job have no recording here.
    pub(crate) missing_ranks: usize,
    /// What a reader must know.
    pub notes: BTreeSet<String>,
}

impl RunProfile {
    fn read_one(
        path: &Path,
        of_job: &Namesakes,
        part: &Part,
        origin_unix_ns: u64,
        settings: &Settings,
    ) -> Result<(Self, Levels, FunctionList), Error> {
        let mut recording = Recording::open(path)?;
        recording.namesakes = of_job.clone();
        let mut pass = Pass::<NoExporter>::new(&recording, None, settings);
        let process = &recording.process;
        let origin_ns =
            process.start_ns.saturating_sub(process.start_unix_ns.saturating_sub(origin_unix_ns));
        let time = |after_ns: u64| origin_ns.saturating_add(after_ns);
        let (from_ns, to_ns) = part.window.map_or((0, u64::MAX), |it| {
            (if it.from_ns == 0 { 0 } else { time(it.from_ns) }, time(it.to_ns))
        });
        let cut = Cut { from_ns, to_ns, threads: part.threads.clone() };
        let is_whole = !cut.is_window() && !matches!(cut.threads, Ids::Listed(_));
        let shortcuts =
            cut.is_window().then(|| Shortcuts::load(&recording, from_ns..=to_ns, false));
        if is_whole {
            pass = pass.with_analyses();
        } else {
            pass.run.sampled.cut = Some(cut.clone());
            pass.run.replay.cut_to(cut.clone());
        }
        Playback::new(recording).skipping(shortcuts.unwrap_or_default()).finish(
            &mut [&mut pass],
            &[],
            ("", &()),
        );
        let Pass { run, mut analyses, .. } = pass;
        run.wrong_formula.clone().map_or(Ok(()), Err)?;
        if let Some(analyses) = analyses.as_mut().filter(|_| run.asks_for_energy())
            && let Some(mut attribution) = Attribution::plan(&run, analyses)
        {
            Playback::new(run.reopen()?).finish(&mut [&mut attribution], &[], ("", &()));
            attribution.finish(&run, analyses);
        }
        let (mut run_profile, profile) = (Self::of(&run, analyses.as_ref()), run.profile());
        run_profile.note_gaps(&run, cut.is_window());
        if !is_whole && (run.resources.has_heaps || run.resources.has_files) {
            run_profile
                .notes
                .insert("a window or a choice of threads leaves the heap and files out".into());
        }
        if run.code.has_work && cut.is_window() {
            run_profile.notes.insert("a window leaves the counts of work out".into());
        }
        if run.code.has_work && run.code.roofs.is_none() {
            run_profile
                .notes
                .insert("this run has counted its work, so its times are too long".into());
        }
        // Counts have no times, so a window has none of them.
        if !is_whole && !cut.is_window() {
            work_of_threads(&run, &cut.threads).iter().for_each(|it| run_profile.add_table(&it.1));
        }
        let has_levels = |&&source: &&Source| {
            profile.components.description(source).columns.iter().any(|it| !it.is_additive())
        };
        let tables = profile.components.shown.iter().filter(has_levels);
        let tables = tables.map(|&source| profile.calls_of_all(source));
        let tables = tables.chain(run.polled.gpu_tables().filter(|_| is_whole));
        let energy = analyses.as_ref().map(|it| &it.energy);
        let inputs = (!run.metrics.is_empty()).then(|| Inputs::new(&run, energy, None));
        let metrics = run.metrics.iter().filter_map(|it| inputs.as_ref()?.derive(it));
        let mut levels = Levels::default();
        levels.wholes.extend((is_whole && run_profile.mode.is_stat).then(|| Whole::of(&run)));
        for (origin, table) in tables.map(|it| (Origin::Calls, it)).chain(metrics) {
            levels.add_table(&table, origin == Origin::Samples);
            let has_formulas = table.description().columns.iter().any(|it| it.formula.is_some());
            run_profile.notes.extend(table.caveats().filter(|_| has_formulas).map(str::to_owned));
        }
        Ok((run_profile, levels, run.renamer.namesakes.function_list()))
    }

    /// Also gives the functions of all ranks, if a rank's labels do not tell them apart.
    fn read_ranks(
        paths: &[PathBuf],
        read: impl Fn(&Path) -> Result<(Self, Levels, FunctionList), Error> + Sync,
    ) -> Result<(Self, Option<Namesakes>), Error> {
        let (mut run_profile, mut levels) = (Self::default(), Levels::default());
        let (mut of_job, mut given) = (Namesakes::default(), FxHashSet::default());
        for batch in paths.chunks(BATCH) {
            let parts = batch.par_iter().map(|path| read(path));
            for (own, own_levels, function_list) in parts.collect::<Result<Vec<_>, _>>()? {
                run_profile.add(own.into());
                levels.add(own_levels);
                given.extend(of_job.add_function_list(function_list));
            }
        }
        run_profile.add_levels(levels);
        of_job.settle();
        let is_outdated = paths.len() > 1 && !given.iter().all(|it| of_job.is_final(it));
        Ok((run_profile, is_outdated.then_some(of_job)))
    }

    /// Reads the recordings of one run.
    pub fn read(paths: &[PathBuf], part: &Part, settings: &Settings) -> Result<Self, Error> {
        let describe = |path| {
            Recording::open(path).map(|it| {
                (
                    it.path,
                    it.process.rank,
                    it.process.start_unix_ns,
                    it.process.job.map_or(0, |job| job.size),
                )
            })
        };
        let (mut all, mut faults) = (Vec::new(), Vec::new());
        for (path, result) in
            paths.iter().zip(Vec::from_par_iter(paths.par_iter().map(|path| describe(path))))
        {
            match result {
                Ok(found) => all.push(found),
                Err(error) if paths.len() == faults.len() + 1 => return Err(error),
                Err(error) => faults.push(format!("'{}' {INCOMPLETE}{error}", path.display())),
            }
        }
        let (found, size) = (
            BTreeSet::from_iter(all.iter().map(|it| it.1)).len(),
            all.iter().map(|it| it.3 as usize).max().unwrap_or(0),
        );
        faults.extend(
            (found < size).then(|| format!("this has only {found} of the job's {size} ranks")),
        );
        let start_unix_ns = all.iter().map(|it| it.2).min();
        let directory =
            all.first().and_then(|it| it.0.parent()).map(Into::into).unwrap_or_default();
        let (origin, mut settings) = (start_unix_ns.unwrap_or(0), settings.clone());
        settings.tables.row_per_call = false;
        let paths =
            Vec::from_iter(all.into_iter().filter(|it| part.ranks.contains(it.1)).map(|it| it.0));
        let read = |of_job: &Namesakes| {
            Self::read_ranks(&paths, |path| Self::read_one(path, of_job, part, origin, &settings))
        };
        let mut run_profile = match read(&Namesakes::default())? {
            (_, Some(of_job)) => read(&of_job)?.0,
            (run_profile, None) => run_profile,
        };
        run_profile.notes.extend(faults);
        Ok(Self {
            start_unix_ns,
            missing_ranks: size.saturating_sub(found),
            directory,
            ..run_profile
        })
    }

    /// The measure with this name, or else all the columns of the component that has it.
    pub(crate) fn measures_called(&self, name: &str) -> Vec<&Measure> {
        match self.measures.iter().find(|it| it.identity.is_called(name)) {
            Some(measure) => vec![measure],
            None => self.measures.iter().filter(|it| it.identity.has_alias(name)).collect(),
        }
    }

    /// The first measure with this name, or else the first of all.
    pub(crate) fn measure(&self, name: Option<&str>) -> Result<&Measure, Error> {
        let Some(name) = name.filter(|_| !self.measures.is_empty()) else {
            return self.measures.first().ok_or(Error::Empty);
        };
        self.measures_called(name).first().copied().ok_or_else(|| Error::NoComponent {
            name: name.into(),
            known: Vec::from_iter(self.measures.iter().map(|it| it.name())).join(", "),
        })
    }

    pub(crate) fn no_function(&self, name: &str) -> Error {
        Error::NoFunction {
            name: name.into(),
            nearest: nearest(name, self.labels.all()).join(", "),
        }
    }

    /// Only the times of traced calls have them.
    pub(crate) fn has_latencies(&self, measure: &Measure) -> bool {
        measure.name() == "wall_clock"
            && measure.unit == Unit::Nanoseconds
            && !self.latencies.is_empty()
    }

    pub(crate) fn seconds(&self, unix_ns: u64) -> f64 {
        unix_ns.wrapping_sub(self.start_unix_ns.unwrap_or(0)) as i64 as f64 / 1e9
    }
}
