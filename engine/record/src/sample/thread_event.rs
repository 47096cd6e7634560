//! What the sources of samples tell of threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rocsys_abi::timer::MAX_RETURNS;

use super::mailbox::SharedMailbox;
use super::perf::{Body, Snapshot};
use super::unwind::Stack;
use crate::sys;

/// Something that a thread did.
pub struct ThreadEvent {
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub what: ThreadEventKind,
}

pub enum ThreadEventKind {
    Seen(Body),
    Timer(Box<TimerSample>),
    /// It has got a timer beside perf.
    Timed,
    /// It waits until its process's samples so far have been unwound.
    Closing(StoppedThread),
    /// It wants an id for the call path of these registers.
    CallPath(Box<[u64; 17]>, StoppedThread),
    /// Ticks of CPU time that have no sample, with the stand-in for the cause.
    Missed(u64, &'static str),
    /// It is ending, and what ended threads ran after their last ticks adds up to so many.
    Leftover(u64),
    /// Its process may have other code than it had.
    Remapped,
    /// Its process may have run where nothing told of it.
    Rejoined,
    /// Its process has paused the recording, or resumed it.
    Paused(bool),
    Lost(&'static str, u64),
    /// It was found blocked here, by reads from `from_ns` up to the time of the event.
    Caught {
        from_ns: u64,
        stack: Stack,
    },
}

pub trait Source: Send {
    /// Sleeps for at most this long.
    fn wait(&mut self, timeout: Duration);

    /// Takes fewer samples from now on, if it can and has not done so.
    fn slow_down(&mut self) {}

    /// Adds all that has happened up to `now_ns`. With `is_last`, the program has ended.
    fn take(&mut self, now_ns: u64, is_last: bool, thread_events: &mut Vec<ThreadEvent>);

    /// For each trigger, the share of the time in which it has had a counter, if any needs one.
    fn counted_shares(&mut self) -> Option<Vec<f64>> {
        None
    }

    /// Whether it tells of every new mapping.
    fn follows_mappings(&self) -> bool;

    /// For when stacks have gone on beyond their copies, with the bits that say whose.
    fn expect_large_stacks(&self, outgrown: u32);
}

/// A thread that waits while its stack is read. It goes on when this is dropped.
pub struct StoppedThread {
    pub mailbox: Arc<SharedMailbox>,
    pub place: usize,
}

impl StoppedThread {
    /// Lets it go on. False if it has not waited so long, and its stack may have changed.
    pub fn resume(&self) -> bool {
        let request = self.mailbox.request_at(self.place);
        let has_waited = request.answer();
        if has_waited {
            sys::futex_wake(&request.state);
        }
        has_waited
    }

    /// Tells it the id of its call path, and the places and values of the return addresses on that.
    pub fn answer(&self, path: u32, returns: &[(u64, u64)]) {
        let request = self.mailbox.request_at(self.place);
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
