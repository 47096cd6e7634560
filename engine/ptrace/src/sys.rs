//! The requests that nix lacks, or cannot make with a real-time signal.

use std::ffi::{c_uint, c_void};
use std::{mem, ptr};

use nix::errno::Errno;
use nix::unistd::Pid;

/// What a traced thread has to report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Report {
    /// It stopped because we asked, or along with its process.
    Interrupted,
    /// It enters or leaves a system call.
    SystemCall,
    /// It is about to take this signal.
    Signal(i32),
    Ended,
}

/// Looks at a thread's report without taking it. A signal whose report was taken would be lost if
/// we died, and this way the kernel delivers it.
pub fn peek(thread: Pid) -> Option<Report> {
    const SYSTEM_CALL: i32 = libc::SIGTRAP | 0x80;
    match wait(thread, libc::WNOWAIT) {
        Ok(None) => None,
        Ok(Some((libc::CLD_TRAPPED, SYSTEM_CALL))) => Some(Report::SystemCall),
        Ok(Some((libc::CLD_TRAPPED, signal @ ..=0xff))) => Some(Report::Signal(signal)),
        Ok(Some((libc::CLD_TRAPPED, _))) => Some(Report::Interrupted),
        Ok(Some(_)) | Err(_) => Some(Report::Ended),
    }
}

/// Lets a traced thread vanish that has ended.
pub fn reap(thread: Pid) {
    let _ = wait(thread, 0);
}

/// The code and status of a report, if there is one.
fn wait(thread: Pid, flags: i32) -> nix::Result<Option<(i32, i32)>> {
    let flags = flags | libc::WEXITED | libc::WNOHANG | libc::__WALL;
    // SAFETY: zeros are a valid `siginfo_t`, and the call fills in the fields that are read.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        Errno::result(libc::waitid(libc::P_PID, thread.as_raw() as _, &mut info, flags))?;
        Ok((info.si_pid() != 0).then(|| (info.si_code, info.si_status())))
    }
}

/// # Safety
/// `data` must be what the request expects.
unsafe fn request(kind: c_uint, thread: Pid, address: usize, data: *mut c_void) -> nix::Result<()> {
    // SAFETY: passed on to the caller.
    Errno::result(unsafe { libc::ptrace(kind, thread.as_raw(), address, data) }).map(drop)
}

/// Lets a thread run until it enters or leaves a system call. `signal` may be 0.
pub fn run_to_system_call(thread: Pid, signal: i32) -> nix::Result<()> {
    // SAFETY: this request takes a number.
    unsafe { request(libc::PTRACE_SYSCALL, thread, 0, ptr::without_provenance_mut(signal as _)) }
}

/// For a thread in a call such as `ppoll`, this is the mask that applies after the call.
pub fn signal_mask(thread: Pid) -> nix::Result<u64> {
    let mut mask = 0u64;
    // SAFETY: the kernel writes the eight bytes that it is told of.
    unsafe { request(libc::PTRACE_GETSIGMASK, thread, 8, (&raw mut mask).cast()) }?;
    Ok(mask)
}

pub fn set_signal_mask(thread: Pid, mut mask: u64) -> nix::Result<()> {
    // SAFETY: the kernel reads the eight bytes that it is told of.
    unsafe { request(libc::PTRACE_SETSIGMASK, thread, 8, (&raw mut mask).cast()) }
}

/// The register set that an ELF note type names.
pub fn register_set(thread: Pid, note: usize) -> nix::Result<Vec<u8>> {
    let mut bytes = vec![0u8; 1 << 15];
    let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel writes within the buffer that the vector describes.
    unsafe { request(libc::PTRACE_GETREGSET, thread, note, (&raw mut vector).cast()) }?;
    bytes.truncate(vector.iov_len);
    Ok(bytes)
}

pub fn set_register_set(thread: Pid, note: usize, bytes: &[u8]) -> nix::Result<()> {
    let mut vector = libc::iovec { iov_base: bytes.as_ptr() as _, iov_len: bytes.len() };
    // SAFETY: the kernel only reads the buffer that the vector describes.
    unsafe { request(libc::PTRACE_SETREGSET, thread, note, (&raw mut vector).cast()) }
}

/// The address of the thread's `struct rseq`, if it has one and the kernel tells.
pub fn rseq_area(thread: Pid) -> Option<u64> {
    let mut configuration = [0u64; 3];
    let (size, data) = (size_of_val(&configuration), configuration.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `size` bytes.
    unsafe { request(libc::PTRACE_GET_RSEQ_CONFIGURATION, thread, size, data) }.ok()?;
    Some(configuration[0]).filter(|&address| address != 0)
}
