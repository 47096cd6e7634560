//! What each experiment gained over a baseline, and what several of them say together.

use std::collections::BTreeMap;

use rocsys_profile::student;
use rocsys_sort::DynSort;
use serde::Serialize;

use crate::{Experiment, Run};

/// The baselines on each side of an experiment that it is compared with. Near ones leave out the
/// drift of the program and the machine.
const NEIGHBOURS: usize = 2;
/// Fewer experiments give no interval.
pub const MIN_EXPERIMENTS: usize = 3;

/// A progress point's name, and whether it is a latency point.
pub type Point<'a> = (&'a str, bool);

pub struct Gain<'a> {
    pub point: Point<'a>,
    /// The place of its run.
    pub run: usize,
    pub experiment: &'a Experiment,
    pub percent: f64,
    /// The variance from a baseline that all these experiments share, which their spread does not show.
    shared_variance: f64,
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.dyn_sort_by(f64::total_cmp);
    values
}

/// The mean without the highest and the lowest fifth, which a busy machine fills, then its variance
/// and degrees of freedom (Tukey and McLaughlin).
fn trimmed_mean(values: impl Iterator<Item = f64>) -> Option<(f64, f64, f64)> {
    let values = sorted(values);
    let kept = &values[values.len() / 5..values.len() - values.len() / 5];
    let (low, high, count) = (*kept.first()?, *kept.last()?, kept.len() as f64);
    let clamped = || values.iter().map(|value| value.clamp(low, high));
    let centre = clamped().sum::<f64>() / values.len() as f64;
    let squares: f64 = clamped().map(|value| (value - centre).powi(2)).sum();
    Some((
        kept.iter().sum::<f64>() / count,
        squares / (count * (count - 1.0)).max(1.0),
        count - 1.0,
    ))
}

fn costs(run: &Run) -> impl Iterator<Item = (usize, &Experiment, Point<'_>, f64)> {
    run.experiments.iter().enumerate().flat_map(|(place, experiment)| {
        let points = experiment.progress_points.iter();
        points.filter_map(move |it| {
            Some((place, experiment, (it.name.as_str(), it.is_latency()), it.cost(experiment)?))
        })
    })
}

fn baselines(run: &Run) -> BTreeMap<Point<'_>, Vec<(usize, f64)>> {
    let mut baselines = BTreeMap::<_, Vec<_>>::new();
    for (place, _, point, cost) in costs(run).filter(|it| it.1.virtual_speedup == 0 && it.3 > 0.0) {
        baselines.entry(point).or_default().push((place, cost));
    }
    baselines
}

/// The variance of the mean of a run's baselines, which its experiments share. Taking the steps
/// between them leaves the drift out.
fn noise_of_mean(baselines: &[(usize, f64)]) -> f64 {
    let steps = baselines.windows(2).map(|pair| pair[1].1 - pair[0].1);
    trimmed_mean(steps).map_or(0.0, |(_, variance, _)| variance)
}

/// A run without baselines takes those of the other runs. Also returns how many
/// results of experiments found none.
pub fn gains<'a>(runs: &[&'a Run]) -> (Vec<Gain<'a>>, usize) {
    let own = Vec::from_iter(runs.iter().map(|run| baselines(run)));
    let mut pools = BTreeMap::<_, Vec<f64>>::new();
    for (point, baselines) in own.iter().flatten() {
        pools.entry(*point).or_default().extend(baselines.iter().map(|it| it.1));
    }
    let pooled = BTreeMap::from_iter(
        pools.into_iter().filter_map(|(key, costs)| Some((key, trimmed_mean(costs.into_iter())?))),
    );
    let (mut gains, mut unmatched) = (Vec::new(), 0);
    for (number, (run, own)) in runs.iter().zip(&own).enumerate() {
        let noise = BTreeMap::from_iter(own.iter().map(|(point, all)| (point, noise_of_mean(all))));
        for (place, experiment, point, cost) in costs(run).filter(|it| it.1.virtual_speedup > 0) {
            let (baseline, variance) = if let Some(all) = own.get(&point) {
                let next = all.partition_point(|it| it.0 < place);
                let near = sorted(
                    all[next.saturating_sub(NEIGHBOURS)..all.len().min(next + NEIGHBOURS)]
                        .iter()
                        .map(|it| it.1),
                );
                (near[(near.len() - 1) / 2].midpoint(near[near.len() / 2]), noise[&point])
            } else if let Some(&(mean, variance, freedom)) = pooled.get(&point) {
                // One baseline says nothing of its own error.
                (mean, if freedom > 0.0 { variance } else { f64::INFINITY })
            } else {
                unmatched += 1;
                continue;
            };
            let shared_variance = variance * (100.0 / baseline).powi(2);
            gains.push(Gain {
                point,
                run: number,
                experiment,
                percent: 100.0 * (1.0 - cost / baseline),
                shared_variance,
            });
        }
    }
    (gains, unmatched)
}

/// What one speedup of one function or line would gain.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// In percent.
    pub speedup: u8,
    /// The percentage by which the time for each visit would fall.
    pub gain: f64,
    /// Half the width of the 95% confidence interval, or `None` if there is not enough data.
    pub error: Option<f64>,
    /// How many it rests on.
    pub experiments: usize,
}

impl Estimate {
    /// `gains` are of one speedup. `factor` scales them.
    pub(crate) fn of(gains: &[&Gain<'_>], factor: f64) -> Option<Self> {
        let (mean, variance, freedom) = trimmed_mean(gains.iter().map(|it| it.percent))?;
        let shared = gains.iter().map(|it| it.shared_variance).sum::<f64>() / gains.len() as f64;
        let error = factor * student(freedom as usize, 0.95) * (variance + shared).sqrt();
        let error = (gains.len() >= MIN_EXPERIMENTS && error.is_finite()).then_some(error);
        Some(Self {
            speedup: gains[0].experiment.virtual_speedup,
            gain: factor * mean,
            error,
            experiments: gains.len(),
        })
    }
}
