//! The entries of wrappers, which serve any function whose arguments and result are integers,
//! beside at most one `float` or `double` each.

use core::cell::Cell;

use rocsys_abi::runtimes::FORWARD_BYTES;

pub const THUNKS: usize = 4096;
pub const THUNK_BYTES: usize = 16;
/// No wrapped function takes more arguments on the stack.
pub const STACK_WORDS: usize = 16;

/// What a thunk leaves on the stack. Further arguments follow it.
#[repr(C)]
pub struct Frame {
    /// The floating-point argument, and later the result.
    float: Cell<u64>,
    registers: [usize; 6],
    pub return_address: usize,
}

impl Frame {
    /// Where the argument with this index is, if the function has so many.
    #[inline(always)]
    pub fn argument(this: *mut Self, index: usize) -> *mut usize {
        this.cast::<usize>().wrapping_add(1 + index + usize::from(index >= 6))
    }

    /// The last byte that [`forward`] reads if it passes on the stack.
    pub fn last_byte(this: *mut Self) -> usize {
        this as usize + size_of::<Self>() + 8 * STACK_WORDS - 1
    }
}

/// Defines the thunks, which call `$dispatch` with their number and a [`Frame`], and the code of [`forward`].
macro_rules! define_thunks {
    ($dispatch:path) => {
        core::arch::global_asm!(
            ".pushsection .text.rocsys_thunks, \"ax\", @progbits",
            ".balign {THUNK_BYTES}",
            ".globl rocsys_thunks, rocsys_forward",
            ".hidden rocsys_thunks, rocsys_forward",
            ".type rocsys_thunks, @function",
            "rocsys_thunks:",
            ".cfi_startproc",
            ".set rocsys_thunk_number, 0",
            ".rept {THUNKS}",
            "endbr64",
            "mov r11d, offset rocsys_thunk_number",
            "jmp 2f",
            ".balign {THUNK_BYTES}",
            ".set rocsys_thunk_number, rocsys_thunk_number + 1",
            ".endr",
            "2:",
            ".irp register, r9, r8, rcx, rdx, rsi, rdi, rax",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "mov edi, r11d",
            "mov rsi, rsp",
            "movq qword ptr [rsp], xmm0",
            "call {dispatch}",
            "movq xmm0, qword ptr [rsp]",
            "add rsp, 56",
            ".cfi_adjust_cfa_offset -56",
            "ret",
            ".cfi_endproc",
            ".size rocsys_thunks, . - rocsys_thunks",
            // The sampler knows this name, and leaves out the frames of the wrapper that calls it.
            ".type rocsys_forward, @function",
            "rocsys_forward:",
            ".cfi_startproc",
            "sub rsp, 8 * {STACK_WORDS} + 8",
            ".cfi_adjust_cfa_offset 8 * {STACK_WORDS} + 8",
            "mov [rsp + 8 * {STACK_WORDS}], rsi",
            "mov r11, rdi",
            "cmp edx, {STACK_WORDS}",
            "jne 5f",
            ".set rocsys_word, 0",
            ".rept {STACK_WORDS}",
            "mov rax, [rsi + 8 * rocsys_word + 64]",
            "mov [rsp + 8 * rocsys_word], rax",
            ".set rocsys_word, rocsys_word + 1",
            ".endr",
            "4: movq xmm0, qword ptr [rsi]",
            "mov rdi, [rsi + 8]",
            "mov rdx, [rsi + 24]",
            "mov rcx, [rsi + 32]",
            "mov r8, [rsi + 40]",
            "mov r9, [rsi + 48]",
            "mov rsi, [rsi + 16]",
            "xor eax, eax",
            "call r11",
            "mov rcx, [rsp + 8 * {STACK_WORDS}]",
            "movq qword ptr [rcx], xmm0",
            "add rsp, 8 * {STACK_WORDS} + 8",
            ".cfi_adjust_cfa_offset -8 * {STACK_WORDS} - 8",
            "ret",
            ".cfi_adjust_cfa_offset 8 * {STACK_WORDS} + 8",
            "5: sub edx, 1",
            "js 4b",
            "mov rax, [rsi + 8 * rdx + 64]",
            "mov [rsp + 8 * rdx], rax",
            "jmp 5b",
            ".cfi_endproc",
            ".org rocsys_forward + {FORWARD_BYTES}, 0xcc",
            ".size rocsys_forward, . - rocsys_forward",
            ".popsection",
            THUNKS = const $crate::x86_64::thunks::THUNKS,
            THUNK_BYTES = const $crate::x86_64::thunks::THUNK_BYTES,
            STACK_WORDS = const $crate::x86_64::thunks::STACK_WORDS,
            FORWARD_BYTES = const rocsys_abi::runtimes::FORWARD_BYTES,
            dispatch = sym $dispatch,
        );
    };
}
pub(crate) use define_thunks;

unsafe extern "C" {
    fn rocsys_thunks();
    fn rocsys_forward(function: usize, frame: *const Frame, stack_words: usize) -> usize;
}

/// The address of the code that gives this number to the dispatcher.
pub fn thunk(number: usize) -> usize {
    rocsys_thunks as *const () as usize + number * THUNK_BYTES
}

/// Calls a function with the frame's registers, and with what follows the frame up to `last_byte`.
///
/// # Safety
/// That must be readable, and include all of the function's arguments.
#[inline(always)]
pub unsafe fn forward(function: usize, frame: *const Frame, last_byte: usize) -> usize {
    let words = (last_byte + 1).saturating_sub(frame as usize + size_of::<Frame>()) / 8;
    // SAFETY: passed on to the caller.
    unsafe { rocsys_forward(function, frame, words.min(STACK_WORDS)) }
}

/// Whether the address is in the code of [`forward`].
pub fn is_forwarding(address: usize) -> bool {
    address.wrapping_sub(rocsys_forward as *const () as usize) < FORWARD_BYTES
}

impl From<usize> for Frame {
    /// For a call with this one argument.
    fn from(argument: usize) -> Self {
        Self { float: Cell::new(0), registers: [argument, 0, 0, 0, 0, 0], return_address: 0 }
    }
}
