//! What several verbs make of their arguments.

use std::path::PathBuf;
use std::time::Duration;

pub fn seconds(word: &str) -> Result<Duration, &'static str> {
    let time =
        word.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("give a number of seconds, such as 2.5")
}

/// The setting that `-c` with these files stands for.
pub fn config_files(paths: &[PathBuf]) -> Option<(&'static str, String)> {
    let paths = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy()));
    (!paths.is_empty()).then(|| ("config_file", paths.join(":")))
}
