//! How a thread pauses for the delays that it owes.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use rocsys_format::causal::{Account, Lab};

use super::super::libc;

/// A sleep ends late by up to about this much, so the end of a pause is spent spinning.
const SPIN_NS: u64 = 150_000;
/// How often a long pause looks whether the run is over.
const LONGEST_SLEEP_NS: u64 = 50_000_000;
/// A pause that ends later than this has lost its processor, as running code might have.
const MAX_OVERRUN_NS: u64 = 500_000;
/// Less time off the processor is an interrupt, or the two clocks' disagreement.
const MIN_ABSENCE_NS: u64 = 20_000;

/// The thread's signal handler uses it too, except while it `is_busy`.
pub struct Pace {
    pub account: Account,
    is_busy: Cell<bool>,
    /// All its time off the processor when that was last accounted for.
    absent_ns: Cell<u64>,
    /// What the handler has spun for since the last sample, which was not the program's time.
    pub spun_ns: Cell<u64>,
}

fn absent_ns() -> u64 {
    libc::fast_monotonic_ns().wrapping_sub(libc::thread_cpu_ns())
}

impl Pace {
    /// For the calling thread.
    pub fn new(account: Account) -> Self {
        let absent_ns = if super::IS_BUILT { absent_ns() } else { 0 }.into();
        Self { account, is_busy: false.into(), absent_ns, spun_ns: 0.into() }
    }

    /// Does nothing in a signal handler that has interrupted another such action.
    #[inline]
    pub fn alone(&self, action: impl FnOnce()) {
        if !self.is_busy.replace(true) {
            compiler_fence(SeqCst);
            action();
            compiler_fence(SeqCst);
            self.is_busy.set(false);
        }
    }

    /// Its time off the processor so far earns no credit.
    pub fn has_waited(&self) {
        let _errno = libc::KeptErrno::new();
        self.absent_ns.set(absent_ns());
    }

    /// The same for a call whose wait a wrapper deals with. Most are too brief to have waited.
    #[inline(always)]
    pub fn waiting_in(&self, call: impl FnOnce() -> usize) -> usize {
        let (start_ns, result) = (libc::fast_monotonic_ns(), call());
        if libc::fast_monotonic_ns().wrapping_sub(start_ns) >= MIN_ABSENCE_NS {
            self.has_waited();
        }
        result
    }

    #[inline]
    pub fn pay(&self, lab: &Lab) {
        if self.account.debt(&lab.delays) > 0 {
            self.alone(|| _ = self.settle(lab));
        }
    }

    /// Credits the waits that no wrapper saw, and pauses for the rest. Returns how long it has spun.
    #[cold]
    pub fn settle(&self, lab: &Lab) -> u64 {
        let (_errno, absent) = (libc::KeptErrno::new(), absent_ns());
        let absence = absent.wrapping_sub(self.absent_ns.replace(absent));
        if absence as i64 >= MIN_ABSENCE_NS as i64 {
            self.account.excuse(&lab.delays, absence);
        }
        self.account.drop_lapsed(&lab.delays);
        let debt @ 1.. = self.account.debt(&lab.delays) else { return 0 };
        let start_ns = libc::fast_monotonic_ns();
        let elapsed = || libc::fast_monotonic_ns().wrapping_sub(start_ns);
        while let Some(rest @ 1..) = debt.checked_sub(elapsed() + SPIN_NS) {
            if super::lab().is_none() {
                return 0;
            }
            libc::sleep(rest.min(LONGEST_SLEEP_NS));
        }
        let slept = elapsed();
        while elapsed() < debt {
            core::hint::spin_loop();
        }
        self.absent_ns.set(absent_ns());
        self.account.pause(elapsed().min(debt + MAX_OVERRUN_NS));
        debt.saturating_sub(slept)
    }
}
