//! Gives the ticks at which perf could not see the stack to the timer's samples of that thread.
//!
//! perf knows how much time that was, and the timer where it went. Giving each tick to the next
//! sample would favour whatever follows a short phase. So a sample keeps its own weight, and takes
//! over only a part of the difference between the two, which chance makes as often positive as not.

use std::collections::VecDeque;

use super::Resolved;

/// A difference is spread over about this many ticks of the timer.
const SPREAD: i64 = 8;
/// A difference of so many ticks beyond those of the last burst of samples may be chance.
const CHANCE: u64 = 2;
/// A longer time without a sample of the timer ends a burst.
const BURST_GAP_NS: u64 = 50_000_000;
const MAX_MATCHED: usize = 64;

#[derive(Default)]
pub struct TickAccount {
    /// What perf has had since the timer's last sample, as far as it could tell the stacks.
    unmatched: VecDeque<Resolved>,
    unmatched_ticks: u64,
    /// The ticks that perf had beyond the timer before that.
    owed: i64,
    last: Option<Resolved>,
    /// The timer's ticks in the burst that ends with the last sample.
    burst_ticks: u64,
    /// The latest of perf's ticks in the kernel that samples have taken over.
    matched: VecDeque<Resolved>,
}

impl TickAccount {
    pub fn add_ticks_of_perf(&mut self, ticks: Resolved) {
        self.unmatched_ticks += ticks.ticked.count;
        self.unmatched.push_back(ticks);
    }

    fn match_all(&mut self) {
        self.matched.extend(self.unmatched.drain(..).filter(|it| it.top.is_some()));
        self.matched.drain(..self.matched.len().saturating_sub(MAX_MATCHED));
        self.owed = self.owed.saturating_add_unsigned(std::mem::take(&mut self.unmatched_ticks));
    }

    /// Corrects the weights of these samples, whose ticks of perf must have been added.
    pub fn weigh(&mut self, samples: &mut [Resolved]) {
        let Some(last) = samples.last() else { return };
        let mut before_ns = self.last.replace(last.clone()).map_or(0, |it| it.ticked.time_ns);
        for Resolved { ticked, .. } in &*samples {
            let is_near = ticked.time_ns < before_ns.saturating_add(BURST_GAP_NS);
            self.burst_ticks = ticked.count + if is_near { self.burst_ticks } else { 0 };
            before_ns = ticked.time_ns;
        }
        let mut earlier = self.owed;
        self.match_all();
        self.owed = samples.iter().fold(self.owed, |owed, it| owed - it.ticked.count as i64);
        for Resolved { ticked, .. } in samples {
            let own = ticked.count as i64;
            // What a short sample has itself added to the difference would always count against it.
            let part = (earlier as f64 * own as f64 / SPREAD as f64).round() as i64;
            let correction = if own < SPREAD { part } else { self.owed }.max(-own);
            self.owed -= correction;
            earlier = if own < SPREAD { earlier - correction } else { 0 };
            *ticked = ticked.with_count((own + correction) as u64);
        }
    }

    /// The oldest ticks of perf, if more than `patience` have come without a sample of the timer.
    pub fn take_overdue(&mut self, patience: u64) -> Option<Resolved> {
        let oldest = (self.unmatched_ticks > patience).then(|| self.unmatched.pop_front())??;
        self.unmatched_ticks -= oldest.ticked.count;
        Some(oldest)
    }

    /// For the end of the thread. Returns the ticks that are still due, and the timer's lead.
    pub fn close(mut self) -> (Vec<Resolved>, u64) {
        let Some(mut last) = self.last.take() else { return (self.unmatched.into(), 0) };
        self.match_all();
        let (mut due, mut rest) = (self.owed.max(0) as u64, Vec::new());
        // A stray sample must not get what an earlier phase or a pause of the machine has left over.
        if due > self.burst_ticks + CHANCE {
            while let Some(mut ticks) = self.matched.pop_back().filter(|_| due > 0) {
                ticks.ticked = ticks.ticked.with_count(ticks.ticked.count.min(due));
                due -= ticks.ticked.count;
                rest.push(ticks);
            }
        }
        last.ticked = last.ticked.with_count(due);
        rest.push(last);
        (rest, self.owed.min(0).unsigned_abs())
    }
}

#[cfg(test)]
mod tests {
    use super::super::Ticked;
    use super::*;

    const UNKNOWN: u32 = 9;

    fn ticks(count: u64, place: u32) -> Resolved {
        let ticked = Ticked { tid: 1, count, value: 10 * count, ..Ticked::default() };
        Resolved { ticked, path: vec![place], top: None }
    }

    /// Each stretch has the ticks of perf, those of the timer, and its place.
    fn ticks_by_place(stretches: impl Iterator<Item = (u64, u64, u32)>) -> [u64; 10] {
        let (mut tick_account, mut written) = (TickAccount::default(), Vec::new());
        for (of_perf, of_timer, place) in stretches {
            tick_account.add_ticks_of_perf(ticks(of_perf, UNKNOWN));
            let mut samples = Vec::from_iter((of_timer > 0).then(|| ticks(of_timer, place)));
            tick_account.weigh(&mut samples);
            written.extend(samples.into_iter().chain(tick_account.take_overdue(20)));
        }
        let mut sums = [0; 10];
        for Resolved { ticked, path, .. } in written.into_iter().chain(tick_account.close().0) {
            assert_eq!(ticked.value, 10 * ticked.count);
            sums[path[0] as usize] += ticked.count;
        }
        sums
    }

    #[test]
    fn a_short_phase_before_a_long_call_keeps_its_time() {
        let mut random = fastrand::Rng::with_seed(1);
        let round = |_| [(1, random.u64(0..=1), 0), (1, random.u64(0..=3), 0), (12, 12, 1)];
        let sums = ticks_by_place((0..1000).flat_map(round));
        assert!(sums[0].abs_diff(2000) < 100 && sums[1].abs_diff(12_000) < 100, "{sums:?}");
    }

    #[test]
    fn a_stray_sample_does_not_get_what_a_pause_has_left_over() {
        let mut account = TickAccount::default();
        account.add_ticks_of_perf(Resolved { top: Some("[kernel]"), ..ticks(11, UNKNOWN) });
        account.weigh(&mut [ticks(1, 0)]);
        let rest = account.close().0.into_iter().map(|it| (it.path[0], it.ticked.count));
        assert_eq!(Vec::from_iter(rest), [(UNKNOWN, 10), (0, 0)]);
    }

    #[test]
    fn perf_decides_the_sum() {
        let missing_most = (0..400).map(|turn| (1, u64::from(turn % 4 == 0), 0));
        assert_eq!(ticks_by_place(missing_most)[0], 400);
        assert!(ticks_by_place(std::iter::repeat_n((1, 4, 0), 400))[0].abs_diff(400) < 8);
        assert_eq!(ticks_by_place(std::iter::repeat_n((1, 0, 0), 400))[UNKNOWN as usize], 400);
    }
}
