//! Has a vendor's library deliver its records now and then, so that a crash loses few.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{process, thread};

use super::{guest, system};

const PERIOD: Duration = Duration::from_millis(200);

pub struct Flusher {
    /// It is told whether this is the last time.
    flush: fn(bool),
    has_finished: Mutex<bool>,
    /// The process that uses the device, or 0. Its forked children cannot.
    pid: AtomicU32,
}

impl Flusher {
    pub const fn new(flush: fn(bool)) -> Self {
        Self { flush, has_finished: Mutex::new(false), pid: AtomicU32::new(0) }
    }

    /// For any use of the device. Without a thread, the records come when a buffer is full and at the end.
    pub fn start(&'static self) {
        let is_first = self.pid.load(Relaxed) == 0
            && self.pid.compare_exchange(0, process::id(), Relaxed, Relaxed).is_ok();
        let Some(guest) = guest().filter(|_| is_first) else { return };
        (guest.open_routes)(1);
        let run = || while self.run(false) {};
        let spawn = || thread::Builder::new().name("rocsys-gpu".into()).spawn(run);
        (guest.unseen)(&mut || drop(system::without_signals(spawn)));
    }

    /// False once it has finished.
    fn run(&self, is_last: bool) -> bool {
        if !is_last {
            thread::sleep(PERIOD);
        }
        let mut has_finished = self.has_finished.lock().unwrap_or_else(PoisonError::into_inner);
        if !*has_finished {
            (self.flush)(is_last);
            guest()
                .filter(|_| is_last && self.pid.load(Relaxed) != 0)
                .inspect(|guest| (guest.open_routes)(-1));
        }
        *has_finished |= is_last;
        !*has_finished
    }

    pub fn finish(&self) {
        if [0, process::id()].contains(&self.pid.load(Relaxed)) {
            self.run(true);
        }
    }
}
