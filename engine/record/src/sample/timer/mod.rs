//! Sampling with a preloaded library, which gives each thread a timer on its CPU time. The handler of
//! its signal copies the registers and the stack to a shared mailbox.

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
use super::mailbox::SharedMailbox;
use super::perf::Body;
use super::plan::Plan;
use super::thread_event::{Source, ThreadEvent, ThreadEventKind};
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
        let mailbox = match is_hidden {
            true => SharedMailbox::hidden(period_ns, signal)?,
            false => SharedMailbox::new(rocsys_guest::TIMER_IMAGE, period_ns, signal)?,
        };
        if is_hidden && !signals_after_system_calls() {
            mailbox.clock.store(clock::USER_TICKS, Relaxed);
        }
        let threads = Threads::new(period_ns, plan.find(TriggerKind::Waiting).is_some());
        Ok(Self {
            messages: Messages { mailbox: mailbox.into(), trigger, period_ns },
            heard: 0,
            threads,
            main_pid: 0,
        })
    }

    pub fn mailbox(&self) -> &SharedMailbox {
        &self.messages.mailbox
    }

    pub fn follow(&mut self, pid: u32) {
        self.main_pid = pid;
        self.threads.watch(pid, pid);
    }
}

impl Source for Timer {
    fn wait(&mut self, timeout: Duration) {
        sys::futex_wait(&self.messages.mailbox.doorbell, self.heard, timeout);
    }

    fn take(&mut self, now_ns: u64, is_last: bool, thread_events: &mut Vec<ThreadEvent>) {
        let mailbox = &self.messages.mailbox;
        self.heard = mailbox.doorbell.load(Acquire);
        for (thread_event, unloads) in self.messages.take(now_ns) {
            self.threads.hear(thread_event, unloads, thread_events);
        }
        // A poll would only make a stopped thread wait longer, and take that for a wait of its own.
        let is_awaited = |it: &ThreadEvent| match &it.what {
            ThreadEventKind::Timer(sample) => sample.stopped.is_some(),
            what => matches!(what, ThreadEventKind::CallPath(..) | ThreadEventKind::Closing(_)),
        };
        if is_last || !thread_events.iter().any(is_awaited) {
            self.threads.poll(now_ns, is_last, thread_events);
        }
        thread_events.extend(is_last.then(|| self.threads.rest(self.main_pid, now_ns)).flatten());
        if let lost @ 1.. = mailbox.lost.swap(0, Relaxed) {
            let what = ThreadEventKind::Seen(Body::SamplesLost(lost));
            thread_events.push(ThreadEvent { time_ns: now_ns, pid: 0, tid: 0, what });
        }
        mailbox.closed.store(is_last.into(), Relaxed);
    }

    fn follows_mappings(&self) -> bool {
        false
    }

    fn expect_large_stacks(&self, outgrown: u32) {
        self.messages.mailbox.outgrown_copies.fetch_or(outgrown, Relaxed);
    }
}
