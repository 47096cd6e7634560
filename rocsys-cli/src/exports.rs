//! The outputs that take a reading of the recording of their own.

use std::path::PathBuf;

use rocsys_core::Settings;
use rocsys_core::settings::OutputNames;

use crate::{diff, terminal};

/// Writes those that the settings ask for. Returns whether all could be written.
pub fn write(recording: &PathBuf, settings: &Settings, names: &OutputNames) -> bool {
    let mut results = rocsys_report::write_exports(recording, settings, names);
    let differences = settings
        .diff_output
        .then(|| diff::write_profiles(recording, settings, names).map_err(terminal::warn));
    let has_compared = !matches!(differences, Some(Err(())));
    results.extend(differences.into_iter().flatten().flatten());
    for result in &results {
        match result {
            Ok(path) if settings.verbose >= 0 => terminal::announce(path),
            Ok(_) => {}
            Err(error) => terminal::warn(error),
        }
    }
    has_compared && results.iter().all(Result::is_ok)
}
