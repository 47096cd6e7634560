//! Chooses each experiment: mostly the candidate whose rank is least certain, else a point of a curve.

use fastrand::Rng;
use rocsys_config::Settings;

use crate::gains::MIN_EXPERIMENTS;
use crate::ranking::REFERENCE;
use crate::{Goal, Ranked};

/// One experiment in this many is a baseline.
const BASELINE_TURNS: u64 = 3;
/// While ranks are uncertain, one in this many goes to the curves.
const CURVE_TURNS: u64 = 4;
/// A rank that hangs on fewer points of gain than this is not worth more experiments.
const RESOLUTION: f64 = 2.0;
/// An interval from fewer experiments than this may be narrow or apart by chance.
const SOLID_EXPERIMENTS: usize = 6;

/// A function or a line that has been running lately.
#[derive(Clone, Debug)]
pub struct Active {
    /// As [`Selection::name`](crate::Selection::name).
    pub name: String,
    /// The threads that were running it, on average.
    pub load: f64,
}

/// What a candidate may gain at the reference speedup.
#[derive(Clone, Copy)]
struct GainEstimate {
    low: f64,
    high: f64,
    tries: usize,
}

/// Knows the speedups that may be tried.
pub struct Planner {
    /// Without 0.
    speedups: Vec<u8>,
    has_baselines: bool,
    random: Rng,
}

impl Planner {
    /// For one run.
    pub fn new(settings: &Settings) -> Self {
        let mut speedups = settings.causal.fixed_speedup.0.clone();
        if speedups.is_empty() {
            speedups
                .extend((0..=100).step_by(settings.causal.speedup_divisions.clamp(1, 100).into()));
        }
        let has_baselines = speedups.contains(&0);
        speedups.retain(|&speedup| speedup > 0);
        let random = match settings.causal.random_seed {
            0 => Rng::new(),
            seed => Rng::with_seed(seed),
        };
        Self { speedups, has_baselines, random }
    }

    fn reference(&self) -> u8 {
        self.speedups.iter().copied().min_by_key(|it| it.abs_diff(REFERENCE)).unwrap_or(0)
    }

    fn gain_estimate(&self, load: f64, ranked: Option<&Ranked>) -> GainEstimate {
        // Code cannot save more time than it runs for.
        let most = f64::from(self.reference()) * load.min(1.0);
        let Some(at) = ranked.and_then(|it| it.at(self.reference())) else {
            return GainEstimate { low: 0.0, high: most, tries: 0 };
        };
        let error = at.error.unwrap_or(most / (1 + at.experiments) as f64);
        // One unlucky experiment must not end the trials of a candidate.
        let least_hope = if at.error.is_none() { most / 10.0 } else { 0.0 };
        GainEstimate {
            low: (at.gain - error).clamp(0.0, most),
            high: (at.gain + error).clamp(least_hope, most),
            tries: at.experiments,
        }
    }

    /// The candidate whose next experiment says most about the top of the ranking.
    fn least_certain(gain_estimates: &[GainEstimate]) -> Option<usize> {
        let is_open = |&(place, own): &(usize, &GainEstimate)| {
            let overlaps = |(other, it): (usize, &GainEstimate)| {
                other != place && it.low < own.high && own.low < it.high
            };
            own.tries < MIN_EXPERIMENTS
                || own.high - own.low > RESOLUTION
                    && (own.tries < SOLID_EXPERIMENTS
                        || gain_estimates.iter().enumerate().any(overlaps))
        };
        // Of two with the same doubt, the one with fewer experiments learns more from the next.
        let worth =
            |it: &GainEstimate| (it.high - it.low + RESOLUTION) * it.high / (1 + it.tries) as f64;
        let open = gain_estimates.iter().enumerate().filter(is_open);
        open.max_by(|a, b| worth(a.1).total_cmp(&worth(b.1))).map(|(place, _)| place)
    }

    /// A candidate by the gain that it may have, and one of its least tried speedups.
    fn curve_point(
        &mut self,
        gain_estimates: &[GainEstimate],
        ranked: &[Option<&Ranked>],
    ) -> (usize, u8) {
        let weight = |it: &GainEstimate| it.high + it.high.min(RESOLUTION) + f64::MIN_POSITIVE;
        let mut rest = self.random.f64() * gain_estimates.iter().map(weight).sum::<f64>();
        let is_drawn = |it: &GainEstimate| {
            rest -= weight(it);
            rest < 0.0
        };
        let place = gain_estimates.iter().position(is_drawn).unwrap_or(0);
        let tries = |&speedup: &u8| {
            ranked[place].and_then(|it| it.at(speedup)).map_or(0, |it| it.experiments)
        };
        self.random.shuffle(&mut self.speedups);
        (place, self.speedups.iter().copied().min_by_key(tries).unwrap_or(0))
    }

    /// The place in `active` and the speedup of the experiment that `turn` others came before.
    /// `known` is what those have found.
    pub fn choose(
        &mut self,
        turn: u64,
        active: &[Active],
        known: Option<&Goal>,
    ) -> Option<(usize, u8)> {
        active.first()?;
        let ranked = Vec::from_iter(
            active.iter().map(|own| known?.candidates.iter().find(|it| it.name == own.name)),
        );
        let gain_estimates = Vec::from_iter(
            active.iter().zip(&ranked).map(|(it, &ranked)| self.gain_estimate(it.load, ranked)),
        );
        let has_a_rank = gain_estimates.iter().any(|it| it.tries >= MIN_EXPERIMENTS);
        let (place, speedup) = match Self::least_certain(&gain_estimates) {
            Some(place) if !has_a_rank || !turn.is_multiple_of(CURVE_TURNS) => {
                (place, self.reference())
            }
            _ => self.curve_point(&gain_estimates, &ranked),
        };
        // Other tools look for a baseline among the experiments of the same candidate.
        Some((
            place,
            if self.has_baselines && turn.is_multiple_of(BASELINE_TURNS) { 0 } else { speedup },
        ))
    }
}
