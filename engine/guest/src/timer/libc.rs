//! What the timer needs of the C library and the kernel, on x86-64.

use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use core::marker::PhantomData;
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

pub const OPEN: c_long = 2;
pub const CLOSE: c_long = 3;
pub const STAT: c_long = 4;
pub const LSEEK: c_long = 8;
pub const MMAP: c_long = 9;
pub const MPROTECT: c_long = 10;
pub const MUNMAP: c_long = 11;
pub const RT_SIGPROCMASK: c_long = 14;
const NANOSLEEP: c_long = 35;
const GETPID: c_long = 39;
pub const FCNTL: c_long = 72;
pub const READLINK: c_long = 89;
pub const GETRLIMIT: c_long = 97;
const GETRUSAGE: c_long = 98;
const GETTID: c_long = 186;
const FUTEX: isize = 202;
pub const TIMER_CREATE: c_long = 222;
pub const TIMER_SETTIME: c_long = 223;
pub const TIMER_DELETE: c_long = 226;
const CLOCK_GETTIME: c_long = 228;
pub const PERF_EVENT_OPEN: c_long = 298;
const PROCESS_VM_READV: c_long = 310;

const THREAD_CPU_CLOCK: usize = 3;
/// `O_RDWR | O_CLOEXEC`
pub const READ_WRITE_FILE: usize = 0x8_0002;
/// `PROT_READ | PROT_WRITE`
pub const READ_WRITE: usize = 3;
pub const MAP_SHARED: usize = 1;
/// `MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE`
const MAP_FRESH: usize = 0x4022;

/// `sigset_t`
pub type SignalSet = [u64; 16];

/// `struct sigaction`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub mask: SignalSet,
    pub flags: c_uint,
    pub restorer: usize,
}

/// The start of `siginfo_t`, for the signal of a timer.
#[repr(C)]
pub struct SignalInfo {
    number_and_errno: [c_int; 2],
    pub code: c_int,
    padding: c_int,
    pub timer: c_int,
    pub overruns: c_uint,
    pub value: usize,
}

/// The start of `ucontext_t`.
#[repr(C)]
pub struct Context {
    before: [u64; 5],
    registers: [u64; 17],
    flags: u64,
    between: [u64; 14],
    /// The signals that were blocked.
    pub mask: u64,
}

impl Context {
    pub const FRAME_POINTER: usize = 6;
    pub const STACK_POINTER: usize = 7;
    pub const NEXT_INSTRUCTION: usize = 16;

    /// In the order of their DWARF numbers.
    pub fn registers(&self) -> [u64; 17] {
        [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16]
            .map(|place| self.registers[place])
    }

    /// `syscall` leaves the address after it in `rcx`, and the flags in `r11`.
    pub fn follows_system_call(&self) -> bool {
        let [_, _, _, r11, .., rcx, _, rip] = self.registers;
        rcx == rip && r11 == self.flags
    }

    /// Whether an instruction was begun and will be run again, as after a page fault.
    pub fn resumes_instruction(&self) -> bool {
        const RESUME_FLAG: u64 = 1 << 16;
        self.flags & RESUME_FLAG != 0
    }
}

/// Those that an unwinder needs of the calling function, in the order of their DWARF numbers.
#[inline(always)]
pub fn own_registers() -> [u64; 17] {
    let mut registers = [0; 17];
    // SAFETY: this only writes to the array.
    unsafe {
        core::arch::asm!(
            "mov [rdi + 8 * 3], rbx",
            "mov [rdi + 8 * 6], rbp",
            "mov [rdi + 8 * 7], rsp",
            "mov [rdi + 8 * 12], r12",
            "mov [rdi + 8 * 13], r13",
            "mov [rdi + 8 * 14], r14",
            "mov [rdi + 8 * 15], r15",
            "2: lea rax, [rip + 2b]",
            "mov [rdi + 8 * 16], rax",
            in("rdi") registers.as_mut_ptr(),
            out("rax") _,
            options(nostack, preserves_flags),
        );
    }
    registers
}

unsafe extern "C" {
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub safe fn abort() -> !;
    pub safe fn malloc(size: usize) -> *mut c_void;
    pub fn free(memory: *mut c_void);
    pub safe fn pthread_self() -> usize;
    safe fn __errno_location() -> *mut c_int;
    fn dlopen(name: *const c_char, flags: c_int) -> Option<ptr::NonNull<c_void>>;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> usize;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> usize;
}

/// What the C library's `syscall` does, for the wrapper that takes its place.
///
/// # Safety
/// The arguments must be right for that system call.
pub unsafe fn system_call(number: isize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: passed on to the caller, and the thread's `errno` is always there.
    unsafe {
        core::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
        let error @ -4095..0 = result else { return result };
        *__errno_location() = -error as c_int;
    }
    -1
}

pub fn errno() -> c_int {
    // SAFETY: the thread's `errno` is always there.
    unsafe { *__errno_location() }
}

/// For a constant, whose text ends with its only null byte.
pub const fn c_string(text: &'static str) -> &'static CStr {
    let Ok(text) = CStr::from_bytes_with_nul(text.as_bytes()) else { panic!("it is no C string") };
    text
}

/// The definition that follows this library's, of a function or a variable of type `T`. Looking
/// one up leaves the library loadable with any version of the C library.
pub struct Next<T> {
    name: &'static CStr,
    version: Option<&'static CStr>,
    address: AtomicUsize,
    kind: PhantomData<fn() -> T>,
}

impl<T: Copy> Next<T> {
    pub const fn new(name: &'static CStr) -> Self {
        Self::of_version(name, None)
    }

    pub const fn of_version(name: &'static CStr, version: Option<&'static CStr>) -> Self {
        assert!(size_of::<T>() == size_of::<usize>());
        Self { name, version, address: AtomicUsize::new(0), kind: PhantomData }
    }

    /// The first call is not safe in a signal handler.
    pub fn get(&self) -> Option<T> {
        const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);
        const RTLD_LAZY: c_int = 1;
        if self.address.load(Relaxed) == 0 {
            // SAFETY: both are C strings.
            let found = unsafe {
                match self.version {
                    Some(version) => dlvsym(RTLD_NEXT, self.name.as_ptr(), version.as_ptr()),
                    None => match dlsym(RTLD_NEXT, self.name.as_ptr()) {
                        // Before glibc 2.34 the program may lack it, or have it only in a plug-in.
                        0 => dlopen(c"libpthread.so.0".as_ptr(), RTLD_LAZY)
                            .map_or(0, |library| dlsym(library.as_ptr(), self.name.as_ptr())),
                        found => found,
                    },
                }
            };
            self.address.store(found, Relaxed);
        }
        let address = self.address.load(Relaxed);
        // SAFETY: each is declared with the type of a pointer to what it names.
        (address != 0).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}

/// Puts `errno` back as it was when it is dropped.
pub struct KeptErrno(c_int);

impl KeptErrno {
    pub fn new() -> Self {
        Self(errno())
    }
}

impl Drop for KeptErrno {
    fn drop(&mut self) {
        // SAFETY: the thread's `errno` is always there.
        unsafe { *__errno_location() = self.0 };
    }
}

/// Those of the process and of the thread.
pub fn ids() -> (u32, u32) {
    // SAFETY: the calls take no arguments.
    unsafe { (syscall(GETPID) as u32, syscall(GETTID) as u32) }
}

/// Those of the calling thread so far.
pub fn page_faults() -> u64 {
    const RUSAGE_THREAD: usize = 1;
    let mut usage = [0_u64; 18];
    // SAFETY: `usage` has the size of `struct rusage`.
    unsafe { syscall(GETRUSAGE, RUSAGE_THREAD, &mut usage) };
    usage[8].wrapping_add(usage[9])
}

/// The address of zeroed memory, which takes room only as it is used.
pub fn map_fresh(bytes: usize) -> Option<usize> {
    // SAFETY: a new mapping replaces nothing.
    let address =
        unsafe { syscall(MMAP, 0_usize, bytes, READ_WRITE, MAP_FRESH, -1_isize, 0_usize) };
    usize::try_from(address).ok()
}

/// Copies up to the first page that is not mapped. Returns how many words that were.
pub fn read_own_memory(address: u64, copy: &[AtomicU64]) -> usize {
    let bytes = size_of_val(copy);
    let (to, from) = ([copy.as_ptr() as usize, bytes], [address as usize, bytes]);
    // SAFETY: both have the layout of `struct iovec`, and atomics may be written at any time.
    let copied = unsafe {
        syscall(PROCESS_VM_READV, ids().1 as usize, &to, 1_usize, &from, 1_usize, 0_usize)
    };
    usize::try_from(copied).map_or(0, |bytes| bytes / 8)
}

/// Sleeps while `word` is `value`, for less than a second.
pub fn futex_wait(word: &AtomicU32, value: u32, nanoseconds: u64) {
    const WAIT: usize = 0;
    let timeout = [0, nanoseconds];
    let arguments = [word.as_ptr() as usize, WAIT, value as usize, timeout.as_ptr() as usize, 0, 0];
    // SAFETY: the array has the layout of `struct timespec`.
    unsafe { system_call(FUTEX, arguments) };
}

pub fn futex_wake(word: &AtomicU32) {
    const WAKE: usize = 1;
    // SAFETY: the pointer is valid.
    unsafe { system_call(FUTEX, [word.as_ptr() as usize, WAKE, 1, 0, 0, 0]) };
}

const CLOCK_MONOTONIC: usize = 1;

fn nanoseconds(read: impl FnOnce(&mut [u64; 2])) -> u64 {
    let mut time = [0; 2];
    read(&mut time);
    time[0].wrapping_mul(1_000_000_000).wrapping_add(time[1])
}

fn clock_ns(clock: usize) -> u64 {
    // SAFETY: `time` has the layout of `struct timespec`.
    nanoseconds(|time| _ = unsafe { syscall(CLOCK_GETTIME, clock, time.as_mut_ptr()) })
}

/// By system call, since the program may have replaced the C library's clock.
pub fn monotonic_ns() -> u64 {
    clock_ns(CLOCK_MONOTONIC)
}

pub fn thread_cpu_ns() -> u64 {
    clock_ns(THREAD_CPU_CLOCK)
}

/// Asking for its version passes over replacements. The first call is not safe in a signal handler.
pub fn fast_monotonic_ns() -> u64 {
    static REAL: Next<unsafe extern "C" fn(usize, *mut [u64; 2]) -> c_int> =
        Next::of_version(c"clock_gettime", Some(c"GLIBC_2.17"));
    let Some(real) = REAL.get() else { return monotonic_ns() };
    // SAFETY: `time` has the layout of `struct timespec`.
    nanoseconds(|time| _ = unsafe { real(CLOCK_MONOTONIC, time) })
}

/// For less than a second. Unlike the C library's sleeps, it is no point of cancellation.
pub fn sleep(nanoseconds: u64) {
    // SAFETY: the array has the layout of `struct timespec`.
    unsafe { syscall(NANOSLEEP, &[0, nanoseconds], 0_usize) };
}
