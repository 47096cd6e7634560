//! Changes to code that other threads may be running.

use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use rocsys_abi::orders::LINE_BYTES;
use rocsys_abi::patch::Patch;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const ALIGNMENT: usize = 16;

/// Replaces up to eight bytes in one step, if they are `before`. Returns whether they are `after` now.
///
/// # Safety
/// Their page must be writable, and the code valid afterwards.
pub unsafe fn swap_code(address: usize, len: usize, before: u64, after: u64) -> bool {
    let word = address.min((address | (LINE_BYTES as usize - 1)) - 7);
    if len == 0 || address + len > word + 8 {
        return false;
    }
    let shift = 8 * (address - word);
    let mask = u64::MAX >> (64 - 8 * len) << shift;
    // SAFETY: the word lies in the line of those bytes.
    unsafe {
        let others = (word as *const u64).read_unaligned() & !mask;
        let (expected, mut found) = (others | before << shift, others | before << shift);
        asm!("lock cmpxchg [{}], {}", in(reg) word, in(reg) others | after << shift, inout("rax") found, options(nostack));
        found == expected || found & mask == after << shift
    }
}

/// The patch, for a bias of `function`, that makes it jump to `target`, if it starts as `expected`
/// says. One that does so already, since its collector was killed, is left as it is, and `original`
/// has what was there before.
unsafe fn divert(
    function: usize,
    target: usize,
    expected: fn(&[u8]) -> bool,
    original: &[AtomicU8; 5],
) -> Option<Patch> {
    // SAFETY: aligned bytes lie in one page.
    let code = function
        .is_multiple_of(ALIGNMENT)
        .then(|| unsafe { *(function as *const [u8; ALIGNMENT]) })?;
    let offset = if code.starts_with(&ENDBR64) { ENDBR64.len() } else { 0 };
    let distance = i32::try_from(target.wrapping_sub(function + offset + 5) as isize).ok()?;
    let [a, b, c, d] = distance.to_le_bytes();
    let (found, after) = (*code[offset..].first_chunk()?, [0xe9, a, b, c, d]);
    if found != after {
        expected(&code[offset..]).then_some(())?;
        original.iter().zip(found).for_each(|(kept, byte)| kept.store(byte, Relaxed));
    }
    let before = original.each_ref().map(|kept| kept.load(Relaxed));
    Some(Patch { address: offset as u32, len: 5, before, after })
}

/// `None` if it is not a bare `ret` before padding, as when a debugger has its breakpoint there.
///
/// # Safety
/// `function` must be the address of one.
pub unsafe fn divert_empty_function(function: usize, target: usize) -> Option<Patch> {
    static ORIGINAL: [AtomicU8; 5] = [const { AtomicU8::new(0) }; 5];
    // The starts of the long no-operations, and runs of short ones and of breakpoints.
    let is_padded = |code: &[u8]| {
        matches!(code, [0xc3, 0x66, 0x66 | 0x2e | 0x90, ..] | [0xc3, 0x90, 0x90, 0x90, 0x90, ..])
            || code.starts_with(&[0xc3, 0xcc, 0xcc, 0xcc, 0xcc])
    };
    // SAFETY: passed on to the caller.
    unsafe { divert(function, target, is_padded, &ORIGINAL) }
}

/// Where the C library's `execve` goes on after its system call.
pub static AFTER_EXECVE: AtomicUsize = AtomicUsize::new(0);

/// Has the `entry` of [`define_execve_entry`] take the place of the system call.
///
/// # Safety
/// `function` must be the address of the C library's `execve`.
pub unsafe fn divert_execve(function: usize, entry: unsafe extern "C" fn()) -> Option<Patch> {
    static ORIGINAL: [AtomicU8; 5] = [const { AtomicU8::new(0) }; 5];
    const LOAD_NUMBER: [u8; 5] = [0xb8, 0x3b, 0, 0, 0];
    const SYSCALL: [u8; 2] = [0x0f, 0x05];
    let is_plain =
        |code: &[u8]| code.strip_prefix(&LOAD_NUMBER).is_some_and(|it| it.starts_with(&SYSCALL));
    // SAFETY: passed on to the caller.
    let patch = unsafe { divert(function, entry as *const () as usize, is_plain, &ORIGINAL) }?;
    AFTER_EXECVE
        .store(function + patch.address as usize + LOAD_NUMBER.len() + SYSCALL.len(), Relaxed);
    Some(patch)
}

/// Defines `execve_entry`, which calls `$execve` and then goes on in the C library.
macro_rules! define_execve_entry {
    ($execve:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn execve_entry() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rax",
                ".cfi_adjust_cfa_offset 8",
                "call {execve}",
                "pop rcx",
                ".cfi_adjust_cfa_offset -8",
                "jmp [rip + {after}]",
                ".cfi_endproc",
                execve = sym $execve,
                after = sym $crate::x86_64::hooks::AFTER_EXECVE,
            )
        }
    };
}
pub(crate) use define_execve_entry;
