//! Everything that depends on the instruction set.

pub mod counter;
mod decode;
pub mod encode;
mod induction;
mod inspect;
pub mod listing;
pub mod recurrence;
mod switches;
pub mod work;

pub use decode::{Kind, Op, Reference, Scan, padding, scan, target};
pub use inspect::{
    Called, Through, callees, constants, disassemble, displacement_offset, fixed_branch_target,
    indirect_jumps, linkage_slot, main_of_start, reads_flags, stack_growth,
};
pub use switches::{Table, switches};

/// The length of a jump that reaches 2 GiB.
pub const JUMP_BYTES: u32 = 5;
/// The length of a jump that reaches 128 bytes back and 127 ahead.
pub const SHORT_JUMP_BYTES: u32 = 2;
/// The length of `call rax`.
pub const SHORT_CALL_BYTES: u8 = 2;

fn decoder(code: &[u8], address: u32) -> iced_x86::Decoder<'_> {
    iced_x86::Decoder::with_ip(64, code, address.into(), iced_x86::DecoderOptions::NONE)
}
