//! Reads the board, into which the program may have written anything.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocsys_abi::timer::{MAX_RETURNS, Slot, kind};

use super::SharedBoard;
use crate::sample::perf::{Body, Snapshot};
use crate::sample::source::{Happening, What};
use crate::sys;

/// A thread that waits while its stack is read. It goes on when this is dropped.
pub struct StoppedThread {
    board: Arc<SharedBoard>,
    place: usize,
}

impl StoppedThread {
    /// Lets it go on. False if it has not waited so long, and its stack may have changed.
    pub fn resume(&self) -> bool {
        let request = self.board.request_at(self.place);
        let has_waited = request.answer();
        if has_waited {
            sys::futex_wake(&request.state);
        }
        has_waited
    }

    /// Tells it the id of its call path, and the places and values of the return addresses on that.
    pub fn answer(&self, path: u32, returns: &[(u64, u64)]) {
        let request = self.board.request_at(self.place);
        // Paths that differ only further out could not be told apart.
        request.path.store(if returns.len() > MAX_RETURNS { 0 } else { path }, Relaxed);
        request.return_count.store(returns.len().min(MAX_RETURNS) as u32, Relaxed);
        for ([own_place, own_address], &(place, address)) in request.returns.iter().zip(returns) {
            own_place.store(place, Relaxed);
            own_address.store(address, Relaxed);
        }
    }
}

impl Drop for StoppedThread {
    fn drop(&mut self) {
        self.resume();
    }
}

/// A sample of the timer. That of a stopped thread has no copy of the stack.
pub struct TimerSample {
    pub snapshot: Snapshot,
    pub stopped: Option<StoppedThread>,
}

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
