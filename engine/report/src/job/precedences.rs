//! A bounded sample of what had to begin before something else could end, for aligning the clocks.

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

/// All ranks together keep about so many.
const OF_JOB: usize = 1 << 21;

/// Each time is on the clock of its member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Precedence {
    pub earlier: u32,
    pub later: u32,
    pub earlier_ns: u64,
    pub later_ns: u64,
}

impl Precedence {
    fn slack_ns(&self) -> i64 {
        self.later_ns.wrapping_sub(self.earlier_ns) as i64
    }
}

/// The tightest of each pair in each stretch of time. The stretches grow until they are few enough.
pub struct Tightest {
    kept: FxHashMap<(u32, u32, u64), Precedence>,
    stretch_bits: u32,
    quota: usize,
}

impl Tightest {
    /// For one of so many members.
    pub fn new(members: usize) -> Self {
        let quota = (OF_JOB / members).clamp(64, 1 << 15);
        Self { kept: FxHashMap::default(), stretch_bits: 10, quota }
    }

    fn keep(&mut self, new: Precedence) {
        let key = (new.earlier, new.later, new.later_ns >> self.stretch_bits);
        let kept = self.kept.entry(key).or_insert(new);
        if (new.slack_ns(), new) < (kept.slack_ns(), *kept) {
            *kept = new;
        }
    }

    pub fn add(&mut self, new: Precedence) {
        if new.earlier != new.later {
            self.keep(new);
        }
        while self.kept.len() > self.quota {
            let mut all = Vec::from_iter(self.kept.drain().map(|(_, it)| it));
            if self.stretch_bits < 63 {
                self.stretch_bits += 1;
            } else {
                // Both ends of a pair then tend to keep it.
                all.sort_unstable_by_key(|&it| (it.earlier.abs_diff(it.later), it));
                all.truncate(self.quota / 2);
            }
            all.into_iter().for_each(|it| self.keep(it));
        }
    }

    pub fn finish(self) -> Vec<Precedence> {
        let mut all = Vec::from_iter(self.kept.into_values());
        all.sort_unstable();
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_is_bounded_and_covers_the_run() {
        let precedence = |earlier, later_ns: u64| Precedence {
            earlier,
            later: 0,
            earlier_ns: later_ns - if later_ns == 77_000_000 { 1 } else { 500 },
            later_ns,
        };
        let mut of_two = Tightest::new(1 << 20);
        (1..100_000).for_each(|step| of_two.add(precedence(1 + step as u32 % 2, step * 1000)));
        let kept = of_two.finish();
        assert!((32..=64).contains(&kept.len()) && kept.contains(&precedence(1, 77_000_000)));
        assert!(kept.iter().any(|it| it.earlier == 2 && it.later_ns > 90_000_000));

        let mut of_many = Tightest::new(1 << 20);
        (1..10_000).rev().for_each(|member| of_many.add(precedence(member, 1000)));
        let kept = of_many.finish();
        assert!(kept.len() <= 64 && kept[0].earlier == 1);
    }
}
