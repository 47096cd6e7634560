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
//! | Start the totals again | [`reset_results`] |
//! | Write a component | [`component`] |
//! | Put values on the timeline | [`Region::annotate`], [`counter`] |

pub mod component;
mod meter;
mod region;
mod sys;

pub use component::typed::{FromColumns, Set, Typed};
pub use component::{Component, Registry};
pub use meter::{Measurement, Meter, Stopwatch};
pub use region::{
    PathTotals, Region, Results, counter, measure_regions, progress, region, reset_results,
    results, start, stop,
};
#[doc(inline)]
pub use rocsys_config::Settings;

/// Writes straight into the recording of `rocsys run`. Most programs want [`region`] instead, which
/// also works with no launcher.
///
/// ```
/// use rocsys_core::recorder::{Category, Recorder, Target};
///
/// if let Some(recorder) = Recorder::find() {
///     let solve = recorder.name(b"solve", Category::USER);
///     recorder.push(solve);
///     recorder.annotate(Target::Region(solve), b"iterations", 12.into());
///     recorder.pop(solve);
/// }
/// ```
///
/// Once [`Recorder::find`](recorder::Recorder::find) has been called, nothing here allocates or
/// locks, so it may be used in a signal handler.
pub mod recorder {
    #[doc(inline)]
    pub use rocsys_abi::Category;
    #[doc(inline)]
    pub use rocsys_recorder::{Name, Recorder, Target, Value};
}

/// The settings that a program takes from its environment, as the `rocsys` command does.
///
/// ```
/// let mut settings = rocsys_core::Settings::default();
/// settings.read_variables([("ROCSYS_TRACE", "off"), ("OMNITRACE_TRACE", "on")])?;
/// assert!(!settings.trace);
/// # Ok::<(), rocsys_core::settings::Error>(())
/// ```
pub mod settings {
    #[doc(inline)]
    pub use rocsys_config::Error;
}

/// Confidence intervals for repeated measurements.
///
/// ```
/// use rocsys_core::statistics::student;
/// assert_eq!((100.0 * student(2, 0.95)).round(), 430.0);
/// ```
pub mod statistics {
    #[doc(inline)]
    pub use rocsys_profile::student;
}

/// Shows labels safely in terminals and spreadsheets.
///
/// ```
/// use rocsys_core::text::{nearest, printable, shortened, spreadsheet_text};
///
/// assert_eq!(printable("a\n"), r"a\n");
/// assert_eq!(spreadsheet_text(" =1+1"), "' =1+1");
/// assert_eq!(shortened("solver::detail::run", 11), "solv...:run");
/// assert_eq!(nearest("PEEK_RSS", ["page_rss", "peak_rss"])[0], "peak_rss");
/// ```
pub mod text {
    #[doc(inline)]
    pub use rocsys_text::{nearest, printable, shortened, spreadsheet_text};
}
