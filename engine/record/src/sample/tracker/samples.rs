//! Samples of running threads, from perf and from the timer.

use rocsys_abi::timer::{SLOT_WORDS, outgrown};
use rocsys_format::recording::{TriggerKind, stand_in};
use rocsys_symbols::Registers;

use super::Tracker;
use crate::sample::namer::{BlindSpot, Finding, Ticked};
use crate::sample::perf::Snapshot;
use crate::sample::thread_event::{StoppedThread, TimerSample};
use crate::sample::unwind::Stack;

/// The stand-in for the top of a sample's stack.
fn top_of(stack: &Stack, is_in_kernel: bool) -> Option<&'static str> {
    let nowhere = stack.frames.is_empty().then_some(stand_in::UNKNOWN);
    is_in_kernel.then_some(stand_in::KERNEL).or(nowhere)
}

impl Tracker {
    /// `None` if the sample is not wanted.
    fn ticked(&mut self, pid: u32, tid: u32, time_ns: u64, snapshot: &Snapshot) -> Option<Ticked> {
        let &Snapshot { trigger, value, .. } = snapshot;
        let count = value.checked_div(self.shared.plan.triggers[trigger].period()).unwrap_or(1);
        let is_wanted = count > 0 && self.wants(trigger, pid, tid, time_ns);
        self.check_affinity(pid, tid);
        let is_fault = snapshot.is_in_kernel && !snapshot.is_at_system_call();
        is_wanted.then_some(Ticked { tid, trigger, time_ns, count, value, is_fault, wait_ns: 0 })
    }

    /// `None` if these ticks of CPU time are not wanted.
    fn running_ticks(&mut self, pid: u32, tid: u32, time_ns: u64, count: u64) -> Option<Ticked> {
        let (trigger, period_ns) = self.shared.plan.find(TriggerKind::Running)?;
        let is_wanted = count > 0 && self.wants(trigger, pid, tid, time_ns);
        is_wanted.then_some(Ticked {
            tid,
            trigger,
            time_ns,
            count,
            value: count * period_ns,
            is_fault: false,
            wait_ns: 0,
        })
    }

    pub(super) fn missed(
        &mut self,
        pid: u32,
        tid: u32,
        time_ns: u64,
        count: u64,
        cause: &'static str,
    ) {
        let Some(ticked) = self.running_ticks(pid, tid, time_ns, count) else { return };
        let is_blind = self.shared.timer_samples_kernel && cause == stand_in::KERNEL;
        let finding = match is_blind && self.thread(pid, tid).has_timer {
            true => Finding::Unseen(BlindSpot::Kernel, ticked, None, Some(cause)),
            false => Finding::Missed(ticked, cause),
        };
        self.findings.push(finding);
    }

    pub(super) fn leftover(&mut self, pid: u32, tid: u32, time_ns: u64, count: u64) {
        let Some(ticked) = self.running_ticks(pid, tid, time_ns, count) else { return };
        let finding = match self.thread(pid, tid).has_timer {
            true => Finding::Leftover(ticked),
            false => Finding::Missed(ticked, stand_in::UNSAMPLED),
        };
        self.findings.push(finding);
    }

    /// `source` is one of [`outgrown`].
    fn unwind_copy(&mut self, pid: u32, snapshot: &Snapshot, source: u32) -> Stack {
        let Some(registers) = snapshot.registers.map(Registers::all) else {
            return Stack::default();
        };
        let stack =
            self.unwind(pid, |unwinder, code| unwinder.of_copy(code, registers, &snapshot.stack));
        if stack.outgrew_copy && !stack.is_in_timer && !stack.is_leaving_handler {
            self.outgrown_copies |= source;
        }
        let registers = snapshot.registers.and_then(|all| all.first_chunk().copied());
        Stack { is_at_system_call: snapshot.is_at_system_call(), registers, ..stack }
    }

    pub(super) fn perf_sample(&mut self, pid: u32, tid: u32, time_ns: u64, snapshot: &Snapshot) {
        let Some(ticked) = self.ticked(pid, tid, time_ns, snapshot) else { return };
        let (stack, shared) = (self.unwind_copy(pid, snapshot, outgrown::PERF), &self.shared);
        let has_timer = self.threads.get(&tid).is_some_and(|thread| thread.has_timer)
            && shared.plan.triggers[ticked.trigger].kind == TriggerKind::Running;
        let top = top_of(&stack, snapshot.is_in_kernel);
        self.findings.push(if stack.is_in_timer || has_timer && stack.is_leaving_handler {
            let is_shown = shared.plan.keeps_internal;
            Finding::Missed(ticked, if is_shown { stand_in::INTERNAL } else { stand_in::UNSAMPLED })
        } else if stack.frames.is_empty() && snapshot.is_in_kernel {
            // It is in `exec`, between two programs.
            Finding::Missed(ticked, stand_in::KERNEL)
        } else if has_timer && shared.timer_samples_kernel && snapshot.follows_system_call() {
            // The kernel lets interrupts wait as it returns. The timer takes such a tick for the kernel's.
            // If it misses the tick, the whole stacks around it say more than a part of this one.
            let stack = Some(stack).filter(|it| !it.outgrew_copy);
            Finding::Unseen(BlindSpot::Kernel, ticked, stack, Some(stand_in::KERNEL))
        } else if has_timer && stack.outgrew_copy {
            Finding::Unseen(BlindSpot::LargeStack, ticked, Some(stack), top)
        } else {
            Finding::Sample(ticked, stack, top)
        });
    }

    /// For a message from the mailbox. False if it is not from one of the program's threads, whose
    /// memory alone may be read.
    pub(super) fn note_timer(&mut self, pid: u32, tid: u32) -> bool {
        // Where the timer takes all samples, it has checked the id.
        let thread = self.threads.get_mut(&tid).filter(|thread| thread.pid == pid);
        self.shared.perf_stack_bytes.is_none() || thread.map(|it| it.has_timer = true).is_some()
    }

    fn unwind_stopped(&mut self, pid: u32, tid: u32, registers: [u64; 17]) -> Stack {
        self.unwind(pid, |unwinder, code| unwinder.of_stopped(code, tid, Registers::all(registers)))
    }

    pub(super) fn timer_sample(&mut self, pid: u32, tid: u32, time_ns: u64, sample: TimerSample) {
        let TimerSample { snapshot, stopped } = sample;
        if !self.note_timer(pid, tid) {
            return;
        }
        let Some(ticked) = self.ticked(pid, tid, time_ns, &snapshot) else { return };
        let stack = match stopped.zip(snapshot.registers) {
            Some((stopped, registers)) => {
                let stack = self.unwind_stopped(pid, tid, registers);
                if !stopped.resume() {
                    // The thread's next sample has this one's weight.
                    return;
                }
                Stack { registers: registers.first_chunk().copied(), ..stack }
            }
            None => self.unwind_copy(pid, &snapshot, outgrown::TIMER),
        };
        // Large copies would soon fill the mailbox.
        if snapshot.stack.len() > 8 * SLOT_WORDS {
            self.hurried_ns = time_ns;
        }
        let top = top_of(&stack, snapshot.is_in_kernel);
        self.findings.push(match self.shared.perf_stack_bytes {
            None => Finding::Sample(ticked, stack, top),
            Some(_) if self.shared.timer_samples_kernel && snapshot.is_in_kernel => {
                Finding::StandsIn(BlindSpot::Kernel, ticked, stack, top)
            }
            Some(bytes) if stack.reach > bytes => {
                Finding::StandsIn(BlindSpot::LargeStack, ticked, stack, top)
            }
            Some(_) => Finding::Spare(ticked, stack, top),
        });
    }

    pub(super) fn call_path(
        &mut self,
        pid: u32,
        tid: u32,
        registers: [u64; 17],
        stopped: &StoppedThread,
    ) {
        if !self.note_timer(pid, tid) {
            return;
        }
        let stack = self.unwind_stopped(pid, tid, registers);
        stopped.answer(self.call_paths + 1, self.unwinder.returns());
        if stopped.resume() {
            self.call_paths += 1;
            self.findings.push(Finding::CallPath(stack));
        }
    }
}
