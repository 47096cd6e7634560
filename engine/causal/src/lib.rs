//! Causal profiling, apart from the running program (Curtsinger and Berger, "Coz", SOSP 2015).
//!
//! A [`Scope`] says which code may be sped up, and the [`Planner`] which of it to try next. Each
//! [`Run`] is added to the [`Results`] on disk, and a [`Ranking`] is what all of them predict.

mod coz;
mod curves;
mod gains;
mod planner;
mod ranking;
mod results;
mod run;
mod scope;
mod table;

use std::io;
use std::path::PathBuf;

pub use gains::Estimate;
pub use planner::{Active, Planner};
pub use ranking::{Goal, Ranked, Ranking};
pub use results::{Results, read_runs};
pub use run::{Code, Experiment, Progress, Run, Sampled, Selection};
pub use scope::{Scope, patterns};

/// Why there can be no experiments, or no results.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A scope or an exclusion is malformed.
    #[error(
        "{setting} has '{pattern}', which is no regular expression; put \\ before a character such as ( or ["
    )]
    Pattern {
        /// The name of the setting.
        setting: &'static str,
        /// The wrong part of it.
        pattern: String,
    },
    /// There is an earlier file, but it holds no results.
    #[error(
        "cannot read the results in '{path}': {cause}; the file is left as it is, so move it away, or give --output-name another name"
    )]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A file cannot be written.
    #[error(
        "cannot write '{path}': {source}; free some space, or choose another directory with --output-path"
    )]
    Unwritable {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
}
