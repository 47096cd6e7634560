//! Tells whether a signal was sent to rocsys alone, or to its whole process group.
//!
//! In the second case the program has it already, and to many programs a second `SIGINT` or
//! `SIGTERM` means "stop without cleaning up". The kernel does not say how a signal was addressed,
//! so an idle process stands in the group, and is asked whether it got the signal too.

use std::ffi::c_char;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::{env, ptr};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::signals;

/// How long a sender may take to go through the processes of a job.
const GRACE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 20_000_000 };

unsafe extern "C" {
    /// `argv[0]`, which the other arguments follow.
    static program_invocation_name: *mut c_char;
}

pub struct SignalProbe {
    pid: Pid,
    socket: UnixStream,
}

impl SignalProbe {
    /// The forwarded signals must be blocked already.
    pub fn start() -> io::Result<Self> {
        let (socket, own_end) = UnixStream::pair()?;
        let command_line_bytes = env::args_os().map(|word| word.len() + 1).sum();
        // SAFETY: the child makes only system calls, and never returns.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { pid: child, socket }),
            // SAFETY: this is the child, and that is the length of its arguments.
            ForkResult::Child => unsafe { serve(own_end, socket.as_raw_fd(), command_line_bytes) },
        }
    }

    pub fn also_got(&self, signal: i32) -> bool {
        let mut answer = [0];
        let asked = (&self.socket).write_all(&[signal as u8]);
        asked.and_then(|()| (&self.socket).read_exact(&mut answer)).is_ok() && answer == [1]
    }

    /// Not a `Drop`, because the thread that asks the probe never ends.
    pub fn dismiss(&self) {
        let _ = kill(self.pid, Signal::SIGKILL);
        let _ = waitpid(self.pid, None);
    }
}

/// # Safety
/// For a forked child only, whose command line has that many bytes.
unsafe fn serve(mut socket: UnixStream, parents_end: i32, command_line_bytes: usize) -> ! {
    // SAFETY: passed on to the caller. Nothing in this process uses the descriptors again.
    unsafe {
        // Someone who signals rocsys by name must not find the probe too.
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        ptr::write_bytes(program_invocation_name, 0, command_line_bytes);
        // It must not keep open what others wait to see closed.
        libc::close(parents_end);
        (0..socket.as_raw_fd()).for_each(|descriptor| _ = libc::close(descriptor));
    }
    let mut question = [0];
    while socket.read_exact(&mut question).is_ok() {
        let got = signals::take(question[0].into(), &GRACE);
        let _ = socket.write_all(&[got.into()]);
    }
    // SAFETY: it skips the parent's exit handlers, as a forked child must.
    unsafe { libc::_exit(0) }
}
