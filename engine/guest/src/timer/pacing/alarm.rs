//! A perf event that signals a thread for each period that it runs outside the kernel.
//!
//! Unlike a timer on CPU time, it does not wait for the kernel's tick. A mapping keeps it alive, so
//! no descriptor stays open, and neither a `fork` nor an `exec` takes it along.

use core::ffi::c_int;

use super::super::libc::{self, SignalInfo};

const PAGE: usize = 4096;
const POLL_IN: c_int = 1;

#[derive(Clone, Copy)]
pub struct Alarm {
    mapping: usize,
    /// The descriptor that it had, which its signals still name.
    descriptor: c_int,
}

impl Alarm {
    /// For the calling thread. The error is an `errno`.
    pub fn start(period_ns: u64, signal: c_int) -> Result<Self, c_int> {
        const SOFTWARE_AND_SIZE: u64 = 1 | 64 << 32;
        const TASK_CLOCK: u64 = 1;
        const WITHOUT_KERNEL_AND_HYPERVISOR: u64 = 3 << 5;
        const CLOSED_BY_EXEC: usize = 8;
        const F_SETFL: usize = 4;
        const F_SETSIG: usize = 10;
        const F_SETOWN_EX: usize = 15;
        const O_ASYNC: usize = 0x2000;
        let attributes =
            [SOFTWARE_AND_SIZE, TASK_CLOCK, period_ns, 0, 0, WITHOUT_KERNEL_AND_HYPERVISOR, 0, 0];
        let (owner, zero, none) = ([0, libc::ids().1], 0_usize, -1_isize);
        let checked = |result| if result == -1 { Err(libc::errno()) } else { Ok(result as usize) };
        // SAFETY: these have the layouts of `struct perf_event_attr` and `struct f_owner_ex`.
        unsafe {
            let file = checked(libc::syscall(
                libc::PERF_EVENT_OPEN,
                &attributes,
                zero,
                none,
                none,
                CLOSED_BY_EXEC,
            ))?;
            let mapping = checked(libc::syscall(libc::FCNTL, file, F_SETSIG, signal as usize))
                .and_then(|_| checked(libc::syscall(libc::FCNTL, file, F_SETOWN_EX, &owner)))
                .and_then(|_| checked(libc::syscall(libc::FCNTL, file, F_SETFL, O_ASYNC)))
                .and_then(|_| {
                    let (access, shared) = (libc::READ_WRITE, libc::MAP_SHARED);
                    checked(libc::syscall(libc::MMAP, zero, PAGE, access, shared, file, zero))
                });
            libc::syscall(libc::CLOSE, file);
            mapping.map(|mapping| Self { mapping, descriptor: file as c_int })
        }
    }

    /// `own` is the thread's, which it may have stopped just now or not have stored yet.
    pub fn has_sent(own: Option<Self>, info: &SignalInfo) -> bool {
        info.code == POLL_IN && own.is_none_or(|own| own.descriptor == info.value as c_int)
    }

    /// # Safety
    /// It must have been started in this process, and not stopped yet.
    pub unsafe fn stop(self) {
        // SAFETY: passed on to the caller.
        unsafe { libc::syscall(libc::MUNMAP, self.mapping, PAGE) };
    }
}
