//! Running statistics of a component's values.

use std::f64::consts::FRAC_PI_2;

/// The count, sum, extremes and spread of some values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Statistics {
    count: u64,
    weight: f64,
    sum: f64,
    min: f64,
    max: f64,
    /// The squares are of distances from the first value. Those of the values themselves would
    /// lose a small spread among long durations to rounding.
    first: f64,
    squared_distances: f64,
}

impl Default for Statistics {
    fn default() -> Self {
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        Self { count: 0, weight: 0.0, sum: 0.0, min, max, first: 0.0, squared_distances: 0.0 }
    }
}

impl Statistics {
    /// The length of [`Statistics::to_words`].
    pub const WORDS: usize = 7;

    /// The one value that a formula has for `count` calls, or none for NaN.
    pub(crate) fn of_formula(value: f64, count: u64) -> Self {
        let mut statistics = Self::default();
        statistics.add_weighted(value, f64::from(!value.is_nan()));
        Self { count, ..statistics }
    }

    pub(crate) fn has_weight(&self) -> bool {
        self.weight > 0.0
    }

    /// Adds a value.
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.add_weighted(value, 1.0);
    }

    /// Adds a value that counts `weight` times towards the mean and the spread. With the
    /// denominators of ratios as their weights, the mean is the ratio of the totals.
    #[inline]
    pub fn add_weighted(&mut self, value: f64, weight: f64) {
        self.count += 1;
        if weight <= 0.0 {
            return;
        }
        if self.weight == 0.0 {
            self.first = value;
        }
        let distance = value - self.first;
        self.weight += weight;
        self.sum += weight * value;
        self.squared_distances += weight * distance * distance;
        // `f64::min` would spend time on NaN.
        self.min = if value < self.min { value } else { self.min };
        self.max = if value > self.max { value } else { self.max };
    }

    /// Adds a value `count` times.
    pub fn add_repeated(&mut self, value: f64, count: u64) {
        if count > 0 {
            self.add_weighted(value, count as f64);
            self.count = self.count.saturating_add(count - 1);
        }
    }

    /// Adds all the values of `other`.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        if self.weight == 0.0 {
            self.first = other.first;
        }
        let shift = other.first - self.first;
        self.squared_distances +=
            other.squared_distances + shift * (2.0 * other.distances() + shift * other.weight);
        self.count = self.count.saturating_add(other.count);
        self.weight += other.weight;
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    /// These values in another unit. `factor` is positive.
    pub fn scaled(self, factor: f64) -> Self {
        let [sum, min, max, first] = [self.sum, self.min, self.max, self.first].map(|x| x * factor);
        let squared_distances = self.squared_distances * factor * factor;
        Self { sum, min, max, first, squared_distances, ..self }
    }

    /// Statistics with these extremes, mean and spread, for only `count` of the values.
    pub fn part(self, count: u64) -> Self {
        if count == 0 || self.count == 0 {
            return Self::default();
        }
        let fraction = count as f64 / self.count as f64;
        let [weight, sum, squared_distances] =
            [self.weight, self.sum, self.squared_distances].map(|it| it * fraction);
        Self { count, weight, sum, squared_distances, ..self }
    }

    /// With an estimate of the sum, which also covers `unmeasured` further values. Those count
    /// towards the mean, but are not in the count or the extremes. No value may be negative.
    pub fn with_sum(self, sum: f64, unmeasured: u64) -> Self {
        let mut all = self;
        if self.sum > 0.0 && (unmeasured == 0 || sum < self.sum) {
            all = self.scaled(sum / self.sum);
        }
        if unmeasured > 0 {
            all.add_weighted((sum - all.sum) / unmeasured as f64, unmeasured as f64);
        }
        let (min, max) = if unmeasured > 0 && sum >= self.sum && self.count > 0 {
            (self.min, self.max)
        } else {
            (all.min, all.max)
        };
        Self { count: self.count, sum, min, max, ..all }
    }

    fn distances(&self) -> f64 {
        self.sum - self.first * self.weight
    }

    fn or_zero(&self, value: f64) -> f64 {
        if self.has_weight() { value } else { 0.0 }
    }

    /// How many values there were.
    #[inline]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// The smallest, or 0 if there was none.
    pub fn min(&self) -> f64 {
        self.or_zero(self.min)
    }

    /// The largest, or 0 if there was none.
    pub fn max(&self) -> f64 {
        self.or_zero(self.max)
    }

    /// Their mean, or 0 if there was none.
    pub fn mean(&self) -> f64 {
        self.or_zero(self.sum / self.weight)
    }

    /// The sample variance, or 0 for fewer than two values.
    pub fn variance(&self) -> f64 {
        if self.count < 2 {
            return 0.0;
        }
        let squares = self.squared_distances - self.distances().powi(2) / self.weight;
        let count = self.count as f64;
        self.or_zero((squares * count / self.weight / (count - 1.0)).max(0.0))
    }

    /// The sum of their squares.
    pub fn sum_of_squares(&self) -> f64 {
        let count = self.count as f64;
        self.variance() * (count - 1.0).max(0.0) + self.mean().powi(2) * count
    }

    /// The whole state, for storage. Recordings hold these words, so their meaning is fixed.
    #[inline]
    pub fn to_words(self) -> [u64; Self::WORDS] {
        let Self { count, weight, sum, min, max, first, squared_distances } = self;
        [f64::from_bits(count), weight, sum, min, max, first, squared_distances].map(f64::to_bits)
    }

    /// The reverse of [`Statistics::to_words`].
    #[inline]
    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [_, weight, sum, min, max, first, squared_distances] = words.map(f64::from_bits);
        Self { count: words[0], weight, sum, min, max, first, squared_distances }
    }
}

/// How many standard errors the confidence interval of a mean reaches to each side, by Student's
/// distribution with so many degrees of freedom. It is infinite for none.
///
/// ```
/// use rocsys_profile::student;
/// let quantiles = [student(1, 0.95), student(2, 0.95), student(7, 0.999)];
/// assert_eq!(quantiles.map(|it| (100.0 * it).round()), [1271.0, 430.0, 541.0]);
/// ```
pub fn student(freedom: usize, confidence: f64) -> f64 {
    /// More would narrow an interval by under 1%.
    const MAX_FREEDOM: usize = 200;
    let (freedom @ 1.., is_odd) = (freedom.min(MAX_FREEDOM), freedom.min(MAX_FREEDOM) % 2 == 1)
    else {
        return f64::INFINITY;
    };
    // With the quantile as the tangent of an angle, the probability is a finite series.
    let probability = |angle: f64| {
        let (mut term, mut sum) = (if is_odd { angle.cos() } else { 1.0 }, 0.0);
        for power in (usize::from(is_odd)..freedom - 1).step_by(2) {
            sum += term;
            term *= angle.cos().powi(2) * (power + 1) as f64 / (power + 2) as f64;
        }
        if is_odd { (angle + angle.sin() * sum) / FRAC_PI_2 } else { angle.sin() * sum }
    };
    let grow = |angle: f64, bit| {
        Some(angle + FRAC_PI_2 / 2_f64.powi(bit))
            .filter(|&it| probability(it) < confidence)
            .unwrap_or(angle)
    };
    (1..32).fold(0.0, grow).tan() * (freedom as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[f64]) -> Statistics {
        let mut statistics = Statistics::default();
        values.iter().for_each(|&value| statistics.add(value));
        statistics
    }

    fn figures(of: Statistics) -> [f64; 7] {
        let count = of.count() as f64;
        [count, of.sum(), of.min(), of.max(), of.mean(), of.variance(), of.sum_of_squares()]
    }

    #[test]
    fn matches_the_textbook_values_whole_or_merged() {
        let expected = [4.0, 20.0, 2.0, 8.0, 5.0, 6.0, 118.0];
        let values = [5.0, 2.0, 8.0, 5.0];
        for cut in 0..=values.len() {
            let mut merged = of(&values[..cut]);
            merged.merge(&of(&values[cut..]));
            assert_eq!(figures(merged), expected);
        }
        let mut repeated = of(&[2.0, 8.0]);
        repeated.add_repeated(5.0, 2);
        assert_eq!(figures(repeated), expected);
        assert_eq!(figures(of(&[10.0, 4.0, 16.0, 10.0]).scaled(0.5)), expected);
    }

    #[test]
    fn keeps_a_small_spread_among_large_values() {
        const HOUR: f64 = 3.6e12;
        assert_eq!(of(&[HOUR + 1.0, HOUR + 2.0, HOUR + 3.0]).variance(), 1.0);
    }

    #[test]
    fn the_mean_of_ratios_is_the_ratio_of_the_totals() {
        let mut ratios = Statistics::default();
        for (above, below) in [(1.0, 1.0), (29.0, 9.0), (0.0, 0.0)] {
            ratios.add_weighted(above / below, below);
        }
        assert_eq!((ratios.count(), ratios.mean(), ratios.min()), (3, 3.0, 1.0));
    }

    #[test]
    fn an_estimate_gives_the_sum_and_the_mean_and_leaves_the_count_and_the_extremes() {
        let estimated = of(&[2.0, 4.0]).with_sum(100.0, 8);
        assert_eq!(figures(estimated)[..5], [2.0, 100.0, 2.0, 4.0, 10.0]);
        assert_eq!(figures(of(&[2.0, 4.0]).with_sum(3.0, 0)), figures(of(&[1.0, 2.0])));
        assert_eq!(figures(of(&[2.0, 4.0, 2.0, 4.0]).part(2))[..5], [2.0, 6.0, 2.0, 4.0, 3.0]);
    }

    #[test]
    fn is_all_zeros_when_empty() {
        assert_eq!(figures(of(&[])), [0.0; 7]);
    }
}
