//! The timer stops in a program that it could harm.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32};

use super::libc::{self, Next};

static HAS_WITHDRAWN: AtomicBool = AtomicBool::new(false);
/// One more than the id of each timer of this process, or 0.
static TIMERS: [AtomicI32; 4096] = [const { AtomicI32::new(0) }; 4096];

pub static PRCTL: Next<unsafe extern "C" fn(c_int, ...) -> c_int> = Next::new(c"prctl");

/// A timer that is deleted when the library withdraws.
#[derive(Clone, Copy)]
pub struct Timer {
    id: c_int,
    entry: Option<&'static AtomicI32>,
}

fn delete(id: c_int) {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::TIMER_DELETE, id as usize) };
}

fn is_dispensable() -> bool {
    super::mailbox().is_some_and(|mailbox| mailbox.may_withdraw.load(Relaxed) != 0)
}

impl Timer {
    /// Takes over a timer that has not been started. `None` if it must not be.
    pub fn adopt(id: c_int) -> Option<Self> {
        let claims = |entry: &&AtomicI32| {
            entry.load(Relaxed) == 0 && entry.compare_exchange(0, id + 1, SeqCst, Relaxed).is_ok()
        };
        let timer = Self { id, entry: TIMERS.iter().find(claims) };
        if timer.entry.is_none() && is_dispensable() || has_withdrawn() {
            timer.delete();
            return None;
        }
        Some(timer)
    }

    pub fn delete(self) {
        if self.entry.is_none_or(|entry| entry.swap(0, SeqCst) != 0) {
            delete(self.id);
        }
    }
}

pub fn has_withdrawn() -> bool {
    HAS_WITHDRAWN.load(SeqCst)
}

/// Stops the timers of all threads for good, if the run can do without them.
pub fn withdraw() {
    if is_dispensable() {
        withdraw_in_any_case();
    }
}

fn withdraw_in_any_case() {
    // A child of `vfork` shares this memory, but has no timers.
    if super::mailbox().is_some() && !has_withdrawn() && super::is_own_process() {
        HAS_WITHDRAWN.store(true, SeqCst);
        let ids = TIMERS.iter().map(|entry| entry.swap(0, SeqCst));
        ids.filter(|&id| id != 0).for_each(|id| delete(id - 1));
    }
}

/// A child has none of its parent's timers.
pub fn forget_timers() {
    for entry in TIMERS.iter().filter(|entry| entry.load(Relaxed) != 0) {
        entry.store(0, Relaxed);
    }
}

/// A seccomp filter may forbid the handler's system calls, and each filter of an ordinary user comes
/// after `PR_SET_NO_NEW_PRIVS`. Without the TSC, the handler could not read the clock.
#[cfg_attr(all(guest_image, not(causal_image)), unsafe(no_mangle))]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    const PR_SET_SECCOMP: c_int = 22;
    const PR_SET_TSC: c_int = 26;
    const PR_SET_NO_NEW_PRIVS: c_int = 38;
    if matches!(option, PR_SET_SECCOMP | PR_SET_TSC | PR_SET_NO_NEW_PRIVS) {
        withdraw_in_any_case();
    }
    // SAFETY: these are the caller's arguments.
    PRCTL.get().map_or(-1, |real| unsafe { real(option, a, b, c, d) })
}
