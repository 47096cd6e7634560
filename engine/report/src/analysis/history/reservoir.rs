//! A bounded, unbiased sample of what threads did over time.

use bytemuck::{Pod, Zeroable};

const MAX_SAMPLES: usize = 1 << 16;

/// A thread at one moment, or for a stretch of time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Sample {
    pub from_ns: u64,
    pub to_ns: u64,
    /// The time for which it stands.
    pub ns: u64,
    pub thread: u32,
    /// In a reservoir, these are whatever tells the site later.
    pub site: u32,
    pub activity: u32,
    pub is_blocked: u32,
}

#[derive(Clone, Copy)]
struct Thread {
    /// How far its light samples have come towards the next one that is kept, from 0 to 1.
    progress: f64,
    last: usize,
}

#[derive(Default)]
pub struct Reservoir {
    pub samples: Vec<Sample>,
    /// Of the samples that stand for less, only some are kept, and then stand for this.
    pub least_ns: u64,
    threads: Vec<Thread>,
}

impl Reservoir {
    fn keep(&mut self, mut sample: Sample) {
        // Threads that live only briefly must have their chance too.
        for number in self.threads.len()..=sample.thread as usize {
            let progress = fastrand::Rng::with_seed(number as u64).f64();
            self.threads.push(Thread { progress, last: usize::MAX });
        }
        let thread = &mut self.threads[sample.thread as usize];
        if sample.ns < self.least_ns {
            thread.progress += sample.ns as f64 / self.least_ns as f64;
            if thread.progress < 1.0 {
                return;
            }
            (thread.progress, sample.ns) = (thread.progress - 1.0, self.least_ns);
        }
        thread.last = self.samples.len();
        self.samples.push(sample);
    }

    /// A stretch that begins where a like one has ended lengthens that, so long waits take one place.
    pub fn add(&mut self, sample: Sample) {
        let what = |it: &Sample| (it.site, it.activity, it.is_blocked, it.from_ns < it.to_ns);
        let last =
            self.threads.get(sample.thread as usize).and_then(|it| self.samples.get_mut(it.last));
        if let Some(last) =
            last.filter(|it| what(it) == what(&sample) && sample.from_ns < sample.to_ns)
            && sample.from_ns.checked_sub(last.to_ns).is_some_and(|ns| ns <= 1)
        {
            (last.to_ns, last.ns) = (sample.to_ns, last.ns.saturating_add(sample.ns));
            return;
        }
        self.keep(sample);
        if self.samples.len() >= MAX_SAMPLES {
            let mut weights = Vec::from_iter(self.samples.iter().map(|it| it.ns));
            let median_ns = *weights.select_nth_unstable(MAX_SAMPLES / 2).1;
            self.least_ns = median_ns.max(self.least_ns).max(1).saturating_mul(2);
            self.threads.iter_mut().for_each(|it| it.last = usize::MAX);
            std::mem::take(&mut self.samples).into_iter().for_each(|it| self.keep(it));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_the_time_of_each_site_in_bounded_room() {
        let (mut reservoir, mut random) = (Reservoir::default(), fastrand::Rng::with_seed(1));
        for time_ns in 0..1_000_000 {
            let (thread, site) = (time_ns as u32 % 2, u32::from(random.u8(..10) < 3));
            let sample = Sample {
                from_ns: time_ns,
                to_ns: time_ns,
                ns: 100,
                thread,
                site,
                ..Sample::zeroed()
            };
            reservoir.add(sample);
        }
        assert!(reservoir.samples.len() < MAX_SAMPLES);
        let ns = |thread, site| -> u64 {
            reservoir
                .samples
                .iter()
                .filter(|it| (it.thread, it.site) == (thread, site))
                .map(|it| it.ns)
                .sum()
        };
        for (found, expected) in [(ns(0, 0), 35e6), (ns(1, 0), 35e6), (ns(1, 1), 15e6)] {
            assert!((found as f64 / expected - 1.0).abs() < 0.03, "{found} of {expected}");
        }
    }
}
