//! Hardware [`Counters`], energy and the load of GPUs, as [`components`] for `rocsys-core`.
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
pub mod components;
mod counters;
mod error;
mod events;
mod papi;
mod perf;
pub mod sensors;

pub use catalogue::{Listed, catalogue};
pub use choose::{Chosen, choose, choose_with, registry};
pub use counters::{Counters, Counts};
pub use error::Error;
pub use perf::PerfEvent;
