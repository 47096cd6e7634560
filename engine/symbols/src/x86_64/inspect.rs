//! Questions that one pass over some code answers.

use std::ops::Range;

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decoder;
use crate::elf::Elf;

/// Bounds the reading of one function, whose size may be corrupt.
const MAX_FUNCTION_BYTES: u64 = 1 << 18;
const MAX_CALL_BYTES: u64 = 8;

fn function_code(elf: &Elf, range: &Range<u64>, limit: u64) -> Vec<u8> {
    elf.code(range.start, range.end.saturating_sub(range.start).min(limit))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Direct(u64),
    /// Through the pointer at this address.
    Through(u64),
    Indirect,
}

/// The call that ends at `address`.
pub fn call_before(elf: &Elf, address: u64) -> Option<Call> {
    let segment = elf.code_range(address.checked_sub(1)?)?;
    let start = address.saturating_sub(MAX_CALL_BYTES).max(segment.start);
    let code = elf.code(start, address - start);
    // Calls with an offset come first, since its bytes may look like another call.
    [5, 6, 2, 3, 4, 7, 8].into_iter().find_map(|len: usize| {
        let call = decoder(&code[code.len().checked_sub(len)?..], address - len as u64).decode();
        match call.code() {
            _ if call.len() != len => None,
            Code::Call_rel32_64 => {
                elf.code_range(call.near_branch64()).map(|_| Call::Direct(call.near_branch64()))
            }
            Code::Call_rm64 if call.is_ip_rel_memory_operand() => {
                Some(Call::Through(call.ip_rel_memory_address()))
            }
            Code::Call_rm64 => Some(Call::Indirect),
            _ => None,
        }
    })
}

/// Whether a call ends at `address`, in code that has no image.
pub fn follows_call(read: &ReadCode<'_>, address: u64) -> bool {
    (2..=MAX_CALL_BYTES).any(|length| {
        let start = address.wrapping_sub(length);
        let call = decoder(&read(start, length), start).decode();
        call.mnemonic() == Mnemonic::Call && call.next_ip() == address
    })
}

/// A jump that may leave a function.
pub struct Exit {
    /// `None` if it is indirect.
    pub target: Option<u64>,
    pub is_conditional: bool,
}

pub fn exits(elf: &Elf, function: &Range<u64>) -> Vec<Exit> {
    let exit = |jump: Instruction| match jump.flow_control() {
        FlowControl::IndirectBranch => Some(Exit { target: None, is_conditional: false }),
        flow @ (FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch) => {
            let target = Some(jump.near_branch_target()).filter(|it| !function.contains(it))?;
            Some(Exit {
                target: Some(target),
                is_conditional: flow == FlowControl::ConditionalBranch,
            })
        }
        _ => None,
    };
    let code = function_code(elf, function, MAX_FUNCTION_BYTES);
    decoder(&code, function.start).into_iter().filter_map(exit).collect()
}

/// Whether control never goes on to the next instruction.
pub fn is_final(instruction: &Instruction) -> bool {
    use FlowControl::*;
    matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return | Exception)
        || matches!(instruction.code(), Code::Hlt | Code::Int3)
}

/// Where the code from `start` ends: at a jump or return that no earlier branch leads past.
pub fn end_of_code(elf: &Elf, start: u64) -> u64 {
    const MAX_BYTES: u64 = 1 << 14;
    let code = elf.code(start, MAX_BYTES);
    let (mut reach, mut end) = (start, start);
    for instruction in decoder(&code, start) {
        end = instruction.next_ip();
        if instruction.flow_control() == FlowControl::ConditionalBranch {
            reach = reach.max(instruction.near_branch_target());
        }
        if is_final(&instruction) && end > reach {
            break;
        }
    }
    end
}

/// Whether a function moves the stack pointer in its first instructions.
pub fn builds_frame(elf: &Elf, function: &Range<u64>) -> bool {
    const PROLOGUE_BYTES: u64 = 64;
    let code = function_code(elf, function, PROLOGUE_BYTES);
    decoder(&code, function.start).into_iter().take_while(|it| !is_final(it)).any(|it| {
        it.mnemonic() == Mnemonic::Push
            || it.mnemonic() == Mnemonic::Sub && it.op0_register() == Register::RSP
    })
}

/// Whether a function keeps its variables in its frame although registers are free, as GCC and
/// Clang do without optimisation.
pub fn is_unoptimised(elf: &Elf, function: &Range<u64>) -> bool {
    const PROLOGUE: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const MAX_BYTES: u64 = 4096;
    let start = function_code(elf, function, 8);
    if !start.strip_prefix(&ENDBR64).unwrap_or(&start).starts_with(&PROLOGUE) {
        return false;
    }
    let (mut all, mut loads, mut stores) = (0, 0, 0);
    for instruction in decoder(&function_code(elf, function, MAX_BYTES), function.start) {
        let is_saved = [Register::R13, Register::R14, Register::R15];
        if instruction.mnemonic() == Mnemonic::Push
            && is_saved.contains(&instruction.op0_register())
        {
            return false;
        }
        all += 1;
        if instruction.memory_base() == Register::RBP && instruction.mnemonic() != Mnemonic::Lea {
            *(if instruction.op0_kind() == OpKind::Memory { &mut stores } else { &mut loads }) += 1;
        }
    }
    stores > 0 && loads * 10 >= all && (loads + stores) * 5 >= all
}

/// The start of the stub at `address` in the linkage table at `table`, and the slot it jumps through.
pub fn linkage_stub(elf: &Elf, table: u64, address: u64) -> Option<(u64, u64)> {
    // Stubs have 8 or 16 bytes, and the section's header does not always say which.
    let short = address - (address - table) % 8;
    let long = address - (address - table) % 16;
    [short, long].into_iter().find_map(|start| {
        let code = elf.code(start, 16);
        let is_short = code.starts_with(&[0xff, 0x25]) || code.starts_with(&[0xf2, 0xff, 0x25]);
        let slot = rocsys_patch::linkage_slot(&code, start.try_into().ok()?)?;
        (start == long || is_short).then_some((start, slot))
    })
}

/// Gives up to so many bytes of the code at an address.
pub type ReadCode<'a> = dyn Fn(u64, u64) -> Vec<u8> + 'a;
