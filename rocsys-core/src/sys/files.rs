//! Reads that the measured program does not notice.
//!
//! They keep no descriptor, allocate nothing, and do not count in `read_char`. They are raw system
//! calls, because the C library's wrappers would act on a pending `pthread_cancel`.

use std::cell::Cell;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use super::check;

thread_local! {
    static OWN_BYTES: Cell<u64> = const { Cell::new(0) };
    /// Whether anything on this thread has asked for the bytes that it read.
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
}

/// `read`, for a [`Reader`](crate::component::Reader): the bytes do not count in `read_char`.
#[inline]
pub fn read_uncounted(descriptor: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the buffer is valid for its length.
    let count = check(unsafe {
        libc::syscall(libc::SYS_read, descriptor.as_raw_fd(), buffer.as_mut_ptr(), buffer.len())
    })?;
    OWN_BYTES.set(OWN_BYTES.get() + count as u64);
    Ok(count)
}

/// Runs a library's function for a [`Reader`](crate::component::Reader), and keeps whatever it
/// reads out of `read_char`.
pub fn leave_out_reads<T>(function: impl FnOnce() -> T) -> T {
    let before = IS_WATCHED.get().then(Transfers::of_thread);
    let result = function();
    if let Some(Ok(before)) = before
        && let Ok(after) = Transfers::of_thread()
    {
        OWN_BYTES.set(OWN_BYTES.get() + after.read.wrapping_sub(before.read));
    }
    result
}

/// The whole of a file that is shorter than `buffer`.
pub fn read<'a>(path: &CStr, buffer: &'a mut [u8]) -> io::Result<&'a str> {
    const FLAGS: i32 = libc::O_RDONLY | libc::O_CLOEXEC;
    // SAFETY: the path is a C string.
    let opened = unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), FLAGS) };
    let (descriptor, mut length) = (check(opened)? as RawFd, 0);
    // SAFETY: it stays open until the end of this function.
    let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
    let result = loop {
        match read_uncounted(borrowed, &mut buffer[length..]) {
            Ok(0) if length == buffer.len() => break Err(io::ErrorKind::FileTooLarge.into()),
            Ok(0) => break Ok(()),
            Ok(count) => length += count,
            Err(error) => break Err(error),
        }
    };
    // SAFETY: it was opened above.
    unsafe { libc::syscall(libc::SYS_close, descriptor) };
    result.and(str::from_utf8(&buffer[..length]).map_err(|_| io::ErrorKind::InvalidData.into()))
}

/// The word with this index, as a number.
pub fn number(text: &str, index: usize) -> io::Result<u64> {
    let word = text.split_ascii_whitespace().nth(index);
    word.and_then(|word| word.parse().ok()).ok_or(io::ErrorKind::InvalidData.into())
}

/// The bytes that a thread has moved.
pub struct Transfers {
    pub read: u64,
    pub written: u64,
    pub from_storage: u64,
    pub to_storage: u64,
}

impl Transfers {
    pub const PATH: &CStr = c"/proc/thread-self/io";

    pub fn of_thread() -> io::Result<Self> {
        IS_WATCHED.set(true);
        // The file's figures are from before it is read.
        let own = OWN_BYTES.get();
        let mut buffer = [0; 320];
        let text = read(Self::PATH, &mut buffer)?;
        let line = |index: usize| number(text, 2 * index + 1);
        Ok(Self {
            read: line(0)?.wrapping_sub(own),
            written: line(1)?,
            from_storage: line(4)?,
            to_storage: line(5)?,
        })
    }
}
