//! Makes the outputs of an earlier run again.

use std::path::{Path, PathBuf};

use rocsys_config::{OutputNames, Settings};
use rocsys_record::Instrumentation;
use rocsys_record::listing::Reports;
use rocsys_report::{Profiles, Recording, Report, Window, timeline_path};

use crate::error::Error;
use crate::merge::MergeRequest;
use crate::recordings;
use crate::session::Session;

/// Where the outputs of this recording go.
fn names_of(
    recording: &Recording,
    path: &Path,
    output: Option<&Path>,
    settings: &Settings,
) -> OutputNames {
    let (process, directory) = (recording.process(), output.or(path.parent()).unwrap_or(path));
    let names =
        OutputNames::within(directory.to_owned(), settings, &recordings::launch_of(process));
    if process.job.is_some() { names.of_rank(process.rank, process.pid) } else { names }
}

impl Session {
    /// Returns whether all could be written.
    fn compare_rank(&self, path: &Path, output: Option<&Path>) -> Result<bool, Error> {
        let recording = Recording::open(path)?;
        let settings =
            self.without_files().peek_settings(&recordings::inherited_settings(&recording))?;
        Ok(self.compare_with_baseline(
            path,
            &settings,
            &names_of(&recording, path, output, &settings),
        ))
    }

    /// Returns whether all could be written.
    fn report_recording(
        &self,
        path: &Path,
        output: Option<&Path>,
        window: Option<Window>,
    ) -> Result<bool, Error> {
        let recording = Recording::open(path)?;
        let settings = self.settings_for(&recording)?;
        let (names, progress) =
            (names_of(&recording, path, output, &settings), self.frontend.progress(&settings));
        let Some(window) = window else {
            let summary = Report::new(recording, &settings, &names).finish(&[], &*progress);
            drop(progress);
            self.frontend.summary(&summary, &settings);
            return Ok(
                self.compare_with_baseline(path, &settings, &names) && summary.errors.is_empty()
            );
        };
        let summary = Report::write_window(
            recording,
            window,
            timeline_path(&names, "-window"),
            &settings,
            &*progress,
        );
        drop(progress);
        summary
            .files
            .iter()
            .filter(|_| settings.diagnostics.verbosity >= 0)
            .for_each(|path| self.frontend.output(path));
        if let Some(losses) = summary.losses() {
            self.warn(format_args!("lost: {losses}"));
        }
        summary.errors.iter().for_each(|error| self.warn(error));
        Ok(summary.errors.is_empty())
    }

    /// Writes the lists of the functions of a run, from the files that it loaded.
    fn list_functions(&self, path: &Path, output: Option<&Path>) -> Result<(), Error> {
        let recording = Recording::open(path)?;
        let settings =
            self.without_files().peek_settings(&recordings::inherited_settings(&recording))?;
        if !settings.output.function_lists {
            return Ok(());
        }
        let (names, modules) = (names_of(&recording, path, output, &settings), recording.modules());
        let instrumentation = Instrumentation::recall(&modules, &settings);
        for (path, reason) in instrumentation.obstacles() {
            self.warn(format_args!("the lists lack {}, as {reason}", path.display()));
        }
        let lists = Reports::create(instrumentation, names.directory(), &[], false)?;
        self.frontend.output(&lists.finish(&*self.frontend.progress(&settings))?);
        Ok(())
    }

    /// The recordings of the run that a path means, and the settings with which to read them.
    pub fn find_run(&self, path: &Path) -> Result<(Vec<PathBuf>, Settings), Error> {
        let mut paths = recordings::find(path)?;
        if paths.len() > 1 {
            paths =
                self.runs(path)?.into_iter().rfind(|run| paths.contains(&run[0])).unwrap_or(paths);
        }
        rocsys_record::start_workers();
        let settings = self.settings_for(&Recording::open(&paths[0])?)?;
        Ok((paths, settings))
    }

    /// Writes the outputs of the run in or below `directory`, beside its recordings or into `output`.
    /// With a window, it writes only a timeline.
    pub fn report(
        &self,
        directory: &Path,
        output: Option<&Path>,
        window: Option<Window>,
    ) -> Result<(), Error> {
        let results = recordings::causal_results(directory);
        for path in &results {
            let runs = rocsys_causal::read_runs(path).map_err(rocsys_record::Error::from)?;
            self.show_ranking(
                &runs,
                path,
                path.parent().map(|it| it.with_file_name("report.html")),
                &[],
                true,
            )?;
        }
        let mut paths = match recordings::find(directory) {
            Err(Error::NoRecording(_)) if !results.is_empty() => return Ok(()),
            found => found?.into_iter().filter(|path| !results.contains(path)).collect::<Vec<_>>(),
        };
        rocsys_record::start_workers();
        if let Some(first) = paths.first().filter(|it| Recording::open(it).is_ok()) {
            self.list_functions(first, output)?;
        }
        let mut is_complete = true;
        if let members @ [_, ..] = &recordings::latest_job(&paths)[..]
            && !directory.is_file()
        {
            let request = MergeRequest { output, profiles: Profiles::All, window, session: self };
            is_complete = request.run_alone(members.into())?.errors.is_empty();
            for member in members.iter().filter(|_| window.is_none()) {
                is_complete &= self.compare_rank(&member.path, output)?;
            }
            paths.retain(|path| !recordings::is_of_job(path));
        }
        for path in &paths {
            match self.report_recording(path, output, window) {
                Ok(is_written) => is_complete &= is_written,
                // One bad recording does not keep the others from being read.
                Err(error @ Error::Report(_)) if paths.len() > 1 => {
                    self.warn(error);
                    is_complete = false;
                }
                Err(error) => return Err(error),
            }
        }
        if is_complete { Ok(()) } else { Err(Error::Incomplete) }
    }
}
