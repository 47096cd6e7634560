//! Reads the mailbox, into which the program may have written anything.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::timer::{Slot, kind};

use crate::sample::mailbox::SharedMailbox;
use crate::sample::perf::{Body, Snapshot};
use crate::sample::thread_event::{StoppedThread, ThreadEvent, ThreadEventKind, TimerSample};

/// The messages of a mailbox.
pub struct Messages {
    pub mailbox: Arc<SharedMailbox>,
    /// The place of the trigger for CPU time.
    pub trigger: usize,
    pub period_ns: u64,
}

impl Messages {
    fn read(
        &self,
        slot: &Slot,
        copy: &[AtomicU64],
        stopped: Option<StoppedThread>,
    ) -> (ThreadEvent, u32) {
        let (detail, registers) =
            (slot.detail.load(Relaxed), slot.registers.each_ref().map(|it| it.load(Relaxed)));
        let what = match (slot.kind.load(Relaxed), stopped) {
            (kind::PROGRAM, _) => ThreadEventKind::Seen(Body::Exec(String::new())),
            (kind::BIRTH, _) => {
                ThreadEventKind::Seen(Body::Born { parent_pid: detail, parent_tid: detail })
            }
            (kind::CALL_PATH, Some(stopped)) => {
                ThreadEventKind::CallPath(Box::new(registers), stopped)
            }
            (kind::CLOSING, Some(stopped)) => ThreadEventKind::Closing(stopped),
            (kind, stopped) => {
                let words = Vec::from_iter(copy.iter().map(|it| it.load(Relaxed).to_ne_bytes()));
                let snapshot = Snapshot {
                    trigger: self.trigger,
                    value: u64::from(detail).saturating_mul(self.period_ns),
                    is_in_kernel: kind == kind::KERNEL_SAMPLE,
                    registers: Some(registers),
                    stack: words.into_flattened(),
                };
                ThreadEventKind::Timer(Box::new(TimerSample { snapshot, stopped }))
            }
        };
        let (time_ns, pid, tid) =
            (slot.time_ns.load(Relaxed), slot.pid.load(Relaxed), slot.tid.load(Relaxed));
        (ThreadEvent { time_ns, pid, tid, what }, slot.unloads.load(Relaxed))
    }

    /// The new ones in order, each with its process's count of closed libraries.
    pub fn take(&self, now_ns: u64) -> Vec<(ThreadEvent, u32)> {
        let mut messages = Vec::new();
        self.mailbox.drain(|slot, copy| messages.push(self.read(slot, copy, None)));
        messages.extend(self.mailbox.take_requests().map(|place| {
            let stopped = StoppedThread { mailbox: self.mailbox.clone(), place };
            self.read(&self.mailbox.request_at(place).message, &[], Some(stopped))
        }));
        messages.sort_by_key(|(thread_event, _)| thread_event.time_ns);
        for (thread_event, _) in &mut messages {
            thread_event.time_ns = thread_event.time_ns.min(now_ns);
        }
        messages
    }
}
