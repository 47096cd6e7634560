//! The slices, instants and counter values that a replay makes for the exporters of events.

pub mod annotation;
mod buffer;
mod fields;
mod filter;
pub mod proto;
mod track;

pub use buffer::{ARRIVAL, Mark, Marks};
pub use fields::Fields;
pub use filter::{Durations, Filter};
pub use track::{Batch, Lane, Queue, Track};
