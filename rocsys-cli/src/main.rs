//! The `rocsys` command: argument parsing and messages.

mod arguments;
mod attach;
mod avail;
mod causal;
mod config_file;
mod diff;
mod dry_run;
mod exports;
mod install;
mod instrument;
mod job;
mod presets;
mod python;
mod record;
mod recordings;
mod report;
mod run;
mod sampling;
mod settings;
mod terminal;
mod view;

use std::path::PathBuf;
use std::process::ExitCode;

use arguments::Verb;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Setting(#[from] rocsys_core::settings::Error),
    #[error(transparent)]
    Config(#[from] rocsys_core::settings::ConfigError),
    #[error(transparent)]
    Layer(#[from] rocsys_core::settings::LayerError),
    #[error("there is no preset '{0}'; the nearest is {1}, and --list-presets lists them")]
    UnknownPreset(String, String),
    #[error("{0} is no regular expression: {1}")]
    BadPattern(String, regex::Error),
    #[error(
        "cannot take functions from '{0}': {1}; name a list in JSON or XML from instrumentation/"
    )]
    NoList(PathBuf, String),
    #[error("'{0}' exists; add --force to replace it")]
    Exists(PathBuf),
    #[error("some selected functions cannot be patched ({0}), and --error is given; exclude them")]
    SomeUnpatched(String),
    #[error("ENABLED is off, so nothing is recorded")]
    Disabled,
    #[error("something was lost or left open, and CI is on")]
    Flawed,
    #[error(transparent)]
    Record(#[from] rocsys_record::Error),
    #[error(transparent)]
    Report(#[from] rocsys_report::Error),
    #[error(transparent)]
    Install(#[from] install::Error),
    #[error(
        "no function matches the selection, so nothing was done; see the names with \
         `rocsys instrument --simulate --print-available functions -- PROGRAM`"
    )]
    NothingSelected,
    #[error(
        "none of the selected functions can be patched ({0}), so nothing was done; select others"
    )]
    NothingPatched(String),
    #[error("there is no recording (*.rocsys) in '{0}'; name the directory that a run wrote")]
    NoRecording(PathBuf),
    #[error("cannot read '{0}': {1}; name the directory that a run wrote")]
    Unreadable(PathBuf, std::io::Error),
    #[error(
        "no recording in '{0}' is that of a rank; `rocsys report` reads those of a single launch"
    )]
    NoJob(PathBuf),
    #[error("'{0}' is a file; name the directory with the recordings of all ranks")]
    NoDirectory(PathBuf),
    #[error("--from is after --to; give the window's start first")]
    BackwardWindow,
    #[error("there is no category '{0}'; `rocsys avail --list-categories` lists them")]
    UnknownCategory(String),
    #[error("cannot write '{0}': {1}; choose another file")]
    Unwritable(PathBuf, std::io::Error),
    #[error("cannot open the script '{0}': {1}; check its path, or name a module with -m")]
    NoScript(PathBuf, std::io::Error),
    #[error("Python's flag {0} keeps it from loading rocsys; run the script without it")]
    IsolatedPython(String),
    #[error(
        "--progress names '{0}', but the program has no such function that can be patched; it may be inlined. See the names with `rocsys instrument --simulate --print-instrumented functions -- PROGRAM`"
    )]
    NoProgressFunction(String),
    #[error("that would be more than {0} runs; give fewer words or iterations")]
    TooManyRuns(usize),
    #[error(
        "--launcher '{0}' matches no word of the command; give it the name of the program that the launcher starts"
    )]
    NoLaunched(String),
    #[error("pprof's format is not text; send it to a file, as with > profile.pb.gz")]
    BinaryOnTerminal,
    #[error(
        "folded stacks and pprof have every call path, in no order; leave out --view, --callers, --sort and --limit"
    )]
    StacksHaveNoRows,
    #[error("give two paths, or put -- between the runs before and those after")]
    NotTwoSides,
    #[error(
        "there is no earlier recording (*.rocsys) in '{0}' to compare with; give --profile-diff the directory of a run"
    )]
    NoEarlierRun(PathBuf),
    #[error("that is more than --fail-above {0}")]
    Regression(f64),
    #[error("--fail-above cannot pass, as {0}")]
    Undecided(&'static str),
    /// Each has been reported.
    #[error("the report is incomplete")]
    Incomplete,
}

impl Error {
    /// As a shell would give for a program that it cannot find or run.
    fn status(&self) -> u8 {
        use rocsys_record::Error::{CannotRun, Measure, NoInterpreter, NotFound, Setting};
        match self {
            Self::Record(NotFound(_) | NoInterpreter { .. }) => 127,
            Self::Record(CannotRun { .. }) => 126,
            Self::Record(Setting(_) | Measure(_)) => 2,
            Self::Setting(_)
            | Self::Config(_)
            | Self::Layer(_)
            | Self::UnknownPreset(..)
            | Self::BadPattern(..)
            | Self::NoList(..)
            | Self::NoScript(..)
            | Self::IsolatedPython(_)
            | Self::BackwardWindow
            | Self::BinaryOnTerminal
            | Self::StacksHaveNoRows
            | Self::NotTwoSides
            | Self::TooManyRuns(_)
            | Self::NoLaunched(_)
            | Self::UnknownCategory(_) => 2,
            Self::Regression(_) => 3,
            _ => 1,
        }
    }
}

fn main() -> ExitCode {
    let (verb, flags, is_dry_run) = arguments::parse();
    let result = match verb {
        _ if is_dry_run => dry_run::show(&flags),
        Verb::Run(arguments) => run::run(*arguments, flags, Vec::new()),
        Verb::Sample(arguments) => {
            run::run(*arguments, flags, vec![("use_sampling", true.to_string())])
        }
        Verb::Collect { pid } => run::collect(pid, &flags),
        Verb::Avail(arguments) => avail::run(&arguments, &flags),
        Verb::Instrument(arguments) => instrument::run(*arguments, flags),
        Verb::Attach(arguments) => attach::run(*arguments, flags),
        Verb::Python(arguments) => python::run(*arguments, flags),
        Verb::Causal(arguments) => causal::run(&arguments, flags),
        Verb::Diff(arguments) => diff::run(&arguments, &flags),
        Verb::Install(arguments) => install::run(&arguments).map_err(Error::from),
        Verb::Merge(arguments) => job::merge::run(&arguments, &flags),
        Verb::Report(arguments) => report::run(&arguments, &flags),
    };
    terminal::release_warnings();
    let Err(error) = result else { return ExitCode::SUCCESS };
    terminal::warn(&error);
    match error {
        Error::Record(rocsys_record::Error::EndedEarly(status)) => rocsys_record::exit_like(status),
        error => error.status().into(),
    }
}
