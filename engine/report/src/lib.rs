//! Recording in; a Perfetto timeline, profiles and a summary out.
//!
//! A [`Report`] can follow a recording while it grows, so that little is left to do when the
//! program ends. Its memory grows with the number of call paths, and not with the number of calls.
//! A [`Merge`] makes one timeline and one summary of the recordings of a job's ranks.
//! A [`RunProfile`] answers questions about a run, and a [`Comparison`] about two sets of runs.
//!
//! Data goes one way: `playback` reads records, `run` and `replay` turn them into typed events, each
//! `analysis` observes those, `summary` and `run_profile` hold the results, and `export` writes them.

mod analysis;
mod annotation;
mod attribution;
mod code;
mod components;
mod coverage;
mod diagnosis;
mod diff;
mod error;
mod event;
mod export;
mod external;
mod facts;
mod flight;
mod index;
mod job;
mod marks;
mod metrics;
mod names;
mod namesakes;
mod output;
mod pass;
mod playback;
mod polled;
mod programs;
mod recording;
mod renumbering;
mod replay;
mod report;
mod resources;
mod run;
mod run_profile;
mod sampled;
mod scaling;
mod second_pass;
mod shares;
mod sheet;
mod stored;
mod summary;
mod trend;
mod units;
mod views;
mod window;

pub use annotation::Annotation;
pub use diff::{Comparison, Rows, Runs};
pub use error::Error;
pub use export::Stacks;
pub use export::page::write_causal_page;
pub use flight::aggregator;
pub use job::{Member, Merge, MergeDirectory, Profiles};
pub use output::timeline_path;
pub use recording::Recording;
pub use report::Report;
pub use run_profile::{Part, RunProfile};
pub use scaling::Scaling;
pub use sheet::{Layout, Sheet};
pub use summary::{Counts, Summary};
pub use views::{Order, Query, View};
pub use window::Window;
