//! System calls, made directly: libc's wrappers set `errno`, and the program may replace them.

pub mod watchdog;

use core::ffi::c_char;
use core::fmt::{self, Write};
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use rocsys_abi::ring::PAGE;

use self::watchdog::{RECHECK_NS, Watchdog};
use crate::x86_64::{number, syscall};

pub const READ: usize = 1;
pub const WRITE: usize = 2;
pub const EXECUTE: usize = 4;

pub const READ_ONLY: usize = 0;
pub const READ_WRITE: usize = 2;

const MAP_SHARED: usize = 0x1;
const MAP_PRIVATE_ANONYMOUS: usize = 0x22;
const MAP_FIXED_NOREPLACE: usize = 0x10_0000;
const MREMAP_MAYMOVE: usize = 1;
const MADV_WIPEONFORK: usize = 18;
const MADV_POPULATE_WRITE: usize = 23;
const MSG_NOSIGNAL: usize = 0x4000;
const FUTEX_WAIT: usize = 0;
const FUTEX_WAKE: usize = 1;
const SIG_BLOCK: usize = 0;
const SIG_SETMASK: usize = 2;
const RLIMIT_STACK: usize = 3;
const CLOCK_MONOTONIC: usize = 1;
const SOL_SOCKET: usize = 1;
const ENOENT: Errno = Errno(2);
const EINTR: Errno = Errno(4);
const EAGAIN: Errno = Errno(11);
const EFAULT: Errno = Errno(14);
pub const ENOMEM: Errno = Errno(12);
pub const E2BIG: Errno = Errno(7);
pub const EBUSY: Errno = Errno(16);
pub const EPIPE: Errno = Errno(32);
/// The collector is stopped.
pub const ETIMEDOUT: Errno = Errno(110);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub i64);

/// # Safety
/// The arguments must be right for that system call.
unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Result<usize, Errno> {
    let arguments = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: passed on to the caller.
    match unsafe { syscall(number, arguments) } {
        error @ -4095..0 => Err(Errno(-error as i64)),
        value => Ok(value as usize),
    }
}

fn id(number: usize) -> u32 {
    // SAFETY: used only for calls without arguments.
    unsafe { call(number, []) }.unwrap_or(0) as u32
}

pub fn process_id() -> u32 {
    id(number::GETPID)
}

pub fn parent_id() -> u32 {
    id(number::GETPPID)
}

pub fn thread_id() -> u32 {
    id(number::GETTID)
}

pub fn yield_cpu() {
    id(number::SCHED_YIELD);
}

pub fn write_to_stderr(bytes: &[u8]) {
    // SAFETY: the kernel only reads them.
    let _ = unsafe { call(number::WRITE, [2, bytes.as_ptr() as usize, bytes.len()]) };
}

/// Builds C strings, one after the other, in memory that it is lent.
pub struct Text<'a> {
    rest: &'a mut [u8],
    length: usize,
}

impl<'a> Text<'a> {
    pub fn new(room: &'a mut [u8]) -> Self {
        Self { rest: room, length: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) -> fmt::Result {
        let end = self.length + bytes.len();
        self.rest.get_mut(self.length..end).ok_or(fmt::Error)?.copy_from_slice(bytes);
        self.length = end;
        Ok(())
    }

    /// Appends the target of the symbolic link at a short path.
    pub fn push_link(&mut self, link: fmt::Arguments<'_>) -> Option<()> {
        let mut bytes = [0; 48];
        let (mut path, room) = (Text::new(&mut bytes), self.rest.get_mut(self.length..)?);
        let path = path.write_fmt(link).and_then(|()| path.end()).ok()?;
        // SAFETY: the path ends with a null byte, and the room has that size.
        let length = unsafe {
            call(number::READLINK, [path as usize, room.as_mut_ptr() as usize, room.len()])
        };
        self.length += length.ok().filter(|&it| it < room.len())?;
        Some(())
    }

    /// The current string.
    pub fn bytes(&self) -> &[u8] {
        &self.rest[..self.length]
    }

    /// Ends the current string, which stays valid for as long as the memory does.
    pub fn end(&mut self) -> Result<*const c_char, fmt::Error> {
        self.push(&[0])?;
        let text =
            self.rest.split_off_mut(..core::mem::take(&mut self.length)).ok_or(fmt::Error)?;
        Ok(text.as_ptr().cast())
    }
}

impl Write for Text<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes())
    }
}

/// Makes a system call that takes a short path and a number.
fn call_with_path(number: usize, path: fmt::Arguments<'_>, flags: usize) -> Result<usize, Errno> {
    let mut bytes = [0; 48];
    let mut text = Text::new(&mut bytes);
    let path = text.write_fmt(path).and_then(|()| text.end()).map_err(|_| ENOMEM)?;
    // SAFETY: the path ends with a null byte.
    unsafe { call(number, [path as usize, flags]) }
}

/// Unlike signal 0, this does not take a zombie for alive.
pub fn is_alive(pid: u32) -> bool {
    call_with_path(number::ACCESS, format_args!("/proc/{pid}/exe"), 0) != Err(ENOENT)
}

/// The start of `/proc/PID/stat`, or nothing.
pub fn read_stat(pid: u32, room: &mut [u8]) -> &[u8] {
    const CLOSED_BY_EXEC: usize = 0x8_0000;
    let file = call_with_path(number::OPEN, format_args!("/proc/{pid}/stat"), CLOSED_BY_EXEC);
    // SAFETY: the room has that size.
    let read = |file: Descriptor| unsafe {
        call(number::READ, [file.0, room.as_mut_ptr() as usize, room.len()])
    };
    let len = file.map(Descriptor).and_then(read).unwrap_or(0);
    &room[..len]
}

/// Whether all these bytes can be read.
pub fn is_mapped(address: usize, len: usize) -> bool {
    const NO_SUCH_REQUEST: usize = 99;
    // SAFETY: the kernel reads the set, and then finds the request wrong.
    let can_read = |page| unsafe { call(number::RT_SIGPROCMASK, [NO_SUCH_REQUEST, page, 0, 8]) };
    let pages = |end| (address & !(PAGE - 1)..end).step_by(PAGE);
    let is_readable = |page| page != 0 && can_read(page) != Err(EFAULT);
    address != 0 && address.checked_add(len).is_some_and(|end| pages(end).all(is_readable))
}

/// Changes the function that handles a signal, and keeps its flags and mask.
///
/// # Safety
/// `change` must give a handler for the same flags.
pub unsafe fn replace_handler(signal: i32, change: impl FnOnce(usize) -> usize) {
    let mut action = [0_usize; 4];
    let (signal, place) = (signal as usize, action.as_mut_ptr());
    // SAFETY: the array has the layout of the kernel's `struct sigaction`, handler first.
    unsafe {
        if call(number::RT_SIGACTION, [signal, 0, place as usize, 8]).is_ok() {
            let before = place.replace(change(*place));
            if before != *place {
                let _ = call(number::RT_SIGACTION, [signal, place as usize, 0, 8]);
            }
        }
    }
}

/// False too if the pointer is not valid.
pub fn is_executable(path: *const c_char) -> bool {
    const X_OK: usize = 1;
    // SAFETY: the kernel only reads the path, as far as it can.
    unsafe { call(number::ACCESS, [path as usize, X_OK]) }.is_ok()
}

pub fn is_readable(path: *const c_char) -> bool {
    const R_OK: usize = 4;
    // SAFETY: the kernel only reads the path, as far as it can.
    unsafe { call(number::ACCESS, [path as usize, R_OK]) }.is_ok()
}

/// Whether the mapped word that holds this address may be written.
pub fn is_writable(address: usize) -> bool {
    const WAKE_OP_PRIVATE: usize = 5 | 128;
    const OR_ZERO: usize = 2 << 28;
    let unused = 0_u32;
    let arguments = [ptr::from_ref(&unused) as usize, WAKE_OP_PRIVATE, 0, 0, address & !3, OR_ZERO];
    // SAFETY: the kernel leaves the word as it is.
    unsafe { call(number::FUTEX, arguments) }.is_ok()
}

/// Returns minus an `errno`, if it returns.
///
/// # Safety
/// As for the C library's function.
pub unsafe fn execve(
    path: *const c_char,
    words: *const *const c_char,
    variables: *const *const c_char,
) -> isize {
    // SAFETY: passed on to the caller.
    unsafe { syscall(number::EXECVE, [path as usize, words as usize, variables as usize, 0, 0, 0]) }
}

/// Whether a descriptor is that of a pipe, even one with a name.
pub fn is_pipe(descriptor: i32) -> bool {
    const MODE: usize = 6;
    let mut status = [0_u32; 36];
    // SAFETY: the array has the size of `struct stat`.
    let _ = unsafe { call(number::FSTAT, [descriptor as usize, status.as_mut_ptr() as usize]) };
    status[MODE] & 0o170_000 == 0o10_000
}

pub fn stack_limit() -> u64 {
    let mut limits = [0_u64; 2];
    // SAFETY: `limits` has the layout of `struct rlimit`.
    let _ = unsafe { call(number::GETRLIMIT, [RLIMIT_STACK, limits.as_mut_ptr() as usize]) };
    limits[0]
}

/// `stack_t`
#[repr(C)]
pub struct Stack {
    pub low: u64,
    flags: i32,
    pub size: u64,
}

/// The calling thread's stack for signal handlers, which is empty if it has none.
pub fn signal_stack() -> Stack {
    let mut stack = Stack { low: 0, flags: 0, size: 0 };
    // SAFETY: `stack` is valid for the write, and nothing is changed.
    let _ = unsafe { call(number::SIGALTSTACK, [0, ptr::from_mut(&mut stack) as usize]) };
    stack
}

/// It is closed when it is dropped.
pub struct Descriptor(pub usize);

impl Descriptor {
    /// Connects to a name in the abstract namespace, if the process `pid` has it. Whoever is at
    /// the other end gets to write the program's code.
    pub fn connect<const N: usize>(name: &[u8; N], pid: u32) -> Result<Self, Errno> {
        const AF_UNIX: usize = 1;
        const STREAM_CLOSED_BY_EXEC: usize = 0x8_0001;
        const TIMEOUTS: [usize; 2] = [20, 21];
        #[repr(C, packed)]
        struct Address<const N: usize>(u16, u8, [u8; N]);
        let (address, patience) = (Address(AF_UNIX as u16, 0, *name), [0, RECHECK_NS / 1000]);
        let mut watchdog = Watchdog::default();
        // SAFETY: these have the layouts of `struct sockaddr_un` and `struct timeval`, and their sizes.
        unsafe {
            let socket = Self(call(number::SOCKET, [AF_UNIX, STREAM_CLOSED_BY_EXEC])?);
            let to = [socket.0, ptr::from_ref(&address) as usize, size_of_val(&address)];
            for option in TIMEOUTS {
                let (value, size) = (patience.as_ptr() as usize, size_of_val(&patience));
                call(number::SETSOCKOPT, [socket.0, SOL_SOCKET, option, value, size])?;
            }
            while matches!(call(number::CONNECT, to), Err(EINTR | EAGAIN)) {
                if watchdog.has_expired(pid) {
                    return Err(ETIMEDOUT);
                }
            }
            if socket.peer()? == pid { Ok(socket) } else { Err(EPIPE) }
        }
    }

    /// The process at the other end of a socket.
    fn peer(&self) -> Result<u32, Errno> {
        const SO_PEERCRED: usize = 17;
        let (mut peer, mut peer_bytes) = ([0_u32; 3], 12_u32);
        let (value, length) = (peer.as_mut_ptr() as usize, ptr::from_mut(&mut peer_bytes) as usize);
        // SAFETY: the array has the layout of `struct ucred`, and that size.
        unsafe { call(number::GETSOCKOPT, [self.0, SOL_SOCKET, SO_PEERCRED, value, length]) }?;
        Ok(peer[0])
    }

    /// Opens what another process has open as `descriptor`.
    pub fn open_others(pid: u32, descriptor: u64, access: usize) -> Result<Self, Errno> {
        const CLOSED_BY_EXEC: usize = 0x8_0000;
        let flags = access | CLOSED_BY_EXEC;
        call_with_path(number::OPEN, format_args!("/proc/{pid}/fd/{descriptor}"), flags).map(Self)
    }

    /// Whether it stays open through an `exec`.
    pub fn set_inherited(&self, is_inherited: bool) {
        const F_SETFD: usize = 2;
        // SAFETY: this value owns the descriptor.
        let _ = unsafe { call(number::FCNTL, [self.0, F_SETFD, (!is_inherited).into()]) };
    }

    fn transfer(&self, number: usize, flags: usize, at: usize, len: usize) -> Result<(), Errno> {
        let (mut done, mut watchdog) = (0, Watchdog::default());
        while done < len {
            // SAFETY: both callers pass a slice that suits the direction.
            match unsafe { call(number, [self.0, at + done, len - done, flags]) } {
                Ok(0) => return Err(EPIPE),
                Ok(count) => done += count,
                Err(EINTR | EAGAIN) if watchdog.has_expired(self.peer()?) => return Err(ETIMEDOUT),
                Err(EINTR | EAGAIN) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn receive(&self, bytes: &mut [u8]) -> Result<(), Errno> {
        self.transfer(number::RECVFROM, 0, bytes.as_mut_ptr() as usize, bytes.len())
    }

    pub fn send(&self, bytes: &[u8]) -> Result<(), Errno> {
        self.transfer(number::SENDTO, MSG_NOSIGNAL, bytes.as_ptr() as usize, bytes.len())
    }

    pub fn map_shared(&self, size: usize) -> Result<usize, Errno> {
        // SAFETY: the kernel chooses an unused address.
        unsafe { call(number::MMAP, [0, size, READ | WRITE, MAP_SHARED, self.0, 0]) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        let _ = unsafe { call(number::CLOSE, [self.0]) };
    }
}

/// Maps writable memory, at `address` if one is given and free. Kernels before 4.17 may map it
/// elsewhere instead of failing.
pub fn map_private(address: Option<usize>, size: usize) -> Result<usize, Errno> {
    let flags = MAP_PRIVATE_ANONYMOUS | address.map_or(0, |_| MAP_FIXED_NOREPLACE);
    // SAFETY: no existing mapping is replaced.
    unsafe { call(number::MMAP, [address.unwrap_or(0), size, READ | WRITE, flags, usize::MAX]) }
}

/// Lends memory that would not fit on a small stack. `None` if there is none.
pub fn with_room<R>(size: usize, action: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
    let address = map_private(None, size).ok()?;
    // SAFETY: the memory is new, and nothing refers to it after the action.
    unsafe {
        let result = action(core::slice::from_raw_parts_mut(address as *mut u8, size));
        unmap(address, size);
        Some(result)
    }
}

/// The table at the address in `place`, which is mapped if there is none yet.
///
/// # Safety
/// All zeros must be a value of the type, and `place` must only be used with that.
#[inline]
pub unsafe fn map_once<T: Sync>(place: &AtomicUsize) -> Option<&'static T> {
    #[cold]
    fn map(place: &AtomicUsize, size: usize) -> Option<usize> {
        let new = map_private(None, size).ok()?;
        let Err(earlier) = place.compare_exchange(0, new, AcqRel, Acquire) else {
            return Some(new);
        };
        // SAFETY: nothing else knows of this mapping.
        unsafe { unmap(new, size) };
        Some(earlier)
    }
    let address =
        Some(place.load(Acquire)).filter(|&it| it != 0).or_else(|| map(place, size_of::<T>()))?;
    // SAFETY: it is never unmapped, and the rest is passed on to the caller.
    Some(unsafe { &*(address as *const T) })
}

/// Maps `size` bytes that lie `offset` into the file whose start is shared at `start`. This needs
/// no descriptor: `mremap` from a length of zero makes a second view, whose front is then dropped.
pub fn map_further(start: usize, offset: usize, size: usize) -> Result<usize, Errno> {
    // SAFETY: the first view stays as it is, and nothing else knows of the second.
    unsafe {
        let view = call(number::MREMAP, [start, 0, offset + size, MREMAP_MAYMOVE])?;
        unmap(view, offset);
        Ok(view + offset)
    }
}

/// # Safety
/// Nothing may use the memory afterwards.
pub unsafe fn unmap(address: usize, size: usize) {
    // SAFETY: passed on to the caller.
    let _ = unsafe { call(number::MUNMAP, [address, size]) };
}

/// # Safety
/// The memory must keep every permission that its users rely on.
pub unsafe fn protect(address: usize, size: usize, permissions: usize) -> Result<(), Errno> {
    // SAFETY: passed on to the caller.
    unsafe { call(number::MPROTECT, [address, size, permissions]) }.map(drop)
}

/// Takes the write faults of a range in one go, where the kernel can.
pub fn prefault(address: usize, size: usize) {
    // SAFETY: this changes no contents.
    let _ = unsafe { call(number::MADVISE, [address, size, MADV_POPULATE_WRITE]) };
}

/// # Safety
/// All zeros must be valid contents for the memory.
pub unsafe fn wipe_on_fork(address: usize, size: usize) -> Result<(), Errno> {
    // SAFETY: passed on to the caller.
    unsafe { call(number::MADVISE, [address, size, MADV_WIPEONFORK]) }.map(drop)
}

/// Waits while `word` is `value`, for at most `timeout_ns` (under a second).
pub fn futex_wait(word: &AtomicU32, value: u32, timeout_ns: u64) {
    let timeout = [0, timeout_ns];
    let arguments = [word.as_ptr() as usize, FUTEX_WAIT, value as usize, timeout.as_ptr() as usize];
    // SAFETY: both pointers are valid, and `timeout` has the layout of `struct timespec`.
    let _ = unsafe { call(number::FUTEX, arguments) };
}

pub fn futex_wake(word: &AtomicU32) {
    // SAFETY: the pointer is valid.
    let _ = unsafe { call(number::FUTEX, [word.as_ptr() as usize, FUTEX_WAKE, 1]) };
}

/// Holds back every signal while it lives.
pub struct SignalsBlocked {
    before: u64,
}

fn change_signal_mask(how: usize, mask: u64) -> u64 {
    let mut before = 0_u64;
    let (mask, out) = (ptr::from_ref(&mask) as usize, ptr::from_mut(&mut before) as usize);
    // SAFETY: both pointers are to signal sets of the stated size.
    let _ = unsafe { call(number::RT_SIGPROCMASK, [how, mask, out, 8]) };
    before
}

impl SignalsBlocked {
    pub fn new() -> Self {
        Self { before: change_signal_mask(SIG_BLOCK, u64::MAX) }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        change_signal_mask(SIG_SETMASK, self.before);
    }
}

/// The C library's `clock_gettime`.
pub type ClockFunction = unsafe extern "C" fn(i32, *mut [u64; 2]) -> i32;

/// `CLOCK_MONOTONIC`, through `function` or else by system call.
pub fn monotonic_ns(function: Option<ClockFunction>) -> u64 {
    let mut time = [0_u64; 2];
    // SAFETY: `time` has the layout of `struct timespec`.
    unsafe {
        match function {
            Some(function) => _ = function(CLOCK_MONOTONIC as i32, &mut time),
            None => _ = call(number::CLOCK_GETTIME, [CLOCK_MONOTONIC, time.as_mut_ptr() as usize]),
        }
    }
    time[0].wrapping_mul(1_000_000_000).wrapping_add(time[1])
}
