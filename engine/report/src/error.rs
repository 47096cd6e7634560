//! Why a report cannot be made.

use std::io;
use std::path::PathBuf;

/// Why a report, or one of its files, cannot be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The recording cannot be opened.
    #[error("cannot read the recording '{path}': {source}{}", remedy_of_reading(source))]
    Recording {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: rocsys_format::recording::Error,
    },
    /// A formula does not suit the run.
    #[error("a metric is wrong {0}")]
    Formula(#[from] rocsys_profile::formula::Error),
    /// Lines are asked of another component.
    #[error(
        "only samples of running threads, the heap and files have lines; leave out --component"
    )]
    NoLinesOfComponent,
    /// The call paths of the heap or of files have none.
    #[error("none of its call paths has lines; build the program with -g")]
    NoDebugLines,
    /// Files are asked of a run that has not recorded them, or of a part of one.
    #[error("files need a run with --io, and cannot be cut to threads or to a window of time")]
    NoFiles,
    /// Call paths or modules are asked of a ratio or a level.
    #[error("{0} does not add up, so only --view flat can show it")]
    NotAdditive(String),
    /// Scaling is asked of runs that all have these cores.
    #[error(
        "all runs have {0} as their number of ranks and threads of OpenMP; give runs of two sizes or more"
    )]
    OneSize(u64),
    /// Scaling is asked of the run in this directory, which lacks some ranks.
    #[error("the run in '{0}' lacks some of its ranks; leave it out, or record all of them")]
    PartialRun(PathBuf),
    /// The critical path is asked of a recording that lacks a part of its run.
    #[error(
        "the recording lacks a part of the run, so it has no critical path; record one without a delay, a filter, a pause or a limit"
    )]
    NoCriticalPath,
    /// There is nothing to show.
    #[error(
        "the run has no calls or samples there; check --thread, --rank, --from and --to if you gave them, or record it with `rocsys sample` or `rocsys instrument`"
    )]
    Empty,
    /// A component was asked for that the run lacks.
    #[error("the run has no component '{name}'; it has {known}")]
    NoComponent {
        /// What was asked for.
        name: String,
        /// What it has.
        known: String,
    },
    /// A function was asked for that the run lacks.
    #[error("no function in this component is called '{name}'; the nearest names are {nearest}")]
    NoFunction {
        /// What was asked for.
        name: String,
        /// What may have been meant.
        nearest: String,
    },
    /// The recording has the code of no function.
    #[error(
        "the recording has no code; record a longer run with `rocsys sample` or `rocsys instrument --count-work`, and leave KEEP_CODE on"
    )]
    NoCode,
    /// It lacks that of the function that was asked for.
    #[error(
        "the recording has the code only of functions with 1% of the time or of the instructions, and none of those is called '{name}'; the nearest are {nearest}"
    )]
    NoCodeOfFunction {
        /// What was asked for.
        name: String,
        /// What may have been meant.
        nearest: String,
    },
    /// No sample has a source line.
    #[error(
        "lines need samples of code with debug information; build it with -g, and run it with `rocsys sample` or `rocsys instrument -S`; for those of the heap or of files, give --component"
    )]
    NoLines,
    /// Rows were to be sorted by the times of single calls, which they lack.
    #[error(
        "only traced calls have percentiles; use --component wall_clock, or sort by another column"
    )]
    NoPercentiles,
    /// The sides of a comparison measured different things.
    #[error(
        "the two sides have no component in common; record both with the same command and settings"
    )]
    NothingInCommon,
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

fn remedy_of_reading(error: &rocsys_format::recording::Error) -> String {
    match error {
        rocsys_format::recording::Error::Io(it) if it.raw_os_error() == Some(libc::EMFILE) => {
            format!("; {}", remedy(it))
        }
        _ => String::new(),
    }
}

fn remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space",
        io::ErrorKind::FileTooLarge => "raise the limit on file size (ulimit -f)",
        _ if error.raw_os_error() == Some(libc::EMFILE) => {
            "raise the limit on open files (ulimit -n)"
        }
        _ => "correct that",
    }
}
