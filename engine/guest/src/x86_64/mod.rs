//! Everything that depends on the instruction set.

pub mod allocator;
mod cfi;
mod counters;
pub mod hooks;
#[cfg(guest_image)]
mod memory;
pub mod probe;
mod rseq;
pub mod thunks;
pub mod trampolines;
pub mod unwinding;
mod vectors;

use core::arch::asm;
use core::ffi::CStr;

pub use cfi::StubTables;
pub use counters::counters_offset;
pub use hooks::{divert_empty_function, divert_execve, swap_code};
pub use probe::{copy_routine, routine_address};
pub use rseq::{RseqArea, enable_rseq, locate_rseq, try_commit, try_commit_many};
pub use thunks::{Frame, THUNKS, forward, is_forwarding, thunk};
pub use trampolines::{HANDLERS, SignalContext};
pub use vectors::{VectorArea, has_wide_vectors};

/// The version of the functions that glibc has always had on this processor.
pub const FIRST_GLIBC: &CStr = c"GLIBC_2.2.5";

/// The relocations that store a symbol's address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// The opcode of a jump that reaches 2 GiB.
pub const JUMP: u8 = 0xe9;
/// What seccomp calls this processor.
pub const AUDIT_ARCH: u32 = 0xc000_003e;

pub mod number {
    pub const READ: usize = 0;
    pub const WRITE: usize = 1;
    pub const OPEN: usize = 2;
    pub const CLOSE: usize = 3;
    pub const FSTAT: usize = 5;
    pub const MMAP: usize = 9;
    pub const MPROTECT: usize = 10;
    pub const MUNMAP: usize = 11;
    pub const RT_SIGACTION: usize = 13;
    pub const RT_SIGPROCMASK: usize = 14;
    pub const ACCESS: usize = 21;
    pub const SCHED_YIELD: usize = 24;
    pub const MREMAP: usize = 25;
    pub const MADVISE: usize = 28;
    pub const GETPID: usize = 39;
    pub const SOCKET: usize = 41;
    pub const CONNECT: usize = 42;
    pub const SENDTO: usize = 44;
    pub const RECVFROM: usize = 45;
    pub const SETSOCKOPT: usize = 54;
    pub const GETSOCKOPT: usize = 55;
    pub const EXECVE: usize = 59;
    pub const FCNTL: usize = 72;
    pub const READLINK: usize = 89;
    pub const GETRLIMIT: usize = 97;
    pub const GETPPID: usize = 110;
    pub const SIGALTSTACK: usize = 131;
    pub const PRCTL: usize = 157;
    pub const GETTID: usize = 186;
    pub const FUTEX: usize = 202;
    pub const CLOCK_GETTIME: usize = 228;
    pub const SECCOMP: usize = 317;
    pub const RSEQ: usize = 334;
    /// `lseek`, `ioctl`, `pread64`, `getrusage`, `times`, `openat`, `perf_event_open` and `statx`
    pub const OF_METER: &[usize] = &[8, 16, 17, 98, 100, 257, 298, 332];
}

/// # Safety
/// The arguments must be right for that system call.
#[inline]
pub unsafe fn syscall(number: usize, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: passed on to the caller.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

#[inline]
pub fn read_tsc() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

#[inline(always)]
pub fn stack_pointer() -> u64 {
    let pointer;
    // SAFETY: it only copies the register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer
}

pub fn trap() -> ! {
    // SAFETY: it does not return.
    unsafe { asm!("ud2", options(noreturn)) }
}

#[inline]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer's own value there.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, pure, readonly)) };
    pointer
}

/// Defines the function `$name`, which calls `$hook` with its own arguments and then jumps to the
/// address that this returns, with the integer arguments and the stack as they were.
macro_rules! wrapper {
    ($name:ident, $hook:ident) => {
        #[unsafe(naked)]
        #[cfg_attr(guest_image, unsafe(no_mangle))]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "call {hook}",
                "mov r11, rax",
                ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "jmp r11",
                ".cfi_endproc",
                hook = sym $hook,
            )
        }
    };
}
pub(crate) use wrapper;

/// Defines `current`, which gives the calling thread's value of this type. All zeros must be one.
macro_rules! thread_local_state {
    ($state:ty) => {
        // Stable Rust cannot declare an initial-exec thread-local variable.
        core::arch::global_asm!(
            ".pushsection .tbss.rocsys_thread, \"awT\", @nobits",
            ".balign {align}",
            ".globl rocsys_thread",
            ".hidden rocsys_thread",
            "rocsys_thread: .zero {size}",
            ".popsection",
            align = const align_of::<$state>(),
            size = const size_of::<$state>(),
        );

        /// The calling thread's state. It is not `Sync`, so the reference cannot reach another thread.
        #[inline]
        pub fn current() -> &'static $state {
            let offset: usize;
            // SAFETY: the variable above has the size and alignment of that type, and zeros are one.
            unsafe {
                core::arch::asm!("mov {}, [rip + rocsys_thread@GOTTPOFF]", out(reg) offset, options(nostack, pure, nomem));
                &*($crate::x86_64::thread_pointer().wrapping_add(offset) as *const $state)
            }
        }
    };
}
pub(crate) use thread_local_state;
