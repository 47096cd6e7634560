//! Samples of the threads that do not run.
//!
//! Their ticks lie on one grid of random moments, and context switches tell exactly which of those
//! a thread spent off the CPU. So nothing interrupts it, and the result does not depend on
//! when the collector happens to run. Only the stack must be caught while the wait lasts.

use rocsys_format::recording::{TriggerKind, stand_in};
use rocsys_symbols::Registers;

use super::Tracker;
use crate::procfs::Stat;
use crate::sample::namer::{Finding, Ticked};
use crate::sample::remote::Blocked;
use crate::sample::thread_event::{ThreadEvent, ThreadEventKind};
use crate::sample::unwind::Stack;
use crate::sys;

pub struct Wait {
    began_ns: u64,
    /// Up to when its ticks have been passed on.
    since_ns: u64,
    /// It had surely begun by then. The timer dates its start back to the poll before.
    noticed_ns: u64,
    is_runnable: bool,
    stack: Option<Stack>,
}

impl Tracker {
    pub(super) fn begin_wait(&mut self, pid: u32, tid: u32, time_ns: u64, is_runnable: bool) {
        let number = self.thread(pid, tid).number;
        self.blocked.extend((!is_runnable).then_some(tid));
        let Some((trigger, _)) = self.shared.plan.find(TriggerKind::Waiting) else { return };
        if self.shared.plan.triggers[trigger].tids.contains(number) {
            self.thread(pid, tid).wait = Some(Wait {
                began_ns: time_ns,
                since_ns: time_ns,
                noticed_ns: sys::monotonic_ns(),
                is_runnable,
                stack: None,
            });
            self.uncaught.extend((!is_runnable).then_some(tid));
        }
    }

    /// For a thread of which no context switch may come for long.
    pub(super) fn adopt(&mut self, pid: u32, tid: u32) {
        self.thread(pid, tid);
        match Stat::read(format!("/proc/{pid}/task/{tid}/stat")) {
            Some(stat) if stat.can_run() => {}
            Some(stat) if !stat.has_ended() => {
                self.begin_wait(pid, tid, sys::monotonic_ns(), false)
            }
            _ => self.end_thread(tid, 0),
        }
    }

    /// For when context switches have been lost: any wait may have ended among them.
    pub(super) fn doubt_waits(&mut self, time_ns: u64) {
        let waiting = self.threads.iter().filter(|(_, thread)| thread.wait.is_some());
        for (pid, tid) in Vec::from_iter(waiting.map(|(&tid, thread)| (thread.pid, tid))) {
            self.end_wait(tid, time_ns);
            self.adopt(pid, tid);
        }
    }

    /// The wanted ticks of a thread's wait up to this time.
    fn ticks(&self, tid: u32, time_ns: u64) -> Option<Ticked> {
        let (trigger, period_ns) = self.shared.plan.find(TriggerKind::Waiting)?;
        let thread = self.threads.get(&tid).filter(|it| !self.is_paused(it.pid))?;
        let since_ns = thread.wait.as_ref()?.since_ns;
        let (mut count, mut last_ns, mut wait_ns) = (0, 0, 0);
        for span in self.spans(trigger) {
            let (from_ns, to_ns) = (since_ns.max(span.start), time_ns.min(span.end));
            let grid = self.shared.grid;
            if from_ns < to_ns
                && let ticks @ 1.. = grid.count(to_ns) - grid.count(from_ns)
            {
                (count, last_ns, wait_ns) = (count + ticks, to_ns, to_ns - from_ns);
            }
        }
        (count > 0).then_some(Ticked {
            tid,
            trigger,
            time_ns: last_ns,
            count,
            value: count * period_ns,
            is_fault: false,
            wait_ns,
        })
    }

    fn pass_on(&mut self, tid: u32, time_ns: u64) {
        let Some(ticked) = self.ticks(tid, time_ns) else { return };
        let Some(wait) = self.threads.get_mut(&tid).and_then(|thread| thread.wait.as_mut()) else {
            return;
        };
        wait.since_ns = time_ns;
        self.findings.push(match &wait.stack {
            Some(stack) => Finding::Sample(ticked, stack.clone(), None),
            None if wait.is_runnable => Finding::Missed(ticked, stand_in::RUNNABLE),
            None => Finding::Missed(ticked, stand_in::WAITING),
        });
    }

    pub(super) fn end_wait(&mut self, tid: u32, time_ns: u64) {
        self.pass_on(tid, time_ns);
        self.threads.entry(tid).and_modify(|thread| thread.wait = None);
        self.blocked.remove(&tid);
        self.uncaught.remove(&tid);
    }

    pub(super) fn pause(&mut self, pid: u32, time_ns: u64, is_paused: bool) {
        let own = self.threads.iter().filter(|(_, thread)| thread.pid == pid);
        for tid in Vec::from_iter(own.map(|(&tid, _)| tid)) {
            self.pass_on(tid, time_ns);
            let wait = self.threads.get_mut(&tid).and_then(|thread| thread.wait.as_mut());
            wait.into_iter().for_each(|wait| wait.since_ns = wait.since_ns.max(time_ns));
        }
        self.processes.entry(pid).and_modify(|process| process.is_paused = is_paused);
    }

    /// So that the recording has them, should the collector be killed.
    pub fn pass_on_long_waits(&mut self, now_ns: u64) {
        let waiting = self.threads.keys().filter(|tid| !self.uncaught.contains(tid));
        Vec::from_iter(waiting.copied()).into_iter().for_each(|tid| self.pass_on(tid, now_ns));
    }

    /// Looks for the stacks of the waits that have a tick by now, until `deadline_ns`. The results
    /// must take their turn among the context switches, which tell to which wait each belongs.
    pub fn catch_waits(
        &mut self,
        now_ns: u64,
        deadline_ns: u64,
        thread_events: &mut Vec<ThreadEvent>,
    ) {
        let due = self.uncaught.iter().copied().filter(|&tid| self.ticks(tid, now_ns).is_some());
        for tid in Vec::from_iter(due) {
            let (pid, from_ns) = (self.threads[&tid].pid, sys::monotonic_ns());
            if from_ns > deadline_ns {
                return;
            }
            self.uncaught.remove(&tid);
            let Some(place) = Blocked::find(pid, tid) else { continue };
            let registers =
                Registers::new(place.ip, place.sp, None).with_first_argument(place.first_argument);
            let mut stack =
                self.unwind(pid, |unwinder, code| unwinder.of_stopped(code, tid, registers));
            let time_ns = sys::monotonic_ns();
            (stack.is_at_system_call, stack.is_blocked) = (true, true);
            if stack.leaves_known_code && self.may_lack_mappings(pid, tid) {
                // A cut stack would stand for the whole wait.
                self.uncaught.insert(tid);
            } else if !stack.frames.is_empty() && Blocked::find(pid, tid) == Some(place) {
                thread_events.push(ThreadEvent {
                    time_ns,
                    pid,
                    tid,
                    what: ThreadEventKind::Caught { from_ns, stack },
                });
            }
        }
    }

    /// Whether the thread's wait may have begun after the last look at its process's mappings.
    fn may_lack_mappings(&self, pid: u32, tid: u32) -> bool {
        let known = self.processes.get(&pid).zip(self.threads[&tid].wait.as_ref());
        !self.knows_all_mappings
            && known.is_some_and(|(process, wait)| process.scanned_ns < wait.noticed_ns)
    }

    /// A thread that ran while its stack was read has torn it, even if it came back to the same place.
    pub(super) fn caught(&mut self, tid: u32, from_ns: u64, stack: Stack) {
        if let Some(wait) = self.threads.get_mut(&tid).and_then(|thread| thread.wait.as_mut())
            && !wait.is_runnable
            && wait.began_ns <= from_ns
        {
            wait.stack = Some(stack);
            self.uncaught.remove(&tid);
        }
    }
}
