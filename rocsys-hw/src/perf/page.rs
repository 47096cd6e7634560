//! The page through which a thread reads its own counter with no system call.
//!
//! perf-event2's reader of it maps a second page for each event, and needs to keep the descriptor.

use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, fence};

use super::cpu;

/// The start of `struct perf_event_mmap_page`.
#[repr(C)]
#[derive(Default)]
struct Header {
    versions: [u32; 2],
    lock: AtomicU32,
    /// One more than the number of the counter, or 0 while the event has none.
    index: AtomicU32,
    offset: AtomicU64,
    time_enabled: AtomicU64,
    time_running: AtomicU64,
    capabilities: AtomicU64,
    pmc_width: AtomicU16,
}

const CAP_USER_RDPMC: u64 = 1 << 2;

impl Header {
    #[inline]
    fn read(&self, mut rdpmc: impl FnMut(u32) -> u64) -> Option<(u64, u64)> {
        loop {
            let sequence = self.lock.load(Acquire);
            let is_allowed = self.capabilities.load(Relaxed) & CAP_USER_RDPMC != 0;
            let counter = self.index.load(Relaxed).checked_sub(1).filter(|_| is_allowed)?;
            let unused_bits = 64_u32.wrapping_sub(self.pmc_width.load(Relaxed).into());
            let signed =
                (rdpmc(counter).wrapping_shl(unused_bits) as i64).wrapping_shr(unused_bits);
            let count = self.offset.load(Relaxed).wrapping_add_signed(signed);
            let missed_ns =
                self.time_enabled.load(Relaxed).wrapping_sub(self.time_running.load(Relaxed));
            fence(Acquire);
            if self.lock.load(Relaxed) == sequence {
                return Some((count, missed_ns));
            }
        }
    }
}

/// It keeps its event alive. It stays on the thread that the event counts.
pub struct Page(NonNull<Header>);

impl Page {
    /// `None` past the limit on locked memory.
    pub fn map(event: &impl AsRawFd) -> Option<Self> {
        let (size, descriptor) = (size_of::<Header>(), event.as_raw_fd());
        // SAFETY: the kernel chooses an unused address.
        let page = unsafe {
            libc::mmap(ptr::null_mut(), size, libc::PROT_READ, libc::MAP_SHARED, descriptor, 0)
        };
        NonNull::new(page.cast()).filter(|_| page != libc::MAP_FAILED).map(Self)
    }

    /// Changes each time that the thread is scheduled in.
    #[inline]
    pub fn sequence(&self) -> u32 {
        // SAFETY: the page is mapped while this value lives.
        unsafe { self.0.as_ref() }.lock.load(SeqCst)
    }

    /// Whether the event waits for its turn on a counter.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        // SAFETY: the page is mapped while this value lives.
        let header = unsafe { self.0.as_ref() };
        header.capabilities.load(Relaxed) & CAP_USER_RDPMC != 0 && header.index.load(Relaxed) == 0
    }

    /// The count, and for how long the event has had no counter. `None` if it has none now, or the
    /// kernel does not allow reading it.
    #[inline]
    pub fn read(&self) -> Option<(u64, u64)> {
        // SAFETY: it is called when the page has just said that it is allowed, and for this counter.
        let rdpmc = |counter| unsafe { cpu::read_counter(counter) };
        // SAFETY: the page is mapped while this value lives.
        unsafe { self.0.as_ref() }.read(rdpmc)
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Header>()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the kernel leaves it: the counter starts below zero, and the offset makes up for that.
    fn header() -> Header {
        Header {
            index: 3.into(),
            offset: 1_500.into(),
            time_enabled: 90.into(),
            time_running: 70.into(),
            capabilities: CAP_USER_RDPMC.into(),
            pmc_width: 48.into(),
            ..Header::default()
        }
    }

    #[test]
    fn extends_the_sign_and_reads_again_after_the_kernel_has_written() {
        let header = header();
        let mut readings = [7, (1 << 48) - 400].into_iter();
        let rdpmc = |counter| {
            assert_eq!(counter, 2);
            header.lock.store(2, Relaxed);
            readings.next().unwrap()
        };
        assert_eq!(header.read(rdpmc), Some((1_100, 20)));
    }

    #[test]
    fn never_runs_the_instruction_without_leave_or_without_a_counter() {
        for header in
            [Header { capabilities: 0.into(), ..header() }, Header { index: 0.into(), ..header() }]
        {
            assert_eq!(header.read(|_| panic!()), None);
        }
    }
}
