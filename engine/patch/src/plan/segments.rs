//! A *segment* is a stretch of movable instructions that control enters only at the first.

use std::ops::Range;

use super::body::Body;
use crate::x86_64::SHORT_JUMP_BYTES;

/// How far a short jump reaches, in either direction.
pub const SHORT_REACH: u32 = 128;

impl Body {
    /// Whether the instruction is in the segment of the one before it.
    pub fn continues(&self, index: usize) -> bool {
        self.instructions
            .get(index)
            .is_some_and(|this| !this.pinned && !this.targeted && this.kind.is_movable())
            && self
                .predecessor(index)
                .is_some_and(|before| self.instructions[before].kind.is_movable())
    }

    /// The bytes of these instructions, and of the padding after them.
    pub fn room(&self, instructions: &Range<usize>) -> u32 {
        let last = &self.instructions[instructions.end - 1];
        last.end() + u32::from(last.spare) - self.instructions[instructions.start].address
    }

    /// The instructions from `first` on, until they have `wanted` bytes or the segment ends.
    pub fn stretch(&self, first: usize, wanted: u32) -> Range<usize> {
        let mut stretch = first..first + 1;
        while self.room(&stretch) < wanted && self.continues(stretch.end) {
            stretch.end += 1;
        }
        stretch
    }

    pub fn has_room(&self, first: usize, bytes: u32) -> bool {
        self.instructions[first].kind.is_movable()
            && self.room(&self.stretch(first, bytes)) >= bytes
    }

    /// The addresses at which an island for the window at `first` may start.
    pub fn reach(&self, first: usize) -> Range<u32> {
        let from = self.instructions[first].address + SHORT_JUMP_BYTES;
        from.saturating_sub(SHORT_REACH)..from + SHORT_REACH
    }
}
