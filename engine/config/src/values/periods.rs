//! Lengths of time, and series of windows.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use super::{Value, items, word};

/// A length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seconds(pub Duration);

impl Seconds {
    /// The most that fit, for a time of many centuries.
    pub fn nanoseconds(self) -> u64 {
        self.0.as_nanos().try_into().unwrap_or(u64::MAX)
    }
}

impl Display for Seconds {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        self.0.as_secs_f64().fmt(formatter)
    }
}

impl Value for Seconds {
    const EXPECTED: &'static str = "seconds, such as 1.5";

    fn parse(text: &str) -> Option<Self> {
        Duration::try_from_secs_f64(text.trim().parse().ok()?).ok().map(Self)
    }
}

/// What the times of windows count. Upstream's other clocks all stand for elapsed time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WindowClock {
    /// Time since the program started.
    Elapsed,
    /// The CPU time of all its threads.
    CpuTime,
}

impl Display for WindowClock {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(if *self == Self::CpuTime { "cputime" } else { "realtime" })
    }
}

impl Value for WindowClock {
    const EXPECTED: &'static str = "realtime, monotonic, boottime or cputime";

    fn parse(text: &str) -> Option<Self> {
        match word(text).trim_start_matches("clock_") {
            "cputime" | "process_cputime_id" | "2" => Some(Self::CpuTime),
            "realtime" | "monotonic" | "monotonic_raw" | "realtime_coarse" | "monotonic_coarse"
            | "boottime" | "0" | "1" | "4" | "5" | "6" | "7" => Some(Self::Elapsed),
            _ => None,
        }
    }

    fn choices() -> Vec<&'static str> {
        vec!["realtime", "monotonic", "boottime", "cputime"]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub delay: Seconds,
    pub duration: Seconds,
    pub repeats: u64,
    pub clock: Option<WindowClock>,
}

/// Windows that follow one another.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Periods(pub(crate) Vec<Period>);

impl Display for Periods {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let show = |Period { delay, duration, repeats, clock }: &Period| {
            let clock = clock.map_or(String::new(), |clock| format!(":{clock}"));
            format!("{delay}:{duration}:{repeats}{clock}")
        };
        formatter.pad(&self.0.iter().map(show).collect::<Vec<_>>().join(" "))
    }
}

impl Value for Periods {
    const EXPECTED: &'static str = "a list of DELAY:DURATION[:REPEATS[:CLOCK]], in seconds";
    const IS_LIST: bool = true;

    fn parse(text: &str) -> Option<Self> {
        let period = |item: &str| {
            let mut fields = item.splitn(4, ':');
            Some(Period {
                delay: Value::parse(fields.next()?)?,
                duration: Value::parse(fields.next()?)?,
                repeats: fields.next().map_or(Some(1), Value::parse).filter(|&count| count > 0)?,
                clock: fields.next().map_or(Some(None), |name| Value::parse(name).map(Some))?,
            })
        };
        items(text).map(period).collect::<Option<_>>().map(Self)
    }
}
