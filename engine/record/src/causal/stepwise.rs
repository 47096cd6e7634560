//! Short experiments, one after another, each from one visit of a progress point to a later one.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use super::experiment_context::{Counters, ExperimentContext, Trial};
use super::points::{Readings, Watched};

/// For the threads to reach the pace of the new speedup.
const SETTLING_NS: u64 = 15_000_000;
const MIN_LENGTH_NS: u64 = 100_000_000;
const MIN_VISITS: u64 = 4;
/// Experiments grow with the run, to this fraction of it, so that a day's results stay small.
const MAX_FRACTION: u64 = 1000;
/// After this long without a visit, a point gives way to one that is visited.
const RECHECK_NS: u64 = 2_000_000_000;
/// A candidate counts as running if it was sampled since this many experiments began.
const RECENT: usize = 6;
/// An experiment with more samples than one in this many in unknown code is not kept.
const MISSES: u64 = 20;

enum Stage {
    Settling {
        until_ns: u64,
    },
    /// For the first visit after these.
    Waiting {
        settled: Readings,
    },
    Measuring {
        settled: Readings,
        start: Readings,
        counters: Counters,
    },
}

struct Current {
    trial: Trial,
    lead: usize,
    stage: Stage,
    /// The readings at the lead's last visit, and when that was.
    last: (Readings, u64),
}

#[derive(Default)]
pub struct Stepwise {
    pub points: Watched,
    current: Option<Current>,
    /// From the starts of the last experiments, or else from that of the run.
    recent: VecDeque<(Counters, Readings)>,
    start_ns: u64,
}

impl Stepwise {
    pub fn new(experiment_context: &ExperimentContext) -> Self {
        let counters = experiment_context.counters();
        Self {
            start_ns: counters.time_ns,
            recent: [(counters, Readings::new())].into(),
            ..Self::default()
        }
    }

    pub fn has_begun(&self) -> bool {
        self.current.is_some()
    }

    fn begin(
        &mut self,
        experiment_context: &mut ExperimentContext,
        readings: &Readings,
    ) -> Option<Current> {
        let ((_, latest), (earliest, _), counters) =
            (self.recent.back()?, self.recent.front()?, experiment_context.counters());
        let lead = *self.points.visited(latest, readings).first()?;
        let (loads, turn) = (
            experiment_context.loads(earliest, &counters),
            experiment_context.run.experiments.len() as u64,
        );
        let trial = experiment_context.begin(turn, loads, self.points.identity(lead))?;
        let now_ns = crate::sys::monotonic_ns();
        self.recent.push_back((counters, readings.clone()));
        self.recent.drain(..self.recent.len().saturating_sub(RECENT));
        Some(Current {
            trial,
            lead,
            stage: Stage::Settling { until_ns: now_ns + SETTLING_NS },
            last: (readings.clone(), now_ns),
        })
    }

    /// `None` once it is over.
    fn advance(
        &self,
        experiment_context: &mut ExperimentContext,
        mut current: Current,
        readings: &Readings,
        now_ns: u64,
    ) -> Option<Current> {
        let lead = current.lead;
        let visits_since =
            |earlier: &Readings| readings[lead].departures.saturating_sub(earlier[lead].departures);
        let is_visited = visits_since(&current.last.0) > 0;
        if is_visited {
            current.last = (readings.clone(), now_ns);
        } else if now_ns > current.last.1 + RECHECK_NS
            && let Some(&other) = self.points.visited(&current.last.0, readings).first()
            && self.points.identity(other).1 <= self.points.identity(lead).1
        {
            return None;
        }
        let length_ns = MIN_LENGTH_NS.max((now_ns - self.start_ns) / MAX_FRACTION);
        current.stage = match current.stage {
            Stage::Settling { until_ns } if now_ns >= until_ns => {
                Stage::Waiting { settled: readings.clone() }
            }
            Stage::Waiting { settled } if is_visited => Stage::Measuring {
                settled,
                start: readings.clone(),
                counters: experiment_context.counters(),
            },
            Stage::Measuring { settled, start, counters }
                if is_visited
                    && visits_since(&start) >= MIN_VISITS
                    && now_ns >= counters.time_ns + length_ns =>
            {
                let end = experiment_context.counters();
                if end.misses.saturating_sub(counters.misses)
                    <= end.samples.saturating_sub(counters.samples) / MISSES
                {
                    let experiment = experiment_context.record(current.trial, &counters, &end);
                    experiment.duration =
                        readings[lead].last_ns.saturating_sub(start[lead].last_ns);
                    experiment.progress_points =
                        self.points.progress(lead, [&settled, &start, readings]);
                }
                return None;
            }
            stage => stage,
        };
        Some(current)
    }

    pub fn step(
        &mut self,
        experiment_context: &mut ExperimentContext,
        readings: &Readings,
        may_begin: bool,
        now_ns: u64,
    ) {
        self.current = self
            .current
            .take()
            .and_then(|it| self.advance(experiment_context, it, readings, now_ns));
        if self.current.is_none() {
            experiment_context.end();
            let delays = &experiment_context.mailbox.experiments.delays;
            delays.lapsed.store(delays.total.load(Relaxed), Relaxed);
            self.current = may_begin.then(|| self.begin(experiment_context, readings)).flatten();
        }
    }
}
