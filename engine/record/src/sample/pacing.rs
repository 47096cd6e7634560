//! Keeps the samples out of step with a program that does the same things at the same times.

/// The periods at which loops are commonly paced, in milliseconds.
const COMMON_PERIODS_MS: [f64; 16] = [
    0.1,
    0.25,
    0.5,
    1.0,
    2.0,
    2.5,
    4.0,
    5.0,
    8.0,
    10.0,
    1e3 / 60.0,
    20.0,
    25.0,
    1e3 / 30.0,
    40.0,
    50.0,
];

/// How near samples with this period come to repeating a few phases of that loop. 0 is in step.
fn distance(period_ns: f64, loop_ns: f64) -> f64 {
    let turns = (1..=48).map(|samples| f64::from(samples) * period_ns / loop_ns);
    let misses =
        turns.zip(1..).map(|(turns, samples)| (turns - turns.round()).abs() * samples as f64);
    // Samples that are much closer than the loop is long find all its phases anyway.
    misses.fold(1.0, f64::min) * (loop_ns / period_ns).max(1.0)
}

/// A period within 3% of this one that is in step with no common loop. The kernel cannot vary the
/// period of inherited events, so it is chance that keeps it from any other loop.
pub fn detuned(period_ns: u64, random: &mut fastrand::Rng) -> u64 {
    let wanted_ns = period_ns as f64;
    let loops_ns = COMMON_PERIODS_MS.map(|ms| ms * 1e6).into_iter().chain([wanted_ns]);
    let candidates = (0..32).map(|_| {
        let candidate_ns = (wanted_ns * (0.97 + 0.06 * random.f64())).round();
        let distances = loops_ns.clone().map(|loop_ns| distance(candidate_ns, loop_ns));
        (distances.fold(f64::MAX, f64::min), candidate_ns as u64)
    });
    candidates.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(period_ns, |(_, period_ns)| period_ns)
}

/// Ticks of the wall clock: one at a random moment of each period.
#[derive(Clone, Copy)]
pub struct Grid {
    pub period_ns: u64,
    seed: u64,
}

impl Grid {
    pub fn new(period_ns: u64, random: &mut fastrand::Rng) -> Self {
        Self { period_ns, seed: random.u64(..) }
    }

    fn tick_ns(self, number: u64) -> u64 {
        let seed = self.seed.wrapping_add(number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let offset_ns = fastrand::Rng::with_seed(seed).u64(..self.period_ns);
        (number * self.period_ns).saturating_add(offset_ns)
    }

    /// How many there have been up to and at this time.
    pub fn count(self, time_ns: u64) -> u64 {
        let number = time_ns / self.period_ns;
        number + u64::from(self.tick_ns(number) <= time_ns)
    }

    /// The first after this time.
    pub fn next_ns(self, time_ns: u64) -> u64 {
        self.tick_ns(self.count(time_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The largest error of a tenth of a loop's share, in points.
    fn worst_error(times_ns: impl Iterator<Item = u64>, loop_ns: u64) -> f64 {
        let mut slots = [0.0; 10];
        times_ns.take(1000).for_each(|ns| slots[(ns % loop_ns * 10 / loop_ns) as usize] += 0.1);
        slots.iter().map(|share: &f64| (share - 10.0).abs()).fold(0.0, f64::max)
    }

    #[test]
    fn samples_find_every_phase_of_a_paced_loop() {
        for (seed, wanted_ns) in (0..60).zip([1_000_000, 3_333_333, 10_000_000].iter().cycle()) {
            let random = &mut fastrand::Rng::with_seed(seed);
            let (period_ns, grid) = (detuned(*wanted_ns, random), Grid::new(*wanted_ns, random));
            assert!(period_ns.abs_diff(*wanted_ns) <= wanted_ns * 3 / 100);
            for loop_ns in [1_000_000, 4_000_000, 10_000_000, 16_666_667, 20_000_000, *wanted_ns] {
                assert!(worst_error((1..).map(|it| it * period_ns), loop_ns) < 2.0);
                let ticks = std::iter::successors(Some(0), |&ns| Some(grid.next_ns(ns)));
                assert!(worst_error(ticks, loop_ns) < 5.0);
            }
        }
    }

    #[test]
    fn a_grid_has_one_tick_in_each_period() {
        let grid = Grid::new(100, &mut fastrand::Rng::with_seed(1));
        for start_ns in (100..10_000).step_by(100) {
            assert_eq!(grid.count(start_ns + 99) - grid.count(start_ns - 1), 1);
            assert!((start_ns..start_ns + 100).contains(&grid.next_ns(start_ns - 1)));
        }
    }
}
