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
    /// All its time off the processor when that was last looked at, unless a wrapper has since
    /// accounted for some of it.
    absent_ns: Cell<Option<u64>>,
    /// What the handler has spun for since the last sample, which was not the program's time.
    pub spun_ns: Cell<u64>,
}

fn absent_ns() -> u64 {
    libc::fast_monotonic_ns().wrapping_sub(libc::thread_cpu_ns())
}

impl Pace {
    pub fn new(account: Account) -> Self {
        Self { account, is_busy: false.into(), absent_ns: None.into(), spun_ns: 0.into() }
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

    /// A wrapper has dealt with a wait.
    #[inline]
    pub fn has_waited(&self) {
        self.absent_ns.set(None);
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
        let absence = self.absent_ns.replace(Some(absent)).map(|it| absent.wrapping_sub(it) as i64);
        if let Some(absence) = absence.filter(|&it| it >= MIN_ABSENCE_NS as i64) {
            self.account.excuse(&lab.delays, absence as u64);
        }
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
        self.absent_ns.set(Some(absent_ns()));
        self.account.pause(elapsed().min(debt + MAX_OVERRUN_NS));
        debt.saturating_sub(slept)
    }
}
