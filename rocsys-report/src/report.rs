//! Writes the outputs of a recording.

use std::path::PathBuf;

use rocsys_core::settings::OutputNames;
use rocsys_core::{Progress, Settings};
use rocsys_format::recording::Record;

use crate::energy::Energy;
use crate::output::{self, written};
use crate::pass::{Pass, max_points};
use crate::replay::Replay;
use crate::timeline::Filter;
use crate::{Recording, Summary, metadata, profile};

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
        let timeline = settings.trace.then(|| names.timeline(""));
        let mut pass = Pass::new(recording, timeline.as_deref(), Filter::ALL, settings);
        // One slice stands for the whole run.
        pass.max_calls = settings.trace_max_slices.wrapping_sub(1);
        Self { pass, settings: settings.clone(), names: names.clone() }
    }

    /// Takes in one more record, on the calling thread alone. False if there is none yet.
    pub fn advance(&mut self) -> bool {
        let found = self.pass.read_record();
        self.pass.encode(false);
        found
    }

    /// Takes in the rest and writes the outputs. `last_records` may be missing from the file.
    pub fn finish(self, last_records: &[Record], progress: &dyn Progress) -> Summary {
        let Self { mut pass, settings, names } = self;
        pass.read_rest("Reading the recording", last_records, progress);
        let mut summary = pass.summary();
        let mut timeline = pass.finish_timeline(&mut summary);

        progress.begin("Writing the profile", 1);
        let Pass { replay: Replay { outputs, .. }, recording, sampled, polled, .. } = &pass;
        let energy = Energy::of(recording, polled, &outputs.profile, &settings);
        let energy = energy.map_err(|error| summary.errors.push(error)).ok().flatten();
        energy.iter().for_each(|energy| summary.add_energy(energy));
        let profiles = settings.profile.then(|| {
            let process = &recording.process;
            let mut written = profile::write(&outputs.profile, process, &settings, &names);
            if process.sampling.is_some() {
                written.add_sampled(sampled, process, &settings, &names);
            }
            polled.gpu_tables().for_each(|table| written.add(&table, process, &settings, &names));
            for (pid, table) in energy.into_iter().flat_map(|energy| energy.tables) {
                written.add_of(pid, &table.shaped(&settings), process, &settings, &names);
            }
            written
        });
        let profile::Written { files, notes } = profiles.unwrap_or_default();
        summary.further_notes.extend(notes);
        let mut lacks_observed = pass.observed.is_cut();
        if settings.trace && outputs.profile.tallies.points > max_points(&settings) {
            summary.further_notes.push(
                "the timeline has only the first TRACE_MAX_SLICES marks and values of counters"
                    .into(),
            );
        }

        let coverage = pass.covered.write(&settings, &names);
        let metadata = metadata::write_all(
            &recording.process,
            &outputs.profile.programs,
            &files,
            &settings,
            &names,
        );

        if settings.trace && timeline.is_none() {
            let further_roots = outputs.profile.programs.shown().count() as u64 - 1;
            let calls = pass.max_calls.saturating_sub(further_roots);
            let filter = outputs.profile.durations.filter_for_longest(calls);
            let path = pass.recording.path.clone();
            drop(pass);
            match Recording::open(&path) {
                Ok(recording) => {
                    // Now that it is known how long a call must be to get a slice.
                    let mut pass =
                        Pass::new(recording, Some(&names.timeline("")), filter, &settings);
                    pass.read_rest("Writing the timeline", last_records, progress);
                    timeline = pass.finish_timeline(&mut summary);
                    lacks_observed = pass.observed.is_cut();
                }
                Err(error) => summary.errors.push(error),
            }
        }
        summary.further_notes.extend(lacks_observed.then(|| {
            "the timeline has only the first TRACE_MAX_SLICES sampled frames, stacks and polled values".into()
        }));
        let timeline = timeline.map(|result| written(names.timeline(""), result));
        (timeline
            .into_iter()
            .chain(files.into_iter().map(|file| file.path))
            .chain(coverage)
            .chain(metadata))
        .for_each(|result| summary.add_output(result));
        let own = output::write(names.file("summary", "json"), |file| summary.write_json(file));
        summary.add_output(own);
        summary
    }

    /// Writes only a timeline, with every call that overlaps `window`.
    pub fn write_window(
        recording: Recording,
        window: Window,
        path: PathBuf,
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Summary {
        let (start_ns, mut unlimited) = (recording.process.start_ns, settings.clone());
        unlimited.trace_max_slices = 0;
        let filter = Filter::window(
            start_ns.saturating_add(window.from_ns),
            start_ns.saturating_add(window.to_ns),
        );
        let mut pass = Pass::new(recording, Some(&path), filter, &unlimited);
        pass.read_rest("Writing the timeline", &[], progress);
        let mut summary = pass.summary();
        let result = pass.finish_timeline(&mut summary).transpose();
        summary.add_output(written(path, result.map(drop)));
        summary
    }
}
