//! The program as a child process: passing signals on, and noticing its end.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::requests::Requests;
use super::signals::{self, Received};
use super::witness::Witness;
use crate::procfs::Stat;
use crate::sys;

pub struct Child {
    pid: Pid,
    ended_ns: Arc<OnceLock<u64>>,
    witness: Option<Arc<Witness>>,
    /// It has run none of its own code, so ending it does no harm.
    is_held: bool,
}

impl Child {
    /// Starts the threads that wait for signals and for the end. The latter rings the doorbell.
    pub fn watch(pid: u32, requests: Arc<Requests>) -> io::Result<Self> {
        let pid = Pid::from_raw(pid as i32);
        let mut child = Self { pid, ended_ns: Arc::default(), witness: None, is_held: true };
        let witness = child.witness.insert(Arc::new(Witness::start()?)).clone();

        let (ended_ns, control) = (child.ended_ns.clone(), requests.control.clone());
        let group = getpgrp();
        thread::Builder::new()
            .name("signals".into())
            .spawn(move || forward_signals((pid, group), &witness, &ended_ns, &requests))?;
        let ended_ns = child.ended_ns.clone();
        thread::Builder::new().name("waiter".into()).spawn(move || {
            // It stays a zombie for now, so that its id cannot go to another process.
            while waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)
                == Err(Errno::EINTR)
            {}
            ended_ns.get_or_init(sys::monotonic_ns);
            sys::ring_doorbell(&control);
        })?;
        Ok(child)
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// From now on, nothing that happens to rocsys ends the program.
    pub fn release(&mut self) {
        self.is_held = false;
    }

    pub fn ended_ns(&self) -> Option<u64> {
        self.ended_ns.get().copied()
    }

    /// Whether the ended program had waited for children of its own. Those always take page faults.
    pub fn had_children(&self) -> bool {
        Stat::read(format!("/proc/{}/stat", self.pid)).is_some_and(|stat| stat.childrens_faults > 0)
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.release();
        self.ended_ns.wait();
        reap(self.pid)
    }
}

/// Not through `nix`, which has no status for a real-time signal.
pub fn reap(pid: Pid) -> ExitStatus {
    let mut status = 0;
    // SAFETY: the pointer is valid.
    unsafe { libc::waitpid(pid.as_raw(), &mut status, 0) };
    ExitStatus::from_raw(status)
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.is_held {
            let _ = kill(self.pid, Signal::SIGKILL);
            reap(self.pid);
        }
        self.witness.iter().for_each(|witness| witness.dismiss());
    }
}

/// `group` is that of the witness.
fn forward_signals(
    (child, group): (Pid, Pid),
    witness: &Witness,
    ended_ns: &OnceLock<u64>,
    requests: &Requests,
) {
    loop {
        let Some(received) = Received::next() else { continue };
        let signal = received.number();
        if requests.take_flight_signal(signal) {
            continue;
        }
        let asks_to_stop = matches!(signal, libc::SIGINT | libc::SIGTERM | libc::SIGQUIT);
        if asks_to_stop && !signals::is_ignored(signal) && ended_ns.get().is_some() {
            requests.stop_by(signal);
        }
        let has_it = witness.also_got(signal) && getpgid(Some(child)) == Ok(group);
        if !has_it && !received.is_not_for(child) && ended_ns.get().is_none() {
            received.pass_to(child);
        }
    }
}
