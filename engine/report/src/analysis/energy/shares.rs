//! How much energy a user of a device would have been given by each moment, had it used it all along.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::event::TICK_BITS;

const MAX_BINS: u64 = 1 << 18;

/// Some level over time, such as a power or a number of users, in bins that grow wider with the run.
#[derive(Clone, Default)]
pub struct Level {
    /// How often the bins have been doubled from one tick.
    doublings: u32,
    /// For each bin with changes: their sum, and that of each times its delay within the bin.
    changes: FxHashMap<u64, (f64, f64)>,
}

impl Level {
    fn bits(&self) -> u32 {
        TICK_BITS + self.doublings
    }

    fn change(&mut self, time_ns: u64, by: f64) {
        let bits = self.bits();
        let (sum, delays) = self.changes.entry(time_ns >> bits).or_default();
        *sum += by;
        *delays += by * (time_ns & ((1 << bits) - 1)) as f64;
    }

    /// Raises it for a stretch of time.
    pub fn add(&mut self, from_ns: u64, to_ns: u64, by: f64) {
        self.change(from_ns, by);
        self.change(to_ns, -by);
        while self.changes.len() as u64 > MAX_BINS {
            self.widen(self.bits() + 1);
        }
    }

    fn widen(&mut self, bits: u32) {
        let narrow_bits = self.bits();
        self.doublings = bits - TICK_BITS;
        for (bin, (sum, delays)) in std::mem::take(&mut self.changes) {
            self.change(bin << narrow_bits, sum);
            self.changes.entry(bin >> (bits - narrow_bits)).or_default().1 += delays;
        }
    }

    /// Its mean in each of these bins, which are no narrower than its own.
    fn means(&self, bits: u32, bins: Range<u64>) -> Vec<f64> {
        let mut wide = self.clone();
        wide.widen(bits);
        let mut level: f64 =
            wide.changes.iter().filter(|it| *it.0 < bins.start).map(|it| it.1.0).sum();
        let mean = |bin| {
            let (sum, delays) = wide.changes.get(&bin).copied().unwrap_or_default();
            level += sum;
            level - delays / (1_u64 << bits) as f64
        };
        bins.map(mean).collect()
    }
}

/// The shares of one device.
pub struct Shares {
    bits: u32,
    first_bin: u64,
    /// By the start of each bin.
    joules: Vec<f64>,
}

impl Shares {
    /// The `users` of a device that draws `watts` get equal shares during the `run`.
    pub fn new(watts: &Level, users: &[&Level], run: Range<u64>) -> Self {
        let mut bits = users.iter().map(|it| it.bits()).fold(watts.bits(), u32::max);
        while run.end.saturating_sub(run.start) >> bits > MAX_BINS {
            bits += 1;
        }
        let bins = run.start >> bits..(run.end >> bits) + 1;
        let mut counts = vec![0.0; bins.clone().count()];
        for level in users {
            counts
                .iter_mut()
                .zip(level.means(bits, bins.clone()))
                .for_each(|(sum, mean)| *sum += mean);
        }
        let mut joules = vec![0.0];
        for (watts, users) in watts.means(bits, bins.clone()).into_iter().zip(counts) {
            let share = watts.max(0.0) * (1_u64 << bits) as f64 / 1e9 / f64::max(users, 1.0);
            joules.push(joules[joules.len() - 1] + share);
        }
        Self { bits, first_bin: bins.start, joules }
    }

    pub fn joules(&self, time_ns: u64) -> f64 {
        let Some(bin) = (time_ns >> self.bits).checked_sub(self.first_bin) else { return 0.0 };
        let part = (time_ns & ((1 << self.bits) - 1)) as f64 / (1_u64 << self.bits) as f64;
        match self.joules.get(bin as usize..) {
            Some(&[before, after, ..]) => before + (after - before) * part,
            _ => self.joules[self.joules.len() - 1],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_share_a_device_equally_however_long_the_run_is() {
        const TICK: u64 = 1 << TICK_BITS;
        for ticks in [64, 8 * MAX_BINS] {
            let (mut watts, mut users) = (Level::default(), Level::default());
            let [start, middle, end] = [1, 2, 3].map(|it| it * ticks * TICK / 2);
            (start..end)
                .step_by(4 * TICK as usize)
                .for_each(|ns| watts.add(ns, ns + 4 * TICK, 100.0));
            users.add(start, end, 1.0);
            users.add(middle, end, 1.0);
            let (shares, half) =
                (Shares::new(&watts, &[&users], start..end), (middle - start) as f64 / 1e7);
            assert!((shares.joules(middle) / half - 1.0).abs() < 1e-9);
            assert!((shares.joules(end) / half - 1.5).abs() < 1e-9);
        }
    }
}
