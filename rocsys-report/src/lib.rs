//! Recording in; a Perfetto timeline, profiles and a summary out.
//!
//! A [`Report`] can follow a recording while it grows, so that little is left to do when the
//! program ends. Its memory grows with the number of call paths, and not with the number of calls.
//! A [`Merge`] makes one timeline and one summary of the recordings of a job's ranks.

mod components;
mod coverage;
mod energy;
mod facts;
mod flight;
mod gpu;
mod job;
mod metadata;
mod output;
mod pass;
mod polled;
mod profile;
mod recording;
mod replay;
mod report;
mod sampled;
mod stored;
mod summary;
mod timeline;

use std::io;
use std::path::PathBuf;

pub use flight::folder;
pub use job::{Board, Member, Merge, Profiles};
pub use recording::Recording;
pub use report::{Report, Window};
pub use summary::{Counts, Summary};

/// Why a report, or one of its files, cannot be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The recording cannot be opened.
    #[error("cannot read the recording '{path}': {source}")]
    Recording {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: rocsys_format::recording::Error,
    },
    /// An output cannot be written.
    #[error(
        "cannot write '{path}': {source}; {}, or use `rocsys report` with -o and another directory",
        remedy(source)
    )]
    Output {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
}

fn remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space",
        io::ErrorKind::FileTooLarge => "raise the limit on file size (ulimit -f)",
        _ => "correct that",
    }
}
