//! The system calls that `std` and `nix` do not wrap.

use std::arch::asm;
use std::arch::x86_64::CpuidResult;
use std::ffi::CString;
use std::fs::File;
use std::marker::PhantomData;
use std::ops::Deref;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;
use std::{io, ptr};

use memmap2::{Mmap, MmapOptions, MmapRaw};
use nix::time::{ClockId, clock_gettime};
use rocsys_abi::orders::Log;
use rocsys_abi::ring::{Control, Ring};
use rocsys_abi::timer::Mailbox;

fn clock_ns(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

pub fn monotonic_ns() -> u64 {
    clock_ns(ClockId::CLOCK_MONOTONIC)
}

pub fn thread_cpu_ns() -> u64 {
    clock_ns(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

pub fn process_cpu_ns() -> u64 {
    clock_ns(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

#[inline]
pub fn read_tsc() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_mm_lfence() };
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Asks for the memory some way after `item`, in time for it to come from another processor's cache.
#[inline]
pub fn prefetch_after<T>(item: &T) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    const DISTANCE: usize = 2048;
    // SAFETY: it is only a hint, so the address need not be valid.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(ptr::from_ref(item).wrapping_byte_add(DISTANCE).cast()) }
}

/// Drops the lines that hold `items` from every cache, if the CPU can do that quickly.
pub fn evict<'a, T: 'a>(items: impl Iterator<Item = &'a T>) {
    const CLFLUSHOPT: u32 = 1 << 23;
    static IS_QUICK: LazyLock<bool> = LazyLock::new(|| cpuid(7).ebx & CLFLUSHOPT != 0);
    if !*IS_QUICK {
        return;
    }
    for item in items {
        // SAFETY: the processor has the instruction, which changes no contents.
        unsafe {
            asm!("clflushopt [{}]", in(reg) item, options(nostack, preserves_flags, readonly))
        };
    }
}

/// All zeros for a leaf that the CPU lacks.
#[allow(unused_unsafe, reason = "it is unsafe in older versions of Rust")]
pub fn cpuid(leaf: u32) -> CpuidResult {
    const EXTENDED: u32 = 1 << 31;
    // SAFETY: every x86-64 processor has the instruction.
    let query = |leaf| unsafe { std::arch::x86_64::__cpuid_count(leaf, 0) };
    match query(leaf & EXTENDED).eax >= leaf {
        true => query(leaf),
        false => CpuidResult { eax: 0, ebx: 0, ecx: 0, edx: 0 },
    }
}

/// Waits while `word` is `value`, for at most `timeout` (under a second).
pub fn futex_wait(word: &AtomicU32, value: u32, timeout: Duration) {
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: both pointers are valid.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &timeout) };
}

pub fn futex_wake(word: &AtomicU32) {
    // SAFETY: the pointer is valid.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Ends the collector's sleep.
pub fn ring_doorbell(control: &Control) {
    control.doorbell.fetch_add(1, SeqCst);
    futex_wake(&control.doorbell);
}

/// A descriptor that becomes readable when the process has ended.
pub fn open_process(pid: u32) -> io::Result<OwnedFd> {
    // SAFETY: the call touches no memory, and the new descriptor has no other owner.
    unsafe {
        let descriptor = nix::errno::Errno::result(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
        Ok(OwnedFd::from_raw_fd(descriptor as i32))
    }
}

pub fn thread_is_gone(pid: u32, tid: u32) -> bool {
    // SAFETY: signal 0 is not sent; the call only looks the thread up.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) };
    result != 0 && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

/// From now on the calling thread runs only on CPUs that nothing else wants. For work
/// beside the profiled program.
pub fn yield_to_all_other_threads() {
    // SAFETY: the parameters are valid for this policy.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_IDLE, &libc::sched_param { sched_priority: 0 })
    };
}

/// From Linux 6.12, a thread that asks for short turns gets its CPU sooner when it wakes.
pub fn ask_for_short_turns() {
    const TURN_NS: u64 = 200_000;
    const KEEP_POLICY: u64 = 0x08;
    // SAFETY: zeros are a valid `sched_attr`, which is passed with its size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        attributes.size = size_of_val(&attributes) as u32;
        attributes.sched_nice = libc::getpriority(libc::PRIO_PROCESS, 0);
        (attributes.sched_flags, attributes.sched_runtime) = (KEEP_POLICY, TURN_NS);
        libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
    }
}

pub fn has_file_capabilities(path: &Path) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: both are C strings, and a size of 0 asks only for the length.
    unsafe {
        libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), ptr::null_mut(), 0) > 0
    }
}

/// Maps a program or library for reading.
pub fn map_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: it is a file that the program itself runs from, so nobody writes it meanwhile.
    // Linkers and package managers replace such files, which leaves the mapping as it was.
    unsafe { Mmap::map(file) }
}

/// Types that consist of atomic integers, so that another process may write anything into them.
pub trait Shareable: Sync + sealed::Sealed {}
impl Shareable for Control {}
impl Shareable for Ring {}
impl Shareable for Log {}
impl Shareable for Mailbox {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Control {}
    impl Sealed for super::Ring {}
    impl Sealed for super::Log {}
    impl Sealed for super::Mailbox {}
}

/// A `T` in memory that is shared with the program.
pub struct Shared<T> {
    map: MmapRaw,
    kind: PhantomData<T>,
}

impl<T: Shareable> Shared<T> {
    /// `offset` is a multiple of the page size, and `file` is sealed against shrinking.
    pub fn map(file: &File, offset: u64) -> io::Result<Self> {
        let map = MmapOptions::new().offset(offset).len(size_of::<T>()).map_raw(file)?;
        Ok(Self { map, kind: PhantomData })
    }
}

impl<T: Shareable> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the mapping is aligned and large enough, and any contents are a valid `T`.
        unsafe { &*self.map.as_ptr().cast() }
    }
}

/// Words in memory that is shared with the program.
pub struct SharedWords(MmapRaw);

impl SharedWords {
    /// As for [`Shared::map`].
    pub fn map(file: &File, offset: u64, bytes: usize) -> io::Result<Self> {
        MmapOptions::new().offset(offset).len(bytes).map_raw(file).map(Self)
    }

    pub fn get(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned and that long, and any contents are valid.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}

/// The version of the C library that this process has.
pub fn glibc_version() -> std::borrow::Cow<'static, str> {
    // SAFETY: it returns a constant C string.
    unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy()
}
