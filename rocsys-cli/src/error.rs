//! Why a command fails, and with which status.

use std::path::PathBuf;

use rocsys_session::Error as SessionError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Session(SessionError),
    #[error("{0} is no regular expression: {1}")]
    BadPattern(String, regex::Error),
    #[error(
        "cannot take functions from '{0}': {1}; name a list in JSON or XML from instrumentation/"
    )]
    NoList(PathBuf, String),
    #[error("'{0}' exists; add --force to replace it")]
    Exists(PathBuf),
    #[error("--from is after --to; give the window's start first")]
    BackwardWindow,
    #[error("there is no category '{0}'; `rocsys avail --list-categories` lists them")]
    UnknownCategory(String),
    #[error("pprof's format is not text; send it to a file, as with > profile.pb.gz")]
    BinaryOnTerminal,
    #[error(
        "folded stacks and pprof have every call path, in no order; leave out --view, --callers, --sort and --limit"
    )]
    StacksHaveNoRows,
    #[error(
        "do not trust the metrics that are WRONG; on an idle machine, that is a fault of the processor's file or of its counters"
    )]
    WrongMetrics,
    #[error(
        "the critical path is that of the whole run; leave out --thread, --rank, --from and --to, or choose a part in report.html"
    )]
    PathOfPart,
    #[error(
        "--count-work times nothing and has every loop; leave out -l and --coverage, or make a run for each"
    )]
    WorkAlone,
    #[error("give two paths, or put -- between the runs before and those after")]
    NotTwoSides,
    #[error("that is more than --fail-above {0}")]
    Regression(f64),
    #[error("--fail-above cannot pass, as {0}")]
    Undecided(&'static str),
    #[error(
        "'{0}' belongs to another installation, so nothing was done; remove that, or choose another --prefix"
    )]
    Occupied(PathBuf),
    #[error("cannot write '{0}': {1}; give --prefix a directory that you can write to")]
    UnwritablePrefix(PathBuf, std::io::Error),
    #[error("cannot read the rocsys executable: {0}; it must be readable, and /proc mounted")]
    NoExecutable(std::io::Error),
}

impl<T: Into<SessionError>> From<T> for Error {
    fn from(error: T) -> Self {
        Self::Session(error.into())
    }
}

impl Error {
    pub fn status(&self) -> u8 {
        match self {
            Self::Session(error) => error.status(),
            Self::BadPattern(..)
            | Self::NoList(..)
            | Self::BackwardWindow
            | Self::BinaryOnTerminal
            | Self::StacksHaveNoRows
            | Self::PathOfPart
            | Self::WorkAlone
            | Self::NotTwoSides
            | Self::UnknownCategory(_) => 2,
            Self::Regression(_) => 3,
            _ => 1,
        }
    }
}
