//! When each probe is polled. A costly one skips turns, so that it does not slow the machine.

use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::Log;
use crate::sys;

/// A probe takes at most one part in this many of a CPU's time.
const THRIFT: u64 = 100;
/// Polling takes at most one part in this many of a CPU, if the user has chosen the period.
const INSISTENT_THRIFT: u64 = 10;

pub trait Probe: Send {
    fn poll(&mut self, log: &Log);

    /// The period that it needs, given the general one and whether the user has chosen that.
    fn period_ns(&self, general_ns: u64, _is_chosen: bool) -> u64 {
        general_ns
    }
}

#[derive(Clone)]
pub struct Schedule {
    pub span: Range<u64>,
    pub period_ns: u64,
    pub is_insistent: bool,
}

impl Schedule {
    /// Polls until `stop` is hung up, and once more. Returns whether it mostly kept the period.
    pub fn keep(&self, probes: &mut [Box<dyn Probe>], log: &Log, stop: &Receiver<()>) -> bool {
        let thrift = if self.is_insistent { INSISTENT_THRIFT } else { THRIFT };
        let (mut due, mut taken, mut skipped) = (vec![self.span.start; probes.len()], 0, 0);
        loop {
            let next_ns = due.iter().copied().fold(self.span.end, u64::min);
            let rest = Duration::from_nanos(next_ns.saturating_sub(sys::monotonic_ns()));
            let has_ended = stop.recv_timeout(rest) != Err(RecvTimeoutError::Timeout);
            let now_ns = sys::monotonic_ns();
            let is_last = has_ended || now_ns >= self.span.end;
            for (probe, due_ns) in probes.iter_mut().zip(&mut due) {
                if now_ns >= if is_last { self.span.start } else { *due_ns } {
                    let before_ns = sys::thread_cpu_ns();
                    probe.poll(log);
                    let period_ns = probe.period_ns(self.period_ns, self.is_insistent);
                    let turns = thrift * (sys::thread_cpu_ns() - before_ns) / period_ns;
                    (taken, skipped) = (taken + 1, skipped + turns);
                    let turn_ns = now_ns - (now_ns - self.span.start) % period_ns;
                    *due_ns = turn_ns + (1 + turns) * period_ns;
                }
            }
            if is_last {
                return skipped <= taken / 4;
            }
            log.write_if_due(now_ns);
        }
    }
}
