//! Looks into other processes without stopping them. Any answer may be out of date at once.

use std::fs::File;
use std::io::IoSliceMut;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::procfs::thread_file;

const BLOCK_BYTES: usize = 16 << 10;

/// The memory of a thread, which is read a block at a time.
pub struct Memory {
    tid: u32,
    start: u64,
    block: Vec<u8>,
}

/// The eight bytes at `address`, in a copy of the memory from `start` on.
pub fn word_in(copy: &[u8], start: u64, address: u64) -> Option<u64> {
    let rest = copy.get(address.checked_sub(start)? as usize..)?;
    rest.first_chunk().copied().map(u64::from_ne_bytes)
}

/// Returns how much could be read.
pub fn read_memory(tid: u32, address: u64, buffer: &mut [u8]) -> usize {
    let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
    match process_vm_readv(Pid::from_raw(tid as i32), &mut [IoSliceMut::new(buffer)], &remote) {
        // Some containers refuse the call, but not the file.
        Err(Errno::EPERM | Errno::EACCES | Errno::ENOSYS) => File::open(format!("/proc/{tid}/mem"))
            .and_then(|file| file.read_at(buffer, address))
            .unwrap_or(0),
        read => read.unwrap_or(0),
    }
}

impl Memory {
    pub fn of(tid: u32) -> Self {
        Self { tid, start: 0, block: Vec::new() }
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        word_in(&self.block, self.start, address).or_else(|| {
            // Saved registers lie just below a return address.
            self.start = address & !0xfff;
            self.block.resize(BLOCK_BYTES, 0);
            let length = read_memory(self.tid, self.start, &mut self.block);
            self.block.truncate(length);
            word_in(&self.block, self.start, address)
        })
    }
}

/// Where a blocked thread has entered the kernel.
#[derive(PartialEq, Eq)]
pub struct Blocked {
    pub ip: u64,
    pub sp: u64,
    /// That of its system call, if it is in one.
    pub first_argument: Option<u64>,
    /// With the system call and its arguments.
    line: String,
}

impl Blocked {
    /// `None` if it is running, has ended, or may not be looked at.
    pub fn find(pid: u32, tid: u32) -> Option<Self> {
        let line = thread_file(pid, tid, "syscall")?;
        let mut words = line.split_whitespace().rev();
        let mut address = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (ip, sp) = (address().filter(|&ip| ip != 0)?, address()?);
        let first_argument = std::iter::from_fn(address).nth(5);
        Some(Self { ip, sp, first_argument, line })
    }
}
