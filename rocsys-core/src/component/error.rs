//! Why a component cannot be registered, chosen or measured.

use rocsys_profile::Layout;

/// Why something cannot be measured here. Each message names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// The machine lacks the device, the counter, the file or the library.
    #[error("{0}")]
    Absent(String),
    /// This user may not read it.
    #[error("{0}")]
    Refused(String),
    /// There are not enough counters, descriptors, threads or locked memory.
    #[error("{0}")]
    Exhausted(String),
    /// It needs a launcher or a setting that the program lacks.
    #[error("{0}")]
    NotSetUp(String),
    /// It is there, and does not work.
    #[error("{0}")]
    Failed(String),
}

/// A component cannot be registered or chosen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its name or alias belongs to another.
    #[error(
        "a component named '{0}' is already registered, in this or another letter case; choose another name"
    )]
    NameTaken(String),
    /// Its name cannot be that of a file or a column, or it has no column.
    #[error(
        "'{0}' cannot be a component; it needs a name of up to 64 letters, digits, '_' and '-', and at least one value"
    )]
    Invalid(String),
    /// No component has this name.
    #[error("there is no component named '{name}'; the nearest are {}", nearest.join(", "))]
    Unknown {
        /// What was asked for.
        name: String,
        /// The names that are most like it.
        nearest: Vec<String>,
    },
    /// It cannot be measured here.
    #[error("{name} cannot be measured: {reason}")]
    Unavailable {
        /// The component.
        name: String,
        /// Why, and what to do.
        reason: Unavailable,
    },
    /// Too many were chosen.
    #[error("at most {} components can be measured at once; choose fewer", Layout::MAX_COMPONENTS)]
    TooMany,
    /// The components of regions were chosen too late, or twice.
    #[error(
        "the components of regions are fixed already; choose them once, before the first region"
    )]
    TooLate,
}
