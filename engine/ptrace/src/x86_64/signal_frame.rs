//! The state that the kernel saves for a signal handler, and `rt_sigreturn` restores.
//!
//! ```text
//! | return address | Context | siginfo | gap | vector state |
//! ```

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};

use super::{Registers, VectorState};

/// Of the context.
pub const ALIGNMENT: u64 = 16;
const VECTOR_ALIGNMENT: u64 = 64;
/// From the context to the vector state, as the kernel's alignments work out.
const VECTOR_DISTANCE: u64 = 448;
/// `UC_FP_XSTATE`, `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`
const ALL_FLAGS: u64 = 7;
const USER_CODE_SEGMENT: u16 = 0x33;

/// The kernel's `struct ucontext`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Context {
    flags: u64,
    link: u64,
    /// `rt_sigreturn` ignores an alternate stack of no size, so the thread keeps its own.
    alternate_stack: [u64; 3],
    general: [u64; 15],
    rsp: u64,
    rip: u64,
    eflags: u64,
    /// cs, gs, fs, ss
    segments: [u16; 4],
    fault: [u64; 4],
    vectors: u64,
    reserved: [u64; 8],
    signal_mask: u64,
}

/// Where a thread goes on when a handler returns.
pub struct SignalFrame {
    context: u64,
    pub pc: u64,
    pub stack_pointer: u64,
    pub signal_mask: u64,
}

impl SignalFrame {
    /// Searches the words of a stack, which start at an aligned address.
    pub fn find_all(start: u64, words: &[u64]) -> impl Iterator<Item = Self> {
        let candidates = words.windows(size_of::<Context>() / 8).step_by(ALIGNMENT as usize / 8);
        (start..).step_by(ALIGNMENT as usize).zip(candidates).filter_map(|(address, words)| {
            let distance = words[offset_of!(Context, vectors) / 8].wrapping_sub(address);
            if distance.abs_diff(VECTOR_DISTANCE) > VECTOR_ALIGNMENT {
                return None;
            }
            let Context { flags, link, segments, rip, rsp, signal_mask, .. } =
                bytemuck::cast_slice(words)[0];
            let frame = Self { context: address, pc: rip, stack_pointer: rsp, signal_mask };
            (flags <= ALL_FLAGS && link == 0 && segments[0] == USER_CODE_SEGMENT).then_some(frame)
        })
    }

    /// Where `pc` is saved.
    pub fn pc_address(&self) -> u64 {
        self.context + offset_of!(Context, rip) as u64
    }
}

/// A frame that ends below `top`, from its context on, and the address of that.
pub fn build(top: u64, registers: &Registers, vectors: &VectorState, mask: u64) -> (u64, Vec<u8>) {
    let (r, vectors) = (&registers.0, vectors.for_signal_frame());
    let vector_address = top.wrapping_sub(vectors.len() as u64) & !(VECTOR_ALIGNMENT - 1);
    let context = Context {
        flags: ALL_FLAGS,
        general: [
            r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx,
            r.rdx, r.rax, r.rcx,
        ],
        rsp: r.rsp,
        rip: r.rip,
        eflags: r.eflags,
        segments: [r.cs as u16, 0, 0, r.ss as u16],
        vectors: vector_address,
        signal_mask: mask,
        ..Context::zeroed()
    };
    let mut bytes = bytemuck::bytes_of(&context).to_vec();
    bytes.resize(VECTOR_DISTANCE as usize, 0);
    bytes.extend(vectors);
    (vector_address.wrapping_sub(VECTOR_DISTANCE), bytes)
}
