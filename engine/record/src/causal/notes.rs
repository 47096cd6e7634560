//! Says why a run had no experiment, and what limited those that it had.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::experiment_context::ExperimentContext;

const REMEDIES: &str = "give it a progress point (--progress FUNCTION, or ROCPROFSYS_CAUSAL_PROGRESS in the source), or use end-to-end mode (--end-to-end)";
/// With fewer samples than this, the run was just too short.
const MIN_SAMPLES: u64 = 20;
/// About what the counting of one visit takes.
const VISIT_NS: f64 = 50.0;
/// Waiting for a CPU dilutes a gain by about its share of the time.
const MAX_QUEUED_PERCENT: u64 = 15;

/// `has_points` is `None` in end-to-end mode.
pub fn why_none(experiment_context: &ExperimentContext, has_points: Option<bool>) -> String {
    let (samples, candidates) = (
        experiment_context.mailbox.experiments.samples.load(Relaxed),
        &experiment_context.candidates,
    );
    let is_unmatched = samples
        .saturating_sub(experiment_context.mailbox.experiments.misses.load(Relaxed))
        >= MIN_SAMPLES
        && experiment_context.run.samples.is_empty();
    let cause = match has_points {
        _ if is_unmatched && candidates.builds.is_empty() => "no sample fell in an executable or library in scope; widen --binary-scope, as with '.*'".into(),
        _ if is_unmatched && candidates.needs_lines() && !candidates.has_lines => "the program has no debug information, which lines and source scopes need; build it with -g, or use --mode function".into(),
        _ if is_unmatched => "the scope matches none of the code that ran; widen --function-scope or --source-scope, or drop an exclusion. `rocsys sample` shows what runs".into(),
        Some(false) => format!("the program reached no progress point; {REMEDIES}"),
        Some(true) => "the program ended before an experiment had its 5 visits of a progress point; run it for longer, choose a point that is visited more often, or use end-to-end mode (--end-to-end)".into(),
        None => "the program failed, or ended before it had run code in scope; end-to-end mode needs a whole run".into(),
    };
    format!("0 experiments: {cause}")
}

pub fn limits(experiment_context: &ExperimentContext) -> impl Iterator<Item = String> {
    let experiments = &experiment_context.mailbox.experiments;
    let (errno, unsampled, lost) = (
        experiments.perf_errno.load(Relaxed),
        experiments.unsampled_threads.load(Relaxed),
        experiments.points.lost.load(Relaxed),
    );
    let refusal = io::Error::from_raw_os_error(errno as i32);
    let (samples, misses) =
        (experiments.samples.load(Relaxed).max(1), experiments.misses.load(Relaxed));
    let readings =
        experiments.points.keys().filter_map(|key| Some(experiments.points.find(key)?.read()));
    let visits: f64 = readings.map(|it| it.arrivals as f64 + it.departures as f64).sum();
    let counting =
        100.0 * visits * VISIT_NS / (samples as f64 * experiment_context.period_ns as f64);
    let notes = [
        (samples > 10 * MIN_SAMPLES && counting > 5.0).then(|| format!("counting {visits} visits took about {:.0}% of the time, which makes all gains look smaller; choose a progress point that is visited less often", counting.min(99.0))),
        (samples > 10 * MIN_SAMPLES && misses > samples / 10).then(|| format!("{misses} of {samples} samples met code that had not been looked up yet, so experiments were dropped or gains are too small; the program's processes are too short-lived")),
        experiment_context.run_queue_delay.percent().filter(|&it| it > MAX_QUEUED_PERCENT).map(|it| format!("threads waited for a CPU for {it}% of the time in which they could run, which makes the gains unreliable; give each busy thread a CPU that nothing else uses")),
        (errno != 0).then(|| format!("perf was refused ({refusal}), so threads were sampled with the coarser timer; see perf_event_paranoid and ulimit -l")),
        (unsampled > 0).then(|| format!("{unsampled} threads could not be sampled, which makes the gains wrong; raise the limit on pending signals (ulimit -i)")),
        (lost > 0).then(|| format!("{lost} visits were not counted, since there are too many progress points and regions; give them fewer names")),
        experiment_context.candidates.is_full.then(|| "there was no room for all code in scope; narrow the scope".into()),
    ];
    notes.into_iter().flatten()
}
