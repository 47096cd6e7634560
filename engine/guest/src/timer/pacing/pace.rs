//! How a thread pauses for the delays that it owes.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;

use rocsys_abi::causal::{Account, ExperimentState};

use super::super::libc;
use super::clock::ProgramClock;
use super::kernel_time::KernelTime;

/// A sleep ends late by up to about this much, so it stops that much short of the debt.
const SPIN_NS: u64 = 150_000;
/// How often a long pause looks whether the run is over.
const LONGEST_SLEEP_NS: u64 = 50_000_000;
/// A pause that ends later than this has lost its CPU, as running code might have.
const MAX_OVERRUN_NS: u64 = 500_000;
/// Less time off the CPU is an interrupt, or the two clocks' disagreement.
const MIN_ABSENCE_NS: u64 = 20_000;

/// How much of its debt a thread pays.
#[derive(Clone, Copy, PartialEq)]
pub enum Payment {
    /// All of it, by spinning at the end, since the thread may be about to wake another.
    Exact,
    /// What a sleep can pay, which takes little CPU time. The rest stays owed.
    BySleeping,
}

/// The thread's signal handler uses it too, except while it `is_busy`.
pub struct Pace {
    pub account: Account,
    is_busy: Cell<bool>,
    /// All its time off the CPU when that was last accounted for.
    absent_ns: Cell<u64>,
    pub clock: ProgramClock,
    pub kernel_time: KernelTime,
    /// The CPU time of the handler's last pause, which is part of the next sample's period.
    pub last_pause_ns: Cell<u64>,
}

fn absent_ns() -> u64 {
    libc::fast_monotonic_ns().wrapping_sub(libc::thread_cpu_ns())
}

impl Pace {
    /// For the calling thread.
    pub fn new(account: Account) -> Self {
        let absent_ns = if super::IS_BUILT { absent_ns() } else { 0 }.into();
        let kernel_time = KernelTime::new(if super::IS_BUILT { libc::thread_cpu_ns() } else { 0 });
        let (is_busy, clock, last_pause_ns) = Default::default();
        Self { account, is_busy, absent_ns, clock, kernel_time, last_pause_ns }
    }

    /// For the child of a `fork`, whose CPU clock starts again.
    pub fn restart(&self) {
        self.has_waited();
        self.clock.reset();
        self.kernel_time.reset();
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

    /// Its time off the CPU so far earns no credit.
    pub fn has_waited(&self) {
        let _errno = libc::KeptErrno::new();
        self.absent_ns.set(absent_ns());
    }

    /// Makes a call whose wait a wrapper deals with, so it earns no credit. Most are too brief to have waited.
    #[inline(always)]
    pub fn waiting_in(&self, call: impl FnOnce() -> usize) -> usize {
        let (start_ns, result) = (libc::fast_monotonic_ns(), call());
        if libc::fast_monotonic_ns().wrapping_sub(start_ns) >= MIN_ABSENCE_NS {
            self.has_waited();
        }
        result
    }

    #[inline]
    pub fn pay(&self, experiments: &ExperimentState) {
        if self.account.debt(&experiments.delays) > 0 {
            self.alone(|| self.catch_up(experiments));
        }
    }

    /// More delays come during a long pause. Left over, they would be paid with the next lock held,
    /// and stall threads that owe nothing. They need not end, so it stops once the debt does not shrink.
    #[cold]
    fn catch_up(&self, experiments: &ExperimentState) {
        let mut before = u64::MAX;
        while let debt @ 1.. = self.account.debt(&experiments.delays)
            && debt < before
        {
            self.settle(experiments, Payment::Exact);
            before = debt;
        }
    }

    /// Credits the waits that no wrapper saw, and pauses for the rest. Returns the CPU time that
    /// the pause has taken.
    #[cold]
    pub fn settle(&self, experiments: &ExperimentState, payment: Payment) -> u64 {
        let _errno = libc::KeptErrno::new();
        let (start_ns, start_cpu_ns) = (libc::fast_monotonic_ns(), libc::thread_cpu_ns());
        let absent = start_ns.wrapping_sub(start_cpu_ns);
        let absence = absent.wrapping_sub(self.absent_ns.replace(absent));
        if absence as i64 >= MIN_ABSENCE_NS as i64 {
            self.account.excuse(&experiments.delays, absence);
        }
        self.account.drop_lapsed(&experiments.delays);
        let debt = self.account.debt(&experiments.delays);
        if debt <= if payment == Payment::Exact { 0 } else { SPIN_NS } {
            return 0;
        }
        let elapsed = || libc::fast_monotonic_ns().wrapping_sub(start_ns);
        while let Some(rest @ 1..) = debt.checked_sub(elapsed() + SPIN_NS) {
            if super::experiments().is_none() {
                return 0;
            }
            libc::sleep(rest.min(LONGEST_SLEEP_NS));
        }
        while payment == Payment::Exact && elapsed() < debt {
            core::hint::spin_loop();
        }
        let (paused_ns, end_cpu_ns) = (elapsed(), libc::thread_cpu_ns());
        self.absent_ns.set(start_ns.wrapping_add(paused_ns).wrapping_sub(end_cpu_ns));
        self.account.pause(paused_ns.min(debt + MAX_OVERRUN_NS));
        let cpu_ns = end_cpu_ns.saturating_sub(start_cpu_ns);
        self.clock.leave_out(cpu_ns);
        cpu_ns
    }
}
