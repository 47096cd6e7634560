//! The memory of a process.
//!
//! The descriptor stays with the address space that it was opened for, so nothing is ever written
//! to the program that follows an `exec`, or to another process that gets the same id.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bytemuck::Pod;
use nix::unistd::Pid;

use crate::{Error, procfs};

pub struct Memory {
    pub pid: Pid,
    file: File,
}

impl Memory {
    pub fn open(pid: Pid, live_thread: Pid) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(procfs::path(live_thread, "mem"))?;
        Ok(Self { pid, file })
    }

    /// Fails if the program has ended or was replaced.
    pub fn check(&self) -> Result<(), Error> {
        // An unmapped address gives an error, and only a dead address space gives no bytes.
        match self.file.read_at(&mut [0], 0) {
            Ok(0) if procfs::live_thread(self.pid).is_some() => Err(Error::Replaced(self.id())),
            Ok(0) => Err(Error::Ended(self.id())),
            _ => Ok(()),
        }
    }

    /// The end of the program, if it has come, since all else fails then. Otherwise `error`.
    pub fn explain(&self, error: Error) -> Error {
        match self.check() {
            Err(end) => end,
            Ok(()) if procfs::live_thread(self.pid).is_none() => Error::Ended(self.id()),
            Ok(()) => error,
        }
    }

    pub fn id(&self) -> u32 {
        procfs::id(self.pid)
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Error> {
        (self.file.read_exact_at(bytes, address))
            .map_err(|source| self.explain(Error::Read { address, source }))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Error> {
        (self.file.write_all_at(bytes, address))
            .map_err(|source| self.explain(Error::Write { address, source }))
    }

    pub fn value<T: Pod>(&self, address: u64) -> Result<T, Error> {
        let mut value = T::zeroed();
        self.read(address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    pub fn values<T: Pod>(&self, address: u64, count: usize) -> Result<Vec<T>, Error> {
        let mut values = vec![T::zeroed(); count];
        self.read(address, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// A structure of an ELF file.
    pub fn elf<T: object::Pod>(&self, address: u64) -> Result<T, Error> {
        let bytes = self.values(address, size_of::<T>())?;
        let (value, _) = object::from_bytes(&bytes).expect("`object` is built for unaligned data");
        Ok(*value)
    }

    /// A C string, cut at the length of the longest path.
    pub fn string(&self, address: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let count = (self.file.read_at(&mut bytes, address))
            .map_err(|source| self.explain(Error::Read { address, source }))?;
        bytes.truncate(bytes[..count].iter().position(|&byte| byte == 0).unwrap_or(count));
        Ok(bytes)
    }
}
