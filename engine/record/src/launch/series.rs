//! Runs commands one after another, until a signal asks for the end.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::thread;

use nix::errno::Errno;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use super::spawn;
use crate::supervise::descriptors::Limit;
use crate::supervise::signal_probe::SignalProbe;
use crate::supervise::signals::{Inherited, Received};
use crate::supervise::{child, signals};
use crate::{Error, Program, lock, no_thread};

#[derive(Default)]
struct State {
    running: Option<Pid>,
    interruption: Option<i32>,
}

/// Passes signals on to whichever command is running.
pub struct Series {
    inherited: (Inherited, Limit),
    signal_probe: Arc<SignalProbe>,
    state: Arc<Mutex<State>>,
}

impl Series {
    /// Must be called before this process starts any thread.
    pub fn begin() -> Result<Self, Error> {
        let inherited = (signals::take_over(), Limit::raise());
        let series = Self {
            inherited,
            signal_probe: Arc::new(SignalProbe::start().map_err(no_thread)?),
            state: Arc::default(),
        };
        let (signal_probe, state) = (series.signal_probe.clone(), series.state.clone());
        let forward = move || loop {
            let Some(received) = Received::next() else { continue };
            let signal = received.number();
            if matches!(signal, libc::SIGINT | libc::SIGTERM | libc::SIGQUIT | libc::SIGHUP)
                && !signals::is_ignored(signal)
            {
                lock(&state).interruption = Some(signal);
            }
            if !signal_probe.also_got(signal) {
                lock(&state)
                    .running
                    .filter(|&it| !received.is_not_for(it))
                    .inspect(|&it| received.pass_to(it));
            }
        };
        thread::Builder::new().name("signals".into()).spawn(forward).map_err(no_thread)?;
        Ok(series)
    }

    /// Waits for its end. After an interruption it is not run, and the status is that signal's.
    pub fn run(&self, program: &Program) -> Result<ExitStatus, Error> {
        let (mut state, cannot_run) =
            (lock(&self.state), |source| Error::CannotRun { path: program.path.clone(), source });
        if let Some(signal) = state.interruption {
            return Ok(ExitStatus::from_raw(signal));
        }
        let (pid, gate) = spawn::spawn(program, None, None, self.inherited).map_err(cannot_run)?;
        let pid = *state.running.insert(Pid::from_raw(pid as i32));
        drop(state);
        let opened = gate.open();
        // It stays a zombie until no signal can be passed to it any more.
        while waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR)
        {
        }
        lock(&self.state).running = None;
        let (status, _) = child::reap(pid);
        opened.map(|()| status).map_err(cannot_run)
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        self.signal_probe.dismiss();
    }
}
