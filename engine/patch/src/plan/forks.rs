//! Lets one jump to a stub serve several windows, where there is no room for an island.
//!
//! A *fork* serves two:
//!
//! ```text
//! a8      test al, 0xf9    Whoever starts here takes the next byte for an operand, and clears the carry.
//! f9      stc              Whoever starts here sets it.
//! e9 ...  jmp stub         The stub branches on it.
//! ```
//!
//! The *host* is the window that has the jump. A *guest* of two bytes or more has a short jump to
//! the second byte. One of a single byte lies right before its host, and is the first byte.
//!
//! A *slide* serves a row of tiny functions. Each does `push rsp` and runs on into the next, up to
//! one that has a way into the stub. There the pushed words are counted. Each holds the address of
//! the word above it, which no return address does.

use std::ops::Range;

use super::body::Body;
use crate::elf::Elf;
use crate::x86_64::{self, JUMP_BYTES, Kind, SHORT_JUMP_BYTES};

/// Two windows with one jump, each given by its first instruction.
#[derive(Clone, Copy)]
pub struct Fork {
    pub host: usize,
    pub guest: usize,
    /// Whether the guest is the first of the three instructions.
    pub is_adjacent: bool,
}

impl Fork {
    /// The bytes of the host that lie before its jump.
    pub fn prefix_bytes(self) -> u32 {
        if self.is_adjacent { 1 } else { 2 }
    }

    pub fn host_bytes(self) -> u32 {
        self.prefix_bytes() + JUMP_BYTES
    }
}

impl Body {
    /// A copy of the code, in which what precedes a direct call has that call's first bytes to spare.
    /// The stub then loads the target into a register, and jumps back to a `call` of two bytes
    /// that ends where the original did.
    pub fn with_short_calls(&self) -> Self {
        let mut body = self.clone();
        for (index, call) in self.instructions.iter().enumerate() {
            let before =
                self.predecessor(index).filter(|&it| self.instructions[it].kind.is_movable());
            let is_direct = matches!(call.kind, Kind::Call | Kind::CallSlot);
            if let Some(before) = before.filter(|_| is_direct && !call.pinned && !call.targeted) {
                body.instructions[before].spare = call.len - x86_64::SHORT_CALL_BYTES;
            }
        }
        body
    }

    /// Whether the status flags may be overwritten before this instruction.
    fn has_dead_flags(&self, elf: &Elf<'_>, index: usize) -> bool {
        let follows_call =
            self.predecessor(index).is_some_and(|it| self.instructions[it].kind.is_call());
        let is_by_convention =
            follows_call && !self.instructions[index].targeted || self.entries.contains(&index);
        x86_64::reads_flags(elf.code_from(self.instructions[index].address))
            .map_or(is_by_convention, |reads| !reads)
    }

    /// The entry into which that of a tiny function can slide.
    pub fn entry_after(&self, elf: &Elf<'_>, entry: usize) -> Option<usize> {
        let end = self.instructions[entry].address + self.room(&self.stretch(entry, JUMP_BYTES));
        let is_next = |&next: &usize| {
            let landing =
                self.predecessor(next).filter(|&it| self.instructions[it].kind == Kind::Landing);
            self.instructions[landing.unwrap_or(next)].address == end
        };
        let next =
            self.entries.iter().copied().find(is_next).filter(|_| self.entries.contains(&entry))?;
        (self.has_dead_flags(elf, entry) && self.has_dead_flags(elf, next)).then_some(next)
    }

    /// The ways to lead a window of `bytes` to its stub, each with the instructions that the host needs.
    pub fn forks_for(
        &self,
        elf: &Elf<'_>,
        guest: usize,
        bytes: u32,
    ) -> impl Iterator<Item = (Fork, Range<usize>)> {
        let (is_adjacent, reach) = (bytes < SHORT_JUMP_BYTES, self.reach(guest));
        let end = self.instructions[guest].end();
        let hosts = if self.has_dead_flags(elf, guest) { 0..self.instructions.len() } else { 0..0 };
        hosts.filter_map(move |host| {
            let (fork, first) = (Fork { host, guest, is_adjacent }, &self.instructions[host]);
            let is_near = if is_adjacent {
                first.address == end
            } else {
                reach.contains(&(first.address + 1))
            };
            let is_fit = is_near
                && !self.continues(host)
                && self.has_room(host, fork.host_bytes())
                && self.has_dead_flags(elf, host);
            is_fit.then(|| (fork, self.stretch(host, fork.host_bytes())))
        })
    }
}
