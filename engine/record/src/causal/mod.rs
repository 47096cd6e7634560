//! Runs the experiments of a causal run. The threads of the program insert the delays themselves.

mod candidates;
mod experiment_context;
mod notes;
mod points;
mod run_queue_delay;
mod stepwise;
mod whole_run;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{SystemTime, UNIX_EPOCH};

use rocsys_abi::names::Names;
use rocsys_causal::{Planner, Results, Run, Scope};
use rocsys_config::{Backend, Settings};

use self::candidates::Candidates;
use self::experiment_context::{ExperimentContext, TICK};
use self::run_queue_delay::RunQueueDelay;
use self::stepwise::Stepwise;
use self::whole_run::WholeRun;
use crate::sample::{Preload, SharedMailbox, signals_after_system_calls};
use crate::sys::{self, SharedWords};
use crate::{Error, Instrumentation};

const PERIOD_NS: u64 = 1_000_000;
/// Results are saved this often, unless that would take more than one part in `SAVING_SHARE` of the time.
const SAVING_NS: u64 = 2_000_000_000;
const SAVING_SHARE: u64 = 200;

/// What must be there before the program is.
pub struct ExperimentSetup {
    mailbox: SharedMailbox,
    period_ns: u64,
    scope: Scope,
}

impl ExperimentSetup {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let scope = Scope::new(settings)?;
        let period_ns = settings.given_sampling_frequency().map_or(PERIOD_NS, |it| it.period_ns());
        let mailbox =
            SharedMailbox::new(rocsys_guest::CAUSAL_IMAGE, period_ns, settings.sampling.signal.0);
        let mailbox = mailbox.map_err(crate::limited("prepare the experiments"))?;
        mailbox
            .experiments
            .prefers_perf
            .store((settings.causal.backend != Backend::Timer).into(), Relaxed);
        mailbox.experiments.samples_kernel.store(signals_after_system_calls().into(), Relaxed);
        Ok(Self { mailbox, period_ns, scope })
    }

    pub fn preload(&self) -> io::Result<Option<Preload>> {
        self.mailbox.preload()
    }
}

/// What a causal run leaves.
pub struct Findings {
    /// The file of the results.
    pub path: PathBuf,
    /// All runs in it, with this one last.
    pub runs: Vec<Run>,
    /// What the user must know, each with its remedy.
    pub notes: Vec<String>,
}

/// How the program ran.
pub struct Ending {
    pub time_ns: Range<u64>,
    pub has_succeeded: bool,
}

enum Schedule {
    Stepwise(Stepwise),
    WholeRun(WholeRun),
}

pub struct ExperimentRunner {
    experiment_context: ExperimentContext,
    schedule: Schedule,
    results: Results,
    /// When experiments may begin, from the start.
    window_ns: Range<u64>,
    notes: Vec<String>,
}

impl ExperimentRunner {
    /// `run` says what is run, and `name` is that of the program.
    pub fn new(
        experiments: ExperimentSetup,
        (results, mut earlier): (Results, Vec<Run>),
        run: Run,
        name: &str,
        settings: &Settings,
    ) -> Self {
        candidates::keep_comparable(&mut earlier, &run.command);
        let startup_time =
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_nanos() as u64);
        let mut experiment_context = ExperimentContext {
            mailbox: experiments.mailbox,
            period_ns: experiments.period_ns,
            candidates: Candidates::new(settings, experiments.scope),
            planner: Planner::new(settings),
            earlier,
            run: Run { startup_time, ..run },
            measured_hits: Vec::new(),
            run_queue_delay: RunQueueDelay::default(),
        };
        experiment_context.join_at();
        let (delay_ns, duration_ns) =
            (settings.causal.delay.nanoseconds(), settings.causal.duration.nanoseconds());
        let schedule = if settings.causal.end_to_end {
            let mut whole = WholeRun::new(&experiment_context, name);
            if delay_ns == 0 {
                whole.recall(&mut experiment_context);
            }
            Schedule::WholeRun(whole)
        } else {
            Schedule::Stepwise(Stepwise::new(&experiment_context))
        };
        let window_ns = delay_ns..if duration_ns == 0 {
            u64::MAX
        } else {
            delay_ns.saturating_add(duration_ns)
        };
        Self { experiment_context, schedule, results, window_ns, notes: Vec::new() }
    }

    fn save(&mut self, runtime_ns: u64, is_over: bool) -> Result<Vec<Run>, rocsys_causal::Error> {
        self.experiment_context.sum_up(runtime_ns);
        match self.results.save(&self.experiment_context.run, is_over) {
            Err(error @ rocsys_causal::Error::Unreadable { .. }) => {
                self.results.step_aside();
                self.notes.push(error.to_string());
                self.results.save(&self.experiment_context.run, is_over)
            }
            saved => saved,
        }
    }

    /// Returns whether an experiment is under way.
    fn step(&mut self, names: Names<'_>, functions: &Instrumentation, elapsed_ns: u64) -> bool {
        let (experiment_context, may_begin) =
            (&mut self.experiment_context, self.window_ns.contains(&elapsed_ns));
        match &mut self.schedule {
            Schedule::Stepwise(stepwise) => {
                let readings = stepwise.points.read(
                    &experiment_context.mailbox.experiments.points,
                    names,
                    functions,
                );
                stepwise.step(experiment_context, &readings, may_begin, sys::monotonic_ns());
                stepwise.has_begun()
            }
            Schedule::WholeRun(whole) => {
                if may_begin {
                    whole.step(experiment_context)
                } else {
                    experiment_context.end()
                }
                whole.has_begun()
            }
        }
    }

    /// Until it hears of the program's end. `announce` is called when the first experiment begins.
    pub fn conduct(
        mut self,
        names: Option<SharedWords>,
        functions: &Instrumentation,
        ending: &Receiver<Ending>,
        announce: impl FnOnce(),
    ) -> Option<Findings> {
        let (names, start_ns) =
            (Names(names.as_ref().map_or(&[], SharedWords::get)), sys::monotonic_ns());
        let (mut announce, mut saving_ns, mut saved) = (Some(announce), 0, None);
        loop {
            match ending.recv_timeout(TICK) {
                Ok(ending) => return Some(self.finish(ending)),
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => self.experiment_context.join_at(),
            }
            let elapsed_ns = sys::monotonic_ns() - start_ns;
            if self.step(names, functions, elapsed_ns)
                && let Some(announce) = announce.take()
            {
                announce();
            }
            let count = self.experiment_context.run.experiments.len();
            if elapsed_ns >= saving_ns && saved != Some(count) {
                // The last attempt tells of an error that lasts.
                let (_, took_ns) =
                    (self.save(elapsed_ns, false), sys::monotonic_ns() - start_ns - elapsed_ns);
                (saving_ns, saved) =
                    (elapsed_ns + SAVING_NS.max(SAVING_SHARE * took_ns), Some(count));
            }
        }
    }

    fn finish(mut self, Ending { time_ns, has_succeeded }: Ending) -> Findings {
        self.experiment_context.mailbox.closed.store(1, Relaxed);
        let has_points =
            match std::mem::replace(&mut self.schedule, Schedule::Stepwise(Stepwise::default())) {
                Schedule::Stepwise(stepwise) => Some(!stepwise.points.is_empty()),
                Schedule::WholeRun(whole) if has_succeeded => {
                    whole.finish(&mut self.experiment_context, time_ns.start, time_ns.end);
                    None
                }
                Schedule::WholeRun(_) => None,
            };
        let runtime_ns = time_ns.end.saturating_sub(time_ns.start);
        let saved = self.save(runtime_ns, true);
        let Self { mut experiment_context, mut notes, results, window_ns, .. } = self;
        notes.extend(notes::limits(&experiment_context));
        notes.extend(experiment_context.run.experiments.is_empty().then(|| {
            match runtime_ns < window_ns.start {
                true => {
                    "0 experiments: the program ended before CAUSAL_DELAY had passed; lower --wait"
                        .into()
                }
                false
                    if has_points == Some(true)
                        && runtime_ns > window_ns.end
                        && !experiment_context.run.samples.is_empty() =>
                {
                    "0 experiments: none could begin within CAUSAL_DURATION; raise --duration"
                        .into()
                }
                false => notes::why_none(&experiment_context, has_points),
            }
        }));
        let runs = saved.unwrap_or_else(|error| {
            notes.push(error.to_string());
            experiment_context.earlier.push(experiment_context.run);
            experiment_context.earlier
        });
        Findings { path: results.path().into(), runs, notes }
    }
}
