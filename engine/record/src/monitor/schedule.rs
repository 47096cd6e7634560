//! When each probe is polled. A costly one skips turns, so that it does not slow the machine.

use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::Log;
use crate::output::FLUSH_NS;
use crate::{sys, wake};

/// A probe takes at most one part in this many of a CPU's time.
const DEFAULT_SHARE: u64 = 100;
/// Polling takes at most one part in this many of a CPU, if the user has chosen the period.
const CHOSEN_SHARE: u64 = 10;

pub trait Probe: Send {
    fn poll(&mut self, log: &Log);

    /// The period that it needs, given the general one and whether the user has chosen that.
    fn period_ns(&self, general_ns: u64, _is_chosen: bool) -> u64 {
        general_ns
    }
}

/// The CPU time of a probe's last polls.
#[derive(Clone, Default)]
struct Costs([u64; 3]);

impl Costs {
    /// Returns their median, since one slow poll, as on a busy host, must not leave a gap of seconds.
    fn add(&mut self, ns: u64) -> u64 {
        let [_, first, second] = self.0;
        self.0 = [first, second, ns];
        ns.clamp(first.min(second), first.max(second))
    }
}

#[derive(Clone)]
pub struct Schedule {
    pub span: Range<u64>,
    pub period_ns: u64,
    pub is_insistent: bool,
}

impl Schedule {
    /// The time of the poll that comes so many `periods` after the one of `now_ns`.
    fn next_ns(&self, now_ns: u64, period_ns: u64, periods: u64) -> u64 {
        if self.is_insistent {
            return now_ns - (now_ns - self.span.start) % period_ns + periods * period_ns;
        }
        // Ranks that skip every other turn should skip the same ones.
        let stride_ns = if periods.is_multiple_of(2) { 2 * period_ns } else { period_ns };
        wake::next_ns(now_ns + (periods - 1) * period_ns, stride_ns)
    }

    /// Polls until `stop` is hung up, and once more. Returns whether it mostly kept the period.
    pub fn keep(&self, probes: &mut [Box<dyn Probe>], log: &Log, stop: &Receiver<()>) -> bool {
        let share = if self.is_insistent { CHOSEN_SHARE } else { DEFAULT_SHARE };
        let (mut due, mut taken, mut skipped) = (vec![self.span.start; probes.len()], 0, 0);
        let mut costs = vec![Costs::default(); probes.len()];
        loop {
            let next_ns = due.iter().copied().fold(self.span.end, u64::min);
            let rest =
                Duration::from_nanos(next_ns.saturating_sub(sys::monotonic_ns()).min(FLUSH_NS));
            let has_ended = stop.recv_timeout(rest) != Err(RecvTimeoutError::Timeout);
            let now_ns = sys::monotonic_ns();
            let is_last = has_ended || now_ns >= self.span.end;
            for ((probe, due_ns), costs) in probes.iter_mut().zip(&mut due).zip(&mut costs) {
                if now_ns >= if is_last { self.span.start } else { *due_ns } {
                    let before_ns = sys::thread_cpu_ns();
                    probe.poll(log);
                    let period_ns = probe.period_ns(self.period_ns, self.is_insistent);
                    let turns = share * costs.add(sys::thread_cpu_ns() - before_ns) / period_ns;
                    (taken, skipped) = (taken + 1, skipped + turns);
                    *due_ns = self.next_ns(now_ns, period_ns, 1 + turns);
                }
            }
            if is_last {
                return skipped <= taken / 4;
            }
            log.write_if_due(now_ns);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Costs;

    #[test]
    fn one_slow_poll_is_ignored_and_two_are_not() {
        let mut costs = Costs::default();
        let medians = [900, 5, 5, 900, 5, 5, 900, 900, 900].map(|ns| costs.add(ns));
        assert_eq!(medians, [0, 5, 5, 5, 5, 5, 5, 900, 900]);
    }
}
