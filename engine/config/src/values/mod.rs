//! The types of settings, and how users write them.

mod basic;
mod causal;
mod gpu_events;
mod mode;
mod periods;
mod sampling;
mod units;
mod word_lists;

use std::fmt::Display;

pub use basic::{Amount, Categories, Choice, Clock, Events, Explicit, Formulas, List, TimeFormat};
pub use causal::{CausalMode, Speedups};
pub use gpu_events::GpuEvents;
pub use mode::Mode;
pub use periods::{Period, Periods, Seconds, WindowClock};
pub use sampling::{Backend, Hertz, Ids, Override, TimerSignal};
pub use units::{MemoryUnit, TimeUnit};
pub use word_lists::{Domains, Formats, GpuMetrics};

pub trait Value: Sized + Display {
    /// The values that it takes, in words.
    const EXPECTED: &'static str;
    const IS_SWITCH: bool = false;
    const IS_LIST: bool = false;

    fn parse(text: &str) -> Option<Self>;

    fn default_of(text: &str) -> Self {
        Self::parse(text).expect("the default is valid")
    }

    /// The words to suggest for a misspelt one.
    fn choices() -> Vec<&'static str> {
        Vec::new()
    }
}

pub fn word(text: &str) -> String {
    text.trim().to_ascii_lowercase()
}

/// The items of a list, which blanks, commas and semicolons all separate.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    let separates = |character: char| character.is_whitespace() || ",;".contains(character);
    text.split(separates).filter(|item| !item.is_empty())
}
