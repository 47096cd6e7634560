//! The few instructions that stubs and patches are made of. Displacements are left for the caller.

use rocsys_abi::event::Tag;
use rocsys_abi::patch::{PROBE_BYTES, PROBE_CALL, PROBE_PUSH};

pub const JUMP: [u8; 1] = [0xe9];
pub const SHORT_JUMP: u8 = 0xeb;
pub const JUMP_SLOT: [u8; 2] = [0xff, 0x25];
pub const CALL: u8 = 0xe8;
/// Does nothing in front of a call, and makes it as long as the call through a slot that it replaces.
pub const CALL_PREFIX: u8 = 0x67;

/// `test al, imm8`, whose operand is the next byte.
pub const CLEAR_CARRY_AND_SKIP: u8 = 0xa8;
pub const SET_CARRY: u8 = 0xf9;
pub const IF_CARRY: [u8; 2] = [0x0f, 0x82];
pub const IF_NO_CARRY: [u8; 2] = [0x0f, 0x83];

pub const PUSH_RSP: u8 = 0x54;
/// No-operations of one to three bytes.
pub const FILLERS: [&[u8]; 3] = [&[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0x00]];
/// `mov [rsp - 8], rax; lea rax, [rsp + 8]; cmp [rsp], rax; mov rax, [rsp - 8]`
pub const TEST_PUSHED_RSP: [&[u8]; 4] = [
    &[0x48, 0x89, 0x44, 0x24, 0xf8],
    &[0x48, 0x8d, 0x44, 0x24, 0x08],
    &[0x48, 0x39, 0x04, 0x24],
    &[0x48, 0x8b, 0x44, 0x24, 0xf8],
];
pub const IF_UNEQUAL: [u8; 2] = [0x0f, 0x85];
/// `lea rsp, [rsp + 8]`
pub const DROP_WORD: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, 0x08];

/// `call rax`, and the instructions around it. `rax` waits in the red zone, just below the place of
/// the return address.
pub const SHORT_CALL: [u8; 2] = [0xff, 0xd0];
pub const SAVE_RAX: [u8; 5] = [0x48, 0x89, 0x44, 0x24, 0xf0];
pub const ADDRESS_TO_RAX: [u8; 3] = [0x48, 0x8d, 0x05];
pub const LANDING: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
pub const RESTORE_RAX: [u8; 5] = [0x48, 0x8b, 0x44, 0x24, 0xf8];

/// Where a probe has its tag.
pub const PROBE_TAG: usize = PROBE_PUSH as usize + 1;
/// Where a probe has the displacement of the routine.
pub const PROBE_TARGET: usize = PROBE_CALL as usize + 1;
/// Written over the start of a probe, this jumps to its end.
pub const SKIP_PROBE: [u8; 2] = [SHORT_JUMP, PROBE_BYTES as u8 - 2];

pub fn probe(tag: Tag) -> [u8; PROBE_BYTES as usize] {
    let [a, b, c, d] = tag.0.to_le_bytes();
    [0x48, 0x8d, 0x64, 0x24, 0x80, 0x68, a, b, c, d, CALL, 0, 0, 0, 0]
}

/// The tag of the probe that `code` starts with.
pub fn tag_of(code: &[u8]) -> Tag {
    Tag(u32::from_le_bytes(std::array::from_fn(|byte| code[PROBE_TAG + byte])))
}

pub fn set_tag(probe: &mut [u8], tag: Tag) {
    probe[PROBE_TAG..][..4].copy_from_slice(&tag.0.to_le_bytes());
}

/// The opcode of the long form of a conditional jump of either form.
pub fn long_branch(branch: &[u8]) -> [u8; 2] {
    let displacement_bytes = if branch.len() > 4 { 4 } else { 1 };
    [0x0f, 0x80 | branch[branch.len() - displacement_bytes - 1] & 0x0f]
}
