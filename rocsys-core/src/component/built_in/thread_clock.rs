//! The CPU time of a thread, mostly without a system call.
//!
//! The kernel rewrites the page of a thread's perf event whenever it schedules the thread in. While
//! that page stands still the thread has been running, so its CPU time has kept pace with the
//! wall clock. Where perf is refused, every reading is a system call.

use std::io;

use libc::{CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID};

use crate::sys::clock_ns;
use crate::sys::perf_page::SchedulePage;

/// The kernel may leave interrupts and stolen time out of CPU time, unseen by the page. Asking it
/// this often bounds the error of a reading.
const MAX_ESTIMATE_NS: u64 = 100_000;

#[derive(Clone, Copy)]
struct Anchor {
    sequence: u32,
    wall_ns: u64,
    cpu_ns: u64,
}

pub struct ThreadClock {
    page: Option<SchedulePage>,
    anchor: Option<Anchor>,
    latest_ns: u64,
}

impl ThreadClock {
    pub fn new() -> Self {
        Self { page: SchedulePage::open(), anchor: None, latest_ns: 0 }
    }

    /// The CPU time and the wall-clock time.
    pub fn read(&mut self) -> io::Result<[u64; 2]> {
        // The page comes second, so that it vouches for all the time up to this reading.
        let mut wall_ns = clock_ns(CLOCK_MONOTONIC)?;
        let sequence = self.page.as_ref().and_then(SchedulePage::sequence);
        let holds = |anchor: &Anchor| {
            Some(anchor.sequence) == sequence && wall_ns - anchor.wall_ns < MAX_ESTIMATE_NS
        };
        let cpu_ns = match self.anchor.filter(holds) {
            Some(anchor) => anchor.cpu_ns + (wall_ns - anchor.wall_ns),
            None => {
                let cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID)?;
                wall_ns = clock_ns(CLOCK_MONOTONIC)?;
                self.anchor = sequence.map(|sequence| Anchor { sequence, wall_ns, cpu_ns });
                cpu_ns
            }
        };
        self.latest_ns = self.latest_ns.max(cpu_ns);
        Ok([self.latest_ns, wall_ns])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_to_the_kernels_clock_across_naps_shorter_than_an_estimate() {
        let mut clock = ThreadClock::new();
        for round in 0..20_000 {
            if round % 20 == 0 {
                std::thread::sleep(std::time::Duration::from_nanos(1));
            }
            let before = clock_ns(CLOCK_THREAD_CPUTIME_ID).unwrap();
            let [own, _] = clock.read().unwrap();
            let after = clock_ns(CLOCK_THREAD_CPUTIME_ID).unwrap();
            assert!(before <= own + MAX_ESTIMATE_NS && own <= after + MAX_ESTIMATE_NS);
        }
    }

    #[test]
    #[ignore = "needs perf events"]
    fn the_page_notices_a_nap() {
        let page = SchedulePage::open().unwrap();
        let before = page.sequence();
        std::thread::sleep(std::time::Duration::from_millis(1));
        assert_ne!(page.sequence(), before);
    }
}
