//! The thread that traces.
//!
//! `PTRACE_DETACH` works only on a stopped thread, but the end of a tracing thread releases all:
//! those that never stopped, zombies, and each with the signal that it was about to take. So every
//! operation has a thread of its own, and lets go in the same way as if this process had died.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::sys::prctl;
use nix::unistd::{Pid, gettid};

use crate::deadline::Deadline;
use crate::memory::Memory;
use crate::sys::{self, Report};
use crate::{Error, procfs};

const REAPING_PERIOD: Duration = Duration::from_millis(50);
const ENDING: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

pub struct Tracer {
    memory: Arc<Memory>,
    thread: Option<(Sender<Job>, JoinHandle<Pid>)>,
}

impl Tracer {
    pub fn start(memory: &Arc<Memory>) -> Result<Self, Error> {
        memory.check()?;
        let (jobs, queue) = mpsc::channel::<Job>();
        let work = move || {
            // The usual slack would be most of each pause between two polls.
            let _ = prctl::set_timerslack(1);
            queue.into_iter().for_each(|job| job());
            gettid()
        };
        let thread = thread::Builder::new().name("rocsys-ptrace".into()).spawn(work);
        let thread = thread.map_err(Error::system("starting a thread"))?;
        Ok(Self { memory: memory.clone(), thread: Some((jobs, thread)) })
    }

    /// Runs a job on the thread, and waits for it.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Memory) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (memory, (sender, result)) = (self.memory.clone(), mpsc::channel());
        if let Some((jobs, _)) = &self.thread {
            let _ = jobs.send(Box::new(move || _ = sender.send(job(&memory))));
        }
        loop {
            match result.recv_timeout(REAPING_PERIOD) {
                Ok(result) => return result.map_err(|error| self.memory.explain(error)),
                Err(RecvTimeoutError::Timeout) => self.reap(),
                Err(error) => return Err(Error::system("tracing")(io::Error::other(error))),
            }
        }
    }

    /// An `exec` waits until the threads that it killed are reaped, and holds a lock meanwhile for
    /// which `PTRACE_SEIZE` waits. Only another of our threads can end that.
    fn reap(&self) {
        let pid = self.memory.pid;
        (procfs::threads(pid).into_iter())
            .filter(|&thread| thread != pid && procfs::has_ended(thread))
            .filter(|&thread| sys::peek(thread) == Some(Report::Ended))
            .for_each(sys::reap);
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let Some((jobs, thread)) = self.thread.take() else { return };
        drop(jobs);
        let Ok(thread) = thread.join() else { return };
        // A thread can be joined a little before the kernel releases what it traces.
        let (task, deadline) = (format!("/proc/self/task/{thread}"), Deadline::new());
        while std::fs::exists(&task).unwrap_or(false) && !deadline.has_waited(ENDING) {
            deadline.pause();
        }
    }
}
