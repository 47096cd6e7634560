//! The code that a borrowed thread runs, and what it is given.
//!
//! ```text
//! ... callees | signal frame | Request | library, symbol | red zone | the program's frames
//!             ^ rsp          ^ rbx
//! ```

use std::arch::global_asm;
use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};
use nix::errno::Errno;

use super::{Registers, system_calls};

pub const PAGE: u64 = rocsys_abi::ring::PAGE as u64;
/// `mov rax, 15; syscall`
pub const RESTORER: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
const CODE_BYTES: usize = 160;

pub enum Callee {
    Address(u64),
    Symbol { library: Vec<u8>, symbol: Vec<u8> },
}

/// Addresses in the program's C library.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Functions {
    pub errno_location: u64,
    pub dlopen: u64,
    /// The flags for it.
    pub mode: u64,
    pub dlsym: u64,
    /// 0 if there is none.
    pub dlerror: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Request {
    functions: Functions,
    /// 0 if `function` is given.
    library: u64,
    symbol: u64,
    function: u64,
    arguments: [u64; 4],
}

pub enum Ending {
    Returned(u64),
    /// With the address of `dlerror`'s text, or 0.
    NotFound {
        text: u64,
    },
}

unsafe extern "C" {
    safe static rocsys_ptrace_trampoline: [u8; CODE_BYTES];
}

// The `getpid` is where a living tracer stops the thread, with the result in r14, and in r15
// whether the function was called.
global_asm!(
    ".pushsection .rodata.rocsys_ptrace_trampoline, \"a\"",
    ".globl rocsys_ptrace_trampoline",
    ".hidden rocsys_ptrace_trampoline",
    "rocsys_ptrace_trampoline:",
    "fninit",
    "call [rbx + {errno_location}]",
    "mov r12, rax",
    "mov r13d, [rax]",
    "xor r15d, r15d",
    "mov rax, [rbx + {function}]",
    "mov rdi, [rbx + {library}]",
    "test rdi, rdi",
    "jz 2f",
    "mov rsi, [rbx + {mode}]",
    "call [rbx + {dlopen}]",
    "test rax, rax",
    "jz 3f",
    "mov rdi, rax",
    "mov rsi, [rbx + {symbol}]",
    "call [rbx + {dlsym}]",
    "test rax, rax",
    "jz 3f",
    "2:",
    "mov rdi, [rbx + {arguments}]",
    "mov rsi, [rbx + {arguments} + 8]",
    "mov rdx, [rbx + {arguments} + 16]",
    "mov rcx, [rbx + {arguments} + 24]",
    "inc r15d",
    "jmp 4f",
    "3:",
    "mov rax, [rbx + {dlerror}]",
    "test rax, rax",
    "jz 5f",
    "4:",
    "call rax",
    "5:",
    "mov r14, rax",
    "mov [r12], r13d",
    "mov eax, {getpid}",
    "syscall",
    "mov eax, {rt_sigreturn}",
    "syscall",
    ".org rocsys_ptrace_trampoline + {CODE_BYTES}, 0xcc",
    ".popsection",
    errno_location = const offset_of!(Request, functions.errno_location),
    dlopen = const offset_of!(Request, functions.dlopen),
    mode = const offset_of!(Request, functions.mode),
    dlsym = const offset_of!(Request, functions.dlsym),
    dlerror = const offset_of!(Request, functions.dlerror),
    library = const offset_of!(Request, library),
    symbol = const offset_of!(Request, symbol),
    function = const offset_of!(Request, function),
    arguments = const offset_of!(Request, arguments),
    getpid = const libc::SYS_getpid,
    rt_sigreturn = const libc::SYS_rt_sigreturn,
    CODE_BYTES = const CODE_BYTES,
);

pub fn code() -> &'static [u8] {
    &rocsys_ptrace_trampoline
}

/// A request that ends below `top`, and its address.
pub fn request(
    top: u64,
    functions: Functions,
    callee: &Callee,
    arguments: [u64; 4],
) -> (u64, Vec<u8>) {
    let mut request = Request { functions, arguments, ..Request::zeroed() };
    let mut strings = Vec::new();
    let top = top & !7;
    match callee {
        Callee::Address(function) => request.function = *function,
        Callee::Symbol { library, symbol } => {
            strings = [&library[..], &[0], symbol, &[0]].concat();
            strings.resize(strings.len().next_multiple_of(8), 0);
            request.library = top.wrapping_sub(strings.len() as u64);
            request.symbol = request.library.wrapping_add(library.len() as u64 + 1);
        }
    }
    let bytes = [bytemuck::bytes_of(&request), &strings].concat();
    (top.wrapping_sub(bytes.len() as u64), bytes)
}

/// The registers that run the copy at `code`, given the addresses of the frame and the request.
pub fn start(saved: &Registers, code: u64, context: u64, request: u64) -> Registers {
    Registers(libc::user_regs_struct { rbx: request, ..saved.diverted(code, context) })
}

/// How the call went, if the thread is leaving the last system call before its `rt_sigreturn`.
pub fn ending(registers: &Registers, code: u64) -> Option<Ending> {
    system_calls::result(registers, libc::SYS_getpid)?;
    let libc::user_regs_struct { rip, r14, r15, .. } = registers.0;
    let ending = if r15 == 0 { Ending::NotFound { text: r14 } } else { Ending::Returned(r14) };
    (rip.wrapping_sub(code) < CODE_BYTES as u64).then_some(ending)
}

/// The registers that call `mmap` for a page of code. They need a return address on their stack.
pub fn start_mapping(saved: &Registers, mmap: u64, context: u64) -> Registers {
    Registers(libc::user_regs_struct {
        rdi: 0,
        rsi: PAGE,
        rdx: (libc::PROT_READ | libc::PROT_EXEC) as u64,
        rcx: (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64,
        r8: u64::MAX,
        r9: 0,
        ..saved.diverted(mmap, context.wrapping_sub(8))
    })
}

/// The result of that, if the thread is leaving the system call.
pub fn mapping(registers: &Registers) -> Option<Result<u64, Errno>> {
    Some(match system_calls::result(registers, libc::SYS_mmap)? as i64 {
        error @ -4095..0 => Err(Errno::from_raw(-error as i32)),
        address => Ok(address as u64),
    })
}
