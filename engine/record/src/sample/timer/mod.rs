//! Sampling with a preloaded library, which gives each thread a timer on its CPU time. The handler of
//! its signal copies the registers and the stack to a shared board.

mod messages;
mod supplement;
mod threads;

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use rocsys_abi::timer::clock;
use rocsys_format::recording::TriggerKind;

use self::messages::Messages;
pub use self::supplement::{Supplement, signals_after_system_calls};
use self::threads::Threads;
use super::board::SharedBoard;
use super::happening::{Happening, Source, What};
use super::perf::Body;
use super::plan::Plan;
use crate::sys;

/// Takes all samples, where perf is refused.
pub struct Timer {
    messages: Messages,
    /// The doorbell before the last messages were taken.
    heard: u32,
    threads: Threads,
    main_pid: u32,
}

impl Timer {
    pub fn new(plan: &Plan, signal: i32, is_hidden: bool) -> io::Result<Self> {
        let (trigger, period_ns) =
            plan.find(TriggerKind::Running).ok_or(io::ErrorKind::InvalidInput)?;
        let board = match is_hidden {
            true => SharedBoard::hidden(period_ns, signal)?,
            false => SharedBoard::new(rocsys_guest::TIMER_IMAGE, period_ns, signal)?,
        };
        if is_hidden && !signals_after_system_calls() {
            board.clock.store(clock::USER_TICKS, Relaxed);
        }
        let threads = Threads::new(period_ns, plan.find(TriggerKind::Waiting).is_some());
        Ok(Self {
            messages: Messages { board: board.into(), trigger, period_ns },
            heard: 0,
            threads,
            main_pid: 0,
        })
    }

    pub fn board(&self) -> &SharedBoard {
        &self.messages.board
    }

    pub fn follow(&mut self, pid: u32) {
        self.main_pid = pid;
        self.threads.watch(pid, pid);
    }
}

impl Source for Timer {
    fn wait(&mut self, timeout: Duration) {
        sys::futex_wait(&self.messages.board.doorbell, self.heard, timeout);
    }

    fn take(&mut self, now_ns: u64, is_last: bool, happenings: &mut Vec<Happening>) {
        let board = &self.messages.board;
        self.heard = board.doorbell.load(Acquire);
        for (happening, unloads) in self.messages.take(now_ns) {
            self.threads.hear(happening, unloads, happenings);
        }
        // A poll would only make a stopped thread wait longer, and take that for a wait of its own.
        let is_awaited = |it: &Happening| match &it.what {
            What::Timer(sample) => sample.stopped.is_some(),
            what => matches!(what, What::CallPath(..) | What::Closing(_)),
        };
        if is_last || !happenings.iter().any(is_awaited) {
            self.threads.poll(now_ns, is_last, happenings);
        }
        happenings.extend(is_last.then(|| self.threads.rest(self.main_pid, now_ns)).flatten());
        if let lost @ 1.. = board.lost.swap(0, Relaxed) {
            let what = What::Seen(Body::SamplesLost(lost));
            happenings.push(Happening { time_ns: now_ns, pid: 0, tid: 0, what });
        }
        board.closed.store(is_last.into(), Relaxed);
    }

    fn follows_mappings(&self) -> bool {
        false
    }

    fn expect_large_stacks(&self, outgrown: u32) {
        self.messages.board.outgrown_copies.fetch_or(outgrown, Relaxed);
    }
}
