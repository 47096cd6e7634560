//! The program as a child process: passing signals on, and noticing its end.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getpgid, getpgrp};
use rocsys_config::Settings;

use super::pinning;
use super::requests::Requests;
use super::signal_probe::SignalProbe;
use super::signals::{self, Received};
use crate::procfs::Stat;
use crate::sys;

/// How long a program that is past its time may take to end.
const GRACE: Duration = Duration::from_secs(3);

pub struct Child {
    pid: Pid,
    ended_ns: Arc<OnceLock<u64>>,
    timed_out: Arc<OnceLock<()>>,
    signal_probe: Option<Arc<SignalProbe>>,
    /// It has run none of its own code, so ending it does no harm.
    is_held: bool,
}

impl Child {
    /// Starts the threads that wait for signals and for the end. The latter rings the doorbell.
    pub fn watch(pid: u32, requests: Arc<Requests>) -> io::Result<Self> {
        let pid = Pid::from_raw(pid as i32);
        let mut child = Self {
            pid,
            ended_ns: Arc::default(),
            timed_out: Arc::default(),
            signal_probe: None,
            is_held: true,
        };
        let signal_probe = child.signal_probe.insert(Arc::new(SignalProbe::start()?)).clone();

        let (ended_ns, control) = (child.ended_ns.clone(), requests.control.clone());
        let group = getpgrp();
        thread::Builder::new()
            .name("signals".into())
            .spawn(move || forward_signals((pid, group), &signal_probe, &ended_ns, &requests))?;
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

    /// Starts the threads for `CPU_AFFINITY` and `CI_TIMEOUT`, if those are given.
    pub fn oversee(&self, settings: &Settings) -> io::Result<()> {
        let (pid, limit_ns) = (self.pid, settings.diagnostics.timeout.nanoseconds());
        if settings.runtimes.binds_threads {
            let ended_ns = self.ended_ns.clone();
            let pin = move || pinning::keep(pid.as_raw() as u32, || ended_ns.get().is_some());
            thread::Builder::new().name("pinning".into()).spawn(pin)?;
        }
        if settings.diagnostics.is_strict && limit_ns > 0 {
            let (ended_ns, timed_out) = (self.ended_ns.clone(), self.timed_out.clone());
            thread::Builder::new().name("timeout".into()).spawn(move || {
                thread::sleep(Duration::from_nanos(limit_ns));
                if ended_ns.get().is_none() {
                    timed_out.get_or_init(|| ());
                    let _ = kill(pid, Signal::SIGQUIT);
                    thread::sleep(GRACE);
                }
                // Shells and virtual machines outlive SIGQUIT.
                if ended_ns.get().is_none() {
                    let _ = kill(pid, Signal::SIGKILL);
                }
            })?;
        }
        Ok(())
    }

    pub fn is_timed_out(&self) -> bool {
        self.timed_out.get().is_some()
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

    /// Its status, and the most bytes that it or one of the children that it has waited for had resident.
    pub fn wait(&mut self) -> (ExitStatus, u64) {
        self.release();
        self.ended_ns.wait();
        reap(self.pid)
    }
}

/// Not through `nix`, which has no status for a real-time signal.
pub fn reap(pid: Pid) -> (ExitStatus, u64) {
    let mut status = 0;
    // SAFETY: zeros are a `struct rusage`, and the pointers are valid.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(pid.as_raw(), &mut status, 0, &mut usage);
        usage
    };
    (ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024)
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.is_held {
            let _ = kill(self.pid, Signal::SIGKILL);
            reap(self.pid);
        }
        self.signal_probe.iter().for_each(|signal_probe| signal_probe.dismiss());
    }
}

/// `group` is that of the probe.
fn forward_signals(
    (child, group): (Pid, Pid),
    signal_probe: &SignalProbe,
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
        let has_it = signal_probe.also_got(signal) && getpgid(Some(child)) == Ok(group);
        if !has_it && !received.is_not_for(child) && ended_ns.get().is_none() {
            received.pass_to(child);
        }
    }
}
