//! Keeps a stopped collector from holding up the program for good.

use crate::sys;

/// A collector may be stopped for so long while the program waits for it.
const LIMIT_NS: u64 = 1_000_000_000;

/// For one wait.
#[derive(Default)]
pub struct Watchdog {
    checked_ns: Option<u64>,
    stopped_ns: u64,
}

/// From the start of `/proc/PID/stat`, in which the name may hold anything.
fn shows_stop(stat: &[u8]) -> bool {
    let state = stat.iter().rposition(|&byte| byte == b')').and_then(|end| stat.get(end + 2));
    matches!(state, Some(b'T' | b't'))
}

impl Watchdog {
    /// For whenever the waiting thread wakes up.
    pub fn has_expired(&mut self, collector_pid: u32) -> bool {
        let is_stopped = || shows_stop(sys::read_stat(collector_pid, &mut [0; 48]));
        self.advance(sys::monotonic_ns(None), is_stopped)
    }

    fn advance(&mut self, now_ns: u64, is_stopped: impl FnOnce() -> bool) -> bool {
        let waited_ns = now_ns.saturating_sub(*self.checked_ns.get_or_insert(now_ns));
        if waited_ns >= RECHECK_NS {
            // After a longer gap the program was stopped too, as by Ctrl-Z.
            let stopped_ns = self.stopped_ns + waited_ns.min(2 * RECHECK_NS);
            self.stopped_ns = if is_stopped() { stopped_ns } else { 0 };
            self.checked_ns = Some(now_ns);
        }
        self.stopped_ns >= LIMIT_NS
    }
}

/// How often a waiting thread checks that the collector is still there.
pub const RECHECK_NS: u64 = 100_000_000;

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the wake-up at which it expires.
    fn expiry(gaps_ns: &[u64], is_stopped: impl Fn(usize) -> bool) -> Option<usize> {
        let (mut watchdog, mut now_ns) = (Watchdog::default(), 0);
        gaps_ns.iter().enumerate().position(|(turn, gap_ns)| {
            now_ns += gap_ns;
            watchdog.advance(now_ns, || is_stopped(turn))
        })
    }

    #[test]
    fn only_a_lasting_stop_of_the_collector_alone_ends_a_wait() {
        assert_eq!(expiry(&[RECHECK_NS; 50], |_| true), Some(10));
        assert_eq!(expiry(&[RECHECK_NS / 100; 5000], |_| true), Some(1000));
        assert_eq!(expiry(&[RECHECK_NS; 50], |turn| turn % 9 != 0), None);
        assert_eq!(expiry(&[0, RECHECK_NS, 60 * LIMIT_NS, RECHECK_NS], |_| true), None);
    }

    #[test]
    fn the_state_follows_the_last_bracket() {
        assert!(shows_stop(b"12 (rocsys) T 1 12") && shows_stop(b"12 (a) S (b) t 1"));
        assert!(!shows_stop(b"12 (a) T (b) S 1") && !shows_stop(b""));
    }
}
