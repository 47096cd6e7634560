//! Everything that depends on the instruction set.

mod common;
mod dispatch;
mod flow;
mod idioms;
mod inspect;
mod machine;
mod registers;

pub use common::{CommonCache, CommonUnwinder};
pub use dispatch::{Place, bytecode_places};
pub use flow::{frame_depth, least_frame_depth, rule_from_code};
pub use idioms::{
    ends_fiber, ends_thread, interrupted_registers, returns_from_signal, starts_process,
    starts_thread,
};
pub use inspect::{
    Call, Exit, builds_frame, call_before, end_of_code, exits, follows_call, linkage_stub,
};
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

fn decoder(code: &[u8], address: u64) -> iced_x86::Decoder<'_> {
    iced_x86::Decoder::with_ip(64, code, address, iced_x86::DecoderOptions::NONE)
}
