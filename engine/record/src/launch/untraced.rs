//! Runs a program of which nothing is recorded.

use std::process::ExitStatus;

use libc::STDERR_FILENO;
use rocsys_config::Settings;

use super::spawn;
use crate::memory::Memory;
use crate::supervise::child::Child;
use crate::supervise::descriptors::Limit;
use crate::supervise::requests::Requests;
use crate::supervise::{descriptors, signals};
use crate::{Error, Program, limited, no_thread};

impl Program {
    /// Passes signals on to it, and waits for its end. Must be called before this process starts any thread.
    pub fn run_untraced(&self) -> Result<ExitStatus, Error> {
        let inherited = (signals::take_over(), Limit::raise());
        let memory = Memory::create(false, false).map_err(limited("create shared memory"))?;
        let requests = Requests::new(memory.control(), &Settings::default());
        let cannot_run = |source| Error::CannotRun { path: self.path.clone(), source };
        let (pid, gate) = spawn::spawn(self, None, None, inherited).map_err(cannot_run)?;
        descriptors::let_go_except(&[STDERR_FILENO]);
        let mut child = Child::watch(pid, requests.clone()).map_err(no_thread)?;
        gate.open().map_err(cannot_run)?;
        let status = child.wait().0;
        requests.note_collected();
        Ok(status)
    }

    /// Replaces this process, and returns only if that fails.
    pub fn replace_rocsys(&self) -> Error {
        let source = spawn::replace(self, signals::take_over());
        Error::CannotRun { path: self.path.clone(), source }
    }
}
