//! What all runs together say is worth speeding up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocsys_sort::DynSort;
use serde::Serialize;

use crate::gains::{Gain, gains};
use crate::{Estimate, Run};

/// The speedup that ranks are compared at, if it is tried.
pub const REFERENCE: u8 = 50;
/// A smaller difference in how much code runs is chance, and not a phase of the program.
const SAME_PHASE: f64 = 0.8;

/// The predictions for every progress point.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Ranking {
    /// The one with the most experiments first.
    pub points: Vec<Goal>,
    /// The runs that count.
    pub runs: usize,
    /// Their experiments, with the baselines.
    pub experiments: usize,
    /// Earlier runs that are left out, since they had another command or build.
    pub outdated_runs: usize,
    /// Whether some experiments have no baseline to be compared with.
    pub lacks_baseline: bool,
}

/// The predictions for one progress point.
#[derive(Clone, Debug, Serialize)]
pub struct Goal {
    /// What the program calls it.
    pub name: String,
    /// Whether the length of its visits counts, and not their rate.
    pub is_latency: bool,
    /// The speedup by whose gain the candidates are ranked.
    pub speedup: u8,
    /// The best first, and those without enough data last.
    pub candidates: Vec<Ranked>,
}

/// A function or a line that has been tried.
#[derive(Clone, Debug, Serialize)]
pub struct Ranked {
    /// The function's name, or `file:line`.
    pub name: String,
    /// Its percentage of the samples in scope.
    pub share: f64,
    /// By ascending speedup.
    pub curve: Vec<Estimate>,
}

impl Ranked {
    /// The point of its curve.
    pub fn at(&self, speedup: u8) -> Option<&Estimate> {
        self.curve.iter().find(|it| it.speedup == speedup)
    }
}

/// The runs that had the same command and files as all later ones. Upstream stores neither.
fn current<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let (mut builds, command) = (BTreeMap::new(), runs.last().map(|run| &run.command));
    let mut is_current = |run: &&&'a Run| {
        let is_same = (run.command.is_empty() || Some(&run.command) == command)
            && run
                .builds
                .iter()
                .all(|(path, build)| builds.get(path).is_none_or(|it| *it == build));
        builds.extend(run.builds.iter().filter(|_| is_same));
        is_same
    };
    let mut current = Vec::from_iter(runs.iter().rev().filter(&mut is_current).copied());
    current.reverse();
    current
}

/// Of each candidate in each run: its share in all samples, and in those of the experiments.
type Shares<'a> = Vec<BTreeMap<&'a str, [f64; 2]>>;

fn shares<'a>(runs: &[&'a Run]) -> Shares<'a> {
    let of_run = |run: &&'a Run| {
        let counts = || {
            run.samples
                .iter()
                .map(|it| (it.location.as_str(), [it.count as f64, it.in_experiments as f64]))
        };
        let totals = [0, 1].map(|side| counts().map(|it| it.1[side]).sum::<f64>().max(1.0));
        counts()
            .map(|(name, counts)| (name, [counts[0] / totals[0], counts[1] / totals[1]]))
            .collect()
    };
    runs.iter().map(of_run).collect()
}

fn ranked(name: String, mut gains: Vec<&Gain<'_>>, shares: &Shares<'_>) -> Ranked {
    let sum = |value: &dyn Fn(&Gain<'_>, [f64; 2]) -> f64| {
        gains
            .iter()
            .map(|it| value(it, shares[it.run].get(name.as_str()).copied().unwrap_or_default()))
            .sum::<f64>()
    };
    let share = sum(&|_, [share, _]| share) / gains.len() as f64;
    // Code is tried while it runs, so what it gains there holds only for that phase of the program.
    let factor = sum(&|it, [_, usual]| usual * it.experiment.all_samples as f64)
        / sum(&|it, _| it.experiment.selected as f64);
    let factor = if factor > 0.0 && factor < SAME_PHASE { factor } else { 1.0 };
    gains.dyn_sort_by_key(|it| it.experiment.virtual_speedup);
    let groups =
        gains.chunk_by(|a, b| a.experiment.virtual_speedup == b.experiment.virtual_speedup);
    Ranked {
        name,
        share: 100.0 * share,
        curve: groups.filter_map(|it| Estimate::of(it, factor)).collect(),
    }
}

fn goal(gains: &[Gain<'_>], shares: &Shares<'_>) -> Goal {
    let (mut by_name, mut tries) = (BTreeMap::<_, Vec<_>>::new(), [0_usize; 256]);
    for gain in gains {
        by_name.entry(gain.experiment.selection.name()).or_default().push(gain);
        tries[usize::from(gain.experiment.virtual_speedup)] += 1;
    }
    let most_tried =
        (1..=u8::MAX).max_by_key(|&it| (tries[usize::from(it)], Reverse(it.abs_diff(REFERENCE))));
    let speedup = most_tried.unwrap_or(REFERENCE);
    let mut candidates =
        Vec::from_iter(by_name.into_iter().map(|(name, gains)| ranked(name, gains, shares)));
    let key =
        |it: &Ranked| it.at(speedup).map_or((false, f64::MIN), |at| (at.error.is_some(), at.gain));
    candidates.dyn_sort_by(|a, b| key(b).0.cmp(&key(a).0).then(key(b).1.total_cmp(&key(a).1)));
    let (name, is_latency) = gains[0].point;
    Goal { name: name.into(), is_latency, speedup, candidates }
}

impl Ranking {
    /// `runs` are in the order in which they ran.
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let all = Vec::from_iter(runs);
        let runs = current(&all);
        let ((mut gains, unmatched), shares) = (gains(&runs), shares(&runs));
        gains.dyn_sort_by_key(|gain| gain.point);
        let mut groups = Vec::from_iter(gains.chunk_by(|a, b| a.point == b.point));
        groups.dyn_sort_by_key(|group| (Reverse(group.len()), group[0].point.1));
        Self {
            points: groups.into_iter().map(|gains| goal(gains, &shares)).collect(),
            runs: runs.len(),
            experiments: runs.iter().map(|run| run.experiments.len()).sum(),
            outdated_runs: all.len() - runs.len(),
            lacks_baseline: unmatched > 0 && gains.is_empty(),
        }
    }
}
