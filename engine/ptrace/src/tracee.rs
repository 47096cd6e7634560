//! Stops threads. All of this runs on a tracer's thread.

use std::collections::HashSet;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use crate::Error;
use crate::deadline::Deadline;
use crate::procfs::{self, Status};
use crate::sys::{self, Report};
use crate::x86_64::Registers;

/// How long a thread that is ready to run may take to get a CPU, and to stop.
const SCHEDULING: Duration = Duration::from_secs(10);

/// A stopped thread.
pub struct Tracee {
    pub id: Pid,
    pub registers: Registers,
    pub is_taking_signal: bool,
}

/// Starts to trace a thread, which does not notice. Returns false if it has ended.
pub fn seize(pid: Pid, thread: Pid) -> Result<bool, Error> {
    // Without the option, a stop at a system call would turn into a SIGTRAP if we died.
    let attempt = || ptrace::seize(thread, Options::PTRACE_O_TRACESYSGOOD);
    // An `exec` gives the id of the main thread, which it has killed, to the thread that called it.
    match attempt().or_else(|_| attempt()) {
        Ok(()) => Ok(true),
        Err(Errno::ESRCH) => Ok(false),
        Err(_) if procfs::has_ended(thread) => Ok(false),
        Err(errno) => Err(crate::error::refused("ptrace(PTRACE_SEIZE)", pid, thread, errno)),
    }
}

/// Stops those of the threads that do not end first. Gives up on one that sleeps uninterruptibly
/// when `limit` has passed.
pub fn stop(pid: Pid, threads: &[Pid], limit: Duration) -> Result<Vec<Tracee>, Error> {
    let (mut running, mut stopped, mut refusal) = (Vec::new(), Vec::new(), None);
    for &thread in threads {
        match seize(pid, thread) {
            Ok(true) => running.extend(ptrace::interrupt(thread).ok().map(|()| thread)),
            Ok(false) => {}
            // Those that were interrupted must still have their calls resumed.
            Err(error) => {
                refusal = Some(error);
                break;
            }
        }
    }
    let deadline = Deadline::new();
    loop {
        running.retain(|&thread| match sys::peek(thread) {
            // The end of the main thread is not reported while others live.
            None => thread != pid || !procfs::has_ended(thread),
            Some(Report::Ended) => {
                // The status of the process is for its parent, which we may be.
                if thread != pid {
                    sys::reap(thread);
                }
                false
            }
            Some(report) => {
                stopped.extend(Tracee::new(thread, report));
                false
            }
        });
        let Some(&thread) = running.first() else { return refusal.map_or(Ok(stopped), Err) };
        let are_stuck = || running.iter().all(|&thread| procfs::is_uninterruptible(thread));
        if deadline.has_waited(SCHEDULING) || deadline.has_waited(limit) && are_stuck() {
            return Err(Error::Unstoppable { pid: procfs::id(pid), thread: procfs::id(thread) });
        }
        deadline.pause();
    }
}

/// Stops every thread of a process, also those that start meanwhile.
pub fn stop_all(pid: Pid, limit: Duration) -> Result<Vec<Tracee>, Error> {
    let (mut stopped, deadline) = (Vec::<Tracee>::new(), Deadline::new());
    loop {
        let held: HashSet<_> = stopped.iter().map(|thread| thread.id).collect();
        let has_lost_main = !held.contains(&pid) && procfs::has_ended(pid);
        // Only the count is exact: a listing skips threads when others end during it.
        let count = Status::of(pid).map_or(0, |status| status.number("Threads") as usize);
        if count <= held.len() + usize::from(has_lost_main) {
            return Ok(stopped);
        }
        let mut others = procfs::threads(pid);
        others.retain(|&thread| !(held.contains(&thread) || thread == pid && has_lost_main));
        if deadline.has_waited(SCHEDULING) {
            let thread = procfs::id(others.first().copied().unwrap_or(pid));
            return Err(Error::Unstoppable { pid: procfs::id(pid), thread });
        }
        let more = stop(pid, &others, limit)?;
        if more.is_empty() {
            deadline.pause();
        }
        stopped.extend(more);
    }
}

impl Tracee {
    /// Returns nothing if the thread has been killed.
    fn new(id: Pid, report: Report) -> Option<Self> {
        let mut registers = Registers::of(id).ok()?;
        if registers.resume_failed_wait() {
            registers.give_to(id).ok()?;
        }
        Some(Self { id, registers, is_taking_signal: matches!(report, Report::Signal(_)) })
    }
}
