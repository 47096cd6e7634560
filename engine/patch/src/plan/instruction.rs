//! What the planner knows of one instruction.

use crate::survey::Survey;
use crate::x86_64::{JUMP_BYTES, Kind};

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u32,
    /// The address that it names, if its kind has one.
    pub target: u32,
    /// The instruction of the same function that it branches to.
    pub destination: Option<u32>,
    /// The index of its function in the file.
    pub function: u32,
    pub len: u8,
    /// Bytes that follow it and are never executed: padding, or the start of a call that is shortened
    /// if this instruction moves.
    pub spare: u8,
    pub kind: Kind,
    /// Control may arrive here by a way that cannot be redirected.
    pub pinned: bool,
    /// A branch of the same function leads here.
    pub targeted: bool,
    /// Control leaves the function if this instruction returns or jumps.
    pub exits: bool,
    /// Control may come back here from a deeper call that never returns.
    pub resumes: bool,
}

impl Instruction {
    pub fn end(&self) -> u32 {
        self.address + u32::from(self.len)
    }

    pub fn may_jump_to_label(&self, survey: &Survey<'_>) -> bool {
        self.kind == Kind::JumpIndirect
            || self.kind == Kind::JumpSlot && !survey.is_import(self.target)
    }

    /// Whether its displacement can be changed in place to reach a stub.
    pub fn is_long(&self) -> bool {
        u32::from(self.len) >= JUMP_BYTES
    }
}
