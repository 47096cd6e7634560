//! The stretches of a run that are recorded.

use std::ops::Range;

use super::{Error, Settings};
use crate::values::{Period, Seconds, WindowClock};

#[derive(Clone, Debug)]
struct Series {
    span: Range<u64>,
    delay: u64,
    cycle: u64,
}

/// When a run is recorded, in nanoseconds after its start.
#[derive(Clone, Debug)]
pub struct Windows {
    series: Vec<Series>,
    clock: WindowClock,
}

impl Windows {
    /// The windows of these settings, or `None` if all of the run is recorded.
    pub fn of(settings: &Settings) -> Result<Option<Self>, Error> {
        let (delay, duration) = (settings.tracing.delay, settings.tracing.duration);
        let first = Some(Period { delay, duration, repeats: 1, clock: None })
            .filter(|_| [delay, duration] != [Seconds::default(); 2]);
        let periods: Vec<_> = first.iter().chain(&settings.tracing.periods.0).collect();
        let clock_of = |period: &&Period| period.clock.unwrap_or(settings.tracing.window_clock);
        let Some(clock) = periods.first().map(clock_of) else { return Ok(None) };
        if periods.iter().any(|period| clock_of(period) != clock) {
            return Err(Error::BadValue {
                name: "TRACE_PERIODS".into(),
                value: settings.tracing.periods.to_string(),
                expected: "on one clock with the other windows, all elapsed time or all CPU time",
                nearest: None,
            });
        }
        let mut end = 0_u64;
        let series = |period: &Period| {
            let (start, delay) = (end, period.delay.nanoseconds());
            let cycle = match period.duration.nanoseconds() {
                0 => u64::MAX,
                duration => delay.saturating_add(duration),
            };
            end = start.saturating_add(cycle.saturating_mul(period.repeats));
            Series { span: start..end, delay, cycle }
        };
        Ok(Some(Self { series: periods.into_iter().map(series).collect(), clock }))
    }

    /// What their times count.
    pub fn clock(&self) -> WindowClock {
        self.clock
    }

    /// Whether this time is in a window.
    pub fn contain(&self, time_ns: u64) -> bool {
        let index = self.series.partition_point(|series| series.span.end <= time_ns);
        let is_open =
            |series: &Series| (time_ns - series.span.start) % series.cycle >= series.delay;
        self.series.get(index).is_some_and(is_open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(given: &[(&str, &str)]) -> Result<Option<Windows>, Error> {
        let mut settings = Settings::default();
        given.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Windows::of(&settings)
    }

    fn open_seconds(given: &[(&str, &str)]) -> Vec<u64> {
        let windows = windows(given).unwrap().unwrap();
        (0..14).filter(|second| windows.contain(second * 1_000_000_000)).collect()
    }

    #[test]
    fn each_window_follows_the_one_before() {
        assert_eq!(open_seconds(&[("trace_delay", "11")]), [11, 12, 13]);
        assert_eq!(open_seconds(&[("trace_duration", "1.5")]), [0, 1]);
        for periods in ["2:1:2 3:0", "2:1:2:CLOCK_MONOTONIC;3:0\r", "2:1:2,3:0:9"] {
            let given = [("trace_delay", "1"), ("trace_duration", "2"), ("trace_periods", periods)];
            assert_eq!(open_seconds(&given), [1, 2, 5, 8, 12, 13]);
        }
        assert!(windows(&[]).unwrap().is_none());
    }

    #[test]
    fn senseless_windows_are_refused() {
        for periods in ["1", "1:x", "-1:1", "1:1:0", "1:nan", "1:1:1:sundial", "1:1 1:1:1:cputime"]
        {
            assert!(windows(&[("trace_periods", periods)]).is_err(), "{periods}");
        }
    }
}
