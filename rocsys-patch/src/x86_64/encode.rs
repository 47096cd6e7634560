//! The few instructions that stubs and patches are made of. Displacements are left for the caller.

use rocsys_format::event::Tag;
use rocsys_format::patch::{PROBE_BYTES, PROBE_CALL, PROBE_PUSH};

pub const JUMP: [u8; 1] = [0xe9];
pub const SHORT_JUMP: u8 = 0xeb;
pub const JUMP_SLOT: [u8; 2] = [0xff, 0x25];
pub const CALL: u8 = 0xe8;
/// Does nothing in front of a call, and makes it as long as the call through a slot that it replaces.
pub const CALL_PREFIX: u8 = 0x67;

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
