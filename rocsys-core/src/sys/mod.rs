//! The system calls behind the components.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
pub mod cpu;
pub mod files;
pub mod fork;
pub mod perf_page;

use std::io;
use std::mem::MaybeUninit;

#[inline]
fn check(result: i64) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

#[inline]
pub fn clock_ns(clock: libc::clockid_t) -> io::Result<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid for the write.
    check(unsafe { libc::clock_gettime(clock, &mut time) }.into())?;
    Ok(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub fn page_bytes() -> u64 {
    // SAFETY: it only returns a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub struct Usage {
    pub user_ns: u64,
    pub system_ns: u64,
    /// Of the whole process, even when a thread asks.
    pub peak_bytes: u64,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub blocks_in: u64,
    pub blocks_out: u64,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
}

impl Usage {
    pub fn of_thread() -> io::Result<Self> {
        Self::of(libc::RUSAGE_THREAD)
    }

    pub fn of_process() -> io::Result<Self> {
        Self::of(libc::RUSAGE_SELF)
    }

    fn of(who: i32) -> io::Result<Self> {
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: the pointer is valid for the write, and any integers are a valid `rusage`.
        let usage = unsafe {
            check(libc::getrusage(who, usage.as_mut_ptr()).into())?;
            usage.assume_init()
        };
        let ns =
            |time: libc::timeval| (time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64) * 1000;
        Ok(Self {
            user_ns: ns(usage.ru_utime),
            system_ns: ns(usage.ru_stime),
            peak_bytes: usage.ru_maxrss as u64 * 1024,
            minor_faults: usage.ru_minflt as u64,
            major_faults: usage.ru_majflt as u64,
            blocks_in: usage.ru_inblock as u64,
            blocks_out: usage.ru_oublock as u64,
            voluntary_switches: usage.ru_nvcsw as u64,
            involuntary_switches: usage.ru_nivcsw as u64,
        })
    }
}

/// Runs a library's function for a [`Reader`](crate::component::Reader), whose system calls would
/// otherwise act on a pending `pthread_cancel` where the program expects none.
pub fn without_cancellation<T>(action: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: i32, before: *mut i32) -> i32;
    }
    const DISABLE: i32 = 1;
    let mut state = 0;
    // SAFETY: the pointer is valid.
    unsafe { pthread_setcancelstate(DISABLE, &mut state) };
    let result = action();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(state, &mut state) };
    result
}
