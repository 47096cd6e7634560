//! Reads the board, into which the program may have written anything.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::timer::{Slot, kind};

use crate::sample::board::SharedBoard;
use crate::sample::happening::{Happening, StoppedThread, TimerSample, What};
use crate::sample::perf::{Body, Snapshot};

/// The messages of a board.
pub struct Messages {
    pub board: Arc<SharedBoard>,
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
    ) -> (Happening, u32) {
        let (detail, registers) =
            (slot.detail.load(Relaxed), slot.registers.each_ref().map(|it| it.load(Relaxed)));
        let what = match (slot.kind.load(Relaxed), stopped) {
            (kind::PROGRAM, _) => What::Seen(Body::Exec(String::new())),
            (kind::BIRTH, _) => What::Seen(Body::Born { parent_pid: detail, parent_tid: detail }),
            (kind::CALL_PATH, Some(stopped)) => What::CallPath(Box::new(registers), stopped),
            (kind::CLOSING, Some(stopped)) => What::Closing(stopped),
            (kind, stopped) => {
                let words = Vec::from_iter(copy.iter().map(|it| it.load(Relaxed).to_ne_bytes()));
                let snapshot = Snapshot {
                    trigger: self.trigger,
                    value: u64::from(detail).saturating_mul(self.period_ns),
                    is_in_kernel: kind == kind::KERNEL_SAMPLE,
                    registers: Some(registers),
                    stack: words.into_flattened(),
                };
                What::Timer(Box::new(TimerSample { snapshot, stopped }))
            }
        };
        let (time_ns, pid, tid) =
            (slot.time_ns.load(Relaxed), slot.pid.load(Relaxed), slot.tid.load(Relaxed));
        (Happening { time_ns, pid, tid, what }, slot.unloads.load(Relaxed))
    }

    /// The new ones in order, each with its process's count of closed libraries.
    pub fn take(&self, now_ns: u64) -> Vec<(Happening, u32)> {
        let mut messages = Vec::new();
        self.board.drain(|slot, copy| messages.push(self.read(slot, copy, None)));
        messages.extend(self.board.take_requests().map(|place| {
            let stopped = StoppedThread { board: self.board.clone(), place };
            self.read(&self.board.request_at(place).message, &[], Some(stopped))
        }));
        messages.sort_by_key(|(happening, _)| happening.time_ns);
        for (happening, _) in &mut messages {
            happening.time_ns = happening.time_ns.min(now_ns);
        }
        messages
    }
}
