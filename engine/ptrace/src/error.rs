//! What can go wrong, and what the user can do about it.

use std::io;

use nix::errno::Errno;
use nix::unistd::Pid;

use crate::refusal::Facts;
use crate::{Refusal, procfs};

/// Why an operation on a process failed. A bare number is the id of the process.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum Error {
    #[error("there is no process {0}; look its id up with `pgrep -a NAME`")]
    NoProcess(u32),
    #[error("{thread} is the id of a thread; give that of its process, {pid}")]
    Thread { thread: u32, pid: u32 },
    #[error("process {0} has ended and is a zombie; start the program again and give its new id")]
    Zombie(u32),
    #[error("{0} is a thread of the kernel; give the id of a program")]
    KernelThread(u32),
    #[error("process {0} is rocsys itself; give the id of the program")]
    Ourselves(u32),
    #[error("process {0} is stopped; let it go on with `kill -CONT {0}`")]
    Suspended(u32),
    #[error("process {0} is not an x86-64 program; build it for 64 bits")]
    Architecture(u32),
    #[error("{call} was refused for process {pid} ({}): {cause}", errno.desc())]
    Refused { call: &'static str, pid: u32, errno: Errno, cause: Refusal },
    #[error(
        "process {0} is linked statically, or was started by naming its loader, so it cannot load \
         a library; link it dynamically and start it directly"
    )]
    Static(u32),
    #[error("process {0} does not use the GNU C library (musl, perhaps); link it with glibc")]
    NotGlibc(u32),
    #[error("process {0} is still starting or loading libraries; try again in a moment")]
    Starting(u32),
    #[error("process {0} has ended; start the program again, or launch it with rocsys")]
    Ended(u32),
    #[error("process {0} has replaced its program with exec; attach to it again")]
    Replaced(u32),
    #[error(
        "process {0} uses a shadow stack, so no thread of it can be borrowed; start it with \
         GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK, or launch it with rocsys"
    )]
    ShadowStack(u32),
    #[error(
        "process {0} is in seccomp's strict mode, and would be killed for loading a library; \
         turn its sandbox off"
    )]
    Sandboxed(u32),
    #[error(
        "no thread of process {pid} came to a place where it can safely load a library (the last \
         one {obstacle}); try again, or launch the program with rocsys"
    )]
    NoSafePoint { pid: u32, obstacle: &'static str },
    #[error(
        "thread {thread} of process {pid} does not stop: it waits for a device or for the child \
         of a vfork; try again once that is over"
    )]
    Unstoppable { pid: u32, thread: u32 },
    #[error(
        "thread {thread} of process {pid} has not come back from a call, and will go on when it \
         does; see with a debugger what it waits for"
    )]
    CallHangs { pid: u32, thread: u32 },
    #[error(
        "process {pid} could not load the library ({reason}); it must be able to read the file \
         and to map it as code"
    )]
    Load { pid: u32, reason: String },
    #[error(
        "the code at {address:#x} is not that of its file; remove breakpoints and uprobes, and \
         restart the program if it was rebuilt"
    )]
    CodeDiffers { address: u64 },
    #[error("a thread stands at {address:#x}, in code that has no copy in a stub; try again")]
    InTheWay { address: u64 },
    #[error("the stubs at {address:#x} are not those that were linked; attach again")]
    StubsDiffer { address: u64 },
    #[error("the program's memory at {address:#x} cannot be read ({source}); try again")]
    Read { address: u64, source: io::Error },
    #[error(
        "the program's memory at {address:#x} cannot be written ({source}); if the kernel was \
         booted with proc_mem.force_override=never, launch the program with rocsys"
    )]
    Write { address: u64, source: io::Error },
    #[error("{call} failed ({source}); check the limits on memory, threads and open files")]
    System { call: &'static str, source: io::Error },
}

impl Error {
    pub(crate) fn system<E: Into<io::Error>>(call: &'static str) -> impl Fn(E) -> Self {
        move |source| Self::System { call, source: source.into() }
    }
}

/// The error for a call on `thread` that failed with `errno`.
pub fn refused(call: &'static str, pid: Pid, thread: Pid, errno: Errno) -> Error {
    let cause = Facts::gather(thread).map_or(Refusal::Policy, Facts::cause);
    Error::Refused { call, pid: procfs::id(pid), errno, cause }
}
