//! The registers and the constants of x86-64, which the rest of the crate builds on.

pub mod registers;

use object::elf;
pub use registers::{BP, GENERAL_COUNT, IP, Registers, SP, is_general};

pub const MACHINE: elf::Machine = elf::EM_X86_64;

/// The relocations that fill a slot of the global offset table.
pub const BY_SYMBOL: [elf::RelocationType; 2] = [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT];

pub const BY_RESOLVER: elf::RelocationType = elf::R_X86_64_IRELATIVE;

pub const PAGE_BYTES: u64 = 4096;

pub const RED_ZONE_BYTES: u64 = 128;

pub const STACK_ALIGNMENT: u64 = 16;

/// Whether a program can have code at this run-time address.
pub fn may_be_code(address: u64) -> bool {
    (1 << 16..1 << 56).contains(&address)
}
