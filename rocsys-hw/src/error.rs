//! Why events or components cannot be chosen.

use rocsys_core::component;
use rocsys_core::component::Unavailable;

use crate::events::MAX_EVENTS;

/// Events or components cannot be chosen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Neither rocsys nor PAPI knows this name.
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
    /// The event exists, but not on this machine.
    #[error("{name} cannot be counted: {reason}")]
    Unavailable {
        /// The event.
        name: String,
        /// Why, and what to do.
        reason: Unavailable,
    },
    /// Too many were named.
    #[error("at most {} events can be counted at once; choose fewer", MAX_EVENTS)]
    TooManyEvents,
    /// A component cannot be chosen.
    #[error(transparent)]
    Component(#[from] component::Error),
}
