//! What every kind of experiment needs: the program's counters, the choice, and the record.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rocsys_abi::timer::kind;
use rocsys_causal::{Active, Experiment, Planner, Ranking, Run, Sampled};
use rocsys_sort::DynSort;

use super::candidates::{Candidates, Question};
use super::run_queue_delay::RunQueueDelay;
use crate::sample::SharedMailbox;
use crate::sys;

/// How often the questions of the program are answered and its progress is read.
pub const TICK: Duration = Duration::from_millis(8);
const LEASE_NS: u64 = 1_000_000_000;
/// The planner weighs no more than the busiest of the candidates, and the latest of the experiments.
const MAX_ACTIVE: usize = 200;
const MAX_RECALLED: usize = 5000;

/// The program's counters at one moment.
#[derive(Clone, Default)]
pub struct Counters {
    pub time_ns: u64,
    pub delay_ns: u64,
    pub samples: u64,
    pub misses: u64,
    /// By candidate.
    pub hits: Vec<u64>,
}

impl Counters {
    pub fn hits_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = u64> + 'a {
        let earlier = earlier.hits.iter().chain(std::iter::repeat(&0));
        self.hits.iter().zip(earlier).map(|(now, then)| now.saturating_sub(*then))
    }
}

/// A candidate's number, and its speedup.
pub type Trial = (u32, u8);

pub struct ExperimentContext {
    pub mailbox: SharedMailbox,
    pub period_ns: u64,
    pub candidates: Candidates,
    pub planner: Planner,
    /// Of the same command and build.
    pub earlier: Vec<Run>,
    pub run: Run,
    /// The samples of each candidate during experiments.
    pub measured_hits: Vec<u64>,
    pub run_queue_delay: RunQueueDelay,
}

impl ExperimentContext {
    pub fn join_at(&mut self) {
        let mut questions = BTreeSet::new();
        self.mailbox.drain(|slot, _| {
            let (pid, space, kind) =
                (slot.pid.load(Relaxed), slot.detail.load(Relaxed), slot.kind.load(Relaxed));
            let address = (kind == kind::QUESTION).then(|| slot.registers[0].load(Relaxed));
            questions.extend(matches!(kind, kind::QUESTION | kind::UNLOAD).then_some(Question {
                pid,
                space,
                address,
            }));
        });
        if !questions.is_empty() {
            self.candidates.answer(&questions, &self.mailbox.experiments.map);
        }
        let now_ns = sys::monotonic_ns();
        self.mailbox.experiments.lease_ns.store(now_ns + LEASE_NS, Relaxed);
        self.run_queue_delay.processes.extend(questions.iter().map(|it| it.pid));
        self.run_queue_delay.watch(now_ns);
    }

    pub fn counters(&self) -> Counters {
        let experiments = &self.mailbox.experiments;
        Counters {
            time_ns: sys::monotonic_ns(),
            delay_ns: experiments.delays.total.load(Relaxed),
            samples: experiments.samples.load(Relaxed),
            misses: experiments.misses.load(Relaxed),
            hits: experiments.hits[..self.candidates.all.len()]
                .iter()
                .map(|it| it.load(Relaxed))
                .collect(),
        }
    }

    /// The candidates that ran in between, each with the mean number of its threads.
    pub fn loads(&self, from: &Counters, to: &Counters) -> Vec<(u32, f64)> {
        let virtual_ns =
            (to.time_ns - from.time_ns).saturating_sub(to.delay_ns.saturating_sub(from.delay_ns));
        let load =
            |hits: u64| hits as f64 * self.period_ns as f64 / virtual_ns.max(self.period_ns) as f64;
        (0..)
            .zip(to.hits_since(from))
            .filter(|it| it.1 > 0)
            .map(|(number, hits)| (number, load(hits)))
            .collect()
    }

    /// Chooses among `loads` for the progress point with this name and kind, and begins.
    pub fn begin(
        &mut self,
        turn: u64,
        mut loads: Vec<(u32, f64)>,
        point: (&str, bool),
    ) -> Option<Trial> {
        loads.dyn_sort_by(|a, b| b.1.total_cmp(&a.1));
        loads.truncate(MAX_ACTIVE);
        let active = Vec::from_iter(loads.iter().map(|&(number, load)| Active {
            name: self.candidates.all[number as usize].0.clone(),
            load,
        }));
        let mut count = 0;
        let recalled = self.earlier.iter().rev().take_while(|run| {
            count += run.experiments.len();
            count <= MAX_RECALLED
        });
        let recalled = &self.earlier[self.earlier.len() - recalled.count()..];
        self.run.builds.clone_from(&self.candidates.builds);
        let ranking = Ranking::of(recalled.iter().chain([&self.run]));
        let known =
            ranking.points.iter().find(|goal| (goal.name.as_str(), goal.is_latency) == point);
        let (place, speedup) = self.planner.choose(turn, &active, known)?;
        self.mailbox
            .experiments
            .experiment
            .store(u64::from(loads[place].0) << 32 | u64::from(speedup), Relaxed);
        Some((loads[place].0, speedup))
    }

    pub fn end(&self) {
        self.mailbox.experiments.experiment.store(0, Relaxed);
    }

    /// Adds an experiment to the run, which has yet to get its duration and its progress.
    pub fn record(
        &mut self,
        (number, speedup): Trial,
        start: &Counters,
        end: &Counters,
    ) -> &mut Experiment {
        self.measured_hits.resize(end.hits.len(), 0);
        self.measured_hits
            .iter_mut()
            .zip(end.hits_since(start))
            .for_each(|(sum, hits)| *sum = sum.saturating_add(hits));
        let index = self.run.experiments.len();
        self.run.experiments.push(Experiment {
            index: index as u64 + 1,
            virtual_speedup: speedup,
            sampling_period: self.period_ns,
            start_time: start.time_ns,
            end_time: end.time_ns,
            experiment_time: end.time_ns.saturating_sub(start.time_ns),
            selected: end.hits_since(start).nth(number as usize).unwrap_or(0),
            sample_delay: self.period_ns / 100 * u64::from(speedup),
            delay_scaling: f64::from(speedup) / 100.0,
            total_delay: end.delay_ns.saturating_sub(start.delay_ns),
            global_delay: end.delay_ns,
            selection: self.candidates.all[number as usize].1.clone(),
            all_samples: end.hits_since(start).fold(0, u64::saturating_add),
            ..Experiment::default()
        });
        &mut self.run.experiments[index]
    }

    /// Brings the totals of the run up to date.
    pub fn sum_up(&mut self, runtime_ns: u64) {
        let counts = self
            .counters()
            .hits
            .into_iter()
            .zip(self.measured_hits.iter().chain(std::iter::repeat(&0)));
        let sampled = self.candidates.all.iter().zip(counts).filter(|(_, (count, _))| *count > 0);
        self.run.samples = sampled
            .map(|((name, selection), (count, &in_experiments))| Sampled {
                count,
                location: name.clone(),
                code: selection.info.clone(),
                in_experiments,
            })
            .collect();
        self.run.builds.clone_from(&self.candidates.builds);
        self.run.runtime = runtime_ns;
    }
}
