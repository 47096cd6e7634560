//! A running process, and the checks before it is touched.

use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use nix::unistd::Pid;
use object::FileKind;

use crate::memory::Memory;
use crate::procfs::{self, Status};
use crate::tracer::Tracer;
use crate::x86_64::trampoline::Callee;
use crate::{Error, Module, Stopped, call, modules, tracee};

/// A program that we may trace. It stays the same one: after an `exec`, every operation fails.
pub struct Target {
    memory: Arc<Memory>,
}

impl Target {
    /// Checks that the process can be attached to, without disturbing it.
    pub fn open(id: u32) -> Result<Self, Error> {
        let pid = Pid::from_raw(id as i32);
        let status = Status::of(pid).ok_or(Error::NoProcess(id))?;
        match status.number("Tgid") {
            process if process != id => return Err(Error::Thread { thread: id, pid: process }),
            process if process == std::process::id() => return Err(Error::Ourselves(id)),
            _ => {}
        }
        let Some(thread) = procfs::live_thread(pid) else {
            // They are the first child of the kernel, and its children.
            let is_kernel = !procfs::has_ended(pid) && (id == 2 || status.number("PPid") == 2);
            return Err(if is_kernel { Error::KernelThread(id) } else { Error::Zombie(id) });
        };
        let memory = Memory::open(pid, thread).map_err(|error| {
            match Errno::from_raw(error.raw_os_error().unwrap_or(0)) {
                Errno::ENOENT | Errno::ESRCH => Error::Ended(id),
                errno @ (Errno::EACCES | Errno::EPERM) => {
                    crate::error::refused("ptrace access to /proc/PID/mem", pid, thread, errno)
                }
                _ => Error::system("opening /proc/PID/mem")(error),
            }
        })?;
        let memory = Arc::new(memory);
        // Asked first: a stopped thread that a tracer lets go runs for a moment, to stop again.
        let is_suspended = Status::of(thread).is_some_and(|status| status.state() == 'T');
        Tracer::start(&memory)?.run(move |_| tracee::seize(pid, thread))?;
        if is_suspended {
            return Err(Error::Suspended(id));
        }
        let mut header = [0; 16];
        let read = File::open(procfs::path(thread, "exe")).and_then(|mut it| it.read(&mut header));
        if read.is_ok() && !matches!(FileKind::parse(&header[..]), Ok(FileKind::Elf64)) {
            return Err(Error::Architecture(id));
        }
        Ok(Self { memory })
    }

    /// The id of the process.
    pub fn pid(&self) -> u32 {
        self.memory.id()
    }

    /// The loader's list, with the executable first. Waits for a loader that is changing it.
    pub fn modules(&self) -> Result<Vec<Module>, Error> {
        modules::list(&self.memory)
    }

    /// Fills `bytes` from the program's memory.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        self.memory.read(address, bytes)
    }

    /// Has one thread of the program load a library and call a function of it, while the others
    /// run. Returns the function's result. The path is resolved by the program.
    pub fn load_and_call(
        &self,
        library: &Path,
        symbol: &CStr,
        arguments: [u64; 4],
    ) -> Result<u64, Error> {
        let (library, symbol) = (library.as_os_str().as_bytes().into(), symbol.to_bytes().into());
        call::call(&self.memory, Callee::Symbol { library, symbol }, arguments)
    }

    /// Has a thread call a function that is in the process already.
    pub fn call(&self, function: u64, arguments: [u64; 4]) -> Result<u64, Error> {
        call::call(&self.memory, Callee::Address(function), arguments)
    }

    /// Stops all threads, until the result is dropped.
    pub fn stop(&self) -> Result<Stopped, Error> {
        Stopped::new(&self.memory)
    }
}
