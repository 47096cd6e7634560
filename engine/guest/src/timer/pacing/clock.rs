//! Keeps a thread's pauses off its CPU clock.
//!
//! A pause takes some CPU time. Work that lasts until that clock has advanced would be shorter by
//! as much, so that the thread would seem to be less of a limit than it is.

use core::cell::Cell;

/// The CPU clock of one thread, as the program sees it.
#[derive(Default)]
pub struct ProgramClock {
    paused_ns: Cell<u64>,
    shown_ns: Cell<u64>,
}

impl ProgramClock {
    pub fn leave_out(&self, cpu_ns: u64) {
        self.paused_ns.set(self.paused_ns.get().saturating_add(cpu_ns));
    }

    /// For the child of a `fork`, whose clock starts again.
    pub fn reset(&self) {
        self.paused_ns.set(0);
        self.shown_ns.set(0);
    }

    /// It never runs backwards, even if a pause has come since the kernel's clock was read.
    pub fn shown_for(&self, cpu_ns: u64) -> u64 {
        self.shown_ns.set(self.shown_ns.get().max(cpu_ns.saturating_sub(self.paused_ns.get())));
        self.shown_ns.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stands_still_in_pauses_and_never_runs_backwards() {
        let clock = ProgramClock::default();
        assert_eq!(clock.shown_for(1000), 1000);
        clock.leave_out(150);
        assert_eq!(clock.shown_for(1010), 1000);
        assert_eq!(clock.shown_for(1200), 1050);
        clock.reset();
        assert_eq!(clock.shown_for(20), 20);
    }
}
