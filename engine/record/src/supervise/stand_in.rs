//! Keeps a rank's collector out of its launcher's reach.
//!
//! When one rank fails, a launcher kills the process groups of all. So the process that it has
//! started only stands in for the collector, which is its child and has a group of its own.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{env, io, thread};

use libc::{STDERR_FILENO, STDOUT_FILENO};
use nix::sys::signal::Signal;
use nix::unistd::{ForkResult, Pid, fork, setpgid};

use super::descriptors;
use super::signals::{self, Received};

/// Returns only in the collector. This process must have no other thread, and have taken over its signals.
pub fn leave_behind() -> io::Result<()> {
    // SAFETY: there is no other thread.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        // Whoever kills the stand-in means to end the rank.
        return Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?);
    };
    // MPICH's launcher would take the end of this socket for a failure, and not wait for the status.
    let to_launcher = env::var("PMI_FD").ok().and_then(|number| number.parse().ok());
    descriptors::let_go_except(&[
        STDOUT_FILENO,
        STDERR_FILENO,
        to_launcher.unwrap_or(STDERR_FILENO),
    ]);
    let pass_on = move || loop {
        Received::next().inspect(|signal| signal.pass_to(child));
    };
    let _ = thread::Builder::new().name("signals".into()).spawn(pass_on);
    let mut status = 0;
    // SAFETY: the pointer is valid.
    while unsafe { libc::waitpid(child.as_raw(), &mut status, 0) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    signals::exit_like(ExitStatus::from_raw(status))
}

/// For the collector, once the program and the probe are in the launcher's group.
pub fn leave_group() {
    let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
}
