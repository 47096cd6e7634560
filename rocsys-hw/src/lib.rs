//! Hardware [`Counters`] and [`metrics`], energy and the load of GPUs, as [`components`] for `rocsys-core`.
//!
//! Groups of metrics, common presets and perf's own events need no library. libpfm4 and PAPI are
//! loaded only for other names.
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
mod count;
mod counters;
mod error;
mod events;
mod host;
#[doc(hidden)]
pub mod meter_request;
mod metrics;
mod papi;
mod perf;
mod processor;
pub mod sensors;
mod verify;

pub use catalogue::{Listed, ListedMetric, catalogue, metric_catalogue};
pub use choose::{Chosen, choose, choose_with, metrics, metrics_with, name_operands, registry};
pub use count::Count;
pub use counters::{Counters, Counts, ProcessCounters};
pub use error::Error;
pub use host::{HostCounters, OpenHostCounters};
pub use perf::PerfEvent;
pub use verify::{Verdict, verify};
