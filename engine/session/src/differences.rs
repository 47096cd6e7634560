//! Compares runs.

use std::path::{Path, PathBuf};

use rocsys_config::{Ids, OutputNames, Settings};
use rocsys_report::{Comparison, Part, Recording, RunProfile, Runs, Scaling};

use crate::error::Error;
use crate::recordings;
use crate::session::Session;

fn side(runs: &[Vec<PathBuf>], part: &Part, settings: &Settings) -> Result<Runs, Error> {
    let mut side = Runs::default();
    for run in runs {
        side.add(RunProfile::read(run, part, settings)?);
    }
    Ok(side)
}

impl Session {
    /// Reads every run at or below these paths, as one side of a comparison.
    pub fn read_runs(
        &self,
        paths: &[PathBuf],
        part: &Part,
        settings: &Settings,
    ) -> Result<Runs, Error> {
        rocsys_record::start_workers();
        let runs = paths.iter().map(|path| self.runs(path)).collect::<Result<Vec<_>, _>>()?;
        side(&runs.concat(), part, settings)
    }

    /// Reads every run at or below these paths into a study of scaling.
    pub fn read_sizes(
        &self,
        paths: &[PathBuf],
        mut scaling: Scaling,
        settings: &Settings,
    ) -> Result<Scaling, Error> {
        rocsys_record::start_workers();
        for path in paths {
            for run in self.runs(path)? {
                scaling.add(RunProfile::read(&run, &Part::WHOLE, settings)?)?;
            }
        }
        Ok(scaling)
    }

    /// Compares a recording with that of its rank in the latest earlier run at `INPUT_PATH`.
    fn write_differences(
        &self,
        path: &Path,
        settings: &Settings,
        names: &OutputNames,
    ) -> Result<Vec<Result<PathBuf, rocsys_report::Error>>, Error> {
        let recording = Recording::open(path)?;
        let (process, launch) = (recording.process(), recordings::launch_of(recording.process()));
        let place = launch.expand(
            if settings.output.baseline_path.is_empty() {
                &settings.output.path
            } else {
                &settings.output.baseline_path
            },
            settings,
        );
        let prefix = launch.expand(&settings.output.baseline_prefix, settings);
        let is_earlier = |path: &PathBuf| {
            let is_named =
                path.strip_prefix(&place).unwrap_or(path).to_string_lossy().contains(&prefix);
            is_named
                && Recording::open(path).is_ok_and(|it| {
                    it.process().start_unix_ns < process.start_unix_ns
                        && it.process().rank == process.rank
                })
        };
        let earlier =
            self.runs(Path::new(&place))?.into_iter().rfind(|run| run.iter().any(is_earlier));
        let earlier = earlier.ok_or_else(|| Error::NoEarlierRun(place.clone().into()))?;
        let part = Part { ranks: Ids::Listed(vec![process.rank..=process.rank]), ..Part::WHOLE };
        let comparison = Comparison::new(
            side(&[earlier], &part, settings)?,
            side(&[vec![path.into()]], &part, settings)?,
            None,
            None,
        )?;
        Ok(comparison.write_profiles(settings, names))
    }

    /// Writes the differences from an earlier run, if the settings ask for them. Returns whether all could be written.
    pub(crate) fn compare_with_baseline(
        &self,
        recording: &Path,
        settings: &Settings,
        names: &OutputNames,
    ) -> bool {
        if !settings.output.differences {
            return true;
        }
        let results = self.write_differences(recording, settings, names);
        let Ok(results) = results.map_err(|error| self.warn(error)) else { return false };
        for result in &results {
            match result {
                Ok(path) if settings.diagnostics.verbosity >= 0 => self.frontend.output(path),
                Ok(_) => {}
                Err(error) => self.warn(error),
            }
        }
        results.iter().all(Result::is_ok)
    }
}
