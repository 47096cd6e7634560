//! Hardware counters, as a component for `rocsys-core`, and the [`sensors`] of devices.
//!
//! Common presets and perf's own events are counted through perf, with no library. Other presets
//! and native names need PAPI, which is loaded only then.
//!
//! ```
//! use rocsys_core::Meter;
//! use rocsys_hw::Counters;
//!
//! match Counters::new(["PAPI_TOT_INS", "PAPI_TOT_CYC"]) {
//!     Ok(counters) => {
//!         let mut meter = Meter::new((counters,))?;
//!         let sum = meter.start("sum");
//!         std::hint::black_box((0..1_000_000_u64).map(std::hint::black_box).sum::<u64>());
//!         let (counts,) = sum.stop()?;
//!         assert!(counts.get("PAPI_TOT_INS") > Some(1e6) && counts.get("IPC") > Some(0.0));
//!     }
//!     // This machine may have no counters.
//!     Err(error) => eprintln!("{error}"),
//! }
//! # Ok::<(), rocsys_core::component::Error>(())
//! ```

pub mod amd;
mod catalogue;
mod choose;
mod counters;
mod events;
mod papi;
mod perf;
pub mod sampling;
pub mod sensors;

pub use catalogue::{Listed, catalogue};
pub use choose::{Chosen, choose, register, registry};
pub use counters::{Counters, Counts};
pub use papi::NONE as NO_PAPI;
use rocsys_core::component::{self, Unavailable};

/// Events or components cannot be chosen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Neither rocsys nor PAPI knows this name.
    #[error("there is no event named '{name}'; the nearest are {}, and `rocsys avail -H` lists all{}",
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
    #[error("at most {} events can be counted at once; choose fewer", Counters::MAX_EVENTS)]
    TooManyEvents,
    /// A component cannot be chosen.
    #[error(transparent)]
    Component(#[from] component::Error),
}
