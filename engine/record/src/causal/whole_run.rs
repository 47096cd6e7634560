//! One experiment from the start of the program to its end.

use rocsys_causal::{Progress, Run};
use rustc_hash::FxHashMap;

use super::experiment_context::{Counters, ExperimentContext, Trial};

/// Without earlier runs to go by, the choice waits for so many samples in scope.
const MIN_SAMPLES: u64 = 8;

pub struct WholeRun {
    /// That of the program, and so of the progress point.
    name: String,
    start: Counters,
    trial: Option<Trial>,
}

impl WholeRun {
    pub fn new(experiment_context: &ExperimentContext, name: &str) -> Self {
        Self { name: name.into(), start: experiment_context.counters(), trial: None }
    }

    pub fn has_begun(&self) -> bool {
        self.trial.is_some()
    }

    fn recalled_loads(experiment_context: &mut ExperimentContext) -> Vec<(u32, f64)> {
        let mut loads = FxHashMap::default();
        for run in experiment_context.earlier.iter().rev().take(8) {
            for sampled in &run.samples {
                if let Some(number) = experiment_context.candidates.recall(sampled.selection()) {
                    loads.entry(number).or_insert(
                        sampled.count as f64 * experiment_context.period_ns as f64
                            / run.runtime.max(1) as f64,
                    );
                }
            }
        }
        loads.into_iter().collect()
    }

    fn choose(&mut self, experiment_context: &mut ExperimentContext, loads: Vec<(u32, f64)>) {
        let is_alike = |run: &&Run| run.experiments.len() == 1;
        let turn = experiment_context.earlier.iter().filter(is_alike).count() as u64;
        self.trial = experiment_context.begin(turn, loads, (&self.name, false));
    }

    /// For the first moment at which an experiment may begin.
    pub fn recall(&mut self, experiment_context: &mut ExperimentContext) {
        let loads = Self::recalled_loads(experiment_context);
        self.choose(experiment_context, loads);
    }

    pub fn step(&mut self, experiment_context: &mut ExperimentContext) {
        if self.trial.is_none() {
            let now = experiment_context.counters();
            if now.hits_since(&self.start).fold(0, u64::saturating_add) >= MIN_SAMPLES {
                self.choose(experiment_context, experiment_context.loads(&self.start, &now));
            }
        }
    }

    /// For a program that has run from `start_ns` to `end_ns`, and has succeeded.
    pub fn finish(self, experiment_context: &mut ExperimentContext, start_ns: u64, end_ns: u64) {
        let Some(trial) = self.trial else { return };
        let (start, end) = (
            Counters { time_ns: start_ns, ..self.start },
            Counters { time_ns: end_ns, ..experiment_context.counters() },
        );
        let experiment = experiment_context.record(trial, &start, &end);
        experiment.duration = experiment.experiment_time.saturating_sub(experiment.total_delay);
        let hash = crc32fast::hash(self.name.as_bytes()).into();
        experiment.progress_points =
            vec![Progress { hash, name: self.name, delta: 1, ..Progress::default() }];
    }
}
