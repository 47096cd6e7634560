//! Writes the outputs of a recording.

use std::path::PathBuf;

use rocsys_abi::fact::FactKind;
use rocsys_config::{OutputNames, Settings};
use rocsys_format::recording::Record;
use rocsys_profile::Progress;

use crate::analysis::history::Observed;
use crate::analysis::{Analyses, metrics};
use crate::attribution::Attribution;
use crate::diagnosis::Assessed;
use crate::error::Error;
use crate::export::profile::{self, Omitted};
use crate::export::timeline::{Perfetto, Placement, frame};
use crate::export::{metadata, page, wanted_stacks};
use crate::facts::log::Sorters;
use crate::index::{Indexer, Shortcuts};
use crate::marks::Filter;
use crate::output::{self, timeline_path, written};
use crate::pass::Pass;
use crate::playback::Playback;
use crate::recording::Recording;
use crate::replay::Profile;
use crate::run::Run;
use crate::run_profile::RunProfile;
use crate::second_pass::{Exports, SecondPass};
use crate::summary::Summary;
use crate::window::Window;

/// A recording below this size is read again if its timeline has labels that have grown since. On
/// a larger one's, the first of several namesakes keeps its short label.
const SMALL_BYTES: u64 = 1 << 20;

/// The outputs of one recording, in the making.
pub struct Report {
    playback: Playback,
    pass: Pass<Perfetto>,
    names: OutputNames,
    last_records: Vec<Record>,
}

/// The names of a rank go to the process that is one for MPI, which a script may have started.
fn names_of_profiles(names: &OutputNames, profile: &Profile) -> OutputNames {
    let start = profile.facts.kept(FactKind::Init).next();
    let pid = start.map(|key| profile.programs[key.thread.program].record.pid);
    names.rank().zip(pid).map_or(names.clone(), |(rank, pid)| names.of_rank(rank, pid))
}

/// Writes the profiles, the coverage and the metadata.
fn write_profiles(
    run: &Run,
    summary: &mut Summary,
    names: &OutputNames,
) -> Vec<Result<PathBuf, Error>> {
    let Run { process, settings, sampled, renamer, .. } = run;
    let (names, omitted) = (&names_of_profiles(names, run.profile()), &Omitted::of(run, settings));
    let profiles = settings.profile.then(|| {
        let mut written =
            profile::write(run.profile(), &renamer.namesakes, (process, omitted), settings, names);
        if process.sampling.as_ref().is_some_and(|it| !it.is_for_lines) {
            written.add_sampled(sampled, &renamer.namesakes, (process, omitted), settings, names);
        }
        run.polled
            .gpu_tables()
            .for_each(|table| written.add_of(process.pid, table, process, settings, names));
        let others =
            summary.analyses.energy.tables(run).into_iter().chain(summary.analyses.profiles(run));
        let others = others.chain(metrics::of_each_process(run, &summary.analyses.energy));
        for (pid, table) in others.filter(|(pid, _)| !omitted.has(*pid)) {
            written.add_of(pid, table.shaped(&settings.tables), process, settings, names);
        }
        written
    });
    let profile::Written { files, notes } = profiles.unwrap_or_default();
    summary.further_notes.extend(notes);
    let coverage = run.covered.write(settings, names);
    let metadata = metadata::write_all((process, omitted), run.profile(), &files, settings, names);
    files.into_iter().map(|file| file.path).chain(coverage).chain(metadata).collect()
}

/// Ends the timeline of a pass, if it has one, and tells the summary of it.
fn finish_timeline(pass: &mut Pass<Perfetto>, path: PathBuf, summary: &mut Summary) {
    let is_whole = !pass.run.replay.outputs.filter.is_window();
    let closing = frame::critical_path(summary.critical_track());
    let Some(result) = pass
        .finish_timeline(|slices| summary.timeline_notices(is_whole.then_some(slices)), &closing)
    else {
        return;
    };
    let result = result.map(|(slices, omissions)| {
        summary.slices = is_whole.then_some(slices);
        summary.further_notes.extend(omissions);
    });
    summary.add_output(written(path, result));
}

impl Report {
    fn begin(recording: Recording, pass: Pass<Perfetto>, names: &OutputNames) -> Self {
        let mut playback = Playback::new(recording);
        playback.indexer = Some(Indexer::default());
        Self {
            playback,
            pass: pass.with_analyses(),
            names: names.clone(),
            last_records: Vec::new(),
        }
    }

    /// Begins a report. Errors in writing are kept for [`Summary::errors`].
    pub fn new(recording: Recording, settings: &Settings, names: &OutputNames) -> Self {
        let place = (&*timeline_path(names, ""), Placement::default());
        let mut pass = match settings.trace {
            true => Pass::for_timeline(&recording, place, Filter::ALL, settings),
            false => Pass::new(&recording, None, settings),
        };
        // One slice stands for the whole run.
        pass.max_calls = settings.timeline.max_slices.wrapping_sub(1);
        Self::begin(recording, pass, names)
    }

    /// Begins the report of a rank whose timeline and summary come from a [`Merge`](crate::Merge).
    pub fn of_rank(recording: Recording, settings: &Settings, names: &OutputNames) -> Self {
        let mut pass = Pass::new(&recording, None, settings);
        pass.run.replay.outputs.profile.facts.log.sorters =
            Some(Sorters::new(names.directory()).into());
        Self::begin(recording, pass, names)
    }

    /// Takes in one more record, on the calling thread alone. False if there is none yet.
    pub fn advance(&mut self) -> bool {
        self.playback.advance(|record| self.pass.add_in_background(record))
    }

    /// The size of `MPI_COMM_WORLD`, if the program has started MPI as far as the recording has been read.
    pub fn world_size(&self) -> Option<u32> {
        self.pass.run.profile().facts.kept(FactKind::Init).next().map(|key| key.tag as u32)
    }

    /// Takes in the rest of the recording. `last_records` may be missing from the file.
    pub fn read_rest(&mut self, last_records: &[Record], progress: &dyn Progress) {
        self.last_records = last_records.into();
        self.playback.finish(
            &mut [&mut self.pass],
            last_records,
            ("Reading the recording", progress),
        );
    }

    /// Finishes the analyses. With `writes_files`, it writes the profiles, and begins the exports.
    /// Their pass is put off where it can be, so that the run need not be in memory beside it.
    fn analyse(
        &mut self,
        writes_files: bool,
        exports: &Exports,
        progress: &dyn Progress,
    ) -> (Summary, SecondPass, Observed) {
        let (run, mut analyses) = (&self.pass.run, self.pass.analyses.take().unwrap_or_default());
        let observed = std::mem::take(&mut analyses.history).into_history(run);
        let attribution = writes_files.then(|| Attribution::plan(run, &analyses)).flatten();
        let (mut second, error) = match SecondPass::new(run, attribution, exports) {
            Ok(second) => (second, None),
            Err(error) => (SecondPass::default(), Some(error)),
        };
        if second.attribution.is_some() {
            second.read(&self.last_records, progress);
        }
        if let Some(attribution) = second.attribution.take() {
            attribution.finish(run, &mut analyses);
        }
        let mut summary = Summary::of(run, analyses);
        summary.errors.extend(error);
        (summary, second, observed)
    }

    fn run_profile(&self, summary: &Summary) -> Option<RunProfile> {
        let Run { settings, .. } = &self.pass.run;
        let is_wanted = settings.output.html
            || settings.tables.merges_ranks
            || settings.tables.rank_groups > 0
            || wanted_stacks(settings).next().is_some();
        is_wanted.then(|| RunProfile::of(&self.pass.run, Some(&summary.analyses)))
    }

    fn rocpd_path(&self) -> Option<PathBuf> {
        self.pass.run.settings.output.rocpd.then(|| self.names.file("rocpd", "db"))
    }

    /// Takes in the rest and writes the outputs. `last_records` may be missing from the file.
    pub fn finish(mut self, last_records: &[Record], progress: &dyn Progress) -> Summary {
        self.read_rest(last_records, progress);
        let (path, settings) = (timeline_path(&self.names, ""), self.pass.run.settings.clone());
        if self.pass.run.renamer.is_timeline_outdated() && self.playback.position() < SMALL_BYTES {
            self.pass.exporter = None;
        }
        let timeline = (settings.trace && self.pass.exporter.is_none()).then(|| {
            let profile = self.pass.run.profile();
            let further_roots = profile.programs.shown().count() as u64 - 1;
            (
                path.clone(),
                profile
                    .durations
                    .filter_for_longest(self.pass.max_calls.saturating_sub(further_roots)),
            )
        });
        let otf2 = output::otf2_path(&self.names, &settings);
        let exports = Exports { timeline, rocpd: self.rocpd_path(), otf2 };
        let (mut summary, mut second, observed) = self.analyse(true, &exports, progress);
        let directory = observed.directory.clone();
        match Assessed::alone(observed, settings.output.html) {
            Ok(assessed) => summary.diagnose(assessed),
            Err(source) => summary.errors.push(Error::Output { path: directory, source }),
        }
        finish_timeline(&mut self.pass, path.clone(), &mut summary);
        progress.begin("Writing the profile", 1);
        let run_profile = self.run_profile(&summary);
        let profiles = write_profiles(&self.pass.run, &mut summary, &self.names);
        let Self { pass, names, .. } = self;
        drop(pass);

        second.read(last_records, progress);
        if let Some(pass) = &mut second.timeline {
            finish_timeline(pass, path, &mut summary);
        }
        profiles.into_iter().for_each(|result| summary.add_output(result));
        if let Some(run_profile) = run_profile.as_ref().filter(|_| settings.output.html) {
            summary.add_output(page::write_run(
                names.page(&settings),
                &summary.overview(),
                run_profile,
            ));
        }
        let own = output::write(names.file("summary", "json"), |file| summary.write_json(file));
        let stacks =
            run_profile.iter().flat_map(|run_profile| run_profile.write_stacks(&settings, &names));
        [own]
            .into_iter()
            .chain(stacks)
            .chain(second.finish(exports))
            .for_each(|it| summary.add_output(it));
        summary
    }

    /// For [`Report::of_rank`], after [`Report::read_rest`]. With `writes_files`, it writes the rank's own.
    pub(crate) fn into_results(
        mut self,
        writes_files: bool,
        progress: &dyn Progress,
    ) -> (Run, Summary, Option<RunProfile>, Observed) {
        let exports = Exports {
            timeline: None,
            rocpd: self.rocpd_path().filter(|_| writes_files),
            otf2: None,
        };
        let (mut summary, mut second, observed) = self.analyse(writes_files, &exports, progress);
        let (run_profile, run) = (self.run_profile(&summary), self.pass.run);
        if writes_files {
            let profiles = write_profiles(&run, &mut summary, &self.names);
            let stacks = run_profile
                .iter()
                .flat_map(|run_profile| run_profile.write_stacks(&run.settings, &self.names));
            second.read(&self.last_records, progress);
            profiles
                .into_iter()
                .chain(stacks)
                .chain(second.finish(exports))
                .for_each(|it| summary.add_output(it));
        }
        (run, summary, run_profile, observed)
    }

    /// Writes only a timeline, with every call that overlaps `window`. Of the summary, only the
    /// files, errors and losses hold, since most of the recording may not be read.
    pub fn write_window(
        recording: Recording,
        window: Window,
        path: PathBuf,
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Summary {
        let (start_ns, mut unlimited) = (recording.process.start_ns, settings.clone());
        unlimited.timeline.max_slices = 0;
        let [from_ns, to_ns] = [window.from_ns, window.to_ns].map(|it| start_ns.saturating_add(it));
        let mut pass = Pass::for_timeline(
            &recording,
            (&path, Placement::default()),
            Filter::window(from_ns, to_ns),
            &unlimited,
        );
        let shortcuts = Shortcuts::load(&recording, from_ns..=to_ns, true);
        Playback::new(recording).skipping(shortcuts).finish(
            &mut [&mut pass],
            &[],
            ("Writing the timeline", progress),
        );
        let mut summary = Summary::of(&pass.run, Analyses::default());
        finish_timeline(&mut pass, path, &mut summary);
        summary
    }
}
