//! The measurement library of rocsys.
//!
//! A [`region`] is measured until its guard is dropped, on any thread and with no launcher. Under
//! `rocsys run` the same regions also join the recording.
//!
//! ```
//! # fn solve() { std::thread::sleep(std::time::Duration::from_millis(2)) }
//! for _ in 0..3 {
//!     let _region = rocsys_core::region("solve");
//!     solve();
//! }
//! let results = rocsys_core::results();
//! assert_eq!(results.calls("solve"), 3);
//! assert!(results.total("wall_clock", "solve") >= Some(6e6));
//! println!("{results}");
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Measure more than time in every region | [`measure_regions`] |
//! | Get the values of one scope, each with its type | [`Meter`] |
//! | Write a component | [`component`] |
//! | Put values on the timeline | [`Region::annotate`], [`counter`] |

mod call_tree;
pub mod component;
mod meter;
mod progress;
pub mod recorder;
mod region;
pub mod settings;
pub mod statistics;
mod sys;
pub mod table;
pub mod text;

pub use call_tree::{CallTree, NodeId};
pub use component::{Component, Registry};
pub use meter::{FromColumns, Measurement, Meter, Set, Stopwatch, Typed};
pub use progress::Progress;
pub use region::{
    Region, Results, counter, measure_regions, progress, region, results, start, stop,
};
pub use settings::Settings;
pub use statistics::Statistics;
