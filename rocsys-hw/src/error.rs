//! Why events, metrics or components cannot be chosen.

use std::path::PathBuf;

use rocsys_core::component;
use rocsys_core::component::{FormulaError, Unavailable};

/// The most events in one set.
pub const MAX_EVENTS: usize = 64;

/// Events, metrics or components cannot be chosen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Neither rocsys nor a library knows this name.
    #[error("there is no event named '{name}'; the nearest are {}{}",
            nearest.join(", "),
            papi.as_ref().map_or(String::new(), |reason| format!(". Native names need PAPI, but {reason}")))]
    UnknownEvent {
        /// What was asked for.
        name: String,
        /// The names that are most like it.
        nearest: Vec<String>,
        /// Why PAPI could not be asked.
        papi: Option<Unavailable>,
    },
    /// The terms of an event are wrong.
    #[error("'{name}' is no event: {cause}")]
    BadEvent {
        /// What was asked for.
        name: String,
        /// What is wrong, and what to do.
        cause: String,
    },
    /// The processor has no group of metrics with this name.
    #[error("there is no group of metrics named '{name}'; the nearest are {}", nearest.join(", "))]
    UnknownGroup {
        /// What was asked for.
        name: String,
        /// The names that are most like it.
        nearest: Vec<String>,
    },
    /// A formula is wrong.
    #[error("a metric is wrong {0}")]
    Formula(#[from] FormulaError),
    /// A metric has the name of something else.
    #[error(
        "'{0}' is the name of another metric, event, component or output; call the metric otherwise"
    )]
    NameTaken(String),
    /// Neither a file nor a model has this name.
    #[error("there is no processor '{name}'; give a model such as GenuineIntel-6-8F, or a file's name such as {}", nearest.join(", "))]
    UnknownProcessor {
        /// What was asked for.
        name: String,
        /// The files that are most like it.
        nearest: Vec<String>,
    },
    /// The directory for further processors is not there.
    #[error("'{0}' is no directory; correct PROCESSOR_DIR")]
    ProcessorDirectory(PathBuf),
    /// The file of a processor is wrong.
    #[error("'{path}', line {line}: {cause}")]
    ProcessorFile {
        /// The file.
        path: PathBuf,
        /// The number of the line.
        line: usize,
        /// What is wrong, and what to do.
        cause: String,
    },
    /// The event or the metric exists, but not on this machine.
    #[error("{name} cannot be counted: {reason}")]
    Unavailable {
        /// What was asked for.
        name: String,
        /// Why, and what to do.
        reason: Unavailable,
    },
    /// Too many were named.
    #[error("at most {} events can be counted at once; choose fewer", MAX_EVENTS)]
    TooManyEvents,
    /// Too many formulas were given.
    #[error("at most {} formulas can be given; choose fewer", MAX_EVENTS / 2)]
    TooManyMetrics,
    /// A variable of the environment is wrong.
    #[error(transparent)]
    Setting(#[from] rocsys_config::Error),
    /// A component cannot be chosen.
    #[error(transparent)]
    Component(#[from] component::Error),
}
