//! What tracing cost the program, and the calls that were only counted to keep that low.

use rocsys_format::recording::Process;
use serde::Serialize;

use super::terminal::{counted, duration};
use crate::replay::Tallies;

#[derive(Default, Serialize)]
pub struct Overhead {
    /// `None` if the cost of a call is not known.
    estimated_ns: Option<u64>,
    /// Of the threads' time without it, if that leaves any.
    percent: Option<f64>,
    counted_functions: u64,
    counted_calls: u64,
}

impl Overhead {
    pub fn of(
        process: &Process,
        tallies: &Tallies,
        counted_functions: u64,
        thread_ns: u64,
    ) -> Self {
        let Process { timed_call_ps, counted_call_ps, .. } = *process;
        let ps = tallies.calls as f64 * timed_call_ps as f64
            + tallies.counted as f64 * counted_call_ps as f64;
        let estimated_ns = (timed_call_ps > 0 || counted_call_ps > 0).then_some((ps / 1e3) as u64);
        let share = |ns: u64| 100.0 * ns as f64 / (thread_ns - ns) as f64;
        let percent = estimated_ns.filter(|&ns| ns < thread_ns).map(share);
        Self { estimated_ns, percent, counted_functions, counted_calls: tallies.counted }
    }

    /// What was only counted, if anything was.
    pub fn counted(&self) -> Option<String> {
        (self.counted_calls > 0).then(|| {
            format!(
                "{} of {} {} only counted",
                counted(self.counted_calls, "call", "calls"),
                counted(self.counted_functions, "function", "functions"),
                if self.counted_calls == 1 { "was" } else { "were" },
            )
        })
    }

    pub fn line(&self) -> Option<String> {
        let time = duration(self.estimated_ns?);
        let cost = match self.percent {
            Some(percent) => format!("about {percent:.1}% ({time})"),
            None => format!("about {time}, which is most of the threads' time"),
        };
        Some(self.counted().into_iter().fold(cost, |cost, counted| format!("{cost}; {counted}")))
    }
}
