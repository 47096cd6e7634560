//! Why a session fails.

use std::path::PathBuf;

/// Why a session fails. Each message names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is wrong.
    #[error(transparent)]
    Setting(#[from] rocsys_config::Error),
    /// A config file cannot be used.
    #[error(transparent)]
    Config(#[from] rocsys_config::ConfigError),
    /// A flag, a variable, a config file or a preset is wrong.
    #[error(transparent)]
    Layer(#[from] rocsys_config::LayerError),
    /// The selection had to be patched whole, and was not, for these reasons.
    #[error("some selected functions cannot be patched ({0}), and --error is given; exclude them")]
    SomeUnpatched(String),
    /// Recording is switched off.
    #[error("ENABLED is off, so nothing is recorded")]
    Disabled,
    /// A strict run has lost something.
    #[error("something was lost or left open, and CI is on")]
    Flawed,
    /// The program cannot be recorded.
    #[error(transparent)]
    Record(#[from] rocsys_record::Error),
    /// A report cannot be made.
    #[error(transparent)]
    Report(#[from] rocsys_report::Error),
    /// No function is selected.
    #[error(
        "no function matches the selection, so nothing was done; see the names with \
         `rocsys instrument --simulate --print-available functions -- PROGRAM`"
    )]
    NothingSelected,
    /// No selected function can be patched, for these reasons.
    #[error(
        "none of the selected functions can be patched ({0}), so nothing was done; select others"
    )]
    NothingPatched(String),
    /// The directory has no recording.
    #[error("there is no recording (*.rocsys) in '{0}'; name the directory that a run wrote")]
    NoRecording(PathBuf),
    /// The directory cannot be read.
    #[error("cannot read '{0}': {1}; name the directory that a run wrote")]
    Unreadable(PathBuf, std::io::Error),
    /// The directory has no recording of a rank.
    #[error(
        "no recording in '{0}' is that of a rank; `rocsys report` reads those of a single launch"
    )]
    NoJob(PathBuf),
    /// A merge was given a file.
    #[error("'{0}' is a file; name the directory with the recordings of all ranks")]
    NoDirectory(PathBuf),
    /// A file cannot be written.
    #[error("cannot write '{0}': {1}; choose another file")]
    Unwritable(PathBuf, std::io::Error),
    /// Python's script cannot be opened.
    #[error("cannot open the script '{0}': {1}; check its path, or name a module with -m")]
    NoScript(PathBuf, std::io::Error),
    /// Python has a flag that keeps rocsys out.
    #[error("Python's flag {0} keeps it from loading rocsys; run the script without it")]
    IsolatedPython(String),
    /// A progress point names no patched function.
    #[error(
        "--progress names '{0}', but the program has no such function that can be patched; it may be inlined. See the names with `rocsys instrument --simulate --print-instrumented functions -- PROGRAM`"
    )]
    NoProgressFunction(String),
    /// A causal series would be longer than this.
    #[error("that would be more than {0} runs; give fewer words or iterations")]
    TooManyRuns(usize),
    /// The pattern for the launched program matches nothing.
    #[error(
        "--launcher '{0}' matches no word of the command; give it the name of the program that the launcher starts"
    )]
    NoLaunched(String),
    /// There is no run to compare with.
    #[error(
        "there is no earlier recording (*.rocsys) in '{0}' to compare with; give --profile-diff the directory of a run"
    )]
    NoEarlierRun(PathBuf),
    /// A rank was to make a roofline by itself.
    #[error(
        "a roofline takes two runs, which a rank cannot start; put rocsys in front of the launcher, as in `rocsys roofline -- mpirun -n 4 ./app`"
    )]
    RooflineInRank,
    /// The input of a roofline can be read only once.
    #[error(
        "a roofline takes two runs, and only one could read the pipe on the standard input; redirect a file with <, or /dev/null if the program reads none"
    )]
    PipedInput,
    /// The roofs cannot be measured.
    #[error(
        "cannot measure the roofs: {0}; that takes a thread for each core, and up to eight times the last cache in memory"
    )]
    NoRoofs(std::io::Error),
    /// Some outputs could not be written, and the front-end has heard why.
    #[error("the report is incomplete")]
    Incomplete,
}

impl Error {
    /// The status with which a command ends: 2 for wrong usage, and as a shell would give for a
    /// program that it cannot find or run.
    pub fn status(&self) -> u8 {
        use rocsys_record::Error::{CannotRun, Measure, NoInterpreter, NotFound, Setting};
        match self {
            Self::Record(NotFound(_) | NoInterpreter { .. }) => 127,
            Self::Record(CannotRun { .. }) => 126,
            Self::Record(Setting(_) | Measure(_))
            | Self::Setting(_)
            | Self::Config(_)
            | Self::Layer(_)
            | Self::Report(rocsys_report::Error::Formula(_))
            | Self::NoScript(..)
            | Self::IsolatedPython(_)
            | Self::RooflineInRank
            | Self::PipedInput
            | Self::TooManyRuns(_)
            | Self::NoLaunched(_) => 2,
            _ => 1,
        }
    }
}
