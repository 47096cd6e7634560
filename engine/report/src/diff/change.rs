//! Tells a change from noise.

use rocsys_profile::{Statistics, student};

/// An amount in the runs before and in those after.
#[derive(Clone, Copy, Default)]
pub struct Change(pub [Statistics; 2]);

impl Change {
    pub fn means(&self) -> [f64; 2] {
        self.0.map(|it| it.mean())
    }

    pub fn size(&self) -> f64 {
        self.0[1].mean() - self.0[0].mean()
    }

    /// `None` for something new.
    pub fn percent(&self) -> Option<f64> {
        Some(100.0 * self.size() / self.0[0].mean().abs()).filter(|it| it.is_finite())
    }

    /// How large a change noise can make, by Student's test. `None` for one run on each side.
    pub fn noise(&self, standard_errors: f64) -> Option<f64> {
        let [before, after] = self.0.map(|it| it.count() as f64);
        let variance =
            self.0.iter().map(|it| it.variance() * (it.count() as f64 - 1.0)).sum::<f64>()
                / (before + after - 2.0);
        Some(standard_errors * (variance * (1.0 / before + 1.0 / after)).sqrt())
            .filter(|it| it.is_finite())
    }
}

/// For [`Change::noise`]. Among so many `tests`, noise passes in any with a chance of 5% (Bonferroni).
pub fn standard_errors(runs: [usize; 2], tests: usize) -> f64 {
    student((runs[0] + runs[1]).saturating_sub(2), 1.0 - 0.05 / tests.max(1) as f64)
}

/// Like [`standard_errors`], for an error whose variance is known.
pub fn normal_errors(tests: usize) -> f64 {
    // With so many runs, Student's distribution is the normal one.
    standard_errors([500, 500], tests)
}
