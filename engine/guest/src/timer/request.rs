//! Has a thread wait while the collector reads its stack, for at most a small part of its time.

use core::cell::Cell;

use rocsys_abi::timer::{Mailbox, Request, Slot};

use super::libc;

/// A thread may wait for one part in this many of its CPU time.
const SHARE: u64 = 100;
/// What it starts with and can save up, so that a short run loses no sample.
const MAX_WAIT_BUDGET_NS: i64 = 50_000_000;
/// An answer takes less than this. The rest of a longer wait is for a CPU that others are using, and
/// the scheduler makes that up to the thread.
const MAX_CHARGE_NS: u64 = 200_000;
/// The collector may be stopped or gone.
const TIMEOUT_NS: u64 = 25_000_000;

/// The time for which a thread may still wait.
pub struct WaitBudget(Cell<i64>);

impl WaitBudget {
    pub fn new() -> Self {
        Self(Cell::new(MAX_WAIT_BUDGET_NS))
    }

    /// For a thread that has run for this long.
    pub fn earn(&self, cpu_ns: u64) {
        self.0.set(self.0.get().saturating_add_unsigned(cpu_ns / SHARE).min(MAX_WAIT_BUDGET_NS));
    }

    /// Returns what `read` makes of the answer. Safe in a signal handler.
    pub fn request<T>(
        &self,
        mailbox: &Mailbox,
        fill: impl FnOnce(&Slot),
        read: impl FnOnce(&Request) -> T,
    ) -> Option<T> {
        if self.0.get() <= 0 {
            return None;
        }
        let (start_ns, request) = (libc::fast_monotonic_ns(), mailbox.request(fill)?);
        let waited_ns = || libc::fast_monotonic_ns().saturating_sub(start_ns);
        libc::futex_wake(&mailbox.doorbell);
        while let Some(state) = request.pending_state()
            && let Some(rest_ns) = TIMEOUT_NS.checked_sub(waited_ns())
        {
            libc::futex_wait(&request.state, state, rest_ns);
        }
        let answer = request.pending_state().is_none().then(|| read(request));
        request.release();
        let charge_ns = if answer.is_some() { waited_ns().min(MAX_CHARGE_NS) } else { TIMEOUT_NS };
        self.0.set(self.0.get().saturating_sub_unsigned(charge_ns));
        answer
    }
}
