//! Gives the time that short threads ran after their last tick of perf to samples of the timer.
//!
//! perf's first tick comes a whole period after a thread's start, but the timer's at a random
//! moment. So among threads that are shorter than a period, each has a chance of a sample in
//! proportion to its time, and those that get one stand for the rest.

use rocsys_format::recording::stand_in;

use super::{Resolved, Ticked};

/// The first sample says too little about a thread that has had more ticks.
const MAX_TICKS: u64 = 4;
/// With more ticks owed than this, the timer is evidently not sampling such threads.
const TIMEOUT: i64 = 24;

/// What is known of a thread that may yet turn out to be short.
#[derive(Default)]
pub struct ShortThread {
    /// Those of perf.
    pub ticks: u64,
    /// The timer's first.
    pub sample: Option<Resolved>,
    pub leftover: Option<Ticked>,
}

impl ShortThread {
    pub fn lacks_sample(&self) -> bool {
        self.sample.is_none() && self.ticks <= MAX_TICKS
    }
}

/// The ticks of the threads that perf never sampled.
#[derive(Default)]
pub struct Leftovers {
    owed: i64,
    latest: Option<Ticked>,
}

fn unsampled(ticked: Ticked) -> Resolved {
    Resolved { ticked, path: Vec::new(), top: Some(stand_in::UNSAMPLED) }
}

impl Leftovers {
    /// For ticks that the timer's samples of such a thread have already.
    pub fn deduct(&mut self, ticks: u64) {
        self.owed = self.owed.saturating_sub_unsigned(ticks).max(-TIMEOUT);
    }

    fn take_owed(&mut self) -> u64 {
        let ticks = self.owed.max(0);
        self.owed -= ticks;
        ticks as u64
    }

    /// The ticks to write for a thread that has ended.
    pub fn close(&mut self, short_thread: ShortThread, is_last: bool) -> Vec<Resolved> {
        let ShortThread { ticks, sample, mut leftover } = short_thread;
        let mut count = leftover.map_or(0, |it| it.count);
        if ticks == 0 {
            self.owed = self.owed.saturating_add_unsigned(count);
            self.latest = leftover.take().or(self.latest);
            count = if sample.is_some() { self.take_owed() } else { 0 };
        }
        let mut written = Vec::from_iter(match sample.filter(|_| ticks <= MAX_TICKS) {
            Some(sample) => Some(Resolved { ticked: sample.ticked.with_count(count), ..sample }),
            None => leftover.map(unsampled),
        });
        if let Some(latest) = self.latest.filter(|_| is_last || self.owed > TIMEOUT) {
            written.push(unsampled(latest.with_count(self.take_owed())));
        }
        written.retain(|it| it.ticked.count > 0);
        written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticked(count: u64) -> Ticked {
        Ticked { tid: 1, count, value: 10 * count, ..Ticked::default() }
    }

    /// Each thread has its length in hundredths of a period, and its place. Place 0 is unsampled.
    fn ticks_by_place(threads: &[(u64, u32)], has_samples: bool) -> [u64; 3] {
        let (mut leftovers, mut random) = (Leftovers::default(), fastrand::Rng::with_seed(1));
        let (mut sums, mut rest) = ([0; 3], 0);
        for (index, &(length, place)) in threads.iter().enumerate() {
            rest += length % 100;
            let sample = Resolved { ticked: ticked(1), path: vec![place], top: None };
            let short_thread = ShortThread {
                ticks: length / 100,
                sample: (has_samples && random.u64(..120) < length).then_some(sample),
                leftover: (rest >= 100).then(|| ticked(1)),
            };
            rest %= 100;
            for it in leftovers.close(short_thread, index + 1 == threads.len()) {
                sums[it.path.first().map_or(0, |&it| it as usize)] += it.ticked.count;
            }
        }
        sums
    }

    #[test]
    fn short_threads_get_all_their_time_in_proportion() {
        let mut random = fastrand::Rng::with_seed(0x5eed_f00d_cafe);
        let threads = Vec::from_iter((0..20_000).map(|_| [(10, 1), (30, 2)][random.usize(..2)]));
        let all = threads.iter().map(|it| it.0).sum::<u64>() / 100;
        let [unknown, short, long] = ticks_by_place(&threads, true);
        assert_eq!(unknown + short + long, all);
        assert!(unknown < 10 && (100 * short / all).abs_diff(25) <= 3, "{unknown} {short} {long}");
        assert_eq!(ticks_by_place(&threads, false), [all, 0, 0]);
    }

    #[test]
    fn the_first_sample_does_not_stand_for_the_end_of_a_long_thread() {
        assert_eq!(ticks_by_place(&[(150, 1); 100], true), [0, 50, 0]);
        assert_eq!(ticks_by_place(&[(950, 1); 100], true), [50, 0, 0]);
    }
}
