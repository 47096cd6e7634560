//! The descriptor of an event, in a process whose code may close it and use its number again.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use perf_event::Counter;

/// Far above what most programs open, yet low enough to keep the kernel's table small.
const PREFERRED_NUMBER: u64 = 2048;
const PERF_EVENT_IOC_ID: libc::c_ulong = 0x8008_2407;

pub struct Descriptor {
    number: RawFd,
    id: u64,
}

impl Descriptor {
    /// A copy with a high number, which the program's own files will not get by chance.
    pub fn out_of_the_way(counter: &Counter) -> io::Result<Self> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is valid, and the copy belongs to the result.
        let number = unsafe {
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
            let lowest = PREFERRED_NUMBER.min(limit.rlim_cur / 2) as libc::c_int;
            libc::fcntl(counter.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest)
        };
        match number {
            0.. => Ok(Self { number, id: counter.id() }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The program may have closed it, so whoever reads must check the [`Descriptor::id`] in the answer.
    pub fn borrow(&self) -> BorrowedFd<'_> {
        // SAFETY: this value owns the number, and a read of one that was closed only fails.
        unsafe { BorrowedFd::borrow_raw(self.number) }
    }

    pub fn id(&self) -> u64 {
        self.id
    }
}

/// The id of the perf event that has this descriptor, if one does.
pub fn event_id(number: RawFd) -> Option<u64> {
    let mut id = 0_u64;
    // SAFETY: the pointer is valid, and other files refuse the request.
    (unsafe { libc::ioctl(number, PERF_EVENT_IOC_ID, &mut id) } == 0).then_some(id)
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if event_id(self.number) == Some(self.id) {
            // SAFETY: it is still the event. The C library's `close` would act on a pending
            // `pthread_cancel`.
            unsafe { libc::syscall(libc::SYS_close, self.number) };
        }
    }
}
