//! Writes the outputs of a recording.

use std::path::PathBuf;

use rocsys_abi::Category;
use rocsys_abi::fact::Deed;
use rocsys_config::{OutputNames, Settings};
use rocsys_format::recording::Record;
use rocsys_profile::Progress;
use rocsys_profile::table::Table;

use crate::energy::{self, Energy};
use crate::facts::log::Sorters;
use crate::index::{Indexer, Shortcuts};
use crate::output::{self, written};
use crate::pass::Pass;
use crate::profile::Omitted;
use crate::timeline::{Filter, Placement};
use crate::{Board, Error, Recording, Study, Summary, gpu, job, metadata, page, profile};

/// A recording below this size is read again if its timeline has labels that have grown since. On
/// a larger one's, the first of several namesakes keeps its short label.
const SMALL_BYTES: u64 = 1 << 20;

/// A stretch of a run, in nanoseconds after its start.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// Its start.
    pub from_ns: u64,
    /// Its end.
    pub to_ns: u64,
}

/// The outputs of one recording, in the making.
pub struct Report {
    pass: Pass,
    settings: Settings,
    names: OutputNames,
}

impl Report {
    /// Begins a report. Errors in writing are kept for [`Summary::errors`].
    pub fn new(recording: Recording, settings: &Settings, names: &OutputNames) -> Self {
        let path = crate::output::timeline_path(names, "");
        let timeline = settings.trace.then(|| (&*path, Placement::default()));
        let mut pass = Pass::new(recording, timeline, Filter::ALL, settings);
        pass.replay.outputs.profile.activity.is_followed = true;
        pass.indexer = Some(Indexer::default());
        // One slice stands for the whole run.
        pass.max_calls = settings.timeline.max_slices.wrapping_sub(1);
        Self { pass, settings: settings.clone(), names: names.clone() }
    }

    /// Begins the report of a rank whose timeline and summary come from a [`Merge`](crate::Merge).
    pub fn of_rank(recording: Recording, settings: &Settings, names: &OutputNames) -> Self {
        let mut pass = Pass::new(recording, None, Filter::ALL, settings);
        let profile = &mut pass.replay.outputs.profile;
        profile.facts.log.sorters = Some(Sorters::new(names.directory()).into());
        profile.activity.is_followed = true;
        pass.indexer = Some(Indexer::default());
        Self { pass, settings: settings.clone(), names: names.clone() }
    }

    /// Takes in one more record, on the calling thread alone. False if there is none yet.
    pub fn advance(&mut self) -> bool {
        let found = self.pass.read_record();
        self.pass.encode(false);
        found
    }

    /// The size of `MPI_COMM_WORLD`, if the program has started MPI as far as the recording has been read.
    pub fn world_size(&self) -> Option<u32> {
        self.pass.replay.outputs.profile.facts.kept(Deed::Init).next().map(|key| key.tag as u32)
    }

    /// Takes in the rest of the recording. `last_records` may be missing from the file.
    pub fn read_rest(&mut self, last_records: &[Record], progress: &dyn Progress) {
        self.pass.read_rest("Reading the recording", last_records, progress);
    }

    /// The names of a rank go to the process that is one for MPI, which a script may have started.
    fn names_of_profiles(&self) -> OutputNames {
        let profile = &self.pass.replay.outputs.profile;
        let pid = profile
            .facts
            .kept(Deed::Init)
            .next()
            .map(|key| profile.programs[key.thread.program].record.pid);
        self.names
            .rank()
            .zip(pid)
            .map_or(self.names.clone(), |(rank, pid)| self.names.of_rank(rank, pid))
    }

    /// For the page and for merged ranks, if those are wanted.
    fn study(&self) -> Option<Study> {
        (self.settings.output.html
            || self.settings.tables.merges_ranks
            || self.settings.tables.rank_groups > 0)
            .then(|| Study::of(&self.pass, true, &self.settings))
    }

    /// Writes all but the timeline and the summary.
    fn write_profiles(
        &self,
        summary: &mut Summary,
        study: Option<&mut Study>,
        progress: &dyn Progress,
    ) -> Vec<Result<PathBuf, Error>> {
        progress.begin("Writing the profile", 1);
        let (Pass { replay, recording, sampled, polled, covered, .. }, settings) =
            (&self.pass, &self.settings);
        let (profile, process, names) =
            (&replay.outputs.profile, &recording.process, &self.names_of_profiles());
        let energy = Energy::of(recording, polled, profile, settings);
        let energy = energy.map_err(|error| summary.errors.push(error)).ok().flatten();
        energy.iter().for_each(|energy| summary.add_energy(energy));
        if let Some((study, energy)) = study.zip(energy.as_ref()) {
            study.add_table(&energy.calls);
        }
        match gpu::host_calls_while_idle(recording, profile, settings) {
            Ok(labels) => summary.gpu.idle_in = labels,
            Err(error) => summary.errors.push(error),
        }
        match energy::of_kernels(recording, polled, profile) {
            Ok(kernels) => summary.gpu.add_energy(kernels),
            Err(error) => summary.errors.push(error),
        }
        let omitted = &Omitted::of(&self.pass, settings);
        let profiles = settings.profile.then(|| {
            let namesakes = &recording.renamer.namesakes;
            let mut written =
                profile::write(profile, namesakes, (process, omitted), settings, names);
            if process.sampling.as_ref().is_some_and(|it| !it.is_for_lines) {
                written.add_sampled(sampled, namesakes, (process, omitted), settings, names);
            }
            polled
                .gpu_tables()
                .for_each(|table| written.add_of(process.pid, table, process, settings, names));
            let is_wanted = |(_, table): &(_, Table)| {
                table.description().name != "comm_data" || settings.records(Category::COMM_DATA)
            };
            let others = energy
                .into_iter()
                .flat_map(|energy| energy.tables)
                .chain(profile.tables_of_facts().filter(is_wanted))
                .chain(profile.tables_of_launches());
            others.filter(|(pid, _)| !omitted.has(*pid)).for_each(|(pid, table)| {
                written.add_of(pid, table.shaped(&settings.tables), process, settings, names)
            });
            written
        });
        let profile::Written { files, notes } = profiles.unwrap_or_default();
        summary.further_notes.extend(notes);
        let coverage = covered.write(settings, names);
        let metadata = metadata::write_all((process, omitted), profile, &files, settings, names);
        files.into_iter().map(|file| file.path).chain(coverage).chain(metadata).collect()
    }

    /// Takes in the rest and writes the outputs. `last_records` may be missing from the file.
    pub fn finish(mut self, last_records: &[Record], progress: &dyn Progress) -> Summary {
        self.read_rest(last_records, progress);
        let mut summary = self.pass.summary();
        let recording = &self.pass.recording;
        if recording.renamer.is_timeline_outdated() && recording.reader.position() < SMALL_BYTES {
            self.pass.take_timeline();
        }
        let mut timeline = self.pass.finish_timeline(&mut summary);
        let mut study = self.study();
        let files = self.write_profiles(&mut summary, study.as_mut(), progress);

        let Self { pass, settings, names } = self;
        let (mut omissions, path) =
            (pass.omissions(&settings), crate::output::timeline_path(&names, ""));
        if settings.trace && timeline.is_none() {
            let profile = &pass.replay.outputs.profile;
            let further_roots = profile.programs.shown().count() as u64 - 1;
            let filter =
                profile.durations.filter_for_longest(pass.max_calls.saturating_sub(further_roots));
            let recording = pass.recording.reopen();
            drop(pass);
            match recording {
                Ok(recording) => {
                    // Now that it is known how long a call must be to get a slice.
                    let mut pass = Pass::new(
                        recording,
                        Some((&path, Placement::default())),
                        filter,
                        &settings,
                    );
                    pass.read_rest("Writing the timeline", last_records, progress);
                    timeline = pass.finish_timeline(&mut summary);
                    omissions = pass.omissions(&settings);
                }
                Err(error) => summary.errors.push(error),
            }
        }
        summary.further_notes.extend(omissions.into_iter().filter(|_| settings.trace));
        let timeline = timeline.map(|result| written(path, result));
        timeline.into_iter().chain(files).for_each(|result| summary.add_output(result));
        study.filter(|_| settings.output.html).inspect(|study| {
            summary.add_output(page::write_run(names.page(&settings), &summary.overview(), study))
        });
        let own = output::write(names.file("summary", "json"), |file| summary.write_json(file));
        summary.add_output(own);
        summary
    }

    /// For [`Report::of_rank`], after [`Report::read_rest`]: writes the profiles if they are wanted,
    /// and leaves on the board what a merge needs. Returns what could not be written.
    pub fn finish_rank(
        mut self,
        writes_profiles: bool,
        board: &Board,
        progress: &dyn Progress,
    ) -> Vec<Error> {
        let mut summary = self.pass.summary();
        let mut study = self.study();
        let files = if writes_profiles {
            self.write_profiles(&mut summary, study.as_mut(), progress)
        } else {
            Vec::new()
        };
        files.into_iter().for_each(|result| summary.add_output(result));
        let mut errors = std::mem::take(&mut summary.errors);
        errors.extend(job::leave_digest(self.pass, summary, study, board).err());
        errors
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
        let (filter, shortcuts) =
            (Filter::window(from_ns, to_ns), Shortcuts::load(&recording, from_ns..=to_ns, true));
        let mut pass =
            Pass::new(recording, Some((&path, Placement::default())), filter, &unlimited);
        pass.shortcuts = shortcuts;
        pass.read_rest("Writing the timeline", &[], progress);
        let mut summary = pass.summary();
        let result = pass.finish_timeline(&mut summary).transpose();
        summary.add_output(written(path, result.map(drop)));
        summary
    }
}
