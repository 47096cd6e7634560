//! The types of the settings for sampling.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;

use super::{Seconds, Value, items, word};

/// How often something is done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hertz(f64);

impl Hertz {
    /// At a higher rate, a program would do little but be interrupted.
    const RANGE: RangeInclusive<f64> = 0.001..=20_000.0;

    /// `None` for a rate at which nothing can be sampled.
    pub fn new(rate: f64) -> Option<Self> {
        Self::RANGE.contains(&rate).then_some(Self(rate))
    }

    /// The time from one to the next.
    pub fn period_ns(self) -> u64 {
        (1e9 / self.0).round() as u64
    }

    /// The rate.
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Display for Hertz {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Value for Hertz {
    const EXPECTED: &'static str = "a frequency from 0.001 to 20000 Hz";

    fn parse(text: &str) -> Option<Self> {
        Self::new(text.trim().parse().ok()?)
    }
}

/// A value, or `None` where a more general setting holds. That is written as -1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Override<T>(pub Option<T>);

impl<T: Display> Display for Override<T> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(formatter),
            None => formatter.pad("-1"),
        }
    }
}

/// Upstream takes any number below 0 for the general value, and 0 too where that means nothing.
fn own<T>(text: &str, value: Option<T>) -> Option<Override<T>> {
    let is_general = || text.trim().parse().is_ok_and(|number: f64| number <= 0.0);
    (value.is_some() || is_general()).then_some(Override(value))
}

impl Value for Override<Hertz> {
    const EXPECTED: &'static str =
        "a frequency from 0.001 to 20000 Hz; 0 or -1 for the general one";

    fn parse(text: &str) -> Option<Self> {
        own(text, Value::parse(text))
    }
}

impl Value for Override<Seconds> {
    const EXPECTED: &'static str = "seconds; -1 for the general value";

    fn parse(text: &str) -> Option<Self> {
        own(text, Value::parse(text))
    }
}

impl Value for Override<u64> {
    const EXPECTED: &'static str = "a number from 1 to 1e18; 0 or -1 for the general rate";

    fn parse(text: &str) -> Option<Self> {
        let number = text.trim().parse().ok().filter(|number| (1.0..=1e18).contains(number));
        own(text, number.map(|number: f64| number as u64))
    }
}

/// Some threads, CPUs or devices, by their numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ids {
    /// None were named.
    Default,
    /// All were asked for.
    All,
    /// Just these.
    Listed(Vec<RangeInclusive<u32>>),
}

impl Ids {
    /// From a list as users and the kernel write it, such as `0,2-5`.
    pub fn from_text(text: &str) -> Option<Self> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(first.parse().ok()?..=last.parse().ok()?).filter(|range| !range.is_empty())
        };
        Some(match word(text).as_str() {
            "" => Self::Default,
            "all" => Self::All,
            "none" => Self::Listed(Vec::new()),
            list => Self::Listed(items(list).map(range).collect::<Option<_>>()?),
        })
    }

    /// By default, every number is among them.
    pub fn contains(&self, id: u32) -> bool {
        let Self::Listed(ranges) = self else { return true };
        ranges.iter().any(|range| range.contains(&id))
    }

    /// Whether they are `none`.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Listed(ranges) if ranges.is_empty())
    }

    /// The numbers that are listed.
    pub fn listed(&self) -> impl Iterator<Item = u32> {
        let ranges = if let Self::Listed(ranges) = self { ranges.as_slice() } else { &[] };
        ranges.iter().cloned().flatten()
    }
}

impl Display for Ids {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let show = |range: &RangeInclusive<u32>| match range.start() == range.end() {
            true => range.start().to_string(),
            false => format!("{}-{}", range.start(), range.end()),
        };
        match self {
            Self::Default => formatter.pad(""),
            Self::All => formatter.pad("all"),
            Self::Listed(ranges) if ranges.is_empty() => formatter.pad("none"),
            Self::Listed(ranges) => {
                formatter.pad(&Vec::from_iter(ranges.iter().map(show)).join(","))
            }
        }
    }
}

impl Value for Ids {
    const EXPECTED: &'static str = "numbers and ranges such as 0,2-5, all or none";
    const IS_LIST: bool = true;

    fn parse(text: &str) -> Option<Self> {
        Self::from_text(text)
    }
}

/// What takes the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Perf, unless it is refused.
    Auto,
    /// The kernel's perf events.
    Perf,
    /// A timer's signal.
    Timer,
}

impl Display for Backend {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Value for Backend {
    const EXPECTED: &'static str = "auto, perf or timer";

    fn parse(text: &str) -> Option<Self> {
        [Self::Auto, Self::Perf, Self::Timer].into_iter().find(|it| it.to_string() == word(text))
    }

    fn choices() -> Vec<&'static str> {
        vec!["auto", "perf", "timer"]
    }
}

/// A signal that a timer may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerSignal(pub i32);

const SIGNALS: [(&str, i32); 5] = [
    ("urg", libc::SIGURG),
    ("prof", libc::SIGPROF),
    ("vtalrm", libc::SIGVTALRM),
    ("usr1", libc::SIGUSR1),
    ("usr2", libc::SIGUSR2),
];

impl Display for TimerSignal {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match SIGNALS.iter().find(|(_, number)| *number == self.0) {
            Some((name, _)) => formatter.pad(&format!("SIG{}", name.to_uppercase())),
            None => self.0.fmt(formatter),
        }
    }
}

impl Value for TimerSignal {
    const EXPECTED: &'static str =
        "SIGURG, SIGPROF, SIGVTALRM, SIGUSR1, SIGUSR2 or the number of a real-time signal";

    fn parse(text: &str) -> Option<Self> {
        let text = word(text);
        let is_meant = |(name, number): &&(&str, i32)| {
            text.trim_start_matches("sig") == *name || text.parse() == Ok(*number)
        };
        let real_time = || text.parse().ok().filter(|number| (34..=64).contains(number));
        SIGNALS.iter().find(is_meant).map(|&(_, number)| number).or_else(real_time).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_of_ids_may_be_typed_in_several_ways() {
        for text in ["0,2-4", " 0 2-4\r\n", "0; 2-4,"] {
            assert_eq!(Vec::from_iter(Ids::from_text(text).unwrap().listed()), [0, 2, 3, 4]);
        }
        assert!(Ids::from_text("None").unwrap().is_empty());
        assert!(Ids::from_text("ALL").unwrap().contains(7));
        assert_eq!(["4-2", "-1", "1-", "a", "all,1"].map(Ids::from_text), [const { None }; 5]);
    }

    #[test]
    fn a_rate_is_positive_and_finite_and_its_own_value_may_be_left_to_the_general() {
        assert_eq!(["0", "-5", "nan", "inf", "1e9", "fast"].map(Hertz::parse), [None; 6]);
        assert_eq!(Hertz::parse(" 2.5e2 ").map(Hertz::period_ns), Some(4_000_000));
        assert_eq!(["0", "-1"].map(Override::<Hertz>::parse), [Some(Override(None)); 2]);
        assert_eq!(["nan", "1e9"].map(Override::<Hertz>::parse), [None; 2]);
    }
}
